"""Single numbers among many, as in a table or an image. All are screened, and the most suspicious are judged."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bisector.judges import level_model
from bisector.judges.comparison import Comparison, More, Scrutiny, more
from bisector.judges.evidence import Runs
from bisector.judges.judge import Judge
from bisector.judges.level import LevelJudge, compare_levels, is_large
from bisector.judges.measures import FinalLevel
from bisector.judges.results import Results
from bisector.trial import Observation

_MOST_JUDGED = 3
# Coarse cells, such as class labels, would look steady by chance with fewer seeds.
_SEEDS = 8
_MOST_RUNS = 40
# In standard deviations. A cell that looks so different gets the ends their seeds.
_WORTH_SEEDS = 2.3


@dataclass(frozen=True, kw_only=True)
class Point(FinalLevel):
    """One of the points that were kept of a series."""

    index: int

    @property
    def title(self) -> str:
        return f"{self.metric}: point {self.index + 1}"

    def value(self, run: Observation) -> float | None:
        shape = self.shape(run)
        return shape.values[self.index] if shape and self.index < len(shape.values) else None

    def words(self, value: float) -> str:
        return f"has {value:.4g} at point {self.index + 1} of {self.metric}"


def points(name: str, good: Runs, bad: Runs) -> list[Point]:
    """None unless every run has the series at the same steps."""
    shapes = [series.shape if (series := run.series.get(name)) else None for run in (*good, *bad)]
    each = {shape.steps if shape else () for shape in shapes}
    steps = each.pop()
    return [Point(metric=name, index=index) for index in range(len(steps))] if len(steps) > 1 and not each else []


def _suspicion(judge: LevelJudge, results: Results) -> float:
    a, b = judge.by_seed(results.good.passed), judge.by_seed(results.bad.passed)
    if len(a) + len(b) < 3 or not a or not b or not all(math.isfinite(value) for _, value in (*a, *b)):
        return 0.0
    start, end = (sum(value for _, value in side) / len(side) for side in (a, b))
    is_usable = is_large(judge, start, end) and max(abs(value) for _, value in (*a, *b)) < 1e100
    return level_model.surprise(a, b) if is_usable else 0.0


def compare_cells(results: Results, judges: Sequence[LevelJudge], scrutiny: Scrutiny) -> Iterator[Comparison]:
    """They share the error of one measure, and cost further runs only where those in hand look different."""
    good, bad = results.good, results.bad
    if not any(results.differ_at_a_seed):
        return
    suspects = sorted(((_suspicion(judge, results), judge) for judge in judges), key=lambda entry: -entry[0])
    each = replace(scrutiny, error=scrutiny.error / max(1, len(judges)), excluded=None)
    lacks_seeds = scrutiny.by_chance and len(results.pairs) < _SEEDS <= _MOST_RUNS - len(good.runs)
    for suspicion, judge in suspects[:_MOST_JUDGED]:
        result = compare_levels(results.spec, judge, good, bad, each) if suspicion else None
        if lacks_seeds and (isinstance(result, Judge) or (suspicion > _WORTH_SEEDS and not scrutiny.screens)):
            yield more(good, bad)
        elif isinstance(result, Judge | More) or (result and result.outcome != "no_difference"):
            yield result

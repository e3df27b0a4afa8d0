"""One number among many, as in a table or an image. Comparing each over seeds would take too many runs.

So all are ranked by how far apart the good and the bad version are in the runs at hand, and only the top few compared.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges import level_model
from bisector.judges.comparison import Comparison, NoDifference, Strictness, more_runs
from bisector.judges.evidence import is_finite_and_not_huge
from bisector.judges.judge import Judge
from bisector.judges.level import LevelJudge, compare_levels
from bisector.judges.measures import FinalLevel
from bisector.judges.results import Results
from bisector.metrics.names import Better
from bisector.runs.exact import Runs
from bisector.trial import Observation
from bisector.verdict import Symptom


@dataclass(frozen=True, kw_only=True)
class Point(FinalLevel):
    """One point of a series' shape, which is the thinned copy that is kept of it."""

    index: int

    @property
    def symptom(self) -> Symptom:
        return Symptom("point", self.metric, number=self.index + 1)

    def value(self, run: Observation) -> float | None:
        shape = self.shape(run)
        return shape.values[self.index] if shape and self.index < len(shape.values) else None


def points(name: str, better: Better | None, good: Runs, bad: Runs) -> list[Point]:
    """Empty unless every run has the series at the same steps. Only the last, the model that is kept, can be worse."""
    shapes = [series.shape if (series := run.series.get(name)) else None for run in (*good, *bad)]
    steps, *other_steps = {shape.steps if shape else () for shape in shapes}
    if len(steps) < 2 or other_steps:
        return []
    *earlier, last = (Point(metric=name, index=index) for index in range(len(steps)))
    return [*earlier, replace(last, better=better)]


def _gap(judge: LevelJudge, results: Results) -> float:
    """How far apart the ends are, in standard deviations; 0 if the shift is too small to matter."""
    a, b = judge.by_seed(results.good.passed), judge.by_seed(results.bad.passed)
    if not a or not b or len(a) == len(b) == 1 or not all(is_finite_and_not_huge(value) for _, value in (*a, *b)):
        return 0.0
    start, end = (sum(value for _, value in side) / len(side) for side in (a, b))
    return level_model.surprise(a, b) if judge.is_large(start, end) else 0.0


def compare_single_values(
    results: Results, judges: Sequence[LevelJudge], strictness: Strictness
) -> Iterator[Comparison]:
    good, bad = results.good, results.bad
    if not results.differing:
        return
    ranked = sorted(((_gap(judge, results), judge) for judge in judges), key=lambda entry: -entry[0])
    # Together they may raise a false alarm as often as one other symptom may.
    each = replace(strictness, error=strictness.error / max(1, len(judges)), is_screening=True)
    # With other random numbers, a value such as a class label can look changed at a few seeds by chance.
    lacks_seeds = strictness.draws_differ and results.lacks_seeds(tuning.SEEDS_FOR_A_SINGLE_VALUE)
    for gap, judge in ranked[: tuning.MOST_SINGLE_VALUES_COMPARED]:
        result = compare_levels(results.spec, judge, good, bad, each) if gap else None
        is_worth_seeds = gap > tuning.SINGLE_VALUE_SURPRISE and not strictness.is_screening
        if lacks_seeds and (isinstance(result, Judge) or is_worth_seeds):
            yield more_runs(good, bad)
        elif result and not isinstance(result, NoDifference):
            yield result

"""One number among many, as in a table or an image. All are screened, and only the most suspicious are compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges import level_model
from bisector.judges.comparison import Comparison, NoDifference, Strictness, more_runs
from bisector.judges.evidence import is_moderate
from bisector.judges.judge import Judge
from bisector.judges.level import LevelJudge, compare_levels
from bisector.judges.measures import FinalLevel
from bisector.judges.results import Results
from bisector.runs.exact import Runs
from bisector.trial import Observation
from bisector.verdict import Symptom


@dataclass(frozen=True, kw_only=True)
class Point(FinalLevel):
    """One of the points that were kept of a series."""

    index: int

    @property
    def symptom(self) -> Symptom:
        return Symptom("point", self.metric, number=self.index + 1)

    def value(self, run: Observation) -> float | None:
        shape = self.shape(run)
        return shape.values[self.index] if shape and self.index < len(shape.values) else None


def points(name: str, good: Runs, bad: Runs) -> list[Point]:
    """Empty unless every run has the series at the same steps."""
    shapes = [series.shape if (series := run.series.get(name)) else None for run in (*good, *bad)]
    steps, *other_steps = {shape.steps if shape else () for shape in shapes}
    return (
        [Point(metric=name, index=index) for index in range(len(steps))] if len(steps) > 1 and not other_steps else []
    )


def _suspicion(judge: LevelJudge, results: Results) -> float:
    """How far apart the ends are, in standard deviations; 0 if the shift is too small to matter."""
    a, b = judge.by_seed(results.good.passed), judge.by_seed(results.bad.passed)
    if not a or not b or len(a) == len(b) == 1 or not all(is_moderate(value) for _, value in (*a, *b)):
        return 0.0
    start, end = (sum(value for _, value in side) / len(side) for side in (a, b))
    return level_model.surprise(a, b) if judge.is_large(start, end) else 0.0


def compare_single_values(
    results: Results, judges: Sequence[LevelJudge], strictness: Strictness
) -> Iterator[Comparison]:
    """Together they get the allowed error of one symptom."""
    good, bad = results.good, results.bad
    if not any(results.differences_by_seed):
        return
    suspects = sorted(((_suspicion(judge, results), judge) for judge in judges), key=lambda entry: -entry[0])
    each = replace(strictness, error=strictness.error / max(1, len(judges)), shift_to_exclude=None)
    lacks_seeds = strictness.draws_differ and results.lacks_seeds(tuning.SEEDS_FOR_A_SINGLE_VALUE)
    for suspicion, judge in suspects[: tuning.MOST_SINGLE_VALUES_COMPARED]:
        result = compare_levels(results.spec, judge, good, bad, each) if suspicion else None
        is_worth_seeds = suspicion > tuning.SINGLE_VALUE_SURPRISE and not strictness.is_screening
        if lacks_seeds and (isinstance(result, Judge) or is_worth_seeds):
            yield more_runs(good, bad)
        elif result and not isinstance(result, NoDifference):
            yield result

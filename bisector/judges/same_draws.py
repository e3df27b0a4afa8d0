"""Numbers with no steady level that differ between the ends at the same seed.

Other random numbers do that too, also beside some that the ends share. So a release is named only for a relation that
they cannot make: the opposite order, an exact line, or the same values in another fixed order.
"""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bisector.judges import count_model
from bisector.judges.comparison import FEWEST_SEEDS, Comparison, cannot_tell, more
from bisector.judges.events import EventJudge
from bisector.judges.evidence import Evidence, Runs
from bisector.judges.level import LevelJudge, is_large
from bisector.judges.places import quoted
from bisector.judges.printed_numbers import PrintedNumber
from bisector.judges.results import Results
from bisector.trial import Observation
from bisector.verdict import Effect

# Over so many seeds, independent numbers reach this rank correlation once in 5,000 times.
_SEEDS, _RELATED = 11, 0.91
_EXACT_LINE = 0.9999
_MOST_RUNS = 40
# A series with so many points is a training, in which rounding alone grows into any difference.
_TRAINING_POINTS = 5

Pairs = Sequence[tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class SameSeedJudge(EventJudge):
    """For a number that follows the seed: a run is bad if it is not the good end's at the same seed."""

    level: LevelJudge
    reference: Mapping[int, float]
    event_is: Effect = "changed"

    def shows(self, run: Observation) -> bool | None:
        value, expected = self.level.measure.value(run), self.reference.get(run.trial.seed)
        return None if value is None or expected is None else is_large(self.level, expected, value)

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        # At some seeds a wrong number is close to the right one, so one run that differs speaks for its candidate.
        def count(runs: Runs) -> count_model.Count:
            return len(runs) if self.count(runs)[0] else 0, len(runs)

        evidence = count_model.weigh(count(good), count(bad), [count(group) for group in groups])
        return replace(evidence, confirmations=(FEWEST_SEEDS + 1, 2))

    def describe(self, runs: Runs) -> str:
        return self.words(next((run for run in runs if self.shows(run)), runs[0]))

    def words(self, run: Observation) -> str:
        measure = self.level.measure
        if isinstance(measure, PrintedNumber):
            return f"{quoted(measure.place.lines(run) or ())} at seed {run.trial.seed}"
        return f"{measure.words(measure.value(run) or 0.0)} at seed {run.trial.seed}"


def _pairs(level: LevelJudge, results: Results) -> Pairs:
    a, b = dict(level.by_seed(results.good.passed)), dict(level.by_seed(results.bad.passed))
    return [(a[seed], b[seed]) for seed in sorted(a.keys() & b.keys()) if abs(a[seed]) + abs(b[seed]) < 1e100]


def _correlations(pairs: Pairs) -> tuple[float, float]:
    """Of the ranks and of the values. Coarse numbers have none."""
    sides = list(zip(*pairs, strict=True))
    if len(pairs) < _SEEDS or any(len(set(side)) < len(pairs) - 2 for side in sides):
        return 0.0, 0.0
    ranks = [[sorted(side).index(value) for value in side] for side in sides]
    return statistics.correlation(*ranks), statistics.correlation(*sides)


def _is_reordered(level: LevelJudge, results: Results) -> bool:
    if not isinstance(level.measure, PrintedNumber):
        return False
    pairs = [(level.measure.numbers(a), level.measure.numbers(b)) for a, b in results.pairs]
    if any(sorted(a) != sorted(b) for a, b in pairs):
        return False
    orders = [tuple(map(a.index, b)) for a, b in pairs]
    return 2 * max(map(orders.count, orders)) > len(orders)


def _share_some_draws(results: Results) -> bool:
    """Whether something varies from seed to seed, and is the same on both ends at each."""
    differing = {result for found in results.differ_at_a_seed for result in found}
    alike = (result for result in results.follow_the_seed if result not in differing)
    return any(2 * len({one.token(run) for run, _ in results.pairs}) > len(results.pairs) for one in alike)


def _a_training_differs(results: Results) -> bool:
    names = {result.name for found in results.differ_at_a_seed for result in found if not result.place}
    series = ((name, results.on_good[name]) for name in names)
    return any(n in results.quality or (one.count >= _TRAINING_POINTS and one.source != "image") for n, one in series)


def compare_seed_by_seed(results: Results, judges: Sequence[LevelJudge]) -> Iterator[Comparison]:
    good, bad = results.good, results.bad
    if not results.may_draw_otherwise or _a_training_differs(results):
        return
    # Then other draws are an explanation that was seen, and not only a possible one.
    library_draws = any(run.seeding.in_a_library for run in (*good.runs, *bad.runs))
    for level in judges:
        pairs = _pairs(level, results)
        if 3 * sum(is_large(level, *pair) for pair in pairs) <= len(pairs):
            continue
        if len(results.pairs) < _SEEDS <= _MOST_RUNS - len(good.runs):
            yield more(good, bad)
            return
        judge = SameSeedJudge(
            name=level.name,
            metric=level.metric,
            symptom=level.symptom,
            rank=level.rank,
            notes=("The ends draw the same random numbers, so each run is compared with the good end's at its seed.",),
            level=level,
            reference=dict(level.by_seed(good.passed)),
        )
        of_ranks, of_values = _correlations(pairs)
        if of_ranks <= -_RELATED or of_values >= _EXACT_LINE or _is_reordered(level, results):
            yield judge
        elif not library_draws and (of_ranks >= _RELATED or _share_some_draws(results)):
            run, other = next((b, a) for a, b in results.pairs if judge.shows(b))
            yield cannot_tell(
                f"{bad.name} {judge.words(run)} and {good.name} {judge.words(other)}. They share some of their random "
                "numbers, and over seeds they are alike, so this may be a fault or only other draws. "
                "If the two should agree, --judge change finds where they part."
            )

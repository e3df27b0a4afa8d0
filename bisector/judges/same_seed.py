"""Random results, such as a sample, that have the same mean on both versions and differ at the same seed.

A harmless change in the order of random draws does that too. So a version is called bad only for a relation between the
two that other draws cannot make: the opposite order, an exact straight line, or the same values in another fixed order.
"""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges import count_model
from bisector.judges.comparison import CannotTell, Comparison, more_runs
from bisector.judges.events import EventJudge
from bisector.judges.evidence import Evidence, is_finite_and_not_huge
from bisector.judges.level import LevelJudge
from bisector.judges.printed_numbers import PrintedNumber
from bisector.judges.results import Results
from bisector.runs.exact import Runs
from bisector.trial import Observation
from bisector.verdict import Effect

# The good end's value and the bad end's, at each seed.
Pairs = Sequence[tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class SameSeedJudge(EventJudge):
    """A run is bad if its number is not the good end's at the same seed, which `reference` holds."""

    level: LevelJudge
    reference: Mapping[int, float]
    event_is: Effect = "changed"

    def shows(self, run: Observation) -> bool | None:
        value, expected = self.level.measure.value(run), self.reference.get(run.trial.seed)
        return None if value is None or expected is None else self.level.is_large(expected, value)

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        # At some seeds a wrong number is close to the right one, so one run that differs speaks for its version.
        def count(runs: Runs) -> count_model.Count:
            return len(runs) if self.count(runs)[0] else 0, len(runs)

        evidence = count_model.weigh(count(good), count(bad), [count(group) for group in groups])
        return replace(evidence, confirmations=(tuning.FEWEST_SEEDS + 1, 2))


@dataclass(frozen=True)
class SomeDrawsShared(CannotTell):
    """The two runs differ although the ends share some random numbers, which may be a fault or only other draws."""

    judge: SameSeedJudge
    runs: tuple[Observation, Observation]


def compare_seed_by_seed(results: Results, judges: Sequence[LevelJudge]) -> Iterator[Comparison]:
    if not results.draws_differ or _a_training_differs(results):
        return
    for level in judges:
        pairs = _pairs(level, results)
        if sum(level.is_large(*pair) for pair in pairs) <= tuning.SHARE_OF_SEEDS_THAT_DIFFER * len(pairs):
            continue
        if results.lacks_seeds(tuning.SEEDS_FOR_A_RELATION):
            yield more_runs(results.good, results.bad)
            return
        reference = dict(level.by_seed(results.good.passed))
        judge = SameSeedJudge(name=level.name, symptom=level.symptom, rank=level.rank, level=level, reference=reference)
        of_ranks, of_values = _correlations(pairs)
        if of_ranks <= -tuning.RELATED_RANKS or of_values >= tuning.EXACT_LINE or _is_reordered(level, results):
            yield judge
        elif not _a_library_draws(results) and (of_ranks >= tuning.RELATED_RANKS or share_some_draws(results)):
            yield SomeDrawsShared(judge, next(pair for pair in results.pairs if judge.shows(pair[1])))


def _a_training_differs(results: Results) -> bool:
    """In a training, rounding alone grows into any difference."""
    series = {result.name: results.good_series[result.name] for result in results.differing if not result.site}
    return any(
        name in results.quality_series or (one.count >= tuning.POINTS_OF_A_TRAINING and one.source != "image")
        for name, one in series.items()
    )


def _a_library_draws(results: Results) -> bool:
    """Then other draws are an explanation that was seen, and not only a possible one."""
    return any(run.seeding.in_a_library for run in (*results.good.runs, *results.bad.runs))


def _pairs(level: LevelJudge, results: Results) -> Pairs:
    a, b = dict(level.by_seed(results.good.passed)), dict(level.by_seed(results.bad.passed))
    return [
        (a[seed], b[seed])
        for seed in sorted(a.keys() & b.keys())
        if is_finite_and_not_huge(abs(a[seed]) + abs(b[seed]))
    ]


def _correlations(pairs: Pairs) -> tuple[float, float]:
    """Of the ranks and of the values. Both are 0 for numbers that often tie."""
    sides = list(zip(*pairs, strict=True))
    if len(pairs) < tuning.SEEDS_FOR_A_RELATION or any(len(set(side)) < len(pairs) - 2 for side in sides):
        return 0.0, 0.0
    ranks = [[sorted(side).index(value) for value in side] for side in sides]
    return statistics.correlation(*ranks), statistics.correlation(*sides)


def _is_reordered(level: LevelJudge, results: Results) -> bool:
    """Whether the ends print the same numbers, and at most seeds one permutation turns one order into the other."""
    if not isinstance(level.measure, PrintedNumber):
        return False
    pairs = [(level.measure.all_numbers(a), level.measure.all_numbers(b)) for a, b in results.pairs]
    if any(sorted(a) != sorted(b) for a, b in pairs):
        return False
    orders = [tuple(map(a.index, b)) for a, b in pairs]
    return 2 * max(map(orders.count, orders)) > len(orders)


def share_some_draws(results: Results) -> bool:
    """Whether something varies from seed to seed, and is the same on both ends at each."""
    alike = results.seed_dependent - results.differing
    return any(2 * len({one.token(run) for run, _ in results.pairs}) > len(results.pairs) for one in alike)

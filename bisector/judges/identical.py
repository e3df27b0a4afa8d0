"""A good and a bad version that give identical results at the same seed. Further runs only rule out a rare failure."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bisector import tuning
from bisector.judges.comparison import MoreRuns, NoDifference, missing_repeats, missing_seeds
from bisector.judges.events import EventJudge
from bisector.judges.results import Results


@dataclass(frozen=True)
class Identical(NoDifference):
    results: Results


def look_identical(results: Results, events: Sequence[EventJudge]) -> bool:
    """In their results, but for rounding, and in these events. It goes by the runs so far."""
    ends = results.good, results.bad
    if not results.pairs or any(len(end.passed) < len(end.runs) for end in ends):
        return False
    if results.differing or any(one.shows(b) and not one.shows(a) for one in events for a, b in results.pairs):
        return False
    return not any(results.differences(end.at_seed_0[0], run) for end in ends for run in end.at_seed_0[1:])


def are_exactly_equal(results: Results) -> bool:
    """Without even rounding between them."""
    series = [result.name for result in results.counted if not result.site]
    printed = [result for result in results.counted if result.site]
    return all(
        all(a.series[name].digest == b.series[name].digest for name in series if name in a.series and name in b.series)
        and all(result.token(b) in (result.token(a), None) for result in printed)
        for a, b in results.pairs
    )


def runs_needed(results: Results, clean_runs: int) -> MoreRuns | None:
    """What it still takes to call them alike. The bad end has to pass at `clean_runs` seeds."""
    good, bad = results.good, results.bad
    if need := missing_seeds(bad, range(max(clean_runs, tuning.FEWEST_SEEDS if results.counted else 1))):
        return need
    # What still differs may be an id, or rounding that `--judge change` can follow only if it repeats.
    prints_the_same = all(site.lines(a) == site.lines(b) for site in results.own_sites for a, b in results.pairs)
    if not (prints_the_same and are_exactly_equal(results)) and (need := missing_repeats(good, 2)):
        return need
    # A watch shows every release's values at seeds 0 and 1.
    if results.spec.ends_only and results.series_names and (need := missing_seeds(good, [1])):
        return need
    return missing_seeds(good, _seeds_worth_comparing(results))


def _seeds_worth_comparing(results: Results) -> list[int]:
    """The good end runs only at a few of the bad end's seeds: those whose results are the most unusual."""
    good, has_results, deviation = results.good, bool(results.counted), _deviation_by_seed(results)
    ordered = sorted(deviation, key=lambda seed: (-deviation[seed], seed))
    untried = [seed for seed in ordered if all(run.trial.seed != seed for run in good.runs)]
    total = tuning.FEWEST_SEEDS if any(deviation.values()) else 1 + has_results
    lacks_a_second_seed = has_results and len(good.runs) < 2
    has_an_outlier = ordered[0] in untried and deviation[ordered[0]] > tuning.OUTLIER_DEVIATIONS
    return untried[: max(total - len(good.runs) - len(good.repeats), int(lacks_a_second_seed or has_an_outlier))]


def _deviation_by_seed(results: Results) -> dict[int, float]:
    """For each seed of the bad end, how far its most unusual result is from those at the other seeds."""
    runs = results.bad.passed
    columns = [_deviations(list(map(one.token, runs)), list(map(one.number, runs))) for one in results.counted]
    for name in results.quality_series:
        shapes = [series.shape if (series := run.series.get(name)) else None for run in runs]
        for spikes in ([one.rise if one else None for one in shapes], [one.fall if one else None for one in shapes]):
            columns.append(_deviations(list(map(repr, spikes)), spikes))
    return {run.trial.seed: max((column[n] for column in columns), default=0.0) for n, run in enumerate(runs)}


def _deviations(tokens: list[str | None], numbers: list[float | None]) -> list[float]:
    """From the median, in median deviations. Where most values tie or are no numbers, any other value is unusual."""
    finite = [number for number in numbers if number is not None and math.isfinite(number)] or [0.0]
    centre = statistics.median(finite)
    if spread := statistics.median(abs(number - centre) for number in finite):
        return [abs(n - centre) / spread if n is not None and math.isfinite(n) else math.inf for n in numbers]
    usual = Counter(tokens).most_common(1)[0][0]
    known: dict[str | None, float] = {"nan": math.inf, "inf": math.inf, "-inf": math.inf, usual: 0.0}
    return [known.get(token, tuning.OUTLIER_DEVIATIONS) for token in tokens]

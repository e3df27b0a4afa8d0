"""Ends that are identical at the same seed. Further runs go only to excluding what is rare."""

import math
import statistics
from collections import Counter

from bisector.judges import output
from bisector.judges.comparison import More, at_seeds, repeats, same
from bisector.judges.results import Results
from bisector.metrics.values import COUNT
from bisector.trial import Observation
from bisector.verdict import Verdict

# The runs that the good end gets: seed 0, and then a repeat of it or the seeds at which the bad end is most unusual.
_GOOD_RUNS = 3
# In median deviations. A seed that lies further out is compared whatever that costs.
_OUTLIER = 8.0


def _lacks_a_series(results: Results, good: Observation, bad: Observation) -> bool:
    return any(name in good.series and name not in bad.series for name in results.expected)


def _is_reworded(results: Results) -> bool:
    good, bad = results.good.passed, results.bad.passed
    return any(output.wording_judge(place, good, bad) for place in output.judged_by_wording(results))


def look_identical(results: Results) -> bool:
    """By the runs in hand."""
    ends = results.good, results.bad
    if not results.pairs or any(len(end.passed) < len(end.runs) for end in ends):
        return False
    if any(results.differences(*pair) or _lacks_a_series(results, *pair) for pair in results.pairs):
        return False
    repeated = not any(results.differences(end.at_seed_0[0], run) for end in ends for run in end.at_seed_0[1:])
    return repeated and not _is_reworded(results)


def are_exactly_equal(results: Results) -> bool:
    """Without even rounding between them."""
    series = [result.name for result in results.counted if not result.place]
    printed = [result for result in results.counted if result.place]
    return all(
        all(a.series[name].digest == b.series[name].digest for name in series if name in a.series and name in b.series)
        and all(result.token(b) in (result.token(a), None) for result in printed)
        for a, b in results.pairs
    )


def _deviations(tokens: list[str | None], numbers: list[float | None]) -> list[float]:
    finite = [number for number in numbers if number is not None and math.isfinite(number)]
    centre = statistics.median(finite) if finite else 0.0
    spread = statistics.median(abs(number - centre) for number in finite) if finite else 0.0
    if spread:
        return [abs(n - centre) / spread if n is not None and math.isfinite(n) else math.inf for n in numbers]
    usual = Counter(tokens).most_common(1)[0][0]
    return [
        0.0 if token == usual else _OUTLIER if token not in ("nan", "inf", "-inf") else math.inf for token in tokens
    ]


def _strangeness(results: Results) -> dict[int, float]:
    """For each seed of the bad end, how far its most unusual result is from those at the other seeds."""
    runs = results.bad.passed
    columns = [
        _deviations([result.token(run) for run in runs], [result.number(run) for run in runs])
        for result in results.counted
    ]
    for name in results.quality:
        shapes = [series.shape if (series := run.series.get(name)) else None for run in runs]
        for spikes in ([one.rise if one else None for one in shapes], [one.fall if one else None for one in shapes]):
            columns.append(_deviations([repr(spike) for spike in spikes], spikes))
    return {run.trial.seed: max((column[n] for column in columns), default=0.0) for n, run in enumerate(runs)}


def runs_wanted(results: Results, clean_runs: int) -> More | None:
    """What it still takes to call identical ends good. The bad end needs `clean_runs` seeds."""
    good, bad = results.good, results.bad
    has_results = bool(results.counted)
    if need := at_seeds(bad, range(max(clean_runs, _GOOD_RUNS if has_results else 1))):
        return need
    # What still differs may be an id, or rounding that `--judge change` can follow only if it repeats.
    prints_the_same = all(place.lines(a) == place.lines(b) for place in results.own_places for a, b in results.pairs)
    if not (prints_the_same and are_exactly_equal(results)) and (need := repeats(good, 2)):
        return need
    # A watch shows every release's values at seeds 0 and 1.
    if results.spec.ends_only and results.names and (need := at_seeds(good, [1])):
        return need
    strangeness = _strangeness(results)
    untried = sorted(strangeness.keys() - {run.trial.seed for run in good.runs}, key=lambda n: (-strangeness[n], n))
    wanted = _GOOD_RUNS if any(strangeness.values()) else 1 + has_results
    room = max(wanted - len(good.runs) - len(good.repeats), int(has_results and len(good.runs) < 2))
    strangest = max(strangeness, key=lambda seed: (strangeness[seed], -seed))
    is_owed = strangest in untried and strangeness[strangest] > _OUTLIER
    return at_seeds(good, untried[: max(room, is_owed)])


def verdict(results: Results) -> Verdict:
    good, bad, seeds = results.good, results.bad, len(results.pairs)
    rounding = "" if are_exactly_equal(results) else ", but for rounding"
    opening = f"{good.name} and {bad.name} pass, and are identical at the same seed{rounding}"
    run = results.pairs[0][1]
    numbers = (one for one in results.counted if one.number(run) is not None and not (one.key and one.key[1] == COUNT))
    if (shown := next(numbers, None)) is None:
        return same(f"Both ends are good: {opening}. Try another --bad, or have the repro print what is wrong.")
    return same(
        f"{opening}: each {shown.words(run)} at seed 0 "
        f"({seeds} seed{'' if seeds == 1 else 's'} compared). Both are good or both are bad, so try a wider range, "
        "or a narrower one if it broke and was fixed in between."
    )

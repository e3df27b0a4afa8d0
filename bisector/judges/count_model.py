"""Evidence from an event that a run shows or does not: a crash, a NaN, a changed number.

Model: a run shows the event with one rate on good releases and another on bad ones, independently. Before any run,
bad releases are as likely to be flaky as not, and good ones most likely never show it.
"""

import math
from collections.abc import Sequence

import numpy as np

from bisector import tuning
from bisector.judges.evidence import LARGEST_EXPONENT, Evidence, Floats, log_sum

Count = tuple[int, int]  # (runs with the event, runs)

# The rates that are considered, and their priors.
_NEVER = 1e-7
_FLAKY = (0.03, 0.08, 0.15, 0.25, 0.35, 0.5, 0.65, 0.8, 0.92)
_GOOD_PRIOR = {_NEVER: 0.9} | dict.fromkeys(_FLAKY, 0.1 / len(_FLAKY))
_BAD_PRIOR = {1 - _NEVER: 0.5} | dict.fromkeys(_FLAKY, 0.5 / len(_FLAKY))
_GOOD_RATE, _BAD_RATE, _PRIOR = np.array(
    [(good, bad, math.log(p * q)) for good, p in _GOOD_PRIOR.items() for bad, q in _BAD_PRIOR.items() if good <= bad]
).T


def _likelihood(rate: Floats, counts: Sequence[Count]) -> Floats:
    events, runs = np.array(counts, dtype=float).reshape(-1, 2).T
    likelihood: Floats = np.outer(np.log(rate), events) + np.outer(np.log1p(-rate), runs - events)
    return likelihood


def weigh(good: Count, bad: Count, groups: Sequence[Count]) -> Evidence:
    """`groups` are the counts of the versions between the good one and the bad one."""
    weight = _PRIOR + _likelihood(_GOOD_RATE, [good])[:, 0] + _likelihood(_BAD_RATE, [bad])[:, 0]
    if_good, if_bad = _likelihood(_GOOD_RATE, groups), _likelihood(_BAD_RATE, groups)
    belief = weight + np.logaddexp(if_good, if_bad).sum(axis=1)
    belief = np.exp(belief - log_sum(belief))
    is_unanimous = all(events in (0, runs) for events, runs in (good, bad, *groups))
    good_rate, bad_rate = float(belief @ _GOOD_RATE), float(belief @ _BAD_RATE)
    # A pass proves less than a crash, since a flaky release passes too.
    if is_unanimous:
        other_crashing_versions = sum(events > 0 for events, _ in (bad, *groups)) - 1
        crashes = max(2, tuning.CRASHES_IN_ALL - other_crashing_versions)
        passes = max(2, tuning.RUNS_OF_BOTH_NEIGHBOURS - crashes)
    else:
        flaky_rate = min(bad_rate, tuning.HIGHEST_FLAKY_RATE)
        crashes, passes = 2, max(tuning.PASSES_IF_FLAKY, runs_to_exclude(flaky_rate, 1 - tuning.CHANCE_OF_A_FALSE_PASS))
    return Evidence(
        weight,
        if_good,
        if_bad,
        looks_new=(good_rate, bad_rate),
        is_unanimous=is_unanimous,
        confirmations=(passes, crashes),
        error_share=1 if is_unanimous else tuning.FLAKY_ERROR_SHARE,
    )


def rates_differ(good: Count, bad: Count) -> float:
    """The Bayes factor for two rates against one, with uniform priors."""

    def marginal(events: int, runs: int) -> float:
        return math.lgamma(events + 1) + math.lgamma(runs - events + 1) - math.lgamma(runs + 2)

    return math.exp(
        min(LARGEST_EXPONENT, marginal(*good) + marginal(*bad) - marginal(good[0] + bad[0], good[1] + bad[1]))
    )


def runs_to_exclude(rate: float, confidence: float) -> int:
    """Clean runs in a row after which an event of this rate would have shown."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - rate))

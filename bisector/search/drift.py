"""Whether a number drifts along the range in many small steps, so that no one release is the cause.

Steps that can be told apart are counted. Where noise hides them, a model is fitted.
Model: along the range, the level takes one step, two steps, or a wide ramp. Each is fitted to the levels of the
candidates that were run, by weighted least squares, with its place integrated out.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bisector import tuning
from bisector.judges.evidence import Floats, log_sum

_STEP_PRIOR, _TWO_STEPS_PRIOR, _RAMP_PRIOR = 0.85, 0.1, 0.05
# With fewer candidates a ramp cannot be told from two steps, and with more the fit is slow.
_FEWEST, _MOST = tuning.STEPS_OF_A_DRIFT, 100


def has_many_steps(steps: Sequence[float], total: float, middle_levels: int) -> bool:
    """`steps` were each narrowed to a boundary. Each level that was seen between those of the ends also shows one."""
    shares = [step / total for step in steps] if total else []
    small_steps = sum(share > 0 for share in shares) if shares and 2 * max(shares) < 1 else 0
    return max(small_steps, middle_levels + 1) >= tuning.STEPS_OF_A_DRIFT


def is_gradual(chance: float, runs: int) -> bool:
    """`chance` is that of `chance_of_drift`, from so many runs."""
    return chance > tuning.SURE_OF_A_DRIFT and runs >= tuning.RUNS_FOR_A_DRIFT


@lru_cache(maxsize=64)
def _ramps(last: int) -> tuple[Floats, Floats]:
    """The start and the width of each ramp that is tried: from eighth to eighth, over a third of the range or more."""
    edges = np.unique(np.linspace(0, last, 9).round())
    starts, ends = np.array([(a, b) for a in edges for b in edges if b - a >= max(_FEWEST, last / 3)]).T
    return starts[:, None], (ends - starts)[:, None]


def _misfit(shapes: Floats, levels: Floats, weights: Floats) -> Floats:
    """Chi-squared of each row of `shapes`, stretched and shifted to fit."""
    x = shapes - (shapes @ weights / weights.sum())[:, None]
    y = levels - levels @ weights / weights.sum()
    misfit: Floats = y**2 @ weights - (x @ (weights * y)) ** 2 / (x**2 @ weights)
    return misfit


def chance_of_drift(places: NDArray[np.int64], levels: Floats, errors: Floats) -> float:
    """The probability of the ramp, from each candidate's index, level and standard error, oldest first."""
    if places[-1] < _FEWEST or not _FEWEST <= len(places) <= _MOST:
        return 0.0
    weights, last = errors**-2.0, int(places[-1])
    starts, widths = _ramps(last)
    ramps = _misfit(np.clip((places - starts) / widths, 0, 1), levels, weights)
    freedom = len(places) - 2
    # A history that flips back fits no ramp: its misfit is over four standard deviations too large.
    if ramps.min() > freedom + 4 * math.sqrt(2 * freedom):
        return 0.0
    after = np.triu(np.ones((len(places) - 1, len(places))), 1)
    shares = np.log(np.diff(places) / last)
    one, other = np.triu_indices(len(after), 1)
    twice = [
        shares[one]
        + shares[other]
        + math.log(2 / 3)
        - _misfit(after[one] * part + after[other] * (1 - part), levels, weights) / 2
        for part in (0.25, 0.5, 0.75)
    ]
    fits = np.array(
        [
            math.log(_RAMP_PRIOR / len(ramps)) + log_sum(-ramps / 2),
            math.log(_STEP_PRIOR) + log_sum(shares - _misfit(after, levels, weights) / 2),
            math.log(_TWO_STEPS_PRIOR) + log_sum(np.concatenate(twice)),
        ]
    )
    return math.exp(fits[0] - log_sum(fits))

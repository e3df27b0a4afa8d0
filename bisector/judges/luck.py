"""Whether two results that no seed reaches differ by no more than other random numbers would make them.

A single number may move a little, if a generator is known to be out of reach. A curve shows that by itself.
Model: the same random numbers leave the gap between two curves smooth, and others make it scatter from step to step.
A gap that stays within that scatter says nothing of the releases.
"""

import statistics
from collections.abc import Sequence

import numpy as np

from bisector.judges.evidence import Floats
from bisector.metrics import lines
from bisector.trial import Observation, Shape

_FEWEST_POINTS = 12
_SMALL_CHANGE = 0.1
# In scatters of the gap: how far a quarter of the curve may move, and one point.
_MOST_SHIFT, _MOST_SPIKE = 2, 6
# The median size of the second differences of standard normal noise.
_UNIT = statistics.NormalDist().inv_cdf(0.75) * 6**0.5


def _scatter(values: Floats) -> float:
    return float(np.median(np.abs(np.diff(values, 2)))) / _UNIT


def _within_scatter(one: Floats, other: Floats) -> bool:
    if len(one) != len(other) or len(one) < _FEWEST_POINTS or not (np.abs([one, other]) < 1e100).all():
        return False
    gap, (calm, rough) = other - one, sorted((_scatter(one), _scatter(other)))
    shift = max(abs(float(quarter.mean())) for quarter in np.array_split(gap, 4))
    spike = float(np.abs(gap).max())
    return rough < 2 * calm and shift < _MOST_SHIFT * _scatter(gap) and spike < _MOST_SPIKE * _scatter(gap)


def explains_a_number(one: float, other: float, run: Observation) -> bool:
    return bool(run.seeding.unreached) and abs(other - one) < _SMALL_CHANGE * max(abs(one), abs(other))


def explains_curves(one: Shape, other: Shape) -> bool:
    a, b = np.array(one.values), np.array(other.values)
    # A spike may lie between the points that were kept.
    spikes = abs(one.rise - other.rise), abs(one.fall - other.fall)
    return _within_scatter(a, b) and max(spikes) < _MOST_SPIKE * _scatter(b - a)


def explains_lines(one: Sequence[str], other: Sequence[str]) -> bool:
    """Of nameless curves, printed as columns or as one list."""
    if not one or [*map(lines.skeleton, one)] != [*map(lines.skeleton, other)]:
        return False
    width = len(lines.numbers(one[0])) if len({len(lines.numbers(row)) for row in one}) == 1 < len(one) else 1
    a, b = (np.array(lines.numbers(" ".join(rows))).reshape(-1, width or 1).T for rows in (one, other))
    changed = [(x, y) for x, y in zip(a, b, strict=True) if (x != y).any()]
    return bool(changed) and all(_within_scatter(x, y) and _has_a_trend(x) for x, y in changed)


def _has_a_trend(values: Floats) -> bool:
    """Without one, the numbers may be any tensor, whose changed values are the symptom."""
    first, *_, last = np.array_split(values, 4)
    return abs(float(first.mean() - last.mean())) > _MOST_SPIKE * _scatter(values)

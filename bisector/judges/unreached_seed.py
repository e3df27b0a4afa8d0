"""Whether other random numbers would explain how two versions differ, when no trial's seed moves their results.

That happens if the repro seeds a generator that Bisector cannot reach, so that the noise cannot be measured over seeds.
A single number may then move a little. A curve shows its own noise: the same random numbers leave the gap between two
curves smooth, and others make it scatter from step to step. A gap within that scatter says nothing of the versions.
"""

import statistics
from collections.abc import Sequence

import numpy as np

from bisector import tuning
from bisector.judges.evidence import Floats, is_finite_and_not_huge
from bisector.metrics import lines
from bisector.trial import Observation, Shape

# The median size of the second differences of standard normal noise.
_UNIT = statistics.NormalDist().inv_cdf(0.75) * 6**0.5


def _scatter(values: Floats) -> float:
    return float(np.median(np.abs(np.diff(values, 2)))) / _UNIT


def _within_scatter(one: Floats, other: Floats) -> bool:
    if (
        len(one) != len(other)
        or len(one) < tuning.POINTS_FOR_SCATTER
        or not all(map(is_finite_and_not_huge, (*one, *other)))
    ):
        return False
    gap, (calm, rough) = other - one, sorted((_scatter(one), _scatter(other)))
    shift = max(abs(float(quarter.mean())) for quarter in np.array_split(gap, 4))
    spike = float(np.abs(gap).max())
    return (
        rough < 2 * calm
        and shift < tuning.SHIFT_IN_SCATTERS * _scatter(gap)
        and spike < tuning.SPIKE_IN_SCATTERS * _scatter(gap)
    )


def explains_a_number(one: float, other: float, run: Observation) -> bool:
    return bool(run.seeding.unreached) and abs(other - one) < tuning.CHANGE_BY_OTHER_DRAWS * max(abs(one), abs(other))


def explains_curves(one: Shape, other: Shape) -> bool:
    a, b = np.array(one.values), np.array(other.values)
    # A spike may lie between the points that were kept.
    spikes = abs(one.rise - other.rise), abs(one.fall - other.fall)
    return _within_scatter(a, b) and max(spikes) < tuning.SPIKE_IN_SCATTERS * _scatter(b - a)


def explains_lines(one: Sequence[str], other: Sequence[str]) -> bool:
    """For curves that are printed with no name, as columns or as one list."""
    if not one or [*map(lines.skeleton, one)] != [*map(lines.skeleton, other)]:
        return False
    width = len(lines.numbers(one[0])) if len({len(lines.numbers(row)) for row in one}) == 1 < len(one) else 1
    a, b = (np.array(lines.numbers(" ".join(rows))).reshape(-1, width or 1).T for rows in (one, other))
    changed = [(x, y) for x, y in zip(a, b, strict=True) if (x != y).any()]
    return bool(changed) and all(_within_scatter(x, y) and _has_a_trend(x) for x, y in changed)


def _has_a_trend(values: Floats) -> bool:
    """Without one, the numbers may be any tensor, whose changed values are the symptom."""
    first, *_, last = np.array_split(values, 4)
    return abs(float(first.mean() - last.mean())) > tuning.SPIKE_IN_SCATTERS * _scatter(values)

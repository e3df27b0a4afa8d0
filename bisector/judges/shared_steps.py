"""Two runs at one seed, compared on the steps that both reached. It shows which prefix of a training is worth running.

It only chooses a length. A verdict then comes from runs of that length, compared over seeds like any others.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from bisector import tuning
from bisector.metrics import lines
from bisector.metrics.names import better_by_name, is_cost
from bisector.runs.matching import format_error
from bisector.spec import Spec
from bisector.trial import SKETCH_STEPS, Observation, Series


@dataclass(frozen=True)
class Justified:
    """A length at which one curve already shows what there is to see."""

    steps: int
    series: str


def shared_steps(one: Observation, other: Observation) -> int:
    """0 unless both count their steps alike."""
    if one.steps is None or other.steps is None or one.steps.counter != other.steps.counter:
        return 0
    return min(one.steps.count, other.steps.count)


def has_stalled(run: Observation) -> bool:
    """Whether it took no step for most of its time."""
    return run.steps is not None and run.steps.count > 0 and 2 * run.steps.end < run.seconds


def _curves(spec: Spec, one: Observation, other: Observation) -> Iterator[tuple[str, Series, Series]]:
    for name in sorted(one.series.keys() & other.series.keys()):
        is_result = spec.metric in (name, one.series[name].part_of) if spec.metric else not is_cost(name)
        if is_result and one.series[name].sketch and other.series[name].sketch:
            yield name, one.series[name], other.series[name]


def may_differ(spec: Spec, one: Observation, other: Observation) -> bool:
    """False only if they share curves, and all of those start alike but for rounding."""
    points = [
        lines.are_close(a, b, format_error(old, new))
        for _, old, new in _curves(spec, one, other)
        for a, b in zip(old.sketch, new.sketch, strict=False)
    ]
    return not (points and all(points))


def length_that_shows_a_difference(spec: Spec, good: Observation, bad: Observation) -> Justified | None:
    """None unless some curve parts for good. A number that is no loss or the like counts only if it is not finite."""
    found = []
    for name, old, new in _curves(spec, good, bad):
        least = spec.min_effect if spec.metric or better_by_name(old.part_of or name) else math.inf
        sides = [_side(a, b, least) for a, b in zip(old.sketch, new.sketch, strict=False)]
        start = max((index + 1 for index, side in enumerate(sides) if side != sides[-1]), default=0)
        if sides[-1] and (index := start + tuning.POINTS_APART - 1) < len(sides):
            found.append(_length(good, name, tuning.PREFIX_MARGIN * (SKETCH_STEPS[index] + 1)))
    return min(filter(None, found), key=lambda one: one.steps, default=None)


def _side(old: float, new: float, least: float) -> str:
    """Where the new value lies. Empty if it is near the old one."""
    if math.isfinite(old) != math.isfinite(new):
        return "not finite"
    return "" if not abs(new - old) > least * max(abs(old), abs(new)) else "above" if new > old else "below"


def length_of_half_the_progress(run: Observation) -> Justified | None:
    """With only one run to go by: a training that goes wrong mostly does so while the good one is still learning."""
    found = []
    for name, series in run.series.items():
        if better_by_name(series.part_of or name) and len(series.sketch) >= tuning.POINTS_APART:
            whole = series.tail - series.sketch[0]
            past = (
                index
                for index, value in enumerate(series.sketch)
                if 2 * (value - series.sketch[0]) * whole > whole * whole
            )
            if (index := next(past, None)) is not None:
                found.append(_length(run, name, tuning.PREFIX_MARGIN * (SKETCH_STEPS[index] + 1)))
    return min(filter(None, found), key=lambda one: one.steps, default=None)


def _length(run: Observation, name: str, points: int) -> Justified | None:
    """The steps of the run that give so many points of this curve."""
    if run.steps is None or not run.steps.count:
        return None
    steps = max(points, tuning.POINTS_OF_A_PREFIX) * run.steps.count / run.series[name].count
    return Justified(round_length(steps), name)


def round_length(steps: float) -> int:
    """Up to a number that one would type."""
    return next(length for length in tuning.ROUND_LENGTHS if length >= min(steps, tuning.ROUND_LENGTHS[-1]))

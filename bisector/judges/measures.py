"""The numbers that a run is judged by: its time, its memory, and measures of each curve.

A new measure of a curve is a subclass of `CurveMeasure` that `shape_measures` yields.
"""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypedDict

import numpy as np

from bisector import tuning
from bisector.judges.evidence import TINY, is_finite_and_not_huge
from bisector.metrics import lines, names
from bisector.metrics.curves import mean_of_last_quarter, shape_of
from bisector.metrics.names import Better
from bisector.runs.exact import Runs
from bisector.trial import Observation, Series, Shape
from bisector.verdict import Symptom

_PERCENT = 100


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    better: Better | None = None
    # It is compared by ratios, not by differences.
    logarithmic: bool = False
    # The least noise to assume, on the scale that is compared.
    noise: float = 0.0

    @property
    @abstractmethod
    def symptom(self) -> Symptom: ...

    @abstractmethod
    def value(self, run: Observation) -> float | None:
        """None if the run does not give it."""

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        """The smallest change between these two values that makes a version bad."""
        return min_effect * max(abs(start), abs(end))

    def extent(self, run: Observation) -> float:
        """How large it gets in a healthy run."""
        return abs(self.value(run) or 0)

    def is_constant(self, runs: Runs) -> bool:
        """Whether no seed moves the output that it is taken from."""
        return len({self.value(run) for run in runs} - {None}) <= 1

    def is_from_a_curve(self, runs: Runs) -> bool:
        """Whether that output has several different values."""
        return False


def least_shift_of_a_value(min_effect: float, start: float, end: float, may_be_rounding: bool = True) -> float:
    if min_effect and may_be_rounding and lines.is_rounding_error(start, end):
        return math.inf
    least = min_effect * max(abs(start), abs(end))
    # In a count, a change by one always matters.
    return min(least, 1.0) if start.is_integer() and end.is_integer() else least


@dataclass(frozen=True, kw_only=True)
class Cost(Measure):
    """The whole run's "time" in seconds, or its peak "memory" in MB."""

    kind: str

    @property
    def symptom(self) -> Symptom:
        return Symptom(self.kind)

    def value(self, run: Observation) -> float | None:
        if run.status != "passed":
            return None
        return run.seconds if self.kind == "time" else run.memory / 1e6


@dataclass(frozen=True, kw_only=True)
class CurveMeasure(Measure):
    kind: ClassVar[str]
    metric: str
    # Set if the ends log at different steps. Every curve is then read at these, the steps of the end that logs less.
    grid: tuple[int, ...] = ()
    # A run that failed still counts if it first gave so many values.
    complete_at: float = math.inf

    @property
    def symptom(self) -> Symptom:
        return Symptom(self.kind, self.metric)

    def series(self, run: Observation) -> Series | None:
        series = run.series.get(self.metric)
        is_whole = series and (run.status == "passed" or (run.status == "failed" and series.count >= self.complete_at))
        return series if is_whole else None

    def shape(self, run: Observation) -> Shape | None:
        series = self.series(run)
        shape = series.shape if series else None
        if shape is None or not self.grid:
            return shape
        if min(shape.values) > 0:
            # Losses fall by ratios, so a straight line between two points would lie above the curve.
            return shape_of(self.grid, np.exp(np.interp(self.grid, shape.steps, np.log(shape.values))).tolist())
        return shape_of(self.grid, np.interp(self.grid, shape.steps, shape.values).tolist())

    def extent(self, run: Observation) -> float:
        series = self.series(run)
        return max(map(abs, (series.tail, *series.sketch))) if series else 0.0

    def is_constant(self, runs: Runs) -> bool:
        return len({(series.digest, series.tail) for run in runs if (series := self.series(run))}) == 1

    def is_from_a_curve(self, runs: Runs) -> bool:
        return any(len({*series.sketch}) >= tuning.POINTS_OF_A_CURVE for run in runs if (series := self.series(run)))


@dataclass(frozen=True, kw_only=True)
class FinalLevel(CurveMeasure):
    """The mean of a curve's last quarter."""

    kind = "final_level"

    def value(self, run: Observation) -> float | None:
        series = self.series(run)
        if series and self.grid and math.isfinite(series.tail) and (shape := self.shape(run)):
            return mean_of_last_quarter(shape.values)
        return series.tail if series else None

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        least = least_shift_of_a_value(min_effect, start, end, not names.is_tiny_by_nature(self.metric))
        # Near its ceiling, an accuracy is judged by its error rate: 99.0% to 98.5% is half as many errors again.
        ceiling = 1 if max(start, end) <= 1 else _PERCENT
        if names.is_share(self.metric) and min(start, end) > 0 and max(start, end) <= ceiling:
            of_the_errors = tuning.ERROR_RATE_EFFECTS * min_effect * (ceiling - min(start, end))
            return min(least, max(of_the_errors, tuning.LEAST_ACCURACY_SHIFT * ceiling))
        return least


@dataclass(frozen=True, kw_only=True)
class LastStep(CurveMeasure):
    """How far a curve goes. `slack` steps are within what logging at other steps explains."""

    kind = "last_step"
    slack: float = 0.0

    def value(self, run: Observation) -> float | None:
        series = self.series(run)
        if series is None or series.shape is None:
            return None
        steps = series.shape.steps
        # A library may count from 0 or from 1.
        return float(steps[-1] + 1 if self.slack or steps[0] > 1 else steps[-1] - steps[0] + 1)

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return self.slack or 1.0


@dataclass(frozen=True, kw_only=True)
class StepsToLevel(CurveMeasure):
    """The steps until a curve first passes `level`, which is nearly where the good one ends; `never` if it does not."""

    kind = "steps_to_level"
    level: float
    descends: bool
    never: float

    @property
    def symptom(self) -> Symptom:
        return Symptom(self.kind, self.metric, number=float(f"{self.level:.3g}"))

    def value(self, run: Observation) -> float | None:
        if (shape := self.shape(run)) is None:
            return None
        gaps = [value - self.level if self.descends else self.level - value for value in shape.values]
        # A median of three, so that one easy batch is not the arrival.
        smooth = [gaps[0], *(sorted(gaps[n - 1 : n + 2])[1] for n in range(1, len(gaps) - 1)), *gaps[1:][-1:]]
        arrivals = (step for step, gap in zip(shape.steps, smooth, strict=True) if gap <= 0)
        return next((float(step - shape.steps[0]) for step in arrivals), self.never)

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return max(tuning.STEPS_EFFECTS * min_effect * max(start, end), tuning.STEPS_NOISES * self.noise)


@dataclass(frozen=True, kw_only=True)
class Instability(CurveMeasure):
    """A measure of how unsteady a curve is. It has to double, and by more than `trivial`, to matter."""

    trivial: float
    better: Better | None = "lower"
    logarithmic: bool = True
    noise: float = tuning.INSTABILITY_NOISE

    @abstractmethod
    def of(self, shape: Shape) -> float: ...

    def value(self, run: Observation) -> float | None:
        shape = self.shape(run)
        return max(self.of(shape), tuning.INSTABILITY_FLOOR * self.trivial) if shape else None

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return max(max(start, end) / 2, self.trivial)


@dataclass(frozen=True, kw_only=True)
class Excursion(Instability):
    """The most that a curve ever lost of its progress, as in a spike of the loss."""

    kind = "excursion"
    descends: bool

    def of(self, shape: Shape) -> float:
        return shape.rise if self.descends else shape.fall


class Roughness(Instability):
    """The scatter of a curve's end about a straight line."""

    kind = "roughness"

    def of(self, shape: Shape) -> float:
        return shape.roughness


@dataclass(frozen=True, kw_only=True)
class Area(CurveMeasure):
    """A curve's mean over its first `span` steps. With an `offset` it is geometric, so that large values hide none."""

    kind = "area"
    span: int
    offset: float | None

    def value(self, run: Observation) -> float | None:
        if (shape := self.shape(run)) is None:
            return None
        count = max(1, sum(step - shape.steps[0] <= self.span for step in shape.steps))
        values = np.array(shape.values[:count])
        if not np.isfinite(values).all():
            return math.nan
        weights = np.gradient(shape.steps[:count]) if count > 1 else None
        if self.offset is None:
            return float(np.average(values, weights=weights))
        return math.exp(np.average(np.log(np.maximum(values, 0) + self.offset), weights=weights))

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        may_be_rounding = not names.is_tiny_by_nature(self.metric)
        return least_shift_of_a_value(tuning.AREA_EFFECTS * min_effect, start, end, may_be_rounding)


@dataclass(frozen=True)
class _Logging:
    """At which steps one run logged a curve."""

    steps: tuple[int, ...]
    count: int

    @property
    def span(self) -> int:
        return self.steps[-1] - self.steps[0]

    @property
    def stride(self) -> float:
        return self.span / max(1, self.count - 1)


def _logging(metric: str, runs: Runs) -> _Logging | None:
    each = (series for run in runs if (series := run.series.get(metric)))
    return next((_Logging(series.shape.steps, series.count) for series in each if series.shape), None)


def final_level(metric: str, better: Better | None, good: Runs, bad: Runs) -> FinalLevel:
    """Set up so that logging less often changes neither it nor the measures that are made from it."""
    level = FinalLevel(metric=metric, better=better)
    a, b = _logging(metric, good), _logging(metric, bad)
    if not a or not b or min(a.count, b.count) < 2:
        return level
    dense, sparse = sorted((a, b), key=lambda logging: logging.stride)
    # A library may count from 0 or from 1. A larger gap means that it logs at the other end of each stride.
    start_alike = abs(sparse.steps[0] - dense.steps[0]) <= 1 or dense.stride <= 1
    if start_alike and sparse.stride < tuning.SAME_STRIDE_RATIO * dense.stride:
        return level
    return replace(level, grid=tuple(step for step in sparse.steps if dense.steps[0] - 1 <= step <= dense.steps[-1]))


class _SameCurve(TypedDict):
    metric: str
    grid: tuple[int, ...]
    complete_at: float


def shape_measures(level: FinalLevel, good: Runs, bad: Runs) -> Iterator[CurveMeasure]:
    """The other measures of the curve whose final level this is, as far as it has the points for them."""
    a, b, grid = _logging(level.metric, good), _logging(level.metric, bad), level.grid
    shapes = list(filter(None, map(level.shape, good)))
    if not shapes or not a or not b or max(a.count, b.count) < 2:
        return
    curve = _SameCurve(metric=level.metric, grid=grid, complete_at=level.complete_at)
    stride = max(a.stride, b.stride, 1)
    yield LastStep(**curve, slack=max(2 * stride, tuning.LAST_STEP_SLACK * grid[-1]) if grid else 0)
    if healthy := [shape for shape in shapes if all(map(is_finite_and_not_huge, shape.values))]:
        span = max(min(a.span, b.span), grid[-1] - grid[0]) if grid else min(a.span, b.span)
        yield from _scaled_to(healthy, curve, level.better, span, stride)


def _scaled_to(
    healthy: Sequence[Shape], curve: _SameCurve, better: Better | None, span: int, stride: float
) -> Iterator[CurveMeasure]:
    """The measures that take their scale from the good end's curves."""
    points, extent = len(healthy[0].values), max(map(abs, healthy[0].values))
    start = statistics.median(shape.values[0] for shape in healthy)
    end = statistics.median(mean_of_last_quarter(shape.values) for shape in healthy)
    descends = better == "lower" if better else end <= start
    progress, scatter = start - end if descends else end - start, statistics.median(s.roughness for s in healthy)
    clear_progress = max(tuning.PROGRESS_SCATTERS * scatter, tuning.PROGRESS_SHARE * extent)
    if points >= tuning.POINTS_FOR_A_SHAPE and progress > clear_progress:
        # Two digits of the progress, so that one more run of the good end seldom moves the level.
        decimals = 2 - math.ceil(math.log10(progress * tuning.PROGRESS_ROUNDING))
        yield StepsToLevel(
            **curve,
            better="lower",
            noise=max(stride, tuning.STEPS_NOISE_SHARE * span) / 2,
            level=round(end + tuning.PROGRESS_LEFT * (start - end), decimals),
            descends=descends,
            never=float(span + stride),
        )
    size = max(abs(end), tuning.PROGRESS_LEFT * extent, lines.ROUNDING)
    if points >= tuning.POINTS_FOR_A_SHAPE // 2:
        yield Excursion(**curve, descends=descends, trivial=tuning.TRIVIAL_EXCURSION * size)
    if points >= tuning.POINTS_FOR_A_SHAPE:
        yield Roughness(**curve, trivial=tuning.TRIVIAL_ROUGHNESS * size)
    is_positive = min(min(shape.values) for shape in healthy) >= 0
    yield Area(
        **curve, better=better, span=span, offset=max(tuning.AREA_OFFSET * extent, TINY) if is_positive else None
    )

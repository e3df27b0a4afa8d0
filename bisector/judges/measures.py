"""The numbers that a run is judged by. Each knows its own words, and the least shift in it that matters."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bisector.judges.evidence import Runs
from bisector.metrics import curves, lines, names
from bisector.metrics.names import Better
from bisector.trial import Observation, Series, Shape

_FEWEST_POINTS = 8


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """A `logarithmic` one is compared by its ratios. `noise` is the least to assume, on the scale that is judged."""

    metric: str | None = None
    better: Better | None = None
    logarithmic: bool = False
    noise: float = 0.0

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def value(self, run: Observation) -> float | None:
        """None if the run does not give it."""

    @abstractmethod
    def words(self, value: float) -> str: ...

    def quote(self, run: Observation) -> str:
        """What follows its words, to show where in this run the number stands."""
        return ""

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return min_effect * max(abs(start), abs(end))

    def extent(self, run: Observation) -> float:
        """How large it gets in a healthy run."""
        return abs(self.value(run) or 0)

    def is_unmoved(self, runs: Runs) -> bool:
        """Whether no seed moves what it is taken from."""
        return len({self.value(run) for run in runs} - {None}) <= 1


def least_for_a_value(min_effect: float, start: float, end: float, may_be_rounding: bool = True) -> float:
    large = max(abs(start), abs(end))
    if min_effect and may_be_rounding and lines.is_rounding_error(start, end):
        return math.inf
    # A count.
    if start.is_integer() and end.is_integer():
        return min(min_effect * large, 1.0)
    return min_effect * large


@dataclass(frozen=True, kw_only=True)
class Cost(Measure):
    """The whole trial's time or peak memory."""

    kind: str

    @property
    def title(self) -> str:
        return self.kind

    def value(self, run: Observation) -> float | None:
        if run.status != "passed":
            return None
        return run.seconds if self.kind == "time" else run.memory / 1e6

    def words(self, value: float) -> str:
        return f"takes {value:.3g} s" if self.kind == "time" else f"peaks at {value:,.0f} MB"


@dataclass(frozen=True, kw_only=True)
class CurveMeasure(Measure):
    """With a `grid`, the ends log at different steps, and every curve is read at those of the sparser.

    A run that failed counts if it first gave `complete_at` values.
    """

    metric: str
    grid: tuple[int, ...] = ()
    complete_at: float = math.inf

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
            values = np.exp(np.interp(self.grid, shape.steps, np.log(shape.values))).tolist()
        else:
            values = np.interp(self.grid, shape.steps, shape.values).tolist()
        falls = curves.rise([-value for value in values])
        return Shape(self.grid, tuple(values), curves.rise(values), falls, curves.roughness(values))

    def extent(self, run: Observation) -> float:
        series = self.series(run)
        return max(map(abs, (series.tail, *series.sketch))) if series else 0.0

    def is_unmoved(self, runs: Runs) -> bool:
        return len({(series.digest, series.tail) for run in runs if (series := self.series(run))}) == 1


@dataclass(frozen=True, kw_only=True)
class FinalLevel(CurveMeasure):
    """The mean of a curve's last quarter."""

    @property
    def title(self) -> str:
        return f"{self.metric}: final level"

    def value(self, run: Observation) -> float | None:
        series = self.series(run)
        if series and self.grid and math.isfinite(series.tail) and (shape := self.shape(run)):
            return statistics.fmean(shape.values[-max(1, len(shape.values) // 4) :])
        return series.tail if series else None

    def words(self, value: float) -> str:
        return (
            f"ends with {self.metric} {value:.0f}"
            if value.is_integer() and abs(value) < 1e12
            else f"ends with {self.metric} {value:.4g}"
        )

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        least = least_for_a_value(min_effect, start, end, not names.is_tiny_by_nature(self.metric))
        # Near its ceiling, an accuracy is judged by its error.
        ceiling = 1 if max(start, end) <= 1 else 100
        if names.is_share(self.metric) and min(start, end) > 0 and max(start, end) <= ceiling:
            return min(least, max(10 * min_effect * (ceiling - min(start, end)), 1e-4 * ceiling))
        return least


@dataclass(frozen=True, kw_only=True)
class LastStep(CurveMeasure):
    """How far a curve goes. `slack` steps are within what logging at other steps explains."""

    slack: float = 0.0

    @property
    def title(self) -> str:
        return f"{self.metric}: last step"

    def value(self, run: Observation) -> float | None:
        series = self.series(run)
        if series is None or series.shape is None:
            return None
        steps = series.shape.steps
        # A library may count from 0 or from 1.
        return float(steps[-1] + 1 if self.slack or steps[0] > 1 else steps[-1] - steps[0] + 1)

    def words(self, value: float) -> str:
        return f"reports {self.metric} for {value:.0f} step{'' if value == 1 else 's'}"

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return self.slack or 1.0


@dataclass(frozen=True, kw_only=True)
class StepsToLevel(CurveMeasure):
    """Until the curve first passes `level`, which is nearly where the good end's goes; `never` if it does not."""

    level: float
    descends: bool
    never: float

    @property
    def title(self) -> str:
        return f"{self.metric}: steps to reach {self.level:.3g}"

    def value(self, run: Observation) -> float | None:
        if (shape := self.shape(run)) is None:
            return None
        gaps = [value - self.level if self.descends else self.level - value for value in shape.values]
        # A median of three, so that one lucky batch is not the arrival.
        smooth = [gaps[0], *(sorted(gaps[n - 1 : n + 2])[1] for n in range(1, len(gaps) - 1)), *gaps[1:][-1:]]
        return next(
            (float(step - shape.steps[0]) for step, gap in zip(shape.steps, smooth, strict=True) if gap <= 0),
            self.never,
        )

    def words(self, value: float) -> str:
        goal = f"{self.metric} {self.level:.3g}"
        return f"does not reach {goal}" if value >= self.never else f"needs {value:.0f} steps to reach {goal}"

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return max(10 * min_effect * max(start, end), 4 * self.noise)


@dataclass(frozen=True, kw_only=True)
class Excursion(CurveMeasure):
    """The most that a curve ever lost of its progress. Below `trivial`, all are alike."""

    descends: bool
    trivial: float

    @property
    def title(self) -> str:
        return f"{self.metric}: worst excursion"

    def value(self, run: Observation) -> float | None:
        shape = self.shape(run)
        return max(shape.rise if self.descends else shape.fall, self.trivial / 4) if shape else None

    def words(self, value: float) -> str:
        if not math.isfinite(value):
            return f"has a {self.metric} that is not finite on the way"
        # Without a better direction, a spike and the way back from it are one excursion.
        verb = "jumps" if not names.better_by_name(self.metric) else "rises" if self.descends else "falls"
        return f"has a {self.metric} that {verb} by up to {value:.3g} on the way"

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return max(max(start, end) / 2, self.trivial)


@dataclass(frozen=True, kw_only=True)
class Roughness(CurveMeasure):
    trivial: float

    @property
    def title(self) -> str:
        return f"{self.metric}: roughness"

    def value(self, run: Observation) -> float | None:
        shape = self.shape(run)
        return max(shape.roughness, self.trivial / 4) if shape else None

    def words(self, value: float) -> str:
        return f"has a {self.metric} that swings by {value:.2g} at the end"

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return max(max(start, end) / 2, self.trivial)


@dataclass(frozen=True, kw_only=True)
class Area(CurveMeasure):
    """A curve's mean over `span` steps from its first, since a library may count from 0 or from 1.

    With an `offset` it is geometric, so that a large part hides no small one.
    """

    span: int
    offset: float | None

    @property
    def title(self) -> str:
        return f"{self.metric}: area"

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

    def words(self, value: float) -> str:
        return f"averages {self.metric} {value:.4g} over the run"

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return least_for_a_value(2.5 * min_effect, start, end, not names.is_tiny_by_nature(self.metric))


def _shapes(metric: str, runs: Runs) -> list[Series]:
    return [series for run in runs if (series := run.series.get(metric)) and series.shape]


def _stride(series: Series) -> float:
    assert series.shape
    return (series.shape.steps[-1] - series.shape.steps[0]) / max(1, series.count - 1)


def final_level(metric: str, better: Better | None, good: Runs, bad: Runs) -> FinalLevel:
    """Set up so that logging less often changes neither it nor the measures that are made from it."""
    level = FinalLevel(metric=metric, better=better)
    a, b = _shapes(metric, good), _shapes(metric, bad)
    if not a or not b or min(a[0].count, b[0].count) < 2:
        return level
    dense, sparse = sorted((a[0], b[0]), key=_stride)
    assert dense.shape and sparse.shape
    own, others = sparse.shape.steps, dense.shape.steps
    # A library may count from 0 or from 1. A larger gap means that it logs at the other end of each stride.
    if _stride(sparse) < 1.2 * _stride(dense) and (abs(own[0] - others[0]) <= 1 or _stride(dense) <= 1):
        return level
    return replace(level, grid=tuple(step for step in own if others[0] - 1 <= step <= others[-1]))


def shape_measures(level: FinalLevel, good: Runs, bad: Runs) -> Iterator[CurveMeasure]:
    """The other measures of a curve, as far as it has the points for them."""
    a, b = _shapes(level.metric, good), _shapes(level.metric, bad)
    shapes: Sequence[Shape] = [shape for run in good if (shape := level.shape(run))]
    if not shapes or not b or max(a[0].count, b[0].count) < 2:
        return
    metric, grid, complete_at = level.metric, level.grid, level.complete_at
    stride = max(_stride(a[0]), _stride(b[0]), 1)
    slack = max(2 * stride, grid[-1] / 5) if grid else 0
    yield LastStep(metric=metric, complete_at=complete_at, slack=slack)

    finite = [shape for shape in shapes if all(abs(value) < 1e100 for value in shape.values)]
    if not finite:
        return
    points = len(finite[0].values)
    start = statistics.median(shape.values[0] for shape in finite)
    end = statistics.median(statistics.fmean(shape.values[-max(1, len(shape.values) // 4) :]) for shape in finite)
    extent = max(abs(value) for value in finite[0].values)
    descends = level.better == "lower" if level.better else end <= start
    span = min(shape.steps[-1] - shape.steps[0] for series in (a[0], b[0]) if (shape := series.shape))
    span = max(span, grid[-1] - grid[0]) if grid else span
    progress, scatter = start - end if descends else end - start, statistics.median(s.roughness for s in finite)
    if points >= _FEWEST_POINTS and progress > max(8 * scatter, extent / 10):
        yield StepsToLevel(
            metric=metric,
            grid=grid,
            complete_at=complete_at,
            better="lower",
            noise=max(stride, span / 100) / 2,
            level=round(end + (start - end) / 20, 2 - math.ceil(math.log10(progress * 0.9))),
            descends=descends,
            never=float(span + stride),
        )
    size = max(abs(end), extent / 20, lines.ROUNDING)
    if points >= _FEWEST_POINTS // 2:
        yield Excursion(
            metric=metric,
            grid=grid,
            complete_at=complete_at,
            better="lower",
            logarithmic=True,
            noise=0.02,
            descends=descends,
            trivial=size / 10,
        )
    if points >= _FEWEST_POINTS:
        yield Roughness(
            metric=metric,
            grid=grid,
            complete_at=complete_at,
            better="lower",
            logarithmic=True,
            noise=0.02,
            trivial=size / 50,
        )
    offset = max(1e-4 * extent, 1e-300) if min(min(shape.values) for shape in finite) >= 0 else None
    yield Area(metric=metric, grid=grid, complete_at=complete_at, better=level.better, span=span, offset=offset)

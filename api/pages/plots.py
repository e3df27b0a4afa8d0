"""The chart of a finding: the curves of its two sides, with the measure that was judged marked on them."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bisector.diagnosis import FirstStep
from bisector.judges.measures import Area, Excursion, FinalLevel, LastStep, Roughness, StepsToLevel
from bisector.metrics.names import Better, better_by_name
from bisector.report.evidence import Evidence
from bisector.trial import Series, Shape

_MOST_RUNS = 8
# Values that span more than this are drawn on a log scale, so that one exploding run does not flatten the others.
_LINEAR_SPAN = 1000
_CAPTIONS = {
    FinalLevel.kind: "The thick bars are each side's final level: the mean of a curve's last quarter.",
    LastStep.kind: "The thick bars mark each side's last step.",
    Excursion.kind: "The thick bars mark the most progress that each side's curve loses, among the points drawn.",
    Roughness.kind: "The thick lines mark the end of each side's curve, whose scatter is its roughness.",
    Area.kind: "The shading is the area under each side's curve.",
}
Point = tuple[float, float]


@dataclass(frozen=True)
class Line:
    """An SVG path in a box of 100 by 100. `side` is 0 for the older one, 1 for the newer, and None for both."""

    path: str
    side: int | None
    kind: str = "curve"


@dataclass(frozen=True)
class Plot:
    """`breaks` are the (x, side) at which a curve stops being finite, and ticks are (x or y, label)."""

    lines: list[Line]
    breaks: list[tuple[float, int]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    caption: str


def plot(evidence: Evidence, first_step: FirstStep | None = None) -> Plot | None:
    whole = [
        [s for run in runs if (s := run.series.get(evidence.metric or "")) and s.shape and len(s.shape.steps) > 1]
        for runs in evidence.runs
    ]
    drawn = [(side, series.shape) for side, its in enumerate(whole) for series in _sample(its) if series.shape]
    finite = [value for _, shape in drawn for value in shape.values if _is_drawable(value)]
    if not finite:
        return None
    first, last = min(shape.steps[0] for _, shape in drawn), max(shape.steps[-1] for _, shape in drawn)
    is_log = min(finite) > 0 and max(finite) > _LINEAR_SPAN * min(finite)
    scale: Callable[[float], float] = math.log if is_log else float
    low, high = scale(min(finite)), scale(max(finite))

    def x(step: float) -> float:
        return round(100 * (step - first) / (last - first or 1), 1)

    def y(value: float) -> float:
        return round(94 - 88 * (scale(value) - low) / (high - low), 1) if high > low else 50

    def path(points: Sequence[Point]) -> str:
        words, pen = [], "M"
        for step, value in points:
            is_drawn = _is_drawable(value) and (value > 0 or not is_log)
            if is_drawn:
                words.append(f"{pen}{x(step):g} {y(value):g}")
            pen = "L" if is_drawn else "M"
        return "".join(words)

    lines = [Line(path(_points(shape)), side) for side, shape in drawn]
    caption = _CAPTIONS.get(evidence.symptom.kind, "")
    for side, its in enumerate(whole):
        if mark := _mark(evidence, its, min(finite), max(finite)):
            lines.append(Line(path(mark), side, "area" if evidence.symptom.kind == Area.kind else "mark"))
    if evidence.symptom.kind == StepsToLevel.kind and (level := evidence.symptom.number) is not None:
        lines.append(Line(path([(first, level), (last, level)]), None, "level"))
        caption = f"The dotted line is at {level:g}; the measure is the steps that a curve takes to reach it."
    breaks = sorted({(x(step), side) for side, shape in drawn for step in _breaks(shape)[:1]})
    remarks = [caption, "A cross marks where a curve is first NaN or infinite." if breaks else ""]
    if first_step:
        lines.append(Line(f"M{100 * first_step.share:.1f} 0V100", None, "first-step"))
        remarks.append(f"The upright line marks the first difference, in step {first_step.step} of the training.")
    if any(len(its) > _MOST_RUNS for its in whole):
        remarks.append(f"At most {_MOST_RUNS} runs of a side are drawn, the extremes among them.")
    middle = math.exp((low + high) / 2) if is_log else (low + high) / 2
    return Plot(
        lines,
        breaks,
        [(x(step), str(step)) for step in sorted({first, (first + last) // 2, last})],
        [(y(value), f"{value:.4g}") for value in sorted({min(finite), middle, max(finite)})],
        " ".join(filter(None, [*remarks, "Log scale." if is_log else ""])),
    )


def _is_drawable(value: float) -> bool:
    return abs(value) < 1e300


def _points(shape: Shape) -> list[Point]:
    return list(zip(shape.steps, shape.values, strict=True))


def _breaks(shape: Shape) -> list[float]:
    return [step for step, value in _points(shape) if not math.isfinite(value)]


def _sample(curves: Sequence[Series]) -> Sequence[Series]:
    """Evenly by their final level, so that a run that diverged is among them."""
    ordered = sorted(curves, key=lambda series: series.tail if math.isfinite(series.tail) else math.inf)
    if len(ordered) <= _MOST_RUNS:
        return ordered
    return [ordered[round(n * (len(ordered) - 1) / (_MOST_RUNS - 1))] for n in range(_MOST_RUNS)]


def _mark(evidence: Evidence, curves: Sequence[Series], lowest: float, highest: float) -> list[Point]:
    """On the side's middle run."""
    ended = sorted((series for series in curves if math.isfinite(series.tail)), key=lambda series: series.tail)
    if not ended or (shape := ended[len(ended) // 2].shape) is None:
        return []
    measure, first, last = evidence.symptom.kind, shape.steps[0], shape.steps[-1]
    points = [point for point in _points(shape) if _is_drawable(point[1])]
    if measure == FinalLevel.kind:
        level = statistics.median(series.tail for series in ended)
        return [(last - (last - first) / 4, level), (last, level)]
    if measure == LastStep.kind:
        return [(last, lowest), (last, highest)]
    if measure == Roughness.kind:
        return [point for point in points if point[0] >= (first + last) / 2]
    if measure == Area.kind:
        return [(first, lowest), *points, (last, lowest)]
    if measure == Excursion.kind and points:
        return _excursion(points, better_by_name(evidence.metric or ""))
    return []


def _excursion(points: Sequence[Point], better: Better | None) -> list[Point]:
    descends = better == "lower" if better else points[-1][1] <= points[0][1]
    sign = 1 if descends else -1
    best, worst, mark = points[0][1], 0.0, []
    for step, value in points:
        best = sign * min(sign * best, sign * value)
        if abs(value - best) > worst:
            worst, mark = abs(value - best), [(step, best), (step, value)]
    return mark

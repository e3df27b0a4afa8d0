"""Curves in bounded memory, however many points a script reports."""

import bisect
import copy
import hashlib
import itertools
import math
import re
import statistics
import struct
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from bisector.metrics.names import better_by_name, is_cost
from bisector.metrics.text import Reading
from bisector.trial import SKETCH_STEPS, LeftOut, Series, Shape

Points = list[tuple[int, float]]

_EDGE = 200
_BUCKETS = 1600
MOST_SERIES = 200
# The series that keep their shape, and its points: the first few whole, since curves are steepest there.
_MOST_SHAPES = 48
_SHAPE_HEAD, _SHAPE_REST = 32, 96
_MOST_LABELS = 12
# The logs that Keras hands to its callbacks are read like a tracker's.
TRACKERS = ("keras", "wandb", "mlflow", "tensorboard")
# Where two sources give one name, the earlier keeps it.
SOURCES = ("printed", "logged", *TRACKERS, "file", "bar", "backward", "figure", "image")
_SKETCH = frozenset(SKETCH_STEPS)
_PACK = struct.Struct("d").pack


def roughness(values: Sequence[float]) -> float:
    """The scatter of the last half, or the last 200 values, about a straight line."""
    end = values[-min(_EDGE, len(values) // 2) :]
    if len(end) < 4 or not all(abs(value) < 1e100 for value in end):
        return 0.0
    slope, start = statistics.linear_regression(range(len(end)), end)
    return math.sqrt(sum((value - start - slope * n) ** 2 for n, value in enumerate(end)) / len(end))


def rise(values: Sequence[float]) -> float:
    return max(value - lowest for value, lowest in zip(values, itertools.accumulate(values, min), strict=True))


def shape_of(steps: tuple[int, ...], values: Sequence[float]) -> Shape:
    return Shape(steps, tuple(values), rise(values), rise([-value for value in values]), roughness(values))


def mean_of_last_quarter(values: Sequence[float]) -> float:
    return statistics.fmean(values[-max(1, len(values) // 4) :])


def has_an_averaged_tail(series: Series) -> bool:
    """Whether its final level is a mean of several values that may differ."""
    return series.count // 4 > 1 and math.isfinite(series.tail) and {*series.sketch} != {series.tail}


class Curve:
    """Keeps the head and the tail whole, and one point and the sum of each stretch between them."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.count = 0
        self.labels: set[str] = set()
        self._own = False
        self._last_digit, self._percent = 0.0, False
        self.sketch: list[float] = []
        # A point is (position, step, value).
        self._head: list[tuple[int, int, float]] = []
        self._tail: deque[tuple[int, int, float]] = deque(maxlen=_EDGE)
        self._stride = 1
        self._firsts: list[tuple[int, int, float]] = []
        self._sums: list[float] = []
        self._hash = hashlib.blake2b(digest_size=8)
        self._has_steps = True
        self._given_step = self._step_offset = 0
        self._lowest, self._highest = math.inf, -math.inf
        self._rise = self._fall = 0.0

    def _step(self, given: int | None) -> int:
        """Steps that start again, as in each epoch, are counted on. Missing or repeated ones are no steps."""
        if given is None or (self.count and given == self._given_step):
            self._has_steps = False
            return 0
        if self.count and given < self._given_step:
            self._step_offset += self._given_step + (given == 0)
        self._given_step = given
        return given + self._step_offset

    def read(self, reading: Reading) -> None:
        if len(self.labels) < 2:
            self.labels.add(reading.label)
        # The smallest, since a repr leaves out trailing zeros.
        if (digit := reading.last_digit) and not 0 < self._last_digit <= digit:
            self._last_digit = digit
        self._percent |= reading.percent
        self._own |= reading.own
        self.add(reading.value, reading.step)

    def add(self, value: float, step: int | None = None) -> None:
        """It runs for each of millions of values, so it calls little."""
        count = self.count
        point = count, self._step(step) if self._has_steps else 0, value
        if count % self._stride:
            self._sums[-1] += value
        else:
            if len(self._sums) == _BUCKETS:
                self._stride *= 2
                self._firsts = self._firsts[::2]
                self._sums = [a + b for a, b in zip(self._sums[::2], self._sums[1::2], strict=True)]
            self._firsts.append(point)
            self._sums.append(value)
        if count < _EDGE:
            self._head.append(point)
        if count in _SKETCH:
            self.sketch.append(value)
        self._tail.append(point)
        if math.isfinite(value):
            if value < self._lowest:
                self._lowest = value
            elif value - self._lowest > self._rise:
                self._rise = value - self._lowest
            if value > self._highest:
                self._highest = value
            elif self._highest - value > self._fall:
                self._fall = self._highest - value
        elif self._lowest <= self._highest:
            self._rise = self._fall = math.inf
        self._hash.update(b"nan" if math.isnan(value) else _PACK(value + 0.0))
        self.count = count + 1

    def copy(self) -> "Curve":
        return copy.deepcopy(self, {id(self._hash): self._hash.copy()})

    def points(self) -> Points:
        """By step if every value came with one, else by position."""
        kept = {point[0]: point for point in (*self._firsts, *self._head, *self._tail)}
        return [(step if self._has_steps else position, value) for position, step, value in map(kept.pop, sorted(kept))]

    def series(self, shaped: bool = True) -> Series:
        last, label = self._tail[-1][2], min(self.labels) if len(self.labels) == 1 else None
        series = Series(last, self.count, repr(last), source=self.source, own=self._own)
        series = replace(series, label=label, last_digit=self._last_digit, percent=self._percent)
        # A progress bar redraws by the clock, so only its last value is the same from run to run.
        if self.source == "bar":
            return series
        # The numbers of an image have no end that matters more.
        first = 0 if self.source == "image" else len(self._sums) - max(1, len(self._sums) // 4)
        tail = sum(self._sums[first:]) / (self.count - first * self._stride)
        series = replace(series, tail=tail, digest=self._hash.hexdigest())
        return replace(series, sketch=tuple(self.sketch), shape=self._shape()) if shaped else series

    def _shape(self) -> Shape:
        points = self.points()
        kept = dict(points[:_SHAPE_HEAD])
        if rest := points[_SHAPE_HEAD:]:
            steps = [step for step, _ in rest]
            even = (steps[0] + n * (steps[-1] - steps[0]) // (_SHAPE_REST - 1) for n in range(_SHAPE_REST))
            kept |= dict(rest if len(rest) <= _SHAPE_REST else (rest[bisect.bisect_left(steps, step)] for step in even))
        values = tuple(float(f"{value:.7g}") for value in kept.values())
        return Shape(tuple(kept), values, self._rise, self._fall, roughness([value for _, value in points]))


class Curves:
    """At most MOST_SERIES. When there are more, the one that was asked for and those of quality are kept."""

    def __init__(self, wanted: str | None = None) -> None:
        self._wanted = wanted
        self._curves: dict[tuple[str, str], Curve] = {}
        # By label and by whether the repro printed it. None once a name has had too many labels for them to be labels.
        self._by_label: dict[str, dict[tuple[str, bool], Curve] | None] = {}
        self._labelled = 0
        self._dropped: set[str] = set()
        self._dropped_hash = hashlib.blake2b(digest_size=8)

    def priority(self, name: str) -> tuple[bool, bool, bool]:
        return name != self._wanted, better_by_name(name) is None, is_cost(name)

    def add(self, reading: Reading) -> None:
        key = reading.source, reading.name
        if (whole := self._curves.get(key)) is None:
            if len(reading.name) > 200 or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", reading.name):
                return
            if len(self._curves) >= MOST_SERIES and not self._make_room(reading.name):
                return self._drop(reading.name, repr(reading.value))
            self._curves[key] = whole = Curve(reading.source)
        if reading.source == "printed" and (labels := self._by_label.setdefault(reading.name, {})) is not None:
            part = labels.get((reading.label, reading.own)) or self._new_part(reading, whole, labels)
            if part and part is not whole:
                part.read(reading)
        whole.read(reading)

    def _new_part(self, reading: Reading, whole: Curve, labels: dict[tuple[str, bool], Curve]) -> Curve | None:
        """For as long as a name has one label, that label's curve is the whole one."""
        if len(labels) >= _MOST_LABELS or (labels and self._labelled >= MOST_SERIES):
            self._by_label[reading.name] = None
            return None
        self._labelled += bool(labels)
        labels |= {label: whole.copy() for label, part in labels.items() if part is whole}
        labels[reading.label, reading.own] = part = Curve(reading.source) if whole.count else whole
        return part

    def complete_printed(self, whole: "Curves", is_secret: Callable[[str], bool]) -> None:
        """Take those printed curves of another reading of the same output that have more points there."""
        for (source, name), curve in whole._curves.items():
            own, labels = self._curves.get((source, name)), whole._by_label.get(name)
            has_room = own or len(self._curves) < MOST_SERIES
            is_safe = not any(map(is_secret, [name, *curve.labels, *(label for label, _ in labels or ())]))
            if has_room and is_safe and curve.count > (own.count if own else 0):
                self._curves[source, name], self._by_label[name] = curve, labels

    def _make_room(self, name: str) -> bool:
        if name in self._dropped or self.priority(name) >= (True, True, False):
            return False
        key = max(reversed(self._curves), key=lambda key: self.priority(key[1]))
        if self.priority(key[1]) <= self.priority(name):
            return False
        self._drop(key[1], self._curves.pop(key).series(shaped=False).digest)
        self._by_label.pop(key[1], None)
        return True

    def _drop(self, name: str, content: str) -> None:
        if not is_cost(name):
            self._dropped_hash.update(f"{name}={content}".encode())
        if len(self._dropped) < 10_000:
            self._dropped.add(name)

    def left_out(self) -> list[LeftOut]:
        what = (
            f"{len(self._dropped):,} series beyond the limit of {MOST_SERIES}, such as {min(self._dropped, default='')}"
        )
        return [LeftOut("series", what, self._dropped_hash.hexdigest())] if self._dropped else []

    def _parts(self) -> dict[str, tuple[str, Curve]]:
        """Lines that share a name but differ in their label or printer: (that name, the curve) by `label/name`."""
        parts = {}
        for name, labels in self._by_label.items():
            for (label, own), curve in labels.items() if labels and len(labels) > 1 else ():
                printer = "library" if not own and (label, True) in (labels or ()) else ""
                parts[f"{'_'.join(filter(None, [printer, label])) or 'unlabelled'}/{name}"] = name, curve
        return parts

    def named(self) -> dict[str, Curve]:
        named: dict[str, Curve] = {}
        for (_, name), curve in sorted(self._curves.items(), key=lambda item: SOURCES.index(item[0][0])):
            named.setdefault(name, curve)
        for name, (whole, curve) in self._parts().items():
            # Beside a line such as `Best so far, loss=0.3`, the plain name still means the plain lines.
            if name == f"unlabelled/{whole}":
                named[whole] = curve
            else:
                named.setdefault(name, curve)
        return named

    def series(self) -> dict[str, Series]:
        named, wholes = self.named(), {name: whole for name, (whole, _) in self._parts().items()}
        shaped = set(sorted(named, key=lambda name: self.priority(wholes.get(name) or name))[:_MOST_SHAPES])
        return {
            name: replace(curve.series(name in shaped), part_of=wholes.get(name, "")) for name, curve in named.items()
        }


def thinned(points: Points, most: int) -> Points:
    if len(points) <= most:
        return points
    kept = {round(n * (len(points) - 1) / (most - 1)) for n in range(most)}
    # A chart must not lose the place where a curve broke.
    kept |= set(itertools.islice((n for n, (_, value) in enumerate(points) if not math.isfinite(value)), 1))
    return [points[n] for n in sorted(kept)]

"""How many steps a run has taken, and when a run of a prefix has gone far enough.

The probe counts an optimizer's steps itself. Those of a curve are counted here, where lines are read: under a prefix
the probe asks before each line or value, so that every run is cut at the same one. See `probe/bisector_steps.py`.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bisector.metrics import masks, text
from bisector.metrics.curves import Curves
from bisector.metrics.names import better_by_name, is_cost, is_metric
from bisector.metrics.tables import Tables
from bisector.metrics.text import Reading
from bisector.spec import metric_name
from bisector.trial import OPTIMIZER, Prefix, Steps
from workers.probe.bisector_steps import GO_ON, STOP

_MOST_CURVES = _MOST_PROCESSES = 1000
# How long other processes may take for one step, and all of them to flush their logs, once the first has stopped.
_GRACE_SECONDS = 15
# These come by the clock, or only at the end.
_NOT_BY_STEPS = ("bar", "figure", "image", "file")


def variables(prefix: Prefix | None) -> dict[str, str]:
    return {"BISECTOR_PROBE_STEPS": str(prefix.steps), "BISECTOR_PROBE_SECONDS": str(prefix.seconds)} if prefix else {}


class _Writer(NamedTuple):
    pid: str = ""
    is_main_thread: bool = True


_ANY_WRITER = _Writer()


class _Key(NamedTuple):
    writer: _Writer
    name: str
    label: str


@dataclass
class _Curve:
    """How far it has come: by the steps that its points give or, where they give none, by their number."""

    position: int = 0
    points: int = 0
    previous: int | None = None
    began: float = field(default_factory=time.monotonic)
    latest: float = 0.0

    def position_at(self, step: int | None) -> int:
        if step is None or step == self.previous:
            return self.position + 1
        # Steps may start again, as in each epoch, and may count from 0.
        if self.previous is None or step < self.previous:
            return self.position + max(step, 1)
        stride = step - self.previous
        # A training that resumes from a checkpoint starts at a late step.
        return stride + (min(self.position, stride) if self.points == 1 else self.position)

    def add(self, step: int | None) -> None:
        self.position, self.points, self.previous = self.position_at(step), self.points + 1, step
        self.latest = time.monotonic()


class StepCounter:
    def __init__(self, prefix: Prefix | None, wanted: str | None) -> None:
        """`wanted` is the metric that was asked for."""
        self._prefix, self._wanted = prefix, wanted
        self._started = self._heard = time.monotonic()
        self._tables = {stderr: Tables() for stderr in (False, True)}
        self._curves: dict[_Key, _Curve] = {}
        self._has_framework = self._has_optimizer = self._is_stopping = False
        self._optimizer: _Curve | None = None
        # Set once a curve has reached the end of the prefix.
        self.cut: Steps | None = None
        # What the lines before the cut held, wherever they were written to.
        self.printed = Curves(wanted)
        # The processes that take steps, and have neither stopped nor ended.
        self._awaited: set[str] = set()
        # For the probe, which waits for one byte a question.
        self.answers = bytearray()

    @property
    def is_over(self) -> bool:
        """Whether the run has reached the end of its prefix, and may be killed."""
        return self._is_stopping and (not self._awaited or time.monotonic() - self._heard > _GRACE_SECONDS)

    def steps(self) -> Steps | None:
        if self.cut:
            return self.cut
        if self._has_optimizer or self._optimizer:
            return self._steps(self._optimizer or _Curve(), OPTIMIZER, stopped=self._is_stopping)
        leading = self._leading()
        return self._steps(self._curves[leading], leading.name, stopped=False) if leading else None

    def _steps(self, curve: _Curve, counter: str, *, stopped: bool, count: int = 0) -> Steps:
        first, last = (round(max(0.0, moment - self._started), 3) for moment in (curve.began, curve.latest))
        return Steps(count or curve.position, counter[:200], first, last, stopped)

    def event(self, fields: Sequence[str]) -> None:
        match fields:
            case ["taken", count]:
                self._optimizer = self._optimizer or _Curve()
                self._optimizer.position = max(self._optimizer.position, int(count[:15]))
                self._optimizer.latest = self._heard = time.monotonic()
            case ["framework"]:
                self._has_framework = True
            case ["optimizer"]:
                # From here on, a process that only prints takes no steps.
                if not self._has_optimizer:
                    self._awaited.clear()
                self._has_optimizer = True
            case ["joined", pid]:
                self._await(pid)
            case ["stopping", pid, "1"] if self._prefix:
                self._is_stopping, self._heard = True, time.monotonic()
                self._await(pid)
            case ["left", pid]:
                self._awaited.discard(pid)
            case ["line", pid, main, stderr, *parts]:
                self._answer(_Writer(pid, main == "1"), self._read(text.plain(" ".join(parts)), stderr == "1"))
            case ["values", pid, main, step, *names]:
                at = int(step[:15]) if step.isascii() and step.isdecimal() else None
                self._answer(
                    _Writer(pid, main == "1"), (Reading(metric_name(name), 0, at, source="") for name in names)
                )

    def _await(self, pid: str) -> None:
        if len(self._awaited) < _MOST_PROCESSES:
            self._awaited.add(pid)

    def saw(self, reading: Reading) -> None:
        """Any value that was captured. Under a prefix, the probe has asked about it before."""
        if self._prefix is None and not self._has_optimizer and reading.source not in _NOT_BY_STEPS:
            # A plain tuple finds the same entry, and is quicker to make.
            if curve := self._curves.get((_ANY_WRITER, reading.name, reading.label)):  # type: ignore[call-overload]
                curve.add(reading.step)
            else:
                self._add(_Key(_ANY_WRITER, reading.name, reading.label), reading.step)

    def _read(self, line: str, stderr: bool) -> Iterator[Reading]:
        if not text.is_progress_bar(line) and not text.is_warning(line):
            tables = self._tables[stderr]
            named = tables.row(line) or text.read_line(line, self._wanted, stderr)
            yield from named or tables.nameless_row(masks.masked(line))

    def _answer(self, writer: _Writer, readings: Iterable[Reading]) -> None:
        # Also a line that cannot be read gets an answer, or the probe would wait for ever.
        self.answers += GO_ON
        keyed = [(_Key(writer, one.name, one.label), one) for one in readings if not self._has_optimizer]
        if cut := next(filter(None, (self._cut_before(key, one.step) for key, one in keyed)), None):
            self.cut, self.answers[-1:] = self.cut or cut, STOP
            return
        for key, one in keyed:
            self._add(key, one.step)
            if one.source == "printed":
                self.printed.add(one)
        if (self.cut or writer.pid not in self._awaited) and any(self._takes_steps(key) for key, _ in keyed):
            self._await(writer.pid)
            self._heard = time.monotonic()

    def _takes_steps(self, key: _Key) -> bool:
        """One point may be a setting, such as `batch: 256 lr: 0.1`."""
        return key in self._curves and self._curves[key].points > 1 and self._may_lead(key)

    def _add(self, key: _Key, step: int | None) -> None:
        if key not in self._curves:
            is_result = key.name == self._wanted or (is_metric(key.name) and not is_cost(key.name))
            if not is_result or len(self._curves) >= _MOST_CURVES or not key.name.isprintable():
                return
            self._curves[key] = _Curve()
        self._curves[key].add(step)

    def _rank(self, key: _Key) -> tuple[bool, bool, bool]:
        """The main thread's first, as others tend to report by the clock; then the good end's counter; then losses."""
        named = self.cut.counter if self.cut else self._prefix.counter if self._prefix else None
        return not key.writer.is_main_thread, key.name != named, not self._is_quality(key.name)

    def _is_quality(self, name: str) -> bool:
        return name == self._wanted or better_by_name(name) is not None

    def _may_lead(self, key: _Key) -> bool:
        # With a framework loaded, other numbers are likely to come from preparing the data.
        if self._has_framework and not self._is_quality(key.name):
            return False
        rivals = (other for other, curve in self._curves.items() if curve.points > 1 or self._is_quality(other.name))
        return self._rank(key) <= min(map(self._rank, rivals), default=self._rank(key))

    def _leading(self) -> _Key | None:
        """The curve that is furthest ahead."""
        return next(filter(self._takes_steps, sorted(self._curves, key=lambda key: -self._curves[key].position)), None)

    def _cut_before(self, key: _Key, step: int | None) -> Steps | None:
        """None unless this value lies beyond the prefix. Each process gets as far as the first did."""
        if self._prefix is None or (curve := self._curves.get(key)) is None:
            return None
        last = self.cut.count if self.cut else self._prefix.steps
        if last:
            is_beyond = curve.position_at(step) > last and self._may_lead(key)
        else:
            is_beyond = time.monotonic() - curve.began >= self._prefix.seconds and key == self._leading()
        # The first point of a training that resumes says nothing of how many steps it has taken.
        reached = min(curve.position, curve.position_at(step))
        return self._steps(curve, key.name, stopped=True, count=max(last, reached)) if is_beyond else None

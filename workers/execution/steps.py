"""How many steps a run has taken, and when a run of a prefix has gone far enough.

The probe counts an optimizer's steps itself. Those of a curve are counted here, where lines are read: under a prefix
the probe asks before each line or value, so that every run is cut at the same one. See `probe/bisector_steps.py`.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from bisector.metrics import masks, text
from bisector.metrics.names import better_by_name, is_cost, is_metric
from bisector.metrics.tables import Tables
from bisector.metrics.text import Reading
from bisector.spec import metric_name
from bisector.trial import OPTIMIZER, Prefix, Steps
from workers.probe.bisector_steps import GO_ON, STOP

_MOST_CURVES = 1000
# How long the other ranks get to reach the last step, and all of them to flush their logs.
_GRACE_SECONDS = 15


def variables(prefix: Prefix | None) -> dict[str, str]:
    return {"BISECTOR_PROBE_STEPS": str(prefix.steps), "BISECTOR_PROBE_SECONDS": str(prefix.seconds)} if prefix else {}


@dataclass
class _Curve:
    """How far it has come: by the steps that its points give or, where they give none, by their number."""

    position: int = 0
    points: int = 0
    previous: int | None = None
    began: float = field(default_factory=time.monotonic)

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


class StepCounter:
    def __init__(self, prefix: Prefix | None, wanted: str | None) -> None:
        """`wanted` is the metric that was asked for."""
        self._prefix, self._wanted = prefix, wanted
        self._started = self._heard = time.monotonic()
        self._tables = {stderr: Tables() for stderr in (False, True)}
        self._curves: dict[tuple[str, str], _Curve] = {}
        self._has_framework = self._has_optimizer = self._has_quality = self._is_stopping = False
        self._taken, self._first_taken = 0, 0.0
        self._stopped_by: Steps | None = None
        # The processes that take steps, and have neither stopped nor ended.
        self._awaited: set[str] = set()
        # For the probe, which waits for one byte a question.
        self.answers = bytearray()

    @property
    def is_cut_in_a_line(self) -> bool:
        """Whether an unfinished line of the output belongs to a step too many."""
        return self._stopped_by is not None

    @property
    def is_over(self) -> bool:
        """Whether the run has reached the end of its prefix, and may be killed."""
        return self._is_stopping and (not self._awaited or time.monotonic() - self._heard > _GRACE_SECONDS)

    def steps(self) -> Steps | None:
        if self._stopped_by:
            return self._stopped_by
        if self._has_optimizer or self._taken:
            return Steps(self._taken, OPTIMIZER, round(self._first_taken, 3), self._is_stopping)
        leading = self._leading()
        return self._of_curve(leading, self._curves[leading].position, stopped=False) if leading else None

    def event(self, fields: Sequence[str]) -> None:
        match fields:
            case ["taken", count]:
                self._heard = time.monotonic()
                self._taken = max(self._taken, int(count[:15]))
                self._first_taken = self._first_taken or self._heard - self._started
            case ["framework"]:
                self._has_framework = True
            case ["optimizer"]:
                self._has_optimizer = True
            case ["joined", pid] if len(self._awaited) < _MOST_CURVES:
                self._awaited.add(pid)
            case ["stopping", pid, "1"] if self._prefix and len(self._awaited) < _MOST_CURVES:
                self._is_stopping, self._heard = True, time.monotonic()
                self._awaited.add(pid)
            case ["left", pid]:
                self._awaited.discard(pid)
            case ["line", stderr, *parts]:
                self._answer(self._read(text.plain(" ".join(parts)), stderr == "1"))
            case ["values", step, *names]:
                at = int(step[:15]) if step.isascii() and step.isdecimal() else None
                self._answer([Reading(metric_name(name), 0, at) for name in names])

    def saw(self, reading: Reading) -> None:
        """Any value that was captured. Under a prefix, the probe has asked about it before."""
        if (
            self._prefix is None
            and not self._has_optimizer
            and reading.source not in ("bar", "figure", "image", "file")
        ):
            self._add(reading)

    def _read(self, line: str, stderr: bool) -> Iterator[Reading]:
        if not text.is_progress_bar(line) and not text.is_warning(line):
            tables = self._tables[stderr]
            named = tables.row(line) or text.read_line(line, self._wanted, stderr)
            yield from named or tables.nameless_row(masks.masked(line))

    def _answer(self, readings: Iterable[Reading]) -> None:
        try:
            for reading in readings:
                if not self._has_optimizer and not self._stopped_by:
                    self._stopped_by = self._end_before(reading)
                    self._add(reading)
        finally:
            # Also for a line that cannot be read, or the probe would wait for ever.
            self.answers += STOP if self._stopped_by else GO_ON

    def _add(self, reading: Reading) -> None:
        key = reading.name, reading.label
        if key not in self._curves:
            is_result = reading.name == self._wanted or (is_metric(reading.name) and not is_cost(reading.name))
            if not is_result or len(self._curves) >= _MOST_CURVES or not reading.name.isprintable():
                return
            self._curves[key] = _Curve()
            self._has_quality |= self._is_quality(reading.name)
        self._curves[key].add(reading.step)

    def _is_quality(self, name: str) -> bool:
        return name == self._wanted or better_by_name(name) is not None

    def _may_lead(self, name: str) -> bool:
        """With a framework loaded, other numbers are likely to come from preparing the data."""
        named = self._prefix.counter if self._prefix else None
        if named and any(named == other and curve.points > 1 for (other, _), curve in self._curves.items()):
            return name == named
        return self._is_quality(name) or not (self._has_quality or self._has_framework)

    def _leading(self) -> tuple[str, str] | None:
        """The curve that is furthest ahead. One point may be a setting, such as `batch: 256 lr: 0.1`."""
        curves = (key for key, curve in self._curves.items() if curve.points > 1 and self._may_lead(key[0]))
        return max(curves, key=lambda key: self._curves[key].position, default=None)

    def _end_before(self, reading: Reading) -> Steps | None:
        """None unless this value lies beyond the prefix."""
        key = reading.name, reading.label
        if self._prefix is None or (curve := self._curves.get(key)) is None:
            return None
        if self._prefix.seconds:
            is_beyond = time.monotonic() - curve.began >= self._prefix.seconds and key == self._leading()
        else:
            is_beyond = curve.position_at(reading.step) > self._prefix.steps and self._may_lead(reading.name)
        # The first point of a training that resumes says nothing of how many steps it has taken.
        reached = min(curve.position, curve.position_at(reading.step))
        return self._of_curve(key, max(self._prefix.steps, reached), stopped=True) if is_beyond else None

    def _of_curve(self, key: tuple[str, str], count: int, *, stopped: bool) -> Steps:
        return Steps(count, key[0][:200], round(self._curves[key].began - self._started, 3), stopped)

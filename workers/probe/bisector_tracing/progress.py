"""Where a traced training stands, and whether its current step is one of the sample."""

import _thread
import os

from .files import CALLS_BYTES, STEPS_BYTES, TraceFile

MYPY = False
if MYPY:
    from typing import Any, Callable, Optional, Sequence

_FIRST_STEPS = 16
_MOST_EVENTS_A_STEP = 5000


def is_in_the_sample(step: int) -> bool:
    """The first 16, and then 8 of each doubling."""
    return step < _FIRST_STEPS or step % (1 << (step.bit_length() - 4)) == 0


class Progress:
    def __init__(
        self,
        folder: str,
        steps: "Sequence[int]",
        ends_early: bool,
        is_traced_process: "Callable[[], bool]",
        send: "Callable[..., object]",
    ) -> None:
        """`steps` are traced besides the sample. With `ends_early`, the run is not needed after the last of them."""
        self._folder, self._asked, self._ends_early = folder, frozenset(steps), ends_early
        self._is_traced_process, self._send = is_traced_process, send
        self._pid = 0
        self._files: "Optional[tuple[TraceFile, TraceFile]]" = None
        self.thread = _thread.get_ident()
        # Set while the tracer itself uses torch, within a call that is not recorded, and while torch compiles.
        self.is_paused = False
        self.is_over = False
        self.first_nan: "Optional[int]" = None
        self.on_next_step: "list[Callable[[], None]]" = []
        self._begin(0)

    def _begin(self, step: int) -> None:
        # `place` counts the events of this step.
        self.step, self.place = step, 0
        self.is_sampled = not self.is_over and (step in self._asked or is_in_the_sample(step))
        # Each call of such a step is looked at.
        self.is_watched = self._ends_early and step in self._asked

    def next_step(self) -> None:
        for action in self.on_next_step:
            action()
        if not self.is_over and self._opened():
            self.steps_file.set_head({"steps": self.step + 1, "first_nan": self.first_nan})
            if self._ends_early and self.step >= max(self._asked):
                self.is_over = True
                self._send("traced")
        self._begin(self.step + 1)

    def _opened(self) -> bool:
        """Each process has files of its own, since a script may train in a child."""
        if not self._is_traced_process():
            self.is_over, self.is_sampled = True, False
            return False
        if self._pid != os.getpid():
            self._pid = os.getpid()
            steps, calls = (os.path.join(self._folder, f"{self._pid}.{kind}") for kind in ("steps", "calls"))
            self._files = TraceFile(steps, STEPS_BYTES), TraceFile(calls, CALLS_BYTES)
        return True

    @property
    def steps_file(self) -> TraceFile:
        assert self._files
        return self._files[0]

    @property
    def calls_file(self) -> TraceFile:
        assert self._files
        return self._files[1]

    @property
    def has_room(self) -> bool:
        """For more events of this step. The last quarter of the file is kept for the steps that were asked for."""
        kept = 0 if self.step in self._asked else STEPS_BYTES // 4
        return self.place < _MOST_EVENTS_A_STEP and self.steps_file.room > kept

    def add_event(self, what: str, where: str, **details: object) -> None:
        self.steps_file.add(dict(details, step=self.step, place=self.place, what=what, where=where))
        self.place += 1

    def quietly(self, action: "Callable[..., Any]", *args: object) -> "Any":
        """The tracer's own work: it is not traced, and never raises into the repro. None if it fails."""
        was_paused, is_own_thread = self.is_paused, _thread.get_ident() == self.thread
        self.is_paused = was_paused or is_own_thread
        try:
            return action(*args) if not self.is_over and self._opened() else None
        except Exception:
            return None
        finally:
            if is_own_thread:
                self.is_paused = was_paused

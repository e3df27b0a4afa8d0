"""The line between a piece of work and whoever started it: a way to stop it, and a way to say what it is doing."""

import contextlib
import fcntl
import threading
from collections.abc import Iterator
from pathlib import Path


class StoppedError(Exception):
    """The work was cancelled, lost its lease, or its worker is shutting down."""


class UntestableError(Exception):
    """The release cannot be tried here, for a reason that is not an outage."""


class DeclinedError(Exception):
    """The work would download more than it was allowed."""


class InputsChangedError(Exception):
    """Something that decides a run's result is not as it was for the bisection's earlier runs."""


class Task:
    def __init__(self, scratch_gb: float | None = None) -> None:
        """`scratch_gb` is the disk that each confined command of the work may fill, if the user has chosen that."""
        self.scratch_gb = scratch_gb
        self.stop = threading.Event()
        self.activity = "starting"
        # It changes too often to be passed on at once.
        self.detail = ""
        self.fetched = 0

    def check(self) -> None:
        if self.stop.is_set():
            raise StoppedError

    @contextlib.contextmanager
    def lock(self, path: Path, *, shared: bool = False) -> Iterator[None]:
        """Wait for a file lock. The kernel frees it when its holder dies."""
        while True:
            with try_lock(path, shared=shared) as held:
                if held:
                    yield
                    return
            self.stop.wait(0.02)
            self.check()


@contextlib.contextmanager
def try_lock(path: Path, *, shared: bool = False) -> Iterator[bool]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held

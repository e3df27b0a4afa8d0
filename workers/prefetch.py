"""Building the environments that a bisection is likely to need next, while it runs a trial."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bisector.errors import MachineError
from bisector.job import Job
from bisector.trial import Trial
from workers.environments.downloads import HEAVY_BYTES
from workers.execution.task import DeclinedError, StoppedError, Task, UntestableError

# A step of the search has two possible successors. Small ones are built once it has run for a moment, and large ones
# only if it is likely to leave time for that.
_SMALL_AFTER_SECONDS = 0.5
_LARGE_AFTER_SECONDS = 10.0


@dataclass
class _Build:
    task: Task = field(default_factory=Task)
    over: threading.Event = field(default_factory=threading.Event)
    is_under_way: bool = False
    seconds: float = 0.0


class Prefetcher:
    """A build outlives the trial that started it, until the bisection's next trial shows it to be needless."""

    def __init__(self, build: Callable[[Job, Trial, Task], None]) -> None:
        self._build = build
        self._builds: dict[tuple[str, str], _Build] = {}
        self._lock = threading.Lock()
        self._stopped = False

    def start(self, job: Job, trial: Trial, running: threading.Event, *, quietly: bool) -> None:
        """`running` is set once the trial has its own environment. `quietly` keeps clear of a short run."""
        waits = [(0.0, math.inf)]
        if trial.purpose == "search" or quietly:
            waits = [(_SMALL_AFTER_SECONDS, HEAVY_BYTES), (_LARGE_AFTER_SECONDS, math.inf)][quietly:]
        with self._lock:
            for version in () if self._stopped else job.upcoming:
                if (key := (job.lease.bisection_id, version)) not in self._builds:
                    self._builds[key] = build = _Build(Task(), is_under_way=not waits[0][0])
                    arguments = build, job, replace(trial, release=version), running, waits
                    threading.Thread(target=self._run, args=arguments, name="prefetch", daemon=True).start()

    def _run(
        self, build: _Build, job: Job, trial: Trial, running: threading.Event, waits: list[tuple[float, float]]
    ) -> None:
        # Whatever goes wrong here is met again, and reported, by the trial that needs the environment.
        with (
            contextlib.ExitStack() as leaving,
            contextlib.suppress(StoppedError, UntestableError, MachineError, OSError),
        ):
            leaving.callback(build.over.set)
            for seconds, most_bytes in waits:
                if seconds and not _runs_for(running, seconds, build.task):
                    return
                build.is_under_way, started = True, time.monotonic()
                with contextlib.suppress(DeclinedError):
                    self._build(
                        job, replace(trial, most_bytes=min(trial.most_bytes or math.inf, most_bytes)), build.task
                    )
                    build.seconds = time.monotonic() - started
                    return
                build.is_under_way = False

    def take_over(self, job: Job, release: str, task: Task) -> float:
        """Stop what the bisection no longer needs, and wait for this release. Gives the seconds that were saved."""
        own, started = job.lease.bisection_id, time.monotonic()
        with self._lock:
            build = self._builds.pop((own, release), None)
            for key, other in list(self._builds.items()):
                is_wanted = key[1] in job.upcoming and other.is_under_way
                if not is_wanted if key[0] == own else other.over.is_set():
                    self._builds.pop(key).task.stop.set()
        if build is None:
            return 0.0
        try:
            while build.is_under_way and not build.over.wait(0.02):
                task.activity = build.task.activity
                task.check()
        finally:
            build.task.stop.set()
        task.fetched += build.task.fetched
        return max(0.0, build.seconds - (time.monotonic() - started))

    def stop(self) -> None:
        with self._lock:
            self._stopped, builds = True, list(self._builds.values())
        for build in builds:
            build.task.stop.set()
        for build in builds:
            build.over.wait()


def _runs_for(running: threading.Event, seconds: float, task: Task) -> bool:
    while not running.wait(0.05):
        task.check()
    return not task.stop.wait(seconds)

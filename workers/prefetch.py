"""Building the environments that a bisection is likely to need next, while it runs a trial."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bisector.errors import MachineError
from bisector.job import Job
from bisector.trial import Trial
from workers.environments.downloads import HEAVY_BYTES
from workers.execution.task import DeclinedError, StoppedError, Task, UntestableError

# Each is (the seconds that the trial must have run, the most bytes to fetch). A step of the search has two possible
# successors, so large ones are built only beside a run that is likely to leave time for that.
_AT_ONCE, _IF_SMALL, _IF_LONG = (0.0, math.inf), (0.5, HEAVY_BYTES), (10.0, math.inf)


@dataclass
class Beside:
    """The trial that builds go with. Its executor sets `run_began`."""

    run_began: float = math.inf
    is_over: bool = False


@dataclass
class _Build:
    task: Task
    is_under_way: bool
    over: threading.Event = field(default_factory=threading.Event)
    seconds: float = 0.0


class Prefetcher:
    """A build that is under way outlives its trial, until the bisection's next trial shows it to be needless."""

    def __init__(self, build: Callable[[Job, Trial, Task], None]) -> None:
        self._build = build
        self._builds: dict[tuple[str, str], _Build] = {}
        self._lock = threading.Lock()
        self._is_stopped = False

    @contextlib.contextmanager
    def beside(self, job: Job, trial: Trial, task: Task, *, quietly: bool) -> Iterator[Beside]:
        """`quietly` keeps clear of a short run."""
        tries = [_IF_LONG] if quietly else [_IF_SMALL, _IF_LONG] if trial.purpose == "search" else [_AT_ONCE]
        beside, started = Beside(), []
        with self._lock:
            for version in () if self._is_stopped or job.spec.measures_cost or job.spec.locks else job.upcoming:
                if (key := (job.lease.bisection_id, version)) not in self._builds:
                    self._builds[key] = build = _Build(Task(task.scratch_gb), tries == [_AT_ONCE])
                    arguments = build, job, replace(trial, release=version), beside, tries
                    threading.Thread(target=self._run, args=arguments, name="prefetch", daemon=True).start()
                    started.append(build)
        try:
            yield beside
        except StoppedError:
            for build in started:
                build.task.stop.set()
            raise
        finally:
            beside.is_over = True

    def _run(self, build: _Build, job: Job, trial: Trial, beside: Beside, tries: Sequence[tuple[float, float]]) -> None:
        allowed = math.inf if trial.most_bytes is None else trial.most_bytes
        try:
            for seconds, most_bytes in tries:
                while seconds and time.monotonic() < beside.run_began + seconds:
                    if build.task.stop.wait(0.05) or beside.is_over:
                        return
                build.is_under_way, started = True, time.monotonic()
                with contextlib.suppress(DeclinedError):
                    self._build(job, replace(trial, most_bytes=min(allowed, most_bytes)), build.task)
                    build.seconds = time.monotonic() - started
                    return
                build.is_under_way = False
        except (StoppedError, UntestableError, MachineError, OSError):
            # It is met again, and reported, by the trial that needs the environment.
            return
        finally:
            build.over.set()

    def take_over(self, job: Job, release: str, task: Task) -> float:
        """Stop what the bisection no longer needs, and wait for this release. Gives the seconds built beforehand."""
        own, started = job.lease.bisection_id, time.monotonic()
        with self._lock:
            build = self._builds.pop((own, release), None)
            for (bisection, version), other in list(self._builds.items()):
                is_wanted = version in job.upcoming and other.is_under_way
                if (bisection == own and not is_wanted) or (bisection != own and other.over.is_set()):
                    self._builds.pop((bisection, version)).task.stop.set()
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
            self._is_stopped, builds = True, list(self._builds.values())
        for build in builds:
            build.task.stop.set()
        for build in builds:
            build.over.wait()

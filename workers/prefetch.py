"""Building the environments that a bisection is likely to need next, while it runs a trial."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bisector.errors import MachineError
from bisector.job import Job
from bisector.trial import Trial
from workers.environments import downloads
from workers.environments.recipes import release_of
from workers.execution.task import DeclinedError, StoppedError, Task, UntestableError


@dataclass(frozen=True)
class _Try:
    """When to start a build: after so many seconds of the trial or, with `of_the_run`, of its repro."""

    seconds: float
    only_if_small: bool = False
    of_the_run: bool = True
    after_other_builds: bool = False


_AT_ONCE = [_Try(0.0, of_the_run=False)]
_BESIDE_A_LONG_RUN = [_Try(10.0)]
# A step of the search has two possible successors. So neither is built beside a trial that is over at once, and a large
# one only beside a run that is likely to leave time for that. The trial's own download may make a large one small.
_QUICK_SECONDS = 0.6
_BESIDE_THE_RUN = [_Try(0.5, only_if_small=True), *_BESIDE_A_LONG_RUN]
_AFTER_A_QUICK_TRIAL = [_Try(_QUICK_SECONDS, only_if_small=True, of_the_run=False), *_BESIDE_THE_RUN]
_AFTER_A_SLOW_TRIAL = [_Try(0.0, only_if_small=True, of_the_run=False), *_BESIDE_THE_RUN]
# So that the middle release can borrow the large builds of both ends.
_AFTER_THE_ENDS = [_Try(0.0, only_if_small=True, after_other_builds=True), *_BESIDE_A_LONG_RUN]


def _ahead(job: Job, trial: Trial, version: str, last_seconds: float) -> tuple[Trial, list[_Try]]:
    """The trial that an upcoming release is likely to get, and when to try building for it."""
    spec, likely = job.spec, replace(trial, release=version)
    if trial.purpose == "search":
        return likely, _AFTER_A_QUICK_TRIAL if last_seconds < _QUICK_SECONDS else _AFTER_A_SLOW_TRIAL
    if trial.purpose != "ends" or not spec.good or version in (job.releases[0].version, job.releases[-1].version):
        return likely, _AT_ONCE
    middle = replace(likely, purpose="search", may_borrow=spec.shortcuts and not spec.all)
    # A release that is large itself cannot be borrowed, and one download seldom fills the bandwidth.
    return middle, _AT_ONCE if release_of(job, version).size > downloads.HEAVY_BYTES else _AFTER_THE_ENDS


@dataclass
class Beside:
    """The trial that builds go with. Its executor sets `run_began`."""

    began: float = field(default_factory=time.monotonic)
    run_began: float = math.inf
    # Of its own environment, before it began.
    seconds_built_ahead: float = 0.0
    is_over: bool = False


@dataclass
class _Build:
    task: Task
    is_under_way: bool
    over: threading.Event = field(default_factory=threading.Event)
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0.0


class Prefetcher:
    """A build that is under way outlives its trial, until the bisection's next trial shows it to be needless."""

    def __init__(self, build: Callable[[Job, Trial, Task], None]) -> None:
        self._build = build
        self._builds: dict[tuple[str, str], _Build] = {}
        # Also those of builds that were dropped as needless, which hold their environment until they have stopped.
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._is_stopped = False
        # Of the trial that ended last.
        self._last_seconds = 0.0

    @contextlib.contextmanager
    def beside(self, job: Job, trial: Trial, task: Task, *, quietly: bool) -> Iterator[Beside]:
        """Start the upcoming builds, and wait for the trial's own. `quietly` keeps clear of a short run."""
        beside, started = Beside(), []
        with self._lock:
            own = self._builds.pop((job.lease.bisection_id, trial.release), None)
            self._stop_needless(job, trial)
            for version in () if self._is_stopped or job.spec.measures_cost or job.spec.locks else job.upcoming:
                if (key := (job.lease.bisection_id, version)) not in self._builds:
                    likely, tries = _ahead(job, trial, version, self._last_seconds)
                    tries = _BESIDE_A_LONG_RUN if quietly else tries
                    self._builds[key] = build = _Build(Task(task.scratch_gb), tries is _AT_ONCE)
                    self._start_thread(build, partial(self._try, build, job, likely, beside, tries))
                    started.append(build)
        try:
            if own:
                self._await(own, task)
                beside.seconds_built_ahead = max(0.0, own.seconds - (time.monotonic() - beside.began))
            yield beside
        except StoppedError:
            for build in started:
                build.task.stop.set()
            raise
        finally:
            beside.is_over, self._last_seconds = True, time.monotonic() - beside.began

    def start(self, job: Job, version: str, work: Callable[[Task], None], scratch_gb: float | None) -> Task:
        """Work towards a release's environment that has no trial to go with yet. Gives the means to stop it."""
        build = _Build(Task(scratch_gb), is_under_way=True)
        with self._lock:
            if not self._is_stopped and self._builds.setdefault((job.lease.bisection_id, version), build) is build:
                self._start_thread(build, work)
        return build.task

    def _start_thread(self, build: _Build, work: Callable[[Task], None]) -> None:
        thread = threading.Thread(target=self._work, args=(build, work), name="prefetch", daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _stop_needless(self, job: Job, trial: Trial) -> None:
        for (bisection, version), build in list(self._builds.items()):
            if bisection == job.lease.bisection_id:
                # Both ends and all of the audit's releases will run, though maybe in another slot.
                will_run = version in job.upcoming or trial.purpose in ("ends", "audit")
                is_needless = not (build.is_under_way and will_run)
            else:
                is_needless = build.over.is_set()
            if is_needless:
                self._builds.pop((bisection, version)).task.stop.set()

    def _work(self, build: _Build, work: Callable[[Task], None]) -> None:
        try:
            work(build.task)
            # Builds that share the machine also share its time, which the audit would else count twice.
            build.seconds = (time.monotonic() - build.began) / (1 + self._others_under_way(build))
        except (StoppedError, UntestableError, MachineError, OSError):
            # It is met again, and reported, by the trial that needs the environment.
            return
        finally:
            build.over.set()

    def _try(self, build: _Build, job: Job, trial: Trial, beside: Beside, tries: Sequence[_Try], task: Task) -> None:
        allowed = math.inf if trial.most_bytes is None else trial.most_bytes
        for one in tries:
            while not self._is_due(one, build, beside):
                if task.stop.wait(0.05) or beside.is_over:
                    raise StoppedError
            build.is_under_way, build.began = True, time.monotonic()
            most_bytes = min(allowed, downloads.HEAVY_BYTES) if one.only_if_small else allowed
            with contextlib.suppress(DeclinedError):
                return self._build(job, replace(trial, most_bytes=most_bytes), task)
            build.is_under_way = False
        raise StoppedError

    def _is_due(self, one: _Try, build: _Build, beside: Beside) -> bool:
        if one.after_other_builds and self._others_under_way(build):
            return False
        return time.monotonic() >= (beside.run_began if one.of_the_run else beside.began) + one.seconds

    def _others_under_way(self, build: _Build) -> int:
        with self._lock:
            return sum(one.is_under_way and not one.over.is_set() for one in self._builds.values() if one is not build)

    def _await(self, build: _Build, task: Task) -> None:
        try:
            while build.is_under_way and not build.over.wait(0.02):
                task.activity = build.task.activity
                task.check()
        finally:
            build.task.stop.set()
        task.fetched += build.task.fetched

    def stop(self) -> None:
        with self._lock:
            self._is_stopped, builds = True, list(self._builds.values())
        for build in builds:
            build.task.stop.set()
        for thread in self._threads:
            thread.join()

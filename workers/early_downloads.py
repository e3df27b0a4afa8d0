"""Downloading the ends' wheels while a slow setup is still under way.

Resolving has to build each dependency that has only an sdist, which takes as long as fetching torch. A second setup,
which leaves those out, tells nearly the same pins at once. It only fills uv's cache, so it cannot change a result.
"""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bisector.errors import MachineError
from bisector.job import Job
from bisector.trial import Recipe, Setup, Trial
from workers.environments.recipes import Recipes
from workers.execution import node_lock
from workers.execution.task import StoppedError, Task, UntestableError
from workers.prefetch import Prefetcher

# A setup that builds nothing is mostly over by then.
_SLOW_SETUP_SECONDS = 1.0


class EarlyDownloads:
    """For one setup. Each download goes on into a build of its end, which the end's first trial takes over."""

    def __init__(
        self, recipes: Recipes, prefetcher: Prefetcher, build: Callable[[Job, Trial, Task], None], job: Job
    ) -> None:
        self._recipes, self._prefetcher, self._build, self._job = recipes, prefetcher, build, job
        self._guess: Setup | None = None
        self._setup: Setup | None = None
        self._is_set_up = threading.Event()
        self._downloads: list[Task] = []

    def during_the_setup(self, task: Task) -> Setup:
        guessing = Task(task.scratch_gb)
        thread = threading.Thread(target=self._start, args=[guessing], name="prefetch", daemon=True)
        thread.start()
        try:
            self._setup = self._recipes.setup(self._job, task)
            return self._setup
        finally:
            guessing.stop.set()
            thread.join()
            for download in () if self._is_guess_right else self._downloads:
                download.stop.set()
            self._is_set_up.set()

    @property
    def _is_guess_right(self) -> bool:
        guess, setup = self._guess, self._setup
        return bool(guess and setup and (guess.python, guess.torch_build) == (setup.python, setup.torch_build))

    def _start(self, task: Task) -> None:
        if task.stop.wait(_SLOW_SETUP_SECONDS):
            return
        # The setup itself meets any problem too, and reports it.
        with contextlib.suppress(StoppedError, UntestableError, MachineError, OSError):
            self._guess, ends = replace(self._recipes, without_sdists=True).foreseen_ends(self._job, task)
            for version, recipe in ends.items():
                work = partial(self._get, version, recipe)
                self._downloads.append(self._prefetcher.start(self._job, version, work, task.scratch_gb))

    def _get(self, version: str, recipe: Recipe, task: Task) -> None:
        with contextlib.ExitStack() as held:
            with node_lock.share(self._recipes.settings, task):
                held.enter_context(self._recipes.environments.fetched(recipe, task))
            self._is_set_up.wait()
            task.check()
            assert self._setup
            self._build(replace(self._job, setup=self._setup), Trial(version, purpose="ends"), task)

"""The home folder of a trial that may use the network. It keeps downloads for later trials.

Libraries also keep there what they computed, so each environment has a home of its own. To save downloads, a new home
starts with a copy of the caches that the good and the bad end filled with the very same bytes: those cannot be what
tells the ends apart.
"""

import contextlib
import json
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bisector import codec
from bisector.job import Job
from bisector.settings import Settings
from bisector.trial import Recipe, Trial
from workers.environments import cache, eviction
from workers.execution import fingerprints, scratch
from workers.execution.fingerprints import File
from workers.execution.task import Task

# Each folder in one of these is a cache of its own. Within a cache one file may vouch for another, as a `done` marker
# does, so a cache is copied whole or not at all.
_HOLD_MANY_CACHES = (".cache", ".cache/huggingface")


@dataclass(frozen=True)
class Home:
    entry: Path

    @property
    def folder(self) -> Path:
        return self.entry / "home"

    @property
    def is_complete(self) -> bool:
        """A run that did not pass may have left half a download."""
        return (self.entry / "complete").exists()

    def set_complete(self, complete: bool) -> None:
        marker = self.entry / "complete"
        marker.touch() if complete else marker.unlink(missing_ok=True)

    def caches(self) -> dict[str, list[File]]:
        found = defaultdict(list)
        for file in fingerprints.listing({"": self.folder})[1:]:
            found[_cache_of(file.name.removeprefix("/"))].append(file)
        return found

    def record_contents(self) -> None:
        digests = {name: fingerprints.of_contents(files) for name, files in self.caches().items()}
        scratch.write_whole(self.entry / "contents.json", json.dumps(digests))

    def recorded_contents(self) -> dict[str, str]:
        path = self.entry / "contents.json"
        return json.loads(path.read_text()) if path.exists() else {}


def _cache_of(path: str) -> str:
    first, *rest = path.split("/")
    if not first.startswith("."):
        return ""
    while first in _HOLD_MANY_CACHES and rest:
        first += f"/{rest.pop(0)}"
    return first


@contextlib.contextmanager
def home_for(settings: Settings, job: Job, trial: Trial, recipe: Recipe, task: Task) -> Iterator[Home]:
    """The caller runs one such trial at a time, and marks the home complete if the trial passes."""

    def home(*owner: object) -> Home:
        key = codec.digest(job.lease.bisection_id, job.setup.data_digest, job.setup.data_times, owner)[:16]
        return Home(settings.folder(cache.DOWNLOADS) / key)

    ends = [home(job.spec.good), home(job.spec.bad)]
    is_an_end = trial.release in (job.spec.good, job.spec.bad) and not (trial.recipe or trial.overlay or recipe.loans)
    own = home(trial.release) if is_an_end else home(trial.release, recipe.pins, recipe.sources, trial.overlay)
    with contextlib.ExitStack() as held:
        for each in {own, *ends}:
            held.enter_context(task.lock(cache.use_lock(settings, each.entry.name), shared=True))
        if is_new := not own.is_complete:
            scratch.remove(own.folder)
            own.folder.mkdir(parents=True)
            _copy_agreed(ends, own.folder)
        own.set_complete(False)
        yield own
        if is_new and is_an_end:
            own.record_contents()
        if is_new:
            eviction.prune(settings, task)


def _copy_agreed(ends: Sequence[Home], target: Path) -> None:
    good, bad = (end.recorded_contents() for end in ends)
    source = next((end for end in ends if end.is_complete), None)
    for name, files in source.caches().items() if source else ():
        # The source has been in use since its contents were recorded.
        if name in good and good[name] == bad.get(name) and good[name] == fingerprints.of_contents(files):
            for file in files:
                _copy(file, target / file.name.removeprefix("/"))


def _copy(file: File, copy: Path) -> None:
    if stat.S_ISDIR(file.status.st_mode):
        copy.mkdir(parents=True, exist_ok=True)
    elif stat.S_ISREG(file.status.st_mode) or stat.S_ISLNK(file.status.st_mode):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file.path, copy, follow_symlinks=False)

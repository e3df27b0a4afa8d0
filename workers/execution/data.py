"""Data that a repro may read: paths that a terminal's user names, or data sets that the operator registered.

Runs on other data cannot be compared, so the data is checked before and after each piece of work.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bisector import codec
from bisector.errors import MachineError
from bisector.job import Job
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.trial import Setup
from workers.execution import fingerprints
from workers.execution.fingerprints import File
from workers.execution.scratch import write_whole
from workers.execution.task import InputsChangedError

# Up to here the data is read, so a copy or a `touch` changes nothing. Reading more would hold up the first trial.
MOST_READ_BYTES = 10**9
_MOST_READ_FILES = 20_000


def mounts(settings: Settings, spec: Spec, local: bool) -> dict[str, Path]:
    """From a name in the working folder to a host path. A local entry is NAME=PATH."""
    if local:
        found = {name: Path(path) for name, _, path in (entry.partition("=") for entry in spec.data)}
    else:
        found = {name: settings.data_sets[name].resolve() for name in spec.data}
    if missing := [path for path in found.values() if not path.exists()]:
        raise MachineError(f"The data at {missing[0]} is gone.")
    return found


class DataChecker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._contents_by_times: dict[str, str] = {}

    def recorded_in(self, setup: Setup, job: Job) -> Setup:
        if not job.spec.data:
            return setup
        digest, times = self._fingerprint(self._files(job))
        setup = replace(setup, data_digest=digest, data_times=times)
        self._previous_times(replace(job, setup=setup), times)
        return setup

    def check(self, job: Job) -> None:
        """Raise InputsChangedError unless the data is as the bisection's setup recorded it."""
        if not job.spec.data:
            return
        files = self._files(job)
        digest, times = self._fingerprint(files)
        if self._previous_times(job, times) != times or digest != job.setup.data_digest:
            latest = max(files, key=lambda file: (file.status.st_ctime_ns, file.name)).name
            where = "" if job.local else ", or differs between two workers"
            raise InputsChangedError(f"The data changed{where} (most recently {latest!a})")

    def _files(self, job: Job) -> list[File]:
        return fingerprints.listing(mounts(self._settings, job.spec, job.local))

    def _fingerprint(self, files: Sequence[File]) -> tuple[str, str]:
        """(what every copy of the data shares, the file times of this copy if the data is too large to read)."""
        times = fingerprints.of_times(files)
        if len(files) > _MOST_READ_FILES or sum(file.size for file in files) > MOST_READ_BYTES:
            return fingerprints.of_sizes(files), times
        key = times + fingerprints.of_sizes(files)
        if key not in self._contents_by_times:
            self._contents_by_times[key] = fingerprints.of_contents(files)
        return self._contents_by_times[key], ""

    def _previous_times(self, job: Job, times: str) -> str:
        """Each node's copy has times of its own, so the node keeps them. These replace those that it gives."""
        if not times:
            return times
        key = codec.digest(job.lease.bisection_id, job.setup.data_digest, job.setup.data_times)
        path = self._settings.folder("recipes") / f"data-{key}"
        previous = path.read_text() if path.exists() else times
        write_whole(path, times)
        return previous

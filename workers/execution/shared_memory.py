"""A command's files in the host's /dev/shm, which only bubblewrap can hide from it.

They are held in memory and outlive their maker. Other programs keep files there too, so a file is the command's only if
it is new and the command was seen to use it.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import psutil

from workers.execution import scratch

FOLDER = Path("/dev/shm")
_NAME = re.compile(rf"(?m)(?:^| ){FOLDER}/([^/\n]+)")


class HostSharedMemory:
    def __init__(self, reported: Collection[str] = ()) -> None:
        """`reported` fills, while the command runs, with the paths that it says it has written to."""
        self._reported = reported
        self._of_others = _names()
        self._seen: set[str] = set()

    def look_at(self, processes: Iterable[psutil.Process]) -> None:
        """Note the files that these have open or mapped."""
        for process in processes if _names() - self._of_others - self._own() else ():
            with contextlib.suppress(psutil.Error, OSError):
                self._seen.update(_NAME.findall(os.fsdecode(Path(f"/proc/{process.pid}/maps").read_bytes())))
                self._seen.update(_NAME.findall("\n".join(file.path for file in process.open_files())))

    def _own(self) -> set[str]:
        used = self._seen.union(_NAME.findall("\n".join(self._reported)))
        return (used & _names()) - self._of_others

    def files(self) -> list[os.stat_result]:
        found = []
        for name in self._own():
            with contextlib.suppress(FileNotFoundError):
                found.append((FOLDER / name).lstat())
                if not (FOLDER / name).is_symlink():
                    found += [status for _, status in scratch.walk(FOLDER / name)]
        return found

    def remove(self) -> None:
        if left := self._own():
            scratch.remove(*(FOLDER / name for name in left))


def _names() -> set[str]:
    return set(os.listdir(FOLDER)) if FOLDER.is_dir() else set()

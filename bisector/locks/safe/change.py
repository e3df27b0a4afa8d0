"""One package's change, as the writer of each format gets it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from bisector.locks.collector import Entry


@dataclass(frozen=True)
class File:
    name: str
    url: str
    sha256: str
    size: int | None = None


# The files of a release, or none if their hashes cannot be had.
FilesOf = Callable[[str, Version], Sequence[File]]


@dataclass(frozen=True)
class Change:
    """With no `entries` the package is added, and with no `version` it is removed."""

    name: str
    version: Version | None
    entries: tuple[Entry, ...]
    files_of: FilesOf
    caveats: list[str]

    def files(self) -> Sequence[File]:
        """For a lock that records them."""
        assert self.version
        if not (files := self.files_of(self.name, self.version)):
            self.caveats.append(f"The index gives no hashes for {self.name} {self.version}, so it has none.")
        return files

    def hashes(self) -> list[str]:
        return sorted(f"sha256:{file.sha256}" for file in self.files())

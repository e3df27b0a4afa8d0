"""Telling whether files have changed, or are the same as others."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from workers.execution.scratch import walk


@dataclass(frozen=True)
class File:
    """A file, a folder or a link. Its `name` does not depend on where the files are kept."""

    name: str
    path: Path
    status: os.stat_result

    @property
    def size(self) -> int:
        return self.status.st_size if stat.S_ISREG(self.status.st_mode) else 0


def listing(roots: Mapping[str, Path]) -> list[File]:
    """The roots, under these names, and all that is beneath them."""
    files = []
    for name, root in roots.items():
        files.append(File(name, root, root.lstat()))
        files += [File(f"{name}{str(path).removeprefix(str(root))}", path, status) for path, status in walk(root)]
    return sorted(files, key=lambda file: file.name)


def of_sizes(files: Iterable[File]) -> str:
    return _digest((file.name, file.size) for file in files)


def of_times(files: Iterable[File]) -> str:
    """A program can rewrite a file and keep its size and mtime, but not its ctime."""
    return _digest(
        (file.name, file.size, file.status.st_mtime_ns, file.status.st_ctime_ns)
        for file in files
        if not stat.S_ISDIR(file.status.st_mode)
    )


def of_contents(files: Iterable[File]) -> str:
    return _digest((file.name, _content(file)) for file in files)


def _content(file: File) -> str:
    try:
        if stat.S_ISLNK(file.status.st_mode):
            return f"link to {file.path.readlink()}"
        if not stat.S_ISREG(file.status.st_mode):
            return "no file"
        with file.path.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except (PermissionError, FileNotFoundError):
        return "unreadable"


def _digest(rows: Iterable[tuple[object, ...]]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(ascii(row).encode())
    return digest.hexdigest()[:32]

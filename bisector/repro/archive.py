"""The files of a folder or a zip, within the limits and with nothing from outside it."""

import os
import posixpath
import re
import stat
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import IO

from bisector.errors import InputError, TooLargeError
from bisector.repro.bundle import MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES
from bisector.repro.files import Files

# Not part of a repro, and `.env` holds secrets.
LEFT_OUT = {".git", ".hg", ".env", ".venv", ".tox", ".DS_Store", "__pycache__", "__MACOSX", "node_modules"}
LEFT_OUT |= {".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", "lightning_logs", "wandb"}


class Allowance:
    """Counts sizes before anything is read, so that too much is refused quickly."""

    def __init__(self) -> None:
        self._files = self._bytes = 0

    def take(self, name: str, size: int) -> None:
        self._files += 1
        self._bytes += size
        remedy = "Keep data out of the repro and pass it with --data."
        if size > MAX_FILE_BYTES:
            raise TooLargeError(f"{name} is over the limit of {MAX_FILE_BYTES // 10**6} MB a file. {remedy}", "repro")
        if self._bytes > MAX_TOTAL_BYTES:
            raise TooLargeError(f"The repro is over the limit of {MAX_TOTAL_BYTES // 10**6} MB. {remedy}", "repro")
        if self._files > MAX_FILES:
            raise TooLargeError(f"The repro is over the limit of {MAX_FILES:,} files. {remedy}", "repro")


def _leaves(name: str) -> InputError:
    return InputError(f"{name!r} leads outside the repro. Replace it with a copy, or pass it with --data.", "repro")


def read_folder(folder: Path, without: Collection[Path] = ()) -> Files:
    root, allowance, paths = folder.resolve(), Allowance(), {}
    for parent, folders, names in os.walk(root, followlinks=True):
        here = Path(parent)
        for name in sorted([*folders, *names]):
            path, relative = here / name, (here / name).relative_to(root).as_posix()
            target = Path(os.path.realpath(path))
            loops = name in folders and path.is_symlink() and here.resolve().is_relative_to(target)
            if name in LEFT_OUT or target in without or os.path.exists(path / "pyvenv.cfg"):
                folders[:] = [other for other in folders if other != name]
            elif not target.is_relative_to(root):
                raise _leaves(relative)
            elif loops:
                folders.remove(name)
            elif target.is_file():
                allowance.take(relative, target.stat().st_size)
                paths[relative] = target
    files = Files()
    for name, path in paths.items():
        files.add(name, path.read_bytes())
    return files


def read_zip(stream: IO[bytes]) -> Files:
    try:
        with zipfile.ZipFile(stream) as archive:
            files = _unzip(archive)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError, EOFError, ValueError, OSError) as error:
        raise InputError(f"The zip cannot be read: {error}.", "repro") from None
    if clash := next((str(p) for name in files for p in PurePosixPath(name).parents if str(p) in files), None):
        raise InputError(f"The zip holds {clash!r} as both a file and a folder.", "repro")
    return files


def _unzip(archive: zipfile.ZipFile) -> Files:
    allowance, members = Allowance(), {}
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:", str(path)):
            raise _leaves(member.filename)
        if any(len(part.encode()) > 255 for part in path.parts):
            raise InputError(f"A name in the zip is longer than 255 bytes: {member.filename[:60]!r}.", "repro")
        if path.parts and not member.filename.endswith(("/", "\\")) and LEFT_OUT.isdisjoint(path.parts):
            # zipfile never gives more than the declared size.
            allowance.take(str(path), member.file_size)
            members[str(path)] = member
    links = {name for name, member in members.items() if stat.S_ISLNK(member.external_attr >> 16)}
    files = Files()
    for name, member in members.items():
        if name not in links:
            files.add(name, archive.read(member))
    for name in links:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), archive.read(members[name]).decode()))
        if target.startswith(("/", "..")):
            raise _leaves(name)
        for inside in [path for path in members.keys() - links if path == target or path.startswith(target + "/")]:
            allowance.take(name, len(files[inside]))
            files.add(name + inside.removeprefix(target), files[inside])
    return files

"""The files of a folder or a zip, within the limits and with nothing from outside it."""

import os
import posixpath
import re
import stat
import zipfile
import zlib
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO

from bisector.errors import InputError
from bisector.repro.files import Files
from bisector.repro.limits import Allowance
from bisector.repro.selection import Selection
from bisector.spec import Options

_MOST_RULE_BYTES = 10**5
_NO_OPTIONS = Options()


def _leaves(name: str) -> InputError:
    remedy = "Replace it with a copy, pass it with --data, or leave it out with --exclude."
    return InputError(f"{name!r} leads outside the repro. {remedy}", "repro")


def read_folder(folder: Path, without: Collection[Path] = (), options: Options = _NO_OPTIONS) -> Files:
    root, selection, targets = folder.resolve(), Selection(options.exclude, options.command), {}
    _add_outer_rules(selection, root)
    for parent, folders, names in os.walk(root, followlinks=True):
        here, entered = Path(parent), []
        selection.add_rules("/".join(here.relative_to(root).parts), _rules_in(here / ".gitignore"))
        for name, is_folder in sorted([*((name, True) for name in folders), *((name, False) for name in names)]):
            path, relative = here / name, (here / name).relative_to(root).as_posix()
            target = Path(os.path.realpath(path))
            is_elsewhere = target in without or os.path.exists(path / "pyvenv.cfg")
            if is_elsewhere or not selection.wants(relative, is_folder=is_folder):
                continue
            if not target.is_relative_to(root):
                if not selection.leave_out_if_ignored(relative):
                    raise _leaves(relative)
            elif is_folder and not (path.is_symlink() and here.resolve().is_relative_to(target)):
                entered.append(name)
            elif target.is_file():
                selection.add_file(relative, target.stat().st_size)
                targets[relative] = target
        folders[:] = entered
    kept, left_out = selection.finish(lambda name: targets[name].read_bytes())
    files = Files(left_out)
    for name in kept:
        files.add(name, targets[name].read_bytes())
    return files


def _add_outer_rules(selection: Selection, root: Path) -> None:
    """Those of the repository that the project lies in."""
    repository = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    selection.add_rules("", _rules_in(repository / ".git/info/exclude"), "/".join(root.relative_to(repository).parts))
    for folder in reversed([*takewhile(lambda folder: folder.is_relative_to(repository), root.parents)]):
        selection.add_rules("", _rules_in(folder / ".gitignore"), root.relative_to(folder).as_posix())


def _rules_in(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and path.stat().st_size <= _MOST_RULE_BYTES else b""


def read_zip(stream: IO[bytes], options: Options = _NO_OPTIONS) -> Files:
    try:
        with zipfile.ZipFile(stream) as archive:
            files = _unzip(archive, options)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, NotImplementedError, EOFError, ValueError, OSError) as error:
        raise InputError(f"The zip cannot be read: {error}.", "repro") from None
    if clash := next((str(p) for name in files for p in PurePosixPath(name).parents if str(p) in files), None):
        raise InputError(f"The zip holds {clash!r} as both a file and a folder.", "repro")
    return files


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    members = {}
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:", str(path)):
            raise _leaves(member.filename)
        if any(len(part.encode()) > 255 for part in path.parts):
            raise InputError(f"A name in the zip is longer than 255 bytes: {member.filename[:60]!r}.", "repro")
        if path.parts and not member.filename.endswith(("/", "\\")):
            members[str(path)] = member
    return members


def _selection(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], options: Options) -> Selection:
    tops = {name.partition("/")[0] for name in members} - {"__MACOSX"}
    selection = Selection(options.exclude, options.command, top=min(tops) if len(tops) == 1 else "")
    for name, member in members.items():
        if posixpath.basename(name) == ".gitignore" and member.file_size <= _MOST_RULE_BYTES:
            selection.add_rules(posixpath.dirname(name), archive.read(member))
    wanted: dict[str, bool] = {}

    def is_wanted(folder: str) -> bool:
        if folder and folder not in wanted:
            wanted[folder] = is_wanted(posixpath.dirname(folder)) and selection.wants(folder, is_folder=True)
        return not folder or wanted[folder]

    for name, member in members.items():
        if is_wanted(posixpath.dirname(name)) and selection.wants(name, is_folder=False):
            # zipfile never gives more than the declared size.
            selection.add_file(name, member.file_size)
    return selection


def _unzip(archive: zipfile.ZipFile, options: Options) -> Files:
    members = _members(archive)
    kept, left_out = _selection(archive, members, options).finish(lambda name: archive.read(members[name]))
    links = {name for name in kept if stat.S_ISLNK(members[name].external_attr >> 16)}
    files, allowance = Files(left_out), Allowance()
    plain = [name for name in kept if name not in links]
    for name in plain:
        allowance.take(name, members[name].file_size)
        files.add(name, archive.read(members[name]))
    for name in links:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), archive.read(members[name]).decode()))
        if target.startswith(("/", "..")):
            raise _leaves(name)
        for inside in [path for path in plain if path == target or path.startswith(target + "/")]:
            allowance.take(name, len(files[inside]))
            files.add(name + inside.removeprefix(target), files[inside])
    return files

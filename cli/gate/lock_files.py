"""A project's lock, in the working tree and at the base, and the pins that moved between the two."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from bisector.errors import InputError
from bisector.locks import reading
from bisector.locks.lock import Format, Lock, Reason, shortened
from bisector.locks.requirements import included_files
from bisector.locks.secrets import masked
from bisector.repro import declared, source
from cli.gate.base import Base
from cli.gate.git import Git

_NAMED_LIKE_A_LOCK = re.compile(
    r"(requirements/)?([\w.-]+[-_])?(requirements|constraints)([-_.][\w.-]+)?\.(txt|lock)|requirements/[\w.-]+\.txt"
    r"|environment\.ya?ml|pylock\.\w+\.toml"
)
_INSTALLS_NOTHING = (Reason.OTHER_PLATFORM, Reason.OPTION, Reason.LEFT_OVER, Reason.OTHER_VERSION)
# Gives a file by its path from the project's folder, or None.
Reader = Callable[[str], bytes | None]


@dataclass(frozen=True)
class LockFile:
    """`includes` are by their path from the lock. `name` is for messages."""

    path: str
    name: str
    text: str
    includes: Mapping[str, str]

    @classmethod
    def read(cls, reader: Reader, path: str, where: str = "") -> "LockFile | None":
        def load(from_the_lock: str) -> str | None:
            file = posixpath.normpath(posixpath.join(posixpath.dirname(path), from_the_lock))
            content = reader(file)
            return None if content is None else source.decode(content, file + where, keep_crlf=True)

        text = load(posixpath.basename(path))
        return None if text is None else cls(path, path + where, text, included_files(text, load))

    @cached_property
    def lock(self) -> Lock:
        return reading.collect(self.text, self.name, self.includes.get).lock()

    def check_limits(self) -> None:
        """pip refuses a file that pins a package and also excludes that version."""
        ranges = (line for line in self.lock.skipped if line.reason is Reason.NOT_EXACT)
        for line in ranges if self.lock.format is Format.REQUIREMENTS else ():
            limits, pins = Requirement(line.text), [pin for pin in self.lock.pins if pin.name == line.name]
            if pins and not limits.marker and not any(limits.specifier.contains(pin.version, True) for pin in pins):
                raise InputError(f"{self.name} cannot be installed: it has both {pins[0]} and {limits}. Mend one.")

    @property
    def texts(self) -> dict[str, str]:
        """Its own is under the empty path."""
        return {"": self.text, **self.includes}

    def path_of(self, included: str) -> str:
        """From the project's folder."""
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.path), included)) if included else self.path


@dataclass(frozen=True)
class Moved:
    """A version is None in the lock that lacks the package."""

    package: str
    base: str | None
    new: str | None


@dataclass(frozen=True)
class Upgrade:
    old: LockFile
    new: LockFile

    @cached_property
    def moved(self) -> list[Moved]:
        old, new = _entries(self.old.lock), _entries(self.new.lock)
        names = [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]
        return [Moved(name, _shown(old.get(name)), _shown(new.get(name))) for name in names]


def _entries(lock: Lock) -> dict[str, set[tuple[str, object]]]:
    """All that decides what is installed on Linux: by package, each version with what it is for."""
    entries: dict[str, set[tuple[str, object]]] = {"python": {(lock.python, "")}} if lock.python else {}
    for pin in lock.pins:
        version = pin.version + (f"+{pin.build}" if pin.build else "")
        entries.setdefault(pin.name, set()).add((version, (pin.pythons, pin.machines)))
    for line in (line for line in lock.skipped if line.reason not in _INSTALLS_NOTHING):
        text = shortened(masked(line.text))
        shown = (re.sub(r"^[\w.-]+\s*", "", text) or "any version") if line.name and text[0].isalnum() else text
        entries.setdefault(line.name or text, set()).add((shown, line.text))
    return entries


def _shown(entries: set[tuple[str, object]] | None) -> str | None:
    return None if entries is None else ", ".join(sorted({version for version, _ in entries}))


def in_the_tree(folder: Path) -> Reader:
    return lambda path: (folder / path).read_bytes() if (folder / path).is_file() else None


def at_the_base(git: Git, folder: Path, base: Base) -> Reader:
    inside = folder.relative_to(git.root).as_posix()
    return lambda path: git.content(base.commit, posixpath.normpath(f"{inside}/{path}"))


def _paths_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in (*folder.glob("*"), *folder.glob("requirements/*"))]


def _is_named_like_a_lock(path: str) -> bool:
    return path in declared.LOCK_FILES or bool(_NAMED_LIKE_A_LOCK.fullmatch(path))


def may_hold_a_lock(folder: Path) -> bool:
    return any(map(_is_named_like_a_lock, _paths_in(folder)))


def _locks(reader: Reader, paths: Iterable[str], where: str = "") -> dict[str, LockFile]:
    """Those that pin something, without the files that are only a part of another."""
    files = (LockFile.read(reader, path, where) for path in sorted(filter(_is_named_like_a_lock, paths)))
    locks = [file for file in files if file and file.lock.pins]
    parts = {file.path_of(included) for file in locks for included in file.includes} - {"requirements.txt"}
    return {file.path: file for file in locks if file.path not in parts}


def find_upgrade(git: Git, folder: Path, base: Base, asked: str | None) -> Upgrade:
    inside, where, earlier = folder.relative_to(git.root).as_posix(), f" at {base}", at_the_base(git, folder, base)

    def with_its_base(new: LockFile) -> Upgrade | None:
        if (old := LockFile.read(earlier, new.path, where)) is None:
            # The project may have changed its kind of lock.
            listed = git.paths("ls-tree", "--name-only", "-r", f"{base.commit}:./{inside}")
            gone = [one for path, one in _locks(earlier, listed, where).items() if not (folder / path).exists()]
            old = gone[0] if len(gone) == 1 else None
        return Upgrade(old, new) if old else None

    locks = [_as_asked(folder, asked)] if asked else _found_in(folder, git.root)
    upgrades = [with_its_base(lock) for lock in locks]
    if len(locks) > 1 and not all(upgrade and not upgrade.moved for upgrade in upgrades):
        changed = [lock.path for lock, upgrade in zip(locks, upgrades, strict=True) if not upgrade or upgrade.moved]
        raise InputError(
            f"This project has several locks: {', '.join(lock.path for lock in locks)}. Pins moved in "
            f"{', '.join(changed)}. Name the one that the training is installed from, with --lock or as "
            f'`lock = "{changed[0]}"` under [tool.bisector] in pyproject.toml.'
        )
    if upgrades[0] is None:
        raise InputError(
            f"{locks[0].path} is not in {base}, so there is no earlier lock to compare it with. Commit the lock from "
            "before the upgrade, or name a commit that has it with --base."
        )
    for line in (line for line in upgrades[0].new.lock.skipped if line.reason is Reason.NOT_GIVEN):
        raise InputError(
            f"{locks[0].path} has `{masked(line.text)}`, and that file is not here, so its pins cannot be compared."
        )
    if upgrades[0].moved:
        upgrades[0].new.check_limits()
    return upgrades[0]


def _as_asked(folder: Path, path: str) -> LockFile:
    if (file := LockFile.read(in_the_tree(folder), path)) is None:
        others = [path for path in sorted(_paths_in(folder)) if _is_named_like_a_lock(path)]
        raise InputError(f"The lock {path} is not in {folder}." + (f" It has {', '.join(others)}." if others else ""))
    reading.read(file.text, path, file.includes.get)
    return file


def _found_in(folder: Path, root: Path) -> list[LockFile]:
    if locks := _locks(in_the_tree(folder), _paths_in(folder)):
        return list(locks.values())
    for above in (above for above in folder.parents if above.is_relative_to(root) and may_hold_a_lock(above)):
        raise InputError(
            f"There is no lock in {folder}, but {above} has one. Put [tool.bisector] into the pyproject.toml there, "
            "with a command that runs from that folder."
        )
    raise InputError(
        f"There is no lock in {folder}: no {', '.join(declared.LOCK_FILES[:3])} or the like, and no "
        "requirements.txt with exact versions. Commit one, as from `pip freeze`, name yours with --lock, or run this "
        "in the project's own folder."
    )

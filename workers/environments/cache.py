"""What the cache holds, and the disk that it takes.

Environments are hard links to the unpacked wheels in uv's cache, so an environment's marker names its wheels, and a
ledger keeps the size of each.
"""

import contextlib
import glob
import os
import stat
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from packaging.utils import canonicalize_name

from bisector import codec
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.execution import scratch

MARKER = "bisector.json"
# Folders whose entries are evicted in turn with environments. The modification time of one is its last use.
REPOSITORIES, BUILDS, DOWNLOADS = "repositories", "builds", "downloads"
# What may grow unseen is measured again after this long.
_TRUSTED_SECONDS = 600
# The layout of uv's cache is uv's own affair. These are the folders of unpacked wheels, and of the pointers to
# them, that eviction was tested with.
_ARCHIVE = "archive-v0"
_KNOWN_FOLDERS = {_ARCHIVE, "wheels-v7", "wheels-v8"}


@dataclass(frozen=True)
class Marker:
    """Written last, so an environment without one is half-built. Its modification time is the last use.

    `wheels` are the folders in uv's cache that it links to; None in the marker of an earlier version.
    """

    recipe: Recipe
    label: str
    size: int
    unshared_size: int
    wheels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Entry:
    path: Path
    marker: Marker
    used: float


@dataclass(frozen=True)
class Wheel:
    """An unpacked one, which never changes. `info` is its .dist-info folder."""

    info: str
    size: int

    @property
    def package(self) -> str:
        return canonicalize_name(self.info.partition("-")[0])


@dataclass(frozen=True)
class Ledger:
    """By path from the home: the unpacked wheels, and (size, when it was measured) of other folders."""

    wheels: dict[str, Wheel]
    folders: dict[str, tuple[int, float]]

    @property
    def size(self) -> int:
        return sum(wheel.size for wheel in self.wheels.values()) + sum(size for size, _ in self.folders.values())


def sizes_of(folder: Path) -> tuple[int, int]:
    """(all of it, what no other folder links to)."""
    total = unshared = 0
    for _, status in scratch.statuses(folder):
        total += status.st_blocks * 512
        if status.st_nlink == 1 or stat.S_ISDIR(status.st_mode):
            unshared += status.st_blocks * 512
    return total, unshared


def size_of(folder: Path) -> int:
    return sizes_of(folder)[0]


@lru_cache(maxsize=2048)
def _entry(folder: str, used: float) -> Entry:
    """Every build lists all environments several times, and few have been used in between."""
    return Entry(Path(folder), codec.decode(Marker, Path(folder, MARKER).read_text()), used)


def entries(settings: Settings) -> list[Entry]:
    """Least recently used first."""
    found, root = [], settings.folder("environments")
    for name in os.listdir(root):
        with contextlib.suppress(OSError, ValueError):
            found.append(_entry(f"{root}/{name}", os.stat(f"{root}/{name}/{MARKER}").st_mtime))
    return sorted(found, key=lambda entry: entry.used)


def unknown_layout(settings: Settings) -> str | None:
    """A warning, if another uv has used the cache. Its wheels are then neither counted nor removed."""
    folder = settings.folder("uv")
    found = {name for name in os.listdir(folder) if name.startswith(("archive-", "wheels-"))}
    if found <= _KNOWN_FOLDERS:
        return None
    return (
        f"The wheels in {folder} are outside the disk budget, since their layout ({min(found - _KNOWN_FOLDERS)}) is "
        "unknown. Delete that folder while nothing runs; environments keep working."
    )


def ledger(settings: Settings) -> Ledger:
    """Brought up to date by measuring only what is new or has been used. Any process may lose or rewrite it."""
    home, path, now = settings.folder(), settings.folder("recipes") / "sizes.json", time.time()
    kept = Ledger({}, {})
    with contextlib.suppress(OSError, ValueError):
        kept = codec.decode(Ledger, path.read_text())
    current = Ledger({}, {})
    for name in () if unknown_layout(settings) else glob.glob(f"uv/{_ARCHIVE}/*", root_dir=home, include_hidden=True):
        current.wheels[name] = kept.wheels.get(name) or _measured(home / name)
    evictable = [entry for name in (REPOSITORIES, BUILDS, DOWNLOADS) for entry in settings.folder(name).iterdir()]
    for folder in (settings.folder("wheels"), settings.folder("bytecode"), *evictable):
        name = str(folder.relative_to(home))
        size, measured = kept.folders.get(name, (0, 0.0))
        with contextlib.suppress(OSError):
            is_stale = measured < max(now - _TRUSTED_SECONDS, folder.stat().st_mtime)
            current.folders[name] = (size_of(folder), now) if is_stale else (size, measured)
    if current != kept:
        scratch.write_whole(path, codec.encode(current))
    return current


def _measured(archive: Path) -> Wheel:
    return Wheel(next((info.name for info in archive.glob("*.dist-info")), ""), size_of(archive))


def linked_wheels(settings: Settings, environment: Path, wheels: Mapping[str, Wheel]) -> tuple[str, ...]:
    home = settings.folder()
    installed = {info.name: info for info in environment.glob("lib/python*/site-packages/*.dist-info")}
    linked = []
    for name, wheel in wheels.items():
        with contextlib.suppress(OSError):
            # Builds for different Pythons have one name.
            if (info := installed.get(wheel.info)) and (info / "METADATA").samefile(
                home / name / wheel.info / "METADATA"
            ):
                linked.append(name)
    return tuple(linked)


def mark(settings: Settings, environment: Path, recipe: Recipe, label: str) -> None:
    wheels = linked_wheels(settings, environment, ledger(settings).wheels)
    scratch.write_whole(environment / MARKER, codec.encode(Marker(recipe, label, *sizes_of(environment), wheels)))


def usage(settings: Settings) -> int:
    return ledger(settings).size + sum(entry.marker.unshared_size for entry in entries(settings))


def use_lock(settings: Settings, key: str) -> Path:
    return settings.folder("locks") / f"use-{key}"


def install_lock(settings: Settings) -> Path:
    """Shared while uv links from its cache, exclusive while unlinked wheels are removed from it."""
    return settings.folder("locks") / "install"

"""Keeping the cache under a soft budget, in one pass over sizes that are known.

Removing an environment frees little until the wheels that no other environment links to go as well. uv fetches a
missing one again.
"""

import contextlib
import math
import os
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bisector.settings import Settings
from workers.environments import cache
from workers.execution import scratch
from workers.execution.task import Task, try_lock

# Unlinked wheels are left for a later pass while another build is installing, up to this share of the budget.
_MOST_LEFT = 0.1
# Bytecode that no environment links to is found by a scan of all of it, which is worth it after freeing this much.
_SCAN_BYTES = 50 * 10**6


@dataclass(frozen=True)
class Item:
    """An environment, a repository, a build or a folder of downloads. `size` leaves out its wheels."""

    path: Path
    size: int
    used: float
    wheels: frozenset[str] = frozenset()


def next_to_go(
    items: Sequence[Item], wheels: Mapping[str, int], now: float, busy: Collection[Item] = ()
) -> tuple[Sequence[Item], int]:
    """What is best evicted next, and the bytes that this frees: one item, or all that share some item's largest wheel.

    The time that it has been idle counts for more than its size, so that a torch in recent use outlives small things.
    """
    holders: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        for wheel in item.wheels:
            holders[wheel].append(item)

    def freed(group: Sequence[Item]) -> int:
        held: defaultdict[str, int] = defaultdict(int)
        for wheel in (wheel for item in group for wheel in item.wheels):
            held[wheel] += 1
        return sum(item.size for item in group) + sum(
            wheels[w] for w, count in held.items() if count == len(holders[w])
        )

    def worth(group: Sequence[Item]) -> float:
        return math.sqrt(freed(group)) * max(now - max(item.used for item in group), 1e-3)

    largest = {max(item.wheels, key=wheels.__getitem__) for item in items if item.wheels}
    groups = [*([item] for item in items), *(holders[wheel] for wheel in sorted(largest))]
    best = max((group for group in groups if not any(item in busy for item in group)), key=worth, default=[])
    return best, freed(best)


def prune(settings: Settings, task: Task, budget: int | None = None) -> int:
    """Evict until the cache fits the budget; what is in use stays. Gives the number of environments."""
    ledger, entries = cache.ledger(settings), cache.entries(settings)
    used = ledger.size + sum(entry.marker.unshared_size for entry in entries)
    limit = settings.cache_budget(used) if budget is None else budget
    if used <= limit:
        return 0
    task.activity = "freeing disk space"
    home, environments = settings.folder(), settings.folder("environments")
    items = _items(settings, ledger, entries)
    sizes = {name: wheel.size for name, wheel in ledger.wheels.items()}

    def unlinked() -> list[str]:
        """No marker names the wheels of an environment that is being built, so the files have the last word."""
        unnamed = sizes.keys() - {wheel for item in items for wheel in item.wheels}
        return [name for name in unnamed if not _is_linked(home / name / ledger.wheels[name].info)]

    with scratch.scratch(settings) as trash:
        for path in set(environments.iterdir()) - {entry.path for entry in entries}:
            _discard(settings, [path], trash, unless_marked=True)
        excess = used - limit - sum(map(sizes.__getitem__, unlinked()))
        busy: set[Item] = set()
        evicted = 0
        while excess > 0 and (going := next_to_go(items, sizes, time.time(), busy))[0]:
            group, freed = going
            if in_use := _discard(settings, [item.path for item in group], trash):
                busy |= {item for item in group if item.path in in_use}
            else:
                items = [item for item in items if item not in group]
                evicted += sum(item.path.parent == environments for item in group)
                excess -= freed

    spare = sum(map(sizes.__getitem__, unlinked()))
    must_wait = budget is not None or spare > _MOST_LEFT * limit
    lock = cache.install_lock(settings)
    with task.lock(lock) if must_wait else try_lock(lock) as held:
        if must_wait or held:
            _drop_wheels(settings, {name: ledger.wheels[name] for name in unlinked()})
    if budget is not None or spare > min(_SCAN_BYTES, _MOST_LEFT * limit):
        _drop_bytecode(settings)
    return evicted


def _items(settings: Settings, ledger: cache.Ledger, entries: Sequence[cache.Entry]) -> list[Item]:
    items = []
    for entry in entries:
        wheels = entry.marker.wheels
        linked = cache.linked_wheels(settings, entry.path, ledger.wheels) if wheels is None else wheels
        items.append(Item(entry.path, entry.marker.unshared_size, entry.used, frozenset(ledger.wheels.keys() & linked)))
    for name, (size, _) in ledger.folders.items():
        if Path(name).parent.name in (cache.REPOSITORIES, cache.BUILDS, cache.DOWNLOADS):
            with contextlib.suppress(FileNotFoundError):
                items.append(Item(path := settings.folder() / name, size, path.stat().st_mtime))
    return items


def _is_linked(info: Path) -> bool:
    try:
        return (info / "METADATA").stat().st_nlink > 1
    except FileNotFoundError:
        return False


def _discard(settings: Settings, paths: Sequence[Path], trash: Path, *, unless_marked: bool = False) -> list[Path]:
    """Move all of them to the trash, or none: gives those that are in use."""
    with contextlib.ExitStack() as held:
        in_use = [path for path in paths if not held.enter_context(try_lock(cache.use_lock(settings, path.name)))]
        for path in () if in_use else paths:
            if not (unless_marked and (path / cache.MARKER).exists()):
                _move(path, trash)
        return in_use


def _move(path: Path, trash: Path) -> None:
    """So that nobody finds half of it. Another process may have been first."""
    with contextlib.suppress(FileNotFoundError):
        path.rename(trash / f"{path.parent.name}-{path.name}")


def _drop_wheels(settings: Settings, wheels: Mapping[str, cache.Wheel]) -> None:
    if not wheels:
        return
    folders = {Path(name).name for name in wheels}
    # First uv's pointers: for a wheel that was built here, it trusts one whose files are gone and fails.
    for package in {wheel.package for wheel in wheels.values() if wheel.info}:
        for shelf in (f"wheels-*/*/{package}/*", f"wheels-*/*/*/{package}/*"):
            for link in settings.folder("uv").glob(shelf):
                if link.is_symlink() and link.readlink().name in folders:
                    for path in (Path(f"{link}.rev"), Path(f"{link}.http"), link):
                        path.unlink(missing_ok=True)
    with scratch.scratch(settings) as trash:
        for name in wheels:
            _move(settings.folder() / name, trash)


def _drop_bytecode(settings: Settings) -> None:
    store = settings.folder("bytecode")
    for path, status in scratch.walk(store):
        if path.suffix == ".pyc" and status.st_nlink == 1:
            path.unlink(missing_ok=True)
    # So that the ledger measures it again.
    os.utime(store)

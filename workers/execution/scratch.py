"""Scratch folders. Each is locked while in use, so those of a killed worker can be told apart and removed."""

import contextlib
import os
import subprocess
import uuid
from collections.abc import Iterator
from pathlib import Path

from bisector.settings import Settings
from workers.execution.task import Task, try_lock


def write_whole(path: Path, text: str) -> None:
    """Readers see all of the text or none of it."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    # Some hold the address of an index, with its password.
    partial.touch(0o600)
    partial.write_text(text)
    partial.replace(path)


def remove(*paths: Path) -> None:
    """With rm, since shutil.rmtree recurses and a repro may nest folders without end."""
    delete = ["rm", "-rf", "--", *map(str, paths)]
    if subprocess.run(delete, capture_output=True, check=False).returncode:
        # A repro may have made its folders read-only. chmod would follow a link that it is given.
        subprocess.run(
            ["chmod", "-R", "u+rwX", "--", *(path for path in paths if not path.is_symlink())],
            capture_output=True,
            check=False,
        )
        subprocess.run(delete, capture_output=True, check=False)


def entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """All that is beneath a folder and can be opened by its path. It follows no link and, unlike os.walk, never
    recurses."""
    pending = [str(folder)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as found:
            for entry in found:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)


def statuses(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    for entry in entries(folder):
        try:
            yield entry.path, entry.stat(follow_symlinks=False)
        except OSError:
            continue


def walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    return ((Path(path), status) for path, status in statuses(folder))


@contextlib.contextmanager
def scratch(settings: Settings) -> Iterator[Path]:
    folder = settings.folder("scratch") / uuid.uuid4().hex[:8]
    lock = folder.with_suffix(".lock")
    with Task().lock(lock):
        try:
            for name in ("work", "home", "tmp", "figures"):
                (folder / name).mkdir(parents=True)
            yield folder
        finally:
            remove(folder)
            lock.unlink(missing_ok=True)


def remove_abandoned(settings: Settings) -> None:
    for folder in settings.folder("scratch").iterdir():
        if folder.is_dir():
            with try_lock(lock := folder.with_suffix(".lock")) as abandoned:
                if abandoned:
                    remove(folder)
                    lock.unlink(missing_ok=True)

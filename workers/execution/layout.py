"""A trial's working folder. That of a large project is cleaned and handed to the next trial, not written anew."""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bisector.settings import Settings
from workers.execution import scratch

# The files of a large project get this time, so that a write shows however coarse the file system's clock is.
LAID_OUT_NS = 946_684_800 * 10**9
_MANY_FILES = 200
_MANY_BYTES = 5 * 10**6
_MOST_STRAYS = 200

Stamp = tuple[int, ...]


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        _write(folder / name, content)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if content.startswith(b"#!"):
        path.chmod(0o755)


def _stamp(status: os.stat_result) -> Stamp:
    """No program can change a file and keep its ctime."""
    same = status.st_ino, status.st_mode
    return same if stat.S_ISDIR(status.st_mode) else (*same, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass
class _Layout:
    """`stamps` are of all that is as it was written, by path in the folder; the folder itself is `.`."""

    stamps: dict[str, Stamp] = field(default_factory=dict)

    def fill(self, work: Path, files: Mapping[str, bytes]) -> None:
        missing = [name for name in files if name not in self.stamps]
        for name in missing:
            _write(work / name, files[name])
            os.utime(work / name, ns=(LAID_OUT_NS, LAID_OUT_NS))
        folders = {str(parent) for own in set(map(os.path.dirname, missing)) for parent in Path(own, "_").parents}
        self.stamps |= {name: _stamp(os.lstat(work / name)) for name in (*missing, *folders)}

    def clean(self, work: Path) -> bool:
        """Remove all that a trial added or touched. False if the folder is not worth keeping."""
        if _stamp(os.lstat(work)) != self.stamps["."]:
            return False
        intact, strays, pending = {".": self.stamps["."]}, [], [""]
        while pending:
            with os.scandir(work / (prefix := pending.pop())) as entries:
                for entry in entries:
                    name, stamp = prefix + entry.name, _stamp(entry.stat(follow_symlinks=False))
                    if self.stamps.get(name) != stamp:
                        strays.append(Path(entry.path))
                        continue
                    intact[name] = stamp
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{name}/")
        if len(strays) > _MOST_STRAYS:
            return False
        if strays:
            scratch.remove(*strays)
        self.stamps = intact
        return not any(map(os.path.lexists, strays))


class Layouts:
    """Keeps the idle folders of the one large project that ran last."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[tuple[str, _Layout, Path, contextlib.ExitStack]] = []
        self._lock = threading.Lock()
        self._is_closed = False

    @contextlib.contextmanager
    def laid_out(self, key: str, files: Mapping[str, bytes], work: Path) -> Iterator[None]:
        """`work` is an empty folder. Equal keys mean equal files."""
        layout = self._take(key, work)
        if layout is None and len(files) < _MANY_FILES and sum(map(len, files.values())) < _MANY_BYTES:
            write_files(work, files)
            yield
            return
        layout = layout or _Layout()
        layout.fill(work, files)
        yield
        with contextlib.suppress(OSError):
            if layout.clean(work):
                self._keep(key, layout, work)

    def _take(self, key: str, work: Path) -> _Layout | None:
        with self._lock:
            if not self._idle or self._idle[-1][0] != key:
                return None
            _, layout, kept, held = self._idle.pop()
        with held:
            kept.replace(work)
        return layout

    def _keep(self, key: str, layout: _Layout, work: Path) -> None:
        with contextlib.ExitStack() as held:
            kept = work.replace(held.enter_context(scratch.scratch(self._settings)) / "work")
            with self._lock:
                if self._idle and self._idle[-1][0] != key:
                    self._discard()
                if not self._is_closed:
                    self._idle.append((key, layout, kept, held.pop_all()))

    def _discard(self) -> None:
        while self._idle:
            self._idle.pop()[3].close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._discard()

"""A project's files, kept on disk: at the limit, a few copies of them would fill a server's memory."""

import threading
import weakref
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from tempfile import SpooledTemporaryFile

from bisector.repro.selection import LeftOutPath

_IN_MEMORY_BYTES = 10**6


class Files(Mapping[str, bytes]):
    def __init__(self, left_out: Iterable[LeftOutPath] = ()) -> None:
        self.left_out = tuple(left_out)
        self._store = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._spans: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, self._store.close)

    def add(self, path: str, content: bytes) -> None:
        with self._lock:
            self._spans[path] = self._store.seek(0, 2), len(content)
            self._store.write(content)

    def __getitem__(self, path: str) -> bytes:
        start, size = self._spans[path]
        with self._lock:
            self._store.seek(start)
            return self._store.read(size)

    def __contains__(self, path: object) -> bool:
        return path in self._spans

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)


def without_top_folder(files: Mapping[str, bytes]) -> Files:
    inside = Files()
    for path in files:
        inside.add(path.partition("/")[2], files[path])
    return inside


def merged(files: Mapping[str, bytes], more: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """A view, in which `more` wins."""
    return ChainMap(more, files)  # type: ignore[arg-type]

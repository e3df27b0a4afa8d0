"""The part of the probe that tells which lines the repro's own code printed, and which are the text of warnings.

Each process reports whole lines, so those of two ranks that print at once stay apart.
"""

import _thread
import os
import sys

MYPY = False
if MYPY:
    from types import FrameType
    from typing import Any, Callable, Optional

MOST_LINES_A_PLACE = 1000
_MOST_HELD = 4000
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_VERSION_INFO = repr(sys.version_info)
# These print what they are told to; any other package speaks for itself.
_PRINTERS = ("absl", "click", "icecream", "loguru", "rich", "termcolor", "tqdm")
_OWN, _PASSES_ON, _WARNING, _LIBRARY = range(4)


def _wraps_the_stream(frame: "FrameType", text: str) -> bool:
    """Trackers put a `write` of their own before the stream's, to copy the output. It was handed this very text."""
    code = frame.f_code
    return "write" in code.co_name and any(frame.f_locals.get(name) is text for name in code.co_varnames[:2])


class Printing:
    def __init__(self, send: "Callable[[str], None]", own_path: "Callable[[str], str]", is_root: bool) -> None:
        self._send, self._own_path = send, own_path
        self._main = (os.getpid(), _thread.get_ident()) if is_root else None
        self._kinds: "dict[str, int]" = {}
        self._unfinished: "dict[tuple[int, int], tuple[str, int, str]]" = {}
        self._flushes: "list[Callable[[], None]]" = []
        self._counts: "dict[tuple[str, int], int]" = {}
        self._checksums: "dict[tuple[str, int], int]" = {}

    def watch(self, stream: "Any", before: "Callable[[str], None]") -> None:
        """`print` writes a line in pieces. They are held until its end, or those of two threads or ranks would mix."""
        write, flush = stream.write, stream.flush
        held: "dict[int, str]" = {}

        def write_whole_lines(text: "Any") -> "Any":
            if not isinstance(text, str) or stream.closed:
                return write(text)
            try:
                before(text)
                self._written(id(stream), text, sys._getframe(1))
            except Exception:
                pass
            thread = _thread.get_ident()
            whole = held.pop(thread, "") + text
            if "\n" in text or "\r" in text or len(whole) > _MOST_HELD:
                write(whole)
            elif whole:
                held[thread] = whole
            return len(text)

        def flush_own() -> None:
            if _thread.get_ident() in held:
                write(held.pop(_thread.get_ident()))
            flush()

        def flush_all() -> None:
            while held:
                write(held.popitem()[1])

        stream.write, stream.flush = write_whole_lines, flush_own
        self._flushes.append(flush_all)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=held.clear)

    def _kind(self, filename: str) -> int:
        _, installed, path = filename.partition("/site-packages/")
        if self._own_path(filename):
            return _OWN
        if installed:
            return _PASSES_ON if path.partition("/")[0] in _PRINTERS else _LIBRARY
        if filename.endswith("warnings.py"):
            return _WARNING
        if "/unittest/" in filename or filename.endswith("/traceback.py"):
            return _LIBRARY
        return _PASSES_ON if filename.startswith((_STANDARD_LIBRARY, "<")) else _LIBRARY

    def _written(self, stream: int, text: str, frame: "Optional[FrameType]") -> None:
        while frame is not None:
            filename = frame.f_code.co_filename
            if filename not in self._kinds:
                self._kinds[filename] = self._kind(filename)
            if self._kinds[filename] == _OWN:
                return self._own_text((stream, _thread.get_ident()), self._own_path(filename), frame.f_lineno, text)
            if self._kinds[filename] == _WARNING:
                for line in text.splitlines()[:50]:
                    self._send("warning\t" + line)
            if self._kinds[filename] != _PASSES_ON and not _wraps_the_stream(frame, text):
                return None
            frame = frame.f_back

    def _own_text(self, writer: "tuple[int, int]", path: str, number: int, text: str) -> None:
        # Each release may get another Python.
        text = text.replace(sys.version, "<version>").replace(_VERSION_INFO, "<version>")
        *lines, rest = (self._unfinished.pop(writer, (path, number, ""))[2] + text).split("\n")
        if rest:
            self._unfinished[writer] = path, number, rest.rpartition("\r")[2][-2000:]
        for line in lines:
            self._own_line(path, number, line.rstrip("\r").rpartition("\r")[2])

    def _own_line(self, path: str, number: int, line: str) -> None:
        place = path, number
        self._counts[place] = self._counts.get(place, 0) + 1
        if self._counts[place] <= MOST_LINES_A_PLACE:
            in_order = self._main == (os.getpid(), _thread.get_ident())
            self._send(f"printed\t{path}\t{number}\t{in_order:d}\t{line}")
        else:
            # The seed of hash() is the trial's.
            self._checksums[place] = hash((self._checksums.get(place, 0), line))

    def finish(self) -> None:
        for path, number, rest in list(self._unfinished.values()):
            self._own_line(path, number, rest)
        for (path, number), checksum in self._checksums.items():
            self._send(f"unread\t{path}\t{number}\t{self._counts[path, number] - MOST_LINES_A_PLACE}\t{checksum}")

    def write_held(self) -> None:
        for flush in self._flushes:
            flush()

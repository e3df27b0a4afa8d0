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
_SHORTEST_VERSION = min(len(sys.version), len(_VERSION_INFO))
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
        self._kinds: "dict[str, tuple[int, str]]" = {}
        self._unfinished: "dict[tuple[int, int], tuple[tuple[str, int], str]]" = {}
        self._flushes: "list[Callable[[], None]]" = []
        self._counts: "dict[tuple[str, int], int]" = {}
        self._checksums: "dict[tuple[str, int], int]" = {}

    def watch(self, stream: "Any", before: "Optional[Callable[[str], None]]") -> None:
        """`print` writes a line in pieces. They are held until its end, or those of two threads or ranks would mix."""
        write, flush, identity = stream.write, stream.flush, id(stream)
        held: "dict[int, str]" = {}

        def write_whole_lines(text: "Any") -> "Any":
            if not isinstance(text, str) or stream.closed:
                return write(text)
            thread = _thread.get_ident()
            try:
                if before:
                    before(text)
                self._written((identity, thread), text, sys._getframe(1))
            except Exception:
                pass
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

    def _written(self, writer: "tuple[int, int]", text: str, frame: "Optional[FrameType]") -> None:
        while frame is not None:
            filename = frame.f_code.co_filename
            if filename not in self._kinds:
                self._kinds[filename] = self._kind(filename), self._own_path(filename)
            kind, path = self._kinds[filename]
            if kind == _OWN:
                return self._own_text(writer, (path, frame.f_lineno), text)
            if kind == _WARNING:
                for line in text.splitlines()[:50]:
                    self._send("warning\t" + line)
            if kind != _PASSES_ON and not _wraps_the_stream(frame, text):
                return None
            frame = frame.f_back

    def _own_text(self, writer: "tuple[int, int]", place: "tuple[str, int]", text: str) -> None:
        # Each release may get another Python.
        if len(text) >= _SHORTEST_VERSION:
            text = text.replace(sys.version, "<version>").replace(_VERSION_INFO, "<version>")
        if writer in self._unfinished:
            text = self._unfinished.pop(writer)[1] + text
        lines, is_ended, rest = text.rpartition("\n")
        if rest:
            self._unfinished[writer] = place, rest.rpartition("\r")[2][-2000:]
        if not is_ended:
            return
        if self._counts.get(place, 0) >= MOST_LINES_A_PLACE and "\r" not in lines:
            self._count(place, lines)
        else:
            for line in lines.split("\n"):
                self._own_line(place, line.rstrip("\r").rpartition("\r")[2])

    def _own_line(self, place: "tuple[str, int]", line: str) -> None:
        if self._counts.setdefault(place, 0) < MOST_LINES_A_PLACE:
            self._counts[place] += 1
            in_order = self._main == (os.getpid(), _thread.get_ident())
            self._send(f"printed\t{place[0]}\t{place[1]}\t{in_order:d}\t{line}")
        else:
            self._count(place, line)

    def _count(self, place: "tuple[str, int]", lines: str) -> None:
        self._counts[place] += lines.count("\n") + 1
        # The seed of hash() is the trial's.
        self._checksums[place] = hash((self._checksums.get(place, 0), lines))

    def finish(self) -> None:
        for place, rest in list(self._unfinished.values()):
            self._own_line(place, rest)
        for (path, number), checksum in self._checksums.items():
            self._send(f"unread\t{path}\t{number}\t{self._counts[path, number] - MOST_LINES_A_PLACE}\t{checksum}")

    def write_held(self) -> None:
        for flush in self._flushes:
            flush()

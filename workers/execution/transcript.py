"""What a trial printed, reduced as it comes to the lines that can be compared between runs."""

import hashlib
import re
import time
from collections import Counter, deque
from collections.abc import Mapping
from datetime import datetime

import regex

from bisector.metrics import masks, text
from bisector.metrics.names import better_by_name
from bisector.metrics.tables import Tables, without_numbers
from bisector.metrics.text import Reading
from bisector.trial import LeftOut, Output
from workers.execution.task import UntestableError
from workers.probe.bisector_printing import MOST_LINES_A_PLACE as MOST_LINES_TOLD

_MOST_LINES = 600
_MOST_LINES_A_PLACE = 200
_MOST_LIBRARY_LINES = 100
_MOST_WARNINGS = 50
# A release may add its news at the end of a long one.
_LONGEST_WARNING = 600
_MOST_NAMES = 10_000
_LINE_LENGTH = 1000
_PATTERN_SECONDS = 2
_WARNING = re.compile(r"(?:^|:\d+: )(\w*Warning: .*)")


class Transcript:
    def __init__(self, patterns: Mapping[str, str | None], wanted: str | None) -> None:
        """`patterns` are those of `bad_if` and `good_if`, and `wanted` is the metric that was asked for."""
        self._wanted, self._tables, self._started = wanted, Tables(), time.monotonic()
        # Those that have not matched yet.
        self._patterns = {name: regex.compile(pattern) for name, pattern in patterns.items() if pattern}
        self._matches: dict[str, str] = {}
        # By place: the lines of the main thread in order, and those of other threads and processes in none.
        self._own: dict[str, tuple[list[str], list[str]]] = {}
        self._count = self._dropped = self._dropped_sum = 0
        self._overflowing: set[str] = set()
        self._library: list[str] = []
        self._said_by_repro: Counter[str] = Counter()
        self._warnings: dict[str, None] = {}
        self._last: deque[str] = deque(maxlen=6)
        self.warning_lines: set[str] = set()
        self._own_metrics: set[tuple[str, str]] = set()
        self._told: Counter[str] = Counter()
        # False once some of the repro's own lines may arrive untold, or mixed with those of another process.
        self._knows_each_line = True

    def masked(self, line: str) -> str:
        return masks.masked(masks.without_the_clock(line, datetime.now(), time.monotonic() - self._started))

    def is_own(self, line: str, reading: Reading) -> bool:
        """Whether the repro's own code printed it. It has to be asked before `line`."""
        if not self._knows_each_line and (reading.name.partition("@")[0], reading.label) in self._own_metrics:
            return True
        return self._said_by_repro.get(line, 0) > 0

    def needs_each_line(self, lines: bytes, stderr: bool) -> bool:
        """Of lines that hold no number. If not, only the last few matter."""
        has_room = not stderr and len(self._library) < _MOST_LIBRARY_LINES
        return has_room or bool(self._patterns) or b"Warning" in lines

    def line(self, line: str, stderr: bool, is_row: bool) -> None:
        """Any line of the output, without colour. The curves speak for a row of a table."""
        if self._patterns:
            self._match(line)
        if not line.strip():
            return
        self._last.append(line[:200])
        if "Warning: " in line and len(self._warnings) < _MOST_WARNINGS and (warning := _WARNING.search(line)):
            self._warnings[self.masked(warning[1][:_LONGEST_WARNING])] = None
        elif self._said_by_repro.get(line):
            self._said_by_repro[line] -= 1
        elif not (stderr or is_row) and len(self._library) < _MOST_LIBRARY_LINES and not text.is_progress_bar(line):
            self._library.append(self.masked(text.without_metrics(line[:_LINE_LENGTH])))

    def _match(self, line: str) -> None:
        for name, pattern in list(self._patterns.items()):
            try:
                if pattern.search(line, timeout=_PATTERN_SECONDS, concurrent=True):
                    self._matches[name] = line.strip()[:_LINE_LENGTH]
                    del self._patterns[name]
            except TimeoutError:
                raise UntestableError(f"{name} takes over {_PATTERN_SECONDS} s on one line; simplify it") from None

    def own_line(self, place: str, line: str, in_order: bool) -> None:
        """A line that the repro's own code printed. It is told before the output itself arrives."""
        line = text.plain(line)
        if has_room := len(self._said_by_repro) < _MOST_NAMES:
            self._said_by_repro[line] += 1
            self._told[place] += 1
        self._knows_each_line &= has_room and in_order and self._told[place] < MOST_LINES_TOLD
        if not line.strip() or text.is_progress_bar(line):
            return
        row = self._tables.row(line)
        # Any other table, such as a data frame, is compared as text too: its types and its order are results.
        is_of_quality = any(better_by_name(reading.name) for reading in row)
        bare = without_numbers(line) if is_of_quality else line if row else text.without_metrics(line)
        shown, kept = self.masked(bare), self._own.setdefault(place, ([], []))[not in_order]
        readings = row or text.read_line(line, self._wanted) or self._tables.nameless_row(shown)
        for reading in readings if len(self._own_metrics) < _MOST_NAMES else ():
            self._own_metrics.add((reading.name.partition("@")[0], reading.label))
        if bare != line and shown in kept:
            return
        if len(kept) < _MOST_LINES_A_PLACE and (self._count < _MOST_LINES or len(kept) < 3):
            self._count += 1
            kept.append(shown[:_LINE_LENGTH])
            shown = shown[_LINE_LENGTH:]
        if shown:
            # A sum, since lines of several processes come in any order.
            self._dropped += 1
            self._overflowing.add(place)
            self._dropped_sum += int.from_bytes(hashlib.blake2b(shown.encode(), digest_size=8).digest())

    def unread(self, place: str, count: int, checksum: int) -> None:
        """Lines that the probe only counted. Where all the others were metrics, the curves have these too."""
        if place in self._overflowing:
            self._dropped, self._dropped_sum = self._dropped + count, self._dropped_sum + checksum

    def left_out(self) -> list[LeftOut]:
        what = f"{self._dropped:,} printed lines beyond the limits on output"
        return [LeftOut("lines", what, f"{self._dropped_sum:x}")] if self._dropped else []

    def output(self) -> Output:
        own = {place: (*ordered, *sorted(others)) for place, (ordered, others) in self._own.items()}
        return Output(
            own,
            tuple(dict.fromkeys(self._library)),
            tuple(self._warnings),
            self._matches.get("bad_if"),
            self._matches.get("good_if"),
            tuple(self._last),
        )

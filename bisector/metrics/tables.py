"""Printed tables as series. A header names its columns, whatever the separator. Without one, the position does."""

import re
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from bisector.metrics import lines
from bisector.metrics.names import better_by_name, is_metric, is_step, seconds_in
from bisector.metrics.text import Reading
from bisector.spec import metric_name

_SEPARATOR = re.compile(r"[|│┃║\t,;]| {2,}")
_BARS = re.compile(r"[|│┃║]")
_WIDE_CELL = re.compile(r"[^|│┃║\t,;\s]+(?: [^|│┃║\t,;\s]+)*")
_NARROW_CELL = re.compile(r"[^|│┃║\t,;\s]+")
# A number, then perhaps a total (3/10), a unit, or a mark for the best so far.
_NUMERIC = re.compile(r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf))(/\d+)?(%|[a-z]{1,2})?[*+]?", re.I)
_FILLER = re.compile(r"[\W_]*|<\w+>|[\d:]+|none|n/?a", re.I)
_NAME = re.compile(r"[#\w][\w ./@%()^\[\]-]{0,60}")
_ONLY_LABELS = re.compile(r"[^\W\d][\w ./@()^-]{0,60}")
_MOST_COLUMNS, _WIDEST = 40, 600
# A header is among the last so many lines that come before a number.
FURTHEST_HEADER = 100
# Lines without a header are a table once there are so many with the same words.
_FEWEST_ROWS = 5
_MOST_WORDINGS, _MOST_NAMELESS_COLUMNS = 50, 8


class _Cell(NamedTuple):
    text: str
    start: int
    end: int


def _cells(line: str, pattern: re.Pattern[str]) -> list[_Cell]:
    return [_Cell(found[0], *found.span()) for found in pattern.finditer(line)]


def _row(line: str) -> list[_Cell] | None:
    """The cells of a line that has numbers, and words only where a table has its labels."""
    cells: list[_Cell] = []
    is_separated = _SEPARATOR.search(line.strip())
    for wide in _cells(line, _WIDE_CELL):
        if " " not in wide.text or (is_separated and not _NUMERIC.fullmatch(wide.text.partition(" ")[0])):
            cells.append(wide)
        else:
            parts = _cells(wide.text, _NARROW_CELL)
            cells += [_Cell(part.text, wide.start + part.start, wide.start + part.end) for part in parts]
    words = [cell.text for cell in cells if not _NUMERIC.fullmatch(cell.text) and not _FILLER.fullmatch(cell.text)]
    has_numbers = any(_NUMERIC.fullmatch(cell.text) for cell in cells)
    is_row = has_numbers and 1 < len(cells) <= _MOST_COLUMNS and all(map(_ONLY_LABELS.fullmatch, words))
    return cells if is_row else None


@lru_cache(maxsize=256)
def _header(line: str) -> list[list[_Cell]]:
    """The ways to read a line as a header: names may hold single spaces, or be separated by them."""
    is_separated = bool(_SEPARATOR.search(line.rstrip()))
    # Single spaces also separate the words of a sentence, so there it takes a known name.
    words = line.lower().split()
    if not is_separated and (len(words) < 2 or not any(map(_is_known, filter(str.isidentifier, words)))):
        return []
    wide, narrow = _cells(line, _WIDE_CELL), _cells(line, _NARROW_CELL)
    names = [cell.text for cell in wide]
    # `step 1 loss 0.5` has a name for each of its numbers, and heads nothing.
    has_numbers = any(map(_NUMERIC.fullmatch, names if is_separated else words))
    if not names or not all(map(_NAME.fullmatch, names)) or has_numbers or words[-1][-1] == ".":
        return []
    return [wide, narrow] if is_separated else [narrow]


@lru_cache(maxsize=4096)
def _is_known(name: str) -> bool:
    return is_step(name) or bool(better_by_name(name))


def _named(row: list[_Cell], header: list[list[_Cell]]) -> list[tuple[str, _Cell]] | None:
    """Each cell with the name of its column. An index in front has none."""
    # A mark such as `+` for a checkpoint is in some rows only.
    for cells in (row, [cell for cell in row if not _FILLER.fullmatch(cell.text) or cell.text.isdigit()]):
        for names in header:
            has_index = len(cells) == len(names) + 1 and cells[0].end <= names[0].start
            if len(cells) == len(names) or has_index:
                return list(zip([""] * has_index + [name.text for name in names], cells, strict=True))
    # Some cells are empty, so the others are known by where they stand.
    columns = [[name.text for name in header[0] if name.start < cell.end and cell.start < name.end] for cell in row]
    is_aligned = all(len(above) == 1 for above in columns[1:]) and len(row) <= len(header[0])
    if len(header) < 2 or not is_aligned or len({above[0] for above in columns if above}) < len(row) - 1:
        return None
    return [(above[0] if above else "", cell) for above, cell in zip(columns, row, strict=True)]


def without_numbers(row: str) -> str:
    return " ".join(lines.ANY_NUMBER if _NUMERIC.fullmatch(cell) else cell for cell in _NARROW_CELL.findall(row))


def _reading(name: str, text: str, step: int | None = None, label: str = "") -> Reading:
    found = _NUMERIC.fullmatch(text)
    assert found
    return Reading(name, float(found[1]), step, label, last_digit=lines.last_digit(found[1]), percent=found[3] == "%")


@dataclass
class _Nameless:
    """The lines of one wording. `columns` are those of their tokens that hold decimals, once that is known."""

    rows: list[tuple[str, ...]] = field(default_factory=list)
    columns: dict[int, str] | None = None
    counter: int | None = None


class Tables:
    """Reads the lines of one stream in order."""

    def __init__(self) -> None:
        self._header: list[list[_Cell]] = []
        # The latest lines since the last row that may be the header of another table.
        self._candidates: deque[list[list[_Cell]]] = deque(maxlen=3)
        self._unread: deque[str] = deque(maxlen=FURTHEST_HEADER)
        self._nameless: dict[tuple[str, ...], _Nameless] = {}

    def other_line(self, line: str) -> None:
        """One that is no row, and so may be a header."""
        self._unread.append(line)

    def _look_for_headers(self) -> None:
        self._candidates += (header for line in self._unread if len(line) <= _WIDEST and (header := _header(line)))
        self._unread.clear()

    def row(self, line: str) -> list[Reading]:
        """What the line gives as a row under a header, or as a name and its value."""
        if "=" in line or ": " in line or len(line) > _WIDEST:
            return []
        self._look_for_headers()
        if not (self._header or self._candidates or _SEPARATOR.search(line)) or (row := _row(line)) is None:
            self.other_line(line)
            return []
        for candidate in self._candidates:
            # Between the rows of a table, a sentence is no header.
            is_sentence = len(candidate) == 1 and self._header and _named(row, self._header)
            if not is_sentence and _named(row, candidate):
                self._header = candidate
        self._candidates.clear()
        named = _named(row, self._header) if self._header else None
        if named and (readings := self._readings(named)):
            return readings
        name, is_pair = metric_name(row[0].text), len(row) == 2 and not _NUMERIC.fullmatch(row[0].text)
        # Spaces alone also stand between a script's words and any value, so there it takes a known name.
        is_known = is_metric(name) if _BARS.search(line) else _SEPARATOR.search(line.strip()) and better_by_name(name)
        return [_reading(name, row[1].text)] if is_pair and is_known and not _FILLER.fullmatch(name) else []

    def _readings(self, named: list[tuple[str, _Cell]]) -> list[Reading]:
        cells = [(metric_name(name), cell.text) for name, cell in named]
        numeric = [(name, text) for name, text in cells if _NUMERIC.fullmatch(text)]
        words = (text for _, text in cells if not _NUMERIC.fullmatch(text) and not _FILLER.fullmatch(text))
        label = metric_name(" ".join(words))[:60]
        counters = [text.partition("/")[0] for name, text in numeric if name in ("", "#") or is_step(name)]
        step = int(counters[-1][:15]) if counters and counters[-1].isdigit() else None
        numeric = [(name, text) for name, text in numeric if name not in ("", "#") and is_metric(name)]
        # The rows may be the metrics, and the columns what they were measured on.
        if better_by_name(label) and not any(better_by_name(name) for name, _ in numeric):
            return [_reading(label, text, step, name if len(numeric) > 1 else "") for name, text in numeric]
        return [_reading(name, text, step, label) for name, text in numeric]

    def nameless_row(self, line: str) -> list[Reading]:
        """What a line gives that has no name for its numbers: nothing at first, and then also the earlier lines'."""
        wording, tokens = lines.skeleton(line), lines.tokens(line)
        if not 0 < wording.count(lines.ANY_NUMBER) <= _MOST_NAMELESS_COLUMNS or _is_an_array(wording):
            return []
        if wording not in self._nameless and len(self._nameless) >= _MOST_WORDINGS:
            del self._nameless[min(self._nameless, key=lambda one: self._nameless[one].columns is not None)]
        table = self._nameless.setdefault(wording, _Nameless())
        table.rows.append(tokens)
        if table.columns is None:
            if len(table.rows) < _FEWEST_ROWS:
                return []
            columns, table.counter = _columns(wording, table.rows)
            # Two wordings may have the same first words.
            taken = {name for other in self._nameless.values() for name in (other.columns or {}).values()}
            prefixes = ("", *(f"table_{number}/" for number in range(2, _MOST_WORDINGS + 2)))
            prefix = next(one for one in prefixes if taken.isdisjoint(one + name for name in columns.values()))
            table.columns = {index: prefix + name for index, name in columns.items()}
        rows, table.rows = table.rows, []
        return [
            _reading(name, row[index], _step(row, table.counter))
            for row in rows
            for index, name in table.columns.items()
            if _NUMERIC.fullmatch(row[index])
        ]


def _step(row: tuple[str, ...], counter: int | None) -> int | None:
    return int(row[counter][:15]) if counter is not None and row[counter].isdigit() else None


@lru_cache(maxsize=256)
def _is_an_array(wording: tuple[str, ...]) -> bool:
    """As `[0.1, 0.2]` is and `[3] 0.2` or `tensor(0.2)` is not. The rows of a matrix are no steps."""
    inside = re.findall(r"\[([^\[\]]*)(?:\]|$)|^([^\[]*)\]", "".join(wording))
    return any(re.fullmatch(r"#(,?#)+,?", "".join(parts)) for parts in inside)


def _columns(wording: tuple[str, ...], rows: list[tuple[str, ...]]) -> tuple[dict[int, str], int | None]:
    """The names of the columns of decimals, and the column that counts the steps."""
    places = [index for index, token in enumerate(wording) if token == lines.ANY_NUMBER]
    places = [index for index in places if all(lines.is_number(row[index]) for row in rows)]
    whole = [index for index in places if all(lines.is_integer(row[index]) for row in rows)]
    counter = next((index for index in whole[::-1] if len({row[index] for row in rows}) == len(rows)), None)
    if counter is not None and (steps := [int(row[counter]) for row in rows]) != sorted(steps):
        counter = None
    decimals = [index for index in places if index not in whole and not seconds_in((*wording, "")[index + 1])]
    # With several numbers, a word such as `loss` may be about any of them.
    words = [word for word in wording if word.isidentifier() and (len(decimals) == 1 or not better_by_name(word))]
    prefix = metric_name(" ".join(words[:4]))[:60]
    names = {index: f"column_{places.index(index) + 1}_of_{len(places)}" for index in decimals}
    return {index: f"{prefix}/{name}" if prefix else name for index, name in names.items()}, counter

"""Slots: the places in printed lines that hold what is no result, such as a time or a run's id.

A slot is a token's position in a wording. It is found in two runs, and then masked in every run of every candidate.
"""

import difflib
import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from bisector.metrics import lines
from bisector.metrics.names import is_cost, seconds_in
from bisector.metrics.values import Lines

Wording = tuple[str, ...]
VARIES, TIME, VERSION = "<varies>", "<time>", "<version>"
# A number with so many digits does not repeat by chance, as a clock's `0.02` does.
FINE_DIGITS = 3
# The share of a wording's other tokens that a line must have to count as that wording.
_ALIKE = 0.7


@dataclass(frozen=True)
class Slot:
    """`spared` are the lines in which it held a fine number that did repeat. `samples` are the two runs' tokens."""

    wording: Wording
    index: int
    mask: str
    spared: frozenset[int] = frozenset()
    samples: tuple[tuple[str, str], ...] = ()


def _aligned(one: Wording | Lines, other: Wording | Lines) -> Iterator[tuple[range, range]]:
    """Stretches that correspond: single items where they pair off, and else whole stretches."""
    in_place = len(one) == len(other) and 2 * sum(map(operator.eq, one, other)) >= len(one)
    opcodes = (
        [("equal", 0, len(one), 0, len(one))]
        if in_place
        else difflib.SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    )
    for _, a, a_end, b, b_end in opcodes:
        if a_end - a == b_end - b:
            yield from ((range(a + n, a + n + 1), range(b + n, b + n + 1)) for n in range(a_end - a))
        else:
            yield range(a, a_end), range(b, b_end)


def _token_pairs(one: Lines, other: Lines) -> Iterator[tuple[int, int, str, str]]:
    """(line, index, token) of each token of `one`, and what stands there in `other`."""
    rows = [(n, n) for n in range(len(one))]
    if len(one) != len(other):
        a, b = (tuple(" ".join(lines.skeleton(line)) for line in side) for side in (one, other))
        rows = [(n[0], m[0]) for n, m in _aligned(a, b) if len(n) == len(m)]
    for n, m in rows:
        own, theirs = lines.tokens(one[n]), lines.tokens(other[m])
        for here, there in _aligned(lines.skeleton(one[n]), lines.skeleton(other[m])):
            yield from ((n, index, own[index], " ".join(theirs[there.start : there.stop])) for index in here)


@lru_cache(maxsize=1024)
def that_vary(first: Lines, second: Lines) -> tuple[Slot, ...]:
    """Between two runs of one candidate at one seed. A whole column varies if one of its rows does."""
    columns: defaultdict[tuple[Wording, int], dict[int, tuple[str, str]]] = defaultdict(dict)
    for line, index, token, other in _token_pairs(first, second) if first != second else ():
        columns[lines.skeleton(first[line]), index][line] = token, other
    found = []
    for (wording, index), rows in columns.items():
        if not all(lines.same_token(*pair) for pair in rows.values()):
            repeated = (line for line, (a, b) in rows.items() if a == b and lines.significant_digits(a) > FINE_DIGITS)
            found.append(Slot(wording, index, VARIES, frozenset(repeated), tuple(rows.values())))
    return tuple(found)


@lru_cache(maxsize=1024)
def of_versions(good: Lines, bad: Lines, versions: frozenset[tuple[str, str]]) -> tuple[Slot, ...]:
    """Where each end prints its own version of a package, which may look like any decimal."""
    as_printed = {tuple(VERSION if version.count(".") > 1 else version for version in pair) for pair in versions}
    found = [
        Slot(lines.skeleton(one[line]), index, VERSION)
        for one, other, order in ((good, bad, 1), (bad, good, -1))
        for line, index, token, theirs in _token_pairs(one, other)
        if token == VERSION or (token != theirs and (token, theirs)[::order] in as_printed)
    ]
    return tuple(dict.fromkeys(found))


def _seconds(tokens: tuple[str, ...], index: int) -> float | None:
    """The least time that a number stands for, if it has a time's unit or name."""
    unit, after = (*tokens[index + 1 : index + 3], "", "")[:2]
    name = next((token for token in tokens[max(0, index - 2) : index][::-1] if token not in (":", "=")), "")
    # In `max 0.9 min 0.1`, the word belongs to the next number.
    is_a_label = unit == "min" and (lines.is_number(after) or after in (":", "="))
    scale = (None if is_a_label else seconds_in(unit)) or (1 if is_cost(name) else None)
    return scale and scale * (abs(float(tokens[index])) - (lines.last_digit(tokens[index]) or 1) / 2)


@lru_cache(maxsize=1024)
def of_durations(*runs: tuple[Lines, float]) -> tuple[Slot, ...]:
    """Times that fit in the seconds that each run took. A clock can read the same in two quick runs."""
    fits: dict[tuple[Wording, int], bool] = {}
    for shown, seconds_run in runs:
        for line in shown:
            tokens = lines.tokens(line)
            for index in (index for index, token in enumerate(tokens) if lines.is_number(token)):
                if (seconds := _seconds(tokens, index)) is not None:
                    key = lines.skeleton(line), index
                    fits[key] = fits.get(key, True) and seconds <= seconds_run
    return tuple(Slot(wording, index, TIME) for (wording, index), fit in fits.items() if fit)


class Masking:
    """The slots of one place. `known` are the lines that they were found among."""

    def __init__(self, slots: tuple[Slot, ...], known: Lines) -> None:
        self._slots: defaultdict[Wording, dict[int, Slot]] = defaultdict(dict)
        for slot in slots:
            self._slots[slot.wording].setdefault(slot.index, slot)
        self._found: dict[Wording, list[tuple[range, Slot]]] = {lines.skeleton(line): [] for line in known}
        self._found |= {wording: self._located(wording, wording)[1] for wording in self._slots}
        self._masked: dict[Lines, tuple[Lines, dict[Slot, list[float]]]] = {}

    def _located(self, template: Wording, wording: Wording) -> tuple[float, list[tuple[range, Slot]]]:
        """How alike a wording is to one with slots, and where it has those."""
        slots, found, same = self._slots[template], list[tuple[range, Slot]](), 0
        for here, there in _aligned(template, wording):
            if not (here and there and all(index in slots for index in here)):
                same += len(here) == len(there) == 1 and template[here[0]] == wording[there[0]]
            # An id may have any number of tokens, so those in a row are one.
            elif found and found[-1][0].stop == there.start and not _are_numbers(template, here[0]):
                found[-1] = range(found[-1][0].start, there.stop), found[-1][1]
            else:
                found.append((there, slots[here[0]]))
        others = len(template) - len(slots)
        return same / others if others else float(len(found) == 1 and len(found[0][0]) == len(wording)), found

    def _in(self, wording: Wording) -> list[tuple[range, Slot]]:
        if wording not in self._found:
            alike, found = max((self._located(one, wording) for one in self._slots), key=lambda entry: entry[0])
            self._found[wording] = found if alike >= _ALIKE else []
        return self._found[wording]

    def applied(self, shown: Lines) -> tuple[Lines, dict[Slot, list[float]]]:
        """The lines with their slots masked, and the numbers that stood in each."""
        if shown not in self._masked:
            masked, numbers = [], defaultdict[Slot, list[float]](list)
            for number, line in enumerate(shown):
                found = [entry for entry in self._in(lines.skeleton(line)) if number not in entry[1].spared]
                spans = lines.spans(line) if found else []
                for there, slot in reversed(found):
                    start, end = spans[there[0]][0], spans[there[-1]][1]
                    if lines.is_number(line[start:end]):
                        numbers[slot].append(float(line[start:end]))
                    line = line[:start] + slot.mask + line[end:]
                # A line of metrics is kept once for each wording, and the slot was all that told these apart.
                if not (found and lines.ANY_NUMBER in line and line in masked):
                    masked.append(line)
            self._masked[shown] = tuple(masked), numbers
        return self._masked[shown]


def _are_numbers(wording: Wording, index: int) -> bool:
    return wording[index - 1] == wording[index] == lines.ANY_NUMBER


@lru_cache(maxsize=256)
def masking(slots: tuple[Slot, ...], known: Lines) -> Masking:
    return Masking(slots, known)

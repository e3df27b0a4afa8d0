"""Fields of printed lines that hold no result, such as a time, a run's id or a version.

A skeleton is a line's tokens with its numbers blanked, and a field is one position in a skeleton. Fields are found by
comparing two runs, and then masked in every run of every version.
"""

import difflib
import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from bisector import tuning
from bisector.metrics import lines
from bisector.metrics.names import is_cost, seconds_in
from bisector.metrics.values import Lines

Skeleton = tuple[str, ...]
VARIES, TIME, VERSION = "<varies>", "<time>", "<version>"


@dataclass(frozen=True)
class Field:
    skeleton: Skeleton
    index: int
    mask: str
    # The lines in which it held a long number that did repeat, and which are therefore not masked.
    spared: frozenset[int] = frozenset()
    # What the two runs printed in it, line by line.
    samples: tuple[tuple[str, str], ...] = ()


def _aligned(one: Skeleton | Lines, other: Skeleton | Lines) -> Iterator[tuple[range, range]]:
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
def varying_fields(first: Lines, second: Lines) -> tuple[Field, ...]:
    """Between two runs of one version at one seed. A whole column varies if one of its rows does."""
    columns: defaultdict[tuple[Skeleton, int], dict[int, tuple[str, str]]] = defaultdict(dict)
    for line, index, token, other in _token_pairs(first, second) if first != second else ():
        columns[lines.skeleton(first[line]), index][line] = token, other
    found = []
    for (skeleton, index), rows in columns.items():
        if not all(lines.same_token(*pair) for pair in rows.values()):
            repeated = (
                line for line, (a, b) in rows.items() if a == b and lines.significant_digits(a) > tuning.FINE_DIGITS
            )
            found.append(Field(skeleton, index, VARIES, frozenset(repeated), tuple(rows.values())))
    return tuple(found)


@lru_cache(maxsize=1024)
def version_fields(good: Lines, bad: Lines, versions: frozenset[tuple[str, str]]) -> tuple[Field, ...]:
    """Where each end prints its own version of a package, which may look like any decimal."""
    as_printed = {tuple(VERSION if version.count(".") > 1 else version for version in pair) for pair in versions}
    found = [
        Field(lines.skeleton(one[line]), index, VERSION)
        for one, other, order in ((good, bad, 1), (bad, good, -1))
        for line, index, token, theirs in _token_pairs(one, other)
        if token == VERSION or (token != theirs and (token, theirs)[::order] in as_printed)
    ]
    return tuple(dict.fromkeys(found))


def _seconds(tokens: tuple[str, ...], index: int) -> float | None:
    """The least time that a number stands for, if it has a time's unit or name."""
    unit, after = (tokens[n] if n < len(tokens) else "" for n in (index + 1, index + 2))
    name = next((token for token in tokens[max(0, index - 2) : index][::-1] if token not in (":", "=")), "")
    # In `max 0.9 min 0.1`, the word belongs to the next number.
    is_a_label = unit == "min" and (lines.is_number(after) or after in (":", "="))
    scale = (None if is_a_label else seconds_in(unit)) or (1 if is_cost(name) else None)
    return scale and scale * (abs(float(tokens[index])) - (lines.last_digit(tokens[index]) or 1) / 2)


@lru_cache(maxsize=1024)
def duration_fields(*runs: tuple[Lines, float]) -> tuple[Field, ...]:
    """Numbers that look like a duration and fit in the time that each run took. Two quick runs may print the same."""
    fits: dict[tuple[Skeleton, int], bool] = {}
    for shown, seconds_run in runs:
        for line in shown:
            tokens = lines.tokens(line)
            for index in (index for index, token in enumerate(tokens) if lines.is_number(token)):
                if (seconds := _seconds(tokens, index)) is not None:
                    key = lines.skeleton(line), index
                    fits[key] = fits.get(key, True) and seconds <= seconds_run
    return tuple(Field(skeleton, index, TIME) for (skeleton, index), fit in fits.items() if fit)


class Masking:
    """Masks the fields of one print site. `known` are the lines that they were found among."""

    def __init__(self, fields: tuple[Field, ...], known: Lines) -> None:
        self._fields: defaultdict[Skeleton, dict[int, Field]] = defaultdict(dict)
        for field in fields:
            self._fields[field.skeleton].setdefault(field.index, field)
        self._found: dict[Skeleton, list[tuple[range, Field]]] = {lines.skeleton(line): [] for line in known}
        self._found |= {skeleton: self._located(skeleton, skeleton)[1] for skeleton in self._fields}
        self._masked: dict[Lines, tuple[Lines, dict[Field, list[float]]]] = {}

    def _located(self, template: Skeleton, skeleton: Skeleton) -> tuple[float, list[tuple[range, Field]]]:
        """How alike a skeleton is to one with fields, and where it has those."""
        fields, found, same = self._fields[template], list[tuple[range, Field]](), 0
        for here, there in _aligned(template, skeleton):
            if not (here and there and all(index in fields for index in here)):
                same += len(here) == len(there) == 1 and template[here[0]] == skeleton[there[0]]
            # An id may have any number of tokens, so those in a row are one.
            elif found and found[-1][0].stop == there.start and not _are_numbers(template, here[0]):
                found[-1] = range(found[-1][0].start, there.stop), found[-1][1]
            else:
                found.append((there, fields[here[0]]))
        others = len(template) - len(fields)
        return same / others if others else float(len(found) == 1 and len(found[0][0]) == len(skeleton)), found

    def _fields_in(self, skeleton: Skeleton) -> list[tuple[range, Field]]:
        """A skeleton that was not seen before takes the fields of a known one that is much like it."""
        if skeleton not in self._found:
            alike, found = max((self._located(one, skeleton) for one in self._fields), key=lambda entry: entry[0])
            self._found[skeleton] = found if alike >= tuning.SAME_LINE else []
        return self._found[skeleton]

    def applied(self, shown: Lines) -> tuple[Lines, dict[Field, list[float]]]:
        """The lines with their fields masked, and the numbers that stood in each."""
        if shown not in self._masked:
            masked, numbers = [], defaultdict[Field, list[float]](list)
            for number, line in enumerate(shown):
                found = [entry for entry in self._fields_in(lines.skeleton(line)) if number not in entry[1].spared]
                spans = lines.spans(line) if found else []
                for there, field in reversed(found):
                    start, end = spans[there[0]][0], spans[there[-1]][1]
                    if lines.is_number(line[start:end]):
                        numbers[field].append(float(line[start:end]))
                    line = line[:start] + field.mask + line[end:]
                # A line of metrics is kept once for each skeleton, and the field was all that told these apart.
                if not (found and lines.ANY_NUMBER in line and line in masked):
                    masked.append(line)
            self._masked[shown] = tuple(masked), numbers
        return self._masked[shown]


def _are_numbers(skeleton: Skeleton, index: int) -> bool:
    return skeleton[index - 1] == skeleton[index] == lines.ANY_NUMBER


@lru_cache(maxsize=256)
def masking(fields: tuple[Field, ...], known: Lines) -> Masking:
    return Masking(fields, known)

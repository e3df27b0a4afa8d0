"""The values in printed lines, apart from their wording.

A value is a number, a truth value, or a word where a value stands (`mode=train`, `'cat'`, a data frame's cell). Its
label is the last other word before it. Values are matched by label, so a repr that gains a field leaves the others
where they were.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from bisector.metrics import lines
from bisector.metrics.names import better_by_name

Lines = tuple[str, ...]
# A label, and which of its values. The index COUNT stands for how many there are.
Key = tuple[str, int]
COUNT = -1

_CONSTANTS = frozenset({"true", "false", "none", "null"})
# A tensor shows these only when they are not the default, so one that appears is a value that changed.
_OF_A_TENSOR = ("dtype", "device", "requires_grad", "layout")
_TENSOR = re.compile(r"(?i)(tensor|array)\(")
_QUOTES = ("'", '"')
_AFTER_A_NAME = (":", "=", "(", lines.ANY_NUMBER)
# As a data frame prints its rows. Their words are cells, and not wording.
_NUMBERED_ROW = re.compile(r"\s*\d+ {2}")


class Value(NamedTuple):
    token: str
    line: int


def _is_word(token: str) -> bool:
    return (token[0].isalnum() or token[0] == "_") and not lines.is_number(token)


def is_plain(token: str) -> bool:
    """Whether it is a value wherever it stands."""
    return lines.is_number(token) or token.lower() in _CONSTANTS


@lru_cache(maxsize=20_000)
def words(line: str) -> tuple[str, ...]:
    return tuple(token for token in lines.tokens(line) if _is_word(token) and not is_plain(token))


def _stands_as_a_value(tokens: tuple[str, ...], index: int) -> bool:
    before = tokens[index - 1] if index else ""
    after, later = (*tokens[index + 1 : index + 3], "", "")[:2]
    if before in _QUOTES and after == before:
        return later != ":"
    if before in ("=", ":"):
        return after in ("", ",", ")", "}", "]", "|", ";") or (before == "=" and after != "(")
    # A script's own words are the same on every release, so a line's last one differs only if it was filled in.
    is_unit = lines.is_number(before) or before == "/"
    return after in ("", ".", "!") and not later and not is_unit


def _labelled(shown: Lines) -> Iterator[tuple[str, Value]]:
    opening = ""
    for number, line in enumerate(shown):
        tokens, label, is_first = lines.tokens(line), f"after {opening}", True
        # Such a line lists the names of metrics, which are matched by their values.
        names_metrics = any(map(better_by_name, words(line)))
        is_a_row = bool(_NUMBERED_ROW.match(line))
        for index, token in enumerate(tokens):
            if is_plain(token):
                yield label, Value(token, number)
            elif token in ")}":
                # What follows a repr does not belong to its last field.
                label = f"after {opening}"
            elif _is_word(token) and not names_metrics and (is_a_row or _stands_as_a_value(tokens, index)):
                yield label, Value(token, number)
            elif _is_word(token):
                label, opening, is_first = token, token if is_first else opening, False


@lru_cache(maxsize=4096)
def _in_order(shown: Lines) -> tuple[tuple[Key, Value], ...]:
    counts: defaultdict[str, int] = defaultdict(int)
    found = []
    for label, value in _labelled(shown):
        found.append(((label, counts[label]), value))
        counts[label] += 1
    return tuple(found)


def _optional_labels(reference: Lines) -> tuple[str, ...]:
    return _OF_A_TENSOR if any(_TENSOR.search(line) for line in reference) else ()


def _kind(value: Value) -> tuple[bool, bool]:
    return lines.is_number(value.token), is_plain(value.token)


def _labels(shown: Lines) -> set[str]:
    """All words that are not values."""
    return _all_words(shown) - {value.token for _, value in _in_order(shown)}


@lru_cache(maxsize=4096)
def values(shown: Lines, reference: Lines) -> Mapping[Key, Value]:
    """Under the labels of `reference`. Values whose label it lacks are left out, unless they were only relabelled."""
    own, theirs = _in_order(shown), _in_order(reference)
    own_labels, their_labels = ({label for (label, _), _ in side} for side in (own, theirs))
    optional = _optional_labels(reference)
    spare = [value for (label, _), value in own if label not in their_labels and label not in optional]
    vacant = {key: value for key, value in theirs if key[0] not in own_labels and key[0] not in optional}
    kept = {key: value for key, value in own if key[0] in their_labels or key[0] in optional}
    is_relabelled = [*map(_kind, spare)] == [*map(_kind, vacant.values())]
    return kept | dict(zip(vacant, spare, strict=True)) if is_relabelled else kept


@lru_cache(maxsize=4096)
def numbers(shown: Lines, reference: Lines) -> tuple[float, ...]:
    return tuple(float(value.token) for value in values(shown, reference).values() if lines.is_number(value.token))


def _all_words(shown: Lines) -> set[str]:
    return {word for line in shown for word in words(line)}


@lru_cache(maxsize=20_000)
def _bare_words(line: str) -> tuple[str, ...]:
    """Those that are not the name of what follows them."""
    if any(map(better_by_name, named := words(line))):
        return ()
    tokens = [token for token in lines.tokens(line) if token not in _QUOTES]
    return tuple(
        token
        for token, after in zip_longest(tokens, tokens[1:], fillvalue="")
        if token in named and after not in _AFTER_A_NAME and not is_plain(after)
    )


def _choices_of_words(shown: Lines, reference: Lines) -> Iterator[tuple[Key, str]]:
    """Rewording brings new words. If a line has as many words as usual, all known, they are values: `cat dog dog`."""
    known = {word for line in reference for word in _bare_words(line)}
    for number, (line, usual) in enumerate(zip(shown, reference, strict=True)):
        own = _bare_words(line)
        if len(own) == len(_bare_words(usual)) > 1 and known.issuperset(own):
            yield ("the words", number), " ".join(own)


@lru_cache(maxsize=4096)
def facts(shown: Lines, reference: Lines) -> Mapping[Key, str]:
    """Each value, and how many there are. A fact that other wording puts in doubt is left out."""
    found = {key: value.token for key, value in values(shown, reference).items()}
    counts = {(label, COUNT): str(index + 1) for label, index in sorted(found)}
    found |= {(label, COUNT): counts.get((label, COUNT), "0") for label in _optional_labels(reference)}
    if len(shown) == len(reference):
        found.update(_choices_of_words(shown, reference))
    if not shown or not reference or _labels(shown) == _labels(reference):
        found |= counts
        # No token can be one of these labels.
        found["the lines", COUNT] = str(len(shown))
        found["the order", COUNT] = " ".join(dict.fromkeys(label for (label, _), _ in _in_order(shown)))
        found["the brackets", COUNT] = str(sum(line.count("[") for line in shown))
    return found


def differing(one: Mapping[Key, str], other: Mapping[Key, str]) -> list[Key]:
    if one == other:
        return []
    return [key for key, token in one.items() if key in other and not lines.same_token(token, other[key])]

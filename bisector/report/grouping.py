"""Notes of one kind as one line. Two are of a kind if they differ only in a stretch in the middle."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

_LEAST_SHARED_WORDS = 4
_LEAST_SHARED = 0.6


@dataclass
class _Group:
    notes: list[list[str]]

    def shared(self, *more: list[str]) -> tuple[int, int]:
        """How many words all have alike, at the start and at the end."""
        notes = [*self.notes, *more]
        start = _alike(notes)
        return start, _alike([note[start:][::-1] for note in notes])

    def takes(self, note: list[str]) -> bool:
        start, end = self.shared(note)
        shortest, longest = (pick(map(len, [*self.notes, note])) for pick in (min, max))
        return start > 0 and max(_LEAST_SHARED_WORDS, _LEAST_SHARED * longest) <= start + end < shortest

    def __str__(self) -> str:
        if len(self.notes) == 1:
            return " ".join(self.notes[0])
        (start, end), first = self.shared(), self.notes[0]
        *others, last = (" ".join(note[start : len(note) - end]) for note in self.notes)
        listed = f"{', '.join(one.rstrip('.,:;') for one in others)} and {last}"
        return " ".join([*first[:start], listed, *first[len(first) - end :]])


def _alike(notes: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*notes, strict=False))))


def grouped(notes: Iterable[str]) -> list[str]:
    """In the order of the first of each kind."""
    groups: list[_Group] = []
    for note in map(str.split, dict.fromkeys(notes)):
        if group := next((group for group in groups if group.takes(note)), None):
            group.notes.append(note)
        else:
            groups.append(_Group([note]))
    return list(map(str, groups))

"""Measures of the nameless numbers that a repro prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bisector.judges.evidence import Runs
from bisector.judges.measures import Measure, least_for_a_value
from bisector.judges.places import Place
from bisector.metrics import lines, values
from bisector.trial import Observation

_MOST_QUOTED = 110
# Of one place's numbers, a few are compared in full. The others, up to a limit, are cells, which are screened.
_MOST_NUMBERS, _MOST_CELLS = 6, 200
_LIST = re.compile(r"[\[(]([^][()]+)[])]")
_SHORTEST_LIST = 3


@dataclass(frozen=True, kw_only=True)
class PrintedNumber(Measure):
    """Of the numbers that one place prints: the one that is `key`, else the mean of those with `labels`.

    With `is_last` it is the last that has the key's label, however many there are. With `sizes`, signs are dropped.
    """

    place: Place
    key: values.Key | None = None
    is_last: bool = False
    labels: frozenset[str] = frozenset()
    sizes: bool = False

    @property
    def title(self) -> str:
        return f"output of {self.place.name}"

    def _key(self, run: Observation) -> values.Key:
        assert self.key
        keys = values.values(self.place.lines(run) or (), self.place.reference) if self.is_last else ()
        return max((key for key in keys if key[0] == self.key[0]), default=self.key)

    def numbers(self, run: Observation) -> tuple[float, ...]:
        return values.numbers(self.place.lines(run) or (), self.place.reference)

    def value(self, run: Observation) -> float | None:
        if self.key:
            value = values.values(self.place.lines(run) or (), self.place.reference).get(self._key(run))
            return float(value.token) if value and lines.is_number(value.token) else None
        found = values.values(self.place.lines(run) or (), self.place.reference).items()
        numbers = [
            float(value.token) for (label, _), value in found if label in self.labels and lines.is_number(value.token)
        ]
        return sum(map(abs, numbers) if self.sizes else numbers) / len(numbers) if numbers else None

    def words(self, value: float) -> str:
        if self.key:
            return f"prints {value:.4g} at {self.place.name}"
        return f"prints numbers of mean {'size ' if self.sizes else ''}{value:.4g} at {self.place.name}"

    def quote(self, run: Observation) -> str:
        if not self.key or (line := self.place.quote(run, self._key(run))) is None or lines.is_number(line):
            return ""
        return f", in `{line}`" if len(line) <= _MOST_QUOTED else f", as number {self._key(run)[1] + 1}"

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return least_for_a_value(min_effect, start, end)


def printed_numbers(place: Place, keys: list[values.Key], good: Runs, bad: Runs) -> tuple[list[Measure], list[Measure]]:
    """Those to compare in full, and the cells. Constants are left out, and so is a number that some run lacks."""

    def is_in_all(number: PrintedNumber) -> bool:
        return all(number.value(run) is not None for run in (*good, *bad))

    def may_move(number: PrintedNumber) -> bool:
        return any(len(runs) < 2 or not number.is_unmoved(runs) for runs in (good, bad))

    every = (PrintedNumber(place=place, key=key) for key in keys if key[1] != values.COUNT)
    moving = [number for number in every if number.value(good[0]) is not None and may_move(number)]
    if not moving:
        return [], []
    each, last = list(filter(is_in_all, moving[:-1])), replace(moving[-1], is_last=True)
    cells = each[_MOST_NUMBERS - 1 :]
    if len(cells) > _MOST_CELLS:
        cells = [*cells[: _MOST_CELLS // 2], *cells[-_MOST_CELLS // 2 :]]
    full = [*each[: _MOST_NUMBERS - 1], *filter(is_in_all, [last])]
    labels = frozenset(number.key[0] for number in (*full, *cells) if number.key)
    means = [PrintedNumber(place=place, labels=labels, sizes=sizes) for sizes in (False, True)[len(moving) == 1 :]]
    return [*full, *filter(is_in_all, means)], [*cells]


@dataclass(frozen=True, kw_only=True)
class RepeatedLists(Measure):
    """How many printed lists were printed before, as when a shuffle is the same in each epoch."""

    places: tuple[Place, ...]

    @property
    def title(self) -> str:
        return f"output of {self.places[0].name}"

    def lists(self, run: Observation) -> Iterator[tuple[str, ...]]:
        for place in self.places:
            for found in _LIST.findall(" ".join(place.lines(run) or ())):
                if len(items := tuple(found.replace(",", " ").split())) >= _SHORTEST_LIST:
                    yield items

    def value(self, run: Observation) -> float | None:
        lists = list(self.lists(run))
        return float(len(lists) - len(set(lists))) if run.status == "passed" and run.output else None

    def words(self, value: float) -> str:
        if not value:
            return f"prints lists that all differ at {self.places[0].name}"
        return f"repeats an earlier list {value:.0f} time{'' if value == 1 else 's'} at {self.places[0].name}"

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return least_for_a_value(min_effect, start, end)

"""Measures of the numbers that a repro prints with no name, as in `print(scores)`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges.measures import Measure, least_shift_of_a_value
from bisector.metrics import lines, values
from bisector.runs.exact import Runs
from bisector.runs.print_sites import PrintSite
from bisector.trial import Observation
from bisector.verdict import Symptom

_LIST = re.compile(r"[\[(]([^][()]+)[])]")


@dataclass(frozen=True, kw_only=True)
class PrintedNumber(Measure):
    """One of the numbers that a line of the repro prints or, with no `key`, the mean of those with `labels`."""

    site: PrintSite
    key: values.Key | None = None
    # It is the last number with the key's label, however many a run prints.
    is_last: bool = False
    labels: frozenset[str] = frozenset()
    ignores_signs: bool = False

    @property
    def symptom(self) -> Symptom:
        return self.site.symptom

    def key_in(self, run: Observation) -> values.Key:
        assert self.key
        keys = self.site.located_values(run) if self.is_last else ()
        return max((key for key in keys if key[0] == self.key[0]), default=self.key)

    def all_numbers(self, run: Observation) -> tuple[float, ...]:
        return values.numbers(self.site.lines(run) or (), self.site.reference)

    def value(self, run: Observation) -> float | None:
        found = self.site.located_values(run)
        if self.key:
            value = found.get(self.key_in(run))
            return float(value.token) if value and lines.is_number(value.token) else None
        tokens = (value.token for (label, _), value in found.items() if label in self.labels)
        numbers = [float(token) for token in tokens if lines.is_number(token)]
        return sum(map(abs, numbers) if self.ignores_signs else numbers) / len(numbers) if numbers else None

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return least_shift_of_a_value(min_effect, start, end)


def printed_numbers(
    site: PrintSite, keys: list[values.Key], good: Runs, bad: Runs
) -> tuple[list[Measure], list[Measure]]:
    """A few to compare in full, and the others to screen. Constants are left out, and so is what some run lacks."""

    def is_in_all(number: PrintedNumber) -> bool:
        return all(number.value(run) is not None for run in (*good, *bad))

    def may_vary(number: PrintedNumber) -> bool:
        return any(len(runs) < 2 or not number.is_constant(runs) for runs in (good, bad))

    every = (PrintedNumber(site=site, key=key) for key in keys if key[1] != values.COUNT)
    varying = [number for number in every if number.value(good[0]) is not None and may_vary(number)]
    if not varying:
        return [], []
    earlier, last = list(filter(is_in_all, varying[:-1])), replace(varying[-1], is_last=True)
    compared = [*earlier[: tuning.MOST_NUMBERS_A_SITE - 1], *filter(is_in_all, [last])]
    screened, half = earlier[tuning.MOST_NUMBERS_A_SITE - 1 :], tuning.MOST_SCREENED_A_SITE // 2
    if len(screened) > tuning.MOST_SCREENED_A_SITE:
        screened = [*screened[:half], *screened[-half:]]
    mean = PrintedNumber(site=site, labels=frozenset(number.key[0] for number in (*compared, *screened) if number.key))
    # The mean of one number is that number.
    means = [mean, replace(mean, ignores_signs=True)] if len(varying) > 1 else [replace(mean, ignores_signs=True)]
    return [*compared, *filter(is_in_all, means)], [*screened]


@dataclass(frozen=True, kw_only=True)
class RepeatedLists(Measure):
    """How many printed lists were printed before, as when a shuffle is the same in each epoch."""

    sites: tuple[PrintSite, ...]

    @property
    def symptom(self) -> Symptom:
        return self.sites[0].symptom

    def lists(self, run: Observation) -> Iterator[tuple[str, ...]]:
        for site in self.sites:
            for found in _LIST.findall(" ".join(site.lines(run) or ())):
                if len(items := tuple(found.replace(",", " ").split())) >= tuning.SHORTEST_LIST:
                    yield items

    def value(self, run: Observation) -> float | None:
        lists = list(self.lists(run))
        return float(len(lists) - len(set(lists))) if run.status == "passed" and run.output else None

    def least_shift(self, min_effect: float, start: float, end: float) -> float:
        return least_shift_of_a_value(min_effect, start, end)

"""What makes the runs of a range comparable: one name for one series, and nothing volatile among the results.

What is volatile is measured, on two runs of one candidate at one seed. A measure of quality that does not repeat is
noisy, not noise, and is judged over seeds. So is any other number, if nothing else can explain why it varies.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from bisector.judges import slots
from bisector.judges.evidence import Runs
from bisector.judges.matching import Matcher, same_values
from bisector.judges.places import LIBRARY, places, printed
from bisector.judges.slots import FINE_DIGITS, Masking, Slot
from bisector.metrics import lines
from bisector.metrics.names import better_by_name, is_cost
from bisector.trial import Observation, Series

# Numbers that start within this share of each other are a result with noise in it. No clock is so steady.
_NEARLY = 0.01
# Of the numbers masked at one place, so many are kept as series, to see whether they shift.
_MOST_MASKED_NUMBERS = 6


def _nearly_repeats(one: float, other: float) -> bool:
    is_fine = lines.significant_digits(f"{one:.6g}") >= FINE_DIGITS and one % 1 != 0
    return is_fine and abs(one - other) < _NEARLY * abs(one)


def _start(series: Series) -> float:
    return (*series.sketch, series.tail)[0]


def _versions(run: Observation) -> dict[str, str]:
    return {"": run.trial.release} | (run.recipe.versions | {"python": run.recipe.python} if run.recipe else {})


class Yardstick:
    def __init__(self, metric: str | None, groups: Sequence[Runs], outer: "Yardstick | None" = None) -> None:
        """`groups` are the runs of each candidate, from the good end to the bad one.

        A range inside another keeps the `outer` one's names and what it has measured, so that the same judges apply.
        """
        self._metric = metric
        passed = [[run for run in group if run.status == "passed"] for group in groups]
        ran = [group for group in passed if group]
        # A metric that was asked for keeps its name, whichever end has it.
        naming = [group for group in ran if metric in group[0].series] or ran
        self._matcher: Matcher = outer._matcher if outer else Matcher(naming[-1] if naming else (), [g[0] for g in ran])
        self._ends: Runs = outer._ends if outer else (ran[0][0], ran[-1][0]) if ran else ()
        # Never the bad end, where what varies may be the symptom.
        at_seed_0 = ([run for run in group if not run.trial.seed] for group in passed[:-1])
        own = [self._matcher.matched(run) for run in next((runs for runs in at_seed_0 if len(runs) > 1), ())]
        self._repeats: Runs = outer._repeats if outer and outer.is_measured else own

    @property
    def is_measured(self) -> bool:
        return bool(self._repeats)

    def comparable(self, run: Observation) -> Observation:
        run = self._matcher.matched(run)
        if not (self._volatile or self._maskings or self._version_series):
            return run
        series = {
            name: replace(one, volatile=True) if name in self._volatile else one
            for name, one in run.series.items()
            if name not in self._version_series
        }
        if run.output is None:
            return replace(run, series=series)
        shown = {**run.output.own, LIBRARY: run.output.library}
        for place in shown.keys() & self._maskings.keys():
            masking, measured = self._maskings[place]
            shown[place], numbers = masking.applied(shown[place])
            for count, slot in enumerate(measured, 1):
                if values := numbers.get(slot):
                    name, mean = f"varying number {count} of {place}", sum(values) / len(values)
                    series[name] = Series(mean, digest=repr(mean), own=place != LIBRARY, volatile=True)
        library = tuple(dict.fromkeys(shown.pop(LIBRARY)))
        return replace(run, series=dict(series), output=replace(run.output, own=shown, library=library))

    @cached_property
    def _varying_series(self) -> dict[str, tuple[Series, Series]]:
        first = self._repeats[0].series if self._repeats else {}
        pairs = (
            (name, first[name], one) for run in self._repeats[1:] for name, one in run.series.items() if name in first
        )
        return {name: (a, b) for name, a, b in pairs if not same_values(name, a, b)}

    @cached_property
    def _quality(self) -> set[str]:
        series = self._repeats[0].series if self._repeats else {}
        return {
            name
            for name, one in series.items()
            if better_by_name(one.part_of or name) or self._metric in (name, one.part_of)
        }

    @cached_property
    def _a_result_repeats(self) -> bool:
        first, second = self._repeats[:2]
        tails = [f"{one.tail:.6g}" for name, one in first.series.items() if name not in self._varying_series]
        for place in places([first]):
            one, other = ({*lines.tokens(" ".join(printed(run, place) or ()))} for run in (first, second))
            tails += filter(lines.is_number, one & other)
        return any(lines.significant_digits(text) > FINE_DIGITS and not lines.is_integer(text) for text in tails)

    def _is_noisy_result(self, one: float, other: float, is_own: bool) -> bool:
        """Of a number that differs between the two runs, by its first value in each."""
        if self._quality and self._quality.isdisjoint(self._varying_series):
            return False
        has_no_other_cause = is_own and not self._repeats[0].reads_the_clock and not self._a_result_repeats
        return _nearly_repeats(one, other) or has_no_other_cause

    @cached_property
    def _volatile(self) -> set[str]:
        return {
            name
            for name, (a, b) in self._varying_series.items()
            if name not in self._quality and (is_cost(name) or not self._is_noisy_result(_start(a), _start(b), a.own))
        }

    @cached_property
    def _version_pairs(self) -> frozenset[tuple[str, str]]:
        good, bad = map(_versions, self._ends) if self._ends else ({}, {})
        return frozenset((good[name], bad[name]) for name in good.keys() & bad.keys() if good[name] != bad[name])

    @cached_property
    def _version_series(self) -> set[str]:
        """As in `scipy: 1.9`."""
        decimals = {tuple(map(float, pair)) for pair in self._version_pairs if all(map(lines.is_number, pair))}
        good, bad = (run.series for run in self._ends) if self._ends and decimals else ({}, {})
        both = (name for name in good.keys() & bad.keys() if not better_by_name(name) and name != self._metric)
        return {name for name in both if (good[name].tail, bad[name].tail) in decimals}

    def _is_volatile(self, slot: Slot, place: str) -> bool:
        if not all(lines.is_number(token) for pair in slot.samples for token in pair):
            return True
        one, other = map(float, slot.samples[0])
        return not self._is_noisy_result(one, other, place != LIBRARY)

    @cached_property
    def _maskings(self) -> dict[str, tuple[Masking, list[Slot]]]:
        """For each place that has slots, with those of its numbers that were measured to vary."""
        if not self._ends or not all(run.output for run in self._ends):
            return {}
        found = {}
        for place in (*places([*self._ends, *self._repeats]), LIBRARY):
            good, bad, *repeats = (printed(run, place) or () for run in (*self._ends, *self._repeats))
            varying = (slot for other in repeats[1:] for slot in slots.that_vary(repeats[0], other))
            measured = [slot for slot in varying if self._is_volatile(slot, place)]
            timed = slots.of_durations((good, self._ends[0].seconds), (bad, self._ends[1].seconds))
            if every := (*timed, *measured, *slots.of_versions(good, bad, self._version_pairs)):
                numeric = [slot for slot in measured if all(map(lines.is_number, slot.samples[0]))]
                found[place] = slots.masking(every, repeats[0] if repeats else good), numeric[:_MOST_MASKED_NUMBERS]
        return found

"""Makes the runs of different versions comparable: one name for one series, and nothing volatile among the results.

A value is volatile if it differs between two runs of one version at one seed, as a time or an id does. A loss or an
accuracy that does so is not masked, but judged over seeds. So is any other number, if no clock can explain it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from bisector import tuning
from bisector.metrics import lines
from bisector.metrics.names import better_by_name, is_cost
from bisector.runs import volatile_fields
from bisector.runs.exact import Runs
from bisector.runs.matching import Matcher, same_values
from bisector.runs.print_sites import LIBRARY, printed, site_names
from bisector.runs.volatile_fields import Field, Masking
from bisector.trial import Observation, Series


def _nearly_repeats(one: float, other: float) -> bool:
    is_fine = lines.significant_digits(f"{one:.6g}") >= tuning.FINE_DIGITS and one % 1 != 0
    return is_fine and abs(one - other) < tuning.NEARLY_REPEATS * abs(one)


def _first_value(series: Series) -> float:
    return (*series.sketch, series.tail)[0]


def _versions(run: Observation) -> dict[str, str]:
    return {"": run.trial.release} | (run.recipe.versions | {"python": run.recipe.python} if run.recipe else {})


def _naming_runs(metric: str | None, groups: Sequence[Runs]) -> Runs:
    """Those whose names every run gets: the bad version's, unless only another has the metric that was asked for."""
    with_metric = [group for group in groups if metric in group[0].series] or groups
    return with_metric[-1] if with_metric else ()


def _first_repeats(groups: Sequence[Runs]) -> Runs:
    """The runs at seed 0 of the first version that has several."""
    at_seed_0 = ([run for run in group if not run.trial.seed] for group in groups)
    return next((runs for runs in at_seed_0 if len(runs) > 1), ())


class Normaliser:
    def __init__(
        self, metric: str | None, groups: Sequence[Runs], outer: "Normaliser | None" = None, mixtures: Runs = ()
    ) -> None:
        """`groups` are the runs of each version, from the good one to the bad one, and `mixtures` those between locks.

        A range inside another keeps the names and masks of the `outer` one, so that the same judges apply.
        """
        self._metric = metric
        passed = [[run for run in group if run.status == "passed"] for group in groups]
        ran = list(filter(None, passed))
        self._matcher: Matcher = (
            outer._matcher if outer else Matcher(_naming_runs(metric, ran), [group[0] for group in ran], mixtures)
        )
        self._ends: Runs = outer._ends if outer else (ran[0][0], ran[-1][0]) if ran else ()
        # Never those of the bad version, where what varies may be the symptom.
        own = list(map(self._matcher.matched, _first_repeats(passed[:-1])))
        self._repeats: Runs = outer._repeats if outer and outer.noise_is_known else own

    @property
    def noise_is_known(self) -> bool:
        return bool(self._repeats)

    def normalised(self, run: Observation) -> Observation:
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
        for site in shown.keys() & self._maskings.keys():
            masking, measured = self._maskings[site]
            shown[site], numbers = masking.applied(shown[site])
            for count, field in enumerate(measured, 1):
                if values := numbers.get(field):
                    name, mean = f"varying number {count} of {site}", sum(values) / len(values)
                    series[name] = Series(mean, digest=repr(mean), own=site != LIBRARY, volatile=True)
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
        """The losses, accuracies and the like, and the metric that was asked for."""
        series = self._repeats[0].series if self._repeats else {}
        return {
            name
            for name, one in series.items()
            if better_by_name(one.part_of or name) or self._metric in (name, one.part_of)
        }

    @cached_property
    def _a_result_repeats(self) -> bool:
        """Whether some number with many digits is the same in both runs, which shows that the computation repeats."""
        first, second = self._repeats[:2]
        tails = [f"{one.tail:.6g}" for name, one in first.series.items() if name not in self._varying_series]
        for site in site_names([first]):
            one, other = ({*lines.tokens(" ".join(printed(run, site) or ()))} for run in (first, second))
            tails += filter(lines.is_number, one & other)
        return any(lines.significant_digits(text) > tuning.FINE_DIGITS and not lines.is_integer(text) for text in tails)

    def _is_noisy_result(self, one: float, other: float, is_own: bool) -> bool:
        """Whether a number that differs between the two runs is still a result, by its first value in each."""
        # If the loss repeats, so does the computation, and whatever varies is something else.
        if self._quality and self._quality.isdisjoint(self._varying_series):
            return False
        has_no_other_cause = is_own and not self._repeats[0].reads_the_clock and not self._a_result_repeats
        return _nearly_repeats(one, other) or has_no_other_cause

    @cached_property
    def _volatile(self) -> set[str]:
        return {
            name
            for name, (a, b) in self._varying_series.items()
            if name not in self._quality
            and (is_cost(name) or not self._is_noisy_result(_first_value(a), _first_value(b), a.own))
        }

    @cached_property
    def _version_pairs(self) -> frozenset[tuple[str, str]]:
        """(on the good end, on the bad end), of each package whose version differs."""
        good, bad = map(_versions, self._ends) if self._ends else ({}, {})
        return frozenset((good[name], bad[name]) for name in good.keys() & bad.keys() if good[name] != bad[name])

    @cached_property
    def _version_series(self) -> set[str]:
        """Series that only hold a package's version, as from the line `scipy: 1.9`."""
        decimals = {tuple(map(float, pair)) for pair in self._version_pairs if all(map(lines.is_number, pair))}
        good, bad = (run.series for run in self._ends) if self._ends and decimals else ({}, {})
        both = (name for name in good.keys() & bad.keys() if not better_by_name(name) and name != self._metric)
        return {name for name in both if (good[name].tail, bad[name].tail) in decimals}

    def _is_volatile(self, field: Field, site: str) -> bool:
        if not all(lines.is_number(token) for pair in field.samples for token in pair):
            return True
        one, other = map(float, field.samples[0])
        return not self._is_noisy_result(one, other, site != LIBRARY)

    @cached_property
    def _maskings(self) -> dict[str, tuple[Masking, list[Field]]]:
        """By print site, with the numeric fields that varied. Those become volatile series, to see if they shift."""
        if not self._ends or not all(run.output for run in self._ends):
            return {}
        found = {}
        for site in (*site_names([*self._ends, *self._repeats]), LIBRARY):
            good, bad, *repeats = (printed(run, site) or () for run in (*self._ends, *self._repeats))
            varying = (field for other in repeats[1:] for field in volatile_fields.varying_fields(repeats[0], other))
            measured = [field for field in varying if self._is_volatile(field, site)]
            timed = volatile_fields.duration_fields((good, self._ends[0].seconds), (bad, self._ends[1].seconds))
            if every := (*timed, *measured, *volatile_fields.version_fields(good, bad, self._version_pairs)):
                numeric = [field for field in measured if all(map(lines.is_number, field.samples[0]))]
                found[site] = (
                    volatile_fields.masking(every, repeats[0] if repeats else good),
                    numeric[: tuning.MOST_NUMBERS_A_SITE],
                )
        return found

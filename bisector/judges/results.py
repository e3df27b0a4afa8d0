"""The results of a good and a bad version: the series and printed values that both give, and which of them differ.

A quality series is a loss, an accuracy or the like, by its name. A banner is a constant that a library prints beside
the repro's own results, such as a count of parameters; it is never a symptom.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

from bisector import tuning
from bisector.judges.comparison import End
from bisector.metrics import lines, values
from bisector.metrics.curves import TRACKERS
from bisector.metrics.names import better_by_name, is_cost, preference
from bisector.runs.exact import Runs
from bisector.runs.matching import same_values, without_mixed
from bisector.runs.print_sites import LIBRARY, PrintSite, printed, site_names, worded_as
from bisector.spec import Spec
from bisector.trial import Observation, Series
from bisector.verdict import Symptom

# Not progress bars, files, calls of backward() or what a library sends to a tracker: those are its own choice.
_REPORTED = ("printed", "logged")


@dataclass(frozen=True)
class Result:
    """The series `name`, or else the value `key` that the print site of that name prints."""

    name: str
    key: values.Key | None = None
    site: PrintSite | None = field(default=None, compare=False)

    def symptom(self, kind: str) -> Symptom:
        return Symptom(kind, site=self.name) if self.site else Symptom(kind, self.name)

    def token(self, run: Observation) -> str | None:
        """The printed value, or the series' final level, as text. None if the run does not give it."""
        if self.site and self.key:
            return (self.site.printed_values(run) or {}).get(self.key)
        series = run.series.get(self.name) if run.status == "passed" else None
        return repr(series.tail) if series else None

    def number(self, run: Observation) -> float | None:
        token = self.token(run)
        return float(token) if token and lines.is_number(token) else None

    def in_last_digits(self, run: Observation) -> list[float]:
        """Its values, each as a multiple of the last decimal that was printed. Infinite if there was none."""
        series = None if self.site else run.series.get(self.name)
        digit = series.last_digit if series else lines.last_digit(self.token(run) or "")
        shown = series.shape.values if series and series.shape else [self.number(run)]
        return [value / digit if digit and value is not None else math.inf for value in shown]

    def differs(self, one: Observation, other: Observation) -> bool:
        """By more than rounding."""
        if self.site:
            a, b = self.token(one), self.token(other)
            return a is not None and b is not None and not lines.same_token(a, b)
        are_given = one.status == other.status == "passed" and self.name in one.series and self.name in other.series
        return are_given and not same_values(self.name, one.series[self.name], other.series[self.name])

    def varies_in(self, runs: Runs) -> bool:
        return any(self.differs(runs[0], run) for run in runs[1:])


@dataclass(frozen=True)
class Results:
    spec: Spec
    good: End
    bad: End

    @cached_property
    def good_series(self) -> dict[str, Series]:
        return {name: series for run in reversed(self.good.passed) for name, series in run.series.items()}

    @cached_property
    def bad_series(self) -> dict[str, Series]:
        runs = self.bad.passed or self.bad.runs
        return {name: series for run in reversed(runs) for name, series in run.series.items()}

    def without_label(self, name: str) -> str:
        """`loss`, for the series of the lines `Validation loss=0.3`."""
        return self.good_series[name].part_of or name

    def _is_requested(self, name: str) -> bool:
        return self.spec.metric in (name, self.good_series[name].part_of)

    @cached_property
    def series_names(self) -> list[str]:
        """The series of both ends that can be symptoms. Lines with labels are judged label by label."""
        shared = without_mixed({name: series for name, series in self.good_series.items() if name in self.bad_series})
        if self.spec.metric:
            return list(filter(self._is_requested, shared))
        results = (name for name, series in shared.items() if not series.volatile)
        return sorted((name for name in results if not is_cost(self.without_label(name))), key=preference)

    @cached_property
    def quality_series(self) -> list[str]:
        return [name for name in self.series_names if self.spec.metric or better_by_name(self.without_label(name))]

    @cached_property
    def other_series(self) -> list[str]:
        return [result.name for result in self.counted if not result.site and result.name not in self.quality_series]

    @cached_property
    def has_training(self) -> bool:
        return any(self.good_series[name].count >= tuning.POINTS_OF_A_CURVE for name in self.quality_series)

    @cached_property
    def required_series(self) -> list[str]:
        """The series of the good end whose absence makes a version bad."""
        return sorted(
            filter(self._is_requested if self.spec.metric else self._is_required, self.good_series), key=preference
        )

    def _is_required(self, name: str) -> bool:
        series, others = self.good_series[name], (other for other in self.quality_series if other != name)
        # As `Saving the best model, loss=0.3` does: the plain lines say the same.
        repeats_plain_lines = series.part_of and not series.own and series.part_of in self.bad_series
        is_copy = series.digest and any(series.digest == self.good_series[other].digest for other in others)
        is_reported = (
            series.source in _REPORTED or (series.source in TRACKERS and series.own) or not self.quality_series
        )
        return bool(better_by_name(self.without_label(name)) and is_reported and not (repeats_plain_lines or is_copy))

    @cached_property
    def own_sites(self) -> list[PrintSite]:
        """The repro's own print sites. With --metric or --judge, output is not compared."""
        if self.spec.metric or self.spec.judge != "auto" or not self.good.passed:
            return []
        return [
            PrintSite(name, self._first_printed(name)) for name in site_names([*self.good.passed, *self.bad.passed])
        ]

    def _first_printed(self, site: str) -> values.Lines:
        return next(filter(None, (printed(run, site) for run in self.good.passed)), ())

    @cached_property
    def _library_site(self) -> PrintSite | None:
        if self.spec.metric or self.spec.judge != "auto" or not (self.good.passed and self.bad.passed):
            return None
        return PrintSite(LIBRARY, worded_as(self._first_printed(LIBRARY), printed(self.bad.passed[0], LIBRARY) or ()))

    @cached_property
    def has_own_results(self) -> bool:
        """Without any, all that a library prints counts."""
        tokens = (v.token for site in self.own_sites for v in values.values(site.reference, site.reference).values())
        has_tests = any(run.tests for run in self.good.runs)
        has_series = bool(self.quality_series) or any(self.good_series[name].own for name in self.series_names)
        return has_series or has_tests or any(map(values.is_plain, tokens))

    @cached_property
    def _all_results(self) -> list[Result]:
        found = [Result(name) for name in self.series_names]
        for site in (*self.own_sites, *filter(None, [self._library_site])):
            keys = dict.fromkeys(key for run in self.good.passed[:2] for key in site.printed_values(run) or ())
            found += [Result(site.name, key, site) for key in keys]
        return found

    @cached_property
    def counted(self) -> list[Result]:
        """The results that can be symptoms."""
        return [result for result in self._all_results if not self._is_banner(result) and not self._is_clock(result)]

    @cached_property
    def banners(self) -> list[Result]:
        return list(filter(self._is_banner, self._all_results))

    def _is_banner(self, result: Result) -> bool:
        series = None if result.site else self.good_series[result.name]
        if not self.has_own_results or (result.name != LIBRARY if series is None else series.own):
            return False
        is_curve = series and series.count >= tuning.POINTS_OF_A_CURVE and len({*series.sketch}) > 1
        if series and (is_curve or result.name in self.quality_series):
            return False
        number = result.number(self.good.passed[0])
        # Until there is a second seed, a decimal may still turn out to depend on it.
        may_be_random = result in self.seed_dependent or len(self.good.passed) < 2
        return not (may_be_random and number is not None and math.isfinite(number) and number % 1)

    def _is_clock(self, result: Result) -> bool:
        """Whether it wavers between the first few values of its last digit, as a coarse clock in a quick run does."""
        runs = (*self.good.passed, *self.bad.passed)
        if not runs[0].reads_the_clock or result.name in self.quality_series or not self.quality_series:
            return False
        is_small = all(0 <= ticks <= tuning.FEW_CLOCK_TICKS for run in runs for ticks in result.in_last_digits(run))
        return is_small and any(len({*map(result.token, end.passed)}) > 1 for end in (self.good, self.bad))

    def _differing(self, among: list[Result], one: Observation, other: Observation) -> list[Result]:
        alike = {site for site in (*site_names([one, other]), LIBRARY) if printed(one, site) == printed(other, site)}
        return [result for result in among if not (result.site and result.name in alike) and result.differs(one, other)]

    def differences(self, one: Observation, other: Observation) -> list[Result]:
        return self._differing(self.counted, one, other)

    def are_alike(self, one: Observation, other: Observation) -> bool:
        """The first series that differs mostly settles it, which spares comparing the rest."""
        series = (result for result in self.counted if not result.site)
        return not any(result.differs(one, other) for result in series) and not self.differences(one, other)

    @cached_property
    def seed_dependent(self) -> set[Result]:
        """Those that differ between the good end's seeds."""
        left, found = self._all_results, set[Result]()
        for run in self.good.passed[1:]:
            found.update(self._differing(left, self.good.passed[0], run))
            left = [result for result in left if result not in found]
        return found

    @cached_property
    def pairs(self) -> list[tuple[Observation, Observation]]:
        """A good run and a bad one, for each seed at which both ends passed."""
        on_bad = {run.trial.seed: run for run in self.bad.passed}
        return [(run, on_bad[run.trial.seed]) for run in self.good.passed if run.trial.seed in on_bad]

    def lacks_seeds(self, count: int) -> bool:
        """Whether there are fewer pairs than this, and it is still worth trying for them."""
        return len(self.pairs) < count <= tuning.MOST_RUNS_FOR_PAIRS - len(self.good.runs)

    @cached_property
    def differences_by_seed(self) -> list[list[Result]]:
        """For each of the pairs."""
        return [self.differences(*pair) for pair in self.pairs]

    @cached_property
    def differing(self) -> set[Result]:
        """At any seed."""
        return {result for found in self.differences_by_seed for result in found}

    @cached_property
    def draws_differ(self) -> bool:
        """Whether the ends may draw different random numbers: what depends on the seed differs at the same seed."""
        return any(not self.seed_dependent.isdisjoint(found) for found in self.differences_by_seed[1:])

    @cached_property
    def sets_its_seed(self) -> bool:
        return any(run.seeding.fixed for run in (*self.good.runs, *self.bad.runs))

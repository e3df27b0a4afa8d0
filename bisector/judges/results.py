"""The results that two ends both give, and in which of them two runs differ by more than rounding."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from bisector.judges.comparison import End
from bisector.judges.matching import same_values, unmixed
from bisector.judges.places import LIBRARY, Place, places, printed, worded_as
from bisector.metrics import lines, values
from bisector.metrics.names import better_by_name, is_cost, preference
from bisector.spec import Spec
from bisector.trial import Observation, Series

# A library's own choice of what its bars and files hold, and of where it calls backward(), is no symptom.
_REPORTED = ("printed", "logged")
# A series with so many points is a curve.
_CURVE_POINTS = 3
# In last digits. Between two whole numbers, since the division is not exact.
_FEW_TICKS = 5.5
_MOST_QUOTED = 110


@dataclass(frozen=True)
class Result:
    """The series `name`, or else the value `key` that the place of that name prints."""

    name: str
    key: values.Key | None = None
    place: Place | None = field(default=None, compare=False)

    @property
    def title(self) -> str:
        return f"output of {self.name}" if self.place else self.name

    def token(self, run: Observation) -> str | None:
        """A printed value, or a series' final level. None if the run does not give it."""
        if self.place and self.key:
            return (self.place.facts(run) or {}).get(self.key)
        series = run.series.get(self.name) if run.status == "passed" else None
        return repr(series.tail) if series else None

    def number(self, run: Observation) -> float | None:
        token = self.token(run)
        return float(token) if token and lines.is_number(token) else None

    def in_last_digits(self, run: Observation) -> list[float]:
        """Its values, each as a multiple of the last decimal that was printed. Infinite if there was none."""
        series = None if self.place else run.series.get(self.name)
        digit = series.last_digit if series else lines.last_digit(self.token(run) or "")
        shown = series.shape.values if series and series.shape else [self.number(run)]
        return [value / digit if digit and value is not None else math.inf for value in shown]

    def differs(self, one: Observation, other: Observation) -> bool:
        if (a := self.token(one)) is None or (b := self.token(other)) is None:
            return False
        if self.place:
            return not lines.same_token(a, b)
        return not same_values(self.name, one.series[self.name], other.series[self.name])

    def words(self, run: Observation) -> str:
        if not (self.place and self.key):
            return f"ends with {self.name} {self.number(run) or 0:.6g}"
        line = self.place.quote(run, self.key)
        return f"prints `{line}`" if line and len(line) <= _MOST_QUOTED else f"prints {self.token(run)} at {self.name}"


@dataclass(frozen=True)
class Results:
    spec: Spec
    good: End
    bad: End

    @cached_property
    def on_good(self) -> dict[str, Series]:
        return {name: series for run in reversed(self.good.passed) for name, series in run.series.items()}

    @cached_property
    def on_bad(self) -> dict[str, Series]:
        runs = self.bad.passed or self.bad.runs
        return {name: series for run in reversed(runs) for name, series in run.series.items()}

    def plain(self, name: str) -> str:
        """Without its label."""
        return self.on_good[name].part_of or name

    def _is_asked(self, name: str) -> bool:
        return self.spec.metric in (name, self.on_good[name].part_of)

    @cached_property
    def names(self) -> list[str]:
        """The series of both ends that can be symptoms. Lines with labels are judged label by label."""
        shared = unmixed({name: series for name, series in self.on_good.items() if name in self.on_bad})
        if self.spec.metric:
            return list(filter(self._is_asked, shared))
        results = (name for name, series in shared.items() if not series.volatile)
        return sorted((name for name in results if not is_cost(self.plain(name))), key=preference)

    @cached_property
    def quality(self) -> list[str]:
        return self.names if self.spec.metric else [name for name in self.names if better_by_name(self.plain(name))]

    @cached_property
    def has_training(self) -> bool:
        return any(self.on_good[name].count >= _CURVE_POINTS for name in self.quality)

    @cached_property
    def expected(self) -> list[str]:
        """The series of the good end that the bad end may not lack."""
        if self.spec.metric:
            return sorted(filter(self._is_asked, self.on_good), key=preference)

        def is_expected(name: str, series: Series) -> bool:
            # As `Saving the best model, loss=0.3` is: the plain lines say the same.
            is_remark = series.part_of and not series.own and series.part_of in self.on_bad
            twins = (other for other in self.quality if other != name and series.digest == self.on_good[other].digest)
            is_copy = bool(series.digest) and any(twins)
            is_reported = series.source in _REPORTED or not self.quality
            return bool(better_by_name(self.plain(name)) and is_reported and not is_remark and not is_copy)

        return sorted((name for name, one in self.on_good.items() if is_expected(name, one)), key=preference)

    @cached_property
    def own_places(self) -> list[Place]:
        if self.spec.metric or self.spec.judge != "auto" or not self.good.passed:
            return []
        names = places([*self.good.passed, *self.bad.passed])
        return [Place(name, self._first_printed(name)) for name in names]

    def _first_printed(self, place: str) -> values.Lines:
        return next(filter(None, (printed(run, place) for run in self.good.passed)), ())

    @cached_property
    def library(self) -> Place | None:
        if self.spec.metric or self.spec.judge != "auto" or not (self.good.passed and self.bad.passed):
            return None
        return Place(LIBRARY, worded_as(self._first_printed(LIBRARY), printed(self.bad.passed[0], LIBRARY) or ()))

    @cached_property
    def has_own_results(self) -> bool:
        """Without any, all that a library prints counts. With some, its constants are banners."""
        tokens = (v.token for p in self.own_places for v in values.values(p.reference, p.reference).values())
        has_tests = any(run.tests for run in self.good.runs)
        has_series = bool(self.quality) or any(self.on_good[name].own for name in self.names)
        return has_series or has_tests or any(map(values.is_plain, tokens))

    @cached_property
    def _candidates(self) -> list[Result]:
        found = [Result(name) for name in self.names]
        for place in (*self.own_places, *filter(None, [self.library])):
            keys = dict.fromkeys(key for run in self.good.passed[:2] for key in place.facts(run) or ())
            found += [Result(place.name, key, place) for key in keys]
        return found

    def _differing(self, among: list[Result], one: Observation, other: Observation) -> list[Result]:
        alike = {place for place in (*places([one, other]), LIBRARY) if printed(one, place) == printed(other, place)}
        return [
            result for result in among if not (result.place and result.name in alike) and result.differs(one, other)
        ]

    @cached_property
    def follow_the_seed(self) -> set[Result]:
        """Those that differ between the good end's seeds."""
        left, found = self._candidates, set[Result]()
        for run in self.good.passed[1:]:
            found.update(self._differing(left, self.good.passed[0], run))
            left = [result for result in left if result not in found]
        return found

    def _is_banner(self, result: Result) -> bool:
        """Whether it is a constant that a library prints beside the repro's results."""
        series = None if result.place else self.on_good[result.name]
        if not self.has_own_results or (result.name != LIBRARY if series is None else series.own):
            return False
        if series and (result.name in self.quality or (series.count >= _CURVE_POINTS and len({*series.sketch}) > 1)):
            return False
        number = result.number(self.good.passed[0])
        # Until there is a second seed, a decimal may still turn out to follow it.
        may_follow = result in self.follow_the_seed or len(self.good.passed) < 2
        return not (may_follow and number is not None and math.isfinite(number) and number % 1)

    def _only_ticks(self, result: Result) -> bool:
        """Whether it wavers between the first few values of its last digit, as a coarse clock in a quick run does."""
        runs = (*self.good.passed, *self.bad.passed)
        if not runs[0].reads_the_clock or result.name in self.quality or not self.quality:
            return False
        is_small = all(0 <= ticks <= _FEW_TICKS for run in runs for ticks in result.in_last_digits(run))
        return is_small and any(len({*map(result.token, end.passed)}) > 1 for end in (self.good, self.bad))

    @cached_property
    def counted(self) -> list[Result]:
        return [result for result in self._candidates if not self._is_banner(result) and not self._only_ticks(result)]

    @cached_property
    def banners(self) -> list[Result]:
        return list(filter(self._is_banner, self._candidates))

    @cached_property
    def others(self) -> list[str]:
        """The series that count, and are no measure of quality."""
        return [result.name for result in self.counted if not result.place and result.name not in self.quality]

    def differences(self, one: Observation, other: Observation) -> list[Result]:
        return self._differing(self.counted, one, other)

    @cached_property
    def pairs(self) -> list[tuple[Observation, Observation]]:
        """A run of each end, at each seed at which both passed."""
        on_bad = {run.trial.seed: run for run in self.bad.passed}
        return [(run, on_bad[run.trial.seed]) for run in self.good.passed if run.trial.seed in on_bad]

    @cached_property
    def differ_at_a_seed(self) -> list[list[Result]]:
        """For each of the pairs."""
        return [self.differences(*pair) for pair in self.pairs]

    @cached_property
    def may_draw_otherwise(self) -> bool:
        """Whether what follows the seed differs between the ends at the same seed, as other random numbers make it."""
        return any(not self.follow_the_seed.isdisjoint(found) for found in self.differ_at_a_seed[1:])

    @cached_property
    def fixes_its_seed(self) -> bool:
        return any(run.seeding.fixed for run in (*self.good.runs, *self.bad.runs))

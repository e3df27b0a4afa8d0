"""Which of a repro's numbers and output are compared, in which order, and with what share of the allowed error.

The allowed error is the chance of a wrong answer that the user accepts: 5% by default. The more things are compared,
the less of it each gets. New symptoms are added in `measures.py` or `further_events.py`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from bisector import tuning
from bisector.judges import measures, output, single_values
from bisector.judges.comparison import (
    CannotTell,
    Comparison,
    MoreRuns,
    NoDifference,
    Reason,
    Strictness,
    is_better,
    missing_repeats,
    more_runs,
)
from bisector.judges.divergence import DivergenceJudge, divergence_judge
from bisector.judges.events import EventJudge, compare_events
from bisector.judges.further_events import further_event_judges
from bisector.judges.judge import Judge, Rank
from bisector.judges.level import LevelJudge, TooNoisy, compare_levels
from bisector.judges.measures import Cost, Excursion, FinalLevel, Measure
from bisector.judges.own_seed import compare_events_at_own_seed, compare_results_at_own_seed
from bisector.judges.printed_numbers import PrintedNumber, RepeatedLists, printed_numbers
from bisector.judges.repeatability import compare_repeats
from bisector.judges.results import Result, Results
from bisector.judges.same_seed import compare_seed_by_seed
from bisector.metrics.names import Better, better_of, is_cost, what_it_measures
from bisector.runs.exact import Runs
from bisector.runs.matching import format_error
from bisector.runs.print_sites import PrintSite

# The comparisons of symptoms that matter about equally. None stands for one that has nothing to say.
Group = Sequence[Comparison | None]


@dataclass(frozen=True)
class OnlyAVolatileNumberShifts(CannotTell):
    judge: LevelJudge


@dataclass(frozen=True)
class SymptomFinder(Results):
    # The allowed chance of a wrong answer, for all symptoms together.
    error: float
    # Ask for more runs only if those in hand look different.
    is_screening: bool = False
    # The runs of each version between the two ends, and of each version anywhere in the range.
    between: Sequence[Runs] = ()
    elsewhere: Sequence[Runs] = ()
    are_neighbours: bool = False

    def most_important(self) -> Comparison | None:
        """The judge of the most important symptom. None is taken while a more important one is in doubt."""
        reasons: list[Reason] = []
        groups = self._by_importance()
        for group in groups:
            if judges := [one for one in group if isinstance(one, Judge)]:
                lead = min(judges, key=lambda judge: (self._is_better(judge), judge.rank))
                if self.would_pass(lead):
                    so_far = [*reasons, *group, *self._compare_last_points()]
                    return self._unless_more_differs(lead, chain([so_far], groups))
                # A lower training loss often comes with a higher validation loss, which takes more seeds to show.
                need = self._runs_for(self._compare_numbers(Rank.QUALITY)) if self._is_better(lead) else None
                return need or self._with_choice(lead)
            if need := self._runs_for(group):
                return need
            reasons += [one for one in group if isinstance(one, Reason)]
        return min(reasons, key=lambda reason: not isinstance(reason, CannotTell), default=None)

    def would_pass(self, found: Comparison | None) -> bool:
        """Whether it is an improvement, and the question one that lets improvements through."""
        return self.spec.lets_better_pass and self._is_better(found)

    def _unless_more_differs(self, improvement: Judge, groups: Iterable[Group]) -> Comparison:
        """An improvement hides nothing: all else is compared just as if the repro did not report it."""
        improved, doubt = set[str](), None
        for group in groups:
            judges = [one for one in group if isinstance(one, Judge)]
            # The single points of a curve that is better are no further change.
            others = [one for one in judges if one.metric not in improved and not self._is_better(one)]
            if lead := min(others, key=lambda judge: judge.rank, default=None):
                return replace(self._with_choice(lead), beside_better=improvement.metric)
            if need := self._runs_for(group):
                return need
            improved.update(one.metric for one in judges if one.metric)
            doubt = doubt or next(filter(self._may_be_worse, group), None)
        return doubt or self._with_choice(improvement)

    def _may_be_worse(self, found: Comparison | None) -> bool:
        return isinstance(found, CannotTell) and not (isinstance(found, TooNoisy) and self._is_better(found.judge))

    def _by_importance(self) -> Iterator[Group]:
        yield self._compare_numbers(Rank.ASKED, Rank.ASKED_SHAPE, Rank.QUALITY, Rank.QUALITY_SHAPE)
        yield list(self._compare_further_events(important=True))
        if self.spec.measures_cost:
            return
        yield [None if self.is_screening else compare_repeats(self)]
        yield self._after_a_repeat(list(self._compare_steady_values()))
        yield self._after_a_repeat(self._compare_numbers(Rank.OUTPUT))
        yield self._after_a_repeat(self._compare_single_values(self._printed_numbers[1], Rank.OUTPUT))
        yield self._after_a_repeat(self._compare_seed_by_seed(Rank.OUTPUT))
        yield self._after_a_repeat(list(self._compare_further_events(important=False)))
        yield self._after_a_repeat(self._compare_numbers(Rank.OTHER))
        yield self._after_a_repeat(self._compare_single_values(self._points_of_differing_series(), Rank.OTHER))
        yield self._after_a_repeat(self._compare_seed_by_seed(Rank.OTHER))
        yield self._after_a_repeat([None if self.is_screening else compare_results_at_own_seed(self)])
        yield self._after_a_repeat([self.volatile_shift()])

    def _after_a_repeat(self, group: Group) -> Group:
        """Output may differ in a time or an id, so it is not trusted before a repeat has shown what varies anyway."""
        is_unsure = any(group) and not self.good.noise_is_known and bool(self.differing)
        return [need] if is_unsure and (need := missing_repeats(self.good, 2)) else group

    def _runs_for(self, group: Group) -> MoreRuns | None:
        needs = {one for one in group if isinstance(one, MoreRuns)}
        return more_runs(self.good, self.bad) if len(needs) > 1 else next(iter(needs), None)

    def _is_better(self, found: Comparison | None) -> bool:
        return is_better(found, self.good, self.bad)

    def _with_choice(self, judge: Judge) -> Judge:
        was_chosen = judge.metric and not self.spec.metric and len(self.series_names) > 1
        return replace(judge, chosen_among=len(self.series_names)) if was_chosen else judge

    def _strictness(self, judge: Judge | None = None) -> Strictness:
        """The first number gets most of the error. Half of the rest goes to final levels, and half to all else."""
        judges = self.level_judges
        if judges and judge is judges[0]:
            share, excluded = tuning.FIRST_ERROR_SHARE if len(judges) > 1 else 1, tuning.FIRST_SHIFT_TO_EXCLUDE
        else:
            is_final_level = judge is not None and judge.rank in (Rank.ASKED, Rank.QUALITY)
            sharers = max(1, len(self.quality_series) - 1 if is_final_level else len(judges))
            share, excluded = (1 - tuning.FIRST_ERROR_SHARE) / 2 / sharers, tuning.OTHER_SHIFT_TO_EXCLUDE
        draws_differ = self.spec.varies_seed and self.draws_differ
        is_final = draws_differ and (self.are_neighbours or self._another_version_repeats_an_end)
        return Strictness(self.error * share, self.is_screening, excluded, draws_differ, is_final)

    @cached_property
    def _another_version_repeats_an_end(self) -> bool:
        ends = [run for end in (self.good, self.bad) for run in end.passed[:1]]
        others = (runs[0] for runs in self.elsewhere if runs[0].status == "passed")
        pairs = ((end, run) for run in others for end in ends if run is not end and run.trial.seed == end.trial.seed)
        return any(self.are_alike(*pair) for pair in pairs)

    @cached_property
    def level_judges(self) -> list[LevelJudge]:
        """One for each number that both ends give, in order of rank."""
        spec = self.spec
        if spec.measures_cost:
            cost = FinalLevel(metric=spec.metric) if spec.metric else Cost(kind=spec.judge)
            measure = replace(
                cost, better=spec.better or "lower", logarithmic=True, noise=tuning.COST_NOISE[spec.judge]
            )
            return [self._level_judge(measure, Rank.ASKED)]
        ranks = (Rank.ASKED, Rank.ASKED_SHAPE) if spec.metric else (Rank.QUALITY, Rank.QUALITY_SHAPE)
        judges = [judge for name in self.quality_series for judge in self._curve_judges(name, *ranks)]
        judges += [self._level_judge(number, Rank.OUTPUT) for number in self._printed_numbers[0]]
        judges += [judge for name in self.other_series for judge in self._curve_judges(name, Rank.OTHER, Rank.OTHER)]
        return sorted(judges, key=lambda judge: judge.rank)

    def _level_judge(self, measure: Measure, rank: Rank) -> LevelJudge:
        symptom = measure.symptom
        one, other = (side.get(symptom.series or "") for side in (self.good_series, self.bad_series))
        return LevelJudge(
            name=self.spec.judge if self.spec.measures_cost else "output" if rank == Rank.OUTPUT else "metric",
            symptom=symptom,
            rank=rank,
            measure=measure,
            min_effect=self.spec.min_effect,
            format_error=format_error(one, other) if one and other else 0.0,
        )

    def _better(self, name: str) -> Better | None:
        runs, series = (*self.good.passed, *self.bad.passed), self.good_series[name]
        levels = (run.series[name].tail for run in runs if name in run.series)
        better = better_of(what_it_measures(self.without_label(name), series.label), levels)
        is_given = self.spec.better and (self.spec.metric or better is None or self.quality_series == [name])
        return self.spec.better if is_given else better

    def _curve_judges(self, name: str, rank: Rank, shape_rank: Rank) -> Iterator[LevelJudge]:
        level = measures.final_level(name, self._better(name), self.good.passed, self.bad.runs)
        if self.spec.metric:
            level = replace(level, complete_at=self.good_series[name].count)
        yield self._level_judge(level, rank)
        if self.good_series[name].source != "image":
            for measure in measures.shape_measures(level, self.good.passed, self.bad.passed or self.bad.runs):
                yield self._level_judge(measure, shape_rank)

    @cached_property
    def _results_by_site(self) -> dict[PrintSite, list[Result]]:
        by_name: dict[str, list[Result]] = {}
        for result in (result for result in self.counted if result.site):
            by_name.setdefault(result.name, []).append(result)
        return {site: results for results in by_name.values() if (site := results[0].site)}

    @cached_property
    def _printed_numbers(self) -> tuple[list[Measure], list[Measure]]:
        """Those that are compared in full, and those that are only screened."""
        compared, screened, good, bad = list[Measure](), list[Measure](), self.good.passed, self.bad.passed
        for site, results in self._results_by_site.items():
            few, others = printed_numbers(site, [result.key for result in results if result.key], good, bad)
            compared += few
            screened += others
        random = tuple(
            site for site, found in self._results_by_site.items() if not self.seed_dependent.isdisjoint(found)
        )
        if random and len(list((lists := RepeatedLists(sites=random)).lists(good[0]))) > 1:
            compared.append(lists)
        return compared, screened

    def _points_of_differing_series(self) -> list[Measure]:
        names = dict.fromkeys(result.name for found in self.differences_by_seed for result in found if not result.site)
        return [point for name in names for point in self._points(name)]

    def _points(self, name: str) -> Sequence[Measure]:
        return single_values.points(name, self._better(name), self.good.passed, self.bad.passed)

    def _compare_last_points(self) -> Group:
        """A curve that is better on average can still end in a worse model."""
        lasts = (self._points(name)[-1:] for name in self.quality_series)
        return [one for last in lasts for one in self._compare_single_values(last, Rank.QUALITY_SHAPE)]

    def compare_events(self, judge: EventJudge, strictness: Strictness) -> Comparison | None:
        """At the repro's own seed if it shows only there, and else over seeds."""
        may_need_its_seed = self.spec.varies_seed and not self.is_screening
        at_own_seed = compare_events_at_own_seed(judge, self.good, self.bad) if may_need_its_seed else None
        return at_own_seed or compare_events(self.spec, judge, self.good, self.bad, strictness)

    def _compare_numbers(self, *ranks: Rank) -> Group:
        return [self._compare_number(judge) for judge in self.level_judges if judge.rank in ranks]

    def _compare_number(self, judge: LevelJudge) -> Comparison | None:
        spec, good, bad = self.spec, self.good, self.bad
        is_same_curve = judge.metric and self.pairs and Result(judge.metric) not in self.differing
        if self.is_screening and spec.varies_seed and is_same_curve:
            return None
        strictness = self._strictness(judge)
        levels = compare_levels(spec, judge, good, bad, strictness)
        # A "no difference" quotes the first number only.
        if isinstance(levels, NoDifference) and judge is not self.level_judges[0]:
            levels = None
        if spec.measures_cost or not isinstance(judge.measure, FinalLevel | Excursion | PrintedNumber):
            return levels
        diverges = divergence_judge(judge, good.runs, bad.runs, self.between, outliers=judge.rank < Rank.OUTPUT)
        return self._divergence_or(levels, diverges, replace(strictness, draws_differ=False)) if diverges else levels

    def _divergence_or(
        self, levels: Comparison | None, judge: DivergenceJudge, strictness: Strictness
    ) -> Comparison | None:
        if judge.counts_outliers:
            # One outlier at the repro's own seed may be chance. `compare_results_at_own_seed` has a stricter test.
            counted = compare_events(self.spec, judge, self.good, self.bad, strictness)
        else:
            counted = self.compare_events(judge, strictness)
        if isinstance(levels, Judge) and not isinstance(counted, Judge):
            # A stray outlier does not take the search from a level that clearly differs.
            events, runs = judge.count(self.bad.runs)
            is_frequent = events > tuning.SHARE_OF_SEEDS_THAT_DIFFER * runs
            return counted if isinstance(counted, MoreRuns) and is_frequent else levels
        return (levels or counted) if isinstance(counted, NoDifference) else (counted or levels)

    @cached_property
    def further_events(self) -> list[EventJudge]:
        return list(further_event_judges(self))

    def _compare_further_events(self, *, important: bool) -> Iterator[Comparison | None]:
        for judge in (one for one in self.further_events if (one.rank <= Rank.MISSING_SERIES) == important):
            events, runs = judge.count(self.bad.runs)
            if events and not judge.count(self.good.runs)[0]:
                # What shows at some seeds only may come from other random numbers, and is then not worth a word.
                result = self.compare_events(judge, replace(self._strictness(), draws_differ=events < runs))
                yield None if isinstance(result, Reason) and events < runs else result

    def _compare_steady_values(self) -> Iterator[Comparison | None]:
        for site, results in self._results_by_site.items():
            if self.differing.isdisjoint(results):
                continue
            if judge := output.values_judge(site, self, self.elsewhere):
                # Each value that depends on the seed is one more that could look steady by chance.
                strictness, chances = self._strictness(), max(1, len(self.seed_dependent.intersection(results)))
                result = self.compare_events(judge, replace(strictness, error=strictness.error / chances))
                yield None if isinstance(result, Reason) and strictness.draws_differ else result
            elif not self.is_screening and self.lacks_seeds(tuning.FEWEST_SEEDS):
                yield more_runs(self.good, self.bad)

    def _compare_single_values(self, found: Sequence[Measure], rank: Rank) -> Group:
        judges = [self._level_judge(measure, rank) for measure in found]
        return list(single_values.compare_single_values(self, judges, self._strictness()))

    def _compare_seed_by_seed(self, rank: Rank) -> Group:
        if self.is_screening or self.spec.metric:
            return []
        judges = [j for j in self.level_judges if j.rank == rank and isinstance(j.measure, PrintedNumber | FinalLevel)]
        return list(compare_seed_by_seed(self, judges))

    def volatile_shift(self) -> Comparison | None:
        """With no loss or accuracy to go by, a number that is another on each run may still be the result."""
        runs = self.good.passed
        if self.is_screening or self.quality_series or not runs or (self.has_own_results and runs[0].reads_the_clock):
            return None
        for name, series in self.good_series.items():
            if series.volatile and not is_cost(name) and (series.own or not self.has_own_results):
                judge = self._level_judge(FinalLevel(metric=name), Rank.OTHER)
                result = compare_levels(
                    self.spec, judge, self.good, self.bad, Strictness(self._strictness().error, is_screening=True)
                )
                if isinstance(result, Judge | MoreRuns):
                    return result if isinstance(result, MoreRuns) else OnlyAVolatileNumberShifts(judge)
        return None

    def judges_of_usual_behaviour(self) -> list[Judge]:
        """Of the final levels of quality and the steady values, whether or not the ends differ in them."""
        judges: list[Judge] = [judge for judge in self.level_judges if judge.rank in (Rank.ASKED, Rank.QUALITY)]
        return judges + [
            output.ValuesJudge(symptom=site.symptom, site=site, watched=output.steady_values(site, self.good.passed))
            for site in self.own_sites
        ]

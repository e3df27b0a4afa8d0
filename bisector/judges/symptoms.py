"""Which results are compared, in which order, and with what share of the allowed error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bisector.judges import cells, measures, output, rates
from bisector.judges.as_written import compare_as_written, compare_events_as_written
from bisector.judges.comparison import FEWEST_SEEDS, Comparison, More, Scrutiny, cannot_tell, more, repeats
from bisector.judges.events import EventJudge, compare_events
from bisector.judges.evidence import Runs
from bisector.judges.judge import Judge, Rank
from bisector.judges.level import LevelJudge, compare_levels
from bisector.judges.matching import format_error
from bisector.judges.measures import Cost, Excursion, FinalLevel, Measure
from bisector.judges.places import Place
from bisector.judges.printed_numbers import PrintedNumber, RepeatedLists, printed_numbers
from bisector.judges.repeatability import compare_repeats
from bisector.judges.results import Result, Results
from bisector.judges.same_draws import compare_seed_by_seed
from bisector.metrics.names import better_by_name, is_cost
from bisector.verdict import Verdict

# Of the allowed error, the first measure gets most. The other final levels of quality share half of the rest.
_FIRST_SHARE = 0.7
# The shift, in spreads between seeds, that has to be excluded: of the first measure, and of each other.
_FIRST_EXCLUDED, _OTHER_EXCLUDED = 0.75, 1.5
_COST_NOISE = {"time": 0.01, "memory": 0.004}
# An end that has run so often without passing at enough seeds gets no more runs for what it prints.
_PATIENCE = 5

Tier = Sequence[Comparison | None]


@dataclass(frozen=True)
class Profiles(Results):
    """Two ends, side by side. `between` are the runs of the candidates between them, and `elsewhere` of any.

    `error` is the allowed error. `screens` is for two candidates that were run for another symptom's sake.
    """

    error: float
    screens: bool = False
    between: Sequence[Runs] = ()
    elsewhere: Sequence[Runs] = ()
    are_neighbours: bool = False

    def _judge(self, measure: Measure, rank: Rank) -> LevelJudge:
        name = self.spec.judge if self.spec.measures_cost else "output" if rank == Rank.OUTPUT else "metric"
        one, other = (side.get(measure.metric or "") for side in (self.on_good, self.on_bad))
        return LevelJudge(
            name=name,
            metric=measure.metric,
            symptom=measure.title,
            rank=rank,
            measure=measure,
            min_effect=self.spec.min_effect,
            format_error=format_error(one, other) if one and other else 0.0,
        )

    def _curve_judges(self, name: str, rank: Rank, shape_rank: Rank) -> Iterator[LevelJudge]:
        better = better_by_name(self.plain(name))
        if self.spec.better and (self.spec.metric or better is None or len(self.quality) == 1):
            better = self.spec.better
        level = measures.final_level(name, better, self.good.passed, self.bad.runs)
        if self.spec.metric:
            level = replace(level, complete_at=self.on_good[name].count)
        yield self._judge(level, rank)
        if self.on_good[name].source != "image":
            for measure in measures.shape_measures(level, self.good.passed, self.bad.passed or self.bad.runs):
                yield self._judge(measure, shape_rank)

    @cached_property
    def _places(self) -> dict[Place, list[Result]]:
        found: dict[str, list[Result]] = {}
        for result in (result for result in self.counted if result.place):
            found.setdefault(result.name, []).append(result)
        return {place: results for results in found.values() if (place := results[0].place)}

    @cached_property
    def _printed_numbers(self) -> tuple[list[Measure], list[Measure]]:
        """Those that are compared in full, and the cells."""
        full, screened, good, bad = list[Measure](), list[Measure](), self.good.passed, self.bad.passed
        for place, results in self._places.items():
            numbers, others = printed_numbers(place, [result.key for result in results if result.key], good, bad)
            full += numbers
            screened += others
        shuffled = tuple(p for p, results in self._places.items() if not self.follow_the_seed.isdisjoint(results))
        if shuffled and len(list((lists := RepeatedLists(places=shuffled)).lists(good[0]))) > 1:
            full.append(lists)
        return full, screened

    @cached_property
    def level_judges(self) -> list[LevelJudge]:
        """One for each number that both ends give, in order of rank."""
        spec = self.spec
        if spec.measures_cost:
            cost = FinalLevel(metric=spec.metric) if spec.metric else Cost(kind=spec.judge)
            measure = replace(cost, better=spec.better or "lower", logarithmic=True, noise=_COST_NOISE[spec.judge])
            return [self._judge(measure, Rank.ASKED)]
        ranks = (Rank.ASKED, Rank.ASKED_SHAPE) if spec.metric else (Rank.QUALITY, Rank.QUALITY_SHAPE)
        judges = [judge for name in self.quality for judge in self._curve_judges(name, *ranks)]
        judges += [self._judge(number, Rank.OUTPUT) for number in self._printed_numbers[0]]
        judges += [judge for name in self.others for judge in self._curve_judges(name, Rank.OTHER, Rank.OTHER)]
        return sorted(judges, key=lambda judge: judge.rank)

    @cached_property
    def _is_last_word(self) -> bool:
        """Whether the ends are neighbours, or another candidate has given just what an end did at the same seed."""
        ends = [run for end in (self.good, self.bad) for run in end.passed[:1]]
        others = (runs[0] for runs in self.elsewhere if runs[0].status == "passed")
        twins = (
            run
            for run in others
            for end in ends
            if run is not end and run.trial.seed == end.trial.seed and not self.differences(end, run)
        )
        return self.are_neighbours or any(twins)

    def _scrutiny(self, judge: Judge | None = None) -> Scrutiny:
        judges = self.level_judges
        if judges and judge is judges[0]:
            share, excluded = _FIRST_SHARE if len(judges) > 1 else 1, _FIRST_EXCLUDED
        else:
            levels = judge is not None and judge.rank in (Rank.ASKED, Rank.QUALITY)
            share = (1 - _FIRST_SHARE) / 2 / max(1, len(self.quality) - 1 if levels else len(judges))
            excluded = _OTHER_EXCLUDED
        by_chance = self.spec.varies_seed and self.may_draw_otherwise
        return Scrutiny(
            self.error * share, None if self.screens else excluded, by_chance, by_chance and self._is_last_word
        )

    def compare_events(self, judge: EventJudge, scrutiny: Scrutiny) -> Comparison | None:
        as_written = (
            self.spec.varies_seed and not self.screens and compare_events_as_written(judge, self.good, self.bad)
        )
        return as_written or compare_events(self.spec, judge, self.good, self.bad, scrutiny)

    def _compare_number(self, judge: LevelJudge) -> Comparison | None:
        spec, good, bad, scrutiny = self.spec, self.good, self.bad, self._scrutiny(judge)
        if self.screens and judge.metric and spec.varies_seed and self._share_a_curve(judge.metric):
            return None
        levels = compare_levels(spec, judge, good, bad, scrutiny)
        if isinstance(levels, Verdict) and judge is not self.level_judges[0] and levels.outcome == "no_difference":
            levels = None
        if spec.measures_cost or not isinstance(judge.measure, FinalLevel | Excursion | PrintedNumber):
            return levels
        diverges = rates.divergence(judge, good.runs, bad.runs, self.between, outliers=judge.rank < Rank.OUTPUT)
        counted, scrutiny = None, replace(scrutiny, by_chance=False)
        if diverges and diverges.counts_outliers:
            # One outlier at seed 0 may be luck. `compare_as_written` holds it to the gaps at the other seeds.
            counted = compare_events(spec, diverges, good, bad, scrutiny)
        elif diverges:
            counted = self.compare_events(diverges, scrutiny)
        if diverges and isinstance(levels, Judge) and not isinstance(counted, Judge):
            # A stray outlier does not take the search from a level that clearly differs.
            events, runs = diverges.count(bad.runs)
            return counted if isinstance(counted, More) and 3 * events > runs else levels
        if isinstance(counted, Verdict) and counted.outcome == "no_difference":
            return levels or counted
        return counted or levels

    def _share_a_curve(self, name: str) -> bool:
        """Whether the two give the same curve at every seed that both ran."""
        return bool(self.pairs) and not any(Result(name) in found for found in self.differ_at_a_seed)

    def _numbers(self, *ranks: Rank) -> Tier:
        return [self._compare_number(judge) for judge in self.level_judges if judge.rank in ranks]

    def _missing_series(self) -> Iterator[Comparison | None]:
        for name in self.expected:
            if all(name in run.series for run in self.bad.passed):
                continue
            judge = rates.PresenceJudge(
                name="metric",
                metric=name,
                symptom=f"{name}: presence",
                rank=Rank.MISSING_SERIES,
                event_is="changed",
                fewest_runs=FEWEST_SEEDS,
                fewest_events=2,
            )
            # A line that only some seeds print is no series that went missing.
            is_usual = not judge.count(self.good.runs)[0]
            scrutiny = replace(self._scrutiny(), by_chance=name in self.on_bad)
            result = self.compare_events(judge, scrutiny) if is_usual else None
            is_told = not isinstance(result, Verdict) or name not in self.on_bad
            yield result if is_told else None

    def _steady_values(self) -> Iterator[Comparison | None]:
        differing = {result for found in self.differ_at_a_seed for result in found}
        for place, results in self._places.items():
            if differing.isdisjoint(results):
                continue
            if judge := output.values_judge(place, self, self.elsewhere):
                # A constant does not look steady by chance, and each value that follows the seed is a chance to.
                scrutiny, moving = self._scrutiny(), len(self.follow_the_seed.intersection(results))
                result = self.compare_events(judge, replace(scrutiny, error=scrutiny.error / max(1, moving)))
                yield None if isinstance(result, Verdict) and scrutiny.by_chance else result
            elif not self.screens and len(self.pairs) < FEWEST_SEEDS and len(self.good.runs) <= _PATIENCE:
                yield more(self.good, self.bad)

    def _wording(self) -> Iterator[Comparison | None]:
        for place in output.judged_by_wording(self):
            if judge := output.wording_judge(place, self.good.passed, self.bad.passed):
                yield self.compare_events(judge, self._scrutiny())

    def _cells(self, rank: Rank) -> Tier:
        """Single numbers among many: those that a place prints, or the points of series."""
        if rank == Rank.OUTPUT:
            found = self._printed_numbers[1]
        else:
            differing = dict.fromkeys(result.name for at in self.differ_at_a_seed for result in at if not result.place)
            found = [point for name in differing for point in cells.points(name, self.good.passed, self.bad.passed)]
        judges = [self._judge(cell, rank) for cell in found]
        return list(cells.compare_cells(self, judges, self._scrutiny()))

    def _same_draws(self, rank: Rank) -> Tier:
        if self.screens or self.spec.metric:
            return []
        judges = [j for j in self.level_judges if j.rank == rank and isinstance(j.measure, PrintedNumber | FinalLevel)]
        return list(compare_seed_by_seed(self, judges))

    def volatile_shift(self) -> Comparison | None:
        """With no measure of quality to go by, a number that varies by itself may be the result."""
        runs = self.good.passed
        if self.screens or self.quality or not runs or (self.has_own_results and runs[0].reads_the_clock):
            return None
        for name, series in self.on_good.items():
            if series.volatile and not is_cost(name) and (series.own or not self.has_own_results):
                judge = self._judge(FinalLevel(metric=name), Rank.OTHER)
                result = compare_levels(self.spec, judge, self.good, self.bad, Scrutiny(self._scrutiny().error))
                if isinstance(result, More):
                    return result
                if isinstance(result, Judge):
                    return cannot_tell(
                        f"{self.bad.name} {judge.describe(self.bad.passed)} and {self.good.name} "
                        f"{judge.describe(runs)}, but that number is another on each run of one seed, as a time is. "
                        "If it is a result, print it as `name=value` and pass --metric name."
                    )
        return None

    def _lesser_tiers(self) -> Iterator[Tier]:
        yield list(self._steady_values())
        yield self._numbers(Rank.OUTPUT)
        yield self._cells(Rank.OUTPUT)
        yield self._same_draws(Rank.OUTPUT)
        yield list(self._wording())
        yield self._numbers(Rank.OTHER)
        yield self._cells(Rank.OTHER)
        yield self._same_draws(Rank.OTHER)
        yield [None if self.screens else compare_as_written(self)]
        yield [self.volatile_shift()]

    def _tiers(self) -> Iterator[Tier]:
        yield self._numbers(Rank.ASKED, Rank.ASKED_SHAPE, Rank.QUALITY, Rank.QUALITY_SHAPE)
        yield list(self._missing_series())
        if self.spec.measures_cost:
            return
        yield [None if self.screens else compare_repeats(self)]
        for tier in self._lesser_tiers():
            # No lesser symptom is trusted before a repeat has shown what varies by itself.
            is_unsure = any(tier) and not self.good.is_measured and any(self.differ_at_a_seed)
            yield [need] if is_unsure and (need := repeats(self.good, 2)) else tier

    def strongest(self) -> Comparison | None:
        """The judge of the weightiest symptom. None is taken while a weightier one is in doubt."""
        verdicts: list[Verdict] = []
        gain: Judge | None = None
        for results in self._tiers():
            if judges := [result for result in results if isinstance(result, Judge)]:
                lead = min(judges, key=lambda judge: (self._is_better(judge), judge.rank))
                # To a watch, a better loss must not hide that a metric is gone.
                if not (self.spec.ends_only and self._is_better(lead)) or lead.rank > Rank.QUALITY_SHAPE:
                    return self._with_choice(lead)
                gain = lead
                continue
            if needs := [result for result in results if isinstance(result, More)]:
                return needs[0] if len(set(needs)) == 1 else more(self.good, self.bad)
            if gain:
                return gain
            verdicts += [result for result in results if isinstance(result, Verdict)]
        return min(verdicts, key=lambda verdict: verdict.outcome != "inconclusive", default=None)

    def steady_judges(self) -> list[Judge]:
        """Of the final levels of quality and the values that repeat, whether or not the ends differ in them."""
        judges: list[Judge] = [j for j in self.level_judges if j.rank in (Rank.ASKED, Rank.QUALITY)]
        return judges + [
            output.ValuesJudge(symptom=place.name, place=place, watched=output.steady_facts(place, self.good.passed))
            for place in self.own_places
        ]

    def _is_better(self, judge: Judge) -> bool:
        return judge.effect(self.good.usable(judge), self.bad.usable(judge)) == "better"

    def _with_choice(self, judge: Judge) -> Judge:
        if self.spec.metric or not judge.metric or len(self.names) < 2:
            return judge
        note = f"Judged by {judge.metric}, chosen among {len(self.names)} series; --metric picks another."
        return replace(judge, notes=(*judge.notes, note))

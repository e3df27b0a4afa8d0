"""The judge of a number's level, and whether two ends differ in it beyond noise."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bisector import defaults
from bisector.judges import level_model, luck
from bisector.judges.comparison import FEWEST_SEEDS, Comparison, End, Scrutiny, cannot_tell, more, same
from bisector.judges.evidence import Evidence, Runs
from bisector.judges.judge import Judge
from bisector.judges.measures import CurveMeasure, FinalLevel, LastStep, Measure
from bisector.metrics.lines import RELATIVE_ROUNDING
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Effect, Verdict

_NORMAL = statistics.NormalDist()
# A coarse number, such as the epoch of an early stop, can be the same at a few seeds by chance.
_SEEDS_IF_COARSE = 5
# In standard errors. The ends are not called alike while a shift looks so clear.
_EMERGING = 2.5
# How many times the usual evidence it takes to stop at a few seeds, if nothing will check it afterwards.
_CAUTION = 10


@dataclass(frozen=True, kw_only=True)
class LevelJudge(Judge):
    measure: Measure
    min_effect: float
    deterministic: bool = False
    # How far apart the digits that each end prints can put the same value.
    format_error: float = 0.0

    def least_shift(self, start: float, end: float) -> float:
        return max(self.measure.least_shift(self.min_effect, start, end), self.format_error)

    def usable(self, run: Observation) -> bool:
        return self.measure.value(run) is not None

    def by_seed(self, runs: Runs) -> list[tuple[int, float]]:
        return [(run.trial.seed, value) for run in runs if (value := self.measure.value(run)) is not None]

    def scaled(self, values: level_model.Sample) -> level_model.Sample:
        if self.measure.logarithmic:
            return [(seed, math.log(max(value, 1e-300))) for seed, value in values]
        # The bound keeps squares finite.
        return [(seed, value if abs(value) < 1e100 else value * math.inf) for seed, value in values]

    def typical(self, runs: Runs) -> float:
        return _typical(self.by_seed(runs))

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        if not self.deterministic:
            start, end, *others = (self.scaled(self.by_seed(runs)) for runs in (good, bad, *groups))
            return level_model.weigh(start, end, others, self.measure.noise)
        low, high = self.typical(good), self.typical(bad)
        # Written so that NaN is bad.
        return level_model.certain(
            [not (self.typical(g) - low) / (high - low) <= level_model.THRESHOLD for g in groups]
        )

    def describe(self, runs: Runs) -> str:
        typical = self.typical(runs)
        nearest = min(
            self.usable_runs(runs), key=lambda run: abs((self.measure.value(run) or 0) - typical), default=None
        )
        return self.measure.words(typical) + (self.measure.quote(nearest) if nearest else "")

    def values(self, start: Runs, end: Runs) -> tuple[float, float]:
        return self.typical(start), self.typical(end)

    def effect(self, start: Runs, end: Runs) -> Effect:
        before, after = self.values(start, end)
        if math.isnan(before) or math.isnan(after):
            return "worse" if math.isnan(after) else "better"
        if self.measure.better is None:
            return "changed"
        return "better" if (after < before) == (self.measure.better == "lower") else "worse"

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        value, usual = self.measure.value(run), [value for _, value in self.by_seed(runs)]
        if value is None or not usual:
            return value is None and not usual
        if not all(map(math.isfinite, (value, *usual))):
            return any(math.isfinite(other) == math.isfinite(value) for other in usual)
        nearest, spread = min(usual, key=lambda other: abs(other - value)), max(usual) - min(usual)
        room = self.least_shift(nearest, value)
        if not self.deterministic:
            # Two or three runs say little of the spread.
            gap = abs(self.typical(others) - nearest) if self.by_seed(others) else 0
            room = max(room, 6 * spread, abs(nearest) / 10, gap / 3 if math.isfinite(gap) else 0)
        return abs(value - nearest) <= room

    def may_be_luck(self, start: Runs, end: Runs) -> bool:
        measure = self.measure
        if not self.deterministic or isinstance(measure, LastStep) or not all(map(measure.is_unmoved, (start, end))):
            return False
        one, other = (measure.shape(runs[0]) if isinstance(measure, CurveMeasure) else None for runs in (start, end))
        is_scatter = one is not None and other is not None and luck.explains_curves(one, other)
        return is_scatter or luck.explains_a_number(*self.values(start, end), end[0])

    @property
    def caveat(self) -> str:
        return "one deterministic run a release" if self.deterministic else ""

    @property
    def early_stop_series(self) -> str | None:
        return self.metric if self.name == "metric" and isinstance(self.measure, FinalLevel) else None


def _typical(values: level_model.Sample) -> float:
    finite = [value for _, value in values if math.isfinite(value)]
    return statistics.median(finite) if 2 * len(finite) > len(values) else math.nan


def is_large(judge: LevelJudge, start: float, end: float) -> bool:
    return start != end and not abs(end - start) < judge.least_shift(start, end)


def _is_suspicious(judge: LevelJudge, a: level_model.Sample, b: level_model.Sample, error: float) -> bool:
    """Whether the runs in hand, however few, hint at a shift that matters."""
    a, b = ([(seed, value) for seed, value in sample if abs(value) < 1e100] for sample in (a, b))
    if not a or not b or not is_large(judge, start := _typical(a), end := _typical(b)):
        return False
    freedom = len(a) + len(b) - 2
    if (
        freedom < 2
        and abs(end - start) < max(abs(start), abs(end)) / 4
        and len({*dict(a).values(), *dict(b).values()}) > 2
    ):
        return False
    return freedom < 1 or level_model.surprise(judge.scaled(a), judge.scaled(b)) > -_NORMAL.inv_cdf(
        min(error, 0.01) / 2
    )


def _agree_seed_by_seed(judge: LevelJudge, a: level_model.Sample, b: level_model.Sample, fewest: int) -> bool:
    first, second = dict(a), dict(b)
    shared = first.keys() & second.keys()
    return len(shared) >= fewest and not any(is_large(judge, first[seed], second[seed]) for seed in shared)


def compare_levels(spec: Spec, judge: LevelJudge, good: End, bad: End, scrutiny: Scrutiny) -> Comparison | None:
    a, b = judge.by_seed(good.runs), judge.by_seed(bad.runs)
    seeds = min(len(a), len(b))
    is_constant = spec.varies_seed and all(judge.measure.is_unmoved(end.runs) for end in (good, bad))
    if is_constant and seeds > 1 and spec.min_effect == defaults.MIN_EFFECT:
        # With no noise to allow for, any change beyond rounding counts.
        judge = replace(judge, min_effect=RELATIVE_ROUNDING)
    if scrutiny.screens:
        agree = spec.varies_seed and _agree_seed_by_seed(judge, a, b, 1)
        if agree or not _is_suspicious(judge, a, b, scrutiny.error):
            return None
    start, end = _typical(a), _typical(b)
    steady = spec.varies_seed and all(len({value for _, value in side}) == 1 for side in (a, b))
    # Two coarse values, such as accuracies, can agree by chance.
    fine = round(start, 2) != start or round(end, 2) != end
    by_chance = steady and scrutiny.by_chance and not (is_constant and fine) and is_large(judge, start, end)
    if seeds < (_SEEDS_IF_COARSE if by_chance else 2 if steady and fine else FEWEST_SEEDS):
        if min(len(good.runs), len(bad.runs)) < 8 + 4 * seeds:
            return more(good, bad)
        return cannot_tell(f"too few runs of the ends give {judge.measure.title}. See their logs.")
    if math.isnan(start) or math.isnan(end):
        return None
    if by_chance:
        return judge
    if steady and is_large(judge, start, end):
        note = f"{judge.measure.title} is the same at every seed, so the verdict rests on one run a release."
        return replace(judge, deterministic=True, notes=(*judge.notes, note))
    if steady or (spec.varies_seed and _agree_seed_by_seed(judge, a, b, FEWEST_SEEDS)):
        return _alike(spec, judge, good, bad, "")
    # A diverging loss differs between seeds by orders of magnitude, which a linear scale reads as noise.
    higher = [value for _, value in (b if end > start else a)]
    if min(value for _, value in (*a, *b)) > 0 and max(higher) > 30 * min(higher):
        judge = replace(judge, measure=replace(judge.measure, logarithmic=True, noise=0.0))
    return _compare_noisy(spec, judge, good, bad, scrutiny)


def _granularity(a: level_model.Sample, b: level_model.Sample) -> float:
    """The step between the values of a coarse number, whose few runs can tie as if it had no noise. Else 0."""
    values = [value for _, value in (*a, *b) if math.isfinite(value)]
    distinct = sorted(set(values))
    is_coarse = any(len({value for _, value in side}) < len(side) for side in (a, b)) or not any(v % 1 for v in values)
    return min((high - low for low, high in pairwise(distinct)), default=0.0) if is_coarse else 0.0


def _compare_noisy(spec: Spec, judge: LevelJudge, good: End, bad: End, scrutiny: Scrutiny) -> Comparison | None:
    a, b, measure = judge.by_seed(good.runs), judge.by_seed(bad.runs), judge.measure
    seeds, start, end = min(len(a), len(b)), _typical(a), _typical(b)
    noise = max(measure.noise, _granularity(a, b) / 2 if scrutiny.by_chance and not measure.logarithmic else 0.0)
    shift = level_model.shift(judge.scaled(a), judge.scaled(b), noise)
    least = judge.least_shift(start, end)
    if measure.logarithmic and least != math.inf:
        least = -math.log1p(-min(least / max(start, end, 1e-300), 0.99))
    caution = _CAUTION if scrutiny.is_last_word and seeds < scrutiny.most_seeds else 1
    if shift.evidence >= caution / scrutiny.error and abs(shift.size) >= least:
        return judge

    # The widening stands in for Student's t and for looking after every run.
    bound = abs(shift.size) + _NORMAL.inv_cdf((1 + spec.confidence) / 2) * (1 + 4 / seeds) * shift.error
    # Where the seed moves both ends alike, a shift that is small beside their spread can still be plain.
    is_emerging = abs(shift.size) >= max(least, _EMERGING * shift.error)
    if seeds < scrutiny.most_seeds and (is_emerging or bound >= max(least, (scrutiny.excluded or 0) * shift.spread)):
        return more(good, bad)
    if bound >= least and shift.evidence >= 3 * (1 - spec.confidence) / scrutiny.error:
        return cannot_tell(
            f"the ends may differ, but {seeds} runs of each cannot separate that from noise: {good.name} "
            f"{measure.words(start)} and {bad.name} {measure.words(end)}. "
            "Make the repro less noisy, or widen the range."
        )
    size = f"{math.expm1(min(bound, 50)):.0%}" if measure.logarithmic else f"{bound:.2g}"
    return _alike(spec, judge, good, bad, f"; {seeds} runs of each exclude a shift above {size}")


def _alike(spec: Spec, judge: LevelJudge, good: End, bad: End, bound: str) -> Verdict:
    # At the seeds that both ran, or their other seeds would look like a difference.
    seeds = dict(judge.by_seed(good.runs)).keys() & dict(judge.by_seed(bad.runs)).keys()
    old, new = (judge.describe([run for run in end.runs if run.trial.seed in seeds] or end.runs) for end in (good, bad))
    return same(
        f"The ends do not differ beyond noise and --min-effect {spec.min_effect:g}: {good.name} "
        f"{old} and {bad.name} {new}{bound}. Both are good or both are "
        "bad, so try a wider range, or a narrower one if it broke and was fixed in between."
    )

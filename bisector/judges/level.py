"""The judge of a number, such as a final loss, and whether two versions differ in it by more than noise."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from bisector import defaults, tuning
from bisector.judges import level_model, unreached_seed
from bisector.judges.comparison import (
    CannotTell,
    Comparison,
    End,
    NoDifference,
    Strictness,
    is_mostly_unusable,
    more_runs,
)
from bisector.judges.evidence import TINY, Evidence, is_finite_and_not_huge
from bisector.judges.judge import Judge
from bisector.judges.level_model import Sample
from bisector.judges.measures import CurveMeasure, FinalLevel, LastStep, Measure
from bisector.metrics.lines import RELATIVE_ROUNDING
from bisector.runs.exact import Runs
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Effect

_NORMAL = statistics.NormalDist()


@dataclass(frozen=True, kw_only=True)
class LevelJudge(Judge):
    measure: Measure
    min_effect: float
    # Every seed gave the same value, so one run of a version is enough.
    deterministic: bool = False
    # How far apart the same value can be when the ends print it with different digits.
    format_error: float = 0.0

    def least_shift(self, start: float, end: float) -> float:
        return max(self.measure.least_shift(self.min_effect, start, end), self.format_error)

    def is_large(self, start: float, end: float) -> bool:
        """Whether a shift between these values would matter. One to NaN does."""
        return start != end and not abs(end - start) < self.least_shift(start, end)

    def usable(self, run: Observation) -> bool:
        return self.measure.value(run) is not None

    def by_seed(self, runs: Runs) -> list[tuple[int, float]]:
        return [(run.trial.seed, value) for run in runs if (value := self.measure.value(run)) is not None]

    def scaled(self, sample: Sample) -> Sample:
        if self.measure.logarithmic:
            return [(seed, math.log(max(value, TINY))) for seed, value in sample]
        return [(seed, value if is_finite_and_not_huge(value) else value * math.inf) for seed, value in sample]

    def typical(self, runs: Runs) -> float:
        return _typical(self.by_seed(runs))

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        if not self.deterministic:
            start, end, *others = (self.scaled(self.by_seed(runs)) for runs in (good, bad, *groups))
            return level_model.weigh(start, end, others, self.measure.noise)
        low, high = self.typical(good), self.typical(bad)
        # Written so that NaN is bad.
        return level_model.certain([not (self.typical(g) - low) / (high - low) <= tuning.BAD_FROM for g in groups])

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
        nearest = min(usual, key=lambda other: abs(other - value))
        tolerances = [self.least_shift(nearest, value)]
        if not self.deterministic:
            tolerances += [tuning.ALIKE_SPREADS * (max(usual) - min(usual)), tuning.ALIKE_SHARE * abs(nearest)]
            if math.isfinite(gap := abs(self.typical(others) - nearest)):
                tolerances.append(tuning.BAD_FROM * gap)
        return abs(value - nearest) <= max(tolerances)

    def are_all_worse(self, runs: Runs, than: Runs) -> bool:
        """Each by more than those vary among themselves. It is reason for doubt, and no proof."""
        own, usual = ([value for _, value in self.by_seed(side)] for side in (runs, than))
        if not own or not usual or self.effect(than, runs) != "worse":
            return False
        level = self.typical(than)
        margin = max(max(usual) - min(usual), tuning.ALIKE_SHARE * abs(level), self.least_shift(level, level))
        return not any(min(usual) - margin <= value <= max(usual) + margin for value in own)

    def may_be_random(self, start: Runs, end: Runs) -> bool:
        measure = self.measure
        if not self.deterministic or isinstance(measure, LastStep) or not all(map(measure.is_constant, (start, end))):
            return False
        one, other = (measure.shape(runs[0]) if isinstance(measure, CurveMeasure) else None for runs in (start, end))
        is_scatter = one is not None and other is not None and unreached_seed.explains_curves(one, other)
        return is_scatter or unreached_seed.explains_a_number(*self.values(start, end), end[0])

    @property
    def early_stop_series(self) -> str | None:
        return self.metric if self.name == "metric" and isinstance(self.measure, FinalLevel) else None


@dataclass(frozen=True)
class TooFewValues(CannotTell):
    judge: LevelJudge


@dataclass(frozen=True)
class TooNoisy(CannotTell):
    judge: LevelJudge


@dataclass(frozen=True)
class LevelsAlike(NoDifference):
    judge: LevelJudge
    # The runs exclude a larger shift. None if the ends agree seed by seed.
    largest_shift: float | None = None


def compare_levels(spec: Spec, judge: LevelJudge, good: End, bad: End, strictness: Strictness) -> Comparison | None:
    a, b = judge.by_seed(good.runs), judge.by_seed(bad.runs)
    seeds = min(len(a), len(b))
    is_constant = spec.varies_seed and all(judge.measure.is_constant(end.runs) for end in (good, bad))
    if is_constant and seeds > 1 and spec.min_effect == defaults.MIN_EFFECT:
        # With no noise to allow for, any change beyond rounding counts.
        judge = replace(judge, min_effect=RELATIVE_ROUNDING)
    if strictness.is_screening and not _looks_different(spec, judge, a, b, strictness.error):
        return None
    is_tied = spec.varies_seed and _is_one_value(a) and _is_one_value(b)
    seeds_needed, found = (
        _if_tied(judge, good, bad, strictness, is_constant) if is_tied else (tuning.FEWEST_SEEDS, None)
    )
    if seeds < seeds_needed:
        gives_up = is_mostly_unusable(min(len(good.runs), len(bad.runs)), seeds)
        return TooFewValues(judge) if gives_up else more_runs(good, bad)
    if math.isnan(_typical(a)) or math.isnan(_typical(b)):
        return None
    return found or _compare_noisy(spec, judge, good, bad, strictness)


def _typical(sample: Sample) -> float:
    """The median, or NaN if half of the values are not finite."""
    finite = [value for _, value in sample if math.isfinite(value)]
    return statistics.median(finite) if 2 * len(finite) > len(sample) else math.nan


def _is_one_value(sample: Sample) -> bool:
    return len({value for _, value in sample}) == 1


def _if_tied(
    judge: LevelJudge, good: End, bad: End, strictness: Strictness, is_constant: bool
) -> tuple[int, Comparison]:
    """Each end has given one value at every seed. How many seeds that has to hold for, and what follows if it does."""
    start, end = judge.values(good.runs, bad.runs)
    has_many_digits = any(round(value, tuning.COARSE_DECIMALS) != value for value in (start, end))
    if not judge.is_large(start, end):
        return 2 if has_many_digits else tuning.FEWEST_SEEDS, LevelsAlike(judge)
    # One value can tie by chance, however many digits it has: an accuracy of 0.946667 is 284 of 300. A curve cannot.
    if is_constant and has_many_digits and judge.measure.is_from_a_curve(good.runs):
        return 2, replace(judge, deterministic=True)
    if strictness.draws_differ:
        return tuning.SEEDS_FOR_A_COARSE_VALUE, replace(judge, deterministic=is_constant and has_many_digits)
    return tuning.FEWEST_SEEDS, replace(judge, deterministic=True)


def _agree_seed_by_seed(judge: LevelJudge, a: Sample, b: Sample, fewest: int) -> bool:
    first, second = dict(a), dict(b)
    shared = first.keys() & second.keys()
    return len(shared) >= fewest and not any(judge.is_large(first[seed], second[seed]) for seed in shared)


def _looks_different(spec: Spec, judge: LevelJudge, a: Sample, b: Sample, error: float) -> bool:
    """Whether the runs in hand, however few, hint at a shift that matters."""
    if spec.varies_seed and _agree_seed_by_seed(judge, a, b, 1):
        return False
    a, b = ([(seed, value) for seed, value in sample if is_finite_and_not_huge(value)] for sample in (a, b))
    if not a or not b or not judge.is_large(start := _typical(a), end := _typical(b)):
        return False
    freedom = len(a) + len(b) - 2
    is_modest = abs(end - start) < tuning.SHIFT_SEEN_IN_THREE_RUNS * max(abs(start), abs(end))
    if freedom < 2 and is_modest and len({*dict(a).values(), *dict(b).values()}) > 2:
        return False
    needed = -_NORMAL.inv_cdf(error / 2)
    return freedom < 1 or level_model.surprise(judge.scaled(a), judge.scaled(b)) > needed


def _on_its_scale(judge: LevelJudge, a: Sample, b: Sample) -> LevelJudge:
    """A diverging loss differs between seeds by orders of magnitude, which a linear scale reads as noise."""
    higher = [value for _, value in (b if _typical(b) > _typical(a) else a)]
    if min(value for _, value in (*a, *b)) > 0 and max(higher) > tuning.LOG_SCALE_RATIO * min(higher):
        return replace(judge, measure=replace(judge.measure, logarithmic=True, noise=0.0))
    return judge


def _granularity(a: Sample, b: Sample) -> float:
    """The step between the values of a number that has few, and whose runs can tie as if it had no noise. Else 0."""
    values = [value for _, value in (*a, *b) if math.isfinite(value)]
    is_coarse = any(len({value for _, value in side}) < len(side) for side in (a, b)) or not any(v % 1 for v in values)
    return min((high - low for low, high in pairwise(sorted(set(values)))), default=0.0) if is_coarse else 0.0


def _compare_noisy(spec: Spec, judge: LevelJudge, good: End, bad: End, strictness: Strictness) -> Comparison:
    a, b = judge.by_seed(good.runs), judge.by_seed(bad.runs)
    if spec.varies_seed and _agree_seed_by_seed(judge, a, b, tuning.FEWEST_SEEDS):
        return LevelsAlike(judge)
    judge = _on_its_scale(judge, a, b)
    measure, seeds, start, end = judge.measure, min(len(a), len(b)), _typical(a), _typical(b)
    least_noise, least = measure.noise, judge.least_shift(start, end)
    if not measure.logarithmic:
        least_noise = max(least_noise, _granularity(a, b) / 2 if strictness.draws_differ else 0.0)
    else:
        share = least / max(start, end, TINY)
        least = -math.log1p(-share) if share < 1 else math.inf
    shift = level_model.shift(judge.scaled(a), judge.scaled(b), least_noise)
    may_run = seeds < tuning.MOST_SEEDS
    caution = tuning.FINAL_CAUTION if strictness.is_final and may_run else 1
    if shift.evidence >= caution / strictness.error and abs(shift.size) >= least:
        return judge

    widening = 1 + tuning.FEW_SEEDS_WIDENING / seeds
    largest = abs(shift.size) + _NORMAL.inv_cdf((1 + spec.confidence) / 2) * widening * shift.error
    # Where the seed moves both ends alike, a shift that is small beside their spread can still be plain.
    is_emerging = abs(shift.size) >= max(least, tuning.EMERGING_ERRORS * shift.error)
    to_exclude = least if strictness.is_screening else max(least, strictness.shift_to_exclude * shift.spread)
    if may_run and (is_emerging or largest >= to_exclude):
        return more_runs(good, bad)
    if largest >= least and shift.evidence >= tuning.EVIDENCE_FOR_DOUBT * (1 - spec.confidence) / strictness.error:
        return TooNoisy(judge)
    return LevelsAlike(judge, largest)

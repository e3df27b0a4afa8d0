"""The last checks before the good and the bad version are said to be alike."""

import math
from dataclasses import dataclass

from bisector import tuning
from bisector.judges import count_model
from bisector.judges.comparison import BothBad, CannotTell, Comparison, End, NoDifference, missing_repeats
from bisector.judges.harmless import Harmless, harmless_differences
from bisector.judges.random_words import compare_random_words
from bisector.judges.results import Results
from bisector.metrics import lines
from bisector.spec import Spec


@dataclass(frozen=True)
class AllClear(NoDifference):
    """`alike` is what comparing their numbers gave, if they have any."""

    alike: NoDifference | None
    # None where the seed is not varied, and so no crash rate is excluded either.
    harmless: Harmless | None = None
    # The bad end had fewer runs than exclude a rare crash, since its runs all gave the same.
    looked_deterministic: bool = False

    @property
    def are_both_bad(self) -> bool:
        return self.alike is not None and self.alike.are_both_bad


@dataclass(frozen=True)
class BothDiverge(BothBad):
    """Every measure of quality ends as NaN or infinity, in every run of both."""

    series: str


@dataclass(frozen=True)
class CutOffOutputDiffers(CannotTell):
    what: str


class NoMetric(CannotTell):
    """--judge metric, and the ends share none."""


class AllTestsSkipped(CannotTell):
    pass


def _runs_to_exclude_a_crash(spec: Spec) -> int:
    return count_model.runs_to_exclude(tuning.EXCLUDED_CRASH_RATE, spec.confidence)


def clean_runs_needed(spec: Spec, bad: End) -> int:
    """How often the bad end has to pass before it is called good."""
    runs = _runs_to_exclude_a_crash(spec)
    return min(runs, tuning.FEWEST_SEEDS) if _looks_deterministic(spec, bad) else runs


def _looks_deterministic(spec: Spec, end: End) -> bool:
    """Whether slow runs have all given the same numbers, and nothing was seen that could give others."""
    runs = end.runs
    if not spec.shortcuts or spec.network or len(end.passed) < len(runs):
        return False
    if not all(run.looks_deterministic and run.seconds >= tuning.SECONDS_WORTH_SAVING for run in runs):
        return False
    outputs = {(run.output_digest, *sorted(series.digest for series in run.series.values())) for run in runs}
    printed = [line for own in runs[0].output.own.values() for line in own] if runs[0].output else []
    return len(outputs) == 1 and bool(runs[0].series or any(map(lines.numbers, printed)))


def all_clear(results: Results, alike: NoDifference | None) -> Comparison:
    spec, good, bad = results.spec, results.good, results.bad
    if what := _cut_off_difference(results):
        return missing_repeats(good, 2) or CutOffOutputDiffers(what)
    tails = [
        run.series[name].tail
        for name in results.quality_series
        for run in (*good.passed, *bad.passed)
        if name in run.series
    ]
    if spec.judge in ("auto", "metric") and tails and not any(map(math.isfinite, tails)):
        return BothDiverge(results.quality_series[0])
    if alike and not spec.varies_seed:
        return AllClear(alike)
    if alike is None and spec.judge == "metric":
        return NoMetric()
    if bad.passed[0].tests and None not in bad.passed[0].tests.values():
        return AllTestsSkipped()
    if doubt := compare_random_words(results):
        return doubt
    stopped_sooner = len(bad.passed) < _runs_to_exclude_a_crash(spec) and _looks_deterministic(spec, bad)
    return AllClear(alike, harmless_differences(results), stopped_sooner)


def _cut_off_difference(results: Results) -> str | None:
    """Series or lines beyond the limits of what is kept, if the ends differ in them. Only their digest is known."""
    if results.spec.metric or results.spec.judge == "crash" or not results.pairs:
        return None
    a, b = results.pairs[0]
    # What differs between two runs of the good end says nothing.
    varying = {part.kind for run in results.good.at_seed_0[1:] for part in run.left_out if part not in a.left_out}
    # Where the lines that were kept differ harmlessly, so will the rest.
    kept_lines_agree = a.output and b.output and a.output.own == b.output.own
    for part in (*b.left_out, *a.left_out):
        is_in_both = part in a.left_out and part in b.left_out
        if not is_in_both and part.kind not in varying and (part.kind == "series" or kept_lines_agree):
            return part.what
    return None

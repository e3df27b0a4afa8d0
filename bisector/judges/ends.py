"""How the good and the bad version differ, if they do. The result is the judge that the search goes by.

First they are compared at the same seed, which is cheap and often shows them identical. Then over seeds: failures
here, and numbers and output in `symptoms.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bisector import tuning
from bisector.judges import identical, setup_failures
from bisector.judges.all_clear import all_clear, clean_runs_needed
from bisector.judges.change import compare_exactly
from bisector.judges.comparison import (
    BadInput,
    BothBad,
    CannotTell,
    Comparison,
    End,
    MoreRuns,
    NoDifference,
    Reason,
    Strictness,
    missing_repeats,
    more_runs,
)
from bisector.judges.crash import CrashJudge, commonest_failure, failing_tests, same_failure
from bisector.judges.divergence import DivergenceJudge
from bisector.judges.judge import Judge, Rank
from bisector.judges.pattern import compare_patterns
from bisector.judges.repeatability import compare_repeats
from bisector.judges.symptoms import SymptomFinder
from bisector.runs.exact import Runs
from bisector.spec import Spec

_LACKS_AN_API = ("ImportError", "ModuleNotFoundError", "AttributeError")


@dataclass(frozen=True)
class UntestableEnd(CannotTell):
    role: Literal["good", "bad"]


class MostlySkipped(CannotTell):
    """The bad end skips nearly every run."""


class FailsUnlikeAnyJudge(CannotTell):
    """The bad end never passes, and has no one failure to search for."""


class GoodEndLacksAnApi(CannotTell):
    """The good end is too old or too new for the repro, and the bad end passes."""


class EndsSwapped(CannotTell):
    """The good end fails, and the bad end passes."""


class NeitherPasses(CannotTell):
    """Each end fails in its own way."""


@dataclass(frozen=True)
class BothFail(BothBad):
    # The same assert fails, on other values.
    values_differ: bool


class BothTimeOut(CannotTell):
    pass


class MetricOnlyOnBadEnd(CannotTell):
    pass


@dataclass(frozen=True)
class UnknownMetric(BadInput):
    reported: frozenset[str]


def compare(
    spec: Spec,
    good: End,
    bad: End,
    between: Sequence[Runs] = (),
    *,
    thorough: bool = True,
    are_neighbours: bool = False,
) -> Comparison:
    """`between` has the runs of the versions between them. `thorough` also rules out a failure at some seeds only."""
    for end in (good, bad):
        if end.runs and all(run.status in ("unbuildable", "skipped") for run in end.runs):
            return UntestableEnd("good" if end is good else "bad")
    if spec.good and (refusal := setup_failures.cannot_start(good, on_both_ends=False)):
        return refusal
    if not good.runs or not bad.runs:
        return more_runs(good, bad)
    clean_runs = clean_runs_needed(spec, bad) if thorough else 1
    finder = SymptomFinder(
        spec, good, bad, 1 - spec.confidence, between=between, elsewhere=between, are_neighbours=are_neighbours
    )
    return _compare_at_the_same_seed(finder, clean_runs) or _compare_over_seeds(finder, clean_runs)


def compare_inside(
    spec: Spec, good: End, bad: End, elsewhere: Sequence[Runs] = (), *, thorough: bool = False
) -> Comparison | None:
    """Look for a second change, between two versions that were run to find the first. None means that they are alike.

    Unless `thorough`, it asks for more runs only if those in hand look different.
    """
    error = tuning.SECOND_CHANGE_ERROR_SHARE * (1 - spec.confidence)
    found = _find_symptom(SymptomFinder(spec, good, bad, error, not thorough, elsewhere=elsewhere), clean_runs=1)
    return None if isinstance(found, Reason) and not (thorough and isinstance(found, CannotTell)) else found


def _compare_at_the_same_seed(finder: SymptomFinder, clean_runs: int) -> Comparison | None:
    """None if the ends differ there, and have to be compared over seeds."""
    spec = finder.spec
    if spec.judge not in ("auto", "metric") or spec.has_patterns or not finder.pairs:
        return None
    if not finder.series_names and (spec.metric or spec.judge == "metric"):
        return None
    # A test that is skipped fails no run.
    if identical.look_identical(finder, [*finder.further_events, *failing_tests(finder.good.runs, finder.bad.runs)]):
        found = identical.runs_needed(finder, clean_runs) or compare_repeats(finder) or finder.volatile_shift()
        return found or all_clear(finder, identical.Identical(finder))
    # What differs may only be a time or an id, and one repeat shows that more cheaply than seeds do.
    differing = {result.name for result in finder.differences_by_seed[0]}
    may_be_volatile = differing and differing.isdisjoint(finder.quality_series)
    return (
        missing_repeats(finder.good, 2) if may_be_volatile and len(finder.bad.passed) == len(finder.bad.runs) else None
    )


def _compare_over_seeds(finder: SymptomFinder, clean_runs: int) -> Comparison:
    spec, good, bad = finder.spec, finder.good, finder.bad
    found = _find_symptom(finder, clean_runs)
    if isinstance(found, Judge):
        # Before a minor series is searched, a loss that diverges at some seeds gets its chance to show.
        # One that has itself diverged is no minor matter.
        is_minor = found.rank == Rank.OTHER and not isinstance(found, DivergenceJudge)
        # An improvement passes only after as many clean runs as no difference does.
        waits = (is_minor and finder.quality_series) or finder.would_pass(found)
        return more_runs(bad) if waits and len(bad.runs) < clean_runs else found
    if isinstance(found, MoreRuns) or (found and spec.has_patterns):
        return found
    if not good.passed:
        return _good_end_fails(good, bad)
    if not bad.passed:
        return found or FailsUnlikeAnyJudge()
    if not isinstance(found, NoDifference | None):
        return found
    if spec.varies_seed and len(bad.passed) < clean_runs:
        return more_runs(bad) if len(bad.runs) < tuning.MOST_SKIPPED_RUNS else MostlySkipped()
    return all_clear(finder, found)


def _find_symptom(finder: SymptomFinder, clean_runs: int) -> Comparison | None:
    spec, good, bad = finder.spec, finder.good, finder.bad
    strictness = Strictness(finder.error, finder.is_screening)
    if spec.has_patterns and (matched := compare_patterns(spec, good, bad, strictness, clean_runs)):
        return matched
    crash = _compare_failures(finder, strictness)
    always_crashes = isinstance(crash, Judge) and crash.rank == Rank.FAILURE
    if not _has_numbers_to_compare(finder) or (always_crashes and not spec.metric and spec.judge == "auto"):
        return crash
    if spec.metric and spec.metric not in finder.good_series:
        return None if finder.is_screening else _metric_not_reported(finder)
    numbers = compare_exactly(spec, good, bad, strictness) if spec.judge == "change" else finder.most_important()
    if spec.judge == "auto":
        may_crash = crash and not isinstance(crash, NoDifference)
        return crash if may_crash and finder.would_pass(numbers) else _numbers_or_crash(spec, numbers, crash)
    return crash if always_crashes and not isinstance(numbers, Judge | MoreRuns) else numbers


def _has_numbers_to_compare(finder: SymptomFinder) -> bool:
    spec = finder.spec
    if not finder.good.passed or spec.judge == "crash" or spec.has_patterns:
        return False
    if finder.bad.passed:
        return True
    # The bad end may fail only after it has given all of the metric that was asked for.
    judges = finder.level_judges[:1] if spec.metric and spec.varies_seed else []
    return any(judge.usable_runs(finder.bad.runs) for judge in judges)


def _numbers_or_crash(spec: Spec, numbers: Comparison | None, crash: Comparison | None) -> Comparison | None:
    """A flaky crash must not take the search away from a metric that was asked for, or that clearly differs."""
    if isinstance(numbers, Judge) and (not isinstance(crash, Judge) or numbers.rank < crash.rank):
        return numbers
    if isinstance(crash, Judge) and not (spec.metric and isinstance(numbers, MoreRuns)):
        return crash
    return numbers if isinstance(numbers, MoreRuns) else crash or numbers


def _compare_failures(finder: SymptomFinder, strictness: Strictness) -> Comparison | None:
    good, bad = finder.good, finder.bad
    judges = failing_tests(good.runs, bad.runs)
    if good.passed and (failure := commonest_failure(bad.runs)):
        # A failure of the process says more than that a test was unfinished or skipped.
        failed_tests = sum(judge.signature.kind not in ("unfinished", "skipped") for judge in judges)
        judges.insert(failed_tests, CrashJudge(signature=failure))
    results = []
    for judge in judges:
        events, runs = judge.count(bad.runs)
        if events < runs:
            if events < 2 and strictness.is_screening:
                continue
            has_metrics = any(run.series for run in bad.passed)
            judge = replace(judge, rank=Rank.FLAKY_FAILURE, fewest_events=2 if has_metrics else 1)
        results.append(finder.compare_events(judge, strictness))
    # A judge comes before a request for runs, and that before a reason to stop.
    return min(
        filter(None, results), key=lambda one: (isinstance(one, Reason), isinstance(one, MoreRuns)), default=None
    )


def _metric_not_reported(finder: SymptomFinder) -> Reason:
    reported = frozenset({*finder.good_series, *finder.bad_series})
    return MetricOnlyOnBadEnd() if finder.spec.metric in reported else UnknownMetric(reported)


def _good_end_fails(good: End, bad: End) -> Comparison:
    both_time_out = all(run.timed_out for run in (*good.runs, *bad.runs))
    # A training that was under way would only time out again. Anything else may have been bad luck.
    if len(good.runs) < 2 and not (both_time_out and good.runs[0].steps):
        return more_runs(good)
    if both_time_out:
        return BothTimeOut()
    on_good, on_bad = commonest_failure(good.runs), commonest_failure(bad.runs)
    assert on_good is not None
    if on_bad is None:
        return GoodEndLacksAnApi() if on_good.kind in _LACKS_AN_API else EndsSwapped()
    if not same_failure(on_good, on_bad):
        return NeitherPasses()
    judge = CrashJudge(signature=on_bad)
    return setup_failures.cannot_start(good, on_both_ends=True) or BothFail(
        values_differ=bool(judge.with_finer_distinction(judge.usable_runs(good.runs), judge.usable_runs(bad.runs)))
    )

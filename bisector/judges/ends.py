"""The two ends define good and bad. This decides how they differ, if they do, and so which judge the search uses."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from bisector.judges import count_model, harmless, identical, startup
from bisector.judges.change import compare_exactly
from bisector.judges.comparison import FEWEST_SEEDS, Comparison, End, More, Scrutiny, cannot_tell, more, repeats, same
from bisector.judges.crash import CrashJudge, brief, commonest_failure, failing_tests, same_failure
from bisector.judges.evidence import Runs
from bisector.judges.judge import Judge, Rank
from bisector.judges.pattern import compare_patterns
from bisector.judges.repeatability import compare_repeats
from bisector.judges.symptoms import Profiles
from bisector.metrics import lines
from bisector.spec import Spec
from bisector.verdict import Verdict

_EXCLUDED_RATE = 0.25
_MOST_RUNS = 100
# Quicker runs are repeated in any case.
_WORTH_SECONDS = 2.0
# Two candidates inside the range are further chances to differ by luck, so each pair gets a part of the error.
_INNER_SHARE = 0.2


def compare(
    spec: Spec,
    good: End,
    bad: End,
    between: Sequence[Runs] = (),
    *,
    thorough: bool = True,
    are_neighbours: bool = False,
) -> Comparison:
    """`thorough` also rules out a crash or a divergence at some seeds before it calls the ends alike."""
    for role, end in (("good", good), ("bad", bad)):
        if end.runs and all(run.status in ("unbuildable", "skipped") for run in end.runs):
            reason = end.runs[0].failure.message if end.runs[0].failure else "it was skipped"
            return cannot_tell(
                f"the {role} end, {end.name}, is untestable: {reason.rstrip('.')}. Try another --{role}."
            )
    if spec.good and (refused := _cannot_start(spec, good, on_both_ends=False)):
        return refused
    if not good.runs or not bad.runs:
        return more(good, bad)
    clean_runs = count_model.runs_to_exclude(_EXCLUDED_RATE, spec.confidence) if thorough else 1
    if _repeats_itself(spec, bad):
        clean_runs = min(clean_runs, FEWEST_SEEDS)
    profiles = Profiles(
        spec, good, bad, 1 - spec.confidence, between=between, elsewhere=between, are_neighbours=are_neighbours
    )
    if at_the_same_seed := _at_the_same_seed(profiles, clean_runs):
        return at_the_same_seed
    found = _symptom(profiles, clean_runs)
    if not good.passed and not isinstance(found, Judge | More) and not (found and spec.has_patterns):
        return _good_end_fails(spec, good, bad)
    if isinstance(found, Judge):
        # Before a lesser symptom takes the search, a divergence at some seeds gets its chance to show.
        waits = found.rank == Rank.OTHER and profiles.quality and len(bad.runs) < clean_runs
        return more(bad) if waits else found
    if isinstance(found, More) or (found and (found.outcome != "no_difference" or not bad.passed or spec.has_patterns)):
        return found
    if not bad.passed:
        return cannot_tell(f"{bad.name} fails in a way that the good end does not, but no judge can follow it.")
    if spec.judge in ("auto", "crash", "metric") and len(bad.passed) < clean_runs:
        return more(bad) if len(bad.runs) < _MOST_RUNS else cannot_tell(f"{bad.name} is mostly skipped.")
    return _all_clear(profiles, found)


def _at_the_same_seed(profiles: Profiles, clean_runs: int) -> Comparison | None:
    """None if the ends differ there, and have to be compared over seeds."""
    spec, good = profiles.spec, profiles.good
    if spec.judge not in ("auto", "metric") or spec.has_patterns or not profiles.pairs:
        return None
    if not profiles.names and (spec.metric or spec.judge == "metric"):
        return None
    if identical.look_identical(profiles):
        need = identical.runs_wanted(profiles, clean_runs) or compare_repeats(profiles) or profiles.volatile_shift()
        return need or _all_clear(profiles, identical.verdict(profiles))
    # What differs may only be a time or an id, and one repeat tells that more cheaply than seeds do.
    differing = {result.name for result in profiles.differences(*profiles.pairs[0])}
    may_be_volatile = (
        differing and differing.isdisjoint(profiles.quality) and len(profiles.bad.passed) == len(profiles.bad.runs)
    )
    return repeats(good, 2) if may_be_volatile else None


def _repeats_itself(spec: Spec, end: End) -> bool:
    """Whether runs that take a while have all given the same numbers, with no chance in sight to give others."""
    runs = end.runs
    is_plain = all(run.status == "passed" and run.took_no_chances and run.seconds >= _WORTH_SECONDS for run in runs)
    shown = {(run.output_digest, *sorted(series.digest for series in run.series.values())) for run in runs}
    printed = [line for own in runs[0].output.own.values() for line in own] if runs[0].output else []
    has_numbers = bool(runs[0].series or any(map(lines.numbers, printed)))
    return spec.shortcuts and not spec.network and is_plain and len(shown) == 1 and has_numbers


def compare_inside(
    spec: Spec, good: End, bad: End, elsewhere: Sequence[Runs] = (), *, thorough: bool = False
) -> Comparison | None:
    """Of two candidates that were run for another symptom's sake, the one nearer the good end first.

    Unless `thorough`, they cost further runs only if those in hand look different. None means that they are alike.
    """
    found = _symptom(
        Profiles(spec, good, bad, _INNER_SHARE * (1 - spec.confidence), not thorough, elsewhere=elsewhere), 1
    )
    return None if isinstance(found, Verdict) and (found.outcome != "inconclusive" or not thorough) else found


def _symptom(profiles: Profiles, clean_runs: int) -> Comparison | None:
    spec, good, bad = profiles.spec, profiles.good, profiles.bad
    scrutiny = Scrutiny(profiles.error, None if profiles.screens else 1.0)
    if spec.has_patterns and (matched := compare_patterns(spec, good, bad, scrutiny, clean_runs)):
        return matched
    crash = _compare_failures(profiles, scrutiny)
    always = isinstance(crash, Judge) and crash.rank == Rank.FAILURE
    if not good.passed or spec.judge == "crash" or spec.has_patterns:
        return crash
    if not bad.passed and not (spec.metric and spec.varies_seed and _gives_the_metric(profiles)):
        return crash
    if always and not spec.metric and spec.judge == "auto":
        return crash
    if spec.metric and spec.metric not in profiles.on_good:
        return None if profiles.screens else _never_reported(profiles)
    numbers = compare_exactly(spec, good, bad, scrutiny) if spec.judge == "change" else profiles.strongest()
    if spec.judge != "auto":
        return crash if always and not isinstance(numbers, Judge | More) else numbers
    # Flaky crashes must not take a search away from a metric that was asked for, or that clearly differs.
    if isinstance(numbers, Judge) and (not isinstance(crash, Judge) or numbers.rank < crash.rank):
        return numbers
    if isinstance(crash, Judge) and not (spec.metric and isinstance(numbers, More)):
        return crash
    return numbers if isinstance(numbers, More) else crash or numbers


def _gives_the_metric(profiles: Profiles) -> bool:
    """Whether the bad end fails only after it has given all of the metric that was asked for."""
    return any(judge.usable_runs(profiles.bad.runs) for judge in profiles.level_judges[:1])


def _compare_failures(profiles: Profiles, scrutiny: Scrutiny) -> Comparison | None:
    good, bad = profiles.good, profiles.bad
    failure = commonest_failure(bad.runs)
    judges = failing_tests(good.runs, bad.runs)
    if failure and good.passed:
        # A failure of the process says more than that a test was unfinished or skipped.
        judges.insert(
            sum(judge.signature.kind not in ("unfinished", "skipped") for judge in judges),
            CrashJudge(signature=failure),
        )
    results = []
    for judge in judges:
        events, runs = judge.count(bad.runs)
        if events < runs:
            if events < 2 and scrutiny.screens:
                continue
            judge = replace(
                judge, rank=Rank.FLAKY_FAILURE, fewest_events=2 if any(run.series for run in bad.passed) else 1
            )
        results.append(profiles.compare_events(judge, scrutiny))
    return min(
        filter(None, results), key=lambda result: (isinstance(result, Verdict), isinstance(result, More)), default=None
    )


def _never_reported(profiles: Profiles) -> Verdict:
    metric, seen = profiles.spec.metric or "", {*profiles.on_good, *profiles.on_bad}
    if metric in seen:
        return cannot_tell(f"{profiles.good.name} does not report {metric}. See its log, or choose another --metric.")
    nearest = sorted(seen, key=lambda name: (-difflib.SequenceMatcher(None, metric, name).ratio(), name))
    found = (
        f"It reported: {', '.join(nearest[:20])}." if seen else f"It reported no metric; print it as `{metric}=0.3`."
    )
    return Verdict("error", f"The repro never reported a metric named {metric!r}. {found}", fault="input")


def _cannot_start(spec: Spec, good: End, *, on_both_ends: bool) -> Verdict | None:
    failed = [run for run in good.runs if run.status == "failed"]
    if good.passed or not failed or None in failed[0].tests.values():
        return None
    if failed[0].output and failed[0].output.good_match is not None:
        return None
    return startup.cannot_start(good.name, failed[0], on_both_ends=on_both_ends)


def _good_end_fails(spec: Spec, good: End, bad: End) -> Comparison:
    if len(good.runs) < 2:
        return more(good)
    failure, other = commonest_failure(good.runs), commonest_failure(bad.runs)
    assert failure is not None
    hint = startup.advice(failure)
    if other is None:
        if failure.kind in ("ImportError", "ModuleNotFoundError", "AttributeError"):
            return cannot_tell(
                f"{good.name}, given as good, cannot run the repro: it fails with {brief(failure)}. "
                + (hint or "Choose a --good that has what the repro uses.")
            )
        message = (
            f"The ends look swapped: {good.name}, given as good, fails with {brief(failure)}, and {bad.name} passes. "
            f"Swap --good and --bad, or choose a --good that can run the repro. {hint}"
        )
        return Verdict("inconclusive", message.strip(), ends="better")
    if not same_failure(failure, other):
        return cannot_tell(
            f"neither end passes: {good.name} fails with {brief(failure)}, and {bad.name} with {brief(other)}. "
            + (hint or "Choose a --good that can run the repro.")
        )
    if refused := _cannot_start(spec, good, on_both_ends=True):
        return refused
    judge = CrashJudge(signature=other)
    if judge.finer(judge.usable_runs(good.runs), judge.usable_runs(bad.runs)):
        hint = (
            f"On {bad.name} it is {brief(other)}. To bisect that difference, print the values in place of the assert."
        )
    return same(
        f"Both ends are bad: {good.name} and {bad.name} fail with {brief(failure)}. "
        + (hint or "If that is the bug, try another --good, or leave it out; if not, see the log and mend the repro.")
    )


def _all_clear(profiles: Profiles, alike: Verdict | None) -> Comparison:
    """The no-difference verdict, or an inconclusive one if output that was cut off differs."""
    spec, good, bad = profiles.spec, profiles.good, profiles.bad
    if unseen := harmless.unseen_difference(profiles):
        step = "Print less, or choose one series with --metric."
        return repeats(good, 2) or cannot_tell(f"the ends differ in what could not be kept: {unseen}. {step}")
    notes = tuple(f"Not compared one by one: {part.what}." for part in bad.passed[0].left_out)
    if alike and not spec.varies_seed:
        return replace(alike, notes=notes)
    if alike is None and spec.judge == "metric":
        return cannot_tell("the repro reports no metric on both ends. Print one as `loss=0.3`, or assert on it.")
    if bad.passed[0].tests and None not in bad.passed[0].tests.values():
        return cannot_tell(f"every test is skipped on {bad.name}. See its log.")
    crashes = f"{len(bad.passed)} clean runs of {bad.name} exclude a crash rate of {_EXCLUDED_RATE:.0%}."
    if len(bad.passed) < count_model.runs_to_exclude(_EXCLUDED_RATE, spec.confidence) and _repeats_itself(spec, bad):
        crashes = (
            f"{len(bad.passed)} runs of {bad.name} gave the same numbers at different seeds, and no random number was "
            "seen to be drawn. If it fails only now and then, try --no-shortcuts."
        )
    hints = " ".join(harmless.harmless_differences(profiles))
    if alike:
        return replace(alike, message=f"{alike.message} {crashes} {hints}".strip(), notes=notes)
    step = hints or "Try another --bad, or have the repro print what is wrong."
    return replace(same(f"Both ends are good: {good.name} and {bad.name} pass, and {crashes} {step}"), notes=notes)

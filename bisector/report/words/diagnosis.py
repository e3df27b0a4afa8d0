"""The diagnosis, from the record of its stage."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from bisector.diagnosis import Diagnosis, FirstStep, Operation, Part, RelatedCommit, SeriesDifference
from bisector.explain.cause import version_of
from bisector.explain.diagnosis import Diagnosed, Obstacle
from bisector.explain.differences import PartingSeries
from bisector.index import repositories
from bisector.report.words.text import counted
from bisector.spec import Spec
from bisector.traces.records import DifferingCall, EventKind, Parting, Replayed, Script, StepComparison
from bisector.trial import Recipe

_MOST_LISTED = 5
_MOST_CALLS_IN_ORDER = 12
_SAME_NORM = 1e-3
_PARTS: dict[EventKind, Part] = {
    "batch": "data",
    "input": "data",
    "gradients": "gradients",
    "learning_rate": "learning_rate",
    "update": "update",
}
_SUBJECTS: dict[EventKind, str] = {
    "batch": "the batch from {}",
    "input": "the input of {}",
    "computed input": "the input of {}",
    "weights": "a starting weight of {}",
    "forward": "the output of {}",
    "loss": "the loss",
    "gradients": "the gradient of {}",
    "learning_rate": "the learning rate of {}",
    "update": "the update of {}",
}
_OBSTACLES = {
    Obstacle.SYMPTOM_IS_GONE: "With tracing, the repro no longer shows the symptom, so no step or operation is named.",
    Obstacle.DOES_NOT_REPEAT: "Two runs of the bad version differ at the same seed, so no first step is named.",
}


def _numbers(good: float, bad: float) -> tuple[str, str]:
    """With as many digits as tell them apart."""
    digits = next((n for n in range(3, 10) if f"{good:.{n}g}" != f"{bad:.{n}g}"), 3)
    one, other = ("NaN" if math.isnan(value) else f"{value:.{digits}g}" for value in (good, bad))
    return one, other


def _series(found: PartingSeries) -> SeriesDifference:
    good, bad = found.series
    if found.values is None:
        return SeriesDifference(
            found.name, found.step, f"{found.name} has {counted(bad.count, 'value')}, not {good.count}."
        )
    expected, got = _numbers(*found.values)
    message = f"{found.name} is {got}, not {expected}"
    if max(good.count, bad.count) > 1:
        ends = _numbers(good.tail, bad.tail)
        message += f", at its step {found.step}"
        if not found.is_not_finite and ends[0] != ends[1] and ends != (expected, got):
            message += f"; it ends near {ends[1]}, not {ends[0]}"
    return SeriesDifference(found.name, found.step, f"{message}.")


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")


def _orders(good: Sequence[str], bad: Sequence[str]) -> str:
    counts = Counter(good), Counter(bad)
    names = [name for name in {**counts[0], **counts[1]} if counts[0][name] != counts[1][name]]
    changes = [
        f"`{name}` is not called in that step"
        if not counts[1][name]
        else f"`{name}` is called {_times(counts[1][name])} a step, not {_times(counts[0][name])}"
        for name in names
    ]
    listed = [", ".join(calls[:_MOST_CALLS_IN_ORDER]) for calls in (good, bad)]
    return "; ".join(changes) or f"the calls come in the order {listed[1]}, not {listed[0]}"


def _what_differs(parting: Parting, steps: tuple[int, int]) -> str:
    subject = _SUBJECTS[parting.what].format(f"`{parting.where}`")
    if parting.how == "ends":
        return f"the training takes {counted(steps[1], 'step')}, not {steps[0]}"
    if parting.how == "raises":
        return f"`{parting.where}` raises"
    if parting.how == "size":
        return f"{subject} has {counted(parting.values[1], 'element')}, not {parting.values[0]:.0f}"
    expected, got = _numbers(*parting.values)
    if not math.isfinite(parting.values[1]):
        return f"{subject} {'is' if parting.is_number else 'holds'} {got}"
    if not parting.is_number and math.isclose(*parting.values, rel_tol=_SAME_NORM):
        return f"{subject} has other values, of about the same norm"
    return f"{subject} {'is' if parting.is_number else 'has norm'} {got}, not {expected}"


def _first_step(parting: Parting, comparison: StepComparison) -> FirstStep:
    is_known = parting.is_exact or parting.how in ("raises", "ends")
    when = f"In step {parting.step}" if is_known else f"After step {parting.agreed_at} and by step {parting.step}"
    same = "the loss is the same, but " if parting.same_loss and parting.what in ("gradients", "update") else ""
    clauses = [
        f"{when}{' (counting from 0)' if parting.step < 10 else ''}, {same}{_what_differs(parting, comparison.steps)}"
    ]
    if parting.modes[0] != parting.modes[1]:
        clauses.append(f"it is in {parting.modes[1]} mode, not in {parting.modes[0]} mode")
    if parting.orders:
        clauses.append(_orders(*parting.orders))
    if parting.other_draws and parting.how != "raises":
        clauses.append("the two have drawn other random numbers by then, which may be all that this shows")
    part = _PARTS.get(parting.what, "forward")
    return FirstStep(parting.step, part, parting.where, "; ".join(clauses) + ".", max(comparison.steps))


def torch_of(recipe: Recipe) -> str:
    return f"torch {version_of(recipe, 'torch')}"


def _environment(recipe: Recipe) -> str:
    return "\n".join([f"Python {recipe.python}", *recipe.pins])


def _fault(call: DifferingCall, script: Script) -> str:
    if call.mismatch == "raises":
        return f"fails with {script.got}"
    result = "a gradient" if call.pass_ == "backward" else "a result"
    return {
        "not_finite": f"gives {result} that is not finite",
        "values": "gives another gradient" if call.pass_ == "backward" else "gives another result",
        "shape": f"gives {result} of another shape",
        "dtype": f"gives {result} of another dtype",
    }[call.mismatch]


def _operation(spec: Spec, found: Diagnosed, call: DifferingCall, script: Script) -> Operation:
    good, bad = torch_of(found.good), torch_of(found.bad)
    part = "second derivative" if call.twice else f"{call.pass_} pass"
    at = f" (called at {call.called_at})" if call.called_at else ""
    message = f"On {bad}, the {part} of {call.name}{at} {_fault(call, script).rstrip('.')}."
    message += f" A script of {len(script.text.splitlines())} lines shows it, and passes on {good}."
    if script.right:
        message += f" By {script.told_by}, {good if script.right == 'good' else bad} is right."
    if script.has_data:
        message += " It holds values from your run, since random ones do not show it."
    touching = found.commits and found.commits.touching_commits
    return Operation(
        name=call.name,
        pass_=call.pass_,
        called_at=call.called_at,
        script=script.text,
        right=script.right and ("first" if (script.right == "good") == spec.finds_fix else "before"),
        message=message,
        has_your_data=script.has_data,
        expected=script.expected or "no error",
        got=script.got,
        traceback=script.traceback,
        good_environment=_environment(found.good),
        bad_environment=_environment(found.bad),
        commits=tuple(
            RelatedCommit(commit.sha, commit.subject, repositories.commit_url(touching.page, commit.sha))
            for commit in touching.commits
        )
        if touching
        else (),
    )


def _of_the_steps(found: Diagnosed) -> Iterator[str]:
    comparison = found.steps and found.steps.comparison
    if found.obstacle:
        yield _OBSTACLES[found.obstacle]
    elif found.steps and comparison is None:
        yield f"The steps were not compared: {found.steps.problem}."
    elif comparison and comparison.drifts_from is not None and not comparison.parting:
        yield f"No one step differs: they drift apart, as by rounding, from about step {comparison.drifts_from}."
    elif comparison and comparison.compared and not comparison.parting:
        yield f"The data, values, gradients and updates agree in all {counted(comparison.compared, 'traced step')}."


def _of_the_calls(found: Diagnosed, replayed: Replayed) -> Iterator[str]:
    is_named = found.script is not None and found.script.script is not None
    others = list(
        dict.fromkeys(call.name for call in replayed.differing if not found.suspect or call.name != found.suspect.name)
    )
    compared = f"{replayed.compared:,} calls into torch were replayed on both versions"
    if not replayed.differing:
        yield f"{compared}, and they agree." if replayed.compared else "No call into torch could be replayed."
    elif not is_named:
        yield f"{compared}, and none is confirmed as the cause."
    if found.suspect and found.script and not is_named:
        yield f"{found.suspect.name} differs there, but {found.script.problem}."
    if others:
        more = f" and {len(others) - _MOST_LISTED} more" if len(others) > _MOST_LISTED else ""
        listed = f"{', '.join(others[:_MOST_LISTED])}{more}"
        yield f"Also different between the two versions, but not shown to be the cause: {listed}."
    if replayed.left_out and not is_named:
        why = "the time ran out" if replayed.out_of_time else "they are random, or do not run alone on the good version"
        yield f"{replayed.left_out:,} more could not be compared in full: {why}."


def _notes(found: Diagnosed) -> Iterator[str]:
    yield from _of_the_steps(found)
    if found.replay and found.replay.replayed:
        yield from _of_the_calls(found, found.replay.replayed)
    elif found.replay:
        yield f"No call into torch was replayed: {found.replay.problem}."
    elif found.steps and found.good.has_the_same("torch", found.bad):
        yield f"Both versions run on {torch_of(found.good)}, so no operation of torch is at fault."
    elif found.calls_hide_it:
        yield "Recording the calls into torch hides the symptom, so none was compared."
    if found.commits and not (touching := found.commits.touching_commits):
        yield f"Commits that touch the operation were not looked up: {found.commits.problem}."
    elif found.commits and touching and not touching.commits:
        yield "No commit between the two releases names the operation."


def diagnosis(spec: Spec, found: Diagnosed) -> Diagnosis:
    comparison, script = found.steps and found.steps.comparison, found.script and found.script.script
    replayed = found.replay and found.replay.replayed
    return Diagnosis(
        differences=tuple(map(_series, found.series)),
        new_warnings=found.warnings,
        first_step=_first_step(found.parting, comparison) if found.parting and comparison else None,
        operation=_operation(spec, found, found.suspect, script) if found.suspect and script else None,
        calls_compared=replayed.compared if replayed else 0,
        notes=tuple(_notes(found)),
    )

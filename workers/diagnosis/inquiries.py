"""The lookups of a diagnosis. What goes wrong in one is an answer, since the verdict stands without it."""

from dataclasses import replace

from bisector.errors import MachineError
from bisector.traces.calls import Call, read_calls
from bisector.traces.records import Inquiry
from bisector.traces.replaying import replay_calls
from bisector.traces.script import failed_alike, write_script
from bisector.traces.steps import compare_steps
from bisector.trial import Answer, Lookup, Recipe
from workers.commits.git import GitError
from workers.diagnosis import later_releases, touching_commits
from workers.diagnosis.bench import Bench
from workers.diagnosis.replayer import replaying
from workers.execution.secrets import Secrets
from workers.execution.task import UntestableError


def _trace(bench: Bench, digest: str) -> bytes:
    if digest not in bench.job.traces:
        raise UntestableError("a trace is no longer stored")
    return bench.job.traces[digest]


def _calls(bench: Bench, digest: str) -> list[Call]:
    """A line of a notebook goes by its cell."""
    calls = read_calls(_trace(bench, digest))
    return [replace(one, called_at=bench.repro.place(*one.place.at)) if one.place.at else one for one in calls]


def _first_step(bench: Bench, lookup: Lookup, inquiry: Inquiry, good: Recipe, bad: Recipe) -> Answer:
    traces = [_trace(bench, digest) for digest in inquiry.traces]
    same_build = good.has_the_same("torch", bad)
    return Answer(lookup, comparison=compare_steps(*traces, same_build=same_build, both_ran_out=inquiry.both_ran_out))


def _replay(bench: Bench, lookup: Lookup, inquiry: Inquiry, good: Recipe, bad: Recipe) -> Answer:
    traces = {digest: _calls(bench, digest) for digest in inquiry.traces}
    with bench.places(good, bad) as places, replaying(bench, *places) as replay:
        bench.task.activity = "replaying calls into torch"
        return Answer(lookup, replayed=replay_calls(replay, traces, inquiry.steps))


def _script(bench: Bench, lookup: Lookup, inquiry: Inquiry, good: Recipe, bad: Recipe) -> Answer:
    assert inquiry.call
    call = next(one for one in _calls(bench, inquiry.call.trace) if one.place.call == inquiry.call.number)
    with bench.places(good, bad) as places:
        with replaying(bench, *places) as replay:
            bench.task.activity = f"writing a script for {call.name}"
            script = write_script(replay, replace(call, twice=inquiry.call.twice))
        if script is None:
            raise UntestableError("no small script shows it")
        on_good, on_bad = (bench.failure_of(script.text, place) for place in places)
    if on_good is not None or on_bad is None or not failed_alike(script, on_bad):
        raise UntestableError("its script, run alone, does not show it")
    return Answer(lookup, script=replace(script, traceback=on_bad))


_KINDS = {
    "first_step": _first_step,
    "replay": _replay,
    "script": _script,
    "later_releases": later_releases.answer,
    "touching_commits": touching_commits.answer,
}


def answer(bench: Bench, lookup: Lookup) -> Answer:
    assert lookup.inquiry and lookup.old and lookup.new
    try:
        found = _KINDS[lookup.kind](bench, lookup, lookup.inquiry, lookup.old, lookup.new)
    except (GitError, UntestableError, MachineError) as error:
        found = Answer(lookup, problem=str(error).rstrip("."))
    except TimeoutError:
        found = Answer(lookup, problem="the time for replays ran out")
    except ValueError:
        # The repro can write to its traces too.
        found = Answer(lookup, problem="a trace is damaged")
    return replace(Secrets(bench.job.spec.env).masked(found), lookup=lookup)

"""The stage that says what broke: all that differs, the first step that does, and the torch operation at fault."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from typing import Literal

from bisector import tuning
from bisector.context import Context, Done, Need
from bisector.explain import operations
from bisector.explain.asking import BudgetError, Partial, best_so_far, both
from bisector.explain.cause import Cause
from bisector.explain.differences import PartingSeries, differing_series, new_warnings
from bisector.explain.oracle import Oracle
from bisector.traces.records import DifferingCall, Inquiry, Parting, StepComparison, Tracing
from bisector.trial import Answer, Behaviour, Lookup, Observation, Recipe

Kind = Literal["first_step", "replay", "script", "later_releases", "touching_commits"]


class Obstacle(Enum):
    """Why no first step is given."""

    SYMPTOM_IS_GONE = auto()
    DOES_NOT_REPEAT = auto()


@dataclass(frozen=True)
class Diagnosed(Partial):
    # The two environments that are compared.
    good: Recipe
    bad: Recipe
    series: tuple[PartingSeries, ...]
    warnings: tuple[str, ...]
    steps: Answer | None = None
    # Set once a second run of the bad side has shown that it is not chance.
    parting: Parting | None = None
    obstacle: Obstacle | None = None
    # The symptom shows only without the recording of calls.
    calls_hide_it: bool = False
    replay: Answer | None = None
    suspect: DifferingCall | None = None
    script: Answer | None = None
    later_releases: Answer | None = None
    commits: Answer | None = None


class _Tracer:
    """Traced runs of two environments at one seed, and lookups about them."""

    def __init__(self, oracle: Oracle, good: Observation, bad: Observation) -> None:
        assert good.recipe and bad.recipe
        self._oracle, self._seed = oracle, bad.trial.seed
        self.good, self.bad, self.runs_left = good.recipe, bad.recipe, oracle.most_runs
        self.compares_calls = not self.good.has_the_same("torch", self.bad)
        self.calls_hide_it = False
        # A sample of the steps would miss the last one, and what follows it.
        counts = {run.steps.count for run in (good, bad) if run.steps}
        self._last_steps = tuple(sorted({max(0, step) for count in counts for step in (count - 1, count)}))

    def _run(self, recipe: Recipe, tracing: Tracing) -> Observation:
        return self._oracle.run(replace(self._oracle.trial(recipe), seed=self._seed, tracing=tracing))

    def _spend(self, runs: int) -> None:
        if runs > self.runs_left:
            raise BudgetError
        self.runs_left -= runs

    def _pair(self, good: Tracing, bad: Tracing) -> tuple[Observation, Observation]:
        self._spend(2)
        return both(partial(self._run, self.good, good), partial(self._run, self.bad, bad))

    def whole_runs(self) -> tuple[Observation, Observation] | None:
        """None unless they still show the symptom. Calls are recorded on the bad side only, and replayed on both."""
        tracing, sides = Tracing(self._last_steps), _sides(self._oracle)
        good, bad = self._pair(tracing, replace(tracing, calls=self.compares_calls))
        if self.compares_calls and self._oracle.leans_to(bad) != sides[1]:
            self._spend(1)
            self.compares_calls, self.calls_hide_it = False, True
            bad = self._run(self.bad, tracing)
        return (good, bad) if tuple(map(self._oracle.leans_to, (good, bad))) == sides else None

    def ask(self, kind: Kind, inquiry: Inquiry, good: Recipe | None = None) -> Answer:
        return self._oracle.answer(Lookup(kind, "torch", good or self.good, self.bad, inquiry=inquiry))

    def compare(self, one: Observation, other: Observation) -> Answer:
        ran_out = not any(run.status == "short" or run.was_stopped or run.timed_out for run in (one, other))
        return self.ask("first_step", Inquiry((one.traces.steps, other.traces.steps), ran_out), one.recipe)

    def look_closer(self, found: StepComparison, bad: Observation) -> tuple[Parting | None, Observation]:
        """The parting, with the steps before it traced too, and the bad run in which it was seen."""
        parting, count = found.parting, max(2, min(tuning.STEPS_OF_A_CLOSER_LOOK, found.room))
        # One run is kept for the check that the bad side repeats.
        while parting and not parting.is_exact and parting.how in ("values", "size") and self.runs_left > 2:
            first, last = parting.agreed_at + 1, parting.step
            steps = {first + n * (last - first) // (count - 1) for n in range(count)}
            steps |= (
                {found.first_nan - 1, found.first_nan} if found.first_nan and first < found.first_nan < last else set()
            )
            tracing = Tracing(tuple(sorted(steps)), ends_early=True)
            pair = self._pair(tracing, tracing)
            closer = self.compare(*pair).comparison
            if (
                not closer
                or not closer.parting
                or closer.parting.agreed_at == parting.agreed_at < closer.parting.step - 1
            ):
                break
            parting, bad = closer.parting, pair[1]
        return parting, bad

    def watched_run(self, step: int) -> Observation:
        """The bad side again, up to this step, with a look at each of its calls."""
        self._spend(1)
        return self._run(self.bad, Tracing(_up_to(step), self.compares_calls, ends_early=True))


def _up_to(step: int) -> tuple[int, ...]:
    return (step - 1, step) if step else (step,)


def _sides(oracle: Oracle) -> tuple[Behaviour, Behaviour]:
    """(good, bad)."""
    return ("new", "old") if oracle.spec.finds_fix else ("old", "new")


def _telling_pair(oracle: Oracle, old: Recipe, new: Recipe) -> tuple[Observation, Observation] | None:
    """A good and a bad run, at the lowest seed at which they show the symptom."""
    runs = {"old": oracle.runs_in(old), "new": oracle.runs_in(new)}
    good, bad = sides = _sides(oracle)
    pairs = [(a, b) for a in runs[good] for b in runs[bad] if a.trial.seed == b.trial.seed]
    pairs.sort(key=lambda pair: pair[0].trial.seed)
    return next((pair for pair in pairs if tuple(map(oracle.leans_to, pair)) == sides), None)


def diagnose(context: Context) -> Need[Diagnosed] | Done[Diagnosed | None]:
    spec, cause = context.spec, context.get(Cause)
    oracle, suspect = cause.oracle.spending("diagnosis"), cause.suspect
    if not spec.explain:
        return Done(None)
    # The fewer packages lie between the two, the more of what differs is the culprit's.
    closest = _telling_pair(oracle, suspect.old, suspect.new) if suspect and suspect.is_shown else None
    if (pair := closest or _telling_pair(oracle, oracle.old, oracle.new)) is None:
        return Done(None)
    tracer = _Tracer(oracle, *pair)
    good_runs = oracle.runs_in(tracer.good)
    start = Diagnosed(
        tracer.good, tracer.bad, tuple(differing_series(*pair, good_runs)), tuple(new_warnings(good_runs, pair[1]))
    )
    has_torch = all("torch" in recipe.versions for recipe in (tracer.good, tracer.bad))
    # Tracing costs time and memory, and one run says nothing of whether runs repeat.
    if not has_torch or spec.measures_cost or oracle.judge.runs_to_judge > 1:
        return Done(start)
    return best_so_far(context, start, _traced(tracer, start, cause))


def _traced(tracer: _Tracer, found: Diagnosed, cause: Cause) -> Iterator[Diagnosed]:
    if (pair := tracer.whole_runs()) is None:
        yield replace(found, obstacle=Obstacle.SYMPTOM_IS_GONE)
        return
    good, bad = pair
    if not bad.traces.steps:
        return
    steps = tracer.compare(good, bad) if good.traces.steps else None
    comparison, traces = steps and steps.comparison, [bad.traces.calls]
    parting, seen_in = tracer.look_closer(comparison, bad) if comparison else (None, bad)
    found = replace(found, steps=steps, calls_hide_it=tracer.calls_hide_it)
    step = parting.step if parting else None
    # Where other random numbers or rounding part the two, the step at which the symptom appears still tells.
    if comparison and (parting is None or parting.other_draws):
        step = next((one for one in (comparison.first_nan, comparison.raises_at, step) if one is not None), None)
    if step is not None:
        watched = tracer.watched_run(step)
        traces.insert(0, watched.traces.calls)
        found = _with_parting(found, parting, tracer.compare(seen_in, watched).comparison) if parting else found
    yield found
    if tracer.compares_calls:
        inquiry = Inquiry(tuple(filter(None, traces)), steps=() if step is None else _up_to(step))
        yield from _with_operation(tracer, found, inquiry, bad, cause)


def _with_parting(found: Diagnosed, parting: Parting, control: StepComparison | None) -> Diagnosed:
    """`control` compares two runs of the bad side."""
    if control is None or (control.parting and control.parting.step <= parting.step):
        return replace(found, obstacle=Obstacle.DOES_NOT_REPEAT)
    return replace(found, parting=parting)


def _with_operation(
    tracer: _Tracer, found: Diagnosed, inquiry: Inquiry, bad: Observation, cause: Cause
) -> Iterator[Diagnosed]:
    replay = tracer.ask("replay", inquiry)
    if replay.replayed is None:
        yield replace(found, replay=replay)
        return
    parting, in_python = found.parting, bool(cause.culprit and cause.culprit.confirmed)
    # Values that come from other random numbers say nothing of the calls before them.
    if parting and parting.how != "raises" and (parting.other_draws or replay.replayed.other_draws):
        parting = None
    comparison = found.steps.comparison if found.steps else None
    suspects = operations.suspects(replay.replayed.differing, bad, comparison, parting, in_python=in_python)
    if not suspects:
        yield replace(found, replay=replay)
        return
    script = tracer.ask("script", Inquiry((suspects[0].trace,), call=suspects[0]))
    yield (found := replace(found, replay=replay, suspect=suspects[0], script=script))
    if script.script:
        yield (found := replace(found, commits=tracer.ask("touching_commits", Inquiry(call=suspects[0]))))
        if not cause.oracle.spec.finds_fix:
            yield replace(found, later_releases=tracer.ask("later_releases", Inquiry(script=script.script)))

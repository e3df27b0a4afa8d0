"""The stage that decides how much of the training is the question: all of it, or a prefix.

With --stop-after, the good end runs first. It shows what counts as a step, and turns a duration into steps, so that a
slower release is not cut shorter. If both ends time out and their curves differ, the steps that they share are taken.
"""

from collections.abc import Sequence
from dataclasses import replace

from bisector.context import Context, Done, Need
from bisector.judges import shared_steps
from bisector.runs.exact import Runs, prefix_of, runs_by_candidate, runs_of_prefix
from bisector.search.ranges import release_range
from bisector.spec import Spec
from bisector.stop_after import seconds_of
from bisector.trial import STEPS_COUNTED_OTHERWISE, Failure, Observation, Prefix, Trial


def choose_prefix(context: Context) -> Need[None] | Done[Prefix | None]:
    spec = context.spec
    prefix = asked = _asked(spec)
    if not asked and not any(run.timed_out for run in context.observations):
        return Done(None)
    whole, reference = release_range(spec, context.releases), None
    if asked:
        first = whole.good if spec.good else whole.bad
        by_release = runs_by_candidate(run for run in context.observations if run.trial.prefix == asked)
        measuring = by_release[first].exact if spec.good else [run for one in by_release.values() for run in one.exact]
        if not measuring:
            trial = Trial(first, purpose="ends", prefix=asked)
            return Need([] if context.pending else [trial], None, upcoming=[whole.bad] if spec.good else ())
        # While it has only failed, runs go on as they were asked for.
        if reference := next((run for run in measuring if run.status == "passed"), None):
            prefix = prefix_of(reference)
    if spec.good:
        by_release = runs_by_candidate(runs_of_prefix(context.observations, prefix))
        prefix = _after_time_outs(spec, by_release[whole.good].exact, by_release[whole.bad].exact) or prefix
    if stale := [trial for trial in context.running if trial.prefix != prefix]:
        return Need([], None, stale=stale)
    runs = [_if_cut_alike(run, prefix, reference) for run in runs_of_prefix(context.observations, prefix)]
    return Done(prefix, observations=runs)


def _asked(spec: Spec) -> Prefix | None:
    if isinstance(spec.stop_after, str):
        return Prefix(seconds=seconds_of(spec.stop_after))
    return Prefix(spec.stop_after) if spec.stop_after else None


def _after_time_outs(spec: Spec, good: Runs, bad: Runs) -> Prefix | None:
    if not (good and bad and all(run.timed_out for run in (*good, *bad))):
        return None
    if spec.has_patterns or spec.measures_cost or spec.judge == "crash":
        return None
    one, other = (min(runs, key=lambda run: (run.trial.seed, run.trial.repetition)) for runs in (good, bad))
    # The last step that it began may be the one that never ends.
    steps = shared_steps.shared_steps(one, other) - 1
    if steps < 1 or one.steps is None:
        return None
    # Past the step at which the bad end hangs, it alone times out.
    past = min(one.steps.count - 1, 2 * (steps + 1))
    if shared_steps.has_stalled(other) and not shared_steps.has_stalled(one) and past > steps + 1:
        return Prefix(past, counter=one.steps.counter, after_time_out=True)
    if not shared_steps.may_differ(spec, one, other):
        return None
    enough = shared_steps.length_that_shows_a_difference(spec, one, other)
    return Prefix(min(steps, enough.steps) if enough else steps, counter=one.steps.counter, after_time_out=True)


def _if_cut_alike(run: Observation, prefix: Prefix | None, reference: Observation | None) -> Observation:
    """A run that was stopped by other steps than the good end's ends elsewhere in the training, and is untestable."""
    if not (prefix and run.steps and run.was_stopped) or prefix.counter in (None, run.steps.counter):
        return run
    # A curve that was only renamed gives as many points as before.
    if reference and _counts(run) == _counts(reference):
        return run
    return replace(run, status="skipped", failure=Failure(STEPS_COUNTED_OTHERWISE, run.steps.counter))


def _counts(run: Observation) -> Sequence[int]:
    return sorted(series.count for series in run.series.values() if series.source != "bar")

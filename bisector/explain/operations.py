"""Which of the calls that differ between two builds of torch can be the cause of the symptom.

Two releases differ in many calls that harm nobody. So a call is a suspect only if the traces tie it to the symptom: it
raises the run's own error, or it comes just before the first value in which the two trainings part.
"""

from collections.abc import Sequence

from bisector.judges.crash import same_failure
from bisector.traces.records import DifferingCall, Parting, StepComparison, short_name
from bisector.trial import Failure, Observation


def _raises_the_runs_error(call: DifferingCall, run: Observation) -> bool:
    kind, _, message = call.error.partition(": ")
    failures = [failure for failure in (run.failure, *run.tests.values()) if failure]
    return any(same_failure(Failure(kind, message), Failure(one.kind, one.message[: len(message)])) for one in failures)


def _in_order_of_effect(calls: Sequence[DifferingCall]) -> list[DifferingCall]:
    """The backward pass reaches the last call first."""
    forward = sorted((call for call in calls if call.pass_ == "forward"), key=lambda call: (call.step, call.place))
    backward = sorted((call for call in calls if call.pass_ == "backward"), key=lambda call: (call.step, -call.number))
    return [*forward, *backward]


def _if_of_one_operation(calls: Sequence[DifferingCall]) -> list[DifferingCall]:
    return _in_order_of_effect(calls) if len({short_name(call.name) for call in calls}) == 1 else []


def _before(parting: Parting, calls: Sequence[DifferingCall], in_python: bool) -> list[DifferingCall]:
    steps = range(parting.step - 1 if parting.is_exact else parting.agreed_at, parting.step + 1)
    earlier = [
        call for call in calls if call.step in steps and (call.step, call.place) <= (parting.step, parting.place)
    ]
    # A gradient that differs shows in the gradients before it shows anywhere else.
    if parting.what != "gradients":
        earlier = [call for call in earlier if call.pass_ == "forward"]
    own = [call for call in earlier if call.step == parting.step]
    tied = [call for call in own if call.reaches_a_loss or call.place >= parting.since]
    if parting.what == "gradients":
        # The forward values agreed.
        tied = [call for call in tied if call.pass_ == "backward"] or tied
    # Such as a call that fills a buffer, which no gradient comes back to.
    return _in_order_of_effect(tied) or ([] if in_python else _if_of_one_operation(earlier))


def _possible_by_the_steps(
    calls: Sequence[DifferingCall], comparison: StepComparison | None
) -> Sequence[DifferingCall]:
    """Where no parting is trusted."""
    if not comparison or not comparison.compared:
        return calls
    inside = [call for call in calls if call.reaches_a_loss or call.mismatch == "not_finite"]
    outside = [call for call in calls if not call.reaches_a_loss]
    if comparison.parting:
        return inside
    # Where the trainings agree, what went into a loss did no harm. A drift hides whether it did.
    return outside if comparison.drifts_from is None else inside or outside


def suspects(
    calls: Sequence[DifferingCall],
    bad: Observation,
    comparison: StepComparison | None,
    parting: Parting | None,
    *,
    in_python: bool,
) -> list[DifferingCall]:
    """The likeliest first. `parting` is None unless it is trusted. `in_python` means that a patch explains it all."""
    if raising := [call for call in calls if call.mismatch == "raises" and _raises_the_runs_error(call, bad)]:
        return _in_order_of_effect(raising)
    calls = [call for call in calls if call.mismatch != "raises" and (call.mismatch != "dtype" or not in_python)]
    if parting:
        # Where the run raises, as in anomaly mode, a NaN is a likelier reason than another value.
        lost = [call for call in calls if call.mismatch == "not_finite"] if parting.how == "raises" else []
        return _before(parting, lost, in_python) or _before(parting, calls, in_python)
    if in_python:
        return []
    if bad.failure and bad.failure.kind != "AssertionError":
        # Nothing shows that another value led to such a crash.
        calls = [call for call in calls if call.mismatch != "values"]
    return _if_of_one_operation(_possible_by_the_steps(calls, comparison))

"""A stand-in for the store: it calls `engine.next_step` after each result, as the store does, on a simulated clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from bisector.context import Context
from bisector.engine import next_step
from bisector.releases import Release
from bisector.spec import MAX_RUNS, Spec
from bisector.trial import Answer, Lookup, Observation, Trial
from bisector.verdict import Explanation, Verdict


class Node(Protocol):
    def run(self, trial: Trial) -> Observation: ...

    def answer(self, lookup: Lookup) -> Answer: ...


@dataclass(frozen=True)
class Bisection:
    """One that has ended. As in the store, a cancelled trial leaves no observation."""

    verdict: Verdict
    explanation: Explanation | None
    observations: Sequence[Observation]
    seconds: float


@dataclass(frozen=True)
class _Pending:
    request: Trial | Lookup
    result: Observation | Answer
    ends_at: float


def _start(node: Node, request: Trial | Lookup, clock: float) -> _Pending:
    if isinstance(request, Lookup):
        return _Pending(request, node.answer(request), clock)
    run = node.run(request)
    return _Pending(request, run, clock + run.seconds)


def bisect(spec: Spec, releases: Sequence[Release], node: Node, slots: int) -> Bisection:
    known = Context(spec, releases, slots=slots)
    explanation: Explanation | None = None
    pending: list[_Pending] = []
    clock = 0.0
    for _ in range(MAX_RUNS):
        step = next_step(replace(known, pending=[entry.request for entry in pending]))
        known = replace(known, verdict=step.verdict or known.verdict)
        explanation = step.explanation or explanation
        if step.is_last:
            assert known.verdict
            return Bisection(known.verdict, explanation, known.observations, clock)
        pending = [entry for entry in pending if entry.request not in step.cancelled]
        pending += [_start(node, request, clock) for request in step.requests]
        if not pending:
            raise RuntimeError("The planner stalled: nothing is running, and it asks for nothing.")
        finished = min(pending, key=lambda entry: entry.ends_at)
        pending = [entry for entry in pending if entry is not finished]
        clock = finished.ends_at
        if isinstance(finished.result, Answer):
            known = replace(known, answers=[*known.answers, finished.result])
        else:
            known = replace(known, observations=[*known.observations, finished.result])
    raise RuntimeError(f"The planner has not ended after {MAX_RUNS} steps.")

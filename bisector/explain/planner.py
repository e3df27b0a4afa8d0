"""The public way to explain a verdict: `explain(...)`. No I/O, no clock, no hidden state."""

from collections.abc import Sequence

from bisector import engine
from bisector.context import Context
from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import Answer, Lookup, Observation, Trial
from bisector.verdict import Explanation, Verdict


def explain(
    spec: Spec,
    releases: Sequence[Release],
    verdict: Verdict,
    observations: Sequence[Observation],
    answers: Sequence[Answer],
) -> tuple[Explanation, Trial | Lookup | None]:
    """The best explanation so far, and the next thing to run for a better one."""
    explanation, requests = engine.explain_only(Context(spec, releases, observations, answers, verdict=verdict))
    return explanation, requests[0] if requests else None

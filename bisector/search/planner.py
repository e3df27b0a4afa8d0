"""The public way to plan a search: `plan(spec, releases, observations)`. No I/O, no clock, no hidden state."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from bisector import engine
from bisector.context import Context
from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import Observation, Trial
from bisector.verdict import Verdict


@dataclass(frozen=True)
class Plan:
    """No trials means: wait for those that are running. `upcoming` releases are worth building meanwhile."""

    trials: Sequence[Trial] = ()
    stale: Sequence[Trial] = ()
    upcoming: Sequence[str] = ()


def plan(
    spec: Spec,
    releases: Sequence[Release],
    observations: Iterable[Observation],
    *,
    running: Sequence[Trial] = (),
    slots: int = 1,
    built: Collection[str] = (),
) -> Plan | Verdict:
    """The trials to run next, or the verdict."""
    result = engine.search_only(Context(spec, releases, list(observations), pending=running, slots=slots, built=built))
    if isinstance(result, Verdict):
        return result
    return Plan([trial for trial in result.requests if isinstance(trial, Trial)], result.stale, result.upcoming)

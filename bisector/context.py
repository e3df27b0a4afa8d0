"""The shape of a stage: `stage(context)` returns `Need`, with what has to run first, or `Done`, with its record.

A stage is pure. It is called again after every result, and works its record out anew from all that is known.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import Answer, Lookup, Observation, Trial
from bisector.verdict import Verdict

Request = Trial | Lookup
T = TypeVar("T")
Record = TypeVar("Record", covariant=True)


@dataclass(frozen=True)
class Need(Generic[Record]):
    """A batch of requests that can run side by side, and the record so far. An empty batch means: wait."""

    requests: Sequence[Request]
    record: Record
    # Running trials whose result no longer matters.
    stale: Sequence[Trial] = ()
    # Releases that are likely to be next, and so are worth building meanwhile.
    upcoming: Sequence[str] = ()


@dataclass(frozen=True)
class Done(Generic[Record]):
    record: Record
    # The records so far make up the verdict, which is stored before the next stage starts.
    completes_verdict: bool = False
    # No later stage runs.
    is_last: bool = False
    stale: Sequence[Trial] = ()
    # If set, later stages see only these runs.
    observations: Sequence[Observation] | None = None


@dataclass
class Context:
    """All that is known of one bisection, and the `records` of the stages that have been called so far."""

    spec: Spec
    releases: Sequence[Release]
    observations: Sequence[Observation] = ()
    answers: Sequence[Answer] = ()
    # Queued or running.
    pending: Sequence[Request] = ()
    verdict: Verdict | None = None
    # How many requests may be pending at once.
    slots: int = 1
    # The releases whose environment is on a node.
    built: Collection[str] = ()
    records: list[object] = field(default_factory=list)

    @property
    def running(self) -> list[Trial]:
        return [request for request in self.pending if isinstance(request, Trial)]

    def find(self, kind: type[T]) -> T | None:
        """The latest record of this type."""
        return next((record for record in reversed(self.records) if isinstance(record, kind)), None)

    def get(self, kind: type[T]) -> T:
        """The same, where an earlier stage is sure to have left one."""
        record = self.find(kind)
        assert record is not None, kind
        return record


Stage = Callable[[Context], Need[object] | Done[object]]

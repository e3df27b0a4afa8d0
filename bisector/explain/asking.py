"""How an explanation asks for runs.

It is written as straight-line code that reads results. A result that is not stored yet raises NeedError, which the
stage returns as its `Need`. Once the result is stored, the code is called again from the start, and gets further.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from bisector.context import Context, Done, Need, Request
from bisector.search.history import Room
from bisector.trial import Trial


class NeedError(Exception):
    def __init__(self, room: Room, needed: Sequence[Request]) -> None:
        self.room, self.needed = room, list(needed)
        # Likely to be needed next, and worth a slot that would stay free.
        self.guessed: list[Request] = []

    def batch(self, context: Context) -> list[Request]:
        needed = [request for request in dict.fromkeys(self.needed) if request not in context.pending]
        # Only a mixture's first run is guessed. A flaky crash takes many, and too often all would be wasted.
        started = {trial.place for trial in (*(run.trial for run in context.observations), *context.running)}
        guessed = [
            one for one in self.guessed if isinstance(one, Trial) and one.place not in started and one not in needed
        ]
        return needed[: self.room.with_idle_cores] + guessed[: max(0, self.room.slots - len(needed))]


class BudgetError(Exception):
    """A run is needed, and all that the stage may have are spent."""


@dataclass(frozen=True)
class Partial:
    """A record that gets better run by run, and still stands if the runs are spent first."""

    out_of_runs: bool = field(default=False, kw_only=True)


T = TypeVar("T")
Record = TypeVar("Record", bound=Partial)


def best_so_far(context: Context, start: Record, better: Iterable[Record]) -> Need[Record] | Done[Record]:
    """A stage's result, from code that yields ever better records."""
    best = start
    try:
        for record in better:
            best = record
    except NeedError as need:
        return Need(need.batch(context), best)
    except BudgetError:
        return Done(replace(best, out_of_runs=True))
    return Done(best)


def both(one: Callable[[], T], other: Callable[[], T]) -> tuple[T, T]:
    """The answers to two questions, whose runs go into one batch."""
    try:
        first = one()
    except NeedError as need:
        need.needed += _requests_of(other)
        raise
    return first, other()


def looking_ahead(question: Callable[[], T], likely_next: Callable[[], object]) -> T:
    """The answer to a question. While that is open, free slots start on the one that may follow it."""
    try:
        return question()
    except NeedError as need:
        need.guessed += _requests_of(likely_next)
        raise


def _requests_of(question: Callable[[], object]) -> list[Request]:
    try:
        with contextlib.suppress(BudgetError):
            question()
    except NeedError as need:
        return need.needed
    return []

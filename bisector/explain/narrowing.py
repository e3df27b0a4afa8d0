"""Delta debugging. A test gives True if a set of changes flips the behaviour, False if not, None if it cannot run."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
Test = Callable[[Sequence[T]], bool | None]


def narrow(items: Sequence[T], test: Test[T], context: Sequence[T] = ()) -> list[T]:
    """A small part of `items` that, with `context`, still flips; all of them together are known to."""
    if len(items) == 1:
        return list(items)
    halves = items[: len(items) // 2], items[len(items) // 2 :]
    for half in halves:
        if test([*context, *half]):
            return narrow(half, test, context)
    # It takes something from each half.
    left = narrow(halves[0], test, [*context, *halves[1]])
    return left + narrow(halves[1], test, [*context, *left])


def hunt(items: Sequence[T], test: Test[T]) -> list[T]:
    """Any part of `items` that flips, splitting those that cannot run; empty if none is found."""
    flips = test(items) if items else False
    if flips is None and len(items) > 1:
        return hunt(items[: len(items) // 2], test) or hunt(items[len(items) // 2 :], test)
    return list(items) if flips else []

"""Delta debugging: the fewest of a list of changes, such as pins or hunks, that still bring a behaviour.

A test gives True if a group of changes brings it, False if not, and None if that mixture cannot run.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from bisector.explain.asking import looking_ahead

T = TypeVar("T")
Test = Callable[[Sequence[T]], bool | None]


def minimise(items: Sequence[T], test: Test[T], context: Sequence[T] = ()) -> list[T]:
    """A small part of `items` that, with `context`, still brings it. All of them together are known to."""
    if len(items) == 1:
        return list(items)
    left, right = items[: len(items) // 2], items[len(items) // 2 :]
    if looking_ahead(partial(test, [*context, *left]), partial(test, [*context, *right])):
        return minimise(left, test, context)
    if test([*context, *right]):
        return minimise(right, test, context)
    # It takes something from each half.
    of_left = minimise(left, test, [*context, *right])
    return of_left + minimise(right, test, [*context, *of_left])


def smallest_group(items: Sequence[T], test: Test[T], patience: int) -> list[T]:
    """The smallest group of `items`, which come likeliest first, that is seen to bring it alone. Empty if none is.

    It halves while mixtures run. In a refactoring most do not, so groups then shrink to single items, and it gives
    up after `patience` mixtures that could not run.
    """
    pending, size = list(items), len(items)
    best: list[T] = []
    while pending and patience and len(best) != 1:
        group = _first_group(pending, size)
        rest = pending[len(group) :]
        brings_it = looking_ahead(partial(test, group), partial(test, _first_group(rest, 2 * size) or group))
        if brings_it:
            pending = best = group
        elif brings_it is False:
            pending, size = rest, 2 * size
        else:
            pending, size, patience = rest if len(group) == 1 else pending, max(1, len(group) // 4), patience - 1
    return best


def _first_group(items: list[T], size: int) -> list[T]:
    return items[: min(size, (len(items) + 1) // 2)]

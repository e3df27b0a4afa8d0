"""Which of several boundaries the verdict is about."""

from bisector import tuning
from bisector.judges.judge import Rank
from bisector.search.boundary import Boundary, is_small_step
from bisector.search.search import Search
from bisector.verdict import Effect


def leading(found: Search) -> Boundary | None:
    """The most important symptom's earliest change, in the direction that the user's good and bad versions imply."""
    if not found.boundaries or found.is_drift:
        return None

    def order(boundary: Boundary) -> tuple[Rank, bool, int]:
        # With no direction to go by, the search of the whole range has found the most important.
        is_undirected = boundary.effect != _expected_effect(boundary) and boundary is not found.boundaries[0]
        return boundary.judge.rank, is_undirected, found.whole.ids.index(boundary.first)

    pool = [one for one in found.boundaries if one.judge.rank <= Rank.ASKED_SHAPE] or found.boundaries
    pool = _without_the_doubtful(pool)
    pool = [one for one in pool if not any(_is_dwarfed(one, other) for other in pool)]
    pool = [one for one in pool if not any(_is_partial_fix(one, other) for other in pool)]
    return min(_without_the_contrary(pool), key=order)


def _expected_effect(boundary: Boundary) -> Effect:
    return "better" if boundary.belief.range.finds_fix else "worse"


def is_contrary(boundary: Boundary) -> bool:
    """Whether it makes the bad side the better one."""
    return boundary.effect not in (_expected_effect(boundary), "changed")


def _without_the_doubtful(pool: list[Boundary]) -> list[Boundary]:
    """A change that other random numbers may explain yields to one that they cannot."""
    certain = [one for one in pool if not one.judge.may_be_random(*one.runs)]
    return certain if any(not is_contrary(one) and one.judge.rank <= Rank.OUTPUT for one in certain) else pool


def _without_the_contrary(pool: list[Boundary]) -> list[Boundary]:
    """The bad version is bad for some reason. A loss that improved is a less likely one than a value that changed."""
    others = [one for one in pool if not is_contrary(one)]
    has_a_likelier = any(one.effect == _expected_effect(one) or one.judge.rank == Rank.OUTPUT for one in pool)
    return others if has_a_likelier or (others and others[0].belief.history.spec.lets_better_pass) else pool


def _is_dwarfed(one: Boundary, other: Boundary) -> bool:
    """Whether `one` is a small step beside a large one in the same number, or beside that number's divergence."""
    diverges = other.values is None and (other.judge.metric, other.judge.rank) == (one.judge.metric, one.judge.rank)
    is_comparable = diverges or other.judge.symptom == one.judge.symptom
    return is_comparable and is_small_step(one.values, other.step_size, tuning.DWARFED)


def _is_partial_fix(one: Boundary, other: Boundary) -> bool:
    """Whether `one` still leaves the fault that the later boundary `other` mends."""
    history, judge = one.belief.history, other.judge
    is_later = history.range.ids.index(other.first) > history.range.ids.index(one.first)
    is_same_fault = judge.metric == one.judge.metric and judge.rank <= one.judge.rank
    if not (one.belief.range.finds_fix and is_later and is_same_fault and one.effect == other.effect == "better"):
        return False
    runs = judge.usable_runs(history.exact[one.first])
    left = judge.values(runs, other.runs[1]) if runs else None
    if left is None or other.values is None:
        return False
    before, after = other.values
    # Written so that NaN is not fixed.
    return not (left[0] - after) * (before - after) <= tuning.BAD_FROM * (before - after) * (before - after)

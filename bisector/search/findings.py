"""Boundaries as findings, and which of them leads."""

from collections.abc import Sequence
from typing import Literal

from bisector.commits import is_git_end
from bisector.judges.evidence import Runs
from bisector.judges.judge import Rank
from bisector.judges.level_model import THRESHOLD
from bisector.search.inquiry import Boundary, Inquiry, is_slight
from bisector.verdict import Effect, Finding

_VERBS = {"worse": "makes it worse", "better": "makes it better", "changed": "brings a change"}


def sought(boundary: Boundary) -> Effect:
    return "better" if boundary.belief.range.finds_fix else "worse"


def is_contrary(boundary: Boundary) -> bool:
    """Whether it goes the other way than the user's ends say."""
    return boundary.effect not in (sought(boundary), "changed")


def _is_dwarfed(one: Boundary, other: Boundary) -> bool:
    diverges = other.values is None and (other.judge.metric, other.judge.rank) == (one.judge.metric, one.judge.rank)
    return (diverges or other.judge.symptom == one.judge.symptom) and is_slight(one.values, other.jump, 0.5)


def _is_partial_fix(one: Boundary, other: Boundary) -> bool:
    """Whether `one` leaves what a later boundary mends."""
    history, judge = one.belief.history, other.judge
    is_later = history.range.ids.index(other.first) > history.range.ids.index(one.first)
    is_same_fault = judge.metric == one.judge.metric and judge.rank <= one.judge.rank
    if not (one.belief.range.finds_fix and is_later and is_same_fault and one.effect == other.effect == "better"):
        return False
    runs = judge.usable_runs(history.full[one.first])
    left = judge.values(runs, other.belief.usable[other.window.first]) if runs else None
    if left is None or other.values is None:
        return False
    before, after = other.values
    # Written so that NaN is not fixed.
    return not (left[0] - after) * (before - after) <= THRESHOLD * (before - after) * (before - after)


def leading(inquiry: Inquiry) -> Boundary | None:
    """By rank, and then the earliest that goes the way the user said.

    A small step yields to a large one, one that may be luck to one that cannot, and a partial fix to the full one.
    """
    boundaries = inquiry.boundaries
    if not boundaries or inquiry.is_drift:
        return None
    pool = [boundary for boundary in boundaries if boundary.judge.rank <= Rank.ASKED_SHAPE] or boundaries
    if any(not b.may_be_luck and not is_contrary(b) and b.judge.rank <= Rank.OUTPUT for b in pool):
        pool = [boundary for boundary in pool if not boundary.may_be_luck]
    pool = [one for one in pool if not any(_is_dwarfed(one, other) for other in pool)]
    pool = [one for one in pool if not any(_is_partial_fix(one, other) for other in pool)]
    # The bad end is bad for some reason. A loss that improved is a less likely one than a value that changed.
    if any(b.effect == sought(b) or b.judge.rank == Rank.OUTPUT for b in pool):
        pool = [boundary for boundary in pool if not is_contrary(boundary)]

    def key(boundary: Boundary) -> tuple[Rank, bool, int]:
        # With no direction to go by, the search of the whole range has found the weightiest.
        undirected = boundary.effect != sought(boundary) and boundary is not boundaries[0]
        return boundary.judge.rank, undirected, inquiry.whole.ids.index(boundary.first)

    return min(pool, key=key)


def why_untestable(runs: Runs, metric: str | None) -> str:
    for run in runs:
        if run.failure and run.status != "passed":
            return run.failure.message if run.status != "failed" else str(run.failure)
    return f"did not report {metric}" if metric else "did not give what is judged"


def listed(package: str, ids: Sequence[str]) -> str:
    if len(ids) > 4:
        return f"the {len(ids)} releases from {package} {ids[0]} to {ids[-1]}"
    return f"{package} " + " and ".join(filter(None, [", ".join(ids[:-1]), ids[-1]]))


def contrast(boundary: Boundary) -> str:
    belief, window = boundary.belief, boundary.window
    old, new = (boundary.judge.describe(belief.usable[index]) for index in (window.before, window.first))
    caveat = f" ({boundary.judge.caveat})" if boundary.judge.caveat else ""
    return f"it {new}, while {belief.range.name(boundary.before)} {old}{caveat}"


def finding(boundary: Boundary, *, leads: bool, cause: str = "") -> Finding:
    """`cause` is why it is a range, if not for untestable candidates."""
    belief, window, judge = boundary.belief, boundary.window, boundary.judge
    searched, suspects = belief.range, tuple(belief.ids[window.before + 1 : window.first + 1])
    before, first = searched.name(boundary.before), searched.name(boundary.first)
    # A regression is never called a fix, whichever end was given as good.
    role = (
        "first bad release"
        if not searched.finds_fix
        else "first release like the good end"
        if is_contrary(boundary)
        else "first fixed release"
    )
    # The user calls the newer end bad, so a metric that it flatters is no improvement.
    effect: Effect = "changed" if leads and is_contrary(boundary) and not searched.finds_fix else boundary.effect
    # A commit that was given as an end stands for all that lead up to it.
    if is_git_end(boundary.first) and not cause:
        message = f"{'The' if leads else 'Another'} change comes after {before} and by {first}: {contrast(boundary)}."
        return Finding(judge.symptom, effect, "range", boundary.before, boundary.first, suspects, message)
    if len(suspects) == 1 and not cause:
        opening = f"{first} is the {role}" if leads else f"{first} {_VERBS[boundary.effect]}"
        message = f"{opening}: {contrast(boundary)}."
    else:
        old, new = (judge.describe(belief.usable[index]) for index in (window.before, window.first))
        if not cause:
            reason = why_untestable(belief.history.full[suspects[0]], judge.metric)
            cause = f"{listed(searched.package, suspects[:-1])} cannot be tested ({reason})"
        opening = f"The {role}" if leads else "Another change"
        message = f"{opening} comes after {before}, which {old}, and by {first}, which {new}; {cause}."
    outcome: Literal["found", "range"] = "found" if len(suspects) == 1 else "range"
    return Finding(judge.symptom, effect, outcome, boundary.before, boundary.first, suspects, message)

"""The one search: for the boundary at which one judge's answer changes, in any range."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bisector.search import choice, early_stop
from bisector.search.belief import Belief, Window
from bisector.trial import Guide, Purpose

# Log-odds at which an earlier candidate has to be cleared or confirmed.
SUSPICIOUS = 1.0
# The share of the allowed error that the chance of a drift may take.
_DRIFT_DOUBT = 0.5


@dataclass(frozen=True)
class Wish:
    """Candidates to run next, by their place in the range. No index means: wait for those that are running."""

    indices: Sequence[int]
    purpose: Purpose
    guide: Guide | None = None
    may_borrow: frozenset[int] = frozenset()
    most_bytes: float | None = None
    # The two candidates between which it halves, if it does.
    bracket: tuple[int, int] | None = None


def next_runs(belief: Belief, window: Window, count: int, built: Collection[str]) -> Wish | None:
    """What it still takes to stand behind a window; None when nothing."""
    history, ids = belief.history, belief.ids
    sure = window.chance >= belief.wanted
    guide = early_stop.trusted_guide(belief)
    if guide or belief.exact:
        low, high = (
            early_stop.bracket(belief) if guide else (max(i for i in belief.odds if i < belief.horizon), belief.horizon)
        )
        if any(i not in belief.untestable for i in range(low + 1, high)):
            return Wish(choice.halve(belief, low, high, count, built), "search", guide, bracket=(low, high))
        unsettled = [i for i in (low, high) if guide and not belief.confirmed(i) and belief.runs(i) < 4]
        if unsettled and not (sure and (window.before, window.first) == (low, high)):
            return Wish(_spread(belief, unsettled, count), "confirm")

    neighbours = (window.before, window.first)
    missing = [
        i for i, needed in zip(neighbours, belief.confirmations, strict=True) for _ in range(needed - belief.runs(i))
    ]
    if missing and (sure or belief.exact):
        for candidate in history.busy:
            if candidate in ids and ids.index(candidate) in missing:
                missing.remove(ids.index(candidate))
        return Wish(missing, "confirm")
    if not sure:
        chosen = choice.informative(belief, count, built) or _spread(belief, neighbours, count)
        return Wish(_with_ends(belief, chosen), "search")

    # Along a slow drift, two neighbours are alike, and only luck puts them on two sides.
    if belief.drift > _DRIFT_DOUBT * (1 - history.spec.confidence):
        return Wish(_with_ends(belief, _spread(belief, neighbours, count)), "confirm")
    if suspicious := [i for i, odds in belief.odds.items() if i <= window.before and odds > SUSPICIOUS]:
        return Wish(_with_ends(belief, _spread(belief, suspicious, count)), "confirm")
    # One unrelated failure may be bad luck, and a second try could turn a range into a release.
    between = {i: history.full[ids[i]] for i in range(window.before + 1, window.first)}
    if once := [i for i, runs in between.items() if len(runs) == 1 and runs[0].status == "failed"]:
        return Wish([i for i in once if history.started(ids[i]) == 1], "confirm")
    return None


def _spread(belief: Belief, indices: Sequence[int], count: int) -> list[int]:
    return [belief.ids.index(v) for v in belief.history.spread([belief.ids[i] for i in indices], count)]


def _with_ends(belief: Belief, chosen: Sequence[int]) -> list[int]:
    """The ends are the yardstick: they must not be known much less well than what is measured against them."""
    started = belief.history.started
    most = max(started(belief.ids[i]) for i in chosen)
    lagging = [end for end in (0, belief.last) if 2 * started(belief.ids[end]) < most]
    return [*lagging, *chosen]

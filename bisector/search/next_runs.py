"""Which runs it still takes to say between which two candidates a symptom starts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bisector import tuning
from bisector.search import choice, early_stop
from bisector.search.belief import Belief, Window
from bisector.trial import Guide, Purpose


@dataclass(frozen=True)
class RunRequest:
    """Candidates to run next, by their index in the range. None at all means: wait for those that are running."""

    indices: Sequence[int]
    purpose: Purpose
    # Stop each run once its curve has started like that of an end.
    guide: Guide | None = None
    may_borrow: frozenset[int] = frozenset()
    most_bytes: float | None = None
    # In plain bisection: the two candidates between which it halves.
    bracket: tuple[int, int] | None = None


def next_runs(belief: Belief, window: Window, count: int, built: Collection[str]) -> RunRequest | None:
    """For `count` free slots. None once `window` can be given as the answer."""
    is_sure = window.chance >= belief.needed_chance
    if request := _halve(belief, window, count, built):
        return request
    if (is_sure or belief.evidence.is_unanimous) and (request := _confirm_neighbours(belief, window)):
        return request
    if is_sure:
        return _clear_doubts(belief, window, count)
    chosen = choice.informative(belief, count, built) or _spread(belief, (window.before, window.first), count)
    return RunRequest(_with_ends(belief, chosen), "search")


def _halve(belief: Belief, window: Window, count: int, built: Collection[str]) -> RunRequest | None:
    """Plain bisection, for as long as one run, or the start of one, tells what a candidate is."""
    if guide := early_stop.trusted_guide(belief):
        low, high = early_stop.bracket(belief)
    elif belief.evidence.is_unanimous:
        low, high = max(i for i in belief.odds if i < belief.first_known_new), belief.first_known_new
    else:
        return None
    if not belief.are_neighbours(low, high):
        return RunRequest(choice.halve(belief, low, high, count, built), "search", guide, bracket=(low, high))
    if not guide or (window.chance >= belief.needed_chance and (window.before, window.first) == (low, high)):
        return None
    # Early stops have only pointed at these two.
    unsettled = [i for i in (low, high) if not belief.is_confirmed(i) and belief.runs(i) < tuning.RUNS_TO_CHECK_A_GUIDE]
    return RunRequest(_spread(belief, unsettled, count), "confirm") if unsettled else None


def _confirm_neighbours(belief: Belief, window: Window) -> RunRequest | None:
    neighbours = list(zip((window.before, window.first), belief.evidence.confirmations, strict=True))
    if all(belief.runs(i) >= needed for i, needed in neighbours):
        return None
    busy = belief.history.busy
    missing = [i for i, needed in neighbours for _ in range(needed - belief.runs(i) - busy.count(belief.ids[i]))]
    return RunRequest(missing, "confirm")


def _clear_doubts(belief: Belief, window: Window, count: int) -> RunRequest | None:
    history, ids = belief.history, belief.ids
    # Along a slow drift, two neighbours are alike, and only chance makes one look old and the other new.
    may_drift = belief.drift > tuning.DRIFT_ERROR_SHARE * (1 - history.spec.confidence)
    if doubted := (window.before, window.first) if may_drift else belief.may_be_new(up_to=window.before):
        return RunRequest(_with_ends(belief, _spread(belief, doubted, count)), "confirm")
    # One unrelated failure may not happen again, and a second try could turn a range into a release.
    between = {i: history.exact[ids[i]] for i in range(window.before + 1, window.first)}
    if failed_once := [i for i, runs in between.items() if len(runs) == 1 and runs[0].status == "failed"]:
        return RunRequest([i for i in failed_once if history.started(ids[i]) == 1], "confirm")
    return None


def _spread(belief: Belief, indices: Sequence[int], count: int) -> list[int]:
    return [belief.ids.index(one) for one in belief.history.spread([belief.ids[i] for i in indices], count)]


def _with_ends(belief: Belief, chosen: Sequence[int]) -> list[int]:
    """Everything is measured against the ends, so each gets at least half as many runs as any candidate."""
    started = belief.history.started
    most = max(started(belief.ids[i]) for i in chosen)
    return [*(end for end in (0, belief.last) if 2 * started(belief.ids[end]) < most), *chosen]

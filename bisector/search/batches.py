"""From the candidates that a search wants to run to its batch: trials to start, to cancel, and to build ahead."""

from dataclasses import replace
from typing import TypeVar

from bisector import tuning
from bisector.context import Need
from bisector.search import borrowing, choice
from bisector.search.belief import Belief
from bisector.search.history import Room
from bisector.search.next_runs import RunRequest
from bisector.trial import Trial

T = TypeVar("T")


def batch_for(request: RunRequest, belief: Belief, room: Room, record: T) -> Need[T]:
    # A wider search would fetch and run more, so it does not get the idle cores.
    count = room.slots if request.purpose == "search" else room.with_idle_cores
    chosen, may_borrow = ([belief.ids[i] for i in indices] for indices in (request.indices[:count], request.may_borrow))
    trials = belief.history.next_trials(chosen, request.purpose, request.guide, may_borrow)
    steering = borrowing.for_steering(belief)
    # Borrowed runs are no reason to cancel an exact one.
    stale = [trial for trial in _ruled_out(steering) if steering is belief or trial.may_borrow]
    upcoming = [belief.ids[i] for i in _likely_next(steering, request, count, room)]
    return Need([replace(trial, most_bytes=request.most_bytes) for trial in trials], record, stale, upcoming)


def _ruled_out(belief: Belief) -> list[Trial]:
    """Running trials of the search whose candidate has meanwhile become almost surely old, or almost surely new."""
    window, chance_of_new = belief.likeliest(), belief.chances.cumsum().tolist()
    kept = (0, window.before, window.first, belief.last)
    settled = {
        belief.ids[i] for i, new in enumerate(chance_of_new) if i not in kept and min(new, 1 - new) <= tuning.RULED_OUT
    }
    return [trial for candidate, trial in belief.history.running if trial.purpose == "search" and candidate in settled]


def _likely_next(belief: Belief, request: RunRequest, count: int, room: Room) -> list[int]:
    indices = request.indices
    if request.purpose != "search":
        # A build ahead borrows as the trial that it goes with does.
        alike = [i for i in indices[count:] if (i in request.may_borrow) == (indices[0] in request.may_borrow)]
        ahead = tuning.AUDIT_BUILDS_AHEAD if request.purpose == "audit" else 1
        return [i for i in alike if i not in indices[:count]][:ahead]
    if len(indices) != 1:
        return []
    if request.bracket:
        likely = choice.after_halving(belief, request.bracket[0], indices[0], request.bracket[1], room.built)
    else:
        likely = [int(belief.chances.cumsum().searchsorted(quartile)) for quartile in (1 / 4, 1 - 1 / 4)]
    return [i for i in likely if i not in (*belief.usable, *belief.untestable, *indices)]

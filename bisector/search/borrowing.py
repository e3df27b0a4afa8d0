"""Saving downloads: a release runs with a build of torch or the like that the node has, not the one of its own day.

Such a run is approximate, so it only steers. Both neighbours of the answer run in their own environments.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

from bisector import tuning
from bisector.judges.crash import same_failure
from bisector.search.belief import Belief, Window
from bisector.search.next_runs import RunRequest, next_runs
from bisector.trial import Observation


def is_allowed(belief: Belief) -> bool:
    spec = belief.history.spec
    is_of_releases = belief.range.candidates[0].trial.recipe is None and not spec.locks
    may_steer = is_of_releases and belief.judge.runs_to_judge == 1
    return may_steer and spec.shortcuts and not (spec.all or spec.measures_cost) and not misled_on(belief)


# A step asks this and `for_steering` several times of one belief.
@lru_cache(maxsize=4)
def misled_on(belief: Belief) -> str | None:
    """A candidate that behaved otherwise with a borrowed build than in its own environment."""
    borrowed = (i for i in belief.odds if belief.ids[i] in belief.history.borrowed)
    return next((belief.ids[i] for i in borrowed if _has_misled(belief, i)), None)


def _has_misled(belief: Belief, index: int) -> bool:
    def is_clear(odds: float) -> bool:
        return belief.evidence.is_unanimous or abs(odds) > tuning.SUSPICIOUS_ODDS

    runs, own_odds = belief.history.borrowed[belief.ids[index]], belief.odds[index]
    looked_new = {run.followed == "new" for run in runs if run.followed}
    if usable := belief.judge.usable_runs([run for run in runs if not run.followed]):
        others = [belief.usable[i] for i in belief.odds if 0 < i < belief.last and i != index]
        odds = float(belief.judge.weigh(belief.usable[0], belief.usable[belief.last], [*others, usable]).odds[-1])
        if is_clear(odds):
            looked_new.add(odds > 0)
    elif not looked_new:
        return True
    return is_clear(own_odds) and (own_odds <= 0) in looked_new


@lru_cache(maxsize=4)
def for_steering(belief: Belief) -> Belief:
    """With the borrowed runs taken as exact, unless one has misled."""
    if not belief.history.borrowed or not is_allowed(belief):
        return belief
    return Belief(belief.history.trusting_borrowed(), belief.range, belief.judge)


def maybe_broken_by_borrowing(belief: Belief) -> list[int]:
    """Candidates that failed with a borrowed build, in a way that none did in its own environment."""
    history = belief.history
    seen = [run.failure for i in belief.untestable for run in history.exact[belief.ids[i]]]

    def is_explained(run: Observation) -> bool:
        if run.followed or belief.judge.usable(run):
            return True
        return any(
            same_failure(run.failure, other) if run.failure and other else run.failure is other for other in seen
        )

    only_borrowed = {one: runs for one, runs in history.borrowed.items() if not history.exact.get(one)}
    return [
        i for i, one in enumerate(belief.ids) if one in only_borrowed and not any(map(is_explained, only_borrowed[one]))
    ]


def next_runs_or_cheaper(belief: Belief, window: Window, count: int, built: Collection[str]) -> RunRequest | None:
    """As `next_runs`, with leave to borrow on the way to the two neighbours."""
    if not is_allowed(belief):
        return next_runs(belief, window, count, built)
    if len(broken := maybe_broken_by_borrowing(belief)) >= tuning.FAILURES_THAT_BLAME_A_BUILD:
        return _in_own_environments(belief, broken[:1])
    steering = for_steering(belief)
    near = window if steering is belief else steering.likeliest()
    request, neighbours = next_runs(steering, near, count, built), {near.before, near.first}
    has_arrived = request is None or (request.purpose == "confirm" and set(request.indices) <= neighbours)
    if has_arrived and (unseen := [i for i in sorted(neighbours) if not belief.history.exact.get(belief.ids[i])]):
        return _in_own_environments(belief, unseen)
    if request is None:
        return None if steering is belief else next_runs(belief, window, count, built)
    return replace(request, may_borrow=_worth_borrowing(belief, steering, request, neighbours))


def _worth_borrowing(belief: Belief, steering: Belief, request: RunRequest, neighbours: set[int]) -> frozenset[int]:
    history = belief.history
    if not request.guide and belief.usable[0][0].seconds > tuning.LONGEST_RUN_TO_BORROW:
        return frozenset()
    if request.purpose == "confirm":
        chosen = set(request.indices) - neighbours
    else:
        # Halving borrows to its last step, so that both neighbours can then be fetched at once.
        chosen = {
            i for i in request.indices if request.bracket or steering.chances[i : i + 2].sum() < tuning.LIKELY_NEIGHBOUR
        }
    unbuilt = (i for i in chosen if not history.exact.get(belief.ids[i]))
    return frozenset(i for i in unbuilt if len(history.borrowed.get(belief.ids[i], ())) < tuning.MOST_BORROWED_RUNS)


def _in_own_environments(belief: Belief, indices: Sequence[int]) -> RunRequest:
    return RunRequest([i for i in indices if belief.ids[i] not in belief.history.busy], "confirm")

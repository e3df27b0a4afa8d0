"""Steering with borrowed builds: a heavy dependency that a node has, in place of the one of a release's own day.

Like a short trial, such a run only steers. It enters a rough belief, and a verdict rests on own environments alone.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from bisector.judges.crash import same_failure
from bisector.search import boundary
from bisector.search.belief import Belief, Window
from bisector.search.boundary import SUSPICIOUS, Wish
from bisector.trial import Observation

# A candidate that is this likely to be a neighbour of the answer, or has had this many runs, gets its own environment.
_LIKELY = 0.9
_MOST_RUNS = 3
# So many failures that no release showed in its own environment make the borrowed build a suspect.
_MOST_DOUBTS = 3
# Both neighbours run again, which a download is not worth beyond this.
_LONGEST_SECONDS = 120.0


def is_allowed(belief: Belief) -> bool:
    spec = belief.history.spec
    is_of_releases = belief.range.candidates[0].trial.recipe is None and not spec.locks
    may_steer = is_of_releases and belief.judge.runs_to_tell == 1
    return may_steer and spec.shortcuts and not (spec.all or spec.measures_cost) and not contradiction(belief)


def contradiction(belief: Belief) -> str | None:
    """A candidate that is on one side in its own environment, and on the other or on none with a borrowed build."""
    for index, odds in belief.odds.items():
        if not (runs := belief.history.borrowed.get(belief.ids[index])):
            continue
        sides = {run.followed == "new" for run in runs if run.followed}
        if usable := belief.judge.usable_runs([run for run in runs if not run.followed]):
            others = [belief.usable[i] for i in belief.odds if 0 < i < belief.last and i != index]
            lent = belief.judge.weigh(belief.usable[0], belief.usable[belief.last], [*others, usable]).odds[-1]
            if belief.exact or abs(lent) > SUSPICIOUS:
                sides.add(bool(lent > 0))
        elif not sides:
            return belief.ids[index]
        if (odds <= 0) in sides and (belief.exact or abs(odds) > SUSPICIOUS):
            return belief.ids[index]
    return None


def rough(belief: Belief) -> Belief:
    """With the borrowed runs taken at their word, unless one has misled."""
    if not belief.history.borrowed or not is_allowed(belief):
        return belief
    return Belief(belief.history.with_borrowed(), belief.range, belief.judge)


def doubtful(belief: Belief) -> list[int]:
    """Candidates that were of no use with a borrowed build, in a way that none was in its own environment."""
    history = belief.history
    seen = [run.failure for i in belief.untestable for run in history.full[belief.ids[i]]]

    def is_explained(run: Observation) -> bool:
        if run.followed or belief.judge.usable(run):
            return True
        return any(
            same_failure(run.failure, other) if run.failure and other else run.failure is other for other in seen
        )

    return [
        index
        for index, candidate in enumerate(belief.ids)
        if (runs := history.borrowed.get(candidate))
        and not history.full.get(candidate)
        and not any(map(is_explained, runs))
    ]


def next_runs(belief: Belief, window: Window, count: int, built: Collection[str]) -> Wish | None:
    """As `boundary.next_runs`, with leave to borrow on the way to the two neighbours."""
    if not is_allowed(belief):
        return boundary.next_runs(belief, window, count, built)
    history, ids, steering = belief.history, belief.ids, rough(belief)
    if len(doubts := doubtful(belief)) >= _MOST_DOUBTS:
        return _in_own_environments(belief, [doubts[0]])
    near = window if steering is belief else steering.likeliest()
    wish = boundary.next_runs(steering, near, count, built)
    unseen = [i for i in (near.before, near.first) if not history.full.get(ids[i])]
    if wish is None or (unseen and wish.purpose == "confirm" and set(wish.indices) <= {near.before, near.first}):
        if unseen:
            return _in_own_environments(belief, unseen)
        return None if steering is belief else boundary.next_runs(belief, window, count, built)
    if wish.purpose == "confirm":
        lent = [i for i in wish.indices if i not in (near.before, near.first)]
    else:
        # Halving borrows to its last step, so that both neighbours can then be fetched at once.
        lent = [i for i in wish.indices if wish.bracket or steering.chances[i : i + 2].sum() < _LIKELY]
    if not wish.guide and belief.usable[0][0].seconds > _LONGEST_SECONDS:
        lent = []
    lent = [i for i in lent if not history.full.get(ids[i]) and len(history.borrowed.get(ids[i], ())) < _MOST_RUNS]
    return replace(wish, may_borrow=frozenset(lent))


def _in_own_environments(belief: Belief, indices: Sequence[int]) -> Wish:
    return Wish([i for i in indices if belief.ids[i] not in belief.history.busy], "confirm")


def notes(belief: Belief) -> list[str]:
    """What ran with what."""
    history, package = belief.history, belief.range.package
    if misled := contradiction(belief):
        builds, luck = _builds(history.borrowed[misled][0]), "" if belief.exact else ", perhaps by chance"
        return [
            f"{package} {misled} behaved otherwise with {builds} than in its own environment{luck}, "
            "so no run with a borrowed build counts."
        ]
    by_builds: defaultdict[str, list[str]] = defaultdict(list)
    for candidate, runs in history.only_borrowed.items():
        by_builds[_builds(runs[0])].append(candidate)
    if not by_builds:
        return []
    ran = "; ".join(f"{_listed(package, ids)} ran with {builds}" for builds, ids in by_builds.items())
    return [
        f"To save downloads, {ran}, in place of the builds of their own day. Both neighbours of the answer ran with "
        "their own. An earlier break that shows only with a release's own builds is not seen; --no-shortcuts finds it."
    ]


def _listed(package: str, ids: Sequence[str]) -> str:
    return f"{package} {', '.join(ids)}" if len(ids) <= 4 else f"{len(ids)} releases from {ids[0]} to {ids[-1]}"


def _builds(run: Observation) -> str:
    return " and ".join(f"{loan.package} {loan.used}" for loan in run.loans)

"""--all: run every release, and confirm both neighbours of every change."""

import math
from itertools import pairwise

from bisector import tuning
from bisector.search.belief import Belief
from bisector.search.next_runs import RunRequest
from bisector.verdict import Change


def _flips(belief: Belief) -> list[tuple[int, int]]:
    """Successive releases, among those that ran, of which one looks old and the other new."""
    return [(a, b) for a, b in pairwise(sorted(belief.odds)) if (belief.odds[a] > 0) != (belief.odds[b] > 0)]


def _is_settled(belief: Belief, index: int) -> bool:
    odds, error = belief.odds[index], tuning.ERROR_SHARE_OF_A_FLIP * (1 - belief.history.spec.confidence)
    has_the_runs = belief.runs(index) >= belief.evidence.confirmations[odds > 0]
    return has_the_runs and (belief.evidence.is_unanimous or abs(odds) >= -math.log(error))


def unsettled(belief: Belief) -> list[int]:
    """The releases that have not run or, once all have, those that are in doubt."""
    untried = [i for i in belief.testable if i not in belief.odds]
    doubtful = {i for i, odds in belief.odds.items() if abs(odds) < tuning.SUSPICIOUS_ODDS}
    doubtful |= {i for flip in _flips(belief) for i in flip if not _is_settled(belief, i)}
    return untried or sorted(i for i in doubtful if belief.runs(i) < tuning.MOST_RUNS_TO_SETTLE)


def next_runs(belief: Belief) -> RunRequest | None:
    wanted = unsettled(belief)
    return RunRequest([i for i in wanted if belief.ids[i] not in belief.history.busy], "audit") if wanted else None


def changes(belief: Belief) -> list[Change]:
    """The changes whose two sides are confirmed."""
    ids, finds_fix = belief.ids, belief.range.finds_fix
    return [
        Change("break" if (belief.odds[b] > 0) != finds_fix else "fix", ids[a], ids[b], tuple(ids[a + 1 : b + 1]))
        for a, b in _flips(belief)
        if _is_settled(belief, a) and _is_settled(belief, b)
    ]

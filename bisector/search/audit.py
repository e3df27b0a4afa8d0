"""The audit: before saying "first", look for an earlier release that had the new behaviour and lost it again."""

from collections.abc import Sequence
from itertools import accumulate, groupby

from bisector.search import borrowing, early_stop
from bisector.search.belief import Belief
from bisector.search.boundary import Wish
from bisector.search.choice import BYTES_PER_SECOND
from bisector.search.history import History
from bisector.spec import Spec
from bisector.trial import Observation

_LEAST_SECONDS = 120.0
# A smaller download says more of the time to resolve and install than of the line.
_TELLING_BYTES = 50 * 10**6


def unaudited(belief: Belief, before: int) -> list[int]:
    """Earlier releases with no run: the first and last of each minor series, then the rest.

    Last come those that a borrowed build may have kept from running.
    """
    history = borrowing.rough(belief).history
    lacking = [i for i in range(1, before) if len(history.full.get(belief.ids[i], ())) < belief.judge.runs_to_tell]
    untried = [i for i in lacking if belief.ids[i] not in history.followed]
    edges: set[int] = set()
    for _, series in groupby(range(belief.last + 1) if untried else (), lambda i: belief.range.candidates[i].series):
        members = list(series)
        edges |= {members[0], members[-1]}
    doubtful = [i for i in borrowing.doubtful(belief) if i < before and i not in untried]
    return sorted(untried, key=lambda i: (i not in edges, i)) + doubtful


def next_runs(belief: Belief, before: int) -> Wish | None:
    """None once all have run, or the time is spent. It waits for its trials, since any may displace the answer."""
    history, ids = belief.history, belief.ids
    left = seconds_left(history.spec, history.observations)
    wanted = [i for i in (unaudited(belief, before) if left > 0 else ()) if ids[i] not in history.declined]
    if not wanted and not any(trial.purpose == "audit" for _, trial in history.running):
        return None
    idle = [i for i in wanted if ids[i] not in history.busy]
    lent = frozenset(i for i in idle if ids[i] not in history.borrowed) if borrowing.is_allowed(belief) else frozenset()
    # A run that is still going may explain the failures of the doubtful.
    if lent or (history.running and borrowing.is_allowed(belief)):
        idle = [i for i in idle if i in lent]
    # Releases that are fetched at once have to fit together. The node decides on one alone, which it may have already.
    room, sizes = left * _bytes_per_second(history), [candidate.size for candidate in belief.range.candidates]
    fetching = sum(sizes[i] for i in wanted if ids[i] in history.busy)
    totals = accumulate((sizes[i] for i in idle), initial=fetching)
    fitting = [i for i, before in zip(idle, totals, strict=False) if not before or before + sizes[i] <= room]
    return Wish(fitting, "audit", early_stop.trusted_guide(borrowing.rough(belief)), lent, most_bytes=room)


def seconds_left(spec: Spec, observations: Sequence[Observation]) -> float:
    """A download counts for its time, and for no less than it would take on a good line."""
    spent = {True: 0.0, False: 0.0}
    for run in observations:
        spent[run.trial.purpose == "audit"] += run.seconds + max(run.build_seconds, run.fetched / BYTES_PER_SECOND)
    return (max(_LEAST_SECONDS, spent[False]) if spec.audit is None else spec.audit) - spent[True]


def _bytes_per_second(history: History) -> float:
    large = [run for run in history.observations if run.fetched > _TELLING_BYTES and run.build_seconds]
    return min(BYTES_PER_SECOND, max((run.fetched / run.build_seconds for run in large), default=BYTES_PER_SECOND))

"""The audit: before saying "first", look for an earlier release that had the symptom and lost it again."""

from collections.abc import Sequence
from itertools import groupby

from bisector import tuning
from bisector.search import borrowing, early_stop
from bisector.search.belief import Belief
from bisector.search.history import History
from bisector.search.next_runs import RunRequest
from bisector.spec import Spec
from bisector.trial import Observation


def unaudited(belief: Belief, before: int) -> list[int]:
    """The releases before this one that have not run: the first and last of each minor version, then the rest.

    Last come those that a borrowed build may have kept from running.
    """
    history = borrowing.for_steering(belief).history
    lacking = [i for i in range(1, before) if len(history.exact.get(belief.ids[i], ())) < belief.judge.runs_to_judge]
    untried = [i for i in lacking if belief.ids[i] not in history.stopped_early]
    edges: set[int] = set()
    for _, group in groupby(
        range(belief.last + 1) if untried else (), lambda i: belief.range.candidates[i].minor_version
    ):
        members = list(group)
        edges |= {members[0], members[-1]}
    broken = [i for i in borrowing.maybe_broken_by_borrowing(belief) if i < before and i not in untried]
    return sorted(untried, key=lambda i: (i not in edges, i)) + broken


def next_runs(belief: Belief, before: int) -> RunRequest | None:
    """None once all have run, or the time is spent. It waits for its trials, since any may displace the answer."""
    history, ids = belief.history, belief.ids
    left = seconds_left(history.spec, history.observations)
    wanted = [i for i in (unaudited(belief, before) if left > 0 else ()) if ids[i] not in history.declined]
    if not wanted and not any(trial.purpose == "audit" for _, trial in history.running):
        return None
    idle, may_borrow = [i for i in wanted if ids[i] not in history.busy], frozenset[int]()
    if borrowing.is_allowed(belief):
        may_borrow = frozenset(i for i in idle if ids[i] not in history.borrowed)
        # Those that failed with a borrowed build come last, since another run may show that they fail anyway.
        if may_borrow or history.running:
            idle = sorted(may_borrow, key=idle.index)
    most_bytes = left * _bandwidth(history)
    guide = early_stop.trusted_guide(borrowing.for_steering(belief))
    return RunRequest(_that_fit(belief, idle, wanted, most_bytes), "audit", guide, may_borrow, most_bytes)


def _that_fit(belief: Belief, idle: Sequence[int], wanted: Sequence[int], most_bytes: float) -> list[int]:
    """Releases that are fetched at once have to fit together. The node decides on one alone, since it may have it."""
    sizes = [candidate.download_bytes for candidate in belief.range.candidates]
    fitting, total = [], sum(sizes[i] for i in wanted if belief.ids[i] in belief.history.busy)
    for index in idle:
        if not total or total + sizes[index] <= most_bytes:
            fitting.append(index)
        total += sizes[index]
    return fitting


def seconds_left(spec: Spec, observations: Sequence[Observation]) -> float:
    """By default the audit gets as long as the search took. A download counts for no less than a fast one would."""

    def seconds(run: Observation) -> float:
        return run.seconds + max(run.build_seconds, run.fetched / tuning.BYTES_PER_SECOND)

    searching = sum(seconds(run) for run in observations if run.trial.purpose != "audit")
    allowed = max(tuning.LEAST_AUDIT_SECONDS, searching) if spec.audit is None else spec.audit
    return allowed - sum(seconds(run) for run in observations if run.trial.purpose == "audit")


def _bandwidth(history: History) -> float:
    """In bytes a second."""
    large = [
        run for run in history.observations if run.fetched > tuning.BYTES_TO_MEASURE_BANDWIDTH and run.build_seconds
    ]
    measured = max((run.fetched / run.build_seconds for run in large), default=tuning.BYTES_PER_SECOND)
    return min(tuning.BYTES_PER_SECOND, measured)

"""The stage that searches the user's range, and decides what may be claimed from what it found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from bisector import tuning
from bisector.context import Context, Done, Need
from bisector.judges.judge import Judge, Rank
from bisector.search.belief import Belief, Window
from bisector.search.boundary import Boundary
from bisector.search.ends import ComparedEnds
from bisector.search.leading import leading
from bisector.search.search import Part, Search, search
from bisector.verdict import Outcome


class Doubt(Enum):
    """Why no boundary is given as the answer."""

    OUT_OF_RUNS = auto()
    MORE_IMPORTANT_PART_LEFT = auto()
    MAY_BE_RANDOM = auto()
    # A metric or a cost was asked for, and the versions differ only in whether they crash.
    ONLY_FAILURES_DIFFER = auto()


@dataclass(frozen=True)
class Conclusion:
    search: Search
    # The one that the verdict is about comes first.
    boundaries: Sequence[Boundary] = ()
    # The probability that the first of them is right, where one can be computed.
    confidence: float | None = None
    doubt: Doubt | None = None

    @property
    def outcome(self) -> Outcome:
        return "inconclusive" if self.doubt else "found" if self.boundaries[0].names_one else "range"

    @property
    def more_important_part(self) -> Part | None:
        """A part that was not narrowed, and whose symptom outranks that of the first boundary."""
        rank, parts = self.boundaries[0].judge.rank, self.search.unexplained
        return next(
            (part for part in parts if part.has_requested_metric or (part.judge and part.judge.rank < rank)), None
        )


def search_range(context: Context) -> Need[Search] | Done[Conclusion]:
    spec, ends = context.spec, context.get(ComparedEnds)
    assert isinstance(ends.result, Judge)
    if spec.ends_only:
        whole = Belief(ends.history, ends.range, ends.result)
        boundary = Boundary(whole, Window(0, whole.last, 1.0), "not_searched")
        return Done(Conclusion(Search(whole), [boundary]), completes_verdict=True, is_last=True)
    searched = search(ends.history, ends.range, ends.result, ends.room)
    if isinstance(searched, Need):
        return searched
    conclusion = _conclude(searched.record)
    stale = [trial for trial in context.running if not trial.follows_the_verdict]
    # With two locks or a `git:` end, the pin or the commit is the answer itself.
    if spec.locks and conclusion.outcome == "found":
        return Done(conclusion, stale=stale)
    goes_on = not conclusion.doubt and not spec.locks and (spec.explain or spec.has_git_end)
    return Done(conclusion, completes_verdict=True, is_last=not (goes_on or context.verdict), stale=stale)


def likely_answer(found: Search) -> Boundary | None:
    """The boundary that awaits the audit, if it would be the verdict as things stand."""
    boundary = found.awaits_audit
    return boundary if boundary and not _doubt(Conclusion(found, [boundary])) else None


def _conclude(found: Search) -> Conclusion:
    whole, lead = found.whole, leading(found)
    if lead is None:
        return _as_a_drift(found) if found.is_drift or whole.history.runs_left > 0 else _as_far_as_it_got(found)
    others = sorted(
        (one for one in found.boundaries if one is not lead),
        key=lambda one: (one.judge.rank, whole.ids.index(one.first)),
    )
    # The chance covers neither a part that was left unexplained, nor two candidates with no other place between them.
    is_computed = not found.unexplained and lead.belief.last > 1
    conclusion = Conclusion(found, [lead, *others], lead.window.chance if is_computed else None)
    return replace(conclusion, doubt=_doubt(conclusion))


def _doubt(conclusion: Conclusion) -> Doubt | None:
    lead = conclusion.boundaries[0]
    if conclusion.more_important_part:
        return Doubt.MORE_IMPORTANT_PART_LEFT
    if lead.judge.may_be_random(*lead.runs):
        return Doubt.MAY_BE_RANDOM
    if lead.belief.history.spec.judge not in ("auto", "crash") and lead.judge.rank in (
        Rank.FAILURE,
        Rank.FLAKY_FAILURE,
    ):
        return Doubt.ONLY_FAILURES_DIFFER
    return None


def _as_a_drift(found: Search) -> Conclusion:
    whole = found.whole
    steps = sorted(found.boundaries, key=lambda boundary: whole.ids.index(boundary.first))
    lead = Boundary(whole, Window(0, whole.last, 1.0), "drift")
    return Conclusion(replace(found, unexplained=[]), [lead, *steps], whole.drift if 2 * whole.drift > 1 else None)


def _as_far_as_it_got(found: Search) -> Conclusion:
    whole = found.whole
    window = whole.narrowest_likely()
    if window is None or whole.may_be_new(up_to=window.before) or whole.drift > tuning.DRIFT_THAT_VOIDS_A_RANGE:
        return Conclusion(found, doubt=Doubt.OUT_OF_RUNS)
    return Conclusion(replace(found, unexplained=[]), [Boundary(whole, window, "budget")], window.chance)

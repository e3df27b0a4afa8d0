"""The one search, for releases, a dependency's releases and commits.

It narrows a range to a boundary: the two neighbours between which a symptom starts. Then it checks for a second change.
If a neighbour is not like the end on its side, that part of the range is searched too, for whatever differs there.

A judge says whether runs show the symptom, and a belief holds each candidate's chance of being the first that does.
Nothing is kept between calls: each goes through the runs so far, and returns at the first thing that needs more.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from bisector import tuning
from bisector.context import Done, Need
from bisector.judges import ends
from bisector.judges.comparison import CannotTell, Comparison, MoreRuns
from bisector.judges.judge import Judge
from bisector.search import all_changes, audit, borrowing, drift
from bisector.search.batches import batch_for
from bisector.search.belief import Belief, Window
from bisector.search.boundary import Boundary, is_small_step
from bisector.search.history import History, Room
from bisector.search.next_runs import RunRequest
from bisector.search.ranges import Range


@dataclass(frozen=True)
class Part:
    """The whole range or a stretch of it, which may hold a change. With a `judge`, its ends are known to differ."""

    range: Range
    judge: Judge | None = None
    # Its ends get the runs to rule out a difference, and are not only screened.
    thorough: bool = False
    # Its ends fail the same assert on other values, so a boundary counts only if its good side passes.
    ends_both_fail: bool = False
    # Its releases give the metric that was asked for, which the bad end does not.
    has_requested_metric: bool = False


@dataclass
class Search:
    """What a search has found so far."""

    whole: Belief
    boundaries: list[Boundary] = field(default_factory=list)
    # Parts whose ends differ, or may: those that could not be narrowed, and those that are not worth it.
    unexplained: list[Part] = field(default_factory=list)
    slight: list[Part] = field(default_factory=list)
    # How many candidates were found to lie between the levels of the two ends.
    middle_levels: int = 0
    # The change comes in many small steps, so that no one candidate is its cause.
    is_drift: bool = False
    # The boundary of the whole range, while it is confirmed and the audit goes on.
    awaits_audit: Boundary | None = None

    @property
    def own_boundaries(self) -> list[Boundary]:
        """Those of the symptom that the search started with, oldest first."""
        own = (one for one in self.boundaries if one.judge.symptom == self.whole.judge.symptom)
        return sorted(own, key=lambda one: self.whole.ids.index(one.first))


def search(
    history: History, searched: Range, judge: Judge, room: Room, *, other_symptoms: bool = True
) -> Need[Search] | Done[Search]:
    """`judge` tells the range's two ends apart. Without `other_symptoms`, only its own are followed."""
    found, history = Search(Belief(history, searched, judge)), history.over_seeds()
    parts = deque([Part(searched, judge)])
    while parts and not found.is_drift:
        part = parts.popleft()
        match part.judge or _compare_ends_of(part, history):
            case MoreRuns() as need if room.may_run:
                # A second run of a candidate mostly shows that the two are alike, and one beside it would be wasted.
                has_a_single_run = any(len(history.exact[end]) == 1 for end in need.ends)
                count = room.slots if has_a_single_run else history.room_to_compare(room)
                return Need(history.trials_for(need, count, "confirm"), found)
            case MoreRuns() | CannotTell():
                found.unexplained.append(part)
            case Judge() as differs if other_symptoms or differs.symptom == judge.symptom:
                belief = found.whole if part.range is searched else Belief(history, part.range, differs)
                result = _narrow(found, replace(part, judge=differs), belief, room)
                if isinstance(result, Need):
                    return result
                parts += result
    return Done(found)


def _compare_ends_of(part: Part, history: History) -> Comparison | None:
    """None if they are alike."""
    good, bad = history.end(part.range.good), history.end(part.range.bad)
    elsewhere = [runs for runs in history.exact.values() if runs]
    compared = ends.compare_inside(history.spec, good, bad, elsewhere, thorough=part.thorough)
    return compared.turned() if isinstance(compared, Judge) and part.range.finds_fix else compared


def _narrow(found: Search, part: Part, belief: Belief, room: Room) -> Need[Search] | Sequence[Part]:
    """Adds to `found` what the part holds, and gives the smaller parts that are still to look at."""
    if _is_slight_beside_the_first(belief, found):
        found.slight.append(part)
        return []
    if len(found.boundaries) >= tuning.MOST_BOUNDARIES:
        found.unexplained.append(part)
        return []
    window = belief.likeliest()
    if request := borrowing.next_runs_or_cheaper(belief, window, max(room.slots, 1), room.built):
        return _not_settled(found, part, belief, request, room)
    is_whole = belief is found.whole
    if is_whole and room.may_run and (request := _audit(belief, window)):
        return batch_for(request, belief, room, replace(found, awaits_audit=Boundary(belief, window)))
    good_side = belief.usable[window.first if belief.range.finds_fix else window.before]
    if part.ends_both_fail and not any(run.status == "passed" for run in good_side):
        return []
    found.boundaries.append(boundary := Boundary(belief, window))
    found.is_drift = _is_drift(found)
    return list(_parts_beside(boundary, is_whole))


def _not_settled(
    found: Search, part: Part, belief: Belief, request: RunRequest, room: Room
) -> Need[Search] | Sequence[Part]:
    """Ask for the runs, unless the part holds a ramp or several steps, which no number of runs would make one step."""
    if drift.is_gradual(belief.drift, runs=sum(map(len, belief.usable.values()))):
        # Beside a boundary that was found, a gradual part does not make the whole a drift.
        found.is_drift = not found.boundaries
        found.unexplained += [part] if found.boundaries else []
        return []
    if (middle := belief.between_both_ends()) is not None:
        found.middle_levels += 1
        found.is_drift = _is_drift(found)
        old, between, new = belief.ids[0], belief.ids[middle], belief.ids[-1]
        return [
            Part(part.range.between(old, between), thorough=True),
            Part(part.range.between(between, new), thorough=True),
        ]
    if room.may_run:
        return batch_for(request, belief, room, found)
    found.unexplained.append(part)
    return []


def _is_drift(found: Search) -> bool:
    whole = found.whole
    steps = [values[1] - values[0] for boundary in found.own_boundaries if (values := boundary.values)]
    old, new = whole.judge.values(whole.usable[0], whole.usable[whole.last]) or (0.0, 0.0)
    return drift.has_many_steps(steps, new - old, found.middle_levels)


def _audit(belief: Belief, window: Window) -> RunRequest | None:
    return all_changes.next_runs(belief) if belief.history.spec.all else audit.next_runs(belief, window.before)


def _parts_beside(boundary: Boundary, is_whole: bool) -> Iterator[Part]:
    """The stretch before a boundary and the one after it. If the symptom goes away later, the second starts there."""
    belief, window = boundary.belief, boundary.window
    changed_back = belief.changed_back(after=window.first)
    if window.before > 0:
        yield from _parts(boundary, 0, window.before, is_whole, belief.is_unlike_its_end(window.before))
    if (start := max(changed_back, default=window.first)) < belief.last:
        yield from _parts(boundary, start, belief.last, is_whole, not changed_back and belief.is_unlike_its_end(start))


def _parts(boundary: Boundary, old: int, new: int, is_whole: bool, looks_different: bool) -> Iterator[Part]:
    belief, judge, spec = boundary.belief, boundary.judge, boundary.belief.history.spec
    stretch = belief.range.between(belief.ids[old], belief.ids[new])
    good_runs, bad_runs = (belief.usable[belief.ids.index(end)] for end in (stretch.good, stretch.bad))
    if of_the_values := judge.with_finer_distinction(good_runs, bad_runs):
        yield Part(stretch, of_the_values, ends_both_fail=True)
    # A crash is no answer to a question about a metric, so the releases that give the metric are compared in full.
    asks_for_a_metric = bool(spec.metric) or spec.has_patterns or spec.judge not in ("auto", "crash")
    has_it = asks_for_a_metric and is_whole and judge.rank.gives_no_numbers and stretch.good == belief.range.good
    yield Part(stretch, thorough=has_it or looks_different, has_requested_metric=has_it)


def _is_slight_beside_the_first(belief: Belief, found: Search) -> bool:
    first = found.boundaries[0] if found.boundaries else None
    if first is None or not first.values or first.judge.metric != belief.judge.metric:
        return False
    values = belief.judge.values(belief.usable[0], belief.usable[belief.last])
    return is_small_step(values, first.step_size, tuning.NOT_WORTH_A_SEARCH)

"""The stage that compares the good and the bad version, and so decides what the search looks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.context import Context, Done, Need
from bisector.judges import ends as judging
from bisector.judges.comparison import BadInput, CannotTell, Comparison, End, MoreRuns, NoDifference, Reason, is_better
from bisector.judges.judge import Judge
from bisector.search import stand_ins
from bisector.search.history import History, Room
from bisector.search.ranges import Range, release_range
from bisector.trial import Prefix


@dataclass(frozen=True)
class ComparedEnds:
    history: History
    room: Room
    # From the good end to the bad one. With no --good, that is only a part of the history's range.
    range: Range
    good: End
    bad: End
    result: Comparison


class TooFewRuns(CannotTell):
    pass


class NoGoodRelease(CannotTell):
    pass


@dataclass(frozen=True)
class AgreeSoFar(CannotTell):
    """The ends are alike in a prefix of the training, which says nothing of the rest."""

    prefix: Prefix
    alike: NoDifference


@dataclass(frozen=True)
class PinsNotTried(CannotTell):
    """Two locks ran alike, but also differ in pins that cannot be installed here."""

    pins: tuple[str, ...]
    without_them: NoDifference | AgreeSoFar


def compare_ends(context: Context) -> Need[ComparedEnds] | Done[ComparedEnds]:
    history = History(
        context.spec, release_range(context.spec, context.releases), context.observations, context.running
    )
    room = _room(context, history)
    ends = _compare_given(history, room) if context.spec.good else _find_a_good_end(history, room)
    if isinstance(need := ends.result, MoreRuns):
        shortcut = stand_ins.start(history)
        if shortcut and (judge := shortcut.judge()):
            ends = replace(ends, result=judge)
        elif room.may_run:
            by_stand_ins = shortcut.next_trials(room) if shortcut and not need.only else None
            batch = by_stand_ins or _runs_of_the_ends(history, need, room, _built_ahead(context, history))
            return Need(batch.requests, ends, upcoming=batch.upcoming)
        else:
            ends = replace(ends, result=TooFewRuns())
    if isinstance(ends.result, Judge):
        return Done(replace(ends, result=ends.result.turned() if ends.range.finds_fix else ends.result))
    was_stopped = any(run.was_stopped for run in (*ends.good.runs, *ends.bad.runs))
    if was_stopped and isinstance(ends.result, NoDifference):
        ends = replace(ends, result=AgreeSoFar(context.get(Prefix), ends.result))
    untried = tuple(pin for answer in context.answers if answer.setup for pin in answer.setup.untried_pins)
    if untried and isinstance(ends.result, NoDifference | AgreeSoFar):
        ends = replace(ends, result=PinsNotTried(untried, ends.result))
    return Done(ends, completes_verdict=True, is_last=True)


def _room(context: Context, history: History) -> Room:
    # Once a verdict is stored, its runs are only read again, for the stages that explain it.
    if context.verdict:
        return Room(0, 0, may_run=False)
    running = len(history.running)
    slots = max(0, min(context.slots - running, history.runs_left))
    with_idle_cores = max(slots, min(history.side_by_side - running, history.runs_left))
    return Room(slots, with_idle_cores, bool(slots or running), {*context.built, *_built_ahead(context, history)})


def _built_ahead(context: Context, history: History) -> list[str]:
    """The middle release, which is built while the ends run, and so is the cheapest to start the search with."""
    ids, spec = history.range.ids, context.spec
    # With several slots, each end's node would build it.
    is_searched = spec.good and not spec.ends_only and len(ids) > 2 and context.slots == 1
    return [ids[(len(ids) - 1) // 2]] if is_searched else []


def _compare_given(history: History, room: Room) -> ComparedEnds:
    whole = history.range
    good, bad = history.end(whole.good), history.end(whole.bad)
    between = [runs for candidate in whole.ids[1:-1] if (runs := history.exact.get(candidate))]
    result = judging.compare(history.spec, good, bad, between, are_neighbours=len(whole.ids) == 2)
    return ComparedEnds(history, room, whole, good, bad, result)


def _find_a_good_end(history: History, room: Room) -> ComparedEnds:
    """Walk back 1, 2, 4, 8 releases from the bad one, until a release does better."""
    whole = history.range
    bad, last = history.end(whole.bad), len(whole.ids) - 1
    for start in dict.fromkeys(max(0, last - 2**power) for power in range(last.bit_length() + 1)):
        good = history.end(whole.ids[start])
        result = judging.compare(history.spec, good, bad, thorough=False)
        if _ends_the_walk(result, good, bad):
            return ComparedEnds(history, room, whole.between(good.id, bad.id), good, bad, result)
    return ComparedEnds(history, room, whole, history.end(whole.good), bad, NoGoodRelease())


def _ends_the_walk(result: Comparison, good: End, bad: End) -> bool:
    if isinstance(result, Reason):
        cannot_run = all(run.status in ("unbuildable", "skipped") for run in bad.runs or good.runs)
        return cannot_run or isinstance(result, BadInput)
    return not is_better(result, good, bad)


def _runs_of_the_ends(history: History, need: MoreRuns, room: Room, middle: Sequence[str]) -> Need[object]:
    trials = history.trials_for(need, history.room_to_compare(room), "ends")
    starting = {trial.release for trial in trials}
    unbuilt = [one for one in (*need.ends, *middle) if one not in starting and not history.has_run(one)]
    return Need(trials, None, upcoming=unbuilt)

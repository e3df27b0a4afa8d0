"""Replays the calls of a trace, and finds the innermost ones that differ."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bisector.index.repositories import printable
from bisector.traces.calls import Call
from bisector.traces.comparing import Compared, Replay, compare
from bisector.traces.outcomes import Difference
from bisector.traces.records import DifferingCall, Replayed, short_name

_MOST_DIFFERING = 300


def _is_its_kernel(inner: Call, outer: Call) -> bool:
    """As torch.kl_div is that of torch.nn.functional.kl_div, which is the name that users know."""
    name = inner.name.rpartition(".")[2]
    is_private = name.startswith("_") and not name.startswith("__")
    return is_private or short_name(inner.name).startswith(short_name(outer.name))


def _compared(replay: Replay, call: Call) -> tuple[Compared, bool]:
    """And whether it is the second derivative that differs."""
    first = compare(replay, replace(call, twice=False))
    if call.twice and not first.difference and (second := compare(replay, call)).difference:
        return second, True
    return first, False


class _Replayer:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self.compared, self.left_out, self.other_draws = 0, 0, False

    def differing(self, trace: str, call: Call, inner: Mapping[int | None, Sequence[Call]]) -> list[DifferingCall]:
        """A call that agrees clears those inside it: torch's Python code may have been adapted to them."""
        result, twice = _compared(self._replay, call)
        is_compared = result.is_whole or result.difference is not None
        self.compared, self.left_out = self.compared + is_compared, self.left_out + (not is_compared)
        self.other_draws |= result.other_draws
        if result.is_whole and not result.difference:
            return []
        inside = [(one, self.differing(trace, one, inner)) for one in inner.get(call.place.call, ())]
        found = [each for one, own in inside for each in own if not (result.difference and _is_its_kernel(one, call))]
        return found or ([_record(trace, call, result.difference, twice)] if result.difference else [])


def _record(trace: str, call: Call, difference: Difference, twice: bool) -> DifferingCall:
    place = call.place
    return DifferingCall(
        trace=trace,
        number=place.call,
        name=call.name,
        pass_=difference.pass_,
        mismatch=difference.mismatch,
        step=place.step,
        place=place.place,
        called_at=printable(call.called_at),
        error=printable(difference.error),
        reaches_a_loss=bool(call.gradients),
        twice=twice,
    )


def replay_calls(replay: Replay, traces: Mapping[str, Sequence[Call]], first_steps: Sequence[int]) -> Replayed:
    """`traces` are by digest. The calls of `first_steps` go first, in case the time runs out."""
    inner: dict[str, defaultdict[int | None, list[Call]]] = {}
    for trace, calls in traces.items():
        inner[trace], numbers = defaultdict(list), {call.place.call for call in calls}
        for call in calls:
            has_caller = call.place.inside in numbers and (call.place.inside or 0) < call.place.call
            inner[trace][call.place.inside if has_caller else None].append(call)
    waiting = [(trace, call) for trace in traces for call in inner[trace][None]]
    waiting.sort(key=lambda pair: pair[1].place.step not in first_steps)
    replayer, found, known = _Replayer(replay), list[DifferingCall](), set[object]()
    for number, (trace, call) in enumerate(waiting):
        # A line that differs in a step need not be shown to do so again.
        if (key := (trace, call.name, call.place.at, call.place.step, call.place.place)) in known:
            continue
        try:
            own = replayer.differing(trace, call, inner[trace])
        except TimeoutError:
            left_out = replayer.left_out + len(waiting) - number
            return Replayed(replayer.compared, left_out, tuple(found), replayer.other_draws, out_of_time=True)
        known |= {key} if own else set()
        found += own[: _MOST_DIFFERING - len(found)]
    return Replayed(replayer.compared, replayer.left_out, tuple(found), replayer.other_draws)

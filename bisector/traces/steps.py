"""Finds the first event in which the step traces of a good and a bad run differ.

The gap between two events is the distance of their sketches, as a share of their size. Two builds of torch round
differently, and a training makes that grow. So a gap counts only if it is large for its precision, and also far above
every gap before it.

A parameter without effect, such as a bias before a normalisation, gets a gradient that is only rounding, and Adam turns
that into a whole update. The outputs that carry it then differ too, while the loss and the gradients still agree.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import Literal

from pydantic import BaseModel, Field

from bisector.index.repositories import printable
from bisector.traces.records import EventKind, Parting, StepComparison

# While one build of torch has given the very same numbers, and otherwise.
_SAME_BUILD_GAP, _ROUNDING_GAP = 1e-4, 1e-3
# Once the inputs of a ReLU or a maximum are rounded differently, one of them may flip, and take a gradient with it.
_FLIPPED_GRADIENT_GAP = 2e-2
_GAP_BY_PRECISION = {"tf32": 1e-2, "float16": 2e-2, "bfloat16": 1e-1}
# The sketches themselves are computed in float64.
_IDENTICAL = 1e-10
_LEARNING_RATE_GAP = 1e-6
_JUMP = 30
# A gradient is measured against this share of all of its step's, and a value against this share of its own largest.
_SHARE_OF_THE_REST = 1e-2
_NEARLY_ZERO = 1e-5
# A gradient is only rounding if it is this small beside the rest, and the two runs do not agree on its first digit.
_ROUNDING_SHARE, _FIRST_DIGIT = 1e-4, 0.1
# Once there is such a one, an output differs if its gap is this large, and so many times its own earlier gaps.
_LOOSE_GAP, _LOOSE_JUMP = 0.2, 3
# What the probe keeps free in a trace for the steps that are asked for.
_BYTES_FOR_FURTHER_STEPS = 2 * 10**6
_PER_PARAMETER = ("gradients", "update")


class _Head(BaseModel):
    steps: int = 0
    first_nan: int | None = None


class _Event(BaseModel):
    step: int = Field(ge=0)
    place: int
    what: EventKind | Literal["call", "draws"]
    where: str
    tag: str = ""
    # The norm of a sample, and its projections.
    sketch: tuple[float, ...] = ()
    shown: float = 0.0
    size: int = 1
    precision: str = ""
    mode: Literal["train", "eval", ""] = ""
    raised: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.what, self.where, self.tag

    @property
    def norm(self) -> float:
        return self.sketch[0] if self.sketch else abs(self.shown)


# (good, bad)
_Pair = tuple[_Event, _Event]


@dataclass(frozen=True)
class _Trace:
    head: _Head
    steps: dict[int, list[_Event]]
    # Set if an exception was the last thing that it saw.
    error: _Event | None

    def order(self, step: int) -> tuple[str, ...]:
        return tuple(printable(event.where)[:40] for event in self.steps.get(step, ()) if event.what == "call")


def _read(content: bytes) -> _Trace:
    """Raises ValueError: the repro can write to the file too. A run that was killed may leave half a line."""
    head, *lines = content.split(b"\n")[:-1] or [b"{}"]
    events = [_Event.model_validate_json(line) for line in lines]
    steps = defaultdict(list)
    for event in events:
        if not event.raised:
            steps[event.step].append(event)
    return _Trace(_Head.model_validate_json(head), dict(steps), events[-1] if events and events[-1].raised else None)


def _gap(good: _Event, bad: _Event, floor: float = 0.0) -> float:
    if good.size != bad.size or math.isfinite(good.shown) != math.isfinite(bad.shown):
        return math.inf
    differences = [a - b for a, b in zip(good.sketch or [good.shown], bad.sketch or [bad.shown], strict=False)]
    distance = math.hypot(*differences) / math.sqrt(len(differences))
    gap = distance / max(good.norm, bad.norm, floor) if distance else 0.0
    return 0.0 if math.isnan(gap) else gap


def _paired(good: Sequence[_Event], bad: Sequence[_Event]) -> Iterator[_Pair]:
    """In the bad run's order. Where one run made a call more often, each of the other's is paired with the nearest."""
    by_key: tuple[defaultdict[object, list[_Event]], ...] = defaultdict(list), defaultdict(list)
    for side, events in zip(by_key, (good, bad), strict=True):
        for event in events:
            side[event.key].append(event)
    pairs: list[_Pair] = []
    for key, own in by_key[1].items():
        others = by_key[0][key]
        if len(own) == len(others):
            pairs += zip(others, own, strict=True)
        elif len(own) < len(others):
            pairs += [(min(others, key=lambda other: _gap(other, one)), one) for one in own]
        else:
            pairs += [(other, min(own, key=lambda one: _gap(other, one))) for other in others]
    return iter(sorted(pairs, key=lambda pair: pair[1].place))


class _Comparer:
    def __init__(self, same_build: bool) -> None:
        self._same_build = same_build
        self._worst = self._by_precision = 0.0
        self._largest: defaultdict[object, float] = defaultdict(float)
        self._without_effect: set[str] = set()
        self._worst_of_module: defaultdict[str, float] = defaultdict(float)
        self.drifts_from: int | None = None
        self.other_draws = False

    def _tolerance(self, what: str) -> float:
        if what == "learning_rate":
            # A scheduler may follow the loss.
            return _LEARNING_RATE_GAP if self.drifts_from is None else math.inf
        if self._worst < _IDENTICAL:
            return _SAME_BUILD_GAP if self._same_build else max(_ROUNDING_GAP, self._by_precision)
        return max(_FLIPPED_GRADIENT_GAP if what in _PER_PARAMETER else _ROUNDING_GAP, self._by_precision)

    def differing(self, pairs: Sequence[_Pair]) -> list[_Pair]:
        """Of neighbouring events of one kind."""
        what, step = pairs[0][1].what, pairs[0][1].step
        if what in ("call", "draws"):
            self.other_draws |= any(good.shown != bad.shown for good, bad in pairs)
            return []
        self._by_precision = max(self._by_precision, *(_GAP_BY_PRECISION.get(e.precision, 0) for p in pairs for e in p))
        together = math.hypot(*(good.norm for good, _ in pairs))
        gaps = []
        for good, bad in pairs:
            self._largest[good.key] = max(self._largest[good.key], good.norm)
            rest = together if what in _PER_PARAMETER else max(self._largest[good.key], _NEARLY_ZERO)
            is_ignored = what == "update" and bad.where in self._without_effect
            floor = 0 if what == "learning_rate" else _SHARE_OF_THE_REST * rest
            gaps.append(0.0 if is_ignored else _gap(good, bad, floor))
        tolerance = self._tolerance(what)
        limit = tolerance if what == "learning_rate" else max(tolerance, _JUMP * self._worst)
        if self._without_effect and what in ("forward", "computed input"):
            return self._loosely_differing(pairs, gaps, limit)
        if what == "gradients":
            small = (pair for pair in pairs if max(one.norm for one in pair) < _ROUNDING_SHARE * together)
            self._without_effect |= {bad.where for good, bad in small if _gap(good, bad) > _FIRST_DIGIT}
        found = [pair for pair, gap in zip(pairs, gaps, strict=True) if gap > limit]
        if not found and what != "learning_rate":
            self._worst = max(self._worst, *gaps)
            if self.drifts_from is None and max(gaps) > tolerance:
                self.drifts_from = step
        return found

    def _loosely_differing(self, pairs: Sequence[_Pair], gaps: Sequence[float], limit: float) -> list[_Pair]:
        found = []
        for pair, gap in zip(pairs, gaps, strict=True):
            earlier = self._worst_of_module[pair[1].where]
            if gap > max(limit, _LOOSE_GAP, _LOOSE_JUMP * earlier):
                found.append(pair)
            else:
                self._worst_of_module[pair[1].where] = max(earlier, gap)
        return found


def _parting(found: Sequence[_Pair], among: Sequence[_Pair], agreed_at: int) -> Parting:
    good, bad = found[0]
    assert bad.what not in ("call", "draws")
    where, values, is_number = bad.where, (good.shown, bad.shown), bad.size == 1
    if bad.what in _PER_PARAMETER and len(found) > 1:
        # The module that holds all of the parameters that differ.
        levels = zip(*(one.where.split(".") for _, one in found), strict=False)
        path = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
        inside = [pair for pair in among if pair[1].where.split(".")[: len(path)] == path]
        if path and len(inside) > 1:
            where, is_number = ".".join(path), False
            values = math.hypot(*(one.shown for one, _ in inside)), math.hypot(*(one.shown for _, one in inside))
    if good.size != bad.size:
        return Parting(bad.step, bad.place, bad.what, printable(where)[:200], "size", agreed_at, (good.size, bad.size))
    modes = good.mode, bad.mode
    return Parting(bad.step, bad.place, bad.what, printable(where)[:200], "values", agreed_at, values, is_number, modes)


def _at_the_end(good: _Trace, bad: _Trace, agreed_at: int) -> Parting | None:
    """Where the bad run raises, or one of the two takes fewer steps."""
    if (error := bad.error) and not good.error and error.what not in ("call", "draws"):
        return Parting(error.step, error.place, error.what, printable(error.where)[:200], "raises", agreed_at)
    if (step := min(good.head.steps, bad.head.steps)) != max(good.head.steps, bad.head.steps):
        return Parting(step, len(bad.steps.get(step, ())), "update", "", "ends", agreed_at)
    return None


def compare_steps(good_trace: bytes, bad_trace: bytes, *, same_build: bool, both_ran_out: bool) -> StepComparison:
    """`both_ran_out` means that neither run was stopped, so that their lengths say something."""
    good, bad, comparer = _read(good_trace), _read(bad_trace), _Comparer(same_build)
    parting, agreed_at, compared = None, -1, 0
    for step in sorted(good.steps.keys() & bad.steps.keys()):
        same_loss, since, pairs = False, 0, list(_paired(good.steps[step], bad.steps[step]))
        for what, group in groupby(pairs, key=lambda pair: pair[1].what):
            if found := comparer.differing(among := list(group)):
                parting = replace(_parting(found, among, agreed_at), same_loss=same_loss, since=since)
                break
            same_loss |= what == "loss"
            since = since if what in ("call", "draws") else among[-1][1].place + 1
        compared += bool(pairs)
        if parting:
            break
        agreed_at = step
    if parting is None and both_ran_out and comparer.drifts_from is None:
        parting = _at_the_end(good, bad, agreed_at)
    if parting:
        # A step that was cut short has fewer calls for that reason alone.
        whole = [step for step in (parting.step, parting.step - 1) if step < min(good.head.steps, bad.head.steps)]
        orders = ((good.order(step), bad.order(step)) for step in whole if step in good.steps and step in bad.steps)
        differing = next((pair for pair in orders if pair[0] != pair[1]), None)
        parting = replace(parting, orders=differing, other_draws=comparer.other_draws)
    first_nan = bad.head.first_nan if good.head.first_nan is None else None
    room = _BYTES_FOR_FURTHER_STEPS * len(bad.steps) // max(1, len(bad_trace))
    raises_at, steps = bad.error.step if bad.error and not good.error else None, (good.head.steps, bad.head.steps)
    return StepComparison(parting, steps, compared, comparer.drifts_from, first_nan, raises_at, room)

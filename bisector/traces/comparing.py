"""Makes one recorded call on both sides, and says whether it differs by more than rounding, and which side is right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bisector.traces.calls import Call, Dtype, Tensor, tensor_numbers
from bisector.traces.outcomes import (
    MOST_ELEMENTS,
    Difference,
    Outcome,
    Values,
    differences,
    distances,
    gives_other_values,
    positions_apart,
)
from bisector.traces.source import Program, Variation, program_of

Side = Literal["good", "bad"]
BOTH: tuple[Side, Side] = ("good", "bad")
# Runs a program on these sides. It raises TimeoutError once the time for replays is spent.
Replay = Callable[[Program, Sequence[Side]], list[Outcome]]

# Relative. Healthy upgrades move a call in float32 by up to 2e-6.
_TOLERANCES = {"float64": 1e-6, "complex128": 1e-6, "float16": 2e-2, "bfloat16": 1e-1}
_TOLERANCE_OF_FLOAT32 = 1e-3
# A card may multiply float32 with ten bits.
_TOLERANCE_ON_A_CARD = 1e-2
_NUDGES = (1, 2, 3)
# A difference is no rounding if it is so many times what a nudge of the inputs does.
_BEYOND_A_NUDGE = 10
_STEP = 1e-6
_SLOPE_TOLERANCE = 2e-2


@dataclass(frozen=True)
class Compared:
    """`is_whole` is false if only a part of the call could be compared, or nothing."""

    difference: Difference | None = None
    is_whole: bool = False
    # It gives other random numbers from the same seed.
    other_draws: bool = False


def _tensors(call: Call) -> list[Tensor]:
    return [call.tensors[number] for number in tensor_numbers(call)]


def _tolerance_of(dtype: str) -> float:
    return _TOLERANCES.get(dtype, _TOLERANCE_OF_FLOAT32) if "float" in dtype or "complex" in dtype else 0.0


def tolerance(call: Call, dtypes: Sequence[str] = ()) -> float:
    """By the coarsest precision that it works in. `dtypes` are those of its results."""
    used = [*dtypes, *(tensor.layout.dtype for tensor in _tensors(call)), *(call.settings.autocast or ())]
    found = max(map(_tolerance_of, used), default=0.0)
    is_on_a_card = any(tensor.layout.device == "cuda" for tensor in call.tensors)
    return _TOLERANCE_ON_A_CARD if is_on_a_card and found == _TOLERANCE_OF_FLOAT32 else found


def _was_handed_nan(call: Call) -> bool:
    """Then the fault lies earlier, and what becomes of a NaN is seldom specified."""
    return any(
        tensor.layout.is_float and not tensor.formula and np.isnan(tensor.values).any() for tensor in _tensors(call)
    )


def _have_the_same_inputs(good: Outcome, bad: Outcome) -> bool:
    """A formula may give other random numbers on another release."""
    if not good.has_passed("setup") or not bad.has_passed("setup"):
        return False
    pairs = ((values, bad.results[key][1]) for key, (_, values) in good.results.items() if key[0] == "setup")
    return bad.died or all(a.size == b.size and not positions_apart(a, b, _STEP).size for a, b in pairs)


def _usable_gradients(call: Call) -> Call:
    """One that is not finite already would hide what this call does to it."""
    finite = all(not isinstance(one, Tensor) or np.isfinite(one.values).all() for one in call.gradients.values())
    return call if finite else replace(call, gradients={})


def compare(replay: Replay, call: Call) -> Compared:
    call = _usable_gradients(call)
    if _was_handed_nan(call):
        return Compared()
    program = program_of(call)
    good, bad = replay(program, BOTH)
    if not _have_the_same_inputs(good, bad):
        return Compared()
    if bad.died and program.backward and not replay(replace(program, backward=[]), ["bad"])[0].died:
        bad = replace(bad, head=replace(bad.head, phase="backward"))
    limit = tolerance(call, [facts.dtype for facts in good.head.results])
    found = next((one for one in differences(good, bad, limit) if not _is_rounding(replay, call, one)), None)
    if not (good.head.drew or bad.head.drew):
        return Compared(found, is_whole=not good.head.error)
    return Compared(found, other_draws=gives_other_values(good, bad, limit))


def _values_in(outcome: Outcome, difference: Difference) -> Values | None:
    _, values = outcome.results.get(difference.key, (None, None))
    return values if values is not None and values.size == difference.values[0].size else None


def _is_rounding(replay: Replay, call: Call, difference: Difference) -> bool:
    """Whether the call is so ill-conditioned here that two right implementations could differ this much."""
    if difference.mismatch not in ("values", "not_finite"):
        return False
    at, good = difference.positions, difference.values[0]
    apart, moved = distances(*difference.values)[at].max(), 0.0
    for seed in _NUDGES:
        nudged = _values_in(replay(program_of(call, Variation(nudge=seed)), ["good"])[0], difference)
        moved = max(moved, np.inf if nudged is None else distances(good, nudged)[at].max())
    if moved < np.inf and apart > _BEYOND_A_NUDGE * moved:
        return False
    # At a tie or a kink a nudge changes the result too. But rounding would not be of one size in two precisions.
    other: Dtype = "float32" if tolerance(call) < _TOLERANCE_OF_FLOAT32 else "float64"
    if not any(tensor.layout.is_float for tensor in _tensors(call)):
        return True
    for own, outcome in zip(difference.values, replay(program_of(call, Variation(precision=other)), BOTH), strict=True):
        again = _values_in(outcome, difference)
        if again is None or distances(own, again)[at].max() > min(apart, np.finfo(float).max) / _BEYOND_A_NUDGE:
            return True
    return False


def right_by_float64(replay: Replay, call: Call, difference: Difference) -> Side | None:
    """Where both sides agree in float64, the side that is near to that."""
    exact = [_values_in(one, difference) for one in replay(program_of(call, Variation(precision="float64")), BOTH)]
    limit = tolerance(call, [difference.facts[0].dtype])
    if exact[0] is None or exact[1] is None or positions_apart(exact[0], exact[1], limit).size:
        return None
    near = [
        side
        for side, own in zip(BOTH, difference.values, strict=True)
        if not positions_apart(exact[0], own, limit).size
    ]
    return near[0] if len(near) == 1 else None


def right_by_finite_differences(replay: Replay, call: Call, difference: Difference) -> Side | None:
    """The side whose gradient, at its worst element, is the slope of the forward pass. None at a kink."""
    facts, position = difference.facts[0], int(difference.positions[0])
    if difference.pass_ != "backward" or call.twice or "complex" in facts.dtype or np.prod(facts.shape) > MOST_ELEMENTS:
        return None
    program = program_of(call, Variation(precision="float64"))
    element = (
        f"{facts.expression.removesuffix('.grad')}.data[{tuple(map(int, np.unravel_index(position, facts.shape)))}]"
    )
    total = " + ".join(f"({output} * {gradient}).sum()" for output, gradient in program.gradients)
    # A gradient that is made from the output would move with it.
    if any(".detach()" in gradient for _, gradient in program.gradients):
        return None
    levels = []
    for step in (-_STEP, 0.0, _STEP):
        setup, forward = [*program.setup, f"{element} += {step}"], [*program.forward, f"out = {total}"]
        outcomes = replay(replace(program, setup=setup, forward=forward, backward=[]), BOTH)
        if any(one.head.error or one.results["forward", "out"][1].size != 1 for one in outcomes):
            return None
        levels.append([one.results["forward", "out"][1][0] for one in outcomes])
    with np.errstate(all="ignore"):
        slopes = np.diff(levels, axis=0).ravel() / _STEP
    claimed = [values[position] for values in difference.values]
    room = _SLOPE_TOLERANCE * max(abs(value) for value in claimed if np.isfinite(value))
    near = [side for side, own in zip(BOTH, claimed, strict=True) if (np.abs(slopes - own) <= room).all()]
    return near[0] if len(near) == 1 else None

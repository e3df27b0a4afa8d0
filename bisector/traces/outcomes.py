"""What a program gave in one environment, and how two outcomes of the same program differ."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from bisector.diagnosis import Pass
from bisector.traces.records import Mismatch

Phase = Literal["setup", "forward", "backward"]
Values = NDArray[np.float64]
# The replay server adds a larger result up into so many sums.
MOST_ELEMENTS = 1 << 17


@dataclass(frozen=True)
class Facts:
    """Of a tensor that `expression` gives at the end of a phase."""

    phase: Phase
    expression: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int


@dataclass(frozen=True)
class Head:
    """`phase` is the last that began. `drew` means that the call took random numbers."""

    phase: Phase
    error: str
    results: tuple[Facts, ...] = ()
    drew: bool = False


@dataclass(frozen=True)
class Outcome:
    """With the elements of each result. If the process died, its phase is not known."""

    head: Head
    results: dict[tuple[Phase, str], tuple[Facts, Values]] = field(default_factory=dict)
    died: bool = False

    def has_passed(self, phase: Phase) -> bool:
        order = ("setup", "forward", "backward")
        return not self.head.error or order.index(self.head.phase) > order.index(phase)


_HEAD = TypeAdapter(Head)


def read_outcome(answer: bytes | bytearray) -> Outcome | None:
    """None while the server's answer is not whole."""
    position = 4 + int.from_bytes(answer[:4], "little")
    if len(answer) < position:
        return None
    head = _HEAD.validate_python(json.loads(answer[4:position]))
    if len(answer) < position + sum(facts.bytes for facts in head.results):
        return None
    results = {}
    for facts in head.results:
        results[facts.phase, facts.expression] = facts, np.frombuffer(answer[position : position + facts.bytes])
        position += facts.bytes
    return Outcome(head, results)


def error_signature(error: str) -> str:
    """The same for one error at any size of tensor."""
    return re.sub(r"\d+|\W", "", error)[:80]


@dataclass(frozen=True, eq=False)
class Difference:
    """Unless it raises: the result that differs, on each side, and the positions at which it does, the worst first."""

    mismatch: Mismatch
    pass_: Pass
    error: str = ""
    facts: tuple[Facts, ...] = ()
    values: tuple[Values, ...] = ()
    positions: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))

    @property
    def key(self) -> tuple[Phase, str]:
        return self.pass_, self.facts[0].expression

    def is_like(self, other: "Difference") -> bool:
        same_error = error_signature(self.error) == error_signature(other.error)
        return (self.mismatch, self.pass_) == (other.mismatch, other.pass_) and same_error


def typical_size(values: Values) -> float:
    """The median, since a mask may hold -1e9."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if sizes.size else 0.0


def distances(one: Values, other: Values) -> Values:
    """0 between two NaNs, and infinite between a NaN and a number."""
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(one - other), nan=np.inf, posinf=np.inf)
    return np.where((one == other) | ~(np.isfinite(one) | np.isfinite(other)), 0.0, apart)


def positions_apart(one: Values, other: Values, tolerance: float) -> NDArray[np.intp]:
    """The worst first."""
    apart = distances(one, other)
    if not apart.any():
        return np.zeros(0, np.intp)
    found = np.flatnonzero(apart > tolerance * (np.abs(np.nan_to_num(one, posinf=0, neginf=0)) + typical_size(one)))
    return found[np.argsort(-apart[found], kind="stable")]


def is_float(facts: Facts) -> bool:
    return "float" in facts.dtype or "complex" in facts.dtype


def _differences_in(phase: Pass, good: Outcome, bad: Outcome, tolerance: float) -> list[Difference]:
    found = []
    for key in (key for key in good.results if key[0] == phase and key in bad.results):
        facts, values = (good.results[key][0], bad.results[key][0]), (good.results[key][1], bad.results[key][1])
        if facts[0].shape != facts[1].shape:
            found.append(Difference("shape", phase, facts=facts))
        elif facts[0].dtype != facts[1].dtype and values[0].size != values[1].size:
            found.append(Difference("dtype", phase, facts=facts))
        elif (positions := positions_apart(*values, tolerance if any(map(is_float, facts)) else 0)).size:
            lost = positions[~np.isfinite(values[1][positions])]
            # Other random numbers give other values, and infinities elsewhere, but no NaN.
            is_random = good.head.drew or bad.head.drew
            if lost.size and (not is_random or np.isfinite(values[0]).all()):
                found.append(Difference("not_finite", phase, "", facts, values, lost))
            elif not is_random:
                found.append(Difference("values", phase, "", facts, values, positions))
        elif facts[0].dtype != facts[1].dtype and all(map(is_float, facts)):
            found.append(Difference("dtype", phase, facts=facts))
    return found


def gives_other_values(good: Outcome, bad: Outcome, tolerance: float) -> bool:
    pairs = ((values, bad.results[key][1]) for key, (_, values) in good.results.items() if key in bad.results)
    return any(a.size == b.size and positions_apart(a, b, tolerance).size for a, b in pairs)


def differences(good: Outcome, bad: Outcome, tolerance: float) -> list[Difference]:
    """Those of the forward pass first. Nothing is said of a pass that fails on the good side."""
    found: list[Difference] = []
    for phase in ("forward", "backward"):
        if not good.has_passed(phase):
            break
        if not bad.has_passed(phase):
            return [*found, Difference("raises", phase, bad.head.error)]
        found += _differences_in(phase, good, bad, tolerance)
    return found

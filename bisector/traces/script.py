"""The script to file: a call that differs, shrunk, with a check that passes on the good side and fails on the bad."""

import difflib
import math
from dataclasses import replace

import numpy as np

from bisector.traces import comparing
from bisector.traces.calls import Call
from bisector.traces.comparing import Replay
from bisector.traces.outcomes import MOST_ELEMENTS, Difference, Values, error_signature, typical_size
from bisector.traces.records import Script
from bisector.traces.shrinking import numbers_written_out, shrink
from bisector.traces.source import Variation, literal, program_of

MOST_LINES = 25
_MOST_NUMBERS = 1000
_MOST_SHOWN = 6
_SAME_ERROR = 0.85


def _listed(values: Values, digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


def _flat(difference: Difference) -> str:
    """Source for the result's elements, as the replay server gave them."""
    facts = difference.facts[0]
    is_complex = "complex" in facts.dtype
    source = f"torch.view_as_real({facts.expression}.clone())" if is_complex else facts.expression
    source += ".detach().cpu().double().flatten()"
    if (count := math.prod(facts.shape) * (2 if is_complex else 1)) <= MOST_ELEMENTS:
        return source
    return f"torch.nn.functional.pad({source}, (0, {-count % MOST_ELEMENTS})).view(-1, {MOST_ELEMENTS}).sum(0)"


def _check(call: Call, difference: Difference) -> tuple[list[str], str, str]:
    """(its lines, what was expected, what the bad side gave)."""
    if difference.mismatch == "raises":
        return [], "", difference.error
    (good, bad), name = difference.facts, difference.facts[0].expression
    if difference.mismatch == "shape":
        line = f"assert {name}.shape == {good.shape}, {name}.shape"
        return [line], f"{name}.shape = {good.shape}", f"{name}.shape = {bad.shape}"
    if difference.mismatch == "dtype":
        line = f"assert {name}.dtype == torch.{good.dtype}, {name}.dtype"
        return [line], f"{name}.dtype = {good.dtype}", f"{name}.dtype = {bad.dtype}"
    values, is_all = difference.values, difference.values[0].size <= _MOST_SHOWN
    at = np.arange(values[0].size) if is_all else np.sort(difference.positions[:_MOST_SHOWN])
    where = "" if is_all else f"[{at.tolist()}]"
    limit = comparing.tolerance(call, [good.dtype]) if "float" in good.dtype or "complex" in good.dtype else 0.0
    digits = round(-math.log10(limit)) + 3 if limit else 17
    expected, got = (f"{name}.flatten(){where} = {_listed(own[at], digits)}" for own in values)
    if difference.mismatch == "not_finite" and np.isfinite(values[0]).all() and "complex" not in good.dtype:
        return [f'assert torch.isfinite({name}).all(), "{name} is not finite"'], expected, got
    options = f"rtol={limit:g}, atol={limit * typical_size(values[0]):.1g}"
    options += ", equal_nan=True" if np.isnan(values[0][at]).any() else ""
    lines = [
        f"got = {_flat(difference)}{where}",
        f"expected = torch.tensor({literal(_listed(values[0][at], digits))}, dtype=torch.float64)",
        f"assert torch.allclose(got, expected, {options}), got.tolist()",
    ]
    return lines, expected, got


def _text(call: Call, check: list[str]) -> str:
    program = program_of(call, Variation(literal=True))
    setup, rest = program.setup, [*program.forward, *program.backward, *check]
    # A random call needs the seed too, and a replay always has it.
    head = ["import torch", "", "torch.manual_seed(0)"]
    each = math.ceil(len(setup) / (MOST_LINES - len(head) - len(rest))) or 1
    joined = ["; ".join(setup[start : start + each]) for start in range(0, len(setup), each)]
    return "\n".join([*head, *joined, *rest]) + "\n"


def failed_alike(script: Script, traceback: str) -> bool:
    """Whether a run of it failed on its check or, if it has none, with the error that it was written for."""
    if script.expected:
        return any(line.startswith("AssertionError") for line in traceback.splitlines())
    # A later release may have renamed a kernel that the message names.
    lines = map(error_signature, traceback.splitlines())
    return bool(difflib.get_close_matches(error_signature(script.got), list(lines), cutoff=_SAME_ERROR))


def write_script(replay: Replay, call: Call) -> Script | None:
    """It has not been run as a file yet, and so has no traceback. None if it would hold too many of its values."""
    original = smallest = comparing.compare(replay, call).difference
    if original is None or smallest is None:
        return None

    def still_differs(candidate: Call) -> bool:
        nonlocal smallest
        found = comparing.compare(replay, candidate).difference
        is_alike = found is not None and found.is_like(original)
        smallest = found if is_alike else smallest
        return is_alike

    call = shrink(call, still_differs)
    if (numbers := numbers_written_out(call)) > _MOST_NUMBERS:
        return None
    check, expected, got = _check(call, smallest)
    script = Script(_text(call, check), "", expected, got, has_data=numbers > 0)
    try:
        if smallest.values and (right := comparing.right_by_float64(replay, call, smallest)):
            return replace(script, right=right, told_by="float64")
        if smallest.values and (right := comparing.right_by_finite_differences(replay, call, smallest)):
            return replace(script, right=right, told_by="finite differences")
    except TimeoutError:
        pass
    return script

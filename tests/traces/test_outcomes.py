"""Which outcomes of one call count as different."""

import math

import numpy as np
import pytest

from bisector.traces.outcomes import Facts, Head, Outcome, differences


def outcome(values=(1.0, 2.0), dtype="float32", error="", phase="backward", drew=False):
    facts = Facts("forward", "out", dtype, (len(values),), 8 * len(values))
    return Outcome(Head(phase, error, (facts,), drew), {("forward", "out"): (facts, np.array(values, float))})


@pytest.mark.parametrize(
    ("good", "bad", "expected"),
    [
        (outcome(), outcome((1.0001, 2.0)), None),
        (outcome((1.0, 2.0, 1e-9)), outcome((1.0, 2.0, -1e-9)), None),
        (outcome((math.nan, -math.inf)), outcome((math.nan, -math.inf)), None),
        (outcome(), outcome((1.1, 2.0)), ("values", "forward")),
        (outcome((1.0, 2.0, -1e9)), outcome((1.1, 2.0, -1e9)), ("values", "forward")),
        (outcome((5000, 2), "int64"), outcome((5001, 2), "int64"), ("values", "forward")),
        (outcome(), outcome((math.nan, 2.0)), ("not_finite", "forward")),
        (outcome(), outcome((1.0,)), ("shape", "forward")),
        (outcome(), outcome(dtype="bfloat16"), ("dtype", "forward")),
        (outcome(dtype="uint8"), outcome(dtype="int64"), None),
        (outcome(drew=True), outcome((0.0, 4.0), drew=True), None),
        (outcome(drew=True), outcome((math.nan, 4.0), drew=True), ("not_finite", "forward")),
        (outcome(), outcome(error="RuntimeError: no derivative"), ("raises", "backward")),
        (outcome(error="TypeError: new option", phase="forward"), outcome((7.0, 7.0)), None),
        (outcome(error="RuntimeError: no derivative"), outcome((7.0, 7.0)), ("values", "forward")),
    ],
)
def test_only_a_real_difference_counts(good, bad, expected):
    found = [(one.mismatch, one.pass_) for one in differences(good, bad, 1e-3)]
    assert found == ([expected] if expected else [])

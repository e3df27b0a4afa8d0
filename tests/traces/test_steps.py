"""Where two step traces part."""

import json
import math

import pytest

from bisector.traces.steps import compare_steps

STEP = [
    ("batch", "Digits"),
    ("forward", "net.0"),
    ("loss", "the loss"),
    ("call", "backward"),
    ("gradients", "net.0.weight"),
    ("gradients", "net.0.bias"),
    ("gradients", "head.weight"),
    ("learning_rate", "SGD"),
    ("update", "net.0.weight"),
]


def trace(factor=lambda step, what, where: 1.0, steps=range(6), events=lambda step: STEP, last=(), **facts):
    """Each value is 2, times its `factor`."""
    lines = [{"steps": max(steps) + 1}]
    for step in steps:
        for place, (what, where) in enumerate(events(step)):
            value = 0.0 if what == "call" else 2 * factor(step, what, where)
            sketch = [] if what in ("call", "draws", "learning_rate") else [value if math.isfinite(value) else 0] * 4
            event = {"step": step, "place": place, "what": what, "where": where, "shown": value, "sketch": sketch}
            lines.append(event | {"size": 8} | facts)
    return "".join(f"{json.dumps(line)}\n" for line in (*lines, *last)).encode()


def compared(bad, good=None, same_build=False):
    return compare_steps(good or trace(), bad, same_build=same_build, both_ran_out=True)


def changed_from(first_step, first_what, by=1.5):
    order = [what for what, _ in STEP]
    return lambda step, what, where: by if (step, order.index(what)) >= (first_step, order.index(first_what)) else 1


@pytest.mark.parametrize("what", ["batch", "forward", "loss", "gradients", "learning_rate", "update"])
def test_the_earliest_of_all_that_differs_is_named(what):
    parting = compared(trace(changed_from(3, what))).parting
    assert (parting.step, parting.what, parting.is_exact) == (3, what, True)
    assert parting.same_loss == (what in ("gradients", "learning_rate", "update"))


def test_parameters_that_differ_together_go_by_their_module():
    bad = trace(lambda step, what, where: 2 if what == "gradients" and where.startswith("net") else 1)
    parting = compared(bad).parting
    assert (parting.where, parting.since) == ("net.0", 3)
    assert parting.values == pytest.approx((math.sqrt(8), math.sqrt(32)))


def test_rounding_is_no_difference_however_far_it_grows():
    def growing(step, what, where):
        return 1 if what == "learning_rate" else 1 + 1e-7 * 2**step

    found = compared(trace(growing, range(24)), trace(steps=range(24)))
    assert found.parting is None and 10 < found.drifts_from < 20


def test_a_jump_counts_beside_rounding():
    jump = changed_from(4, "gradients")
    found = compared(trace(lambda *at: jump(*at) * (1 if at[1] == "learning_rate" else 1 + 1e-6)))
    assert (found.parting.step, found.parting.what) == (4, "gradients")


@pytest.mark.parametrize("fault", [None, "forward", "gradients"])
def test_a_bias_that_only_rounding_moves_is_no_difference_and_hides_none(fault):
    """As one before a normalisation, under Adam."""

    def side(sign):
        def factor(step, what, where):
            if where == "net.0.bias":
                return sign * (1e-8 if what == "gradients" else 0.1)
            is_faulty = sign < 0 and step == 5 and what == fault
            return 1 + is_faulty + (sign * 0.01 * step if what == "forward" else 0)

        return trace(factor, events=lambda step: [*STEP, ("update", "net.0.bias")])

    parting = compared(side(-1), side(1)).parting
    assert (parting and (parting.step, parting.what)) == (fault and (5, fault))


def test_what_is_rounding_depends_on_the_build_and_the_precision():
    slightly = changed_from(2, "forward", 1.0005)
    assert compared(trace(slightly), same_build=True).parting.what == "forward"
    halves = [
        trace(factor, precision="bfloat16")
        for factor in (lambda s, what, w: 1 + 0.02 * (what == "forward"), lambda *_: 1)
    ]
    assert compared(*halves).parting is None


def test_nan_differs_from_any_number_and_not_from_nan():
    bad = trace(changed_from(2, "gradients", math.nan))
    assert math.isnan(compared(bad).parting.values[1])
    assert compared(bad, bad).parting is None


def test_a_gap_in_the_sample_leaves_the_step_open():
    steps = [0, 1, 16, 32]
    parting = compared(trace(changed_from(20, "forward"), steps), trace(steps=steps)).parting
    assert (parting.agreed_at, parting.step, parting.is_exact) == (16, 32, False)


def test_an_extra_call_is_reported_beside_the_values_and_does_not_misalign_them():
    good = trace(events=lambda step: [("call", "zero_grad"), ("forward", "sanity check"), *STEP])
    assert compared(trace(), good).parting is None
    assert compared(trace(changed_from(1, "gradients")), good).parting.orders == (
        ("zero_grad", "backward"),
        ("backward",),
    )


def test_a_run_that_raises_or_ends_early_parts_there():
    error = {"step": 3, "place": 0, "what": "forward", "where": "net.0", "raised": True}
    found = compared(trace(steps=range(3), last=[error]))
    assert (found.parting.how, found.parting.where, found.raises_at) == ("raises", "net.0", 3)
    assert compared(trace(steps=range(3))).parting.how == "ends"
    assert compare_steps(trace(), trace(steps=range(3)), same_build=False, both_ran_out=False).parting is None


def test_half_a_line_is_left_out_and_a_forged_one_is_refused():
    assert compared(trace() + b'{"step": 6, "pl').parting is None
    with pytest.raises(ValueError, match="what"):
        compared(trace(last=[{"step": 0, "place": 0, "what": "other", "where": ""}]))

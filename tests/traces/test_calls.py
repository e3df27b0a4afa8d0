"""From a trace of calls to source, and from that to the smallest call that still differs."""

import ast
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisector.traces.calls import WHOLE_RESULT, Settings, dense_strides, read_calls
from bisector.traces.shrinking import numbers_written_out, shrink
from bisector.traces.source import Variation, literal, program_of

A, B = {"tensor": 0}, {"tensor": 1}


def recorded(name, args, shapes=((2,),), strides=None, **more):
    tensors = [
        {
            "dtype": "float32",
            "shape": shape,
            "strides": strides or dense_strides(shape),
            "values": n,
            "requires_grad": True,
        }
        for n, shape in enumerate(shapes)
    ]
    content = b""
    for number, shape in enumerate(shapes):
        stored = [size for size, stride in zip(shape, tensors[number]["strides"], strict=True) if stride]
        values = np.arange(math.prod(stored), dtype="float32").tobytes()
        content += json.dumps({"values": number, "bytes": len(values)}).encode() + b"\n" + values
    call = {"call": 1, "name": name, "args": args, "kwargs": {}, "changed": [], "tensors": tensors}
    return content + json.dumps(call | {"step": 0, "place": 0, "inside": None, "at": None} | more).encode() + b"\n"


def call_of(*arguments, **options):
    (call,) = read_calls(recorded(*arguments, **options))
    return call


@pytest.mark.parametrize(
    ("name", "args", "more", "lines"),
    [
        ("torch.cdist", [A, A], {"kwargs": {"p": 1.0}}, ["out = torch.cdist(a, a, p=1.0)"]),
        ("torch.Tensor.to", [A, {"constant": "torch.float16"}], {}, ["out = a.to(torch.float16)"]),
        ("torch.Tensor.__pow__", [A, -1], {}, ["out = a ** -1"]),
        ("torch.Tensor.__rsub__", [A, 1], {}, ["out = a.__rsub__(1)"]),
        ("torch.Tensor.clamp_", [A, -math.inf], {"changed": [0]}, ['out = a.clone().clamp_(float("-inf"))']),
        ("torch.Tensor.__getitem__", [A, {"tuple": [{"slice": [None, 2, None]}, None]}], {}, ["out = a[:2, None]"]),
        ("torch.Tensor.__getitem__", [A, {"slice": [None] * 3}], {}, ["out = a[:]"]),
        ("torch.Tensor.__setitem__", [A, 0, 1.5], {"changed": [0]}, ["out = a.clone()", "out[0] = 1.5"]),
        (
            "torch.cat",
            [{"list": [A, A]}],
            {"autocast": ["cpu", "bfloat16"]},
            ['with torch.autocast("cpu", dtype=torch.bfloat16):', "    out = torch.cat([a, a])"],
        ),
    ],
)
def test_a_call_is_written_as_people_write_it(name, args, more, lines):
    assert program_of(call_of(name, args, **more)).forward == lines


def test_strides_and_repeats_are_kept():
    (line,) = program_of(call_of("torch.sum", [A], [(3, 2, 2)], (0, 1, 2)), Variation(literal=True)).setup
    assert line == (
        "a = torch.empty_strided((1, 2, 2), (4, 1, 2)).copy_(torch.tensor([[[0.0, 1.0], [2.0, 3.0]]]))"
        ".expand((3, 2, 2)).requires_grad_()"
    )


@pytest.mark.parametrize(
    ("name", "args", "more"),
    [
        ("torch.os.system", ["id"], {}),
        ("torch.save", [A, "notes.txt"], {}),
        ("torch.sum(print(1))", [A], {}),
        ("torch.sum", [{"constant": "print(1)"}], {}),
        ("torch.sum", [A], {"kwargs": {"dim=print(1), x": 1}}),
        ("torch.sum", [B], {}),
        ("torch.sum", [A], {"default_dtype": "float32);print(1"}),
    ],
)
def test_what_a_repro_forges_never_becomes_source(name, args, more):
    assert read_calls(recorded(name, args, **more)) == []


@given(
    st.recursive(
        st.none() | st.integers() | st.text() | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner) | st.tuples(inner),
    )
)
def test_an_argument_stays_itself_on_one_line(value):
    assert ast.literal_eval(literal(value)) == value and "\n" not in literal(value)


def test_shrinking_keeps_only_what_the_fault_needs():
    call = call_of("torch.addmv", [A, B, 3], [(40, 30), (30, 40)], threads=8)
    call = replace(call, gradients={WHOLE_RESULT: call.tensors[0]})

    def still_differs(one):
        a, b = (tensor.layout.shape for tensor in one.tensors)
        return len(one.args) >= 2 and a == b[::-1] and a[0] > 25 and bool(one.gradients)

    small = shrink(call, still_differs)
    assert [tensor.layout.shape for tensor in small.tensors] == [(26, 2), (2, 26)]
    assert (len(small.args), small.settings, numbers_written_out(small)) == (2, Settings(), 0)


def test_values_that_matter_are_kept_and_the_rest_are_cropped_away():
    small = shrink(
        call_of("torch.log", [A], [(64,)]), lambda one: not one.tensors[0].formula and 37 in one.tensors[0].values
    )
    assert 37 in small.tensors[0].values and numbers_written_out(small) == 2


def test_a_layout_that_matters_survives_cropping():
    def is_transposed(one):
        return one.tensors[0].layout.strides[0] < one.tensors[0].layout.strides[1]

    layout = shrink(call_of("torch.log", [A], [(9, 7)], (1, 18)), is_transposed).tensors[0].layout
    assert (layout.shape, layout.strides) == ((2, 2), (1, 4))

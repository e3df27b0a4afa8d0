"""A recorded call as Python source. Replays and the script to file both come from here, so they cannot disagree."""

import math
import string
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bisector.traces.calls import (
    WHOLE_RESULT,
    Call,
    Constant,
    Dtype,
    Tensor,
    TensorNumber,
    dense_strides,
    tensor_numbers,
)
from bisector.traces.records import short_name

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"}
_SIGNS |= {"and": "&", "or": "|", "xor": "^", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# How far a nudge moves an element: a last digit of a half, and four of the others.
_NUDGES = {"bfloat16": 2**-7, "float16": 2**-10, "float64": 2**-50, "complex128": 2**-50}
_NUDGE_OF_FLOAT32 = 2**-21
_COMPLEX = {"float32": "complex64", "float64": "complex128"}


@dataclass(frozen=True)
class Variation:
    """A way to make the same call in order to learn about it."""

    # Not 0: the seed of a nudge of all its floats, as small as rounding.
    nudge: int = 0
    # All its floats get this precision.
    precision: Dtype | None = None
    # Its values are written out, and not loaded from a file.
    literal: bool = False


@dataclass
class Program:
    """Lines of source in three phases. The result of the call is `out`."""

    setup: list[str] = field(default_factory=list)
    forward: list[str] = field(default_factory=list)
    backward: list[str] = field(default_factory=list)
    # The variables of its tensors, and those among them that a formula makes.
    inputs: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)
    # (an output, the gradient that it gets), as source.
    gradients: list[tuple[str, str]] = field(default_factory=list)
    # What `loaded` reads.
    values: list[bytes] = field(default_factory=list)


def literal(value: Any, names: dict[int, str] | None = None) -> str:
    """`names` are those of the call's tensors."""
    match value:
        case TensorNumber(number) if names:
            return names[number]
        case Constant(source):
            return source.replace("Ellipsis", "...")
        case float() | np.floating() if not math.isfinite(value):
            return f'float("{value}")'
        case complex() | np.complexfloating():
            return f"complex({literal(value.real)}, {literal(value.imag)})"
        case np.generic():
            return str(value)
        case slice():
            return f"slice{literal((value.start, value.stop, value.step), names)}"
        case tuple() if len(value) == 1:
            return f"({literal(value[0], names)},)"
        case tuple():
            return f"({', '.join(literal(one, names) for one in value)})"
        case list() | np.ndarray():
            return f"[{', '.join(literal(one, names) for one in value)}]"
    return ascii(value)


def _index(value: Any, names: dict[int, str]) -> str:
    if isinstance(value, slice):
        bounds = ("" if one is None else literal(one, names) for one in (value.start, value.stop, value.step))
        return ":".join(bounds).removesuffix(":")
    if isinstance(value, tuple) and len(value) > 1 and not any(isinstance(one, tuple) for one in value):
        return ", ".join(_index(one, names) for one in value)
    return literal(value, names)


def _statements(call: Call, names: dict[int, str]) -> list[str]:
    arguments = [literal(one, names) for one in call.args]
    arguments += [f"{key}={literal(one, names)}" for key, one in call.kwargs.items()]
    owner, _, method = call.name.rpartition(".")
    if owner != "torch.Tensor" or not call.args or not isinstance(call.args[0], TensorNumber):
        return [f"out = {call.name}({', '.join(arguments)})"]
    own, *others = arguments
    operator = short_name(call.name) if method.startswith("__") else ""
    if operator == "getitem" and len(call.args) == 2:
        return [f"out = {own}[{_index(call.args[1], names)}]"]
    if operator == "setitem" and len(call.args) == 3:
        return [f"out = {own}", f"out[{_index(call.args[1], names)}] = {others[1]}"]
    if operator in _SIGNS and len(call.args) == 2:
        return [f"out = {own} {_SIGNS[operator]} {others[0]}"]
    return [f"out = {own}.{method}({', '.join(others)})"]


class _Writer:
    def __init__(self, call: Call, variation: Variation) -> None:
        self._call, self._variation, self.program = call, variation, Program()
        self._autocast = None if variation.precision else call.settings.autocast

    def _elements(self, tensor: Tensor) -> str:
        layout, shape = tensor.layout, tensor.layout.stored_shape
        is_default = layout.dtype == self._call.settings.default_dtype
        if tensor.formula:
            low, high = (tensor.values.min(), tensor.values.max()) if tensor.values.size else (0, 0)
            bounds = {"low": literal(low), "high": 0 if layout.is_float else int(high) + 1}
            made = tensor.formula.format(shape=shape, **bounds)
            is_right = layout.dtype == "int64" if made.startswith("torch.randint") else is_default
            return made if is_right else f"{made}.to(torch.{layout.dtype})"
        if self._variation.literal:
            dtype = "" if is_default else f", dtype=torch.{layout.dtype}"
            if not tensor.values.size:
                return f"torch.zeros({shape}{dtype})"
            return f"torch.tensor({literal(np.resize(tensor.values, shape)[()])}{dtype})"
        self.program.values.append(tensor.values.tobytes())
        return f"loaded({len(self.program.values) - 1}, {layout.dtype!r}, {shape})"

    def _tensor(self, tensor: Tensor) -> str:
        layout, source, dtype = tensor.layout, self._elements(tensor), str(tensor.layout.dtype)
        if layout.is_float and self._variation.nudge:
            used = [dtype, self._autocast[1]] if self._autocast else [dtype]
            share = max(_NUDGES.get(one, _NUDGE_OF_FLOAT32) for one in used)
            source = f"nudged({source}, {100 * self._variation.nudge + len(self.program.setup)}, {share})"
        if layout.is_float and (precision := self._variation.precision):
            dtype = _COMPLEX[precision] if "complex" in dtype else precision
            source = f"{source}.to(torch.{dtype})"
        if layout.stored_strides != dense_strides(layout.stored_shape):
            options = "" if dtype == self._call.settings.default_dtype else f", dtype=torch.{dtype}"
            options += "" if layout.device == "cpu" else ', device="cuda"'
            source = f"torch.empty_strided({layout.stored_shape}, {layout.stored_strides}{options}).copy_({source})"
        elif layout.device != "cpu":
            source += ".cuda()"
        return source if layout.stored_shape == layout.shape else f"{source}.expand({layout.shape})"

    def write(self) -> Program:
        call, program, names = self._call, self.program, dict[int, str]()
        if call.settings.default_dtype != "float32":
            program.setup.append(f"torch.set_default_dtype(torch.{call.settings.default_dtype})")
        if call.settings.threads:
            program.setup.append(f"torch.set_num_threads({call.settings.threads})")
        learnt = []
        for position, number in enumerate(tensor_numbers(call)):
            tensor = call.tensors[number]
            name = string.ascii_lowercase[position] if position < len(string.ascii_lowercase) else f"t{position}"
            program.setup.append(f"{name} = {self._tensor(tensor)}{'.requires_grad_()' * tensor.layout.requires_grad}")
            program.inputs.append(name)
            program.generated += [name] if tensor.formula else []
            learnt += [name] if tensor.layout.requires_grad else []
            # autograd lets nothing change a leaf in place.
            names[number] = f"{name}.clone()" if number in call.changed and name in learnt else name
        program.forward = _statements(call, names)
        if self._autocast:
            entry = f'with torch.autocast("{self._autocast[0]}", dtype=torch.{self._autocast[1]}):'
            program.forward = [entry, *(f"    {line}" for line in program.forward)]
        if call.gradients and learnt:
            program.backward = self._backward(learnt)
        return program

    def _backward(self, learnt: list[str]) -> list[str]:
        program = self.program
        for number, gradient in sorted(self._call.gradients.items()):
            output, name = ("out", "grad") if number == WHOLE_RESULT else (f"out[{number}]", f"grad{number}")
            if isinstance(gradient, Tensor):
                program.setup.append(f"{name} = {self._tensor(gradient)}")
            program.gradients.append((output, name if isinstance(gradient, Tensor) else gradient.format(output)))
        outputs, gradients = (", ".join(column) for column in zip(*program.gradients, strict=True))
        if self._call.twice:
            return [
                f"grads = torch.autograd.grad([{outputs}], [{', '.join(learnt)}], [{gradients}], create_graph=True)",
                "sum(grad.abs().pow(2).sum() for grad in grads).backward()",
            ]
        if len(program.gradients) == 1:
            return [f"{outputs}.backward({gradients})"]
        return [f"torch.autograd.backward([{outputs}], [{gradients}])"]


def program_of(call: Call, variation: Variation | None = None) -> Program:
    return _Writer(call, variation or Variation()).write()

"""Makes a call that differs smaller and plainer, and rids it of the repro's data, for as long as it differs alike.

Each pass yields calls that are a little simpler. The first of them that still differs is kept.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bisector.traces.calls import Call, Layout, Settings, Tensor, dense_strides, parts, tensor_numbers, with_arguments

_MOST_TRIES = 1500
_GRADIENTS = ("torch.ones_like({0})", "torch.linspace(-1, 2, {0}.numel()).reshape({0}.shape).to({0})", "{0}.detach()")
_FLOATS = ("torch.randn({shape})", "torch.rand({shape})", "torch.randn({shape}).relu()", "torch.randint(2, {shape})")
_LARGE_FLOATS = ("torch.randn({shape}).mul(100)", "torch.randn({shape}).div(1e4)")
_COMPLEX = "torch.view_as_complex(torch.randn({shape} + (2,)))"
_WHOLE_NUMBERS = "torch.randint({low}, {high}, {shape})"
_CONSTANTS = {0: "torch.zeros({shape})", 1: "torch.ones({shape})"}


def _with_tensors(call: Call, change: Callable[[Tensor], Tensor], only: int | None = None) -> Call:
    """With `only`, just that one of its arguments. Otherwise its gradients too."""
    tensors = tuple(change(one) if only in (None, n) else one for n, one in enumerate(call.tensors))
    gradients = {n: change(g) if isinstance(g, Tensor) and only is None else g for n, g in call.gradients.items()}
    return replace(call, tensors=tensors, gradients=gradients)


def _with_layout(call: Call, number: int, **changes: Any) -> Call:
    return _with_tensors(call, lambda one: replace(one, layout=replace(one.layout, **changes)), number)


def drop_settings(call: Call) -> Iterator[Call]:
    for name, default in vars(Settings()).items():
        if getattr(call.settings, name) != default:
            yield replace(call, settings=replace(call.settings, **{name: default}))


def drop_gradients(call: Call) -> Iterator[Call]:
    for output in call.gradients:
        yield replace(call, gradients={n: one for n, one in call.gradients.items() if n != output})
    for output, gradient in call.gradients.items():
        if isinstance(gradient, Tensor):
            yield from (replace(call, gradients=call.gradients | {output: source}) for source in _GRADIENTS)
    for number in tensor_numbers(call):
        if call.tensors[number].layout.requires_grad:
            yield _with_layout(call, number, requires_grad=False)


def drop_arguments(call: Call) -> Iterator[Call]:
    for key in call.kwargs:
        yield replace(call, kwargs={other: value for other, value in call.kwargs.items() if other != key})
    if len(call.args) > 1:
        yield replace(call, args=call.args[:-1])
    for length in sorted({len(one) for one in parts(call) if isinstance(one, list) and len(one) > 1}):
        for kept in (slice(length // 2), slice(length // 2, None)):
            yield with_arguments(call, lambda v: v[kept] if isinstance(v, list) and len(v) == length else v)  # noqa: B023


def _formulas(tensor: Tensor) -> tuple[str, ...]:
    values = tensor.values
    constant = [formula for value, formula in _CONSTANTS.items() if (values == value).all()]
    if "complex" in tensor.layout.dtype:
        return (*constant, _COMPLEX)
    return (*constant, *_FLOATS, *_LARGE_FLOATS) if tensor.layout.is_float else (*constant, _WHOLE_NUMBERS)


def generate_values(call: Call) -> Iterator[Call]:
    numbers = [number for number in tensor_numbers(call) if not call.tensors[number].formula]
    if len(numbers) > 1:
        yield _with_tensors(call, lambda one: replace(one, formula=one.formula or _formulas(one)[0]))
    for number in numbers:
        for formula in _formulas(call.tensors[number]):
            yield _with_tensors(call, lambda one: replace(one, formula=formula), number)  # noqa: B023


def _contiguous(tensor: Tensor) -> Tensor:
    layout = tensor.layout
    values = tensor.values
    if tensor.is_whole and not tensor.formula:
        values = np.broadcast_to(values.reshape(layout.stored_shape), layout.shape).ravel()
    return replace(tensor, layout=replace(layout, strides=dense_strides(layout.shape)), values=values)


def make_contiguous(call: Call) -> Iterator[Call]:
    for number in tensor_numbers(call):
        layout = call.tensors[number].layout
        if layout.strides != dense_strides(layout.shape):
            yield _with_tensors(call, _contiguous, number)
        if layout.device != "cpu":
            yield _with_tensors(call, lambda one: replace(one, layout=replace(one.layout, device="cpu")))


def _strides_like(layout: Layout, shape: tuple[int, ...]) -> tuple[int, ...]:
    """In the same order in memory, and with a gap wherever there was one."""
    strides, old_end, end = [0] * len(shape), 1, 1
    for axis in sorted(range(len(shape)), key=lambda axis: (layout.strides[axis], -axis)):
        if layout.strides[axis]:
            strides[axis] = 2 * end if layout.strides[axis] > old_end else end
            old_end, end = layout.strides[axis] * layout.shape[axis], strides[axis] * max(1, shape[axis])
    return tuple(strides)


def _cropped(tensor: Tensor, sizes: dict[int, int], from_the_end: bool, axis: int | None = None) -> Tensor:
    """`sizes` has the new size for each old one. With `axis`, only that axis is cropped."""
    old = tensor.layout
    shape = tuple(sizes.get(size, size) if axis in (None, n) else size for n, size in enumerate(old.shape))
    layout, values = replace(old, shape=shape, strides=_strides_like(old, shape)), tensor.values
    if shape != old.shape and not tensor.formula:
        window = tuple(slice(-size, None) if from_the_end else slice(size) for size in layout.stored_shape)
        values = np.resize(values, old.stored_shape)[window].ravel()
    return replace(tensor, layout=layout if shape != old.shape else old, values=values)


def _with_indices_below(call: Call, old: int, new: int) -> Call:
    def wrapped(tensor: Tensor) -> Tensor:
        is_index = tensor.layout.dtype in ("int32", "int64") and tensor.values.size and tensor.values.max() < old
        return (
            replace(tensor, values=np.where(tensor.values < 0, tensor.values, tensor.values % new))
            if is_index
            else tensor
        )

    return _with_tensors(call, wrapped)


def _smaller(size: int) -> list[int]:
    """One element would hide most faults, and change how tensors broadcast."""
    return [new for new in dict.fromkeys((2, 4, size // 2, size - size // 4, size - 1)) if 2 <= new < size]


def crop_equal_axes(call: Call) -> Iterator[Call]:
    """Axes of one size mostly have to stay so, and so do multiples: an LSTM's weights have four times its size."""
    tensors = [call.tensors[number] for number in tensor_numbers(call)]
    every = sorted({size for tensor in tensors for size in tensor.layout.shape}, reverse=True)
    has_data, numbers = not all(one.formula for one in tensors), [one for one in parts(call) if type(one) is int]
    for size in every:
        # Axes that have become alike could no longer be cropped apart.
        for new in (new for new in _smaller(size) if new == 2 or new not in every):
            multiples = {other: other // size * new for other in every if other and other % size == 0}
            for sizes in [{size: new}, multiples] if len(multiples) > 1 else [multiples]:
                for from_the_end in (False, True) if has_data else (False,):
                    cropped = _with_tensors(call, lambda one: _cropped(one, sizes, from_the_end))  # noqa: B023
                    yield cropped
                    if any(tensor.layout.dtype in ("int32", "int64") for tensor in tensors):
                        yield _with_indices_below(cropped, size, new)
                    if not sizes.keys().isdisjoint(numbers):
                        yield with_arguments(cropped, lambda v: sizes.get(v, v) if type(v) is int else v)  # noqa: B023


def crop_one_axis(call: Call) -> Iterator[Call]:
    for number in tensor_numbers(call):
        for axis, size in enumerate(call.tensors[number].layout.shape):
            for new in _smaller(size)[:3]:
                yield _with_tensors(call, lambda one: _cropped(one, {size: new}, False, axis), number)  # noqa: B023


_PASSES = (
    drop_settings,
    drop_gradients,
    drop_arguments,
    generate_values,
    make_contiguous,
    crop_equal_axes,
    crop_one_axis,
)


def shrink(call: Call, still_differs: Callable[[Call], bool]) -> Call:
    """`still_differs` may raise TimeoutError, and then the call is as small as it has become."""
    tries, has_improved = 0, True
    with contextlib.suppress(TimeoutError):
        while has_improved:
            has_improved = False
            for simpler in _PASSES:
                candidates = simpler(call)
                while tries < _MOST_TRIES and (candidate := next(candidates, None)):
                    tries += 1
                    if still_differs(candidate):
                        call, candidates, has_improved = candidate, simpler(candidate), True
    return call


def numbers_written_out(call: Call) -> int:
    """How many of the repro's own values its script would hold."""
    tensors = [*(call.tensors[number] for number in tensor_numbers(call)), *call.gradients.values()]
    return sum(math.prod(one.layout.stored_shape) for one in tensors if isinstance(one, Tensor) and not one.formula)

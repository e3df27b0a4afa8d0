"""The calls that a traced run recorded. The repro can write to that file, so only what is checked becomes source."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, StringConstraints, TypeAdapter

Dtype = Literal[
    "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
    "bool", "uint8", "int8", "int16", "int32", "int64",
]  # fmt: skip
Device = Literal["cpu", "cuda"]
# As the number of an output: the result itself, where that is no tuple.
WHOLE_RESULT = -1
_MOST_ELEMENTS = 1 << 28
_Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
# The user may run the script that a call becomes, so it must not read or write a file.
_NAME = re.compile(r"torch\.((Tensor|nn\.functional|linalg|fft|special)\.)?(?!load|save|from_)[A-Za-z_]\w{0,80}", re.A)
_CONSTANT: TypeAdapter[str] = TypeAdapter(Annotated[str, StringConstraints(pattern=r"^(Ellipsis|torch\.\w+)$")])


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(1, size) for size in shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Layout:
    dtype: Dtype
    shape: tuple[NonNegativeInt, ...]
    strides: tuple[NonNegativeInt, ...]
    device: Device = "cpu"
    requires_grad: bool = False

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """An axis along which the tensor is only repeated has one element."""
        return tuple(size if stride else min(size, 1) for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def stored_strides(self) -> tuple[int, ...]:
        return tuple(own or dense for own, dense in zip(self.strides, dense_strides(self.stored_shape), strict=True))

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype


@dataclass(frozen=True, eq=False)
class Tensor:
    """`values` are flat, and only a sample if the tensor was large. A `formula` takes their place.

    It is source such as `torch.randint({low}, {high}, {shape})`, where the bounds are those of the values.
    """

    layout: Layout
    values: NDArray[Any]
    formula: str = ""

    @property
    def is_whole(self) -> bool:
        return self.values.size == math.prod(self.layout.stored_shape)


@dataclass(frozen=True)
class TensorNumber:
    """As an argument: one of the call's tensors."""

    number: int


@dataclass(frozen=True)
class Constant:
    """Such as `torch.float32`."""

    source: str


@dataclass(frozen=True)
class Place:
    """Where in the run a call was made. `inside` is the number of the call that made it."""

    call: int
    step: NonNegativeInt
    place: int
    inside: int | None
    at: tuple[str, int] | None


@dataclass(frozen=True)
class Settings:
    autocast: tuple[Device, Dtype] | None = None
    default_dtype: Dtype = "float32"
    threads: Annotated[int, Field(ge=0, le=4096)] = 0


@dataclass(frozen=True)
class Call:
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: tuple[Tensor, ...]
    place: Place
    settings: Settings = Settings()
    # The tensors that it changes in place.
    changed: tuple[int, ...] = ()
    # What came back to each output: a tensor, or source with `{0}` for the output.
    gradients: dict[int, Tensor | str] = field(default_factory=dict)
    # Its gradient was differentiated again.
    twice: bool = False
    # `place.at` as the repro's author knows it.
    called_at: str = ""


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """An argument, with `change` applied to it and then to all that it holds."""
    value = change(value)
    if isinstance(value, slice):
        return slice(*(mapped(one, change) for one in (value.start, value.stop, value.step)))
    return type(value)(mapped(one, change) for one in value) if isinstance(value, list | tuple) else value


def with_arguments(call: Call, change: Callable[[Any], Any]) -> Call:
    keywords = {key: mapped(value, change) for key, value in call.kwargs.items()}
    return replace(call, args=tuple(mapped(value, change) for value in call.args), kwargs=keywords)


def parts(call: Call) -> list[Any]:
    """Its arguments, and all that they hold."""
    seen = []

    def note(value: Any) -> Any:
        seen.append(value)
        return value

    with_arguments(call, note)
    return seen


def tensor_numbers(call: Call) -> list[int]:
    """Those that its arguments name, in order."""
    return list(dict.fromkeys(value.number for value in parts(call) if isinstance(value, TensorNumber)))


def _argument(value: Any, tensors: int) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case {"tensor": int(number)} if 0 <= number < tensors:
            return TensorNumber(number)
        case {"list": list(items)}:
            return [_argument(one, tensors) for one in items]
        case {"tuple": list(items)}:
            return tuple(_argument(one, tensors) for one in items)
        case {"slice": [start, stop, step]}:
            return slice(*(_argument(one, tensors) for one in (start, stop, step)))
        case {"complex": [float(real), float(imaginary)]}:
            return complex(real, imaginary)
        case {"constant": source}:
            return Constant(_CONSTANT.validate_python(source))
    raise ValueError("no argument")


def numpy_type(dtype: str) -> str:
    return "float32" if dtype == "bfloat16" else dtype


_LAYOUT, _PLACE, _SETTINGS = TypeAdapter(Layout), TypeAdapter(Place), TypeAdapter(Settings)
_KEYWORDS = TypeAdapter(dict[_Word, Any])


def _lines(content: bytes) -> Iterator[tuple[dict[str, Any], bytes]]:
    file = BytesIO(content)
    # A run that was killed may leave half a line.
    while (text := file.readline()).endswith(b"\n"):
        line = json.loads(text)
        yield line, file.read(max(0, line.get("bytes", 0)))


def read_calls(content: bytes) -> list[Call]:
    """In the order in which they began. One with a dtype or an argument that cannot be replayed is left out."""
    values: dict[int, bytes] = {}
    calls: dict[int, Call] = {}

    def tensor(facts: Any) -> Tensor:
        layout = _LAYOUT.validate_python(facts)
        found = Tensor(layout, np.frombuffer(values[facts["values"]], numpy_type(layout.dtype)))
        if not found.is_whole and not 0 < found.values.size < math.prod(layout.stored_shape) <= _MOST_ELEMENTS:
            raise ValueError("no values")
        return found

    for line, raw in _lines(content):
        try:
            match line:
                case {"values": int(number)}:
                    values[number] = raw
                case {"call": int(number), "tensors": list(tensors), "args": list(args), "changed": list(changed)}:
                    if not _NAME.fullmatch(line["name"]):
                        continue
                    keywords = _KEYWORDS.validate_python(line["kwargs"])
                    calls[number] = Call(
                        line["name"],
                        tuple(_argument(one, len(tensors)) for one in args),
                        {key: _argument(one, len(tensors)) for key, one in keywords.items()},
                        tuple(map(tensor, tensors)),
                        _PLACE.validate_python(line),
                        _SETTINGS.validate_python(line),
                        tuple(changed),
                    )
                case {"changed_by": int(number), "changed": list(changed)}:
                    calls[number] = replace(calls[number], changed=tuple(changed))
                case {"gradient": int(number), "output": int(output), "twice": bool(twice)}:
                    gradients = calls[number].gradients | {output: tensor(line["tensor"])}
                    calls[number] = replace(calls[number], gradients=gradients, twice=twice or calls[number].twice)
        except (KeyError, TypeError, ValueError):
            continue
    return [calls[number] for number in sorted(calls)]

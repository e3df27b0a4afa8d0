"""The arguments of a call as JSON, and the elements of its tensors as raw bytes. Neither needs numpy or pickle."""

import ctypes
import zlib

from .files import TraceFile

MYPY = False
if MYPY:
    from typing import Any, Dict

_LONGEST_LIST = 256
_LONGEST_TEXT = 200
# Of a tensor that is too large, so many elements are kept, and a replay repeats them. A prime, so that rows differ.
_SAMPLE = 1021


class UnsupportedError(Exception):
    """The call cannot be made again from a file."""


class Held:
    """A tensor as a call got it. It is not copied, unless the call is about to change it."""

    def __init__(self, torch: "Any", tensor: "Any", is_copied: bool = False) -> None:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        if not is_plain or tensor.is_quantized or tensor.device.type not in ("cpu", "cuda"):
            raise UnsupportedError
        self.facts = {
            "dtype": str(tensor.dtype)[len("torch.") :],
            "shape": list(tensor.shape),
            "strides": list(tensor.stride()),
            "device": tensor.device.type,
            "requires_grad": tensor.requires_grad and torch.is_grad_enabled(),
        }
        self.tensor = tensor.detach().clone() if is_copied else tensor.detach()
        self._version = version(self.tensor)

    @property
    def has_changed(self) -> bool:
        return version(self.tensor) != self._version


def version(tensor: "Any") -> int:
    """How often it has been changed in place. Under inference_mode that is not counted."""
    return 0 if getattr(tensor, "is_inference", bool)() else int(tensor._version)


def encoded(torch: "Any", value: "Any", tensors: "list[Any]") -> object:
    """A tensor is added to `tensors`, once, and stands as its position there."""
    if isinstance(value, torch.Tensor):
        position = next((n for n, other in enumerate(tensors) if other is value), len(tensors))
        tensors[position:] = tensors[position:] or [value]
        return {"tensor": position}
    if value is None or isinstance(value, (bool, int, float)) or (type(value) is str and len(value) <= _LONGEST_TEXT):
        return value
    if isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        return {"list" if isinstance(value, list) else "tuple": [encoded(torch, one, tensors) for one in value]}
    if isinstance(value, slice):
        return {"slice": [encoded(torch, one, tensors) for one in (value.start, value.stop, value.step)]}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if value is Ellipsis or type(value).__name__ in ("dtype", "layout", "memory_format"):
        return {"constant": str(value)}
    if isinstance(value, torch.device):
        return value.type
    if isinstance(value, torch.Generator):
        return None
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return value.item()
    raise UnsupportedError


class ValueWriter:
    def __init__(self, torch: "Any") -> None:
        self._torch = torch
        self._written: "Dict[tuple[int, int, int], int]" = {}

    def written(self, file: TraceFile, held: Held, most_bytes: int) -> "dict[str, object]":
        """The tensor's facts, with the number under which its elements are in the file."""
        tensor = held.tensor
        for axis, stride in enumerate(held.facts["strides"]):
            if stride == 0 and tensor.size(axis) > 1:
                tensor = tensor.narrow(axis, 0, 1)
        flat = tensor.reshape(-1)
        if len(flat) > _SAMPLE and len(flat) * flat.element_size() > most_bytes:
            flat = flat[:: len(flat) // _SAMPLE][:_SAMPLE]
        kind = self._torch.float32 if held.facts["dtype"] == "bfloat16" else flat.dtype
        plain = self._torch.empty(len(flat), dtype=kind, device="cpu").copy_(flat)
        content = ctypes.string_at(plain.data_ptr(), len(plain) * plain.element_size()) if len(plain) else b""
        key = len(content), zlib.crc32(content), zlib.adler32(content)
        if key not in self._written:
            if not file.add({"values": len(self._written), "bytes": len(content)}, content):
                raise UnsupportedError
            self._written[key] = len(self._written)
        return dict(held.facts, values=self._written[key])

"""Which of torch's functions and methods are operations, and so get a wrapper.

Plain wrapping works on every release. torch's function and dispatch modes came with 1.12, and change what runs.
"""

import contextlib
import functools
import importlib
import re
import sys
import types

from .patches import Patches

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

# They compute nothing, give whatever was in memory, or move a tensor's storage.
_NO_OPERATION = re.compile(
    r"_*(is|has|get|set|use|assert|check|register|requires|retain|share|pin|record|cufft|debug|enable|disable)_.*"
    r"|_*(new_)?empty.*|new|resize.*|from.*|(as_)?tensor|asarray|.*_tensor(_unsafe)?|backward|data_ptr|.*storage.*|dim"
    r"|ndimension|size|stride|numel|nelement|element_size|type|item|tolist|numpy|detach_?|cpu|cuda|apply_|map2?_"
    r"|as_subclass|.*names|rename_?|.*torch_function.*|boolean_dispatch|result_type|promote_types|can_cast|dim_order"
)
_OPERATORS = re.compile(
    r"__([ri]?(add|sub|mul|div|truediv|floordiv|mod|pow|matmul|and|or|xor|lshift|rshift)"
    r"|neg|abs|invert|eq|ne|lt|le|gt|ge|getitem|setitem)__"
)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType)


def _operations(torch: "Any") -> "Iterator[tuple[Any, str, str]]":
    """(owner, attribute, the name to call it by)."""
    builtins = {name for name in dir(torch._C._VariableFunctions) if not name.startswith("__")}
    for name in sorted(builtins.union(torch.functional.__all__)):
        if isinstance(vars(torch).get(name), _FUNCTIONS):
            yield torch, name, "torch." + name
    # torch's own modules reach some operations, such as the LSTM's, through this module.
    inner = sys.modules.get("torch._VF") or sys.modules.get("torch.nn._VF")
    for name in sorted(builtins.difference(torch.functional.__all__).intersection(vars(torch))) if inner else ():
        yield inner, name, "torch." + name
    for path in ("torch.nn.functional", "torch.linalg", "torch.fft", "torch.special"):
        for name, value in list(vars(sys.modules[path]).items()) if path in sys.modules else ():
            is_torchs = (getattr(value, "__module__", None) or "torch").startswith("torch")
            # The transformer layers know relu by its identity. It only calls torch.relu, which is wrapped.
            if isinstance(value, _FUNCTIONS) and is_torchs and not name.startswith("_") and name != "relu":
                yield sys.modules[path], name, f"{path}.{name}"
    for name in dir(torch.Tensor):
        if _OPERATORS.fullmatch(name) or not name.startswith("_"):
            value = next(vars(kind)[name] for kind in torch.Tensor.__mro__ if name in vars(kind))
            if callable(value) and not isinstance(value, (staticmethod, classmethod)):
                yield torch.Tensor, name, "torch.Tensor." + name


def wrap_operations(torch: "Any", patches: Patches, wrapped: "Callable[[str, Any], Any]") -> None:
    with contextlib.suppress(ImportError, AttributeError):
        # `with torch.device(...)` knows the functions that make tensors by their identity, and lists them once.
        importlib.import_module("torch.utils._device")._device_constructors()
    for owner, attribute, name in _operations(torch):
        if not _NO_OPERATION.fullmatch(attribute) and hasattr(owner, attribute):
            original = getattr(owner, attribute)
            wrapper = functools.wraps(original)(wrapped(name, original))
            # Where pickle looks for it.
            wrapper.__module__, wrapper.__qualname__ = name.rsplit(".", 1)
            patches.add(owner, attribute, wrapper)

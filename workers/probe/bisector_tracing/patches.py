"""Puts wrappers into torch, and takes them out while torch turns Python into a graph, which must not take them in."""

import contextlib
import ctypes
import functools

from .progress import Progress

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

# In CPython's type object: where its table of sequence methods is, and the two entries that get and set an item.
_SEQUENCE_TABLE, _ITEM_ENTRIES = 13, (3, 5)


def wrapper_of(original: "Any", around: "Callable[..., Any]") -> "Callable[..., Any]":
    """`around` gets the original, and then its arguments."""

    @functools.wraps(original)
    def traced(*args: "Any", **kwargs: "Any") -> "Any":
        return around(original, *args, **kwargs)

    return traced


def replace(owner: "Any", name: str, around: "Callable[..., Any]") -> None:
    """For good."""
    setattr(owner, name, wrapper_of(getattr(owner, name), around))


@contextlib.contextmanager
def _staying_no_sequence(kind: type) -> "Iterator[None]":
    """A class with a `__getitem__` in Python counts as a sequence, and `torch.tensor([loss])` would then fail."""
    kinds = [kind]
    for one in kinds:
        kinds += type.__subclasses__(one)
    addresses = [(ctypes.c_void_p * 14).from_address(id(one))[_SEQUENCE_TABLE] for one in kinds]
    tables = [(ctypes.c_void_p * 6).from_address(address or 0) for address in addresses]
    kept = [(table, entry, table[entry]) for table in tables for entry in _ITEM_ENTRIES]
    try:
        yield
    finally:
        for table, entry, function in kept:
            table[entry] = function


class Patches:
    def __init__(self, torch: "Any", progress: Progress) -> None:
        self._torch, self._progress = torch, progress
        # (owner, attribute, original, wrapper)
        self._places: "list[tuple[Any, str, Any, Any]]" = []
        # How many reasons there are to keep the wrappers out.
        self._compilations = 0

    def add(self, owner: "Any", attribute: str, wrapper: "Any") -> None:
        self._places.append((owner, attribute, getattr(owner, attribute), wrapper))

    def install(self) -> None:
        self._put(wrappers=True)
        replace(self._torch.jit, "script", self._around_script)
        for name in ("trace", "trace_module"):
            replace(self._torch.jit, name, self._around_compilation)
        if hasattr(self._torch, "compile"):
            replace(self._torch, "compile", self._around_compile)

    def _put(self, *, wrappers: bool) -> None:
        self._progress.is_paused = not wrappers
        with _staying_no_sequence(self._torch.Tensor):
            for owner, attribute, original, wrapper in self._places:
                # Where the repro has put a function of its own, that stays.
                if getattr(owner, attribute) is (original if wrappers else wrapper):
                    setattr(owner, attribute, wrapper if wrappers else original)

    def _take_out(self) -> None:
        self._compilations += 1
        if self._compilations == 1:
            self._put(wrappers=False)

    def _around_compilation(self, original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        self._take_out()
        try:
            return original(*args, **kwargs)
        finally:
            self._compilations -= 1
            if not self._compilations:
                self._put(wrappers=True)

    def _around_script(self, original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        # TorchScript looks a class's names up in its caller's frame, and three of ours are in between.
        kwargs["_frames_up"] = kwargs.get("_frames_up", 0) + 3
        return self._around_compilation(original, *args, **kwargs)

    def _around_compile(self, original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        """It compiles at any later call, so the wrappers stay out."""
        self._take_out()
        return original(*args, **kwargs)

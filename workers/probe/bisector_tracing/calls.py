"""Records a sample of the calls into torch, each with all that it takes to make it again.

Of each line's calls, and of each kind of arguments, the first few and every power of two are kept. So is any call that
raises and, in a watched step, any that is the first to give NaN or infinity, forward or backward.
"""

import _thread
import functools
import math
import re
import sys

from .progress import Progress
from .summaries import tensors_in
from .values import Held, ValueWriter, encoded, version

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Optional

_FIRST_CALLS, _FIRST_WATCHED_CALLS = 2, 64
_MOST_CALLS, _MOST_WATCHED_CALLS = 4000, 8000
# A tensor is kept whole if so many like it would fit into the rest of the file. So the file is never full.
_TENSORS_TO_COME, _TELLING_TENSORS_TO_COME = 200, 3
_MOST_TELLING_CALLS_A_NAME = 3
_WHOLE_RESULT = -1
_IN_PLACE = re.compile(r".*[^_]_|.*\.__(setitem|i(add|sub|mul|div|truediv|floordiv|mod|pow|and|or|xor))__")


def _is_sampled(count: int, first: int) -> bool:
    return count <= first or not count & (count - 1)


def _is_finite(tensor: "Any") -> bool:
    is_float = "float" in str(tensor.dtype) or "complex" in str(tensor.dtype)
    return not is_float or math.isfinite(abs(tensor.sum().item())) or bool((tensor - tensor == 0).all())


class Call:
    def __init__(self, facts: "dict[str, Any]", held: "list[Held]") -> None:
        self.facts, self.held = facts, held
        # What each of its outputs got from the backward pass, and whether that pass was itself to be differentiated.
        self.gradients: "Dict[int, tuple[Held, bool]]" = {}
        self.is_kept = False


class CallRecorder:
    def __init__(self, torch: "Any", progress: Progress, own_path: "Callable[[str], str]") -> None:
        self._torch, self._progress, self._own_path = torch, progress, own_path
        self._values = ValueWriter(torch)
        self._counts: "Dict[object, int]" = {}
        self._number = self._kept = 0
        # The recorded calls that are under way.
        self._stack: "list[Call]" = []
        self._hooks: "list[Any]" = []
        progress.on_next_step.append(self._remove_hooks)

    def wrapped(self, name: str, original: "Callable[..., Any]") -> "Callable[..., Any]":
        progress, counts = self._progress, {}  # type: Progress, Dict[object, int]
        thread, frame, has_grad = _thread.get_ident, sys._getframe, self._torch.is_grad_enabled

        # It runs for each operation of the training, so it does as little as it can.
        def wrapper(*args: "Any", **kwargs: "Any") -> "Any":
            if progress.is_paused or progress.is_over or thread() != progress.thread:
                return original(*args, **kwargs)
            caller = frame(1)
            site = id(caller.f_code), caller.f_lasti, has_grad()
            count = counts[site] = counts.get(site, 0) + 1
            is_due = not count & (count - 1)
            if is_due or progress.is_sampled or self._stack:
                call = progress.quietly(self._before, name, args, kwargs, site, is_due)
                if call is not None:
                    return self._recorded(call, original, args, kwargs)
            progress.is_paused = True
            try:
                return original(*args, **kwargs)
            except Exception:
                progress.quietly(lambda: self._keep_telling(self._described(name, args, kwargs)[0]))
                raise
            finally:
                progress.is_paused = False

        return wrapper

    def _count(self, key: object) -> int:
        count = self._counts[key] = self._counts.get(key, 0) + 1
        return count

    def _before(self, name: str, args: "Any", kwargs: "Any", site: object, is_due: bool) -> "Any":
        """(the call, its tensors, their versions), or None if it is of no interest."""
        is_watched, Tensor = self._progress.is_watched, self._torch.Tensor
        if self._stack:
            is_due = self._stack[-1].is_kept
        elif self._progress.is_sampled:
            kinds = tuple((one.shape, one.dtype, one.is_contiguous()) for one in args if isinstance(one, Tensor))
            count = self._count((name, site, kinds, is_watched and self._progress.step))
            is_due = is_due or _is_sampled(count, _FIRST_WATCHED_CALLS if is_watched else _FIRST_CALLS)
        # A line that is new has its first call kept, however many others there are.
        is_due = is_due and (self._kept < (_MOST_WATCHED_CALLS if is_watched else _MOST_CALLS) or self._is_new(site))
        if not is_due and not is_watched:
            return None
        call, tensors = self._described(name, args, kwargs)
        if is_due:
            self._keep(call, _TENSORS_TO_COME)
        return call, tensors, [version(tensor) for tensor in tensors]

    def _is_new(self, site: object) -> bool:
        return self._count(site) == 1

    def _described(self, name: str, args: "Any", kwargs: "Any") -> "tuple[Call, list[Any]]":
        torch, tensors = self._torch, []  # type: Any, list[Any]
        self._number += 1
        facts = {
            "call": self._number,
            "name": name,
            "args": [encoded(torch, one, tensors) for one in args],
            "kwargs": {key: encoded(torch, one, tensors) for key, one in kwargs.items()},
            "changed": [0] if tensors and _IN_PLACE.fullmatch(name) else [],
            "inside": self._stack[-1].facts["call"] if self._stack else None,
            "step": self._progress.step,
            "place": self._progress.place,
            "at": self._own_line(),
            "autocast": self._autocast(),
            "default_dtype": str(torch.get_default_dtype())[len("torch.") :],
            "threads": torch.get_num_threads(),
        }  # type: dict[str, Any]
        held = [Held(torch, tensor, number in facts["changed"]) for number, tensor in enumerate(tensors)]
        return Call(facts, held), tensors

    def _own_line(self) -> "Optional[tuple[str, int]]":
        frame = sys._getframe()  # type: Any
        while frame is not None and not self._own_path(frame.f_code.co_filename):
            frame = frame.f_back
        return frame and (self._own_path(frame.f_code.co_filename), frame.f_lineno)

    def _autocast(self) -> "Optional[tuple[str, str]]":
        torch = self._torch
        if hasattr(torch, "get_autocast_dtype"):
            found = [(one, torch.get_autocast_dtype(one)) for one in ("cpu", "cuda") if torch.is_autocast_enabled(one)]
        elif getattr(torch, "is_autocast_cpu_enabled", bool)():
            found = [("cpu", torch.get_autocast_cpu_dtype())]
        elif getattr(torch, "is_autocast_enabled", bool)():
            found = [("cuda", getattr(torch, "get_autocast_gpu_dtype", lambda: torch.float16)())]
        else:
            found = []
        return (found[0][0], str(found[0][1])[len("torch.") :]) if found else None

    def _keep(self, call: Call, tensors_to_come: int) -> None:
        file = self._progress.calls_file
        tensors = [self._values.written(file, held, file.room // tensors_to_come) for held in call.held]
        call.is_kept = file.add(dict(call.facts, tensors=tensors))
        self._kept += 1
        for output in call.gradients:
            self._keep_gradient(call, output, tensors_to_come)

    def _keep_gradient(self, call: Call, output: int, tensors_to_come: int) -> None:
        file, (held, twice) = self._progress.calls_file, call.gradients[output]
        tensor = self._values.written(file, held, file.room // tensors_to_come)
        file.add({"gradient": call.facts["call"], "output": output, "tensor": tensor, "twice": twice})

    def _keep_telling(self, call: Call) -> None:
        """With whole tensors, since one of their elements may be why."""
        is_intact = not any(held.has_changed for held in call.held)
        if is_intact and self._count(("telling", call.facts["name"])) <= _MOST_TELLING_CALLS_A_NAME:
            self._keep(call, _TELLING_TENSORS_TO_COME)

    def _recorded(self, before: "Any", original: "Callable[..., Any]", args: "Any", kwargs: "Any") -> "Any":
        self._stack.append(before[0])
        try:
            result = original(*args, **kwargs)
        except Exception:
            self._progress.quietly(self._keep_telling, before[0])
            raise
        finally:
            self._stack.pop()
        self._progress.quietly(self._after, *before, result)
        return result

    def _after(self, call: Call, tensors: "list[Any]", versions: "list[int]", result: "Any") -> None:
        changed = [number for number, tensor in enumerate(tensors) if version(tensor) != versions[number]]
        if changed and changed != call.facts["changed"]:
            call.facts["changed"] = changed
            if call.is_kept:
                self._progress.calls_file.add({"changed_by": call.facts["call"], "changed": changed})
        # An assignment gives nothing, and its result is the tensor that it changed.
        outputs = tensors[0] if result is None and changed else result
        for number, output in enumerate(outputs) if isinstance(outputs, (tuple, list)) else [(_WHOLE_RESULT, outputs)]:
            is_given = any(output is tensor for tensor in tensors) and not changed
            if isinstance(output, self._torch.Tensor) and output.grad_fn is not None and not is_given:
                output.register_hook(functools.partial(self._on_gradient, call, number, self._progress.is_watched))
        if self._progress.is_watched:
            self._watch(call, tensors, outputs)
        else:
            # A hook lives as long as the graph, and should not keep the inputs alive with it.
            call.held = []

    def _on_gradient(self, call: Call, output: int, is_watched: bool, gradient: "Any") -> None:
        # While a gradient is itself to be differentiated, autograd keeps recording.
        twice = self._torch.is_grad_enabled()

        def keep() -> None:
            if output not in call.gradients or (twice and not call.gradients[output][1]):
                call.gradients[output] = Held(self._torch, gradient, is_copied=is_watched), twice
                if call.is_kept:
                    self._keep_gradient(call, output, _TENSORS_TO_COME)
                if not is_watched:
                    call.gradients[output][0].tensor = None

        self._progress.quietly(keep)

    def _watch(self, call: Call, tensors: "list[Any]", outputs: object) -> None:
        if not all(map(_is_finite, tensors_in(self._torch, outputs))):
            self._keep_if_first(call)
        for tensor in tensors:
            if tensor.requires_grad and self._torch.is_grad_enabled():
                self._hooks.append(tensor.register_hook(functools.partial(self._on_input_gradient, call)))

    def _on_input_gradient(self, call: Call, gradient: "Any") -> None:
        def look() -> None:
            if call.gradients and not _is_finite(gradient):
                self._keep_if_first(call)

        self._progress.quietly(look)

    def _keep_if_first(self, call: Call) -> None:
        """Unless it was handed NaN. A mask may well hold infinities."""
        given = [held.tensor for held in (*call.held, *(held for held, _ in call.gradients.values()))]
        if all(_is_finite(tensor) or not (tensor != tensor).any() for tensor in given):
            self._keep_telling(call)

    def _remove_hooks(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

"""Summaries of what a training does in a step: its batches, forward values, gradients, learning rates and updates.

A step ends when each optimizer has stepped or, where there is none, with a backward pass.
"""

import _thread
import functools
import itertools
import math

from .names import Names
from .patches import Patches, replace, wrapper_of
from .progress import Progress
from .summaries import Summaries, tensors_in

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterable, Optional

_MOST_TENSORS_A_VALUE = 4
_MOST_NODES = 20000
# Adam turns a gradient that is only rounding into a whole update. Elements below this share of the rest count less.
_SMALL_GRADIENT = 1e-3


class TrainingTracer:
    def __init__(self, torch: "Any", progress: Progress, own_path: "Callable[[str], str]") -> None:
        self._torch, self._progress = torch, progress
        self._names, self._summaries = Names(own_path), Summaries(torch)
        # The wrapped calls that are under way, by kind.
        self._depth = {"forward": 0, "gradients": 0, "update": 0, "call": 0}
        self._classes: "set[type]" = set()
        self._weighed: "set[str]" = set()
        # Optimizers are known by their first parameter, since a script may make a new one for each step.
        self._optimizers: "set[int]" = set()
        self._round: "set[int]" = set()
        self._round_length = 0
        self._error: "Optional[int]" = None

    def install(self, patches: Patches) -> None:
        torch = self._torch
        for name in ("__init__", "__setstate__"):
            replace(torch.nn.Module, name, self._around_new_module)
            replace(torch.optim.Optimizer, name, self._around_new_optimizer)
        patches.add(torch.nn.Module, "__call__", wrapper_of(torch.nn.Module.__call__, self._around_module))
        replace(torch.autograd, "backward", self._around_backward)
        replace(torch.autograd, "grad", self._around_grad)
        for owner in (torch.nn.Module, torch.optim.Optimizer):
            replace(owner, "zero_grad", functools.partial(self._around_call, "zero_grad"))
        for owner in list(vars(torch.optim.lr_scheduler).values()):
            if isinstance(owner, type) and owner.__module__.endswith("lr_scheduler") and "step" in vars(owner):
                replace(owner, "step", functools.partial(self._around_call, "scheduler.step"))
        for owner in list(vars(torch.utils.data.dataloader).values()):
            if isinstance(owner, type) and "__next__" in vars(owner):
                replace(owner, "__next__", self._around_batch)

    @property
    def _in_another_thread(self) -> bool:
        return _thread.get_ident() != self._progress.thread

    def _note(self, action: "Callable[..., Any]", *args: object) -> "Any":
        progress = self._progress
        if progress.is_sampled:
            return progress.quietly(lambda: action(*args) if progress.has_room else None)
        return None

    def _call(self, what: str, subject: "Any", original: "Callable[..., Any]", args: "Any", kwargs: "Any") -> "Any":
        self._depth[what] += 1
        try:
            return original(*args, **kwargs)
        except Exception as error:
            # The innermost call has the first word.
            if what != "call" and self._error != id(error):
                self._error = id(error)
                self._progress.quietly(self._add_error, what, subject)
            raise
        finally:
            self._depth[what] -= 1

    def _add_error(self, what: str, subject: "Any") -> None:
        where = subject if isinstance(subject, str) else self._names.of(subject, type(subject).__name__)
        self._progress.add_event(what, where, raised=True)

    def _add_values(self, what: str, where: str, value: object, tag: str = "", **details: object) -> None:
        """Only events with the same `tag` are compared."""
        tensors = list(itertools.islice(tensors_in(self._torch, value), _MOST_TENSORS_A_VALUE))
        for number, tensor in enumerate(tensors):
            full_tag = f"{tag} {number}/{len(tensors)}"
            self._progress.add_event(what, where, tag=full_tag, **details, **self._summaries.of(tensor))

    def _add_draws(self) -> None:
        """The next random number, which tells whether two runs have drawn the same ones so far."""
        torch = self._torch
        generator = torch.Generator()
        generator.set_state(torch.get_rng_state())
        drawn = torch.rand(1, generator=generator, dtype=torch.float32, device="cpu").item()
        self._progress.add_event("draws", "", shown=drawn)

    # Data and forward values

    def _around_batch(self, original: "Any", batches: "Any") -> "Any":
        batch = original(batches)
        number = batches.__dict__["_bisector_number"] = batches.__dict__.get("_bisector_number", -1) + 1
        if self._progress.is_sampled and not self._in_another_thread:
            self._note(self._add_batch, batches._dataset, number, batch)
        return batch

    def _add_batch(self, dataset: "Any", number: int, batch: object) -> None:
        self._add_draws()
        length = len(dataset) if hasattr(dataset, "__len__") else 0
        self._add_values("batch", type(dataset).__name__, batch, f"{number} of {length}")

    def _around_new_module(self, original: "Any", module: "Any", *args: "Any", **kwargs: "Any") -> None:
        original(module, *args, **kwargs)
        self._names.add_module(module)

    def _around_module(self, original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if self._in_another_thread:
            return original(*args, **kwargs)
        if not self._progress.is_sampled:
            return self._call("forward", args[0], original, args, kwargs)
        self._note(self._before_module, args[0], (args[1:], kwargs))
        output = self._call("forward", args[0], original, args, kwargs)
        self._note(self._add_module_values, "forward", args[0], output)
        return output

    def _before_module(self, module: "Any", inputs: object) -> None:
        name = self._names.of(module, type(module).__name__)
        if not self._depth["forward"]:
            self._add_draws()
            is_computed = any(tensor.grad_fn is not None for tensor in tensors_in(self._torch, inputs))
            self._add_module_values("computed input" if is_computed else "input", module, inputs)
        if name not in self._weighed:
            self._weighed.add(name)
            self._add_values("weights", name, list(module.parameters(recurse=False)))

    def _add_module_values(self, what: str, module: "Any", value: object) -> None:
        name, tag = self._names.of(module, type(module).__name__), str(self._torch.is_grad_enabled())
        self._add_values(what, name, value, tag, mode="train" if module.training else "eval")

    # Gradients

    def _around_backward(self, original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if self._in_another_thread or self._depth["gradients"]:
            return original(*args, **kwargs)
        losses = args[0] if args else kwargs.get("tensors")
        self._before_gradients("backward", losses)
        result = self._call("gradients", "backward()", original, args, kwargs)
        if not self._optimizers:
            self._note(lambda: self._add_gradients((leaf, leaf.grad) for leaf in self._leaves(losses)))
            self._progress.next_step()
        return result

    def _around_grad(self, original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if self._in_another_thread or self._depth["gradients"]:
            return original(*args, **kwargs)
        given = dict(zip(("outputs", "inputs"), args), **kwargs)  # noqa: B905
        self._before_gradients("autograd.grad", given.get("outputs"))
        result = self._call("gradients", "autograd.grad()", original, args, kwargs)
        self._note(self._add_gradients, zip(tensors_in(self._torch, given.get("inputs")), result))  # noqa: B905
        if not self._optimizers and not kwargs.get("create_graph"):
            self._progress.next_step()
        return result

    def _before_gradients(self, name: str, losses: object) -> None:
        if self._progress.first_nan is None:
            self._progress.quietly(self._look_for_nan, losses)
        self._note(self._add_values, "loss", "the loss", losses)
        self._note(self._progress.add_event, "call", name)

    def _look_for_nan(self, losses: object) -> None:
        if any(loss.numel() == 1 and not math.isfinite(loss.item()) for loss in tensors_in(self._torch, losses)):
            self._progress.first_nan = self._progress.step

    def _leaves(self, losses: object) -> "list[Any]":
        nodes = [loss.grad_fn for loss in tensors_in(self._torch, losses) if loss.grad_fn is not None]
        seen = set(nodes)
        for node in itertools.islice(nodes, _MOST_NODES):
            for child, _ in node.next_functions:
                if child is not None and child not in seen:
                    seen.add(child)
                    nodes.append(child)
        return [node.variable for node in nodes if hasattr(node, "variable")]

    def _name_of(self, tensor: "Any") -> str:
        return self._names.of(tensor, "a tensor of shape " + str(list(tensor.shape)))

    def _add_gradients(self, pairs: "Iterable[tuple[Any, Any]]") -> None:
        for tensor, gradient in pairs:
            summary = self._summaries.of(self._torch.zeros_like(tensor) if gradient is None else gradient)
            self._progress.add_event("gradients", self._name_of(tensor), **summary)

    # Updates

    def _around_call(self, name: str, original: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if self._progress.is_sampled and not self._depth["call"] and not self._in_another_thread:
            self._note(self._progress.add_event, "call", name)
        return self._call("call", name, original, args, kwargs)

    def _around_new_optimizer(self, original: "Any", optimizer: "Any", *args: "Any", **kwargs: "Any") -> None:
        original(optimizer, *args, **kwargs)
        self._optimizers.add(_key(optimizer))
        if type(optimizer) not in self._classes:
            self._classes.add(type(optimizer))
            replace(type(optimizer), "step", self._around_step)

    def _around_step(self, original: "Any", optimizer: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        if self._in_another_thread or self._depth["update"]:
            return original(optimizer, *args, **kwargs)
        closure, before = args[0] if args else kwargs.get("closure"), []  # type: Any, list[Any]

        def with_gradients() -> None:
            if not before:
                before.append(self._note(self._before_update, optimizer))

        def traced_closure() -> "Any":
            loss = closure()
            with_gradients()
            return loss

        # Lightning computes the gradients in the closure.
        if not callable(closure) or not self._progress.is_sampled:
            with_gradients()
        elif args:
            args = (traced_closure, *args[1:])
        else:
            kwargs["closure"] = traced_closure
        result = self._call("update", type(optimizer).__name__, original, (optimizer, *args), kwargs)
        if before and before[0]:
            self._note(self._add_updates, before[0])
        self._count(_key(optimizer))
        return result

    def _before_update(self, optimizer: "Any") -> "list[tuple[Any, Any, Any]]":
        """(parameter, a sample of it, a sample of its gradient)."""
        progress, sample = self._progress, self._summaries.sample
        progress.add_event("call", "optimizer.step")
        parameters = [one for group in optimizer.param_groups for one in group["params"] if one.requires_grad]
        self._add_gradients((one, one.grad) for one in parameters)
        for group in optimizer.param_groups:
            if group.get("lr") is not None and group["params"]:
                where = _common_path([self._name_of(one) for one in group["params"]]) or type(optimizer).__name__
                progress.add_event("learning_rate", where, shown=float(group["lr"]))
        return [(one, sample(one), None if one.grad is None else sample(one.grad).abs()) for one in parameters]

    def _add_updates(self, before: "list[tuple[Any, Any, Any]]") -> None:
        gradients = [gradient for _, _, gradient in before if gradient is not None]
        squares, count = sum(one.norm().item() ** 2 for one in gradients), sum(map(len, gradients))
        small = _SMALL_GRADIENT * math.sqrt(squares / max(1, count))
        for parameter, earlier, gradient in before:
            change = self._summaries.sample(parameter) - earlier
            shown = change.norm().item() * math.sqrt(parameter.numel() / max(1, len(change)))
            if gradient is not None and gradient.sum().item() > 0:
                change = change * gradient**2 / (gradient**2 + small**2)
            sketch, precision = self._summaries.of_sample(change), self._summaries.precision(parameter)
            details = {"sketch": sketch, "shown": shown, "size": parameter.numel(), "precision": precision}
            self._progress.add_event("update", self._name_of(parameter), **details)

    def _count(self, optimizer: int) -> None:
        is_repeat = optimizer in self._round
        self._round.add(optimizer)
        if is_repeat or len(self._round) >= (self._round_length or len(self._optimizers)):
            self._round_length, self._round = len(self._round), set()
            self._progress.next_step()


def _key(optimizer: "Any") -> int:
    return next((id(one) for group in getattr(optimizer, "param_groups", ()) for one in group["params"]), 0)


def _common_path(names: "list[str]") -> str:
    levels = zip(*(name.split(".") for name in names))  # noqa: B905
    return ".".join(level[0] for level in itertools.takewhile(lambda level: len(set(level)) == 1, levels))

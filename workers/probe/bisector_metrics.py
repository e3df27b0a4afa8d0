"""The part of the probe that reports values: the loss that goes to backward(), and what Lightning and trackers log."""

import sys

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict


class Metrics:
    def __init__(
        self,
        write: "Callable[[str], object]",
        before: "Callable[..., None]",
        own_path: "Callable[[str], str]",
        is_first_rank: "Callable[[], bool]",
        steps: "Any",
        is_root: bool,
    ) -> None:
        self._write, self._before, self._own_path = write, before, own_path
        self._is_first_rank, self._steps, self._is_root = is_first_rank, steps, is_root
        self._waiting: "list[tuple[str, str, Any, object]]" = []
        self._scalers: "list[Any]" = []

    def _report(self, source: str, name: str, value: "Any", step: object = "") -> None:
        value = getattr(value, "_forward_cache", value)
        if isinstance(value, dict):
            for key in value:
                try:  # noqa: SIM105
                    self._report(source, key, value[key], step)
                except Exception:
                    pass
        elif not isinstance(value, (str, bool)):
            self._record(source, " ".join(str(name).split()), value, step)

    def report_tracked(self, source: str, values: "Dict[str, Any]", step: object, own: bool) -> None:
        self._steps.before_values(values, step)
        self._report(source if own else source + " by a library", "", values, step)

    def _record(self, source: str, name: str, value: "Any", step: object = "") -> None:
        if not self._is_first_rank():
            return
        if getattr(value, "is_cuda", False):
            # Reading a value waits for the card, so read many at once.
            if value.numel() == 1:
                self._waiting.append((source, name, value.detach().clone(), step))
            if len(self._waiting) >= 100 or not self._is_root:
                self.flush()
        else:
            self._write(f"metric\t{source}\t{name}\t{float(value.item() if hasattr(value, 'item') else value)}\t{step}")

    def flush(self) -> None:
        while self._waiting:
            source, name, value, step = self._waiting.pop(0)
            self._write(f"metric\t{source}\t{name}\t{float(value.item())}\t{step}")

    def _on_backward(self, tensor: "Any", *_: object, **__: object) -> None:
        self._steps.before_backward()
        frame = sys._getframe(2)  # type: Any
        name = ""
        while frame is not None:
            path = self._own_path(frame.f_code.co_filename)
            if path and name:
                name += f"<{frame.f_lineno}"
                break
            if path:
                name = f"loss@{path}:{frame.f_lineno}"
            frame = frame.f_back
        scale = self._scalers.pop()._scale if self._scalers else None
        if tensor.numel() == 1:
            name = name or "loss@backward"
            self._steps.before_values([name])
            self._record("backward", name, tensor if scale is None else tensor.detach() / scale.to(tensor.device))

    def on_torch(self, torch: "Any") -> None:
        self._before(torch.Tensor, "backward", self._on_backward)

    def on_grad_scaler(self, module: "Any") -> None:
        """What is scaled is about to go to backward(), where the true loss is wanted."""

        def on_scale(scaler: "Any", *_: object, **__: object) -> None:
            if scaler._enabled:
                self._scalers = [*self._scalers[-7:], scaler]

        if "scale" in vars(module.GradScaler):
            self._before(module.GradScaler, "scale", on_scale)
            # A step that it skips for its gradients counts too, or a run that has diverged would never be stopped.
            self._steps.count_calls(module.GradScaler, lambda scaler, optimizer, *_, **__: optimizer)

    def on_lightning(self, lightning: "Any") -> None:
        def on_log(model: object, name: str, value: object, *_: object, **__: object) -> None:
            self._report("logged", name, value, getattr(model, "global_step", ""))

        def on_output(trainer: object, output: "Any", *_: object, **__: object) -> None:
            values = dict(output.get("progress_bar", {}), **output.get("log", {}))
            self._report("logged", "", values, getattr(trainer, "global_step", ""))

        if hasattr(lightning.LightningModule, "log"):
            self._before(lightning.LightningModule, "log", on_log)
        elif hasattr(lightning, "TrainResult"):
            self._before(lightning.TrainResult.__mro__[1], "log", on_log)
        # Before self.log, steps returned their metrics.
        for name in ("process_output", "process_dict_result"):
            if hasattr(lightning.Trainer, name):
                self._before(lightning.Trainer, name, on_output)

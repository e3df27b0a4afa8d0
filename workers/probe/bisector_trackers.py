"""The part of the probe that reads what is logged to W&B, MLflow and TensorBoard, and keeps it from any server.

The clients are the real ones. They write to the trial's scratch folder, whatever the repro or --env says.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterator

# These override the user's own. The runner sets them, so that they also hold for a client's commands.
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_API_KEY": "0" * 40,
    "WANDB_ERROR_REPORTING": "false",
    # Its summary would be read as printed metrics, and its redirection hides who printed a line.
    "WANDB_SILENT": "true",
    "WANDB_CONSOLE": "off",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
# Lightning and transformers give W&B the training's step as one more value.
_STEP_KEYS = ("trainer/global_step", "train/global_step", "global_step", "step")
_CLIENTS = ("wandb", "mlflow", "tensorboardX", "torch/utils/tensorboard")


def _flattened(values: "Any", prefix: str = "") -> "Iterator[tuple[str, Any]]":
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _refusing(what: str) -> "Callable[..., None]":
    def refuse(*_: object, **__: object) -> None:
        raise RuntimeError(f"{what} needs the tracking server, and Bisector keeps trials away from it")

    return refuse


class Trackers:
    def __init__(
        self,
        folder: str,
        report: "Callable[..., None]",
        before: "Callable[..., None]",
        own_path: "Callable[[str], str]",
    ) -> None:
        """`report` takes (source, values by name, step, whether the repro's own code logged them)."""
        self._folder, self._report, self._before, self._own_path = folder, report, before, own_path
        self._wandb_step = 0

    def hooks(self) -> "Dict[str, Callable[[Any], None]]":
        """By the module that they wait for."""
        return {
            "wandb": self._on_wandb,
            "wandb.sdk.wandb_run": lambda module: self._before(module.Run, "log", self._on_wandb_log),
            "wandb.sdk.wandb_summary": self._on_wandb_summary,
            "mlflow.tracking.client": self._on_mlflow,
            "mlflow.tracking._tracking_service.registry": lambda module: self._local(module.TrackingStoreRegistry),
            "mlflow.tracking._model_registry.registry": lambda module: self._local(module.ModelRegistryStoreRegistry),
            "mlflow.utils.rest_utils": lambda module: setattr(module, "http_request", _refusing("This call of MLflow")),
            "torch.utils.tensorboard.writer": self._on_tensorboard,
            "tensorboardX.writer": self._on_tensorboard,
        }

    def _logged(self, source: str, values: "Any", step: "Any") -> None:
        frame = sys._getframe()  # type: Any
        while frame.f_back and self._passes_on(frame.f_code.co_filename):
            frame = frame.f_back
        own = bool(self._own_path(frame.f_code.co_filename))
        self._report(source, dict(_flattened(values)), "" if step is None else int(step), own)

    def _passes_on(self, filename: str) -> bool:
        in_a_client = filename.partition("/site-packages/")[2].startswith(_CLIENTS)
        return in_a_client or os.path.dirname(filename) == os.path.dirname(__file__)

    def _on_wandb(self, wandb: "Any") -> None:
        import functools

        original = wandb.init

        @functools.wraps(original)
        def init(*args: "Any", **kwargs: "Any") -> "Any":
            os.environ.update(OFFLINE)
            if wandb.run is None:
                self._wandb_step = 0
            return original(*args, **dict(kwargs, mode="offline"))

        wandb.init, wandb.login = init, lambda *_, **__: True
        wandb.sweep, wandb.agent = _refusing("wandb.sweep"), _refusing("wandb.agent")
        wandb.Api.__init__ = _refusing("wandb.Api")

    def _on_wandb_log(self, run: object, data: "Any", step: "Any" = None, commit: "Any" = None, **_: object) -> None:
        # As in W&B: a call without a step moves on to the next, and one with a step only if it says so.
        position = self._wandb_step if step is None else step
        self._wandb_step = position + (step is None if commit is None else bool(commit))
        self._logged("wandb", data, next((data[key] for key in _STEP_KEYS if key in data and step is None), position))

    def _on_wandb_summary(self, module: "Any") -> None:
        self._before(module.Summary, "update", lambda _, values: self._logged("wandb", {"summary": dict(values)}, None))

    def _is_inside(self, address: object) -> bool:
        """Whether it names files of the trial's own, as `./mlruns` and `sqlite:///runs.db` do."""
        from urllib.parse import urlparse

        parts = urlparse(str(address))
        path = os.path.abspath(parts.path[1:] if parts.scheme == "sqlite" else parts.path)
        folders = os.path.join(self._folder, ""), os.path.join(os.environ.get("TMPDIR", self._folder), "")
        is_a_file = parts.scheme in ("", "file", "sqlite") and address not in (None, "", "databricks", "databricks-uc")
        return is_a_file and path.startswith(folders)

    def _local(self, registry: "Any") -> None:
        """Every MLflow client gets its store here, by an address."""
        original, local = registry.get_store, "file://" + os.path.join(self._folder, "tmp", "mlruns")

        def get_store(instance: object, store_uri: object = None, *args: object, **kwargs: object) -> "Any":
            is_inside = self._is_inside(store_uri)
            return original(instance, store_uri, *args, **kwargs) if is_inside else original(instance, local)

        registry.get_store = get_store

    def _on_mlflow(self, module: "Any") -> None:
        client = module.MlflowClient

        def on_metric(
            _: object,
            run_id: str,
            key: str,
            value: object,
            timestamp: object = None,
            step: object = None,
            *a: object,
            **k: object,
        ) -> None:
            self._logged("mlflow", {key: value}, step)

        def on_batch(_: object, run_id: str, metrics: "Any" = (), *a: object, **k: object) -> None:
            # Those of the machine come from a thread, by the clock.
            metrics = [metric for metric in metrics if not metric.key.startswith("system/")]
            for step in sorted({metric.step for metric in metrics}):
                self._logged("mlflow", {metric.key: metric.value for metric in metrics if metric.step == step}, step)

        self._before(client, "log_metric", on_metric)
        self._before(client, "log_batch", on_batch)
        create = client.create_experiment

        def create_experiment(
            instance: object, name: str, artifact_location: object = None, *a: object, **k: object
        ) -> "Any":
            return create(instance, name, artifact_location if self._is_inside(artifact_location) else None, *a, **k)

        client.create_experiment = create_experiment

    def _on_tensorboard(self, module: "Any") -> None:
        def on_scalar(
            _: object, tag: str, scalar_value: object, global_step: object = None, *a: object, **k: object
        ) -> None:
            self._logged("tensorboard", {tag: scalar_value}, global_step)

        def on_scalars(
            _: object, main_tag: str, tag_scalar_dict: "Any", global_step: object = None, *a: object, **k: object
        ) -> None:
            self._logged("tensorboard", {f"{main_tag}/{tag}": one for tag, one in tag_scalar_dict.items()}, global_step)

        self._before(module.SummaryWriter, "add_scalar", on_scalar)
        self._before(module.SummaryWriter, "add_scalars", on_scalars)

"""The part of the probe that traces a training for a diagnosis. An ordinary run never imports it.

It writes two files into the trial's `traces` folder: summaries of a sample of the steps, and a sample of the calls into
torch. `bisector/traces` reads them.
"""

import json
import os

from .calls import CallRecorder
from .operations import wrap_operations
from .patches import Patches
from .progress import Progress
from .training import TrainingTracer

MYPY = False
if MYPY:
    from typing import Any, Callable


def start(
    torch: "Any",
    folder: str,
    send: "Callable[..., object]",
    own_path: "Callable[[str], str]",
    is_first_rank: "Callable[[], bool]",
) -> None:
    asked = json.loads(os.environ["BISECTOR_PROBE_TRACING"])

    def is_traced_process() -> bool:
        return is_first_rank() and torch.utils.data.get_worker_info() is None

    progress = Progress(os.path.join(folder, "traces"), asked["steps"], asked["ends_early"], is_traced_process, send)
    patches = Patches(torch, progress)
    TrainingTracer(torch, progress, own_path).install(patches)
    if asked["calls"]:
        wrap_operations(torch, patches, CallRecorder(torch, progress, own_path).wrapped)
    patches.install()

"""Collects the traces that the probe wrote into a trial's folder."""

import hashlib
import os
import stat
from pathlib import Path

from bisector.traces.records import Traces
from workers.execution.scratch import walk
from workers.probe.bisector_tracing.files import CALLS_BYTES, STEPS_BYTES

FOLDER = "traces"


def collected(folder: Path) -> tuple[Traces, dict[str, bytes]]:
    """With their contents, by digest. Of several processes, the one that traced the most is taken for the training."""
    # Plain files only: a link would have the worker read what the repro may not.
    found = () if (folder / FOLDER).is_symlink() else walk(folder / FOLDER)
    sizes = {
        path: status.st_size for path, status in found if stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)
    }
    pairs = [(path, path.with_suffix(".calls")) for path in sizes if path.suffix == ".steps"]
    pairs = [pair for pair in pairs if sizes[pair[0]] <= STEPS_BYTES and 0 < sizes.get(pair[1], 0) <= CALLS_BYTES]
    if not pairs:
        return Traces(), {}
    contents = [path.read_bytes() for path in max(pairs, key=lambda pair: (sizes[pair[0]], sizes[pair[1]]))]
    digests = [hashlib.sha256(content).hexdigest()[:32] for content in contents]
    return Traces(*digests), dict(zip(digests, contents, strict=True))

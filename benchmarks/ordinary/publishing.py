"""The releases of the ordinary library, and what its scripts need, on a loopback index."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename

from benchmarks.ordinary.histories import VERSIONS, History
from tests.rig.index import PackageIndex

PACKAGE = "ordinary"
# The edits were measured on numpy 1.26, which has no wheels for Python 3.13.
REQUIREMENTS = ["numpy==1.26.4; python_version < '3.13'", "matplotlib>=3.10,<3.11"]
DAYS_BETWEEN_RELEASES = 3


def publish_requirements(index: PackageIndex) -> list[str]:
    """Gives their pins."""
    pins = []
    with tempfile.TemporaryDirectory() as wheels:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", "--dest", wheels]
        subprocess.run([*download, *REQUIREMENTS], check=True)
        for path in Path(wheels).iterdir():
            name, version, *_ = parse_wheel_filename(path.name)
            index.add(name, (path.name, path.read_bytes()))
            pins.append(f"{name}=={version}")
    return sorted(pins)


def publish_histories(index: PackageIndex, histories: Sequence[History]) -> None:
    """One package holds a library for each history, so that they all share the environments."""
    for position, version in enumerate(VERSIONS):
        files = {
            f"{PACKAGE}/{history.name}/{name}": text
            for history in histories
            for name, text in history.library(position).items()
        }
        index.publish(PACKAGE, version, day=DAYS_BETWEEN_RELEASES * position, requires=["numpy"], files=files)

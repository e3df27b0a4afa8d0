"""Pythons: which were out when, and where to get one."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path

from bisector.errors import MachineError
from bisector.index import certificates
from bisector.settings import Settings
from workers.environments.uv import uv
from workers.execution import scratch
from workers.execution.processes import run_trusted
from workers.execution.task import Task, UntestableError
from workers.execution.venv import Interpreter

# From 3.9 on there is one each October (PEP 602).
_RELEASED = {6: date(2016, 12, 23), 7: date(2018, 6, 27), 8: date(2019, 10, 14)}
_DESCRIBE = """import sys, ctypes
print(sys.implementation.name, '%d.%d' % sys.version_info[:2])
print(sys.base_prefix)
print(open('/proc/self/maps').read())
"""


class NoPythonError(UntestableError):
    def __init__(self, version: str) -> None:
        managed = f"`uv python install {version}`, " if int(version[2:]) >= 8 else ""
        super().__init__(
            f"Python {version} is needed and is not on this machine. Get it with {managed}`pyenv install {version}` "
            "or by installing micromamba, or choose another with --python."
        )


def candidates(day: datetime | None) -> list[str]:
    """Those out by that day, newest first; then, as a last resort, the later ones."""
    today = datetime.now(UTC).date()
    released = {minor: _RELEASED.get(minor, date(2011 + minor, 10, 7)) for minor in range(6, today.year - 2010)}
    # With no date to go by, start from the Python that is certainly here.
    limit = day.date() if day else released[sys.version_info.minor]
    out = [minor for minor in reversed(released) if released[minor] <= limit]
    return [f"3.{minor}" for minor in (*out, *(m for m in released if limit < released[m] <= today))]


@cache
def _describe(executable: Path, version: str) -> Interpreter | None:
    try:
        result = subprocess.run([executable, "-I", "-S", "-c", _DESCRIBE], capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = result.stdout.splitlines()
    if lines[:1] != [f"cpython {version}"]:
        return None
    libraries = set(re.findall(r"(?m) (/.+)/[^/\n]+\.so[\d.]*$", result.stdout))
    return Interpreter(executable, Path(lines[1]), tuple(map(Path, sorted(libraries))))


def _places(settings: Settings, version: str) -> Iterator[Path]:
    name = f"bin/python{version}"
    # A pyenv shim works only for the active version, so pyenv's own folder is scanned.
    yield from (Path(folder, f"python{version}") for folder in os.get_exec_path() if not folder.endswith("shims"))
    yield Path(sys.base_prefix, name)
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    managed = Path(os.environ.get("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python")).expanduser()
    for root in (pyenv / "versions", managed, settings.folder("pythons")):
        yield from sorted(root.glob(f"*/{name}"), reverse=True)
    # conda and mamba list their environments here.
    with contextlib.suppress(OSError):
        yield from (
            Path(line, name) for line in Path("~/.conda/environments.txt").expanduser().read_text().splitlines()
        )


def installed(settings: Settings, version: str) -> Interpreter | None:
    found = (_describe(path.resolve(), version) for path in _places(settings, version) if os.path.isfile(path))
    return next(filter(None, found), None)


def obtain(settings: Settings, version: str, task: Task) -> Interpreter:
    if found := installed(settings, version):
        return found
    if settings.python_downloads:
        task.activity = f"installing Python {version}"
        with task.lock(settings.folder("locks") / "pythons"):
            if int(version[2:]) >= 8:
                with contextlib.suppress(MachineError, UntestableError):
                    uv(settings, task, "python", "install", "--no-bin", version, retries=1)
            if not installed(settings, version) and (micromamba := shutil.which("micromamba")):
                prefix = settings.folder("pythons") / f"conda-{version}"
                scratch.remove(prefix)
                create = ["create", "-y", "-q", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
                variables = {**os.environ, "REQUESTS_CA_BUNDLE": str(certificates.bundle(settings))}
                run_trusted([micromamba, *create, f"python={version}"], task, variables)
    if found := installed(settings, version):
        return found
    raise NoPythonError(version)

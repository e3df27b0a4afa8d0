"""Wheels for releases that have only an sdist. A build runs foreign code: it gets no network and no secrets."""

import contextlib
import shutil
import tarfile
import tomllib
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pypi_simple import DistributionPackage

from bisector.index.client import Index
from bisector.settings import Settings
from bisector.spec import requirement
from workers.environments import cache, interpreters
from workers.environments.uv import uv
from workers.execution.scratch import scratch
from workers.execution.task import Task, UntestableError
from workers.execution.venv import PROBE, Venv


def wheelhouse(settings: Settings, python: str) -> Path:
    """Built wheels, in a folder NAME/VERSION each."""
    return settings.folder(f"wheels/{python}")


def build(
    settings: Settings,
    index: Index,
    sdist: DistributionPackage,
    python: str,
    cutoff: datetime | None,
    target: Path,
    task: Task,
) -> None:
    with task.lock(settings.folder("locks") / f"sdist-{target.parent.name}"):
        # The build tools of the day first; some packages need later ones.
        for tools_as_of in dict.fromkeys((cutoff, None)):
            if target.exists():
                return
            try:
                with scratch(settings) as folder:
                    _unpack(index.download(sdist, folder / "tmp"), folder)
                    build_tree(settings, sdist.filename, folder, python, tools_as_of, target, task)
            except UntestableError:
                if tools_as_of is None:
                    raise


def _unpack(archive: Path, folder: Path) -> None:
    unpacked = folder / "unpacked"
    try:
        shutil.unpack_archive(archive, unpacked, **_safely(archive))
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise UntestableError(f"{archive.name} cannot be unpacked: {error}") from None
    tops = list(unpacked.iterdir())
    (tops[0] if len(tops) == 1 and tops[0].is_dir() else unpacked).replace(folder / "work")


def _safely(archive: Path) -> dict[str, Any]:
    """A tar may hold links and devices. A zip cannot, and its unpacker takes no filter."""
    return {} if archive.suffix == ".zip" else {"filter": "data"}


def build_tree(
    settings: Settings,
    name: str,
    folder: Path,
    python: str,
    cutoff: datetime | None,
    target: Path,
    task: Task,
    variables: Mapping[str, str] | None = None,
) -> None:
    """Build the source in a scratch folder's `work`. `target` becomes a folder that holds the wheel."""
    interpreter = interpreters.obtain(settings, python, task)
    task.activity = f"building {name}"
    try:
        system = {}
        with contextlib.suppress(FileNotFoundError):
            system = tomllib.loads((folder / "work/pyproject.toml").read_text()).get("build-system", {})
        needs = [requirement(line) for line in system.get("requires", ["setuptools"])]
    except ValueError as error:
        raise UntestableError(f"{name} cannot be built: {error}") from None
    backend = system.get("build-backend", "setuptools.build_meta:__legacy__")
    needs += ["setuptools>=40.8", "wheel"] if backend.startswith("setuptools") else []

    with scratch(settings) as tools:
        venv = Venv(tools / "venv", interpreter)
        uv(settings, task, "venv", "--python", interpreter.executable, venv.path)
        if needs:
            # Copied, so that even with no sandbox the build cannot reach the cache through a hard link.
            options = ["--python", str(venv.python), "--no-build", "--link-mode=copy"]
            options += ["--exclude-newer", cutoff.isoformat()] if cutoff else []
            with task.lock(cache.install_lock(settings), shared=True):
                uv(settings, task, "pip", "install", *options, *needs)
        output = folder / "built"
        output.mkdir()
        jail = venv.jail(folder)
        jail = replace(jail, variables={**jail.variables, **(variables or {})})
        _, log = venv.run(
            settings, task, jail, [PROBE / "build_wheel.py", backend, output, *system.get("backend-path", [])]
        )
        wheels = [path for path in output.glob("*.whl") if path.is_file() and not path.is_symlink()]
        if output.is_symlink() or len(wheels) != 1:
            last_line = log.rpartition("\n")[2]
            raise UntestableError(f"{name} does not build on Python {python}: {last_line}")
        shutil.copyfile(wheels[0], tools / "work" / wheels[0].name)
        target.parent.mkdir(exist_ok=True)
        (tools / "work").rename(target)

"""A repro's own project, made to look installed for one trial: its metadata, its commands and what its build makes."""

import configparser
import contextlib
import email
import platform
import posixpath
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bisector import codec
from bisector.errors import InputError
from bisector.job import Job
from bisector.locks.markers import allows, holding, without_choices
from bisector.repro import archive, commands, declared, project
from bisector.repro.bundle import Repro
from bisector.repro.needs import TORCH_COMPANIONS
from bisector.repro.project import Project
from bisector.settings import Settings
from bisector.spec import Spec
from workers.environments import cache, interpreters, sdists
from workers.execution.layout import write_files
from workers.execution.runner import Installation
from workers.execution.scratch import scratch, write_whole
from workers.execution.task import Task, UntestableError

# A repro comes without its git history, from which these tools would take the version.
VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
_NO_HISTORY = dict.fromkeys(VERSION_VARIABLES, "0.0.0")
_SCRIPT = """#!/usr/bin/env python
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""


@dataclass(frozen=True)
class Built:
    """The files of the project's wheel, or why there is none."""

    files: Mapping[str, bytes]
    problem: str = ""

    def metadata(self, name: str) -> str:
        found = (content for path, content in self.files.items() if path.endswith(f".dist-info/{name}"))
        return next(found, b"").decode(errors="replace")


def requirements(settings: Settings, job: Job, repro: Repro, task: Task) -> tuple[tuple[str, ...], list[str]]:
    """The spec's requirements with those that only the project's build can tell, and notes on that build."""
    spec = job.spec
    if not spec.project.installs or not (described := project.read(repro.files)).needs_build:
        return spec.requirements, []
    built = _build(settings, job, repro, _any_python(settings, spec), task)
    if built.problem:
        return spec.requirements, [
            f"{built.problem}. It runs from its source, with what could be read of its metadata."
        ]
    extras = {canonicalize_name(name) for name in spec.extra}
    if commands.runs_pytest(repro.command):
        extras |= set(map(canonicalize_name, project.TEST_GROUPS))
    settled = {line.name for line in map(Requirement, spec.requirements) if line.specifier}
    settled |= set(TORCH_COMPANIONS) if spec.package == "torch" else set()
    lines, notes = declared.parse(email.message_from_string(built.metadata("METADATA")).get_all("Requires-Dist", []))
    added = []
    for line in map(Requirement, lines):
        targets = holding(without_choices(str(line.marker or ""), extras))
        if platform.machine() not in {machine for _, machine in targets} or line.name in (
            spec.package,
            canonicalize_name(described.name),
        ):
            continue
        # Between two locks, a limit would take the package out of both.
        if line.name in settled or spec.locks:
            line.specifier = SpecifierSet()
        added.append(without_choices(str(line), extras))
    return tuple(dict.fromkeys([*spec.requirements, *added])), list(notes)


def installation(settings: Settings, job: Job, repro: Repro, python: str, task: Task) -> Installation:
    """Its code stays in the working folder, as after `pip install -e`."""
    if len(repro.files) == 1:
        return Installation()
    described = project.read(repro.files)
    if described.needs_build:
        built = _build(settings, job, repro, _any_python(settings, job.spec), task)
        if not built.problem and "Root-Is-Purelib: true" not in built.metadata("WHEEL"):
            built = _build(settings, job, repro, python, task)
            if built.problem:
                raise UntestableError(built.problem)
        if not built.problem:
            return _from_wheel(built, repro, described)
    return Installation(tuple(described.roots), _metadata(described) | _scripts(described.scripts))


def _any_python(settings: Settings, spec: Spec) -> str:
    own = f"3.{sys.version_info.minor}"
    suitable = [p for p in (own, *interpreters.candidates(None)) if allows(spec.project.requires_python, p)] or [own]
    return spec.python or next((python for python in suitable if interpreters.installed(settings, python)), suitable[0])


def _build(settings: Settings, job: Job, repro: Repro, python: str, task: Task) -> Built:
    """Once a bisection, so that a failure is tried again after the user has, say, installed a compiler."""
    key = codec.digest("project", job.lease.bisection_id, python)[:16]
    # Among the downloads, the cache's budget covers it.
    target = settings.folder("downloads") / key
    with task.lock(cache.use_lock(settings, key), shared=True), task.lock(settings.folder("locks") / f"build-{key}"):
        if not target.exists():
            with scratch(settings) as folder:
                write_files(folder / "work", repro.files)
                try:
                    sdists.build_tree(settings, repro.name, folder, python, None, target, task, _NO_HISTORY)
                except UntestableError as error:
                    target.mkdir()
                    write_whole(target / "problem", str(error))
        try:
            for wheel in target.glob("*.whl"):
                return Built(_unpacked(wheel))
        except InputError as error:
            return Built({}, f"The wheel of {repro.name} cannot be used: {error}".rstrip("."))
        return Built({}, (target / "problem").read_text())


@lru_cache(maxsize=2)
def _unpacked(wheel: Path) -> Mapping[str, bytes]:
    """Each trial needs it, and it may hold all of a large project."""
    with wheel.open("rb") as stream:
        return archive.read_zip(stream)


def _from_wheel(built: Built, repro: Repro, described: Project) -> Installation:
    """Each package stays where the project has it, and gains the files that the build made for it."""
    places: dict[str, str] = {}
    for path in built.files:
        top = path.partition("/")[0]
        if top in places or not path.endswith(".py"):
            continue
        if homes := [own.removesuffix(path) for own in repro.files if f"/{own}".endswith(f"/{path}")]:
            places[top] = min(homes, key=len)
    site, generated = {}, {}
    for path, content in built.files.items():
        top = path.partition("/")[0]
        if top in places:
            if places[top] + path not in repro.files:
                generated[places[top] + path] = content
        elif script := re.fullmatch(r"[^/]+\.data/scripts/([^/]+)", path):
            site[f"bin/{script[1]}"] = re.sub(rb"\A#!pythonw?", b"#!/usr/bin/env python", content)
        else:
            site[path] = content
    listed = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
    listed.optionxform = str  # type: ignore[assignment, method-assign]
    with contextlib.suppress(configparser.Error):
        listed.read_string(built.metadata("entry_points.txt"))
    for group in listed.keys() & {"console_scripts", "gui_scripts"}:
        site |= _scripts(listed[group])
    roots = dict.fromkeys([*described.roots, *map(posixpath.normpath, places.values())])
    return Installation(tuple(roots), site, generated)


def _metadata(described: Project) -> dict[str, bytes]:
    if not described.name:
        return {}
    version = described.version or "0.0.0"
    folder = re.sub(r"[^\w.]+", "_", described.name) + "-" + re.sub(r"[^\w.+!]+", "_", version) + ".dist-info"
    sections = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in targets.items())
        for group, targets in described.entry_points.items()
    ]
    return {
        f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: {described.name}\nVersion: {version}\n".encode(),
        f"{folder}/entry_points.txt": "\n".join(sections).encode(),
        f"{folder}/RECORD": b"",
    }


def _scripts(targets: Mapping[str, str]) -> dict[str, bytes]:
    scripts = {}
    for name, target in targets.items():
        found = re.match(r"\s*([\w.]+)\s*:\s*((\w+)[\w.]*)", target)
        # The name becomes a file's.
        if found and re.fullmatch(r"\w[\w.+-]{0,200}", name):
            scripts[f"bin/{name}"] = _SCRIPT.format(module=found[1], function=found[2], first=found[3]).encode()
    return scripts

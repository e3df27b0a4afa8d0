"""One resolution by uv, with wheels built for what has none. No foreign code runs here: uv sees only wheels."""

import contextlib
import email
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pypi_simple import DistributionPackage

from bisector.index.client import PAGE_SECONDS, Index, first_upload
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.environments import sdists, torch_builds
from workers.environments.uv import uv
from workers.environments.wheel_tags import is_compiled_for_here
from workers.execution.scratch import scratch
from workers.execution.task import Task, UntestableError

_MOST_ROUNDS = 200
_NEEDS_WHEEL = re.compile(
    r"Wheels are required for `([\w.-]+)`|([\w.-]+)(?:[=<>!~]\S*)? ha(?:s|ve) no (?:usable )?wheels"
)
_FILTERED_OUT = re.compile(r"no versions? of ([\w.-]+)|only ([\w.-]+)|([\w.-]+)\S* ha(?:s|ve) no publish time")


def _lacking_wheels(problem: str) -> list[str]:
    return list(dict.fromkeys(canonicalize_name(a or b) for a, b in _NEEDS_WHEEL.findall(problem)[::-1]))


def _pinned_and_missing(terms: "Terms", problem: str) -> set[str]:
    """What the release pins exactly, and has no file of its day: triton's wheels for torch 2.0.0 were replaced."""
    release = rf"{re.escape(terms.package)}[=<>]\S+"
    found = re.findall(rf"no version of (([\w.-]+)(?:\{{.*?\}})?==\S+) and {release} depends on \1", problem)
    return {canonicalize_name(name) for _, name in found if terms.cutoff and terms.days.get(name, terms.cutoff)}


def as_pins(versions: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(sorted(f"{name}=={version}" for name, version in versions.items()))


@dataclass(frozen=True)
class Terms:
    """One question to uv. `days` are cut-offs of single packages, where None is no cut-off.

    `held` versions are binding, whatever their date, but install nothing; `preferred` ones yield where they must.
    If `unbuilt` is given, a package that would have to be built is left out instead, and its name added there.
    """

    package: str
    version: str
    requirements: tuple[str, ...]
    python: str
    cutoff: datetime | None
    days: Mapping[str, datetime | None] = field(default_factory=dict)
    held: Mapping[str, str] = field(default_factory=dict)
    preferred: Mapping[str, str] = field(default_factory=dict)
    excluded: tuple[str, ...] = ()
    build: str = ""
    retries: int | None = None
    opaque: tuple[str, ...] = ()
    unbuilt: set[str] | None = None


@dataclass(frozen=True)
class Solution:
    """`needs` gives what each package depends on. `undated` are those for which the index has no upload times."""

    terms: Terms
    versions: dict[str, str]
    needs: dict[str, set[str]]
    undated: tuple[str, ...] = ()

    def reached_from(self, roots: Iterable[str], *, avoiding: Iterable[str] = ()) -> set[str]:
        pending, reached, avoided = list(roots), set(), set(avoiding)
        while pending:
            if (name := pending.pop()) not in reached and name not in avoided:
                reached.add(name)
                pending += self.needs.get(name, ())
        return reached


@dataclass(frozen=True)
class _MissingWheel:
    name: str
    sdist: DistributionPackage
    # The folder in the wheelhouse that is to hold it.
    target: Path


class Solver:
    def __init__(self, settings: Settings, index: Index) -> None:
        self._settings, self._index = settings, index

    def solve(self, terms: Terms, task: Task) -> Solution:
        built = self._built_before(terms)
        lines = [f"{terms.package}=={terms.version}", *terms.requirements]
        undated: list[str] = []
        lenient = False
        for _ in range(_MOST_ROUNDS):
            try:
                solution = self._compile(terms, lines, built, undated, task)
            except UntestableError as error:
                problem = str(error)
            else:
                if lenient:
                    solution.versions[terms.package] = terms.version
                    solution.needs[terms.package] = {canonicalize_name(Requirement(line).name) for line in lines}
                return replace(solution, undated=tuple(sorted(solution.versions.keys() & undated)))
            if not lenient and re.search(rf"{re.escape(terms.package)}\S* has invalid metadata", problem):
                lenient, lines = True, [*self._declared(terms), *terms.requirements]
            elif names := [name for name in self._without_dates(terms, problem) if name not in undated]:
                undated += names
            elif late := _pinned_and_missing(terms, problem):
                terms = replace(terms, days={**terms.days, **dict.fromkeys(late)})
            elif not (missing := self._missing_wheel(terms, problem, built)):
                break
            elif terms.unbuilt is not None:
                terms.unbuilt.add(missing.name)
                terms = replace(terms, excluded=(*terms.excluded, missing.name))
            else:
                built[missing.name] = self._build(terms, missing, task)
        cause = problem.partition("cause: ")[2].partition(" hint: ")[0] or problem
        raise UntestableError(f"it does not install on Python {terms.python}: {cause[:400]}")

    def build_pinned(self, recipe: Recipe, problem: str, task: Task) -> bool:
        """Build the wheel that an install lacks, if that is its problem."""
        cutoff = datetime.fromisoformat(recipe.cutoff) if recipe.cutoff else None
        house = sdists.wheelhouse(self._settings, recipe.python)
        for name, version in recipe.versions.items():
            if name in _lacking_wheels(problem) and not (house / name / version).exists():
                terms = Terms(name, version, (), recipe.python, cutoff)
                if missing := self._missing_wheel(terms, problem, {}):
                    self._build(terms, missing, task)
                return missing is not None
        return False

    def _compile(
        self, terms: Terms, lines: Sequence[str], built: dict[str, Path], undated: Sequence[str], task: Task
    ) -> Solution:
        # A bare 3.6 would mean 3.6.0, which `requires-python >= 3.6.1` rules out.
        options = ["--no-build", "--no-header", "--annotation-style=line", f"--python-version={terms.python}.99"]
        # Without an interpreter named, uv would search for that version and try to download it.
        options += [f"--python={sys.executable}", "--no-python-downloads"]
        options += [f"--find-links={folder}" for folder in built.values()]
        options += torch_builds.uv_options(self._settings, terms.build, {Requirement(line).name for line in lines})
        if terms.cutoff:
            options.append(f"--exclude-newer={terms.cutoff.isoformat()}")
            # A pinned release's wheel may have been rebuilt late, and built wheels have no date at all.
            free = [terms.package, *terms.held, *built, *undated, *(torch_builds.SERVED if terms.build else ())]
            for name, day in {**terms.days, **dict.fromkeys(free)}.items():
                options.append(f"--exclude-newer-package={name}={day.isoformat() if day else 'false'}")
        files = {
            "requirements": lines,
            "constraints": [*as_pins(terms.held), *(f"{name}<={path.name}" for name, path in built.items())],
            # uv keeps the versions that it finds in its output file for as long as it can.
            "output-file": as_pins(terms.preferred),
            "excludes": terms.excluded,
        }
        with scratch(self._settings) as folder:
            for name, content in files.items():
                (folder / name).write_text("\n".join(content))
                if content and name != "requirements":
                    options.append(f"--{name}={folder / name}")
            arguments = ["pip", "compile", *options, folder / "requirements"]
            output = uv(self._settings, task, *arguments, retries=terms.retries, opaque=terms.opaque)
        versions, needs = {}, defaultdict(set)
        for name, version, askers in re.findall(r"(?m)^([\w.-]+)==(\S+)(?: +# via (.*))?", output):
            versions[name] = version
            for asker in askers.split(", "):
                needs[asker].add(name)
        return Solution(terms, versions, dict(needs))

    def _without_dates(self, terms: Terms, problem: str) -> list[str]:
        """Under a cut-off, uv drops every file that has no upload time."""
        if terms.cutoff is None:
            return []
        names = dict.fromkeys(canonicalize_name("".join(groups)) for groups in _FILTERED_OUT.findall(problem))
        pages = {name: self._index.files(name, PAGE_SECONDS) for name in names}
        return [name for name, page in pages.items() if any(first_upload(files) is None for files in page.values())]

    def _newest(self, terms: Terms, name: str, allowed: SpecifierSet) -> Version | None:
        if name == terms.package:
            return Version(terms.version)
        if name in terms.held:
            return Version(terms.held[name])
        files = self._index.files(name, PAGE_SECONDS)
        versions = sorted(allowed.filter(files))
        cutoff = terms.days.get(name, terms.cutoff)
        out = [v for v in versions if not cutoff or (first_upload(files[v]) or cutoff) <= cutoff]
        if name in terms.preferred and Version(terms.preferred[name]) in out:
            return Version(terms.preferred[name])
        pinned = any(Requirement(line).name == name for line in terms.requirements)
        return out[-1] if out else versions[0] if versions and pinned else None

    def _built_before(self, terms: Terms) -> dict[str, Path]:
        """Wheels that earlier resolutions built and this one would ask for, which saves it a round each."""
        built = {}
        asked = {Requirement(line).name for line in terms.requirements}
        for folder in sdists.wheelhouse(self._settings, terms.python).iterdir():
            if folder.name not in asked:
                path = folder / str(self._newest(terms, folder.name, SpecifierSet()))
                if path.is_dir():
                    built[folder.name] = path
        return built

    def _build(self, terms: Terms, wheel: _MissingWheel, task: Task) -> Path:
        sdists.build(self._settings, self._index, wheel.sdist, terms.python, terms.cutoff, wheel.target, task)
        return wheel.target

    def _missing_wheel(self, terms: Terms, problem: str, built: dict[str, Path]) -> _MissingWheel | None:
        for name in _lacking_wheels(problem):
            allowed = SpecifierSet()
            wanted = re.findall(rf"(?:depends on|require) {re.escape(name)}([=<>!~]\S*?)[,.]?(?:\s|$)", problem)
            with contextlib.suppress(InvalidSpecifier):
                allowed = SpecifierSet(wanted[0] if wanted else "")
            version = self._newest(terms, name, allowed)
            files = self._index.files(name, PAGE_SECONDS).get(version, []) if version else []
            sdist = next((file for file in files if file.package_type == "sdist"), None)
            # A package with Linux wheels for other Pythons is compiled, and the answer is another Python.
            compiled = any(map(is_compiled_for_here, files))
            target = sdists.wheelhouse(self._settings, terms.python) / name / str(version)
            if sdist and not compiled and built.get(name) != target and name not in terms.excluded:
                return _MissingWheel(name, sdist, target)
        return None

    def _declared(self, terms: Terms) -> list[str]:
        """The dependencies of a release whose metadata uv rejects, as far as they can be read."""
        files = self._index.files(terms.package, PAGE_SECONDS)[Version(terms.version)]
        wheel = min((file for file in files if file.package_type == "wheel"), key=lambda file: file.size or 0)
        with scratch(self._settings) as folder, zipfile.ZipFile(self._index.download(wheel, folder)) as archive:
            name = next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
            declared = email.message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])
        lines = []
        for line in declared:
            with contextlib.suppress(InvalidRequirement):
                if "extra" not in line and not Requirement(line).url:
                    lines.append(line)
        return lines

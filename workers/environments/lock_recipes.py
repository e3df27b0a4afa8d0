"""From the two locks of a question to their recipes: the Python, and which of their pins can be installed."""

import contextlib
import platform
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from packaging.requirements import Requirement
from packaging.version import Version
from pypi_simple import DistributionPackage

from bisector.index.client import PAGE_SECONDS, Index, first_upload
from bisector.job import Job
from bisector.locks.ends import from_elsewhere, untried
from bisector.locks.lock import Lock, Reason
from bisector.locks.markers import allows
from bisector.spec import Spec, requirement
from bisector.trial import Recipe, Setup
from workers.environments import interpreters, torch_builds
from workers.environments.installer import Environments
from workers.environments.recipes import Recipes
from workers.environments.resolution import Request
from workers.environments.solver import as_pins
from workers.environments.wheel_tags import installs
from workers.execution.task import Task, UntestableError

_ROLES = ("good", "bad")
_LEFT_OUT_OF_FREEZES = {"pip", "setuptools", "wheel"}
Files = Mapping[str, Sequence[DistributionPackage]]


@dataclass(frozen=True)
class _End:
    """A lock, with the index's files of each of its pins."""

    lock: Lock
    files: Files

    @property
    def cutoff(self) -> datetime | None:
        newest = max(filter(None, map(first_upload, self.files.values())), default=None)
        return newest and newest + timedelta(days=2)

    def lacking(self, python: str) -> list[str]:
        return [str(pin) for pin in self.lock.pins if pin.is_for(python) and not installs(self.files[str(pin)], python)]


@dataclass(frozen=True)
class LockRecipes:
    index: Index
    environments: Environments
    recipes: Recipes

    def setup(self, job: Job, task: Task) -> Setup:
        assert job.spec.locks
        task.activity = "reading the locks"
        ends = [self._end(lock.on(platform.machine())) for lock in job.spec.locks]
        pythons = self._pythons(job.spec, ends, task)
        lacking = [end.lacking(python) for end, python in zip(ends, pythons, strict=True)]
        notes = [
            f"Not installed from the {role} lock, since the index has no file for Python {python} on Linux: "
            f"{', '.join(pins)}."
            for role, python, pins in zip(_ROLES, pythons, lacking, strict=True)
            if pins
        ]
        requests = [self._request(job.spec, *each) for each in zip(ends, pythons, lacking, strict=True)]
        with_torch = [request for request in requests if "torch" in request.locked]
        build, remarks = self.recipes.torch_build_for(job, with_torch, task) if with_torch else ("", [])
        removed = requests[0].locked.keys() - requests[1].locked.keys() - _LEFT_OUT_OF_FREEZES
        recipes = [
            self._exact(job, role, self.recipes.with_build(job, request, build), removed, task)
            for role, request in zip(_ROLES, requests, strict=True)
        ]
        notes += [note for recipe in recipes for note in recipe.notes]
        installed = recipes[0].versions.keys() | recipes[1].versions.keys()
        if replaced := sorted(installed & from_elsewhere(*job.spec.locks).keys()):
            notes.append(f"The index's own {', '.join(replaced)} ran in place of what a lock takes from elsewhere.")
        return Setup(
            pythons[1],
            build,
            locks=tuple(recipes),
            untried_pins=(*sorted({*lacking[0]} ^ {*lacking[1]}), *untried(ends[0].lock, ends[1].lock)),
            notes=tuple(dict.fromkeys([*notes, *remarks])),
        )

    def _end(self, lock: Lock) -> _End:
        with ThreadPoolExecutor(8) as pool:
            pages = pool.map(lambda pin: self.index.files(pin.name, PAGE_SECONDS), lock.pins)
            return _End(
                lock, {str(pin): page.get(Version(pin.version), ()) for pin, page in zip(lock.pins, pages, strict=True)}
            )

    def _pythons(self, spec: Spec, ends: Sequence[_End], task: Task) -> list[str]:
        """One for both if that installs as much as one for each, unless the locks name two."""
        stated = [end.lock.python for end in ends]
        known = (
            [spec.python]
            if spec.python
            else dict.fromkeys(filter(None, [*stated, *interpreters.candidates(ends[0].cutoff)]))
        )
        fitting = [
            [python for python in known if allows(f"{spec.project.requires_python},{end.lock.requires_python}", python)]
            or list(known)
            for end in ends
        ]
        pairs = [(a, b) for a in fitting[0] for b in fitting[1]]

        def cost(pair: tuple[str, str]) -> tuple[int, int, bool, int]:
            lacking = sum(len(end.lacking(python)) for end, python in zip(ends, pair, strict=True))
            return (
                lacking,
                sum(said not in (None, python) for said, python in zip(stated, pair, strict=True)),
                pair[0] != pair[1],
                # A lock may have other pins for each Python, and a check is of those that moved.
                -len(ends[1].lock.versions(pair[1]).items() - ends[0].lock.versions(pair[1]).items())
                if spec.gate
                else 0,
            )

        costs = {pair: cost(pair) for pair in pairs}
        fewest, problems = min(costs.values())[0], []
        for pair in sorted((pair for pair in pairs if costs[pair][0] == fewest), key=costs.__getitem__):
            try:
                for python in pair:
                    interpreters.obtain(self.recipes.settings, python, task)
                return list(pair)
            except UntestableError as error:
                problems.append(error)
        raise problems[0]

    def _request(self, spec: Spec, end: _End, python: str, lacking: Sequence[str]) -> Request:
        given = {line.name for line in map(Requirement, spec.requirements) if line.specifier}
        pins = [
            pin for pin in end.lock.pins if pin.is_for(python) and str(pin) not in lacking and pin.name not in given
        ]
        if not pins:
            raise UntestableError(f"None of a lock's pins installs on Python {python}. Choose another with --python.")
        loose = []
        for line in end.lock.skipped:
            with contextlib.suppress(ValueError):
                loose += [requirement(line.text)] if line.reason is Reason.NOT_EXACT else []
        locked = {pin.name: pin.version for pin in pins}
        # What the repro imports is added only if neither lock has it: that one lacks it may be the very change.
        assert spec.locks
        either = {pin.name for lock in spec.locks for pin in lock.pins} - locked.keys() - given
        wanted = [line for line in spec.requirements if Requirement(line).name not in either]
        names = _wanted([pin.name for pin in pins if not pin.optional] or list(locked))
        return Request(names[0], locked[names[0]], (*names[1:], *wanted, *loose), python, end.cutoff, locked=locked)

    def _exact(self, job: Job, role: str, request: Request, removed: set[str], task: Task) -> Recipe:
        """Resolving adds what the lock leaves open. A lock that breaks a declared requirement is installed as it is."""
        with contextlib.suppress(UntestableError):
            plain = self.environments.resolver.resolve(request, task)
            if not plain.loosened:
                repaired = self.environments.recipe(request, job.spec.imports, task)
                # A repair that puts back what the upgrade removed would hide the very change.
                return plain if removed & (repaired.versions.keys() - plain.versions.keys()) else repaired
        note = f"The {role} lock does not satisfy what its packages declare, so just its pins are installed."
        cutoff = request.cutoff.isoformat() if request.cutoff else ""
        return Recipe(request.python, as_pins(request.locked), cutoff=cutoff, notes=(note,))

    def resolved_for(self, job: Job, wish: Recipe, name: str, task: Task) -> Recipe:
        """With that package at its pin, and the others moved as little as it allows."""
        locked = {other: version.partition("+")[0] for other, version in wish.versions.items()}
        version, cutoff = locked.pop(name), datetime.fromisoformat(wish.cutoff) if wish.cutoff else None
        others = [other for other in _wanted([name, *locked]) if other != name]
        request = Request(name, version, tuple(others), wish.python, cutoff, locked=locked)
        recipe = self.environments.recipe(self.recipes.with_build(job, request, job.setup.torch_build), (), task)
        return replace(recipe, notes=())


def _wanted(names: list[str]) -> list[str]:
    return [name for name in names if "torch" not in names or not name.startswith(torch_builds.COME_WITH_TORCH)]

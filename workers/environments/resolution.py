"""From a release to exact pins: as of the release's day, or from a project's lock, with the right build of torch."""

import contextlib
import time
from dataclasses import dataclass, field, replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from bisector import codec
from bisector.index.client import PAGE_SECONDS, Index
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.environments import torch_builds
from workers.environments.dating import Dating, moves
from workers.environments.solver import Solution, Solver, Terms, as_pins
from workers.environments.torch_builds import Hardware
from workers.execution.task import Task, UntestableError

# Recipes are kept on disk under this number. Raise it when the same request may resolve to something else.
GENERATION = 3


@dataclass(frozen=True)
class Request:
    """`builds` are the torch builds to try, best first; none means the one on the package index.

    With `suits_older_pins`, all that an older pin depends on is of that pin's day. What `opaque` packages depend on
    is left out, so such a request only tells versions and is never installed.
    """

    package: str
    version: str
    requirements: tuple[str, ...]
    python: str
    cutoff: datetime | None
    builds: tuple[str, ...] = ()
    locked: dict[str, str] = field(default_factory=dict)
    hardware: Hardware | None = None
    suits_older_pins: bool = False
    opaque: tuple[str, ...] = ()


class Resolver:
    def __init__(self, settings: Settings, index: Index) -> None:
        self._settings, self._index = settings, index
        self.solver = Solver(settings, index)
        self._recent: dict[str, tuple[float, Recipe]] = {}

    def resolve(
        self, request: Request, task: Task, retries: int | None = None, *, without_sdists: bool = False
    ) -> Recipe:
        """`retries` applies to PyTorch's index. An answer holds for as long as the pages that it came from."""
        key, now = codec.digest(request, without_sdists), time.monotonic()
        self._recent = {k: kept for k, kept in self._recent.copy().items() if now - kept[0] < PAGE_SECONDS}
        if kept := self._recent.get(key):
            return kept[1]
        # A build ahead may be asking the same, and two of uv that fetch the same pages hold each other up.
        with task.lock(self._settings.folder("locks") / f"resolve-{key}"):
            if kept := self._recent.get(key):
                return kept[1]
            unbuilt: set[str] = set()
            recipe = self._resolve(request, task, retries, unbuilt if without_sdists else None)
            self._recent[key] = now, recipe
            if not unbuilt:
                self._recent[codec.digest(request, not without_sdists)] = now, recipe
        return recipe

    def _resolve(self, request: Request, task: Task, retries: int | None, unbuilt: set[str] | None) -> Recipe:
        task.activity = "resolving dependencies"
        nightly = torch_builds.NIGHTLY if request.builds == (torch_builds.NIGHTLY,) else ""
        terms = Terms(
            request.package,
            request.version,
            request.requirements,
            request.python,
            request.cutoff,
            build=nightly,
            opaque=request.opaque,
            unbuilt=unbuilt,
        )
        solution, notes = self._solve(request, terms, task)
        if jaxlib := self._jaxlib(solution):
            solution, notes = self._solve(request, replace(terms, requirements=(*terms.requirements, jaxlib)), task)
        versions, release = solution.versions, f"{request.package} {request.version}"
        loosened = tuple(_differing(request.locked, versions))
        if loosened:
            notes.append(f"{release} does not install with the lock as it is. Moved {moves(request.locked, versions)}.")
        if solution.undated:
            notes.append(
                f"The index gives no upload times for {', '.join(solution.undated)}: today's versions are used, which "
                "may break an old release or hide a cause. Pin them with --with, or set BISECTOR_INDEX_URL."
            )
        stamp = request.cutoff.isoformat() if request.cutoff else ""
        recipe = Recipe(request.python, as_pins(versions), nightly, cutoff=stamp, notes=tuple(notes), loosened=loosened)
        if nightly or "torch" not in versions:
            return recipe
        return self._with_torch_build(request, recipe, solution, task, retries)

    def _solve(self, request: Request, terms: Terms, task: Task) -> tuple[Solution, list[str]]:
        dating = Dating(self.solver, self._index, task)
        if not request.locked:
            return dating.solve(terms, thorough=request.suits_older_pins)
        loose = self._closest_to_lock(terms, request.locked, task)
        moved = _differing(request.locked, loose.versions)
        held = {name: version for name, version in request.locked.items() if name not in moved}
        direct = {Requirement(line).name for line in terms.requirements} & held.keys() & loose.versions.keys()
        # What the lock leaves open, or had to let go, is dated. Its direct pins may then be from another year.
        for names in (direct, held.keys() & loose.versions.keys()):
            pins = as_pins({name: held[name] for name in names})
            with contextlib.suppress(UntestableError):
                locked = replace(terms, requirements=terms.requirements + pins, held=held)
                return dating.solve(locked, thorough=request.suits_older_pins)
        return loose, [f"What the lock leaves open is as of today, since {terms.package} {terms.version} demands it."]

    def _closest_to_lock(self, terms: Terms, locked: dict[str, str], task: Task) -> Solution:
        terms = replace(terms, cutoff=None, preferred=locked)
        solution = self.solver.solve(terms, task)
        # uv also passes over a preferred version that is yanked or has no wheel, so each is asked for by name.
        for name in _differing(locked, solution.versions):
            moved = set(_differing(locked, solution.versions)) - {name}
            held = {other: version for other, version in locked.items() if other not in moved}
            with contextlib.suppress(UntestableError):
                solution = self.solver.solve(replace(terms, held=held), task)
        return solution

    def _jaxlib(self, solution: Solution) -> str | None:
        """jax needs a jaxlib no newer than itself, and for years declared none."""
        versions = solution.versions
        if "jax" not in versions or solution.terms.package == "jaxlib":
            return None
        jax = Version(versions["jax"])
        if "jaxlib" in versions and Version(versions["jaxlib"]) <= jax:
            return None
        suitable = [v for v in self._index.files("jaxlib", PAGE_SECONDS) if v <= jax and not v.is_prerelease]
        return f"jaxlib=={max(suitable)}" if suitable else None

    def _with_torch_build(
        self, request: Request, recipe: Recipe, solution: Solution, task: Task, retries: int | None
    ) -> Recipe:
        """PyTorch's index has unreliable dates, so the versions stay those that were chosen on the package index."""
        versions, hardware = solution.versions, request.hardware
        held = {name: version for name, version in versions.items() if not name.startswith(torch_builds.CUDA_PARTS)}
        family = as_pins({name: version for name, version in held.items() if name in torch_builds.FAMILY})
        terms = replace(solution.terms, requirements=solution.terms.requirements + family, held=held, retries=retries)
        for build in request.builds:
            if hardware and not torch_builds.runs_on(hardware, build, versions["torch"]):
                continue
            with contextlib.suppress(UntestableError):
                swapped = self.solver.solve(replace(terms, build=build), task).versions
                if swapped["torch"].endswith(f"+{build}"):
                    return replace(recipe, pins=as_pins(swapped), torch_build=build)
        if request.builds == (torch_builds.CPU,):
            raise UntestableError(f"PyTorch's index has no CPU build of torch {versions['torch']}")
        if hardware:
            torch_builds.check_default_build(hardware, versions)
        if request.builds:
            note = (
                f"PyTorch's index has no build of torch {versions['torch']} for this GPU; the package index's is used."
            )
            return replace(recipe, notes=(*recipe.notes, note))
        return recipe


def _differing(locked: dict[str, str], versions: dict[str, str]) -> list[str]:
    return [name for name in locked if name in versions and Version(versions[name]) != Version(locked[name])]

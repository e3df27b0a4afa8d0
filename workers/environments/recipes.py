"""Which Python and which build of torch a bisection uses, and from that the recipe of each release."""

import contextlib
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta

from packaging.requirements import Requirement
from packaging.version import Version

from bisector import codec
from bisector.errors import MachineError
from bisector.job import Job
from bisector.locks.markers import allows
from bisector.releases import Release
from bisector.settings import Settings
from bisector.trial import Recipe, Setup
from workers.environments import interpreters, loans, torch_builds
from workers.environments.downloads import Stock
from workers.environments.installer import Environments
from workers.environments.interpreters import NoPythonError
from workers.environments.resolution import GENERATION, Request
from workers.execution.devices import Card
from workers.execution.scratch import write_whole
from workers.execution.task import Task, UntestableError

_CUDA = "cuda"
# Unpacked. For less, the same question should get the same Python on every machine.
_WORTH_ANOTHER_PYTHON = 400 * 10**6
# With no good end, this is how far back one kind of build must reach. PyTorch's index lacks the very first releases.
_LIKELY_WALK = timedelta(days=4 * 365)


@dataclass(frozen=True)
class Recipes:
    settings: Settings
    environments: Environments
    cards: Sequence[Card]
    # For a quick look ahead: what would have to be built is left out of the ends' recipes.
    without_sdists: bool = False

    def _resolve(self, request: Request, task: Task, retries: int | None = None) -> Recipe:
        return self.environments.resolver.resolve(request, task, retries, without_sdists=self.without_sdists)

    def _resolve_all(self, requests: Sequence[Request], task: Task) -> list[Recipe]:
        """First without sdists, so that none is built for a Python on which some other package has no wheel."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda one: self.environments.resolver.resolve(one, task, without_sdists=True), requests))
            return list(pool.map(lambda one: self._resolve(one, task), requests))

    def _request(self, job: Job, release: Release, python: str, kind: str) -> Request:
        spec = job.spec
        # The end of the day, so that asking twice in a day resolves the same.
        today = job.asked.replace(hour=23, minute=59, second=59, microsecond=0)
        cutoff = today if spec.dependencies == "latest" else release.cutoff
        locked = {
            pin.name: pin.version
            for pin in spec.project.locked
            if pin.is_for(python) and pin.is_for_machine(platform.machine())
        }
        version, requirements = release.base or release.version, spec.requirements + release.requires
        request = Request(spec.package, version, requirements, python, cutoff, locked=locked)
        return self.with_build(job, request, kind)

    def with_build(self, job: Job, request: Request, kind: str) -> Request:
        builds = torch_builds.for_cards(self.cards) if kind == _CUDA else filter(None, [kind])
        hardware = torch_builds.hardware_of(self.cards) if job.spec.gpus else None
        return replace(request, builds=tuple(builds), hardware=hardware)

    def _python(self, job: Job, releases: Sequence[Release], task: Task) -> tuple[str, list[Recipe]]:
        """The newest Python that was out by the first release's day and on which all of them resolve.

        Under a lock, it is the one on which the fewest of the lock's versions have to give way.
        """
        problems: list[UntestableError] = []
        loosening: list[tuple[str, list[Recipe]]] = []
        kind = torch_builds.NIGHTLY if job.spec.nightly else ""
        for python in pythons(job, releases[0]):
            try:
                # What the GPU can run is asked once the build is chosen.
                requests = [replace(self._request(job, release, python, kind), hardware=None) for release in releases]
                recipes = self._resolve_all(requests, task)
                if any(recipe.loosened for recipe in recipes):
                    loosening.append((python, recipes))
                    continue
                if sparing := self._sparing_a_download(job, releases[0], requests, recipes, task):
                    return sparing
                interpreters.obtain(self.settings, python, task)
                return python, recipes
            except UntestableError as error:
                problems.append(error)
        for python, recipes in sorted(loosening, key=lambda found: sum(len(recipe.loosened) for recipe in found[1])):
            try:
                interpreters.obtain(self.settings, python, task)
                return python, recipes
            except UntestableError as error:
                problems.append(error)
        raise next((problem for problem in problems if isinstance(problem, NoPythonError)), problems[0])

    def _sparing_a_download(
        self, job: Job, first: Release, requests: Sequence[Request], recipes: Sequence[Recipe], task: Task
    ) -> tuple[str, list[Recipe]] | None:
        """An older Python for which this node has more of the very same heavy builds, with its recipes."""
        project = job.spec.project
        if job.spec.python or project.python or project.locked:
            return None
        stock = Stock.here(self.settings)
        wanted, newest = stock.large_builds(recipes), recipes[0].python
        older = [python for python in pythons(job, first) if Version(python) < Version(newest)]
        saved = {python: stock.at_hand(wanted, python) - stock.at_hand(wanted, newest) for python in older}
        for python in sorted(older, key=saved.__getitem__, reverse=True):
            if saved[python] > _WORTH_ANOTHER_PYTHON and interpreters.installed(self.settings, python):
                with contextlib.suppress(UntestableError):
                    others = [self._resolve(replace(one, python=python), task) for one in requests]
                    if stock.large_builds(others) == wanted:
                        return python, others
        return None

    def python(self, job: Job, release: Release, task: Task) -> str:
        """One on which the release resolves. Nothing is installed."""
        return self._python(job, [release], task)[0]

    def setup(self, job: Job, task: Task) -> Setup:
        spec, settings = job.spec, self.settings
        asked = [self._request(job, end, spec.python or "", "") for end in (job.releases[0], job.releases[-1])]
        where = settings.index_url, settings.torch_index_url
        key = codec.digest(GENERATION, asked, spec.project, bool(spec.good), spec.gpus, spec.nightly, where)
        known = settings.folder("recipes") / f"setup-{key}.json"
        if known.exists():
            return codec.decode(Setup, known.read_text())
        setup, _, will_hold = self._set_up(job, task)
        if will_hold:
            write_whole(known, codec.encode(setup))
        return setup

    def foreseen_ends(self, job: Job, task: Task) -> tuple[Setup, dict[str, Recipe]]:
        """By version, with nothing installed or kept."""
        setup, ends, _ = self._set_up(job, task)
        requests = [self._request(job, end, recipe.python, setup.torch_build) for end, recipe in ends]
        return setup, {end.version: self._resolve(one, task) for (end, _), one in zip(ends, requests, strict=True)}

    def _set_up(self, job: Job, task: Task) -> tuple[Setup, list[tuple[Release, Recipe]], bool]:
        """With the ends that resolve, and whether the same question will get the same setup another day."""
        spec = job.spec
        ends = [job.releases[0], job.releases[-1]] if spec.good else [job.releases[-1]]
        shared: str | None
        try:
            shared, recipes = self._python(job, ends, task)
            resolved = list(zip(ends, recipes, strict=True))
        except UntestableError:
            # No Python serves both ends, so each release gets its own.
            shared, resolved = None, self._each_alone(job, ends, task)
        build, remarks = self._torch_build(job, resolved, task)
        notes = [*(note for _, recipe in resolved for note in recipe.notes), *remarks]
        setup = Setup(shared if shared and spec.good else spec.python, build, notes=tuple(dict.fromkeys(notes)))
        return setup, resolved, bool(shared and not remarks)

    def _each_alone(self, job: Job, ends: Sequence[Release], task: Task) -> list[tuple[Release, Recipe]]:
        """Those that resolve. An end needs a Python that can be had."""
        resolved = []
        for end in ends:
            try:
                resolved.append((end, self._python(job, [end], task)[1][0]))
            except NoPythonError:
                raise
            except UntestableError:
                continue
        return resolved

    def _torch_build(self, job: Job, ends: list[tuple[Release, Recipe]], task: Task) -> tuple[str, list[str]]:
        """One kind a bisection: PyTorch's own index if it answers for the whole range, else the package index."""
        if job.spec.nightly:
            return torch_builds.NIGHTLY, []
        if not torch_builds.offered(self.settings) or not any("torch" in recipe.versions for _, recipe in ends):
            return "", []
        if not job.spec.good and not job.spec.gpus:
            ends = [*ends, *self._far_end(job, task)]
        return self.torch_build_for(job, [self._request(job, end, recipe.python, "") for end, recipe in ends], task)

    def torch_build_for(self, job: Job, requests: Sequence[Request], task: Task) -> tuple[str, list[str]]:
        if not torch_builds.offered(self.settings):
            return "", []
        kind = _CUDA if job.spec.gpus else torch_builds.CPU
        try:
            for request in requests:
                asked = replace(self.with_build(job, request, kind), hardware=None)
                self._resolve(asked, task, retries=0)
        except (MachineError, UntestableError):
            return "", ["PyTorch's index does not serve this whole range, so torch comes from the package index."]
        return kind, []

    def _far_end(self, job: Job, task: Task) -> list[tuple[Release, Recipe]]:
        """The oldest release that a walk back is likely to reach and that resolves."""
        last = job.releases[-1].uploaded
        for release in job.releases[:-1]:
            if last is None or release.uploaded is None or last - release.uploaded < _LIKELY_WALK:
                with contextlib.suppress(UntestableError):
                    return [(release, self._python(job, [release], task)[1][0])]
        return []

    def recipe(self, job: Job, version: str, task: Task) -> Recipe:
        release = release_of(job, version)
        if job.setup.python:
            try:
                request = self._request(job, release, job.setup.python, job.setup.torch_build)
                return _of(release, self.environments.recipe(request, job.spec.imports, task))
            except UntestableError:
                if job.spec.python:
                    raise
        python, _ = self._python(job, [release], task)
        request = self._request(job, release, python, job.setup.torch_build)
        return _of(release, self.environments.recipe(request, job.spec.imports, task))

    def foreseen(self, job: Job, version: str, task: Task, opaque: Sequence[str] = ()) -> tuple[Request, Recipe]:
        """With nothing installed, and with no look inside the `opaque` packages."""
        release = release_of(job, version)
        if job.setup.python:
            with contextlib.suppress(UntestableError):
                request = self._request(job, release, job.setup.python, job.setup.torch_build)
                return request, self.environments.foreseen(request, job.spec.imports, task, opaque)
        request = self._request(job, release, self.python(job, release, task), job.setup.torch_build)
        return request, self.environments.foreseen(request, job.spec.imports, task, opaque)

    def accept(self, job: Job, version: str, recipe: Recipe) -> None:
        """The foreseen recipe, once a trial has shown that it passes the import check."""
        request = self._request(job, release_of(job, version), recipe.python, job.setup.torch_build)
        self.environments.accept(request, job.spec.imports, recipe)

    def repaired(self, job: Job, version: str, recipe: Recipe, repairs: Sequence[str], task: Task) -> Recipe | None:
        """The release's recipe with more repairs, or None if they cannot be had or change nothing."""
        new = [line for line in repairs if line not in recipe.repairs and Requirement(line).name != job.spec.package]
        if not new:
            return None
        request = self._request(job, release_of(job, version), recipe.python, job.setup.torch_build)
        request = loans.with_loans(request, recipe.loans)
        try:
            mended = self.environments.recipe(request, job.spec.imports, task, (*recipe.repairs, *new))
        except UntestableError:
            return None
        mended = replace(mended, sources=recipe.sources, loans=recipe.loans)
        return mended if mended != recipe else None


def pythons(job: Job, release: Release) -> list[str]:
    """Those that a release may run on, best first."""
    if job.spec.python:
        return [job.spec.python]
    project = job.spec.project
    ordered = dict.fromkeys(filter(None, [project.python, *interpreters.candidates(release.cutoff)]))
    return [python for python in ordered if allows(project.requires_python, python)] or list(ordered)


def _of(release: Release, recipe: Recipe) -> Recipe:
    return recipe.running(release.source) if release.source else recipe


def release_of(job: Job, version: str) -> Release:
    return next(release for release in job.releases if release.version == version)

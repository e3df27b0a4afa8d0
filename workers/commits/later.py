"""Environments for the latest release and the main branch, as near as can be to one that shows the regression."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from packaging.requirements import Requirement
from packaging.version import Version

from bisector import releases
from bisector.index.client import PAGE_SECONDS, torch_index
from bisector.job import Job
from bisector.locks.markers import allows
from bisector.releases import Release
from bisector.trial import Answer, Lookup, Recipe
from workers.commits import declarations, downloads, origins, wheels
from workers.commits.git import GitError
from workers.commits.tools import Tools
from workers.environments import interpreters, torch_builds
from workers.environments.recipes import pythons
from workers.environments.resolution import Request
from workers.environments.solver import as_pins
from workers.execution.task import Task, UntestableError

_HEAVY = f"it would download over {downloads.MOST_MB} MB"


def latest_release(tools: Tools, job: Job, lookup: Lookup, task: Task) -> Answer:
    assert lookup.new
    is_nightly = _is_nightly(job, lookup)
    index = torch_index(tools.settings, "nightly/cpu") if is_nightly else tools.index
    latest = releases.latest(index.releases(lookup.package, max_age=PAGE_SECONDS), job.spec.pre or is_nightly)
    if Version(latest.version) <= Version(lookup.new.versions[lookup.package]):
        return Answer(lookup, recipe=lookup.new, ref=lookup.new.versions[lookup.package].partition("+")[0])
    try:
        if latest.size > downloads.MOST_MB * 10**6:
            raise UntestableError(_HEAVY)
        return Answer(lookup, recipe=_near(tools, job, lookup, latest, (), task), ref=latest.version)
    except UntestableError as error:
        return Answer(lookup, problem=str(error).rstrip("."), ref=latest.version)


def _is_nightly(job: Job, lookup: Lookup) -> bool:
    return job.spec.nightly and lookup.package == job.spec.package


def main_branch(tools: Tools, job: Job, lookup: Lookup, task: Task) -> Answer:
    """`lookup.new` has the latest release."""
    assert lookup.new
    recipe, wheel = lookup.new, tools.wheel(lookup.new, lookup.package, task)
    if wheel.is_compiled and (why := wheels.why_not_built(job.spec, lookup.package)):
        raise GitError(why)
    with origins.repository_of(tools.settings, job.spec, lookup.package, lambda: wheel, task) as repository:
        # This fails soon where the host is away.
        if not repository.tags or (main := repository.main_branch) is None:
            raise GitError(f"{repository.name} has no tags, or no main branch")
        ref, sha = main
        repository.obtain(sha)
        tag, layout = wheels.tagged(wheel, repository)
        if tag != sha and repository.is_ancestor(sha, tag):
            raise GitError(f"{ref} of {repository.name} is behind {wheel.version}")
        source = origins.source(job.spec, lookup.package, repository, sha, layout)
        needs = declarations.declared(layout, repository, sha)
        date = datetime.fromisoformat(repository.commits([sha])[0].date)
    versions = recipe.versions
    if unmet := [n for n in needs if n.name not in versions or not n.specifier.contains(versions[n.name], True)]:
        cutoff = max(datetime.fromisoformat(recipe.cutoff), date + releases.GRACE) if recipe.cutoff else None
        recipe = _near(tools, job, lookup, Release(wheel.version, cutoff=cutoff), tuple(map(str, unmet)), task)
    return Answer(lookup, recipe=recipe.running(source), ref=ref)


def _near(tools: Tools, job: Job, lookup: Lookup, release: Release, needs: tuple[str, ...], task: Task) -> Recipe:
    """With as few pins moved as the release allows."""
    spec, base = job.spec, lookup.new
    assert base
    own = () if lookup.package == spec.package or spec.locks else (spec.package,)
    locked = {name: version.partition("+")[0] for name, version in base.versions.items() if name != lookup.package}
    # A pin of the culprit itself would rule out every other release of it.
    others = [
        line
        for line in spec.requirements
        if Requirement(line).name != lookup.package or not Requirement(line).specifier
    ]
    wanted = (*others, *own, *needs)
    python = base.python if _is_nightly(job, lookup) else _python(tools, job, lookup, release)
    request = Request(lookup.package, release.version, wanted, python, release.cutoff, locked=locked)
    # One more nightly is little beside those that were searched, and only their own index can resolve it.
    if job.spec.nightly:
        request = tools.recipes.with_build(job, request, torch_builds.NIGHTLY)
        return replace(_resolved(tools, request, task), notes=())
    # On another Python, what the repro imports has to be fetched anew. Resolving for it can take ten seconds.
    imported = Recipe(python, as_pins({n: locked[n] for line in wanted if (n := Requirement(line).name) in locked}))
    if python != base.python and downloads.is_heavy(tools.settings, tools.index, imported, at_any_version=True):
        raise UntestableError(_HEAVY)
    # One resolution tells what would be fetched, before anything is.
    versions = _resolved(tools, request, task).versions
    fetched = {
        name: version for name, version in versions.items() if python != base.python or locked.get(name) != version
    }
    if "torch" not in fetched:
        fetched = {
            name: version for name, version in fetched.items() if not name.startswith(torch_builds.COME_WITH_TORCH)
        }
    if downloads.is_heavy(tools.settings, tools.index, Recipe(python, as_pins(fetched))):
        raise UntestableError(_HEAVY)
    del versions[lookup.package]
    request = tools.recipes.with_build(job, replace(request, locked=versions), job.setup.torch_build)
    return replace(tools.environments.recipe(request, spec.imports, task, base.repairs), notes=())


def _resolved(tools: Tools, request: Request, task: Task) -> Recipe:
    """A failure says which of the question's own limits is in the way, in place of the resolver's account."""

    def attempt(lines: Iterable[str]) -> Recipe | None:
        with contextlib.suppress(UntestableError):
            return tools.environments.resolver.resolve(replace(request, requirements=tuple(lines)), task)
        return None

    if recipe := attempt(request.requirements):
        return recipe
    limits = [line for line in request.requirements if Requirement(line).specifier]
    for line in limits:
        if attempt(other for other in request.requirements if other != line):
            raise UntestableError(f"it does not install with {line}")
    raise UntestableError(
        f"it does not install on Python {request.python}{' with ' if limits else ''}{', '.join(limits)}"
    )


def _python(tools: Tools, job: Job, lookup: Lookup, release: Release) -> str:
    """The same one if the release allows it, and otherwise one that is here."""
    assert lookup.new
    files = tools.index.files(lookup.package, PAGE_SECONDS)[Version(release.version)]
    for python in (lookup.new.python, *pythons(job, release)):
        is_allowed = any(allows(file.requires_python or "", python) for file in files)
        if is_allowed and interpreters.installed(tools.settings, python):
            return python
    raise UntestableError("it needs a Python that is not installed")

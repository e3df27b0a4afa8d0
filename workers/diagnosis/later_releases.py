"""Runs an operation's script on later releases of torch: those on this node, and at most one that is fetched for it."""

import contextlib
from collections.abc import Sequence

from packaging.version import Version

from bisector import releases
from bisector.index.client import PAGE_SECONDS
from bisector.releases import Release, series_of
from bisector.traces.records import Inquiry, LaterReleases, Script
from bisector.traces.script import failed_alike
from bisector.trial import Answer, Lookup, Recipe
from workers.diagnosis.bench import Bench
from workers.environments import cache, eviction, interpreters
from workers.environments.downloads import Stock
from workers.environments.resolution import Request
from workers.execution.task import UntestableError

_MOST_CACHED = 6


def _version(recipe: Recipe) -> Version:
    return Version(Version(recipe.versions["torch"]).public)


def _cached(bench: Bench, bad: Recipe) -> dict[Version, Recipe]:
    """The next few, and the newest. Of one release's environments, the fullest is the likeliest to import."""
    recipes = sorted((entry.marker.recipe for entry in cache.entries(bench.tools.settings)), key=lambda r: len(r.pins))
    alike = [recipe for recipe in recipes if "torch" in recipe.versions and recipe.torch_build == bad.torch_build]
    found = {_version(recipe): recipe for recipe in alike if _version(recipe) > _version(bad)}
    return {version: found[version] for version in (*sorted(found)[: _MOST_CACHED - 1], *sorted(found)[-1:])}


def _if_affordable(bench: Bench, release: Release, good: Recipe, bad: Recipe) -> Recipe | None:
    """An environment of torch alone, unless that is a larger download than the two that were compared."""
    tools, task = bench.tools, bench.task
    stock = Stock.here(tools.settings)
    budget = sum(sum(Stock([], stock.unpacked).heavy_downloads(tools.index, one).values()) for one in (good, bad))
    for python in dict.fromkeys([bad.python, *interpreters.candidates(release.cutoff)]):
        with contextlib.suppress(UntestableError):
            if interpreters.installed(tools.settings, python):
                request = Request("torch", release.version, (), python, release.cutoff)
                request = tools.recipes.with_build(bench.job, request, bench.job.setup.torch_build)
                size = sum(
                    stock.heavy_downloads(tools.index, tools.environments.resolver.resolve(request, task)).values()
                )
                return tools.environments.recipe(request, ["torch"], task) if size <= budget else None
    return None


def _worth_fetching(offered: Sequence[Release], bad: Version, checked: Version) -> list[Release]:
    """The latest release, or else the last patch of the series after the bad one, where most fixes come."""
    newer = [release for release in offered if Version(release.version) > checked]
    series = {release.version: series_of(release.version) for release in offered}
    following = next((one for one in series.values() if one > bad.release[:2]), None)
    return [*newer[-1:], *[release for release in newer if series[release.version] == following][-1:]]


def _passes(bench: Bench, script: Script, recipe: Recipe) -> bool | None:
    with contextlib.suppress(UntestableError), bench.places(recipe) as (place,):
        bench.task.activity = f"running the script on torch {_version(recipe)}"
        failure = bench.failure_of(script.text, place)
        return True if failure is None else False if failed_alike(script, failure) else None
    return None


def answer(bench: Bench, lookup: Lookup, inquiry: Inquiry, good: Recipe, bad: Recipe) -> Answer:
    assert inquiry.script
    every = bench.tools.index.releases("torch", max_age=PAGE_SECONDS)
    offered = [release for release in every if not release.yanked and not Version(release.version).is_prerelease]
    passes = {version: _passes(bench, inquiry.script, recipe) for version, recipe in _cached(bench, bad).items()}
    newest = max((version for version, result in passes.items() if result is not None), default=_version(bad))
    for release in () if passes.get(newest) else _worth_fetching(offered, _version(bad), newest):
        if recipe := _if_affordable(bench, release, good, bad):
            passes[Version(release.version)] = _passes(bench, inquiry.script, recipe)
            eviction.prune(bench.tools.settings, bench.task)
            break
    results = tuple((str(version), passes[version]) for version in sorted(passes))
    return Answer(lookup, later_releases=LaterReleases(results, releases.latest(every).version))

"""A release's recipe with builds that are here already in place of heavy dependencies that would be fetched."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from bisector.index.client import Index
from bisector.trial import Loan, Recipe
from workers.environments import torch_builds
from workers.environments.downloads import Stock
from workers.environments.resolution import Request, Resolver
from workers.execution.task import Task, UntestableError

# Their versions follow from that of torch.
_FOLLOWERS = (*torch_builds.CUDA_PARTS, "triton")


def with_loans(request: Request, loans: Sequence[Loan]) -> Request:
    return replace(request, requirements=(*request.requirements, *(f"{loan.package}=={loan.used}" for loan in loans)))


def borrowing(resolver: Resolver, index: Index, stock: Stock, request: Request, own: Recipe, task: Task) -> Recipe:
    """`own` itself if the release accepts nothing that would save a download."""
    best, downloads = own, stock.heavy_downloads(index, own)
    for name in sorted(downloads, key=downloads.__getitem__, reverse=True):
        if name not in downloads or name == request.package or name in request.locked or name.startswith(_FOLLOWERS):
            continue
        for version, donor in _nearest(stock, own, name):
            loans = (*best.loans, Loan(name, _public(own.versions[name]), version))
            # It gets no import check, which would cost as much as a short run. A run that fails is repaired.
            repairs = tuple(dict.fromkeys((*best.repairs, *donor.repairs)))
            with contextlib.suppress(UntestableError):
                recipe = resolver.resolve(
                    with_loans(replace(request, requirements=request.requirements + repairs), loans), task
                )
                if sum((left := stock.heavy_downloads(index, recipe)).values()) < sum(downloads.values()):
                    best, downloads = replace(recipe, repairs=repairs, loans=loans), left
                    break
    return best


def _public(version: str) -> str:
    return Version(version).public


def _nearest(stock: Stock, own: Recipe, name: str) -> list[tuple[str, Recipe]]:
    """The older one first: a release declares how old a dependency may be, and cannot know how new."""
    alike = [r for r in stock.recipes if (r.python, r.torch_build) == (own.python, own.torch_build)]
    donors = {Version(_public(recipe.versions[name])): recipe for recipe in alike if name in recipe.versions}
    wanted = Version(_public(own.versions[name]))
    older, newer = sorted(v for v in donors if v < wanted), sorted(v for v in donors if v > wanted)
    return [(str(version), donors[version]) for version in (*older[-1:], *newer[:1])]

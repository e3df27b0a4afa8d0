"""The recipe of a release for one trial: with borrowed builds and within a limit on downloads, where it says so."""

import math

from bisector.index.client import Index
from bisector.job import Job
from bisector.trial import Recipe, Trial
from workers.environments import loans
from workers.environments.downloads import Stock
from workers.environments.recipes import Recipes, release_of
from workers.execution.task import DeclinedError, Task


def for_trial(recipes: Recipes, index: Index, job: Job, trial: Trial, task: Task, *, checked: bool) -> Recipe:
    """Unless it is `checked`, it has had no import check and may lack repairs."""
    if release_of(job, trial.release).source:
        return recipes.recipe(job, trial.release, task)
    if borrowed := _borrowed_within_limit(recipes, index, job, trial, task):
        return borrowed
    return recipes.recipe(job, trial.release, task) if checked else recipes.foreseen(job, trial.release, task)[1]


def _borrowed_within_limit(recipes: Recipes, index: Index, job: Job, trial: Trial, task: Task) -> Recipe | None:
    """None if the release runs with its own builds.

    The limit is tried on ever fuller recipes, since from some mirrors even resolving fetches whole wheels.
    """
    package, most_bytes = job.spec.package, math.inf if trial.most_bytes is None else trial.most_bytes
    if most_bytes == math.inf and not trial.may_borrow:
        return None
    stock = Stock.here(recipes.settings)

    def afford(recipe: Recipe) -> None:
        if most_bytes < math.inf and (size := sum(stock.heavy_downloads(index, recipe).values())) > most_bytes:
            raise DeclinedError(f"there was no time to fetch its {size / 1e6:,.0f} MB")

    if job.setup.python and not job.setup.torch_build:
        afford(Recipe(job.setup.python, (f"{package}=={trial.release}",)))
    if large := sorted(stock.large - {package}):
        request, recipe = recipes.foreseen(job, trial.release, task, opaque=large)
        if trial.may_borrow:
            recipe = loans.borrowing(recipes.environments.resolver, index, stock, request, recipe, task)
        afford(recipe)
        if recipe.loans:
            return recipe
    if most_bytes < math.inf:
        afford(recipes.foreseen(job, trial.release, task)[1])
    return None

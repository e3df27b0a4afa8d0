"""What the lookups about commits share of a node."""

from dataclasses import dataclass

from bisector.index.client import Index
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.commits import wheels
from workers.commits.wheels import Wheel
from workers.environments.installer import Environments
from workers.environments.recipes import Recipes
from workers.execution.task import Task


@dataclass(frozen=True)
class Tools:
    settings: Settings
    index: Index
    environments: Environments
    recipes: Recipes

    def wheel(self, recipe: Recipe, package: str, task: Task) -> Wheel:
        """As it is installed from the recipe's pins. The environment is built with that package alone."""
        pin = f"{package}=={recipe.versions[package]}"
        alone = Recipe(recipe.python, (pin,), recipe.torch_build)
        with self.environments.use(alone, f"the files of {pin}", task) as venv:
            return wheels.read(venv, package)

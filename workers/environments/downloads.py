"""The large wheels that this node has, and those that a recipe would make it fetch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from bisector.index.client import PAGE_SECONDS, Index
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.environments import cache
from workers.environments.wheel_tags import is_compiled_for_here

HEAVY_BYTES = 50 * 10**6


@dataclass(frozen=True)
class Stock:
    """The recipes of this node's environments, and the most that a build of each package takes unpacked."""

    recipes: Sequence[Recipe]
    unpacked: dict[str, int]

    @classmethod
    def here(cls, settings: Settings) -> "Stock":
        wheels = sorted(cache.ledger(settings).wheels.values(), key=lambda wheel: wheel.size)
        return cls([entry.marker.recipe for entry in cache.entries(settings)], {w.package: w.size for w in wheels})

    @property
    def large(self) -> set[str]:
        return {name for name, size in self.unpacked.items() if size > HEAVY_BYTES}

    def large_builds(self, recipes: Iterable[Recipe]) -> set[tuple[str, str]]:
        """(package, version), without a suffix such as +cpu."""
        large = self.large
        return {(n, v.partition("+")[0]) for recipe in recipes for n, v in recipe.versions.items() if n in large}

    def at_hand(self, builds: set[tuple[str, str]], python: str) -> int:
        """The unpacked bytes of those that are here for this Python."""
        have = self.large_builds(recipe for recipe in self.recipes if recipe.python == python)
        return sum(self.unpacked[name] for name, _ in builds & have)

    def _lacks(self, recipe: Recipe) -> dict[str, str]:
        have = {pin for other in self.recipes if other.python == recipe.python for pin in other.pins}
        return {name: version for name, version in recipe.versions.items() if f"{name}=={version}" not in have}

    def heavy_downloads(self, index: Index, recipe: Recipe) -> dict[str, int]:
        """Bytes by package. One that is small here is taken to stay so, since an index page can take a second."""
        sizes = {
            name: self._size(index, name, Version(version))
            for name, version in self._lacks(recipe).items()
            if name in self.large or name not in self.unpacked
        }
        return {name: size for name, size in sizes.items() if size > HEAVY_BYTES}

    def _size(self, index: Index, name: str, version: Version) -> int:
        # Neither a build from PyTorch's index nor a file on some mirrors has a size listed.
        files = () if version.local else index.files(name, PAGE_SECONDS).get(version, ())
        fitting = list(filter(is_compiled_for_here, files))
        return max((file.size or 0 for file in fitting or files), default=0) or self.unpacked.get(name, 0) // 2

"""Whether an environment that nobody asked for is worth fetching."""

from packaging.version import Version

from bisector.index.client import PAGE_SECONDS, Index
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.environments import cache

MOST_MB = 200
# Some mirrors give no sizes.
_KNOWN_HEAVY = ("torch", "tensorflow", "jaxlib", "triton")


def is_heavy(settings: Settings, index: Index, recipe: Recipe, *, at_any_version: bool = False) -> bool:
    """Whether the pins that no environment on this node has, or has `at_any_version`, are a large download."""
    here = [entry.marker.recipe for entry in cache.entries(settings) if entry.marker.recipe.python == recipe.python]
    cached, total = [other.versions for other in here], 0
    # Each takes a request to the index, so those that are likely to settle it go first.
    for name, version in sorted(recipe.versions.items(), key=lambda pin: pin[0] not in _KNOWN_HEAVY):
        if not any(name in other and (at_any_version or other[name] == version) for other in cached):
            files = index.files(name, PAGE_SECONDS).get(Version(Version(version).public), ())
            size = max((file.size or 0 for file in files), default=0)
            total += size
            if total > MOST_MB * 10**6 or (not size and (name in _KNOWN_HEAVY or name.startswith("nvidia-"))):
                return True
    return False

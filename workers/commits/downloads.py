"""Whether an environment that nobody asked for is worth fetching."""

from packaging.version import Version

from bisector.index.client import PAGE_SECONDS, Index
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.environments import cache

MOST_MB = 200
# Some mirrors give no sizes.
_KNOWN_HEAVY = ("torch", "tensorflow", "jaxlib", "triton")


def is_heavy(settings: Settings, index: Index, recipe: Recipe) -> bool:
    """Whether the pins that no environment on this node has are a large download."""
    here = [entry.marker.recipe for entry in cache.entries(settings) if entry.marker.recipe.python == recipe.python]
    cached, total = {pin for other in here for pin in other.pins}, 0
    for name, version in recipe.versions.items():
        if f"{name}=={version}" not in cached:
            files = index.files(name, PAGE_SECONDS).get(Version(Version(version).public), ())
            size = max((file.size or 0 for file in files), default=0)
            if not size and (name in _KNOWN_HEAVY or name.startswith("nvidia-")):
                return True
            total += size
    return total > MOST_MB * 10**6

"""The safe lock of a question, with what only the index knows: the files of each held pin, and torch's parts."""

import platform
from dataclasses import dataclass
from functools import partial

from packaging.version import Version

from bisector.index.client import Index
from bisector.index.release_files import release_files
from bisector.locks import secrets
from bisector.locks.lock import Lock
from bisector.locks.safe.records import SafeLock
from bisector.locks.safe.rewriting import safe_lock
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.trial import Recipe
from workers.environments import torch_builds
from workers.environments.resolution import Request, Resolver
from workers.execution.task import Task, UntestableError


@dataclass(frozen=True)
class SafeLocks:
    settings: Settings
    index: Index
    resolver: Resolver

    def write(self, spec: Spec, bad: Recipe, safe: Recipe, task: Task) -> SafeLock:
        """The bad lock, changed as the `safe` environment differs from the `bad` one."""
        assert spec.locks and spec.bad_lock
        task.activity = "writing the safe lock"
        versions = _moved(bad, safe)
        caveats = [] if safe.python == bad.python else [f"It is for Python {safe.python}, which it does not say."]
        lock = spec.locks[1].on(platform.machine())
        if versions.get("torch") and any(pin.name.startswith(torch_builds.COME_WITH_TORCH) for pin in lock.pins):
            versions = {name: v for name, v in versions.items() if not name.startswith(torch_builds.COME_WITH_TORCH)}
            try:
                old, new = (self._with_parts(lock, recipe, task) for recipe in (bad, safe))
                left_open = old.versions.keys() - lock.versions(bad.python).keys()
                versions |= {name: version for name, version in _moved(old, new).items() if name not in left_open}
            except UntestableError:
                caveats.append("The pins of CUDA and triton are still those of the bad lock's torch.")
        # An earlier release stored locks as they came.
        texts = {"": secrets.masked(spec.bad_lock), **spec.bad_lock_includes}
        files_of = partial(release_files, self.settings, self.index)
        return safe_lock(texts, (safe.python, platform.machine()), versions, files_of, caveats)

    def _with_parts(self, lock: Lock, recipe: Recipe, task: Task) -> Recipe:
        """torch in the lock's build, with the CUDA libraries that it pins. The trials may have had another build."""
        build = next((pin.build for pin in lock.pins if pin.name == "torch" and pin.is_for(recipe.python)), "")
        if build and not torch_builds.offered(self.settings):
            raise UntestableError("PyTorch's index is not used")
        version, locked = Version(recipe.versions["torch"]).public, lock.versions(recipe.python)
        locked.pop("torch", None)
        request = Request("torch", version, (), recipe.python, None, (build,) if build else (), locked)
        resolved = self.resolver.resolve(request, task)
        if resolved.torch_build != build:
            raise UntestableError(f"torch {version} has no build {build}")
        return Recipe(
            recipe.python, tuple(pin for pin in resolved.pins if pin.startswith(torch_builds.COME_WITH_TORCH))
        )


def _moved(old: Recipe, new: Recipe) -> dict[str, str | None]:
    before, after = ({name: pin.partition("+")[0] for name, pin in each.versions.items()} for each in (old, new))
    return {name: after.get(name) for name in before.keys() | after.keys() if before.get(name) != after.get(name)}

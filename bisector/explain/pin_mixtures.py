"""Environments that take some pins from the new version's and the rest from the old one's, and that can be installed.

A pin that moves pulls along those that its declared requirements need.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from packaging.requirements import Requirement

from bisector.explain.cause import PYTHON, Suspect, version_of
from bisector.explain.minimiser import minimise
from bisector.explain.oracle import Oracle
from bisector.trial import Lookup, Recipe

# These serve only torch on a GPU.
PARTS_OF_TORCH = ("nvidia-", "cuda-", "triton", "pytorch-triton")
_requirement = lru_cache(maxsize=4096)(Requirement)


class PinMixtures:
    """From the oracle's old environment towards its new one or, if `backwards`, the other way."""

    def __init__(self, oracle: Oracle, *, backwards: bool = False) -> None:
        self._oracle = oracle
        self._start, self._goal = (oracle.new, oracle.old) if backwards else (oracle.old, oracle.new)
        self._old, self._new = self._start.versions, self._goal.versions
        self._requires = oracle.answer(Lookup("requirements", old=oracle.old, new=oracle.new)).requirements or {}
        self._moving_with: dict[frozenset[str], frozenset[str]] = {}
        # A requirement that one of the two environments breaks itself is not held against a mixture.
        self._excused = {*self._conflicts(self._old), *self._conflicts(self._new)}

    def _versions(self, moved: Collection[str]) -> dict[str, str]:
        """Pins that only a release's own environment has come with that release."""
        arrived = self._new.keys() - self._old.keys() if self._oracle.spec.package in moved else set()
        kept = {name: version for name, version in self._old.items() if name not in moved}
        return kept | {name: self._new[name] for name in {*moved, *arrived} & self._new.keys()}

    def _conflicts(self, versions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """(pin, the name of a package that it requires in another version)."""
        for pin in (f"{name}=={version}" for name, version in versions.items()):
            for line in map(_requirement, self._requires.get(pin, ())):
                if line.name not in versions or not line.specifier.contains(versions[line.name], prereleases=True):
                    yield pin, line.name

    def moving_with(self, names: Collection[str]) -> frozenset[str]:
        """These, and all that has to move with them."""
        asked = moved = frozenset(names)
        while asked not in self._moving_with:
            conflicts = set(self._conflicts(self._versions(moved))) - self._excused
            if further := {name for pin, required in conflicts for name in (pin.partition("==")[0], required)} - moved:
                moved |= further
            else:
                self._moving_with[asked] = moved
        return self._moving_with[asked]

    def pulled_along(self, name: str) -> list[str]:
        """What it cannot move without, but what can move without it."""
        return sorted(other for other in self.moving_with([name]) if name not in self.moving_with([other]))

    def recipe(self, names: Collection[str]) -> Recipe:
        """The old environment with these, and what has to move with them, at their new versions."""
        old, new, moved = self._start, self._goal, self.moving_with(names)
        return Recipe(
            (new if PYTHON in moved else old).python,
            tuple(sorted(f"{name}=={version}" for name, version in self._versions(moved).items())),
            (new if "torch" in moved else old).torch_build,
            cutoff=new.cutoff,
            sources=(new if self._oracle.spec.package in moved else old).sources,
        )

    def brings_the_change(self, names: Sequence[str]) -> bool | None:
        side = self._oracle.side(self.recipe(names))
        return None if side is None else side == "new"

    def suspect(self, name: str, partners: Collection[str] = ()) -> Suspect:
        """With `partners` and all that it pulls along already moved, its own move is the only difference."""
        # What torch pins moves whenever torch does. It is far less likely at fault, and not at all with no GPU.
        if (
            name.startswith(PARTS_OF_TORCH)
            and "torch" in self.moving_with([name])
            and name in self.moving_with(["torch"])
        ):
            name = "torch"
        already = [*self.pulled_along(name), *partners]
        inseparable = self.without_unused_gpu_parts(self.moving_with([name]) - self.moving_with(already) - {name})
        return Suspect(
            name,
            self.recipe(already),
            self.recipe([name, *partners]),
            together_with=tuple(f"{other} {version_of(self._oracle.new, other)}" for other in partners),
            inseparable=tuple(other for other in inseparable if other in self._old),
        )

    def without_unused_gpu_parts(self, names: Collection[str]) -> list[str]:
        return sorted(name for name in names if self._oracle.spec.gpus or not name.startswith(PARTS_OF_TORCH))

    def suspect_behind(self, name: str, partners: Sequence[str]) -> Suspect:
        """A pin whose move brings the change may only have pulled along the one that is at fault."""
        suspect = self.suspect(name, partners)
        while (pulled := self.pulled_along(suspect.package)) and self._oracle.side(suspect.old) == "new":
            culprit, *further = minimise(pulled, self.brings_the_change, partners)
            suspect = self.suspect(culprit, [*further, *partners])
        return suspect

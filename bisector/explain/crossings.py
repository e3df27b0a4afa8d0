"""Mixtures of two environments that honour what each package declares."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from packaging.requirements import Requirement

from bisector.commits import git_end
from bisector.explain.minimiser import minimise
from bisector.explain.oracle import Oracle
from bisector.search.inquiry import Boundary
from bisector.trial import Lookup, Recipe

PYTHON = "python"
ABSENT = "absent"
# These serve only torch on a GPU.
PARTS_OF_TORCH = ("nvidia-", "cuda-", "triton", "pytorch-triton")
_requirement = lru_cache(maxsize=4096)(Requirement)


@dataclass(frozen=True)
class Suspect:
    """`old` and `new` are environments on each side of the change. `shown` is false if crossing them failed."""

    package: str
    old: Recipe
    new: Recipe
    together_with: tuple[str, ...] = ()
    remark: str = ""
    shown: bool = True
    untestable: tuple[str, ...] = ()
    # Packages that declared requirements move with it, and it with them.
    inseparable: tuple[str, ...] = ()
    # If its own releases were searched.
    boundary: Boundary | None = None


def version_of(recipe: Recipe, name: str) -> str:
    if source := recipe.source_of(name):
        return git_end(source.sha)
    return recipe.python if name == PYTHON else recipe.versions.get(name, ABSENT).partition("+")[0]


class Crossings:
    """From the oracle's old environment towards its new one or, if `backwards`, the other way."""

    def __init__(self, oracle: Oracle, *, backwards: bool = False) -> None:
        self._oracle = oracle
        self._start, self._goal = (oracle.new, oracle.old) if backwards else (oracle.old, oracle.new)
        self._old, self._new = self._start.versions, self._goal.versions
        self._requires = oracle.answer(Lookup("requirements", old=oracle.old, new=oracle.new)).requirements or {}
        self._tied: dict[frozenset[str], frozenset[str]] = {}
        # What an end itself does not honour is not held against a mixture.
        self._excused = {*self._broken(self._old), *self._broken(self._new)}

    def _versions(self, moved: Collection[str]) -> dict[str, str]:
        """Pins that only a release's own environment has come with that release."""
        arrived = self._new.keys() - self._old.keys() if self._oracle.spec.package in moved else set()
        kept = {name: version for name, version in self._old.items() if name not in moved}
        return kept | {name: self._new[name] for name in {*moved, *arrived} & self._new.keys()}

    def _broken(self, versions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """(pin, the name of a package that it requires otherwise)."""
        for pin in (f"{name}=={version}" for name, version in versions.items()):
            for line in map(_requirement, self._requires.get(pin, ())):
                if line.name not in versions or not line.specifier.contains(versions[line.name], prereleases=True):
                    yield pin, line.name

    def tied(self, names: Collection[str]) -> frozenset[str]:
        """These, and all that has to move with them."""
        asked = moved = frozenset(names)
        while asked not in self._tied:
            clashes = [clash for clash in self._broken(self._versions(moved)) if clash not in self._excused]
            if further := {name for pin, required in clashes for name in (pin.partition("==")[0], required)} - moved:
                moved |= further
            else:
                self._tied[asked] = moved
        return self._tied[asked]

    def recipe(self, names: Collection[str]) -> Recipe:
        """The old environment with these, and what is tied to them, at their new versions."""
        old, new, moved = self._start, self._goal, self.tied(names)
        return Recipe(
            (new if PYTHON in moved else old).python,
            tuple(sorted(f"{name}=={version}" for name, version in self._versions(moved).items())),
            (new if "torch" in moved else old).torch_build,
            cutoff=new.cutoff,
            sources=(new if self._oracle.spec.package in moved else old).sources,
        )

    def suspect(self, name: str, partners: Collection[str] = (), remark: str = "") -> Suspect:
        """With all else that it pulls along already in place, its own move is the only difference."""
        # What torch pins moves whenever torch does. It is far less likely at fault, and not at all with no GPU.
        if name.startswith(PARTS_OF_TORCH) and "torch" in self.tied([name]) and name in self.tied(["torch"]):
            name = "torch"
        pulled = self.pulled(name)
        inseparable = self.that_can_matter(self.tied([name]) - self.tied([*pulled, *partners]) - {name})
        ends = self.recipe([*pulled, *partners]), self.recipe([name, *partners])
        together = tuple(f"{other} {version_of(self._oracle.new, other)}" for other in partners)
        return Suspect(name, *ends, together, remark, inseparable=tuple(n for n in inseparable if n in self._old))

    def that_can_matter(self, companions: Collection[str]) -> list[str]:
        return sorted(name for name in companions if self._oracle.spec.gpus or not name.startswith(PARTS_OF_TORCH))

    def pulled(self, name: str) -> list[str]:
        """What it cannot move without, but what can move without it."""
        return sorted(other for other in self.tied([name]) if name not in self.tied([other]))

    def flips(self, names: Sequence[str]) -> bool | None:
        side = self._oracle.side(self.recipe(names))
        return None if side is None else side == "new"

    def first_mover(self, name: str, partners: Sequence[str]) -> Suspect:
        """A pin that flips the behaviour may only have pulled the culprit along."""
        suspect = self.suspect(name, partners)
        while (pulled := self.pulled(suspect.package)) and self._oracle.side(suspect.old) == "new":
            culprit, *further = minimise(pulled, self.flips, partners)
            suspect = self.suspect(culprit, [*further, *partners])
        return suspect

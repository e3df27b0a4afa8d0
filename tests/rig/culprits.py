"""Made-up histories whose culprit only the explanation can name: a dependency, a commit, or a pin of a lock.

Each is a node: it runs recipes and answers lookups. None has source files, so the search for lines ends at once.
"""

import math
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bisector.commits import Commit, Layout, Source, Span
from bisector.locks.lock import Format, Lock, Pin
from bisector.releases import Release
from bisector.spec import BAD_LOCK, GOOD_LOCK, LOCKS
from bisector.trial import Answer, Lookup, Observation, Recipe, Setup, Trial
from bisector.verdict import Culprit
from tests.rig.simulated_store import Bisection
from tests.rig.simulation import BUG, blames_another, position, single_value, version

PYTHON = "3.11"
LIBRARY = "lib"
# Few, since other rows test the search for the release.
RELEASES = 9
COMMITS_PER_RELEASE = 30
DEPENDENCIES = 3
# The dependencies move with every second release of the library, by six releases of their own.
MOVES_EVERY, MOVES_BY = 2, 6
MOVED_PINS, UNMOVED_PINS = 12, 4
# How many releases a pin moves by, at most. The culprit moves by this many.
LONGEST_MOVE = 8


@dataclass(frozen=True)
class Regression:
    """What the culprit does: a `step` of the loss in standard deviations, a crash, or nothing.

    With `new_stream`, something innocent changes the random numbers that each seed gives.
    """

    step: float = 0.0
    seed_share: float = 0.0
    crash_rate: float = 0.0
    new_stream: bool = False

    @property
    def is_harmful(self) -> bool:
        return bool(self.step or self.crash_rate)


def _release_of(package: str, number: int) -> str:
    """Of `dep-N`. No two packages share a version, since a finding names a version and no package."""
    return f"{int(package.removeprefix('dep-')) + 2}.{number}"


def _number_in(recipe: Recipe, package: str) -> int:
    return int(recipe.versions[package].partition(".")[2])


def _recipe(versions: Mapping[str, str]) -> Recipe:
    return Recipe(PYTHON, tuple(sorted(f"{name}=={pinned}" for name, pinned in versions.items())))


class CulpritHistory(ABC):
    # The package at fault and its first bad release.
    package: str
    first: str

    def __init__(self, regression: Regression, seed: int) -> None:
        self.regression = regression
        self.random = random.Random(f"{type(self).__name__}/{regression}/{seed}")
        self.is_clear = self.testable_boundary = regression.is_harmful
        self._seed_effects: dict[tuple[int, bool], float] = {}
        self.releases = [Release(version(index)) for index in range(RELEASES)]
        self.question: dict[str, Any] = {"package": LIBRARY, "good": version(0), "bad": version(RELEASES - 1)}

    @abstractmethod
    def recipe_of(self, trial: Trial) -> Recipe: ...

    @abstractmethod
    def is_bad(self, recipe: Recipe) -> bool: ...

    @abstractmethod
    def has_new_stream(self, recipe: Recipe) -> bool: ...

    @abstractmethod
    def is_wrong(self, bisection: Bisection) -> bool: ...

    def is_found(self, bisection: Bisection) -> bool:
        culprit = _culprit(bisection)
        return culprit is not None and len(culprit.suspects) == 1

    def run(self, trial: Trial) -> Observation:
        regression, recipe = self.regression, self.recipe_of(trial)
        bad, seconds = self.is_bad(recipe), self.random.uniform(0.9, 1.1)
        if regression.crash_rate:
            if bad and self.random.random() < regression.crash_rate:
                return Observation(trial, "failed", BUG, seconds=seconds, recipe=recipe)
            return Observation(trial, "passed", seconds=seconds, recipe=recipe)
        # A repetition keeps its seed's effect, and draws the rest of the noise anew.
        stream = regression.new_stream and self.has_new_stream(recipe)
        effect = self._seed_effects.setdefault((trial.seed, stream), self.random.gauss())
        noise = math.sqrt(regression.seed_share) * effect + math.sqrt(1 - regression.seed_share) * self.random.gauss()
        loss = single_value(10 + noise + (regression.step if bad else 0))
        return Observation(trial, "passed", series={"loss": loss}, seconds=seconds, recipe=recipe)

    def answer(self, lookup: Lookup) -> Answer:
        if lookup.kind == "setup":
            return Answer(lookup, setup=Setup(PYTHON))
        if lookup.kind == "requirements":
            return Answer(lookup, requirements={})
        if lookup.kind == "releases":
            numbers = range(RELEASES * MOVES_BY)
            return Answer(lookup, releases=tuple(_release_of(lookup.package, number) for number in numbers))
        if lookup.kind == "latest" and lookup.new:
            return Answer(lookup, recipe=lookup.new, ref=lookup.new.versions[lookup.package])
        return Answer(lookup, problem="its source is not simulated")

    def _misses_release(self, bisection: Bisection, first: str) -> bool:
        verdict = bisection.verdict
        if verdict.outcome == "no_difference" or blames_another(verdict, {first}):
            return True
        return verdict.outcome in ("found", "range") and first not in verdict.suspects

    def _misses_culprit(self, bisection: Bisection) -> bool:
        if culprit := _culprit(bisection):
            return culprit.package != self.package or self.first not in culprit.suspects
        # An explanation that its budget cut short blames a dependency in its message alone.
        named = re.findall(r"dep-\d+", bisection.explanation.message) if bisection.explanation else []
        return bool(named) and self.package not in named


def _culprit(bisection: Bisection) -> Culprit | None:
    return bisection.explanation.culprit if bisection.explanation else None


class DependencyHistory(CulpritHistory):
    """All the dependencies move at the library's first bad release. One of them is at fault, or else the library."""

    def __init__(self, regression: Regression, seed: int, *, dependency_at_fault: bool) -> None:
        super().__init__(regression, seed)
        self._dependencies = [f"dep-{number}" for number in range(DEPENDENCIES)]
        self._boundary = self.random.randrange(MOVES_EVERY, RELEASES, MOVES_EVERY)
        self._pinned = self._boundary // MOVES_EVERY * MOVES_BY
        suspect, self._reseeds = self.random.sample(self._dependencies, 2)
        self._first_number = self._pinned - self.random.randrange(MOVES_BY)
        self.package = suspect if dependency_at_fault else LIBRARY
        self.first = _release_of(suspect, self._first_number) if dependency_at_fault else version(self._boundary)

    def recipe_of(self, trial: Trial) -> Recipe:
        if trial.recipe:
            return trial.recipe
        number = position(trial.release) // MOVES_EVERY * MOVES_BY
        return _recipe({LIBRARY: trial.release} | {name: _release_of(name, number) for name in self._dependencies})

    def is_bad(self, recipe: Recipe) -> bool:
        if self.package == LIBRARY:
            return position(recipe.versions[LIBRARY]) >= self._boundary
        return _number_in(recipe, self.package) >= self._first_number

    def has_new_stream(self, recipe: Recipe) -> bool:
        return _number_in(recipe, self._reseeds) >= self._pinned

    def is_wrong(self, bisection: Bisection) -> bool:
        """A wrong release of the library, a wrong package, a wrong release of that, or an all-clear."""
        return self._misses_release(bisection, version(self._boundary)) or self._misses_culprit(bisection)


def _sha(commit: int) -> str:
    return f"{commit:06d}".ljust(40, "a")


def _commit_in(recipe: Recipe) -> int:
    """Commits are numbered through all releases, and a release is made from the last of its own."""
    source = recipe.source_of(LIBRARY)
    return int(source.sha[:6]) if source else position(recipe.versions[LIBRARY]) * COMMITS_PER_RELEASE


class CommitHistory(CulpritHistory):
    """One commit of the first bad release is at fault. The new random stream comes in another of that release."""

    def __init__(self, regression: Regression, seed: int) -> None:
        super().__init__(regression, seed)
        boundary = self.random.randrange(1, RELEASES)
        self.package, self.first = LIBRARY, version(boundary)
        last = boundary * COMMITS_PER_RELEASE
        self.commit, self._reseeds = self.random.sample(range(last, last - COMMITS_PER_RELEASE, -1), 2)

    def recipe_of(self, trial: Trial) -> Recipe:
        return trial.recipe or _recipe({LIBRARY: trial.release})

    def is_bad(self, recipe: Recipe) -> bool:
        return _commit_in(recipe) >= self.commit

    def has_new_stream(self, recipe: Recipe) -> bool:
        return _commit_in(recipe) >= self._reseeds

    def answer(self, lookup: Lookup) -> Answer:
        if lookup.kind != "commits" or not lookup.old or not lookup.new:
            return super().answer(lookup)
        old, new = _commit_in(lookup.old), _commit_in(lookup.new)
        line = tuple(Commit(_sha(n), f"Change {n}", "2024-01-01", n, (_sha(n - 1),)) for n in range(old + 1, new + 1))
        return Answer(lookup, span=Span(Source(LIBRARY, _sha(old), Layout()), _sha(old), line), recipe=lookup.new)

    def is_wrong(self, bisection: Bisection) -> bool:
        """A wrong release, suspects that miss the true commit, or an all-clear."""
        culprit = _culprit(bisection)
        if culprit and culprit.commit and _sha(self.commit) not in culprit.commit.suspects:
            return True
        return self._misses_release(bisection, self.first) or self._misses_culprit(bisection)

    def is_found(self, bisection: Bisection) -> bool:
        culprit = _culprit(bisection)
        return culprit is not None and culprit.commit is not None and len(culprit.commit.suspects) == 1


class LockHistory(CulpritHistory):
    """Two locks. One moved pin is at fault, and another brings the new random stream.

    The newest release of a third requires the newest of some other pin, which may be the culprit.
    """

    def __init__(self, regression: Regression, seed: int) -> None:
        super().__init__(regression, seed)
        names = [f"dep-{number}" for number in range(MOVED_PINS + UNMOVED_PINS)]
        moved = self.random.sample(names, MOVED_PINS)
        self.package, self._reseeds, self._requirer = moved[:3]
        self._required = self.random.choice([name for name in moved if name != self._requirer])
        self._moves = {name: self.random.randint(1, LONGEST_MOVE) for name in moved} | {self.package: LONGEST_MOVE}
        self._first_number = self.random.randint(1, LONGEST_MOVE)
        self._stream_number = self.random.randint(1, self._moves[self._reseeds])
        self.first = _release_of(self.package, self._first_number)
        self._locks = {
            GOOD_LOCK: _recipe({name: _release_of(name, 0) for name in names}),
            BAD_LOCK: _recipe({name: _release_of(name, self._moves.get(name, 0)) for name in names}),
        }
        locks = [
            Lock(Format.REQUIREMENTS, tuple(Pin(*pin) for pin in recipe.versions.items()))
            for recipe in self._locks.values()
        ]
        self.releases = [Release(GOOD_LOCK), Release(BAD_LOCK)]
        self.question = {"package": LOCKS, "good": GOOD_LOCK, "bad": BAD_LOCK, "locks": locks, "dependencies": "locked"}

    def _is_newest(self, recipe: Recipe, package: str) -> bool:
        return _number_in(recipe, package) >= self._moves[package]

    def recipe_of(self, trial: Trial) -> Recipe:
        recipe, requirer, required = trial.recipe or self._locks[trial.release], self._requirer, self._required
        if (
            trial.resolve_for == required
            and self._is_newest(recipe, requirer)
            and not self._is_newest(recipe, required)
        ):
            return recipe.with_pin(requirer, _release_of(requirer, self._moves[requirer] - 1))
        return recipe

    def is_bad(self, recipe: Recipe) -> bool:
        return _number_in(recipe, self.package) >= self._first_number

    def has_new_stream(self, recipe: Recipe) -> bool:
        return _number_in(recipe, self._reseeds) >= self._stream_number

    def answer(self, lookup: Lookup) -> Answer:
        if lookup.kind == "setup":
            return Answer(lookup, setup=Setup(PYTHON, locks=tuple(self._locks.values())))
        if lookup.kind == "requirements":
            newest = self._locks[BAD_LOCK].versions
            pin = f"{self._requirer}=={newest[self._requirer]}"
            return Answer(lookup, requirements={pin: (f"{self._required}>={newest[self._required]}",)})
        return super().answer(lookup)

    def is_wrong(self, bisection: Bisection) -> bool:
        """A wrong package, a wrong release of it, a false all-clear, or a false alarm."""
        verdict = bisection.verdict
        is_named = verdict.outcome in ("found", "range")
        if not self.regression.is_harmful:
            return is_named or blames_another(verdict, ())
        if is_named and verdict.package != self.package:
            return True
        return self._misses_release(bisection, self.first) or self._misses_culprit(bisection)

    def is_found(self, bisection: Bisection) -> bool:
        return bisection.verdict.outcome == "found"

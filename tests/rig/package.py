"""A made-up package with releases, a dependency, commits and source files, for whole explanations in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bisector.commits import Commit, Layout, Source, Span
from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import WHOLE_FILE, Answer, Difference, Hunk, Lookup, Observation, Recipe, Setup, Trial
from tests.rig import simulated_store
from tests.rig.simulation import BUG, UNRELATED, single_value

FILES, HUNKS_A_FILE, COMMITS, DEPENDENCY_RELEASES = 4, 3, 24, 16
EVERY_HUNK = frozenset((f"lib/m{file}.py", hunk) for file in range(FILES) for hunk in range(HUNKS_A_FILE))
# A commit on the main branch, after every release.
MAIN = 99


def sha(commit):
    return f"{commit:02d}".ljust(40, "a")


@dataclass(frozen=True)
class Code:
    """What a trial runs. `commit` counts from lib 1.0 to lib 2.0, and `hunks` are those of 2.0 that it has."""

    release: str
    dependency: int
    commit: int
    hunks: frozenset


@dataclass
class Package:
    """lib 1.0 and 2.0. `result` gives a loss, or else True for the bug, False for a pass and None for another failure.

    With `commit_of`, the package has a repository, and that gives the commit that made each hunk.
    """

    result: Callable[[Code], float | bool | None]
    dependency_moves: bool = False
    commit_of: Callable[[tuple[str, int]], int] | None = None
    compiled: bool = False
    latest: str = "2.0"
    requests: list = field(default_factory=list)

    def bisect(self, slots=1, **options):
        spec = Spec(package="lib", good="1.0", bad="2.0", **options)
        return simulated_store.bisect(spec, [Release("1.0"), Release("2.0")], self, slots)

    def recipe(self, release):
        dependency = DEPENDENCY_RELEASES if self.dependency_moves and release != "1.0" else 0
        return Recipe("3.11", (f"dep==1.{dependency}", f"lib=={release}"))

    def _commit(self, recipe):
        source = recipe.source_of("lib")
        return int(source.sha[:2]) if source else 0 if recipe.versions["lib"] == "1.0" else COMMITS

    def _hunks(self, recipe):
        made_in = self.commit_of or (lambda hunk: COMMITS)
        return frozenset(hunk for hunk in EVERY_HUNK if made_in(hunk) <= self._commit(recipe))

    def _differing(self, one, other):
        """By file, in the order in which a diff numbers them."""
        differing = sorted(self._hunks(one) ^ self._hunks(other))
        return {path: [hunk for hunk in differing if hunk[0] == path] for path, _ in differing}

    def run(self, trial: Trial) -> Observation:
        self.requests.append(trial)
        recipe = trial.recipe or self.recipe(trial.release)
        hunks = self._hunks(recipe)
        for path, number in trial.overlay.changes if trial.overlay else ():
            of_the_file = self._differing(recipe, trial.overlay.donor)[path]
            hunks ^= set(of_the_file if number == WHOLE_FILE else [of_the_file[number]])
        dependency = int(recipe.versions["dep"].removeprefix("1."))
        result = self.result(Code(recipe.versions["lib"], dependency, self._commit(recipe), hunks))
        executed = {path: tuple(range(1, HUNKS_A_FILE + 1)) for path, _ in EVERY_HUNK} if trial.trace else {}
        common = {"seconds": 1, "recipe": recipe, "executed": executed}
        if isinstance(result, float):
            return Observation(trial, "passed", series={"loss": single_value(result)}, **common)
        if result is False:
            return Observation(trial, "passed", **common)
        return Observation(trial, "failed", BUG if result else UNRELATED, **common)

    def answer(self, lookup: Lookup) -> Answer:
        match lookup.kind:
            case "setup":
                return Answer(lookup, setup=Setup())
            case "releases":
                return Answer(lookup, releases=tuple(f"1.{n}" for n in range(DEPENDENCY_RELEASES + 1)))
            case "diff" if lookup.package == "lib":
                files = self._differing(lookup.old, lookup.new)
                hunks = {path: tuple(_hunk(*hunk) for hunk in found) for path, found in files.items()}
                return Answer(lookup, difference=Difference(hunks, self.compiled))
            case "commits" if self.commit_of and lookup.package == "lib":
                line = tuple(Commit(sha(n), f"Change {n}", "2024-01-01", n) for n in range(1, COMMITS + 1))
                return Answer(lookup, span=Span(Source("lib", sha(0), Layout()), sha(0), line), recipe=lookup.new)
            case "latest":
                return Answer(lookup, recipe=self.recipe(self.latest), ref=self.latest)
            case "main" if self.commit_of:
                return Answer(lookup, recipe=lookup.new.running(Source("lib", sha(MAIN), Layout())), ref="main")
        return Answer(lookup, problem="it has no repository")


def _hunk(path, number):
    scope, span = (number + 1,), (10 * number, 10 * number + 1)
    return Hunk(f"@@ -1 +1 @@\n-old {path} {number}\n+new {path} {number}\n", scope, scope, span, span)

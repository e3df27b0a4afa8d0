"""The record of an explanation. The stages for the package, the commit and the lines each return a narrower one."""

from dataclasses import dataclass
from enum import Enum, auto

from packaging.version import Version

from bisector.commits import CulpritCommit, git_end, is_git_end
from bisector.explain.asking import Partial
from bisector.explain.oracle import Oracle
from bisector.index import upstream
from bisector.runs.exact import Runs
from bisector.search.boundary import Boundary
from bisector.trial import Recipe
from bisector.verdict import Culprit

# The interpreter moves between two environments as a package does.
PYTHON = "python"
# The version of a package that an environment does not have.
ABSENT = "absent"


class PackageNote(Enum):
    NO_MIXTURE_RUNS = auto()
    RUNS_DISAGREE = auto()
    DEPENDENCIES_BRING_IT_TOO = auto()


@dataclass(frozen=True)
class Suspect:
    """A package, and two environments that differ in it and in little else: one without the change, one with it."""

    package: str
    old: Recipe
    new: Recipe
    # False if no run showed that it is this package and not another.
    is_shown: bool = True
    note: PackageNote | None = None
    # Packages that have to move as well for the change to show, each with its version.
    together_with: tuple[str, ...] = ()
    # Packages that cannot be installed apart from it, so that the change may be theirs.
    inseparable: tuple[str, ...] = ()
    # Its releases between the two that may have brought the change: they cannot be tested, or else `is_gradual`.
    not_ruled_out: tuple[str, ...] = ()
    is_gradual: bool = False
    # Of a dependency whose own releases were searched: where the symptom changes, first and further on.
    boundaries: tuple[Boundary, ...] = ()


class CommitNote(Enum):
    """Why there is no commit or several, or how the one was found."""

    NOT_RUN = auto()
    OUT_OF_RUNS = auto()
    OUT_OF_RUNS_IN_A_RANGE = auto()
    NOT_BLAMED = auto()
    CAME_WITH_A_MERGE = auto()
    CAME_WITH_A_SQUASH = auto()
    NEW_SOURCE_LACKS_IT = auto()
    NEW_SOURCE_UNUSABLE = auto()
    OLD_SOURCE_DIFFERS = auto()
    ALREADY_AT_THE_FORK = auto()
    MADE_ON_THE_OLD_BRANCH = auto()
    FIXED_ON_THE_OLD_BRANCH = auto()
    NO_ONE_STEP = auto()
    SEVERAL_STEPS = auto()
    BEFORE_THE_FORK = auto()
    THERE_BY = auto()
    MAY_BE_OLDER = auto()
    OTHERS_UNTESTABLE = auto()
    NOT_THE_WHOLE_CAUSE = auto()


@dataclass(frozen=True)
class Note:
    """A `CommitNote`, with those details that it has."""

    kind: CommitNote
    sha: str = ""
    subject: str = ""
    problem: str = ""
    count: int = 0
    runs: Runs = ()


@dataclass(frozen=True)
class CommitResult:
    commit: CulpritCommit | None = None
    # If the commit was found by running: an oracle that compares with it and the commit before.
    oracle: Oracle | None = None
    notes: tuple[Note, ...] = ()
    # Commits could not be run, but `git blame` of the lines at fault could still find it.
    may_blame: bool = False
    # Whose commits were searched.
    suspect: Suspect | None = None


@dataclass(frozen=True)
class Cause(Partial):
    # It compares with the two releases of the verdict.
    oracle: Oracle
    suspect: Suspect | None = None
    # None while a dependency's own releases are still to be searched.
    culprit: Culprit | None = None
    commits: CommitResult = CommitResult()
    # Set if later commits bring the change as well. The culprit's patch is then the whole release's.
    files_of_the_first_commit: tuple[str, ...] = ()

    @property
    def named(self) -> Culprit | None:
        """The culprit, if runs have shown it: by mixing pins, or by a patch that brings the change."""
        return (
            self.culprit
            if self.suspect and self.culprit and (self.suspect.is_shown or self.culprit.confirmed)
            else None
        )

    def to_narrow(self) -> tuple[Suspect, Culprit] | None:
        """None unless there are two versions of a package to compare, and runs left to do so."""
        suspect, culprit = self.suspect, self.culprit
        if self.out_of_runs or suspect is None or culprit is None:
            return None
        return (
            (suspect, culprit) if all(suspect.package in one.versions for one in (suspect.old, suspect.new)) else None
        )


def version_of(recipe: Recipe, name: str) -> str:
    if source := recipe.source_of(name):
        return git_end(source.sha)
    return recipe.python if name == PYTHON else recipe.versions.get(name, ABSENT).partition("+")[0]


def culprit_of(oracle: Oracle, suspect: Suspect) -> Culprit:
    """With the constraint that avoids it."""
    name = suspect.package
    before, first = (version_of(recipe, name) for recipe in (suspect.old, suspect.new))
    suspects, constraint, url = (*suspect.not_ruled_out, first), "", ""
    if name != PYTHON and before != ABSENT and not is_git_end(before) and not is_git_end(first):
        constraint = f"{name}=={before}" if first == ABSENT else _constraint(oracle, name, before, suspects)
        url = "" if first == ABSENT else upstream.compare_url(name, before, first)
    return Culprit(
        name,
        before,
        first,
        together_with=suspect.together_with,
        suspects=suspects,
        constraint=constraint,
        compare_url=url,
    )


def _constraint(oracle: Oracle, name: str, before: str, suspects: tuple[str, ...]) -> str:
    is_upgrade = Version(suspects[-1]) > Version(before)
    if not oracle.spec.finds_fix:
        return f"{name}{'<' if is_upgrade else '>'}{suspects[0]}"
    # Nobody is told to upgrade to what looks like the regression.
    return "" if oracle.effect == "worse" else f"{name}{'>=' if is_upgrade else '<='}{suspects[-1]}"

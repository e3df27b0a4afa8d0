"""Commits, and what it takes to run one. Plain frozen records, like those of trials."""

from dataclasses import dataclass, field
from typing import Literal

Evidence = Literal["run", "blame"]

GIT = "git:"
TWO_LOCKS = "To compare two commits of your own, give their locks: --good <(git show HEAD~1:uv.lock) --bad uv.lock."
_ID_DIGITS = 12
_SHOWN_DIGITS = 10


def is_git_end(end: str | None) -> bool:
    return end is not None and end.startswith(GIT)


def is_relative_end(end: str) -> bool:
    """Such as `git:HEAD~1`."""
    return end.startswith((f"{GIT}HEAD~", f"{GIT}HEAD^"))


def git_end(sha: str) -> str:
    """What a commit is called among releases. A branch moves, so no stored trial goes by its name."""
    return GIT + sha[:_ID_DIGITS]


def short(sha: str) -> str:
    return sha[:_SHOWN_DIGITS]


@dataclass(frozen=True)
class Place:
    """A folder or module of a wheel, and where it lies in the repository's tree."""

    installed: str
    in_tree: str


@dataclass(frozen=True)
class Layout:
    """How a package's files come from its repository.

    `generated` are the wheel's files that its build made or stamped, which every commit borrows from the wheel.
    `declarations` are the files in the tree that list its dependencies.
    """

    places: tuple[Place, ...] = ()
    generated: tuple[str, ...] = ()
    declarations: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """A commit that stands in for a package's installed files. `built` means through the project's own back end."""

    package: str
    sha: str
    layout: Layout
    built: bool = False
    # As a user gives it: owner/name, a URL or a path. The hash alone decides what runs.
    repository: str = field(default="", compare=False)
    # The same as an address that pip can install from, and its web page.
    address: str = field(default="", compare=False)
    page: str = field(default="", compare=False)


@dataclass(frozen=True)
class Pick:
    """One of the changes that a squashed commit lists. `parent` is known once it is found on the main branch."""

    subject: str
    pull_request: int | None
    sha: str = ""
    parent: str = ""


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str
    date: str
    pull_request: int | None = None
    parents: tuple[str, ...] = ()
    picked_from: str = ""
    picks: tuple[Pick, ...] = ()


@dataclass(frozen=True)
class Span:
    """The commits between an old and a new one, oldest first, without those that leave the package as it is.

    `line` follows the first parents of the new commit from `fork`, the last of them that the old commit has too.
    `branch` is the way from `branch_fork` to the old commit, and `merge` the first of `line` that contains all of it.
    `source` runs the old commit.
    """

    source: Source
    fork: str
    line: tuple[Commit, ...]
    branch_fork: str = ""
    branch: tuple[Commit, ...] = ()
    merge: str = ""


@dataclass(frozen=True)
class CulpritCommit:
    """It is a name only if `suspects` holds one hash. Otherwise the other fields describe the last of them.

    `evidence` is "blame" for a commit that was looked up from the patch and not run.
    """

    sha: str
    subject: str
    date: str
    pull_request: int | None
    url: str
    suspects: tuple[str, ...]
    evidence: Evidence
    pull_request_url: str = ""
    # Of a cherry-pick that says so: the hash that the same change has on the branch that it came from.
    picked_from: str = ""
    # Of a commit that squashes several changes: those that may be at fault. Only with one is a pull request named.
    picks: tuple[Pick, ...] = ()

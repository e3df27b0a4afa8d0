"""The changes that one commit holds, where a patch release was squashed, and the commits that they were picked from."""

import contextlib
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bisector.commits import Commit, Pick
from bisector.job import Job
from bisector.trial import Answer, Lookup
from workers.commits import origins
from workers.commits.git import GitError
from workers.commits.repository import Repository
from workers.commits.tools import Tools
from workers.commits.wheels import Wheel
from workers.execution.task import Task


def picks(tools: Tools, job: Job, lookup: Lookup, task: Task) -> Answer:
    """Of `lookup.commits[0]`. Those that are on the main branch come first, in its order, with their full hashes.

    With `lookup.patch`, only those that make all of its changes.
    """

    def wheel() -> Wheel:
        assert lookup.new
        return tools.wheel(lookup.new, lookup.package, task)

    with origins.repository_of(tools.settings, job.spec, lookup.package, wheel, task) as repository:
        [sha] = lookup.commits
        repository.obtain(sha)
        [squash] = repository.commits([sha])
        # A pull request that was rebased names others that it merely follows.
        earlier = repository.commits(repository.hashes("--max-count=5000", f"{sha}^"))
        named = [pick for pick in squash.picks if not any(_is_pick(commit, pick) for commit in earlier)]
        originals = [
            (commit, pick) for commit in _elsewhere(repository, sha) for pick in named if _is_pick(commit, pick)
        ]
        if lookup.patch:
            changed = repository.changed_paths([commit for commit, _ in originals])
            originals = [
                (commit, pick)
                for commit, pick in originals
                if _makes(commit, changed[commit.sha], lookup.patch, repository)
            ]
            named = []
    found = {pick: replace(pick, sha=commit.sha, parent=commit.parents[0]) for commit, pick in reversed(originals)}
    return Answer(lookup, picks=(*reversed(found.values()), *(pick for pick in named if pick not in found)))


def _is_pick(commit: Commit, pick: Pick) -> bool:
    if pick.sha and commit.sha.startswith(pick.sha):
        return True
    return pick.pull_request is not None and commit.pull_request == pick.pull_request


def _makes(commit: Commit, changed: Sequence[str], patch: str, repository: Repository) -> bool:
    """Files go by their names and lines by their text, since both lie elsewhere on the main branch."""
    names = {posixpath.basename(path) for path in re.findall(r"(?m)^\+\+\+ b/(.*)", patch)}
    paths = [path for path in changed if posixpath.basename(path) in names]

    def lines(sha: str) -> Counter[str]:
        files = {path: blob for path, blob in repository.tree(sha).items() if path in paths}
        contents = repository.contents(sha, files).values()
        return Counter(line for content in contents for line in content.decode(errors="replace").splitlines())

    if not paths:
        return False
    old, new = lines(commit.parents[0]), lines(commit.sha)
    removed, added = (Counter(re.findall(rf"(?m)^[{sign}](?![{sign}]{{2}} )(.*\S.*)", patch)) for sign in "-+")
    return removed != added and added - removed <= new - old and removed - added <= old - new


def _elsewhere(repository: Repository, sha: str) -> Sequence[Commit]:
    """The main branch's commits that this one lacks, oldest first."""
    with contextlib.suppress(GitError):
        if main := repository.main_branch:
            repository.obtain(main[1])
            return [c for c in repository.commits(repository.hashes("--first-parent", main[1], f"^{sha}")) if c.parents]
    return []

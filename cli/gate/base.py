"""The commit whose lock the working tree's is compared with. What a clone lacks of it is fetched."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bisector.commits import short
from bisector.errors import InputError, MachineError
from cli.gate.git import Git, last_words

_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_DEEPER = ("--deepen=50", "--deepen=1000", "--unshallow")


@dataclass(frozen=True)
class Base:
    name: str
    commit: str

    def __str__(self) -> str:
        return short(self.commit) if self.commit.startswith(self.name) else f"{self.name} ({short(self.commit)})"


def find_base(git: Git, asked: str | None) -> Base:
    if not git.commit("HEAD"):
        raise InputError("This project has no commit yet. Commit the lock from before the upgrade.")
    if asked:
        return Base(asked, _as_asked(git, asked))
    if base := _of_the_ci(git):
        return base
    branch = _default_branch(git)
    return Base(branch, _fork_from(git, branch))


def _fetch(git: Git, *words: str) -> str | None:
    """What went wrong, with the command."""
    if git.remote is None:
        return "this clone has no remote to fetch it from"
    options, refs = ([word for word in words if word.startswith("--") == kind] for kind in (True, False))
    command = ["fetch", "--no-tags", "--no-recurse-submodules", *options, git.remote, *refs]
    print(f"Fetching the base: git {shlex.join(command)}", file=sys.stderr)
    done = git.run(*command)
    return f"`git {shlex.join(command)}` failed: {last_words(done)}" if done.returncode else None


def _only_the_tip(git: Git) -> list[str]:
    """A full clone must not be made shallow."""
    return ["--depth=1"] if git.is_shallow else []


def _deepened(git: Git, find: Callable[[], str], *refs: str) -> str:
    for deeper in _DEEPER:
        if find() or not git.is_shallow:
            break
        if problem := _fetch(git, deeper, *refs):
            raise MachineError(f"This shallow clone lacks the base, and {problem}. Run `git fetch --unshallow`.")
    return find()


def _as_asked(git: Git, ref: str) -> str:
    if ref.startswith(("-", "+")) or ":" in ref:
        raise InputError(f"--base takes a branch, a tag or a commit, not {ref!r}.")
    if commit := git.commit(ref) or (git.remote and git.commit(f"{git.remote}/{ref}")):
        return commit
    name, steps_back = re.split(r"(?=[~^]|$)", ref, maxsplit=1)
    problem = None
    if not (start := git.commit(name)):
        problem = _fetch(git, *_only_the_tip(git), name.removeprefix(f"{git.remote}/"))
        start = "" if problem else git.commit("FETCH_HEAD")
    if start and (commit := _deepened(git, lambda: git.commit(start + steps_back))):
        return commit
    raise InputError(f"--base {ref} is no commit of this project{f', and {problem}' if problem else ''}.")


def _tracking(git: Git, branch: str) -> str:
    return f"refs/remotes/{git.remote}/{branch}"


def _default_branch(git: Git) -> str:
    own = git.answer("branch", "--show-current")

    def trusted(stated: Sequence[str]) -> list[str]:
        """A clone of a working copy takes whatever branch was checked out there for the default."""
        return [name for name in stated if name and (name != own or name in _USUAL_BRANCHES)]

    stated = [git.answer("symbolic-ref", "--quiet", _tracking(git, "HEAD")).removeprefix(_tracking(git, ""))]
    here = [name for name in _USUAL_BRANCHES if git.commit(_tracking(git, name)) or git.commit(f"refs/heads/{name}")]
    names = trusted(stated) or here
    if not names and git.remote:
        listed = git.answer(
            "ls-remote", "--symref", git.remote, "HEAD", *(f"refs/heads/{one}" for one in _USUAL_BRANCHES)
        )
        stated += re.findall(r"ref: refs/heads/(\S+)\tHEAD", listed)
        names = trusted(stated) or [name for name in _USUAL_BRANCHES if f"\trefs/heads/{name}" in listed]
    if not (names := names or list(filter(None, stated))):
        raise InputError(
            f"The default branch is not known: this project has none of {', '.join(_USUAL_BRANCHES)}. Name the "
            "commit from before the upgrade, as in --base HEAD~1."
        )
    return names[0]


def _fork_from(git: Git, branch: str) -> str:
    """The merge base, so that what the branch has gained since is not taken for a part of this change."""
    refspec = f"+refs/heads/{branch}:{_tracking(git, branch)}"
    tips = [tip for ref in (_tracking(git, branch), f"refs/heads/{branch}") if (tip := git.commit(ref))]
    if not tips and (problem := _fetch(git, *_only_the_tip(git), refspec)):
        raise MachineError(f"This clone lacks {branch}, and {problem}. Fetch it, or name the base with --base.")
    tip = tips[0] if tips else _tracking(git, branch)
    if commit := _deepened(git, lambda: git.answer("merge-base", "HEAD", tip), refspec):
        return commit
    raise InputError(f"HEAD shares no commit with {branch}. Name the commit from before the upgrade with --base.")


def github_event() -> dict[str, Any]:
    path = Path(os.environ.get("GITHUB_EVENT_PATH", ""))
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _of_the_ci(git: Git) -> Base | None:
    if os.environ.get("GITHUB_EVENT_NAME") == "pull_request_target":
        raise InputError(
            "A pull request's code must not run under pull_request_target, which holds your secrets. "
            "Use `on: pull_request`."
        )
    event = github_event()
    request = event.get("pull_request") or {}
    if branch := os.environ.get("GITHUB_BASE_REF") or request.get("base", {}).get("ref"):
        # GitHub checks out a merge of the request into its base. A shallow clone still knows that merge's parents.
        parents = re.findall(r"(?m)^parent (\w+)$", git.answer("cat-file", "commit", "HEAD").partition("\n\n")[0])
        is_that_merge = parents[1:] == [request.get("head", {}).get("sha")]
        return Base(branch, _as_asked(git, parents[0]) if is_that_merge else _fork_from(git, branch))
    default = f"refs/heads/{(event.get('repository') or {}).get('default_branch')}"
    commits = [
        event.get("merge_group", {}).get("base_sha"),
        event.get("before") if event.get("ref") == default else None,
        os.environ.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"),
    ]
    # A new branch comes after a commit of zeros.
    commit = next((one for one in commits if one and one.strip("0")), None)
    return Base(commit, _as_asked(git, commit)) if commit else None

"""A repository in the node's cache.

Of a remote one it holds the commits that were asked for, and only the trees and files that were read. A user's clone
lends its objects as an alternate store, so it is neither copied nor written to.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bisector import codec
from bisector.commits import Commit, short
from bisector.index import repositories
from bisector.settings import Settings
from workers.commits.git import GitError, git
from workers.environments import cache
from workers.execution.scratch import scratch, write_whole
from workers.execution.task import Task

_ANSWER_SECONDS = 10
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
_EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
# Whatever the user has set up for their own reading.
_LOG = ("log", "--no-show-signature", "--no-color", "--no-notes", "--no-ext-diff", "--encoding=UTF-8")
_MAIN_BRANCHES = ("main", "master", "origin/HEAD", "upstream/HEAD")


@dataclass(frozen=True)
class Blob:
    sha: str
    is_executable: bool = False
    is_link: bool = False


Tree = dict[str, Blob]


class Repository:
    def __init__(self, name: str, address: str, folder: Path, lock: Path, task: Task) -> None:
        self.name, self._address, self._folder, self._lock, self._task = name, address, folder, lock, task
        self._clone = Path(address) if address.startswith("/") else None

    def _read(self, *arguments: str, stdin: Iterable[str] = ()) -> str:
        lines = "".join(f"{line}\n" for line in stdin)
        return os.fsdecode(git(self._folder, self._task, *arguments, stdin=lines))

    def _list_remote(self, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
        return _list_remote(self.name, self._address, self._folder, self._task, *arguments, variables=variables)

    @cached_property
    def _serves_parts(self) -> bool:
        """Whether the host can leave files out, and serve them later by their hashes.

        git has no command that tells. Asked to leave files out by way of a static web server, it forks without end.
        """
        with tempfile.NamedTemporaryFile() as packets:
            self._list_remote("--heads", "origin", "main", variables={"GIT_TRACE_PACKET": packets.name})
            return bool(re.search(rb"< fetch=.*\bfilter\b", packets.read()))

    def _fetch(self, wanted: Iterable[str], leaving_out: str = "tree:0", *settings: str, since: str = "") -> None:
        """By default only commits. With `since`, none that this ref has."""
        self._task.activity = f"downloading from {self.name}"
        options = [f"--filter={leaving_out}"] if self._serves_parts else []
        options += [f"--shallow-exclude={since}"] if since else []
        with self._task.lock(self._lock):
            lines = "".join(f"{line}\n" for line in wanted)
            git(
                self._folder,
                self._task,
                *settings,
                *_FETCH,
                *options,
                "--stdin",
                "origin",
                stdin=lines,
                remote=self._address,
            )

    def _fetch_every_ref(self) -> None:
        """A branch that the host has deleted goes here too, or its name would stand for an old commit."""
        self._fetch(_EVERY_REF, "tree:0", "-c", "fetch.prune=true")

    def _fetch_objects(self, shas: Collection[str]) -> None:
        if shas and not self._clone:
            # Negotiating, the host would take it that we have all that our commits refer to.
            self._fetch(shas, "blob:none", "-c", "fetch.negotiationAlgorithm=noop")

    def _missing(self, commits: Iterable[str], *options: str) -> set[str]:
        listed = self._read("rev-list", "--objects", "--no-walk", "--missing=print", *options, "--stdin", stdin=commits)
        return {line[1:] for line in listed.split("\n") if line.startswith("?")}

    def _commit_in(self, folder: Path, ref: str) -> str | None:
        with contextlib.suppress(GitError):
            found = git(folder, self._task, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
            return found.decode().strip()
        return None

    @cached_property
    def page(self) -> str:
        """Its web page, or nothing."""
        if not self._clone:
            return repositories.web_page(self._address)
        # In a fork, pull requests are those of the repository that it was forked from.
        for remote in ("upstream", "origin"):
            with contextlib.suppress(GitError):
                url = git(self._clone, self._task, "config", "--get", f"remote.{remote}.url")
                return repositories.web_page(os.fsdecode(url).strip())
        return ""

    @property
    def public_address(self) -> str:
        return self._clone.as_uri() if self._clone else re.sub(r"^(https?://)[^/]*@", r"\1", self._address)

    @cached_property
    def tags(self) -> dict[str, str]:
        """Each tag's commit."""
        self._task.activity = f"reading the tags of {self.name}"
        listed = self._list_remote("--tags", "origin")
        # An annotated tag is listed twice, and its commit comes second.
        pairs = re.findall(r"^(\w+)\trefs/tags/(.+?)(?:\^\{\})?$", listed, re.MULTILINE)
        return {name: sha for sha, name in pairs}

    def resolve(self, ref: str) -> str | None:
        """The commit that a branch, a tag or a hash stands for now."""
        if self._clone:
            return self._commit_in(self._clone, ref) or self._commit_in(self._clone, f"origin/{ref}")
        kept = f"refs/asked/{codec.digest(ref)}"
        try:
            self._fetch([f"+{ref}:{kept}"])
        except GitError:
            # A host knows no short hash, and nothing like main~3.
            self._fetch_every_ref()
            return self._commit_in(self._folder, ref)
        return self._commit_in(self._folder, kept)

    @cached_property
    def main_branch(self) -> tuple[str, str] | None:
        """(ref, commit). A clone may have any branch checked out, so there it is the newest of the usual ones."""
        if not self._clone:
            if (sha := self.resolve("HEAD")) is None:
                return None
            heads = self._list_remote("--heads", "origin", "main", "master")
            named = re.search(rf"^{sha}\trefs/heads/(main|master)$", heads, re.MULTILINE)
            return named[1] if named else "HEAD", sha
        found = [(ref, sha) for ref in _MAIN_BRANCHES if (sha := self.resolve(ref))]
        if not found:
            return ("HEAD", sha) if (sha := self.resolve("HEAD")) else None
        return max(found, key=lambda pair: int(self._read(*_LOG, "-1", "--format=%ct", pair[1])))

    def obtain(self, *commits: str) -> None:
        """With their history, but none of their files."""
        if not (lacking := [sha for sha in commits if not self._commit_in(self._folder, sha)]):
            return
        if self._clone:
            raise GitError(f"{self.name} lacks commit {short(lacking[0])}; fetch it there")
        try:
            self._fetch([f"{sha}:refs/asked/{sha}" for sha in lacking])
        except GitError:
            # Some hosts serve only what has a name.
            self._fetch_every_ref()

    def between_tags(self, old: str, new: str) -> list[str]:
        """What `hashes` takes for the commits that only the new tag has. Of a remote, nothing older is fetched.

        That leaves the repository shallow, so it has to be one that was opened as `temporary`.
        """
        if self._clone:
            return [self.tags[new], f"^{self.tags[old]}"]
        self._fetch([f"refs/tags/{new}:refs/tags/{new}"], "blob:none", since=f"refs/tags/{old}")
        return [self.tags[new]]

    def obtain_trees(self, commits: Sequence[str]) -> None:
        self._fetch_objects(self._missing(commits, "--filter=blob:none"))

    def obtain_files(self, commits: Sequence[str], paths: Sequence[str]) -> None:
        """In one request, where reading them commit by commit would take one each."""
        if paths and not self._clone:
            listed = "".join(self._read("ls-tree", commit, "--", *paths) for commit in commits)
            self._fetch_objects(self._missing(commits).intersection(re.findall(r" blob (\w+)\t", listed)))

    def hashes(self, *selection: str) -> list[str]:
        """What `git rev-list` selects, oldest first."""
        return self._read("rev-list", "--reverse", *selection, "--").split()

    def is_ancestor(self, old: str, new: str) -> bool:
        return not self.hashes("--max-count=1", old, f"^{new}")

    def commits(self, shas: Sequence[str]) -> list[Commit]:
        if not shas:
            return []
        arguments = (*_LOG, "-z", "--no-walk=unsorted", "--format=%H%n%P%n%cI%n%s%n%b", "--stdin")
        listed = git(self._folder, self._task, *arguments, stdin="\n".join(shas) + "\n").decode(errors="replace")
        commits = []
        for record in filter(None, listed.split("\0")):
            sha, parents, date, subject, body = record.split("\n", 4)
            shown, picks = repositories.printable(subject), repositories.picks(body)
            number, original = repositories.pull_request(subject, body), repositories.picked_from(body)
            commits.append(Commit(sha, shown, date, number, tuple(parents.split()), original, picks))
        return commits

    def changed_paths(self, commits: Sequence[Commit]) -> dict[str, list[str]]:
        """Of each commit, against its first parent."""
        self.obtain_trees([sha for commit in commits for sha in (commit.sha, *commit.parents[:1])])
        pairs = (" ".join([commit.sha, *commit.parents[:1]]) for commit in commits)
        listed = self._read("diff-tree", "-r", "-z", "--root", "--no-renames", "--name-only", "--stdin", stdin=pairs)
        changed: dict[str, list[str]] = {commit.sha: [] for commit in commits}
        paths: list[str] = []
        for item in filter(None, listed.split("\0")):
            if item in changed:
                paths = changed[item]
            else:
                paths.append(item)
        return changed

    def tree(self, commit: str) -> Tree:
        """Without submodules, and without a path that would lead out of a checkout."""
        self.obtain(commit)
        self.obtain_trees([commit])
        listed = self._read("ls-tree", "-r", "-z", "--full-tree", commit)
        return {
            path: Blob(sha, mode == "100755", mode == "120000")
            for mode, sha, path in re.findall(r"(\d+) blob (\w+)\t([^\0]+)\0", listed)
            if not {"", ".", "..", ".git"} & set(path.split("/"))
        }

    def contents(self, commit: str, files: Tree) -> dict[str, bytes]:
        """Of some files of a commit. Those that a partial clone of the user's lacks are left out."""
        wanted = list({blob.sha for blob in files.values()})
        self._fetch_objects(self._missing([commit]).intersection(wanted))
        listed = git(self._folder, self._task, "cat-file", "--batch", stdin="".join(f"{sha}\n" for sha in wanted))
        found, position = {}, 0
        for sha in wanted:
            end = listed.index(b"\n", position)
            size, position = listed[position:end].split()[-1], end + 1
            if size.isdigit():
                found[sha] = listed[position : position + int(size)]
                position += int(size) + 1
        return {path: found[blob.sha] for path, blob in files.items() if blob.sha in found}

    def touching(self, old: str, new: str, path: str, spans: Iterable[tuple[int, int]]) -> list[str]:
        """The commits on the first-parent line that changed these lines of a file, which are numbered as in `new`."""
        ranges = [f"-L{start},{end}:{path}" for start, end in spans]
        arguments = (*_LOG, "--first-parent", "--no-patch", "--format=%H", *ranges, new, f"^{old}")
        # Following lines takes each version of the file, which git fetches as it goes.
        remote = self._address if not self._clone and self._serves_parts else None
        with self._task.lock(self._lock):
            listed = git(self._folder, self._task, *arguments, remote=remote, variables={"GIT_NO_LAZY_FETCH": "0"})
        return re.findall(r"^[0-9a-f]{40,}$", listed.decode(errors="replace"), re.MULTILINE)


def _list_remote(
    name: str, address: str, folder: Path, task: Task, *arguments: str, variables: Mapping[str, str] | None = None
) -> str:
    """A host that is away is given up soon."""
    try:
        listed = git(
            folder, task, "ls-remote", *arguments, remote=address, seconds=_ANSWER_SECONDS, variables=variables
        )
    except GitError as error:
        raise GitError(f"{name} cannot be read ({error})") from None
    return listed.decode(errors="replace")


def _address(settings: Settings, name: str) -> str:
    if not repositories.is_owner_and_name(name):
        return name
    if settings.git_host_url == "off":
        raise GitError(f"BISECTOR_GIT_HOST_URL is off, so {name} is not fetched; pass a clone with --repository")
    return f"{settings.git_host_url.rstrip('/')}/{name}"


def _create(name: str, address: str, inside: Path, task: Task) -> Path:
    kind = _object_format(name, address, inside, task)
    git(inside, task, "init", "--quiet", "--bare", "--template=", f"--object-format={kind}", "new")
    return inside / "new"


@contextlib.contextmanager
def temporary(settings: Settings, name: str, task: Task) -> Iterator[Repository]:
    """Not in the cache, and removed afterwards."""
    address = _address(settings, name)
    with scratch(settings) as inside:
        folder = _create(name, address, inside, task)
        if name.startswith("/"):
            _borrow(Path(name), folder, task)
        yield Repository(name, address, folder, inside / "lock", task)


@contextlib.contextmanager
def opened(settings: Settings, name: str, task: Task) -> Iterator[Repository]:
    """Safe from eviction while it is held."""
    address = _address(settings, name)
    key = codec.digest("repository", address, "in its own object format")[:16]
    folder, lock = settings.folder(cache.REPOSITORIES) / key, settings.folder("locks") / f"fetch-{key}"
    with task.lock(cache.use_lock(settings, key), shared=True):
        with task.lock(lock):
            if not folder.exists():
                with scratch(settings) as inside:
                    _create(name, address, inside, task).rename(folder)
            # Only a git that was killed leaves these, since we hold the lock.
            for stale in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):
                stale.unlink()
            if name.startswith("/"):
                _borrow(Path(name), folder, task)
        folder.touch()
        yield Repository(name, address, folder, lock, task)


def _object_format(name: str, address: str, folder: Path, task: Task) -> str:
    """The repository's own, whatever git's default for new ones is. The length of any hash tells it."""
    listed = _list_remote(name, address, folder, task, "origin", "HEAD")
    return "sha256" if re.match(r"\w{64}\t", listed) else "sha1"


def _borrow(clone: Path, folder: Path, task: Task) -> None:
    try:
        found = git(clone, task, "rev-parse", "--path-format=absolute", "--git-common-dir")
    except GitError as error:
        raise GitError(f"{clone} cannot be read ({error})") from None
    own = Path(os.fsdecode(found).rstrip("\n"))
    if (own / "shallow").exists():
        raise GitError(f"{clone} is a shallow clone; run `git fetch --unshallow --tags` in it")
    write_whole(folder / "objects/info/alternates", f"{own / 'objects'}\n")

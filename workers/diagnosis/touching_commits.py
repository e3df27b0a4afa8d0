"""The upstream commits between two releases of torch that touch an operation, by their messages and their files."""

import re
from collections.abc import Sequence

from packaging.version import Version

from bisector.commits import Commit
from bisector.index import repositories, upstream
from bisector.traces.records import DifferingCall, Inquiry, TouchingCommits, short_name
from bisector.trial import Answer, Lookup, Recipe
from workers.commits.git import GitError
from workers.commits.repository import Repository, temporary
from workers.commits.tags import tags_of
from workers.diagnosis.bench import Bench

_MOST_COMMITS = 5
# A shorter name, such as `add`, is also a word that commits use for anything.
_LEAST_DISTINCT = 5
_RUNS_IT = re.compile(r"(aten|c10|tools/autograd|torch|third_party)/")
_OTHER_BACK_ENDS = re.compile(
    r"onnx|mps|vulkan|metal|quantiz|/testing/|_docs\.py|_dynamo|_inductor|/jit/|_refs|xpu", re.I
)
_BACKWARD = re.compile(r"backward|grad|deriv", re.I)


def _pattern(name: str) -> re.Pattern[str]:
    words = name.split("_")
    if len(name) < _LEAST_DISTINCT:
        return re.compile(rf"(?:[.`]|::){name}_?\b|\b{name}(?:_?\(|_backward|_kernel)", re.I)
    # As in sdpa.
    initials = f"|{''.join(word[0] for word in words)}" if len(words) >= 4 else ""
    return re.compile(rf"(?<![a-z])(?:{'[ _-]?'.join(words)}{initials})(?![a-z]{{1,3}}\b)", re.I)


def ranked(
    call: DifferingCall, commits: Sequence[Commit], paths: dict[str, list[str]], mentions: set[str]
) -> list[Commit]:
    """The likeliest first. `mentions` are the commits that have the name anywhere in their message."""
    pattern = _pattern(name := short_name(call.name))

    def score(commit: Commit) -> int:
        code = [path for path in paths[commit.sha] if _RUNS_IT.match(path) and not _OTHER_BACK_ENDS.search(path)]
        in_subject, in_path = pattern.search(commit.subject), any(map(pattern.search, code))
        is_mentioned = commit.sha in mentions and len(name) >= _LEAST_DISTINCT
        if not code or not (in_subject or in_path or is_mentioned):
            return 0
        same_pass = (call.pass_ == "backward") == bool(_BACKWARD.search(commit.subject))
        is_compiled = any(not path.endswith((".py", ".pyi")) for path in code)
        return 4 * bool(in_subject) + 2 * in_path + 2 * is_compiled + same_pass + 1

    return sorted(filter(score, commits), key=score, reverse=True)[:_MOST_COMMITS]


def _tag(repository: Repository, version: Version) -> str:
    if not (found := tags_of("torch", str(version), repository.tags, strict=True)):
        raise GitError(f"{repository.name} has no tag for torch {version.public}")
    return found[0]


def answer(bench: Bench, lookup: Lookup, inquiry: Inquiry, good: Recipe, bad: Recipe) -> Answer:
    call, spec = inquiry.call, bench.job.spec
    name = (spec.repository if spec.package == "torch" or spec.locks else None) or upstream.repository_of("torch")
    assert call and name
    with temporary(bench.tools.settings, name, bench.task) as repository:
        old, new = (_tag(repository, version) for version in sorted(Version(r.versions["torch"]) for r in (good, bad)))
        selection = repository.between_tags(old, new)
        commits = repository.commits(repository.hashes("--no-merges", *selection))
        # Where a shallow history begins, the files of a commit are not known, and its message has to do.
        paths = repository.changed_paths([commit for commit in commits if commit.parents])
        mentions = set(repository.hashes("-i", "-F", f"--grep={short_name(call.name)}", *selection))
        found = ranked(call, commits, {one.sha: paths.get(one.sha, ["aten/"]) for one in commits}, mentions)
        page = repository.page or f"{repositories.GITHUB}/{upstream.repository_of('torch')}"
    return Answer(lookup, touching_commits=TouchingCommits(tuple(found), page))

"""Ends that are given as git:REF, turned into commits and placed among the releases."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from packaging.requirements import Requirement
from packaging.version import Version

from bisector import releases
from bisector.commits import GIT, TWO_LOCKS, Commit, git_end, is_git_end, short
from bisector.index.client import PAGE_SECONDS
from bisector.job import Job
from bisector.releases import Release
from bisector.trial import Answer, Ends, Lookup, Recipe
from workers.commits import declarations, origins, tags, wheels
from workers.commits.git import GitError
from workers.commits.repository import Repository
from workers.commits.tools import Tools
from workers.commits.wheels import Wheel
from workers.execution.task import Task, UntestableError


@dataclass(frozen=True)
class _End:
    """A release with no tag has no commit."""

    typed: str
    commit: Commit | None
    date: datetime


def resolve(tools: Tools, job: Job, lookup: Lookup, task: Task) -> Answer:
    spec, latest = job.spec, releases.latest(job.releases)
    files = tools.index.files(spec.package, PAGE_SECONDS).get(Version(latest.version), ())
    built = [file.filename for file in files if file.package_type == "wheel"]
    # Before a large wheel is fetched only to learn the same.
    if (
        built
        and not any(name.endswith("-any.whl") for name in built)
        and (why := wheels.why_not_built(spec, spec.package))
    ):
        raise GitError(why)

    def latest_wheel() -> Wheel:
        return _wheel(tools, job, latest, task)

    with origins.repository_of(tools.settings, spec, spec.package, latest_wheel, task) as repository:
        tagged = {
            release.version: repository.tags[names[0]]
            for release in job.releases
            if (names := tags.tags_of(spec.package, release.version, repository.tags, strict=True))
        }
        bad = _end(job, spec.bad, repository, tagged)
        good = _end(job, spec.good, repository, tagged) if spec.good else None
        if good and good.commit and bad.commit and good.commit.sha == bad.commit.sha:
            raise GitError(
                f"{good.typed} and {bad.typed} are both commit {short(bad.commit.sha)}; give two that differ"
            )
        finds_fix = good is not None and _is_older(bad, good, repository)
        old, new = (bad, good) if good and finds_fix else (good, bad)
        notes: list[str] = []
        ends = {end.typed: _as_release(tools, job, end, repository, tagged, notes, task) for end in (old, new) if end}
        inside = _between(job, old, new, repository, tagged)
    ordered = (*([ends[old.typed]] if old else []), *inside, ends[new.typed])
    if len(ordered) < 2:
        raise GitError(f"no tagged release of {spec.package} comes before {bad.typed}; give --good")
    ids = ends[good.typed].version if good else None, ends[bad.typed].version
    return Answer(lookup, ends=Ends(*ids, finds_fix, ordered, tuple(notes)))


def _wheel(tools: Tools, job: Job, release: Release, task: Task) -> Wheel:
    pin = f"{job.spec.package}=={release.version}"
    return tools.wheel(Recipe(tools.recipes.python(job, release, task), (pin,)), job.spec.package, task)


def _end(job: Job, typed: str, repository: Repository, tagged: Mapping[str, str]) -> _End:
    if is_git_end(typed):
        sha = repository.resolve(typed.removeprefix(GIT))
        if sha is None:
            main = repository.main_branch
            hint = f"; its main branch is {GIT}{main[0]}" if main else ""
            raise GitError(
                f"{repository.name} has no branch, tag or commit {typed.removeprefix(GIT)}{hint}. {TWO_LOCKS}"
            )
    elif (sha := tagged.get(typed)) is None:
        uploaded = next(release.uploaded for release in job.releases if release.version == typed)
        return _End(typed, None, uploaded or datetime.min.replace(tzinfo=UTC))
    repository.obtain(sha)
    commit = repository.commits([sha])[0]
    return _End(typed, commit, datetime.fromisoformat(commit.date))


def _is_older(one: _End, other: _End, repository: Repository) -> bool:
    if one.commit and other.commit:
        if repository.is_ancestor(one.commit.sha, other.commit.sha):
            return True
        if repository.is_ancestor(other.commit.sha, one.commit.sha):
            return False
        if is_git_end(one.typed) != is_git_end(other.typed):
            release, commit = (other.commit, one.commit) if is_git_end(one.typed) else (one.commit, other.commit)
            if _branched_off_before(release, commit, repository):
                return release is one.commit
    return one.date < other.date


def _branched_off_before(release: Commit, commit: Commit, repository: Repository) -> bool:
    """Whether a release from a branch of its own, such as a patch release, comes before a commit of another branch.

    It is made of changes from the main branch. The tip of that has them all, and an earlier commit those of its day.
    """
    if repository.is_ancestor(commit.sha, release.sha) or (main := repository.main_branch) is None:
        return False
    repository.obtain(main[1])
    own = repository.hashes("--first-parent", release.sha, f"^{main[1]}")
    forks = repository.commits(own[:1])[0].parents[:1] if own else ()
    if not any(repository.is_ancestor(fork, commit.sha) for fork in forks):
        return False
    is_earlier = datetime.fromisoformat(release.date) <= datetime.fromisoformat(commit.date)
    return is_earlier or repository.is_ancestor(main[1], commit.sha)


def _last_release_before(job: Job, commit: Commit, repository: Repository, tagged: Mapping[str, str]) -> Release | None:
    contained = _released(job, repository.hashes(commit.sha), tagged)
    after = job.releases[job.releases.index(contained[-1]) + 1 :] if contained else job.releases
    later = [release for release in after if release.version in tagged]
    repository.obtain(*(tagged[release.version] for release in later))
    for release in reversed(later):
        if _branched_off_before(repository.commits([tagged[release.version]])[0], commit, repository):
            return release
    return contained[-1] if contained else None


def _released(job: Job, commits: Sequence[str], tagged: Mapping[str, str]) -> list[Release]:
    """The releases whose tags are among these commits."""
    among = set(commits)
    return [release for release in job.releases if tagged.get(release.version) in among]


def _between(job: Job, old: _End | None, new: _End, repository: Repository, tagged: Mapping[str, str]) -> list[Release]:
    """From the first release that has the old commit to the last that comes before the new commit."""
    low, high = old.typed if old else job.releases[0].version, new.typed
    if old and is_git_end(low):
        assert old.commit
        way = repository.hashes("--ancestry-path", new.commit.sha, f"^{old.commit.sha}") if new.commit else []
        if not (later := _released(job, way, tagged)):
            return []
        low = later[0].version
    if is_git_end(high):
        assert new.commit
        if not (last := _last_release_before(job, new.commit, repository, tagged)):
            return []
        high = last.version
    if Version(low) > Version(high):
        return []
    ends = [end for end in (old, new) if end]
    same = {end.typed for end in ends} | {
        v for v in tagged for end in ends if end.commit and tagged[v] == end.commit.sha
    }
    chosen = releases.between(job.releases, low if old else None, high, job.spec.pre)
    return [r for r in chosen if r.version not in same and (job.spec.pre or not Version(r.version).is_prerelease)]


def _as_release(
    tools: Tools, job: Job, end: _End, repository: Repository, tagged: Mapping[str, str], notes: list[str], task: Task
) -> Release:
    """A commit runs in the environment of the last release before it, as of its own day and with its own needs."""
    if not is_git_end(end.typed):
        return next(release for release in job.releases if release.version == end.typed)
    assert end.commit
    spec, sha = job.spec, end.commit.sha
    last = _last_release_before(job, end.commit, repository, tagged)
    earlier = job.releases[: job.releases.index(last) + 1] if last else []
    by_date = [release for release in job.releases if not release.uploaded or release.uploaded <= end.date]
    base = releases.latest(earlier or by_date or job.releases[:1])
    wheel = _wheel(tools, job, base, task)
    if wheel.is_compiled and (why := wheels.why_not_built(spec, spec.package)):
        raise GitError(why)
    layout = wheels.layout_near(wheel, repository, sha)
    release = Release(
        git_end(sha),
        end.date,
        max(base.cutoff, end.date + releases.GRACE) if base.cutoff else None,
        base=base.version,
        source=origins.source(spec, spec.package, repository, sha, layout),
    )
    notes.append(
        f"{end.typed} is commit {short(sha)} of {repository.name}. It runs in place of the files of {base.version}."
    )
    if end.typed.startswith(f"{GIT}HEAD"):
        notes.append(f"A git: end is always in the repository of {spec.package}. {TWO_LOCKS}")
    needs = [need for need in declarations.declared(layout, repository, sha) if need.name != spec.package]
    return _with_needs(tools, job, release, needs, notes, task)


def _with_needs(
    tools: Tools, job: Job, release: Release, needs: Sequence[Requirement], notes: list[str], task: Task
) -> Release:
    """Those of the commit's requirements that install beside the release which it stands in for."""

    def resolves(lines: Sequence[str]) -> bool:
        with contextlib.suppress(UntestableError):
            return bool(tools.recipes.python(job, replace(release, requires=tuple(lines)), task))
        return False

    lines = [str(need) for need in needs]
    if not resolves(lines):
        wanted, lines = lines, []
        for line in wanted:
            if resolves([*lines, line]):
                lines.append(line)
            else:
                notes.append(f"{release.version} asks for {line}, which does not install beside {release.base}.")
    return replace(release, requires=tuple(lines))

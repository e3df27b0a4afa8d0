"""The commits between two environments of a package, and the one environment that runs them all."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from bisector.commits import Commit, Layout, Source, Span, short
from bisector.job import Job
from bisector.trial import Answer, Lookup, Recipe
from workers.commits import declarations, downloads, layout, origins, wheels
from workers.commits.git import GitError
from workers.commits.repository import Repository
from workers.commits.tools import Tools
from workers.commits.wheels import Wheel
from workers.environments.solver import Terms, as_pins
from workers.execution.task import Task, UntestableError

_MOST_COMMITS = 20_000


def between(tools: Tools, job: Job, lookup: Lookup, task: Task) -> Answer:
    assert lookup.old and lookup.new
    wheel = tools.wheel(lookup.new, lookup.package, task)
    if wheel.is_compiled and (problem := wheels.why_not_built(job.spec, lookup.package)):
        return Answer(lookup, problem=problem, needs_build=True)
    with origins.repository_of(tools.settings, job.spec, lookup.package, lambda: wheel, task) as repository:
        old, new = _ends(tools, job, lookup, wheel, repository, task)
        task.activity = "listing commits"
        fork, line = _first_parents(repository, old.sha, new.sha)
        branch_fork, branch = _first_parents(repository, new.sha, old.sha) if fork != old.sha else ("", [])
        merged = repository.hashes("--ancestry-path", new.sha, f"^{old.sha}") if fork != old.sha else []
        changed = repository.changed_paths([*line, *branch])

        def relevant(commits: Sequence[Commit]) -> tuple[Commit, ...]:
            return tuple(commit for commit in commits if _may_change(new, changed[commit.sha]))

        kept, containing = relevant(line), set(merged)
        merge = next((commit.sha for commit in kept if commit.sha in containing), "")
        declaring = [commit.sha for commit in line if set(changed[commit.sha]) & set(new.layout.declarations)]
        held = _held(tools, lookup.old, lookup.new, new, repository, [fork, *declaring], task)
    span = Span(replace(new, sha=old.sha), fork, kept, branch_fork, relevant(branch), merge)
    return Answer(lookup, span=span, recipe=held)


def blame(tools: Tools, job: Job, lookup: Lookup, task: Task) -> Answer:
    """The commits that changed the lines of a patch, as the `line` of a span."""
    assert lookup.old and lookup.new
    wheel = tools.wheel(lookup.new, lookup.package, task)
    with origins.repository_of(tools.settings, job.spec, lookup.package, lambda: wheel, task) as repository:
        old, new = _ends(tools, job, lookup, wheel, repository, task)
        fork, line = _first_parents(repository, old.sha, new.sha)
        repository.obtain_trees([fork, *(commit.sha for commit in line)])
        tree, files = repository.tree(new.sha), layout.files_of(new.layout, repository, new.sha)
        touching: set[str] = set()
        for path, spans in _changed_lines(lookup.patch).items():
            origin, lines = layout.origin_of(path, new.layout, tree), files.get(path, b"").splitlines()
            # Lines are numbered as in the wheel.
            if not origin or not lines or (not lookup.new.sources and lines != wheel.files.get(path, b"").splitlines()):
                raise GitError(f"{path} of the release is not the file that commit {short(new.sha)} has")
            inside = [(min(max(start, 1), len(lines)), min(end, len(lines))) for start, end in spans]
            if not (found := repository.touching(fork, new.sha, origin, inside)):
                raise GitError(f"no commit on the way to {short(new.sha)} changes those lines of {path}")
            touching.update(found)
    return Answer(lookup, span=Span(new, fork, tuple(commit for commit in line if commit.sha in touching)))


def _changed_lines(patch: str) -> dict[str, list[tuple[int, int]]]:
    """By file, the lines that a unified diff adds; and where it only removes, the line on each side."""
    changed: dict[str, list[tuple[int, int]]] = {}
    for path, body in re.findall(r"^--- .*\n\+\+\+ b/(.*)\n((?:(?!--- .*\n\+\+\+ b/).*\n)*)", patch, re.MULTILINE):
        for start, hunk in re.findall(r"^@@ -\S+ \+(\d+).*\n((?:[^@].*\n)*)", body, re.MULTILINE):
            number = int(start)
            for run in re.findall(r" |[+-]+", "".join(line[:1] for line in hunk.split("\n")).replace("\\", "")):
                added = run.count("+")
                if run != " ":
                    changed.setdefault(path, []).append((number, number + added - 1) if added else (number - 1, number))
                number += 1 if run == " " else added
    return changed


def _ends(
    tools: Tools, job: Job, lookup: Lookup, wheel: Wheel, repository: Repository, task: Task
) -> tuple[Source, Source]:
    """The old and the new commit. The new one's layout also knows where the old one has the package."""
    assert lookup.old and lookup.new

    def commit_of(recipe: Recipe) -> tuple[str, Layout]:
        if own := recipe.source_of(lookup.package):
            return own.sha, own.layout
        return wheels.tagged(wheel if recipe is lookup.new else tools.wheel(recipe, lookup.package, task), repository)

    (old_sha, old), (new_sha, new) = commit_of(lookup.old), commit_of(lookup.new)
    if lookup.commits:
        old_sha, new_sha = lookup.commits
    repository.obtain(old_sha, new_sha)
    both = Layout(
        tuple(dict.fromkeys((*new.places, *old.places))),
        new.generated,
        tuple(dict.fromkeys((*new.declarations, *old.declarations))),
    )
    source = origins.source(job.spec, lookup.package, repository, new_sha, both)
    return replace(source, sha=old_sha), source


def _first_parents(repository: Repository, old: str, new: str) -> tuple[str, list[Commit]]:
    """The first parents of `new` that `old` lacks, oldest first, and the commit that they start from."""
    shas = repository.hashes("--first-parent", new, f"^{old}")
    if len(shas) > _MOST_COMMITS:
        raise GitError(f"there are {len(shas):,} of them, and the limit is {_MOST_COMMITS:,}")
    line = repository.commits(shas)
    if line and not line[0].parents:
        raise GitError(f"{short(old)} and {short(new)} of {repository.name} have no history in common")
    return line[0].parents[0] if line else new, line


def _may_change(source: Source, paths: Iterable[str]) -> bool:
    """A build may read any file."""
    return any(source.built or layout.may_hold_the_package(path, source.layout) for path in paths)


def _held(
    tools: Tools, old: Recipe, new: Recipe, source: Source, repository: Repository, commits: Sequence[str], task: Task
) -> Recipe:
    """The new pins, those that only the old environment has, and what only commits between them depend on."""
    held = replace(new, pins=as_pins(old.versions | new.versions))
    for line in _passing_needs(source, repository, commits, held):
        # Commits that need what cannot be had do not run, and the search steps round them.
        with contextlib.suppress(UntestableError):
            versions = {name: version.partition("+")[0] for name, version in held.versions.items()}
            cutoff = datetime.fromisoformat(new.cutoff) if new.cutoff else None
            terms = Terms(source.package, versions[source.package], (line,), held.python, cutoff, preferred=versions)
            solution = tools.environments.resolver.solver.solve(terms, task)
            added = solution.reached_from([line.partition(";")[0]], avoiding=versions) & solution.versions.keys()
            wider = replace(held, pins=as_pins(held.versions | {name: solution.versions[name] for name in added}))
            if not downloads.is_heavy(tools.settings, tools.index, wider):
                held = wider
    return held


def _passing_needs(source: Source, repository: Repository, commits: Sequence[str], held: Recipe) -> Iterator[str]:
    repository.obtain_files(commits, source.layout.declarations)
    seen = set(held.versions)
    for commit in commits:
        for need in declarations.declared(source.layout, repository, commit):
            if need.name not in seen:
                seen.add(need.name)
                yield f"{need.name}; {need.marker}" if need.marker else need.name

"""The stage that finds the lines at fault: within the commit if one was run, and else between the two releases."""

from collections.abc import Iterator
from dataclasses import replace

from bisector import tuning
from bisector.context import Context, Done, Need
from bisector.explain.asking import best_so_far
from bisector.explain.cause import Cause, CommitNote, Note, Suspect, culprit_of
from bisector.explain.commits import by_blame, with_its_pick
from bisector.explain.oracle import Oracle
from bisector.explain.patches import narrower_patches, remains_without_the_patch
from bisector.verdict import Culprit


def find_lines(context: Context) -> Need[Cause] | Done[Cause]:
    cause = context.get(Cause)
    if not context.spec.explain or (found := cause.to_narrow()) is None:
        return Done(cause)
    if commit_oracle := cause.commits.oracle:
        return best_so_far(context, cause, _within_the_commit(cause, commit_oracle, *found))
    return best_so_far(context, cause, _between_the_releases(cause, found[0]))


def _within_the_commit(cause: Cause, commit_oracle: Oracle, suspect: Suspect, whole: Culprit) -> Iterator[Cause]:
    culprit = whole
    for culprit in narrower_patches(
        commit_oracle, replace(suspect, old=commit_oracle.old, new=commit_oracle.new), whole
    ):
        yield replace(cause, culprit=culprit)
    if not culprit.confirmed:
        return
    if (commit := culprit.commit) and commit.picks and len(commit.suspects) == 1:
        culprit = replace(culprit, commit=with_its_pick(cause.oracle, suspect, commit, culprit.patch))
        yield replace(cause, culprit=culprit)
    if remains_without_the_patch(cause.oracle, suspect, culprit):
        yield from _with_later_commits(cause, suspect, culprit)


def _with_later_commits(cause: Cause, suspect: Suspect, first: Culprit) -> Iterator[Cause]:
    """The search finds the first commit with the change. A later one may bring it as well, and hides behind that."""
    commits = replace(cause.commits, notes=(*cause.commits.notes, Note(CommitNote.NOT_THE_WHOLE_CAUSE)))
    yield replace(cause, culprit=replace(first, partial=True), commits=commits)
    for found in narrower_patches(cause.oracle, suspect, culprit_of(cause.oracle, suspect)):
        if len(found.confirmed) == 2 and set(found.files) >= set(first.files):
            whole = replace(first, files=found.files, patch=found.patch, confirmed=found.confirmed)
            yield Cause(cause.oracle, suspect, whole, files_of_the_first_commit=first.files)


def _between_the_releases(cause: Cause, likeliest: Suspect) -> Iterator[Cause]:
    oracle, commits = cause.oracle, cause.commits
    # Where packages cannot be installed apart, only their lines can tell which is at fault.
    for name in (likeliest.package, *likeliest.inseparable[: tuning.MOST_INSEPARABLE]):
        suspect = replace(likeliest, package=name)
        culprit = whole = culprit_of(oracle, suspect)
        for culprit in narrower_patches(oracle, suspect, whole):
            if name == likeliest.package or culprit.files:
                yield Cause(oracle, suspect, culprit, commits)
        if culprit.confirmed and commits.may_blame:
            blamed = by_blame(oracle, suspect, culprit.patch)
            notes = (*commits.notes, *blamed.notes)
            yield Cause(oracle, suspect, replace(culprit, commit=blamed.commit), replace(commits, notes=notes))
        if culprit.files:
            return

"""The stage that finds the commit at fault, between the culprit's last good release and its first bad one."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from bisector import tuning
from bisector.commits import CulpritCommit, Pick, Span, git_end, is_git_end
from bisector.context import Context, Done, Need
from bisector.explain.asking import BudgetError, best_so_far
from bisector.explain.cause import Cause, CommitNote, CommitResult, Note, Suspect, version_of
from bisector.explain.commit_search import CommitSearch, culprit_commit
from bisector.explain.oracle import Oracle
from bisector.index import repositories
from bisector.trial import Answer, Lookup, Recipe
from bisector.verdict import Culprit


def find_commit(context: Context) -> Need[Cause] | Done[Cause]:
    spec, cause = context.spec, context.get(Cause)
    found = cause.to_narrow()
    # With a `git:` end, the commit is the answer itself.
    if found is None or not spec.commit_runs or not (spec.explain or spec.has_git_end):
        return Done(cause)
    return best_so_far(context, cause, _with_commit(cause.oracle, *found))


def _with_commit(oracle: Oracle, suspect: Suspect, culprit: Culprit) -> Iterator[Cause]:
    result = replace(_which_commit(oracle.spending("commit"), suspect), suspect=suspect)
    culprit = replace(culprit, commit=result.commit)
    if result.oracle and result.commit:
        # Two commits in one environment show that it is this package, whatever moved with it.
        suspect = replace(suspect, is_shown=True, inseparable=(), note=suspect.note if suspect.is_shown else None)
        # A change that no release has yet goes by its commit.
        if is_git_end(culprit.first):
            before, first = (version_of(recipe, culprit.package) for recipe in (result.oracle.old, result.oracle.new))
            culprit = replace(culprit, before=before, first=first, suspects=tuple(map(git_end, result.commit.suspects)))
    yield Cause(oracle, suspect, culprit, result)


def _commits_of(oracle: Oracle, suspect: Suspect, between: tuple[str, ...] = ()) -> Answer:
    return oracle.answer(Lookup("commits", suspect.package, suspect.old, suspect.new, commits=between))


def _which_commit(oracle: Oracle, suspect: Suspect) -> CommitResult:
    answer = _commits_of(oracle, suspect)
    if not (span := answer.span) or not (recipe := answer.recipe):
        return CommitResult(notes=(Note(CommitNote.NOT_RUN, problem=answer.problem),), may_blame=answer.needs_build)
    try:
        found = CommitSearch(oracle, suspect, span, recipe).between_releases()
    except BudgetError:
        return CommitResult(notes=(Note(CommitNote.OUT_OF_RUNS),), may_blame=True)
    for _ in range(tuning.MOST_NESTED_MERGES):
        merge = next((commit for commit in span.line if _names(found) == commit.sha), None)
        # A merge with a number is a pull request, which is the answer. Another may bring a whole branch.
        if merge is None or len(merge.parents) != 2 or merge.pull_request:
            break
        branch = _commits_of(oracle, suspect, merge.parents).span
        if not branch or not _names(inside := _in_a_branch(oracle, suspect, branch, recipe)):
            break
        found, span = replace(inside, notes=(Note(CommitNote.CAME_WITH_A_MERGE, merge.sha),)), branch
    is_squashed = found.commit and found.commit.picks and _names(found)
    return _in_a_squash(oracle, suspect, found, span, recipe) if is_squashed else found


def _names(result: CommitResult) -> str | None:
    """The hash, if there is just one."""
    return result.commit.sha if result.commit and len(result.commit.suspects) == 1 else None


def _in_a_branch(oracle: Oracle, suspect: Suspect, branch: Span, recipe: Recipe) -> CommitResult:
    with contextlib.suppress(BudgetError):
        return CommitSearch(oracle, suspect, branch, recipe).in_a_branch()
    return CommitResult()


def _picks_of(oracle: Oracle, suspect: Suspect, sha: str, patch: str = "") -> tuple[Pick, ...] | None:
    return oracle.answer(Lookup("picks", suspect.package, new=suspect.new, commits=(sha,), patch=patch)).picks


def _in_a_squash(oracle: Oracle, suspect: Suspect, found: CommitResult, span: Span, recipe: Recipe) -> CommitResult:
    """A patch release may be one commit that lists several changes. Those are searched where they were first made."""
    commit = found.commit
    assert commit
    picks = _picks_of(oracle, suspect, commit.sha)
    if picks is not None and len(picks) < 2:
        own = next(each for each in span.line if each.sha == commit.sha)
        return replace(found, commit=culprit_commit(span, [replace(own, picks=())], commit.evidence))
    originals = [pick for pick in picks or () if pick.parent]
    main = _commits_of(oracle, suspect, (originals[0].parent, originals[-1].sha)) if originals else None
    if main and main.span:
        inside = _in_a_branch(oracle, suspect, main.span, main.recipe or recipe)
        if _names(inside) in [pick.sha for pick in originals]:
            return replace(inside, notes=(Note(CommitNote.CAME_WITH_A_SQUASH, commit.sha),))
    return replace(found, commit=replace(commit, picks=picks or commit.picks))


def with_its_pick(oracle: Oracle, suspect: Suspect, commit: CulpritCommit, patch: str) -> CulpritCommit:
    """Where the changes of a squashed commit could not be run apart: the one that made the lines at fault."""
    picks = _picks_of(oracle, suspect, commit.sha, patch)
    if not picks or len(picks) > 1:
        return commit
    number, page = picks[0].pull_request, commit.url.removesuffix(f"/commit/{commit.sha}")
    url = repositories.pull_request_url(page, number)
    return replace(commit, picks=picks, pull_request=number, pull_request_url=url, picked_from=picks[0].sha)


def by_blame(oracle: Oracle, suspect: Suspect, patch: str) -> CommitResult:
    """Where commits could not be run: the ones that last changed the lines at fault."""
    answer = oracle.answer(Lookup("blame", suspect.package, suspect.old, suspect.new, patch=patch))
    if not answer.span or not answer.span.line:
        return CommitResult(notes=(Note(CommitNote.NOT_BLAMED, problem=answer.problem),))
    return CommitResult(culprit_commit(answer.span, answer.span.line, "blame"))

"""Searching a span of commits. They all run in one environment, each in place of the package's installed files.

The old release need not be an ancestor of the new one: a patch release is made on a branch of its own. So the search
follows the new release's line from the fork, which is the last commit that both releases have.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from bisector.commits import Commit, CulpritCommit, Evidence, Span
from bisector.context import Need
from bisector.explain.asking import BudgetError, looking_ahead
from bisector.explain.cause import CommitNote, CommitResult, Note, Suspect
from bisector.explain.oracle import Oracle
from bisector.index import repositories
from bisector.search.boundary import Boundary, large_steps
from bisector.search.ranges import Candidate, Range, commit_range
from bisector.search.search import Search
from bisector.trial import Behaviour, Recipe

# Stands for the old release itself, where the fork does not run.
_OLD_RELEASE = "release"


@dataclass(frozen=True)
class _Stretch:
    """The change is in one of `suspects`, which come after `before`."""

    before: str
    suspects: Sequence[str]
    notes: tuple[Note, ...] = ()


def culprit_commit(span: Span, suspects: Sequence[Commit], evidence: Evidence) -> CulpritCommit:
    last, page = suspects[-1], span.source.page
    number = None if last.picks else last.pull_request
    return CulpritCommit(
        last.sha,
        last.subject,
        last.date,
        number,
        url=repositories.commit_url(page, last.sha),
        suspects=tuple(commit.sha for commit in suspects),
        evidence=evidence,
        pull_request_url=repositories.pull_request_url(page, number),
        picked_from=last.picked_from,
        picks=last.picks,
    )


def _no_commit(*notes: Note) -> CommitResult:
    return CommitResult(notes=notes)


@dataclass(frozen=True)
class CommitSearch:
    oracle: Oracle
    suspect: Suspect
    span: Span
    # The environment that every commit runs in.
    recipe: Recipe

    @property
    def _line(self) -> list[str]:
        return [self.span.fork, *(commit.sha for commit in self.span.line)]

    def _recipe_of(self, sha: str) -> Recipe:
        return self.recipe.running(replace(self.span.source, sha=sha))

    def _side(self, sha: str, expected: Behaviour) -> Behaviour | None:
        """A surprise is confirmed before anything is made of it."""
        side = partial(self.oracle.side, self._recipe_of(sha), symptom_only=True)
        return expected if side() == expected else side(confirm=True)

    def _side_of_the_last(self) -> Behaviour | None:
        return looking_ahead(partial(self._side, self._line[-1], "new"), partial(self._side, self.span.fork, "old"))

    def _range(self, shas: Sequence[str]) -> Range:
        return commit_range(
            self.span.source, shas, self.oracle.trial(self.recipe), finds_fix=self.oracle.spec.finds_fix
        )

    def between_releases(self) -> CommitResult:
        span, last = self.span, self._side_of_the_last()
        if last == "old":
            return _no_commit(Note(CommitNote.NEW_SOURCE_LACKS_IT))
        if last is None:
            runs = self.oracle.runs_of(self._recipe_of(self._line[-1]))
            return CommitResult(notes=(Note(CommitNote.NEW_SOURCE_UNUSABLE, runs=runs),), may_blame=True)
        fork, whole = self._side(span.fork, "old") if span.line else "new", self._range(self._line)
        if fork == "old":
            return self._search(whole)
        if fork is None:
            release = Candidate(_OLD_RELEASE, self.oracle.trial(self.suspect.old))
            return self._search(replace(whole, candidates=[release, *whole.candidates]))
        if not span.branch or self._side(span.source.sha, "old") != "old":
            return _no_commit(Note(CommitNote.OLD_SOURCE_DIFFERS))
        return self._with_a_fix_on_the_old_branch()

    def in_a_branch(self) -> CommitResult:
        """With no commit unless the branch brings the change by itself."""
        brings_it = self._side_of_the_last() == "new" and self._side(self.span.fork, "old") == "old"
        return self._search(self._range(self._line)) if brings_it else CommitResult()

    def _with_a_fix_on_the_old_branch(self) -> CommitResult:
        """The fork is already like the new release, so the old one owes its behaviour to a commit of its own branch."""
        span, at_the_fork = self.span, Note(CommitNote.ALREADY_AT_THE_FORK, self.span.fork)
        if span.merge and self._side(span.merge, "old") == "old":
            return self._search_from(span.merge)
        if self._side(span.branch_fork, "new") != "new":
            return _no_commit(at_the_fork)
        try:
            stretch = _stretch(self.oracle, self._range([*(c.sha for c in reversed(span.branch)), span.branch_fork]))
        except BudgetError:
            stretch = None
        if stretch is None or len(stretch.suspects) > 1:
            return _no_commit(at_the_fork, Note(CommitNote.MADE_ON_THE_OLD_BRANCH))
        fix = next(commit for commit in span.branch if commit.sha == stretch.before)
        # The main line may have had the same change, and lost it again.
        for commit in span.line:
            if _is_the_same_change(commit, fix) and self._side(commit.sha, "old") == "old":
                return self._search_from(commit.sha)
        return _no_commit(at_the_fork, Note(CommitNote.FIXED_ON_THE_OLD_BRANCH, fix.sha, fix.subject))

    def _search_from(self, sha: str) -> CommitResult:
        return self._search(self._range(self._line[self._line.index(sha) :]))

    def _search(self, searched: Range) -> CommitResult:
        stretch = _stretch(self.oracle, searched)
        if stretch is None:
            return _no_commit(Note(CommitNote.NO_ONE_STEP))
        suspects, notes = [commit for commit in self.span.line if commit.sha in stretch.suspects], stretch.notes
        if not suspects:
            return _no_commit(Note(CommitNote.BEFORE_THE_FORK, self.span.fork))
        if stretch.before == _OLD_RELEASE:
            notes = (*notes, Note(CommitNote.MAY_BE_OLDER))
            # One commit with nothing known before it is no name.
            if len(suspects) == 1:
                return _no_commit(Note(CommitNote.THERE_BY, suspects[0].sha), *notes)
        narrow = self.oracle.within(searched, stretch.before, stretch.suspects[-1])
        return CommitResult(culprit_commit(self.span, suspects, "run"), narrow, notes)


def _is_the_same_change(one: Commit, other: Commit) -> bool:
    return one.subject == other.subject or bool(other.pull_request and one.pull_request == other.pull_request)


def _stretch(oracle: Oracle, searched: Range) -> _Stretch | None:
    """Where the behaviour of the old release gives way to that of the new one."""
    result = oracle.search(searched, other_symptoms=True)
    if result is None:
        return None
    found = result.record
    # Commits break things and mend them again. The change that was released is the last that is just like it.
    for boundary in reversed(found.own_boundaries):
        if _is_just_like_the_releases(oracle, boundary) and not found.whole.changed_back(
            searched.ids.index(boundary.first)
        ):
            return _at(boundary)
    if not isinstance(result, Need):
        return None if found.is_drift or found.unexplained else _of_all_steps(found)
    try:
        oracle.ask_for(result.requests)
    except BudgetError:
        if found.own_boundaries or (window := found.whole.narrowest_likely()) is None:
            raise
        boundary = Boundary(found.whole, window)
        return _Stretch(boundary.before, boundary.suspects, (Note(CommitNote.OUT_OF_RUNS_IN_A_RANGE),))
    return None


def _is_just_like_the_releases(oracle: Oracle, boundary: Boundary) -> bool:
    def side(index: int) -> Behaviour | None:
        recipe = boundary.belief.range.candidates[index].trial.recipe
        return oracle.side(recipe, confirm=True, symptom_only=True) if recipe else None

    before, first = partial(side, boundary.window.before), partial(side, boundary.window.first)
    return looking_ahead(before, first) == "old" and first() == "new"


def _of_all_steps(found: Search) -> _Stretch | None:
    """No one step makes the whole difference, so every large one is a suspect."""
    steps = large_steps(found.own_boundaries)
    if len(steps) <= 1:
        return _at(steps[0]) if steps else None
    suspects = [sha for step in steps for sha in step.suspects]
    return _Stretch(steps[0].before, suspects, (Note(CommitNote.SEVERAL_STEPS, count=len(steps)),))


def _at(boundary: Boundary) -> _Stretch:
    *untestable, _ = boundary.suspects
    notes = [Note(CommitNote.OTHERS_UNTESTABLE, runs=boundary.belief.history.exact[sha]) for sha in untestable[-1:]]
    return _Stretch(boundary.before, boundary.suspects, tuple(notes))

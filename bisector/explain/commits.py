"""Which commit is at fault: the search for a release, over the commits between the culprit's two releases."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.candidates.commits import commit_range
from bisector.candidates.ranges import Candidate, Range
from bisector.commits import Commit, CulpritCommit, Evidence, Span, short
from bisector.explain.crossings import Suspect, version_of
from bisector.explain.oracle import BudgetError, Oracle
from bisector.index import repositories
from bisector.search.findings import why_untestable
from bisector.search.inquiry import CHANGED_BACK, Boundary, Inquiry, is_slight
from bisector.trial import Answer, Behaviour, Lookup, Recipe

# Stands for the old release itself where the commit that it was made from does not run.
_RELEASE = "release"
_MOST_NESTED_MERGES = 3


@dataclass(frozen=True)
class Located:
    """`remark` says why it is a range, or why there is no commit. `may_blame` means that blame could still find it.

    `oracle` compares with the two commits that border the change, and has their environments.
    """

    commit: CulpritCommit | None = None
    oracle: Oracle | None = None
    remark: str = ""
    may_blame: bool = False


@dataclass(frozen=True)
class _Stretch:
    """The change is in one of `suspects`, which come after `before`."""

    before: str
    suspects: Sequence[str]
    remark: str = ""


def span_of(oracle: Oracle, suspect: Suspect, commits: tuple[str, ...] = ()) -> Answer:
    return oracle.answer(Lookup("commits", suspect.package, suspect.old, suspect.new, commits=commits))


def not_run(answer: Answer) -> str:
    return f"Commits were not run: {answer.problem}."


def which_commit(oracle: Oracle, suspect: Suspect) -> Located:
    oracle, answer = oracle.spending("commit"), span_of(oracle, suspect)
    if not answer.span or not answer.recipe:
        return Located(remark=not_run(answer), may_blame=answer.needs_build)
    try:
        found = _Search(oracle, suspect, answer.span, answer.recipe).locate()
    except BudgetError:
        return Located(remark=f"The commits were not searched to the end: {_out_of_runs(oracle)}.", may_blame=True)
    span = answer.span
    for _ in range(_MOST_NESTED_MERGES):
        # A merge with a number is a pull request, which is the answer. Another may bring a whole branch.
        merge = next((c for c in span.line if found.commit and found.commit.suspects == (c.sha,)), None)
        if merge is None or len(merge.parents) != 2 or merge.pull_request:
            break
        inner = span_of(oracle, suspect, merge.parents)
        try:
            inside = inner.span and _Search(oracle, suspect, inner.span, answer.recipe).locate_in_merge()
        except BudgetError:
            break
        if not inner.span or not inside or not inside.commit or len(inside.commit.suspects) > 1:
            break
        found, span = replace(inside, remark=f"It came with the merge {short(merge.sha)}."), inner.span
    return _unsquashed(oracle, suspect, found, span, answer.recipe)


def _unsquashed(oracle: Oracle, suspect: Suspect, found: Located, span: Span, held: Recipe) -> Located:
    """A patch release may be one commit that lists its changes. Those are searched where they were first made."""
    commit = found.commit
    if commit is None or not commit.picks or len(commit.suspects) > 1:
        return found
    picks = oracle.answer(Lookup("picks", suspect.package, new=suspect.new, commits=(commit.sha,))).picks
    if picks is not None and len(picks) < 2:
        own = next(each for each in span.line if each.sha == commit.sha)
        return replace(found, commit=_described(span, [replace(own, picks=())], commit.evidence))
    originals = [pick for pick in picks or () if pick.parent]
    inner = span_of(oracle, suspect, (originals[0].parent, originals[-1].sha)) if originals else None
    with contextlib.suppress(BudgetError):
        inside = inner and inner.span and _Search(oracle, suspect, inner.span, inner.recipe or held).locate_in_merge()
        if inside and inside.commit and inside.commit.suspects in [(pick.sha,) for pick in originals]:
            return replace(inside, remark=f"It came with {short(commit.sha)}, which squashes it with other changes.")
    return replace(found, commit=replace(commit, picks=picks or commit.picks))


def with_its_pick(oracle: Oracle, suspect: Suspect, commit: CulpritCommit, patch: str) -> CulpritCommit:
    """Where the changes of a squashed commit could not be run apart, the one that made the lines at fault."""
    picks = oracle.answer(Lookup("picks", suspect.package, new=suspect.new, commits=(commit.sha,), patch=patch)).picks
    if not picks or len(picks) > 1:
        return commit
    number, page = picks[0].pull_request, commit.url.removesuffix(f"/commit/{commit.sha}")
    url = repositories.pull_request_url(page, number)
    return replace(commit, picks=picks, pull_request=number, pull_request_url=url, picked_from=picks[0].sha)


def blamed(oracle: Oracle, suspect: Suspect, patch: str) -> Located:
    answer = oracle.answer(Lookup("blame", suspect.package, suspect.old, suspect.new, patch=patch))
    if not answer.span or not answer.span.line:
        return Located(remark=f"The commit of these lines was not looked up: {answer.problem or 'none changes them'}.")
    return Located(_described(answer.span, answer.span.line, "blame"))


def _described(span: Span, suspects: Sequence[Commit], evidence: Evidence) -> CulpritCommit:
    last, page = suspects[-1], span.source.page
    number = None if last.picks else last.pull_request
    return CulpritCommit(
        last.sha,
        last.subject,
        last.date,
        number,
        repositories.commit_url(page, last.sha),
        tuple(commit.sha for commit in suspects),
        evidence,
        repositories.pull_request_url(page, number),
        last.picked_from,
        last.picks,
    )


def _out_of_runs(oracle: Oracle) -> str:
    return f"the budget of {oracle.spec.commit_runs} runs ended; --commit-runs raises it"


@dataclass(frozen=True)
class _Search:
    oracle: Oracle
    suspect: Suspect
    span: Span
    held: Recipe

    def _named(self, recipe: Recipe) -> str:
        return f"{self.suspect.package} {version_of(recipe, self.suspect.package)}"

    def _side(self, sha: str, expected: Behaviour) -> Behaviour | None:
        """A surprise is confirmed before anything is made of it."""
        recipe = self.held.running(replace(self.span.source, sha=sha))
        side = self.oracle.side(recipe, whole_profile=False)
        return side if side == expected else self.oracle.side(recipe, confirm=True, whole_profile=False)

    def _range(self, shas: Sequence[str]) -> Range:
        trial = self.oracle.trial(self.held)
        return commit_range(self.span.source, shas, trial, finds_fix=self.oracle.spec.finds_fix)

    def locate(self) -> Located:
        span, old, new = self.span, self._named(self.suspect.old), self._named(self.suspect.new)
        shas = [span.fork, *(commit.sha for commit in span.line)]
        last = self._side(shas[-1], "new")
        if last == "old":
            return Located(
                remark=f"No commit is named: {new} shows the change and its source in the repository does not. "
                "The cause may be in how it was built or packaged."
            )
        if last is None:
            why = self.oracle.why_unusable(self.held.running(replace(span.source, sha=shas[-1])))
            return Located(remark=f"The commits could not be searched: the source of {new} {why}.", may_blame=True)
        first = self._side(span.fork, "old") if span.line else "new"
        if first == "old":
            return self._in_line(self._range(shas))
        if first is None:
            whole = self._range(shas)
            release = Candidate(_RELEASE, self.oracle.trial(self.suspect.old))
            return self._in_line(replace(whole, candidates=[release, *whole.candidates]))
        if not span.branch or self._side(span.source.sha, "old") != "old":
            return Located(
                remark=f"No commit is named: beside the dependencies of {new}, the source of {old} does not behave as "
                "that release does. The cause may be in a dependency, or in how it was built or packaged."
            )
        return self._after_a_side_branch(shas)

    def locate_in_merge(self) -> Located | None:
        """None unless the merged branch brings the change by itself."""
        shas = [self.span.fork, *(commit.sha for commit in self.span.line)]
        if self._side(shas[-1], "new") == "new" and self._side(shas[0], "old") == "old":
            return self._in_line(self._range(shas))
        return None

    def _after_a_side_branch(self, shas: list[str]) -> Located:
        """The fork point is already like the new release, so the old one has a change from a branch of its own."""
        span, old, new = self.span, self._named(self.suspect.old), self._named(self.suspect.new)
        if span.merge and self._side(span.merge, "old") == "old":
            return self._in_line(self._range(shas[shas.index(span.merge) :]))
        remark = f"No commit is named: {new} behaves like {short(span.fork)}, where its line and that of {old} part."
        backwards = [*(commit.sha for commit in reversed(span.branch)), span.branch_fork]
        if self._side(span.branch_fork, "new") != "new":
            return Located(remark=remark)
        try:
            stretch = _stretch(self.oracle, self._range(backwards))
        except BudgetError:
            stretch = None
        if stretch is None or len(stretch.suspects) > 1:
            return Located(remark=f"{remark} The difference was made on the branch of {old}.")
        fix = next(commit for commit in span.branch if commit.sha == stretch.before)
        # The main line may have had the same change, and lost it again.
        for twin in span.line:
            is_twin = twin.subject == fix.subject or (fix.pull_request and twin.pull_request == fix.pull_request)
            if is_twin and self._side(twin.sha, "old") == "old":
                return self._in_line(self._range(shas[shas.index(twin.sha) :]))
        return Located(remark=f'{remark} {old} has commit {short(fix.sha)}, "{fix.subject}", which {new} lacks.')

    def _in_line(self, searched: Range) -> Located:
        stretch = _stretch(self.oracle, searched)
        if stretch is None:
            return Located(remark="No commit is named: the change comes in many small steps, or the runs disagree.")
        commits = {commit.sha: commit for commit in self.span.line}
        if not (suspects := [commits[sha] for sha in stretch.suspects if sha in commits]):
            return Located(remark=f"No commit is named: the change comes before {short(self.span.fork)}.")
        remark = stretch.remark
        if stretch.before == _RELEASE:
            remark += f" No earlier commit runs like {self._named(self.suspect.old)}, so it may be older still."
            # One commit with nothing known before it is no name.
            if len(suspects) == 1:
                return Located(remark=f"No commit is named: the change is there by {short(suspects[0].sha)}.{remark}")
        narrow = self.oracle.within(searched, stretch.before, stretch.suspects[-1])
        return Located(_described(self.span, suspects, "run"), narrow, remark.strip())


def _stretch(oracle: Oracle, searched: Range) -> _Stretch | None:
    """Where the behaviour of the old release gives way to that of the new one."""
    inquiry = oracle.inquire(searched)
    whole = inquiry.whole
    recipes = {candidate.id: candidate.trial.recipe for candidate in searched.candidates}

    def is_like(sha: str, side: Behaviour) -> bool:
        recipe = recipes[sha]
        return recipe is not None and oracle.side(recipe, confirm=True, whole_profile=False) == side

    own = [b for b in inquiry.boundaries if b.judge.symptom == whole.judge.symptom]
    # Commits break things and mend them again. The change that was released is the last that is just like it.
    for boundary in sorted(own, key=lambda b: searched.ids.index(b.first), reverse=True):
        if is_like(boundary.before, "old") and is_like(boundary.first, "new") and not _is_undone(inquiry, boundary):
            return _at(boundary)
    if inquiry.need:
        try:
            oracle.meet(inquiry)
        except BudgetError:
            window = whole.credible(max(whole.wanted, (1 + oracle.spec.confidence) / 2))
            if own or window.first - window.before in (1, whole.last):
                raise
            suspects = searched.ids[window.before + 1 : window.first + 1]
            return _Stretch(searched.ids[window.before], suspects, f"Before that was narrowed, {_out_of_runs(oracle)}.")
    if inquiry.need or inquiry.is_drift or inquiry.unexplained:
        return None
    steps = [b for b in own if not any(is_slight(b.values, other.jump, 0.5) for other in own)]
    if len(steps) <= 1:
        return _at(steps[0]) if steps else None
    steps.sort(key=lambda b: searched.ids.index(b.first))
    suspects = [sha for step in steps for sha in _at(step).suspects]
    return _Stretch(steps[0].before, suspects, f"It comes in {len(steps)} steps, and each changes the result.")


def _is_undone(inquiry: Inquiry, boundary: Boundary) -> bool:
    """Whether a later commit was seen to have the old behaviour again."""
    whole = inquiry.whole
    place = whole.ids.index(boundary.first)
    return any(index > place and odds < CHANGED_BACK for index, odds in whole.odds.items())


def _at(boundary: Boundary) -> _Stretch:
    belief, window = boundary.belief, boundary.window
    suspects = belief.ids[window.before + 1 : window.first + 1]
    if len(suspects) == 1:
        return _Stretch(boundary.before, suspects)
    why = why_untestable(belief.history.full[suspects[-2]], boundary.judge.metric)
    return _Stretch(boundary.before, suspects, f"All but the last cannot be tested ({why}).")

"""explain(...): the best explanation so far, and the next thing to run for a better one. As pure as the search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bisector.candidates.releases import release_range
from bisector.commits import git_end, is_git_end, short
from bisector.explain.commits import Located, blamed, not_run, span_of, which_commit, with_its_pick
from bisector.explain.crossings import PYTHON, Suspect, version_of
from bisector.explain.lines import outlasts_its_patch, which_lines
from bisector.explain.oracle import BudgetError, NeedError, Oracle
from bisector.explain.packages import culprit_of, own_releases, which_package
from bisector.explain.pins import which_pin
from bisector.explain.since import since
from bisector.judges.judge import Judge
from bisector.releases import Release
from bisector.search.belief import Belief
from bisector.search.findings import leading
from bisector.search.history import History
from bisector.search.inquiry import inquire
from bisector.search.planner import compare_ends
from bisector.spec import Spec
from bisector.trial import Answer, Lookup, Observation, Purpose, Trial
from bisector.verdict import Culprit, Explanation, Verdict

_MOST_INSEPARABLE = 3
_RECHECK_RUNS = 10
_WAYS = {
    "applied": "applying the patch to {old} brings the new behaviour",
    "reverted": "reverting the patch in {new} removes the new behaviour",
}


def explain(
    spec: Spec,
    releases: Sequence[Release],
    verdict: Verdict,
    observations: Sequence[Observation],
    answers: Sequence[Answer],
) -> tuple[Explanation, Trial | Lookup | None]:
    history = History(spec, release_range(spec, releases), observations)
    searched, judge = compare_ends(history)
    if not isinstance(judge, Judge):
        return Explanation(None, "The stored runs do not show the symptom any more; run it again for the lines."), None
    inquiry = inquire(Belief(history, searched, judge), 1, (), may_run=False)
    if inquiry.is_drift:
        return Explanation(None, ""), None
    # Two findings may have one release, and it is the leading one that is explained.
    found = filter(None, [leading(inquiry), *inquiry.boundaries])
    belief = next((one.belief for one in found if one.first == verdict.first), inquiry.whole)
    assert verdict.before and verdict.first
    boundary = (belief.range.good, belief.range.bad) if spec.locks else (verdict.before, verdict.first)
    budgets: dict[Purpose, int] = {
        "explain": spec.explain_runs + verdict.mixture_runs,
        "commit": spec.commit_runs,
        "recheck": _RECHECK_RUNS,
    }
    oracle = Oracle(history, belief.judge, belief.range, boundary, observations, answers, budgets)
    best = Explanation(None, "The package at fault is not known.")
    try:
        for best in _steps(oracle, verdict):  # noqa: B007
            pass
    except NeedError as need:
        return best, need.request
    return best, None


def _steps(oracle: Oracle, verdict: Verdict) -> Iterator[Explanation]:
    """Ever better explanations."""
    spec = oracle.spec
    # Between releases that cannot be tested, only commits can say more.
    if verdict.outcome == "range" and not is_git_end(verdict.first):
        answer = span_of(oracle, Suspect(spec.package, oracle.old, oracle.new)) if spec.commit_runs else None
        if answer is None or answer.span is None:
            yield Explanation(None, "", (not_run(answer),) if answer else ())
            return
    best = Explanation(None, "The package at fault is not known.")
    try:
        for best in _narrowing(oracle, verdict):
            yield best
    except BudgetError:
        ended = f"The budget of {spec.explain_runs} runs ended here; --explain-runs raises it."
        yield (best := replace(best, message=f"{best.message} {ended}"))
    package = best.culprit.package if best.culprit else spec.package
    if spec.explain and not spec.finds_fix and not is_git_end(spec.bad) and package in oracle.newest.versions:
        yield replace(best, since=since(oracle, package))


def _narrowing(oracle: Oracle, verdict: Verdict) -> Iterator[Explanation]:
    """The package, then its commit, then the lines."""
    spec = oracle.spec
    suspect = which_pin(oracle) if spec.locks else which_package(oracle)
    if suspect.package == spec.package:
        suspect = replace(suspect, untestable=verdict.suspects[:-1])
    elif suspect.package != PYTHON and not spec.locks:
        # Until a dependency's own releases have been searched, any between its pins may be the first.
        pins = " and ".join(version_of(recipe, suspect.package) for recipe in (suspect.old, suspect.new))
        yield Explanation(None, f"The change comes from the dependency {suspect.package}, between {pins}.")
        suspect = own_releases(oracle, suspect)
    yield _worded(suspect, culprit_of(oracle, suspect), Located())
    if not (spec.explain or spec.has_git_end) or any(
        suspect.package not in side.versions for side in (suspect.old, suspect.new)
    ):
        return

    located = which_commit(oracle, suspect) if spec.commit_runs else Located()
    if narrow := located.oracle:
        # Two commits in one environment show that it is this package, whatever moved with it.
        suspect = replace(suspect, shown=True, inseparable=(), remark=suspect.remark if suspect.shown else "")
    whole = _with_commit(culprit_of(oracle, suspect), located)
    yield _worded(suspect, whole, located)
    if not spec.explain:
        return
    if narrow:
        culprit = whole
        for culprit in which_lines(narrow, replace(suspect, old=narrow.old, new=narrow.new), whole):
            yield _worded(suspect, culprit, located)
        if culprit.confirmed and (commit := culprit.commit) and commit.picks and len(commit.suspects) == 1:
            culprit = replace(culprit, commit=with_its_pick(oracle, suspect, commit, culprit.patch))
            yield _worded(suspect, culprit, located)
        if culprit.confirmed and outlasts_its_patch(oracle, suspect, culprit):
            yield from _with_later_causes(oracle, suspect, culprit, located)
        return
    # Where packages cannot be moved apart, only their lines can tell which is at fault.
    for name in (suspect.package, *suspect.inseparable[:_MOST_INSEPARABLE]):
        one = replace(suspect, package=name)
        culprit = whole = culprit_of(oracle, one)
        for culprit in which_lines(oracle, one, whole):
            if name == suspect.package or culprit.files:
                yield _worded(one, culprit, located)
        if culprit.confirmed and located.may_blame:
            looked_up = blamed(oracle, one, culprit.patch)
            remarks = Located(remark=f"{located.remark} {looked_up.remark}".strip())
            yield _worded(one, replace(culprit, commit=looked_up.commit), remarks)
        if culprit.files:
            return


def _with_later_causes(oracle: Oracle, suspect: Suspect, first: Culprit, located: Located) -> Iterator[Explanation]:
    """The search finds the first commit with the change. A later one may bring it as well, and hides behind that."""
    assert first.commit
    release = f"{first.package} {version_of(suspect.new, first.package)}"
    more = f"Without these lines {release} still has the change, so they are not the whole cause."
    yield _worded(suspect, replace(first, partial=True), replace(located, remark=f"{located.remark} {more}".strip()))
    for culprit in which_lines(oracle, suspect, culprit_of(oracle, suspect)):
        if len(culprit.confirmed) == 2 and set(culprit.files) >= set(first.files):
            which = f"Commit {short(first.commit.sha)} is the first to bring it, in {', '.join(first.files)}."
            told = _worded(suspect, culprit, Located())
            whole = replace(first, files=culprit.files, patch=culprit.patch, confirmed=culprit.confirmed)
            yield replace(told, culprit=whole, message=f"{told.message} {which} The other lines came later.")


def _with_commit(culprit: Culprit, located: Located) -> Culprit:
    """What no release has yet goes by its commit."""
    if not located.commit or not located.oracle or not is_git_end(culprit.first):
        return replace(culprit, commit=located.commit)
    before, first = (version_of(recipe, culprit.package) for recipe in (located.oracle.old, located.oracle.new))
    suspects = tuple(map(git_end, located.commit.suspects))
    return replace(culprit, before=before, first=first, suspects=suspects, commit=located.commit)


def _worded(suspect: Suspect, culprit: Culprit, located: Located) -> Explanation:
    notes = (located.remark,) if located.remark and not located.oracle else ()
    # A patch that brings the change shows the package to be at fault even where crossing could not.
    if not suspect.shown and not culprit.confirmed:
        return Explanation(None, suspect.remark, notes)
    old, new = (f"{culprit.package} {version}" for version in (culprit.before, culprit.first))
    if located.oracle and located.commit:
        new = f"commit {short(located.commit.sha)}"
        old = "the commit before it" if len(located.commit.suspects) == 1 else "the last commit known to be before it"
    between = f"in {new}" if located.commit and len(located.commit.suspects) == 1 else f"between {old} and {new}"
    where = {
        "package": f"The change is {between}; it was not narrowed to a file.",
        "compiled": f"The change is in compiled code of {new}: swapping its Python and data files changes nothing.",
        "files": f"The change is in {', '.join(culprit.files)} of {new}; it was not narrowed to lines.",
    }.get(culprit.narrowed, f"The change is in {', '.join(culprit.files)} of {new}.")
    sentences = [where]
    if culprit.confirmed:
        sentences.append(
            f"Confirmed: {', and '.join(_WAYS[way] for way in culprit.confirmed)}.".format(old=old, new=new)
        )
    if len(culprit.confirmed) == 1:
        other = f"Reverting it in {new}" if culprit.confirmed == ("applied",) else f"Applying it to {old}"
        result = "changes nothing, so it is not the whole cause" if culprit.partial else "could not be confirmed"
        sentences.append(f"{other} {result}.")
    if culprit.together_with:
        sentences.append(f"It takes {' and '.join(culprit.together_with)} as well.")
    if located.oracle and located.remark:
        sentences.append(located.remark)
    if suspect.untestable:
        sentences.append(f"{', '.join(suspect.untestable)} cannot be tested, so it may have come there.")
    if suspect.inseparable and not culprit.files:
        tied = ", ".join(suspect.inseparable[:5])
        sentences.append(f"It could not be moved without {tied}, so the change may be there.")
    if suspect.shown and suspect.remark:
        sentences.append(suspect.remark)
    return Explanation(culprit, " ".join(sentences), notes)

"""The stage that asks whether it is fixed already, in the culprit's latest release or on its main branch."""

from collections.abc import Iterator
from dataclasses import dataclass

from bisector.commits import is_git_end
from bisector.context import Context, Done, Need
from bisector.explain.asking import Partial, best_so_far
from bisector.explain.cause import Cause
from bisector.explain.oracle import Oracle
from bisector.judges.judge import Judge
from bisector.runs.exact import Runs
from bisector.trial import Answer, Behaviour, Lookup


@dataclass(frozen=True)
class LaterCode:
    # Its name and environment, or the problem that kept it from being tried.
    answer: Answer
    # "old" means fixed. None if it was not tried, or its `runs` do not tell.
    side: Behaviour | None = None
    runs: Runs = ()
    # Set if the symptom is gone, but by this judge its metric is still bad.
    still_worse_by: Judge | None = None


@dataclass(frozen=True)
class Recheck(Partial):
    package: str
    # Its newest version that the search has shown to be bad.
    known_bad: str
    latest: LaterCode | None = None
    # Tried only if the latest release is still bad.
    main: LaterCode | None = None


def recheck(context: Context) -> Need[None] | Done[Recheck | None]:
    spec, cause = context.spec, context.get(Cause)
    oracle, package = cause.oracle.spending("recheck"), cause.named.package if cause.named else spec.package
    if not spec.explain or spec.finds_fix or is_git_end(spec.bad) or package not in oracle.newest.versions:
        return Done(None)
    start = Recheck(package, oracle.newest.versions[package].partition("+")[0])
    result = best_so_far(context, start, _rechecked(oracle, start))
    # Nothing is said of later code until all of it has been tried.
    return Need(result.requests, None) if isinstance(result, Need) else result


def _rechecked(oracle: Oracle, start: Recheck) -> Iterator[Recheck]:
    answer = oracle.answer(Lookup("latest", start.package, new=oracle.newest))
    latest, main = LaterCode(answer, "new") if answer.recipe == oracle.newest else _tried(oracle, answer), None
    if latest.side == "new":
        answer = oracle.answer(Lookup("main", start.package, new=answer.recipe))
        main = _tried(oracle, answer) if answer.recipe and answer.recipe.source_of(start.package) else LaterCode(answer)
    yield Recheck(start.package, start.known_bad, latest, main)


def _tried(oracle: Oracle, answer: Answer) -> LaterCode:
    if answer.recipe is None:
        return LaterCode(answer)
    side = oracle.side(answer.recipe, symptom_only=True)
    # People act on "fixed", so that is confirmed.
    if side == "old":
        side = oracle.side(answer.recipe, confirm=True, symptom_only=True)
    runs = oracle.runs_of(answer.recipe)
    # A model that no longer learns has no spikes either.
    other = oracle.still_worse_by(runs) if side == "old" else None
    return LaterCode(answer, None if other else side, runs, other)

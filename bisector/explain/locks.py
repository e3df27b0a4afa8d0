"""Between two locks: the pin at fault, its first bad release, and the bad lock with as little as possible held back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bisector.candidates.locks import lock_range
from bisector.explain.crossings import ABSENT, PYTHON, Crossings, Suspect, version_of
from bisector.explain.oracle import NeedError, Oracle
from bisector.explain.packages import culprit_of
from bisector.explain.pins import which_pin
from bisector.judges import ends
from bisector.judges.comparison import More, cannot_tell
from bisector.judges.judge import Judge
from bisector.locks.ends import stand_ins
from bisector.search import findings
from bisector.search.history import History
from bisector.spec import BAD_LOCK, GOOD_LOCK
from bisector.trial import Answer, Lookup, Observation, Recipe, Trial
from bisector.verdict import Culprit, Finding, Verdict, rounded_confidence

_MOST_CULPRITS = 5


@dataclass(frozen=True)
class Cause:
    culprit: Culprit
    finding: Finding


def _cause(oracle: Oracle, suspect: Suspect, told: Finding, contrast: str, leads: bool) -> Cause:
    """`told` is the finding between the two locks, and `contrast` what they did."""
    culprit = culprit_of(oracle, suspect)
    if suspect.boundary:
        finding = findings.finding(suspect.boundary, leads=leads)
    else:
        before, first = (f"{culprit.package} {version}" for version in (culprit.before, culprit.first))
        move = (
            f"Adding {first}"
            if culprit.before == ABSENT
            else f"Removing {before}"
            if culprit.first == ABSENT
            else f"The move from {before} to {first}"
        )
        finding = replace(
            told,
            outcome="found" if len(culprit.suspects) == 1 else "range",
            before=culprit.before,
            first=culprit.first,
            suspects=culprit.suspects,
            message=f"{move} is {'the' if leads else 'another'} cause: with the bad lock {contrast}.",
        )
    if suspect.together_with:
        finding = replace(finding, message=f"{finding.message} It takes {' and '.join(suspect.together_with)} as well.")
    if suspect.inseparable:
        tied = ", ".join(suspect.inseparable[:5])
        finding = replace(
            finding, message=f"{finding.message} It could not be moved without {tied}, so the change may be there."
        )
    return Cause(culprit, finding)


def _confidence(suspect: Suspect) -> float | None:
    """Of the release among the pin's own, where those were searched. No chance is computed for the pin itself."""
    boundary = suspect.boundary
    return rounded_confidence(boundary.window.chance) if boundary and boundary.belief.last > 1 else None


def _held_back(oracle: Oracle, culprit: Culprit) -> Trial:
    """The new side with the culprit at its last good release."""
    if culprit.package == PYTHON or ABSENT in (culprit.before, culprit.first):
        return oracle.trial(Crossings(oracle, backwards=True).recipe([culprit.package]))
    return replace(oracle.trial(oracle.new.with_pin(culprit.package, culprit.before)), resolve_for=culprit.package)


def _verdicts(
    history: History, judge: Judge, between: Verdict, observations: Sequence[Observation], answers: Sequence[Answer]
) -> Iterator[Verdict]:
    """Ever fuller ones, so that the last stands when the budget ends."""
    spec, verdict, constraints = history.spec, between, list[str]()
    bad_runs = history.full[BAD_LOCK]
    bad = next(run.recipe for run in bad_runs if run.recipe)
    for number in range(_MOST_CULPRITS):
        oracle = Oracle(history, judge, history.range, (GOOD_LOCK, BAD_LOCK), observations, answers)
        suspect = which_pin(oracle)
        if not suspect.shown:
            break
        # The index's release of such a package was chosen by date, and is not what the user runs.
        if stand_in := stand_ins(*spec.locks or ()).get(suspect.package):
            if number == 0:
                yield cannot_tell(
                    f"the change comes with {suspect.package}, which a lock takes from elsewhere ({stand_in}), so the "
                    f"index's release ran in its place. With the bad lock {between.contrast}. "
                    f"To hold it still, pass --with {suspect.package}==VERSION."
                )
                return
            break
        told = replace(between.findings[0], symptom=judge.symptom, effect=oracle.effect)
        cause = _cause(oracle, suspect, told, between.contrast, leads=number == 0)
        constraints += filter(None, [cause.culprit.constraint])
        if number == 0:
            head = cause.finding
            verdict = replace(
                between,
                outcome=head.outcome,
                message=head.message,
                package=cause.culprit.package,
                before=head.before,
                first=head.first,
                suspects=head.suspects,
                findings=(head,),
                confidence=_confidence(suspect),
            )
        # What only holding back the first culprit broke is no finding about the bad lock.
        elif judge.usable_runs(bad_runs):
            also = f"{cause.culprit.package} {cause.culprit.first} is a cause as well."
            verdict = replace(verdict, message=f"{verdict.message} {also}", findings=(*verdict.findings, cause.finding))
        yield verdict

        trial = _held_back(oracle, cause.culprit)
        history = History(spec, lock_range(trial), observations, outer=history.yardstick)
        good, held = history.end(GOOD_LOCK), history.end(BAD_LOCK)
        compared = (
            ends.compare(spec, good, held, thorough=False, are_neighbours=True)
            if len(held.runs) >= 2
            else More((BAD_LOCK,))
        )
        if isinstance(compared, More) and len(held.runs) >= 2 and held.usable(judge) and not judge.at_one_seed:
            # Ruling out any shift takes many runs, and being like the good lock only a few.
            inside = ends.compare_inside(spec, good, held)
            compared = compared if inside or not oracle.is_old(held.runs) else Verdict("no_difference", "")
        if isinstance(compared, More):
            oracle.run(history.trials_for(compared, 1, "explain")[0])
            break
        if isinstance(compared, Verdict):
            if compared.outcome == "no_difference" and (safe := held.runs[0].recipe):
                yield _with_safe_lock(verdict, oracle, bad, safe, constraints)
                return
            break
        judge = compared
    if verdict is not between:
        yield replace(verdict, notes=(*verdict.notes, "No safe lock was found: holding that back is not enough."))


def _with_safe_lock(verdict: Verdict, oracle: Oracle, bad: Recipe, safe: Recipe, constraints: list[str]) -> Verdict:
    names = sorted(bad.versions.keys() | safe.versions.keys() | {PYTHON})
    moved = [name for name in names if version_of(bad, name) != version_of(safe, name)]
    held = ", ".join(f"{name} {version_of(safe, name)}" for name in moved)
    advice = f" Add the constraint {' and '.join(constraints)}." if constraints else ""
    note = f"The safe lock is the bad one with {held}; it ran like the good one.{advice}"
    verdict = replace(verdict, notes=(*verdict.notes, note))
    written = oracle.answer(Lookup("safe_lock", old=bad, new=safe)).safe_lock
    return replace(verdict, safe_lock=written.text, safe_lock_changes=written.changes) if written else verdict


def narrow_locks(
    history: History, judge: Judge, between: Verdict, observations: Sequence[Observation], answers: Sequence[Answer]
) -> Verdict | Trial | Lookup:
    """From the verdict that the two locks differ to one on a package, or what that needs next."""
    spec, best = history.spec, None
    why = "no set of pins moves the symptom on its own"
    try:
        for best in _verdicts(history, judge, between, observations, answers):  # noqa: B007
            pass
    except NeedError as need:
        if isinstance(need.request, Lookup) or sum(run.spent_a_run for run in observations) < spec.max_runs:
            return need.request
        why = f"the budget of {spec.max_runs} runs ended (raise --max-runs)"
        best = best and replace(best, notes=(*best.notes, f"No safe lock was found: {why}."))
    if best is None:
        return cannot_tell(f"{why}. The locks do differ: with the bad one {between.contrast}.")
    return replace(best, mixture_runs=sum(run.spent_a_run for run in observations if run.trial.purpose == "explain"))

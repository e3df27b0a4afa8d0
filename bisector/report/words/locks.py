"""The verdict between two locks: the pins at fault, and the safe lock."""

from dataclasses import replace

from bisector.context import Context
from bisector.explain.cause import ABSENT, Cause, Suspect, version_of
from bisector.explain.pins import moved_pins
from bisector.explain.safe_lock import LockResult
from bisector.report.words import findings
from bisector.report.words.explanations import other_packages, other_releases
from bisector.report.words.symptoms import title
from bisector.report.words.text import cannot_tell, say, sentences, with_words
from bisector.verdict import Culprit, Finding, Text, Verdict, rounded_confidence


def verdict(context: Context, between: Verdict, result: LockResult) -> Verdict:
    """`between` says only that the two locks differ."""
    out_of_runs = say("the budget of {runs} runs ended (raise {--max-runs})", runs=context.spec.max_runs)
    if result.not_installed:
        template = "the index has no file of {pin} for this Python on Linux, and the repro needs it. {advice}"
        advice = say("Check that version, or choose another {--python}.")
        return with_words(Verdict("inconclusive", ""), cannot_tell(template, pin=result.not_installed, advice=advice))
    if not result.causes and not result.not_from_the_index:
        why = out_of_runs if result.out_of_runs else "no set of pins moves the symptom on its own"
        message = cannot_tell("{why}. The locks do differ: with the bad one {it}.", why=why, it=between.contrast)
        return with_words(Verdict("inconclusive", ""), message)
    runs = sum(run.spent_a_run for run in context.observations if run.trial.purpose == "explain")
    if result.not_from_the_index:
        return with_words(
            Verdict("inconclusive", "", mixture_runs=runs), _not_from_the_index(*result.not_from_the_index, between)
        )

    found, texts = zip(*(_finding(cause, between, leads=n == 0) for n, cause in enumerate(result.causes)), strict=True)
    (suspect, culprit), *others = map(_parts, result.causes)
    boundary = suspect.boundaries[0] if suspect.boundaries else None
    named = replace(
        between,
        outcome=found[0].outcome,
        package=culprit.package,
        before=found[0].before,
        first=found[0].first,
        suspects=found[0].suspects,
        findings=found,
        # Of the release among the pin's own, where those were searched. No chance is computed for the pin itself.
        confidence=rounded_confidence(boundary.window.chance) if boundary and boundary.belief.last > 1 else None,
        mixture_runs=runs,
        safe_lock=result.written.text if result.written else None,
        safe_lock_changes=result.written.changes if result.written else None,
        texts=(*between.texts, *texts),
    )
    message = sentences(texts[0], *(f"{other.package} {other.first} is a cause as well." for _, other in others))
    is_welcome = context.spec.gate and named.only_improves
    return with_words(named, message, [] if is_welcome else [_on_the_safe_lock(result, out_of_runs)])


def _parts(cause: Cause) -> tuple[Suspect, Culprit]:
    assert cause.suspect and cause.culprit
    return cause.suspect, cause.culprit


def _not_from_the_index(package: str, source: str, between: Verdict) -> Text:
    return cannot_tell(
        "the change comes with {package}, which a lock takes from elsewhere ({source}), so the index's release ran in "
        "its place. With the bad lock {it}. To hold it still, pass {--with} {package}==VERSION.",
        package=package,
        source=source,
        it=between.contrast,
    )


def _finding(cause: Cause, between: Verdict, *, leads: bool) -> tuple[Finding, Text]:
    suspect, culprit = _parts(cause)
    besides = (
        *other_packages(suspect, has_files=False),
        other_releases(suspect) if len(suspect.boundaries) > 1 else None,
    )
    if suspect.boundaries:
        text = sentences(findings.sentence(suspect.boundaries[0], leads=leads), *besides)
        return findings.finding(suspect.boundaries[0], text, leads=leads), text
    before, first = (f"{culprit.package} {version}" for version in (culprit.before, culprit.first))
    move = f"The move from {before} to {first}"
    if ABSENT in (culprit.before, culprit.first):
        move = f"Adding {first}" if culprit.before == ABSENT else f"Removing {before}"
    text = sentences(
        f"{move} is {'the' if leads else 'another'} cause: with the bad lock {between.contrast}.", *besides
    )
    is_one, symptom = len(culprit.suspects) == 1, cause.oracle.judge.symptom
    found = Finding(
        title(symptom),
        cause.oracle.effect,
        "found" if is_one else "range",
        culprit.before,
        culprit.first,
        culprit.suspects,
        str(text),
        about=symptom,
        reason=None if is_one else "drift" if suspect.is_gradual else "untestable",
    )
    return found, text


def _on_the_safe_lock(result: LockResult, out_of_runs: Text) -> Text:
    if result.safe is None:
        why = out_of_runs if result.out_of_runs else "holding that back is not enough"
        return say("No safe lock was found: {why}.", why=why)
    moved = sorted(moved_pins(result.causes[0].oracle.new, result.safe))
    held = ", ".join(f"{name} {version_of(result.safe, name)}" for name in moved)
    constraint = f"Add the constraint {' and '.join(result.constraints)}." if result.constraints else None
    how = "no worse than" if result.causes[0].oracle.spec.gate else "like"
    return sentences(f"The safe lock goes to {held}, keeps all other pins, and ran {how} the good lock.", constraint)

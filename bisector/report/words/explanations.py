"""The explanation, from the records of the stages that follow the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bisector.commits import short
from bisector.context import Context
from bisector.explain.asking import Partial
from bisector.explain.cause import Cause, PackageNote, Suspect, version_of
from bisector.explain.diagnosis import Diagnosed
from bisector.explain.packages import NothingToExplain
from bisector.explain.safe_lock import LockResult
from bisector.explain.since import Recheck
from bisector.report.words import commit_notes, constraints
from bisector.report.words.diagnosis import diagnosis
from bisector.report.words.since import by_the_script, since
from bisector.report.words.text import listed, say, sentences
from bisector.search.bad_releases import faults
from bisector.search.conclusion import Conclusion
from bisector.verdict import Culprit, Explanation, Text, Verdict

_MOST_LISTED = 5
_PACKAGE_NOTES = {
    PackageNote.NO_MIXTURE_RUNS: "The two environments cannot be crossed, so a dependency is not ruled out.",
    PackageNote.RUNS_DISAGREE: "A dependency is involved, but the runs do not agree on which.",
    PackageNote.DEPENDENCIES_BRING_IT_TOO: "Its newer dependencies bring the change on their own too.",
}


def explanation(context: Context, *, is_under_way: bool = False) -> Explanation | None:
    """None if there is no verdict yet, or none that is explained. One that `is_under_way` may still be narrowed."""
    verdict, cause = context.verdict, context.find(Cause)
    if verdict is None or verdict.outcome not in ("found", "range"):
        return None
    if nothing := context.find(NothingToExplain):
        notes = [] if nothing.problem is None else [commit_notes.not_run(nothing.problem)]
        return _written(None, Text(), notes)
    if context.find(Conclusion) is None:
        return _written(None, say("The stored runs do not show the symptom any more; run it again for the lines."))
    # A range between two locks is not explained, although its pin is known.
    if cause is None or (context.spec.locks and verdict.outcome == "range"):
        return None
    message = sentences(*_sentences(cause, is_under_way))
    # The safe lock and the recheck have budgets, and sentences, of their own.
    spent = (one for one in context.records if isinstance(one, Partial) and not isinstance(one, LockResult | Recheck))
    if any(record.out_of_runs for record in spent):
        budget = say(
            "The budget of {runs} runs ended here; {--explain-runs} raises it.", runs=context.spec.explain_runs
        )
        message = sentences(message, budget)
    # With no commit that was run, what is said of commits is a note beside the message.
    written = _written(cause.named, message, [] if cause.commits.oracle else [commit_notes.words(cause)])
    written = _with_constraints(written, context, verdict)
    diagnosed = context.find(Diagnosed)
    written = replace(written, diagnosis=diagnosis(context.spec, diagnosed) if diagnosed else None)
    if recheck := context.find(Recheck):
        found, text = since(recheck, cause.oracle.judge)
        later = diagnosed and diagnosed.later_releases and diagnosed.later_releases.later_releases
        if diagnosed and later and recheck.package == "torch":
            found, text = by_the_script((found, text), later, version_of(diagnosed.bad, "torch"))
        if found.status == "fixed" and _has_another_fault(context.get(Conclusion)):
            text = sentences(
                text, f"That is this finding alone: {context.spec.package} {context.spec.bad} has another."
            )
        return replace(written, since=replace(found, message=str(text)), texts=(*written.texts, text))
    return written


def _has_another_fault(conclusion: Conclusion) -> bool:
    _, *others = faults(conclusion)
    return any(conclusion.search.whole.range.bad in fault.shown for fault in others)


def _with_constraints(found: Explanation, context: Context, verdict: Verdict) -> Explanation:
    """The culprit's own constraint knows only of the finding that was explained."""
    if (culprit := found.culprit) is None or not culprit.constraint:
        return found
    if context.spec.locks:
        return replace(found, constraints=verdict.constraints or (culprit.constraint,))
    if culprit.package != context.spec.package:
        others = constraints.of_the_other_findings(context.get(Conclusion))
        return replace(found, constraints=tuple(filter(None, (culprit.constraint, others))))
    constraint = (*verdict.constraints, culprit.constraint)[0]
    return replace(found, culprit=replace(culprit, constraint=constraint), constraints=(constraint,))


def _written(culprit: Culprit | None, message: Text, notes: Sequence[Text] = ()) -> Explanation:
    notes = [note for note in notes if note.pieces]
    return Explanation(culprit, str(message), tuple(map(str, notes)), texts=(message, *notes))


def cut_short(found: Explanation, reason: str) -> Explanation:
    return replace(found, message=str(sentences(found.message, f"It stopped early: {reason}")))


def cancelled(found: Explanation) -> Explanation:
    return cut_short(found, "it was cancelled.")


def _sentences(cause: Cause, is_under_way: bool) -> Iterator[Text | str | None]:
    suspect, culprit = cause.suspect, cause.named
    if suspect is None:
        yield f"The package at fault is not known{' yet' if is_under_way else ''}."
    elif cause.culprit is None:
        pins = " and ".join(version_of(recipe, suspect.package) for recipe in (suspect.old, suspect.new))
        yield f"The change comes from the dependency {suspect.package}, between {pins}."
    elif culprit is None:
        yield suspect.note and _PACKAGE_NOTES[suspect.note]
    else:
        yield from _where(cause, suspect, culprit, is_under_way)
        yield from _of_a_culprit(cause, suspect, culprit)


def _of_a_culprit(cause: Cause, suspect: Suspect, culprit: Culprit) -> Iterator[Text | str | None]:
    together, inseparable = other_packages(suspect, has_files=bool(culprit.files))
    yield together
    yield commit_notes.words(cause) if cause.commits.oracle else None
    yield other_releases(suspect)
    yield inseparable
    yield _PACKAGE_NOTES[suspect.note] if suspect.is_shown and suspect.note else None
    if culprit.commit and (files := cause.files_of_the_first_commit):
        yield f"Commit {short(culprit.commit.sha)} is the first to bring it, in {', '.join(files)}."
        yield "The other lines came later."


def _where(cause: Cause, suspect: Suspect, culprit: Culprit, is_under_way: bool) -> Iterator[str]:
    old, new = (f"{culprit.package} {version_of(recipe, culprit.package)}" for recipe in (suspect.old, suspect.new))
    commit, files = cause.commits.commit, ", ".join(culprit.files)
    is_one_commit = commit and len(commit.suspects) == 1
    if commit and cause.commits.oracle:
        old, new = (
            "the commit before it" if is_one_commit else "the last commit known to be before it",
            f"commit {short(commit.sha)}",
        )
    span = f"in {new}" if is_one_commit else f"between {old} and {new}"
    to_a_file, to_lines = ("" if is_under_way else f"; it was not narrowed to {it}" for it in ("a file", "lines"))
    yield {
        "package": f"The change is {span}{to_a_file}.",
        "compiled": f"The change is in compiled code of {new}: swapping its Python and data files changes nothing.",
        "files": f"The change is in {files} of {new}{to_lines}.",
        "hunks": f"The change is in {files} of {new}.",
    }[culprit.narrowed]
    ways = {
        "applied": f"applying the patch to {old} brings the new behaviour",
        "reverted": f"reverting the patch in {new} removes the new behaviour",
    }
    if culprit.confirmed:
        yield f"Confirmed: {', and '.join(ways[way] for way in culprit.confirmed)}."
    if len(culprit.confirmed) == 1 and (culprit.partial or not is_under_way):
        other = f"Reverting it in {new}" if culprit.confirmed == ("applied",) else f"Applying it to {old}"
        result = "changes nothing, so it is not the whole cause" if culprit.partial else "could not be confirmed"
        yield f"{other} {result}."


def other_packages(suspect: Suspect, *, has_files: bool) -> tuple[str | None, str | None]:
    """Of those that it takes as well, and of those that it could not be told from."""
    together, inseparable = " and ".join(suspect.together_with), ", ".join(suspect.inseparable[:_MOST_LISTED])
    return (
        f"It takes {together} as well." if together else None,
        f"It could not be moved without {inseparable}, so the change may be there."
        if inseparable and not has_files
        else None,
    )


def other_releases(suspect: Suspect) -> Text:
    """Of the package's releases besides the one that is named."""
    between, later = ", ".join(suspect.not_ruled_out), [boundary.first for boundary in suspect.boundaries[1:]]
    if suspect.is_gradual:
        return sentences(f"It does not come in one step, so no one release of {suspect.package} is named.")
    return sentences(
        f"{between} cannot be tested, so it may have come there." if between else None,
        f"It is not the only change: see also {listed(suspect.package, later)}." if later else None,
    )

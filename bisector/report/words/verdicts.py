"""The verdict, from the records of the stages that lead up to it."""

from dataclasses import replace

from bisector.context import Context
from bisector.explain.safe_lock import LockResult
from bisector.judges.all_clear import AllClear
from bisector.judges.comparison import BadInput, NoDifference, Reason
from bisector.judges.ends import EndsSwapped
from bisector.report.words import constraints, findings, locks, notes, prefixes, progress, reasons, remedies, stored
from bisector.report.words.symptoms import described
from bisector.report.words.text import cannot_tell, listed, say, sentences, with_words
from bisector.search import all_changes
from bisector.search.conclusion import Conclusion, Doubt
from bisector.search.ends import AgreeSoFar, ComparedEnds, PinsNotTried
from bisector.search.setup import UnusableGitEnd
from bisector.trial import Prefix
from bisector.verdict import Effect, Text, Verdict, rounded_confidence

_OPPOSITES: dict[Effect, Effect] = {"worse": "better", "better": "worse", "changed": "changed"}
_DOUBTS = {
    Doubt.OUT_OF_RUNS: (
        "the ends seem to differ, but the budget of {runs} runs ended before a boundary was confirmed. "
        "Raise {--max-runs}; finished trials are reused."
    ),
    Doubt.MORE_IMPORTANT_PART_LEFT: (
        "what matters most was not narrowed down: {part}. Raise {--max-runs}, or bisect that range. {finding}"
    ),
    Doubt.MAY_BE_RANDOM: (
        "the seed is pinned where no trial's seed reaches it, and the results differ by no more than other random "
        "numbers would make them. {finding} Hand the generator a seed in the repro, as in `seed=42`."
    ),
    Doubt.ONLY_FAILURES_DIFFER: (
        "the releases that pass are alike, and the others give no numbers. {finding} {--judge crash} bisects that."
    ),
}


def verdict(context: Context) -> Verdict:
    found, prefix = _of_the_runs(context), context.find(Prefix)
    if prefix is None or not prefix.steps or not any(run.was_stopped for run in context.observations):
        return with_words(found, found.texts[0], prefixes.not_stopped(context.spec, context.observations))
    reason = context.get(ComparedEnds).result
    says_so = isinstance(reason.without_them if isinstance(reason, PinsNotTried) else reason, AgreeSoFar)
    message = sentences(found.texts[0], None if says_so else prefixes.rests_on(prefix))
    return with_words(replace(found, prefix=prefix), message)


def _of_the_runs(context: Context) -> Verdict:
    if unusable := context.find(UnusableGitEnd):
        message = say("The git: end cannot be used: {problem}.", problem=stored.read(unusable.problem))
        return with_words(Verdict("error", "", fault="input"), message)
    ends = context.get(ComparedEnds)
    if isinstance(ends.result, Reason):
        return _without_a_search(ends.result, reasons.Ends(context.spec, ends.good, ends.bad))
    conclusion = context.get(Conclusion)
    if conclusion.doubt:
        return _in_doubt(conclusion, conclusion.doubt)
    if between_locks := context.find(LockResult):
        return replace(locks.verdict(context, _found(conclusion), between_locks), constraints=between_locks.constraints)
    shown = None if context.spec.locks or context.spec.ends_only else progress.progress(context)
    constraint = shown and constraints.of_the_search(conclusion, shown)
    return replace(_found(conclusion), constraints=(constraint,) if constraint else ())


def _without_a_search(reason: Reason, ends: reasons.Ends) -> Verdict:
    if isinstance(reason, BadInput):
        found = Verdict("error", "", fault="input")
    elif isinstance(reason, NoDifference):
        found = Verdict("no_difference", "", ends="same", both_ends="bad" if reason.are_both_bad else "good")
    elif isinstance(reason, AgreeSoFar):
        found = Verdict("inconclusive", "", ends="same", both_ends="bad" if reason.alike.are_both_bad else "good")
    else:
        found = Verdict("inconclusive", "", ends="better" if isinstance(reason, EndsSwapped) else None)
    left_out = notes.not_compared(ends.bad.passed[0]) if isinstance(reason, AllClear) else []
    without = remedies.ran_without(ends.spec) if isinstance(reason, AllClear | AgreeSoFar) else None
    return with_words(found, sentences(reasons.words(reason, ends), without), left_out)


def _in_doubt(conclusion: Conclusion, doubt: Doubt) -> Verdict:
    history, boundaries = conclusion.search.whole.history, conclusion.boundaries
    texts = [findings.sentence(boundary, leads=False) for boundary in boundaries]
    part = conclusion.more_important_part if boundaries else None
    message = cannot_tell(
        _DOUBTS[doubt],
        runs=history.spec.max_runs,
        part=part and findings.difference(history, part),
        finding=sentences(*texts[:1]),
    )
    found = (findings.finding(boundary, text, leads=False) for boundary, text in zip(boundaries, texts, strict=True))
    return with_words(Verdict("inconclusive", "", findings=tuple(found), texts=tuple(texts)), message)


def _found(conclusion: Conclusion) -> Verdict:
    whole, (lead, *_) = conclusion.search.whole, conclusion.boundaries
    texts = [findings.sentence(one, leads=one is lead) for one in conclusion.boundaries]
    found = [
        findings.finding(one, text, leads=one is lead) for one, text in zip(conclusion.boundaries, texts, strict=True)
    ]
    result = Verdict(
        conclusion.outcome,
        "",
        lead.before,
        lead.first,
        lead.suspects,
        ends=_OPPOSITES[lead.effect] if whole.range.finds_fix else lead.effect,
        findings=tuple(found),
        texts=tuple(texts),
    )
    if lead.range_reason == "not_searched":
        return with_words(result, texts[0])
    result = replace(
        result,
        confidence=None if conclusion.confidence is None else rounded_confidence(conclusion.confidence),
        changes=tuple(all_changes.changes(whole) if whole.history.spec.all else ()),
        contrast=findings.contrast(lead),
    )
    return with_words(result, sentences(texts[0], _other_changes(conclusion)), notes.notes(conclusion.search, lead))


def _other_changes(conclusion: Conclusion) -> Text | None:
    whole, (lead, *others) = conclusion.search.whole, conclusion.boundaries
    if not others or lead.range_reason == "drift":
        return None
    releases = sorted({boundary.first for boundary in others}, key=whole.ids.index)
    which = ", which" if len(releases) == 1 else f"; {others[0].first}"
    did = described(others[0].judge, others[0].runs[1])
    return sentences(f"It is not the only change: see also {listed(whole.range.package, releases)}{which} {did}.")

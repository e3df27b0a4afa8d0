"""The search as it stands, for people to look at: a mark for each release that has run, and each one's chance."""

from collections.abc import Sequence
from dataclasses import replace

from bisector import tuning
from bisector.context import Context
from bisector.report.words import findings
from bisector.report.words.symptoms import described, final_level_note, title, why_untestable
from bisector.runs.exact import Runs
from bisector.search import borrowing
from bisector.search.bad_releases import faults
from bisector.search.belief import Belief
from bisector.search.boundary import Boundary
from bisector.search.conclusion import Conclusion, likely_answer
from bisector.search.ends import ComparedEnds
from bisector.search.history import History
from bisector.search.search import Search
from bisector.spec import Spec
from bisector.trial import Prefix
from bisector.verdict import Mark, Progress, Status


def progress(context: Context) -> Progress | None:
    if (ends := context.find(ComparedEnds)) is None:
        return None
    history, beliefs = ends.history, _beliefs(context)
    if not history.borrowed or not all(map(borrowing.is_allowed, beliefs)):
        shown = _marked(history, beliefs)
    else:
        shown = _marked(history.trusting_borrowed(), list(map(borrowing.for_steering, beliefs)))
    if conclusion := context.find(Conclusion):
        _as_concluded(shown.marks, conclusion)
    for candidate, runs in history.only_borrowed.items():
        if mark := shown.marks.get(candidate):
            shown.marks[candidate] = replace(
                mark, detail=f"with {' and '.join(map(str, runs[0].loans))}: {mark.detail}"
            )
    return replace(shown, prefix=context.find(Prefix), awaiting_audit=_awaiting_audit(context))


def _awaiting_audit(context: Context) -> str | None:
    found = context.find(Search)
    if found is None or (boundary := likely_answer(found)) is None:
        return None
    rest = "The other releases" if context.spec.all else "Earlier releases"
    return f"Awaiting the audit: {findings.sentence(boundary, leads=True)} {rest} are being run, and may change this."


def _beliefs(context: Context) -> list[Belief]:
    """That of the whole range, and then that of the part which the verdict is about."""
    if conclusion := context.find(Conclusion):
        return [conclusion.search.whole, *(lead.belief for lead in conclusion.boundaries[:1])]
    return [found.whole] if (found := context.find(Search)) else []


def _as_concluded(marks: dict[str, Mark], conclusion: Conclusion) -> None:
    """A release is bad if any finding says so, whichever judge marked it."""
    whole = conclusion.search.whole
    for lead in conclusion.boundaries[:1] if not (conclusion.doubt or conclusion.search.is_drift) else ():
        _without_noise(marks, lead)
    explained = set[str]()
    for fault in faults(conclusion):
        judge, history = fault.boundary.judge, fault.boundary.belief.history
        for one in set(fault.shown) - explained:
            runs = history.exact[one]
            marks[one] = Mark("bad", described(judge, judge.usable_runs(runs)), len(runs))
        explained.update(fault.shown)
        # Such a mark is from runs that were stopped early or ran with a borrowed build, for another symptom.
        for one in fault.enclosed if judge.symptom != whole.judge.symptom else ():
            if one in marks and marks[one].status == "good":
                detail = f"lies between releases that differ in {title(judge.symptom)}"
                marks[one] = replace(marks[one], status="bad", detail=detail)


def _without_noise(marks: dict[str, Mark], lead: Boundary) -> None:
    """A run or two on the wrong side of the boundary, which the search has overruled, make a release unclear."""
    belief, window = lead.belief, lead.window
    for index, odds in belief.odds.items() if not belief.evidence.is_unanimous else ():
        is_overruled = odds > 0 if index <= window.before else tuning.CHANGED_BACK_ODDS <= odds < 0
        if is_overruled and not belief.is_confirmed(index):
            marks[belief.ids[index]] = replace(marks[belief.ids[index]], status="unclear")
    good = lead.first if belief.range.finds_fix else lead.before
    marks[good] = replace(marks[good], status="good")


def _marked(history: History, beliefs: Sequence[Belief]) -> Progress:
    """Where beliefs overlap, the last one marks a candidate."""
    spec = history.spec
    old: Status = "bad" if history.range.finds_fix else "good"
    new: Status = "good" if history.range.finds_fix else "bad"
    judged = {candidate: mark for belief in beliefs for candidate, mark in _judged(belief, old, new).items()}
    marks = {one: judged.get(one) or _unjudged(spec, runs) for one, runs in history.exact.items() if runs}
    for candidate, side in history.stopped_early.items():
        status = new if side == "new" else old
        marks[candidate] = Mark(status, f"starts like the {status} end; stopped early", 1, short=True)
    if not beliefs:
        return Progress(marks, metric=spec.metric, good=spec.good)
    marks |= judged
    lead = beliefs[-1]
    chances = {one: rounded for one, p in zip(lead.ids, lead.chances.tolist(), strict=True) if (rounded := round(p, 4))}
    return Progress(marks, chances, lead.judge.name, lead.judge.metric, spec.good or beliefs[0].ids[0])


def _judged(belief: Belief, old: Status, new: Status) -> dict[str, Mark]:
    marks = {}
    for index, candidate in enumerate(belief.ids):
        runs = belief.history.exact.get(candidate, ())
        if index in belief.untestable:
            marks[candidate] = Mark("untestable", why_untestable(runs, belief.judge.metric), len(runs))
        elif (odds := belief.odds.get(index)) is not None:
            status = "unclear" if abs(odds) < tuning.ODDS_OF_A_MARK else new if odds > 0 else old
            marks[candidate] = Mark(status, described(belief.judge, belief.usable[index]), len(runs))
    return marks


def _unjudged(spec: Spec, runs: Runs) -> Mark:
    passed = [run for run in runs if run.status == "passed"]
    if not passed:
        return Mark("unclear" if runs[0].status == "failed" else "untestable", why_untestable(runs, None), len(runs))
    series = passed[0].series.get(spec.metric or "")
    detail = f"ends with {spec.metric} {series.tail:.4g}{final_level_note(series)}" if series else "passes"
    return Mark("unclear", detail, len(runs))

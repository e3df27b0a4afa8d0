"""The state of a search, for people to look at. The planner does not depend on it."""

from collections.abc import Sequence
from dataclasses import replace

from bisector.judges.evidence import Runs
from bisector.search import borrowing
from bisector.search.belief import Belief
from bisector.search.findings import why_untestable
from bisector.search.history import History
from bisector.spec import Spec
from bisector.verdict import Mark, Progress, Status


def progress(history: History, beliefs: Sequence[Belief]) -> Progress:
    """Where beliefs overlap, the last one marks a candidate."""
    counts_borrowed = all(map(borrowing.is_allowed, beliefs)) if history.borrowed else False
    steering = [borrowing.rough(belief) for belief in beliefs] if counts_borrowed else beliefs
    shown = _marked(history.with_borrowed() if counts_borrowed else history, steering)
    for candidate, runs in history.only_borrowed.items():
        if mark := shown.marks.get(candidate):
            shown.marks[candidate] = replace(
                mark, detail=f"with {' and '.join(map(str, runs[0].loans))}: {mark.detail}"
            )
    return shown


def _marked(history: History, beliefs: Sequence[Belief]) -> Progress:
    spec = history.spec
    old: Status = "bad" if history.range.finds_fix else "good"
    new: Status = "good" if history.range.finds_fix else "bad"
    marks = {candidate: _unjudged(spec, runs) for candidate, runs in history.full.items() if runs}
    for candidate, side in history.followed.items():
        status = new if side == "new" else old
        marks[candidate] = Mark(status, f"starts like the {status} end; stopped early", 1, short=True)
    if not beliefs:
        return Progress(marks, metric=spec.metric, good=spec.good)

    for belief in beliefs:
        for index, candidate in enumerate(belief.ids):
            runs = belief.history.full.get(candidate, ())
            if index in belief.untestable:
                marks[candidate] = Mark("untestable", why_untestable(runs, belief.judge.metric), len(runs))
            elif index in belief.odds:
                odds = belief.odds[index]
                status = "unclear" if abs(odds) < 0.5 else new if odds > 0 else old
                marks[candidate] = Mark(status, belief.judge.describe(belief.usable[index]), len(runs))
    lead = beliefs[-1]
    chances = {one: round(p, 4) for one, p in zip(lead.ids, lead.chances.tolist(), strict=True) if p >= 5e-5}
    return Progress(marks, chances, lead.judge.name, lead.judge.metric, spec.good or beliefs[0].ids[0])


def _unjudged(spec: Spec, runs: Runs) -> Mark:
    passed = [run for run in runs if run.status == "passed"]
    if not passed:
        return Mark("unclear" if runs[0].status == "failed" else "untestable", why_untestable(runs, None), len(runs))
    series = passed[0].series.get(spec.metric or "")
    return Mark("unclear", f"ends with {spec.metric} {series.tail:.4g}" if series else "passes", len(runs))

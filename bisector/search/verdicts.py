"""From what an inquiry found to the verdict, in words."""

from dataclasses import replace

from bisector.judges.comparison import cannot_tell
from bisector.judges.judge import Rank
from bisector.search import all_changes, borrowing, findings
from bisector.search.audit import unaudited
from bisector.search.belief import Belief, Window
from bisector.search.boundary import SUSPICIOUS
from bisector.search.history import History
from bisector.search.inquiry import CHANGED_BACK, Boundary, Inquiry, Part
from bisector.verdict import Effect, Finding, Verdict, rounded_confidence


def _direction(belief: Belief) -> Effect:
    """How the bad end compares with the good one."""
    good, bad = (belief.usable[belief.ids.index(end)] for end in (belief.range.good, belief.range.bad))
    return belief.judge.effect(good, bad)


def compare_only(belief: Belief) -> Verdict:
    """For a watch's check, which stops once its ends are known to differ."""
    old, new = (
        f"{belief.range.name(belief.ids[i])} {belief.judge.describe(belief.usable[i])}" for i in (0, belief.last)
    )
    message, effect, span = f"{new}, while {old}.", _direction(belief), (belief.ids[0], belief.ids[-1])
    suspects = tuple(belief.ids[1:])
    finding = Finding(belief.judge.symptom, effect, "range", *span, suspects, message)
    return Verdict("range", message, *span, suspects, ends=effect, findings=(finding,))


def conclude(inquiry: Inquiry) -> Verdict:
    whole, lead = inquiry.whole, findings.leading(inquiry)
    if lead is None:
        return _without_a_boundary(inquiry)
    rest = sorted(
        (b for b in inquiry.boundaries if b is not lead), key=lambda b: (b.judge.rank, whole.ids.index(b.first))
    )
    listed = [findings.finding(lead, leads=True), *(findings.finding(boundary, leads=False) for boundary in rest)]
    if doubt := _doubt(inquiry, lead):
        return replace(cannot_tell(doubt), findings=tuple(findings.finding(b, leads=False) for b in (lead, *rest)))
    # The chance covers neither a part that was left unexplained, nor two candidates with no other place between them.
    is_computed = not inquiry.unexplained and lead.belief.last > 1
    verdict = _verdict(inquiry, lead, listed, lead.window.chance if is_computed else None)
    if rest:
        others = findings.listed(
            whole.range.package, sorted({boundary.first for boundary in rest}, key=whole.ids.index)
        )
        did = rest[0].judge.describe(rest[0].belief.usable[rest[0].window.first])
        which = ", which" if len({boundary.first for boundary in rest}) == 1 else f"; {rest[0].first}"
        message = f"{verdict.message} It is not the only change: see also {others}{which} {did}."
        verdict = replace(verdict, message=message)
    return verdict


def _verdict(inquiry: Inquiry, lead: Boundary, listed: list[Finding], confidence: float | None) -> Verdict:
    whole, head = inquiry.whole, listed[0]
    contrary: Effect = "worse" if lead.effect == "better" else "better" if lead.effect == "worse" else "changed"
    return Verdict(
        head.outcome,
        head.message,
        head.before,
        head.first,
        head.suspects,
        confidence=None if confidence is None else rounded_confidence(confidence),
        notes=tuple(_notes(inquiry, lead)),
        changes=tuple(all_changes.changes(whole) if whole.history.spec.all else ()),
        ends=contrary if whole.range.finds_fix else lead.effect,
        findings=tuple(listed),
        contrast=findings.contrast(lead),
    )


def _doubt(inquiry: Inquiry, lead: Boundary) -> str | None:
    """Why the leading boundary must not be given as the answer, if so."""
    history, judge = inquiry.whole.history, lead.judge
    spec, told = history.spec, findings.finding(lead, leads=False).message
    for part in inquiry.unexplained:
        if part.is_owed or (part.judge and part.judge.rank < judge.rank):
            return (
                f"what matters most was not narrowed down: {_difference(history, part)}. "
                f"Raise --max-runs, or bisect that range. {told}"
            )
    if lead.may_be_luck:
        return (
            "the seed is pinned where no trial's seed reaches it, and the results differ by no more than other "
            f"random numbers would make them. {told} Hand the generator a seed in the repro, as in `seed=42`."
        )
    if spec.judge not in ("auto", "crash") and judge.rank in (Rank.FAILURE, Rank.FLAKY_FAILURE):
        return f"the releases that pass are alike, and the others give no numbers. {told} --judge crash bisects that."
    return None


def _without_a_boundary(inquiry: Inquiry) -> Verdict:
    whole = inquiry.whole
    spec = whole.history.spec
    if inquiry.is_drift or whole.history.runs_left > 0:
        cause = "it drifts there gradually, in several small steps, so no one release is the cause"
        lead = Boundary(whole, Window(0, whole.last, 1.0))
        steps = sorted(inquiry.boundaries, key=lambda boundary: whole.ids.index(boundary.first))
        listed = [findings.finding(lead, leads=True, cause=cause), *(findings.finding(b, leads=False) for b in steps)]
        return _verdict(replace(inquiry, unexplained=[]), lead, listed, whole.drift if whole.drift > 0.5 else None)
    window = whole.credible(max(whole.wanted, (1 + spec.confidence) / 2))
    earlier = any(i <= window.before and odds > SUSPICIOUS for i, odds in whole.odds.items())
    if window.first - window.before in (1, whole.last) or earlier or whole.drift > 0.1:
        return cannot_tell(
            f"the ends seem to differ, but the budget of {spec.max_runs} runs ended before a boundary was confirmed. "
            "Raise --max-runs; finished trials are reused."
        )
    lead = Boundary(whole, window)
    cause = f"the budget of {spec.max_runs} runs ended before that could be narrowed (raise --max-runs)"
    return _verdict(
        replace(inquiry, unexplained=[]), lead, [findings.finding(lead, leads=True, cause=cause)], window.chance
    )


def _difference(history: History, part: Part) -> str:
    old, new = (history.for_judge(None).end(end) for end in (part.range.ids[0], part.range.ids[-1]))
    if (judge := part.judge) is None:
        return f"{old.name} and {new.name} may differ"
    return ", while ".join(f"{end.name} {judge.describe(end.usable(judge))}" for end in (new, old))


def _notes(inquiry: Inquiry, lead: Boundary) -> list[str]:
    whole, belief, window = inquiry.whole, lead.belief, lead.window
    history, searched = whole.history, whole.range
    spec = history.spec
    notes = list(lead.judge.remarks([run for runs in belief.usable.values() for run in runs]))
    if skipped := unaudited(belief, window.before):
        notes.append(
            f"Earlier releases that were not run are inferred to be like {searched.name(belief.ids[0])} "
            f"({len(skipped)} of them); --all runs every release."
        )
    if declined := [belief.ids[i] for i in skipped if belief.ids[i] in history.declined]:
        notes.append(
            f"The audit had no time for the downloads of {findings.listed(searched.package, declined)}; "
            "--audit SECONDS gives it more."
        )
    steering = borrowing.rough(belief).history
    if started := [
        one for one in belief.ids[1 : window.before] if one in steering.followed and not steering.full.get(one)
    ]:
        notes.append(
            f"Some earlier releases ({len(started)}) were stopped once they had started like "
            f"{searched.name(belief.ids[0])}. One that goes wrong only later in its run is not seen; "
            "--no-shortcuts finds it."
        )
    notes += borrowing.notes(whole if borrowing.contradiction(whole) else belief)
    if flipped := [
        belief.ids[i] for i, odds in borrowing.rough(belief).odds.items() if i > window.first and odds < CHANGED_BACK
    ]:
        hint = "" if spec.all else "; --all lists every change"
        notes.append(f"It changes back later in the range, on {findings.listed(searched.package, flipped)}{hint}.")
    if findings.is_contrary(lead) and searched.finds_fix:
        notes.append(
            f"The ends may be swapped: {searched.name(searched.bad)}, given as bad, looks better than the good end."
        )
    elif findings.is_contrary(lead):
        notes.append(
            f"By this measure {searched.name(lead.first)} looks better than the release before it. "
            "A bug can flatter a metric, so it is given as a change."
        )
    if spec.metric and lead.judge.rank.gives_no_numbers:
        notes.append(f"{spec.metric} is alike on the releases that report it; on the others it could not be compared.")
    if spec.all and (unfinished := all_changes.outstanding(whole)):
        notes.append(
            f"The budget of {spec.max_runs} runs ended with {len(unfinished)} releases not run or not settled, so the "
            "list of changes may lack some. Raise --max-runs."
        )
    notes += [f"Left unexplained: {_difference(history, part)}. Bisect that range." for part in inquiry.unexplained]
    notes += [f"A slight change besides: {_difference(history, part)}." for part in inquiry.slight]
    notes += [f"Not compared one by one: {part.what}." for part in belief.usable[window.first][0].left_out]
    return notes

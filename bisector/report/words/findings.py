"""A boundary as a finding: the symptom, its two versions, and one sentence."""

import math

from bisector.judges.level import LevelJudge
from bisector.report.words import stored
from bisector.report.words.symptoms import describe, described, title, why_untestable
from bisector.report.words.text import listed, named, say, sentences
from bisector.runs.exact import Runs
from bisector.search.boundary import Boundary
from bisector.search.history import History
from bisector.search.leading import is_contrary
from bisector.search.search import Part
from bisector.verdict import Finding, Text

_VERBS = {"worse": "makes it worse", "better": "makes it better", "changed": "brings a change"}


def improves_a_gate(boundary: Boundary) -> bool:
    """There nobody has called the new lock bad."""
    return boundary.belief.history.spec.gate and boundary.effect == "better"


def finding(boundary: Boundary, text: Text, *, leads: bool) -> Finding:
    # The user calls the newer end bad, so a metric that it flatters is no improvement.
    is_flattered = (
        leads and is_contrary(boundary) and not (boundary.belief.range.finds_fix or improves_a_gate(boundary))
    )
    old, new = (value if math.isfinite(value) else None for value in boundary.values or (math.nan, math.nan))
    return Finding(
        title(boundary.judge.symptom),
        "changed" if is_flattered and boundary.not_narrowed != "not_searched" else boundary.effect,
        "found" if boundary.names_one else "range",
        boundary.before,
        boundary.first,
        boundary.suspects,
        str(text),
        about=boundary.judge.symptom,
        values=(old, new) if boundary.values else None,
        reason=boundary.range_reason,
        advice=text.advice,
    )


def contrast(boundary: Boundary) -> str:
    """What the first new version does, and what the one before it does."""
    judge, before = boundary.judge, named(boundary.belief.range.package, boundary.before)
    old, new = describe(judge, boundary.runs[0]), described(judge, boundary.runs[1])
    caveat = " (one deterministic run a release)" if isinstance(judge, LevelJudge) and judge.deterministic else ""
    return f"it {new}, while {before} {old}{caveat}"


def sentence(boundary: Boundary, *, leads: bool) -> Text:
    before, first = (named(boundary.belief.range.package, one) for one in (boundary.before, boundary.first))
    old, new = describe(boundary.judge, boundary.runs[0]), described(boundary.judge, boundary.runs[1])
    match boundary.range_reason:
        case None:
            opening = f"{first} is the {_role(boundary)}" if leads else f"{first} {_VERBS[boundary.effect]}"
            return sentences(f"{opening}: {contrast(boundary)}.")
        case "not_searched":
            return sentences(f"{first} {new}, while {before} {old}.")
        case "unreleased":
            return sentences(
                f"{'The' if leads else 'Another'} change comes after {before} and by {first}: {contrast(boundary)}."
            )
    opening = f"The {_role(boundary)}" if leads else "Another change"
    span = f"{opening} comes after {before}, which {old}, and by {first}, which {new}"
    return say("{span}; {why}.", span=span, why=_why_a_range(boundary))


def _role(boundary: Boundary) -> str:
    if not boundary.belief.range.finds_fix:
        return "first better release" if improves_a_gate(boundary) else "first bad release"
    # A regression is never called a fix, whichever end was given as good.
    return "first release like the good end" if is_contrary(boundary) else "first fixed release"


def _why_a_range(boundary: Boundary) -> Text:
    history, untestable = boundary.belief.history, boundary.suspects[:-1]
    if boundary.range_reason == "drift":
        return say("it drifts there gradually, in several small steps, so no one release is the cause")
    if boundary.range_reason == "budget":
        template = "the budget of {runs} runs ended before that could be narrowed (raise {--max-runs})"
        return say(template, runs=history.spec.max_runs)
    why = untestable_because(history.exact[untestable[0]], boundary.judge.metric)
    return say("{those} cannot be tested ({why})", those=listed(boundary.belief.range.package, untestable), why=why)


def untestable_because(runs: Runs, metric: str | None) -> Text:
    """A node's sentence on a failed build may name one of our options. A repro's own failure does not."""
    why = why_untestable(runs, metric)
    is_a_nodes = any(run.status == "unbuildable" and run.failure and run.failure.message == why for run in runs)
    return stored.read(why) if is_a_nodes else sentences(why)


def difference(history: History, part: Part) -> str:
    """Between the two ends of a part that was not narrowed."""
    old, new = (history.over_seeds().end(end) for end in (part.range.ids[0], part.range.ids[-1]))
    package, judge = part.range.package, part.judge
    if judge is None:
        return f"{named(package, old.id)} and {named(package, new.id)} may differ"
    new_did, old_did = described(judge, new.usable(judge)), describe(judge, old.usable(judge))
    return f"{named(package, new.id)} {new_did}, while {named(package, old.id)} {old_did}"

"""What a release means for a watch. It is pure: it asks for comparisons and bisections, and is replayed as they end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import Version

from bisector.releases import Release
from bisector.runs.exact import RunsByCandidate
from bisector.verdict import Verdict

GOOD = ("good", "fixed")
BAD = ("regressed", "changed", "still_bad")
TROUBLED = ("inconclusive", "cannot_run")


@dataclass(frozen=True)
class Ask:
    """With `good` newer than `bad`, a bisection looks for the fix."""

    kind: Literal["compare", "bisect"]
    good: str
    bad: str

    def __str__(self) -> str:
        return f"{self.kind} {self.good} {self.bad}"


@dataclass(frozen=True)
class Answer:
    """`effect` is how the bad end compares with the good one."""

    effect: Literal["same", "better", "worse", "changed", "inconclusive", "cannot_run"]
    message: str = ""
    symptom: str | None = None
    first: str | None = None
    bisection: str | None = None
    # Set if it rests on a prefix of the training.
    first_steps: int | None = None

    @property
    def differs(self) -> bool:
        return self.effect in ("worse", "changed")


@dataclass(frozen=True)
class Standing:
    """`against` is the good release that it was held to; a baseline has none.

    `first` is where its regression, or its fix, began.
    """

    release: str
    status: str
    against: str | None = None
    symptom: str | None = None
    first: str | None = None


@dataclass(frozen=True)
class Decision:
    standing: Standing
    message: str
    bisection: str | None = None
    news: Literal["regression", "change", "fix", "cannot_run", "trouble"] | None = None


Answering = Callable[[Ask], Answer]


def out_by(history: Sequence[Release], release: Release) -> list[Release]:
    """So that after downtime, the answer is the one that it would have been on the day."""
    return [r for r in history if not (r.uploaded and release.uploaded) or r.uploaded <= release.uploaded]


def answer_of(ask: Ask, verdict: Verdict, runs: RunsByCandidate) -> Answer:
    ran = any(run.status in ("passed", "failed") for run in runs[ask.bad].exact)
    works = any(run.status == "passed" for run in runs[ask.good].exact)
    if verdict.fault or (ask.kind == "compare" and not (ran and works)):
        return Answer("cannot_run", verdict.message)
    symptom = verdict.findings[0].symptom if verdict.findings else None
    first = verdict.first if verdict.outcome in ("found", "range") and ask.kind == "bisect" else None
    effect = verdict.ends if verdict.outcome != "inconclusive" else None
    # With --stop-after, the prefix is all that the watch is asked to look at.
    if verdict.prefix and not verdict.prefix.after_time_out and verdict.ends == "same":
        effect = "same"
    steps = verdict.prefix.steps if verdict.prefix else None
    return Answer(effect or "inconclusive", verdict.message, symptom, first, first_steps=steps)


def decide(release: str, others: Sequence[Standing], versions: Sequence[str], answer: Answering) -> Decision:
    """`others` are the watch's other checks and `versions` the releases out by then, both in ascending order."""
    earlier = [other for other in others if Version(other.release) < Version(release)]
    previous = _previous(release, others, versions, answer)
    if previous is None:
        return Decision(Standing(release, "inconclusive"), "There is no earlier good release to compare it with.")
    against = previous.release if previous.status in GOOD else previous.against
    assert against is not None
    compared = answer(Ask("compare", against, release))
    if compared.effect in TROUBLED:
        decision = _trouble(release, against, compared)
    elif previous.status in BAD:
        decision = (_still_bad if compared.differs else _fix)(release, against, previous, compared, answer)
    elif compared.differs:
        decision = _regression(release, against, against, answer)
    else:
        decision = _drift(release, against, earlier, compared, answer)
    if decision.news == "cannot_run" and earlier and earlier[-1].status == "cannot_run":
        return replace(decision, news=None)
    return decision


def _previous(release: str, others: Sequence[Standing], versions: Sequence[str], answer: Answering) -> Standing | None:
    """How things stood just before it. A backport may follow a release that was never checked."""
    version, checked = Version(release), {other.release for other in others}
    settled = [other for other in others if other.status in GOOD + BAD]
    lower = next((other for other in reversed(settled) if Version(other.release) < version), None)
    upper = next((other for other in settled if Version(other.release) > version), None)
    gap = [v for v in versions if v not in checked and Version(lower.release if lower else "0") < Version(v) < version]
    if not gap or not upper or Version(gap[-1]).release[:2] != version.release[:2]:
        return lower
    parent, like = gap[-1], lower
    if lower and upper.first and Version(lower.release) < Version(upper.first) <= Version(parent):
        like = upper
    elif lower and lower.status in GOOD and upper.status in BAD and not upper.first:
        like = upper if answer(Ask("compare", lower.release, parent)).differs else lower
    return replace(like, release=parent) if like else Standing(parent, "good")


def _trouble(release: str, against: str, found: Answer) -> Decision:
    if found.effect == "cannot_run":
        return Decision(Standing(release, "cannot_run", against), found.message, found.bisection, "cannot_run")
    return Decision(Standing(release, "inconclusive", against), found.message, found.bisection, "trouble")


def _regression(release: str, against: str, start: str, answer: Answering) -> Decision:
    found = answer(Ask("bisect", start, release))
    if not found.first:
        return _trouble(release, against, found)
    changed = found.effect == "changed"
    standing = Standing(release, "changed" if changed else "regressed", against, found.symptom, found.first)
    return Decision(standing, found.message, found.bisection, "change" if changed else "regression")


def _drift(release: str, against: str, earlier: Sequence[Standing], compared: Answer, answer: Answering) -> Decision:
    """Steps too small to see one by one add up."""
    so_far = f" in the first {compared.first_steps:,} steps" if compared.first_steps else ""
    message = compared.message if compared.effect == "better" else f"Behaves like {against}{so_far}."
    baselines = [other.release for other in earlier if other.status in GOOD and other.against is None]
    if baselines and baselines[-1] != against:
        baseline = baselines[-1]
        since = answer(Ask("compare", baseline, release))
        if since.differs:
            return _regression(release, baseline, baseline, answer)
        if since.effect == "inconclusive":
            return _trouble(release, baseline, since)
        if since.effect == "cannot_run":
            message += f" Not compared with the baseline: {since.message}"
    return Decision(Standing(release, "good", against), message, compared.bisection)


def _fix(release: str, against: str, previous: Standing, compared: Answer, answer: Answering) -> Decision:
    found = answer(Ask("bisect", release, previous.release))
    if found.first:
        standing = Standing(release, "fixed", against, previous.symptom, found.first)
        return Decision(standing, found.message, found.bisection, "fix")
    if found.effect == "same":
        found = replace(found, message=f"It can be told neither from {against} (good) nor {previous.release} (bad).")
    return _trouble(release, against, found)


def _still_bad(release: str, against: str, previous: Standing, compared: Answer, answer: Answering) -> Decision:
    """Unless it is bad in a new way."""
    first, decision = previous.first, None
    if previous.symptom and compared.symptom != previous.symptom:
        decision = _regression(release, against, against, answer)
        first = decision.standing.first
        if first and Version(first) <= Version(previous.release):
            decision = None
    if decision is None and answer(Ask("compare", previous.release, release)).differs:
        decision = _regression(release, against, previous.release, answer)
    standing = Standing(release, "still_bad", against, compared.symptom, first)
    return decision or Decision(standing, compared.message, compared.bisection)

"""What a watch's policy may ask about two releases, and what a verdict tells it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from bisector import tuning
from bisector.judges.crash import commonest_failure
from bisector.metrics.names import better_by_name
from bisector.runs.exact import Runs, RunsByCandidate
from bisector.runs.print_sites import printed
from bisector.trial import Failure, Observation
from bisector.verdict import Finding, Verdict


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
    # The leading one first. Empty unless the verdict names a release or a range.
    findings: tuple[Finding, ...] = ()
    # Set if the bad end always fails, so that nothing else of it can be seen.
    failure: Failure | None = None
    # The first run of the good end and of the bad one, if both passed.
    runs: tuple[Observation, Observation] | None = None
    bisection: str | None = None
    # Set if it rests on a prefix of the training.
    first_steps: int | None = None

    @property
    def differs(self) -> bool:
        return self.effect in ("worse", "changed")

    @property
    def is_of_a_side_result(self) -> bool:
        """Whether what differs is a printed value, or a series that is no loss or score."""
        about = self.findings[0].about if self.findings else None
        return bool(about and (about.site or (about.series and not better_by_name(about.series))))

    @property
    def symptom(self) -> str | None:
        return self.findings[0].symptom if self.findings else None


Answering = Callable[[Ask], Answer]


def _passes_a_test(runs: Runs) -> bool:
    return any(None in run.tests.values() for run in runs)


def _passes(runs: Runs) -> bool:
    return any(run.status == "passed" for run in runs)


def _are_a_pair(one: Observation, other: Observation) -> bool:
    return one.status == other.status == "passed" and one.trial.seed == other.trial.seed == 0


def goes_back(change: Answer, from_the_good: Answer) -> bool:
    """Whether a change with no direction, between two bad releases, gives the good release's result again."""
    symptom = change.findings[0].about if change.findings else None
    if not (symptom and change.runs and from_the_good.runs):
        return False
    (old, new), good = change.runs, from_the_good.runs[0]
    if symptom.site:
        return printed(new, symptom.site) == printed(good, symptom.site) != printed(old, symptom.site)
    if symptom.series is None or not all(symptom.series in run.series for run in (old, new, good)):
        return False
    was, now = (abs(run.series[symptom.series].tail - good.series[symptom.series].tail) for run in (old, new))
    return now < tuning.BAD_FROM * was


def rests_on_nan(answer: Answer) -> bool:
    """Whether the bad end is better only because the good one gives no finite number."""
    symptom = answer.findings[0].about if answer.findings and answer.effect == "better" else None
    series = answer.runs[0].series.get(symptom.series or "") if symptom and answer.runs else None
    return series is not None and not math.isfinite(series.tail)


def answer_of(ask: Ask, verdict: Verdict, runs: RunsByCandidate) -> Answer:
    good, bad = runs[ask.good].exact, runs[ask.bad].exact
    # Beside a release that is bad itself, any other would look good. Tests are still compared one by one.
    is_a_standard = _passes_a_test(good) or (_passes(good) and verdict.both_ends != "bad")
    ran = any(run.status in ("passed", "failed") for run in bad)
    if verdict.fault or (ask.kind == "compare" and not (ran and is_a_standard)):
        return Answer("cannot_run", verdict.message)
    effect = verdict.ends if verdict.outcome != "inconclusive" else None
    # With --stop-after, the prefix is all that the watch is asked to look at.
    if verdict.prefix and not verdict.prefix.after_time_out and verdict.ends == "same":
        effect = "same"
    if verdict.ends == "better" and _passes_a_test(good):
        effect = "better"
    return Answer(
        effect or "inconclusive",
        verdict.message,
        verdict.findings if verdict.outcome in ("found", "range") else (),
        None if _passes(bad) or _passes_a_test(bad) else commonest_failure(bad),
        runs=next(((a, b) for a in good for b in bad if _are_a_pair(a, b)), None),
        first_steps=verdict.prefix.steps if verdict.prefix else None,
    )

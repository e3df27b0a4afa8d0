"""--judge change: a version is bad when, at one seed, its numbers or its output are not those of the good one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.judges.comparison import (
    CannotTell,
    Comparison,
    End,
    NoDifference,
    Reason,
    Strictness,
    is_mostly_unusable,
    more_runs,
)
from bisector.judges.events import EventJudge
from bisector.judges.evidence import Evidence
from bisector.judges.judge import Rank
from bisector.metrics.names import is_cost, preference
from bisector.metrics.values import Lines
from bisector.runs.exact import Runs
from bisector.runs.print_sites import LIBRARY, printed, site_names
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Effect, Symptom


class TooFewFinish(CannotTell):
    pass


class NumbersDoNotRepeat(CannotTell):
    """The good end gives other numbers on each run of one seed."""


@dataclass(frozen=True)
class OutputDoesNotRepeat(CannotTell):
    symptom: Symptom


@dataclass(frozen=True)
class DiffersInSomeRuns(CannotTell):
    symptom: Symptom


class ExactlyEqual(NoDifference):
    pass


@dataclass(frozen=True, kw_only=True)
class ChangeJudge(EventJudge):
    """Watches a series, the output of one line of the repro, or all output. `ends` are a good run and a bad one."""

    ends: tuple[Observation, Observation]
    name: str = "change"
    rank: Rank = Rank.ASKED
    event_is: Effect = "changed"

    @property
    def site(self) -> str | None:
        return self.symptom.site

    def fingerprint(self, run: Observation) -> Lines | None:
        if run.status != "passed":
            return None
        if self.metric:
            return (run.series[self.metric].digest,) if self.metric in run.series else None
        return printed(run, self.site) if self.site else (run.output_digest,)

    def shows(self, run: Observation) -> bool | None:
        own = self.fingerprint(run)
        return None if own is None else own != self.fingerprint(self.ends[0])

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        return replace(super()._weigh(good, bad, groups), confirmations=(2, 2))

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        return self.fingerprint(run) == self.fingerprint(runs[0])


def change_judges(spec: Spec, good: Runs, bad: Runs) -> list[ChangeJudge]:
    """One for each thing that the ends could differ in, the most important first."""
    ends = good[0], bad[0]
    results = [name for name, series in ends[0].series.items() if not series.volatile and not is_cost(name)]
    names = sorted([spec.metric] if spec.metric else results, key=preference)
    symptoms = [Symptom("exact_values", name) for name in names if all(name in run.series for run in ends)]
    if not spec.metric:
        if all(run.output for run in ends):
            symptoms += [Symptom("output", site=site) for site in (*site_names([*good, *bad]), LIBRARY)]
        if not all(run.output and not run.left_out for run in ends):
            symptoms.append(Symptom("output"))
    return [ChangeJudge(symptom=symptom, ends=ends) for symptom in symptoms]


def compare_exactly(spec: Spec, good: End, bad: End, strictness: Strictness) -> Comparison | None:
    judges = change_judges(spec, good.passed, bad.passed)
    if strictness.is_screening and not any(judge.shows(bad.passed[0]) for judge in judges):
        return None
    if (passes := min(len(good.passed), len(bad.passed))) < 2:
        gives_up = is_mostly_unusable(min(len(good.runs), len(bad.runs)), passes)
        return TooFewFinish() if gives_up else more_runs(good, bad)
    repeating = [judge for judge in judges if not any(map(judge.shows, good.passed))]
    for judge in repeating:
        # A library's new line may be another on each run.
        is_steady = judge.site != LIBRARY or judge.is_like(bad.passed[1], bad.passed, ())
        if is_steady and all(map(judge.shows, bad.passed)):
            return judge
    return _why_none_differs(judges, repeating, bad)


def _why_none_differs(judges: list[ChangeJudge], repeating: list[ChangeJudge], bad: End) -> Reason:
    if any(judge.metric for judge in judges) and not any(judge.metric for judge in repeating):
        return NumbersDoNotRepeat()
    for judge in judges:
        if judge not in repeating and not judge.metric and judge.site != LIBRARY:
            return OutputDoesNotRepeat(judge.symptom)
    for judge in repeating:
        if judge.site != LIBRARY and any(map(judge.shows, bad.passed)):
            return DiffersInSomeRuns(judge.symptom)
    return ExactlyEqual()

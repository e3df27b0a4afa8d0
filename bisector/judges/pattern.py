"""--bad-if and --good-if: a run is judged by whether a line of its output matches."""

from dataclasses import dataclass

from bisector.judges.comparison import CannotTell, Comparison, End, NoDifference, Strictness, more_runs
from bisector.judges.crash import commonest_failure, same_failure
from bisector.judges.events import EventJudge, compare_events
from bisector.judges.judge import Rank
from bisector.spec import Spec
from bisector.trial import Failure, Observation
from bisector.verdict import Symptom


@dataclass(frozen=True, kw_only=True)
class PatternJudge(EventJudge):
    """A run that fails before any match says nothing. With only `good_if`, failing as the bad end does is bad."""

    bad_if: str | None
    good_if: str | None
    bad_failure: Failure | None = None
    name: str = "pattern"
    rank: Rank = Rank.ASKED

    def shows(self, run: Observation) -> bool | None:
        if run.output is None or run.status not in ("passed", "failed"):
            return None
        if run.output.bad_match is not None or run.output.good_match is not None:
            return run.output.bad_match is not None
        if self.bad_if and self.good_if:
            return None
        if run.status == "passed":
            return self.bad_if is None
        expected = self.good_if and self.bad_failure and run.failure and same_failure(self.bad_failure, run.failure)
        return True if expected else None


@dataclass(frozen=True)
class NeitherPatternMatches(CannotTell):
    judge: PatternJudge


@dataclass(frozen=True)
class PatternsSwapped(CannotTell):
    judge: PatternJudge


@dataclass(frozen=True)
class GoodByThePatterns(NoDifference):
    judge: PatternJudge


def compare_patterns(spec: Spec, good: End, bad: End, strictness: Strictness, clean_runs: int) -> Comparison | None:
    """None if an end fails without a match, so that its failure is compared instead."""
    symptom = Symptom("match", pattern=spec.bad_if) if spec.bad_if else Symptom("no_match", pattern=spec.good_if)
    judge = PatternJudge(
        symptom=symptom, bad_if=spec.bad_if, good_if=spec.good_if, bad_failure=commonest_failure(bad.runs)
    )
    if any(not end.passed and not judge.usable_runs(end.runs) for end in (good, bad)):
        return None
    if compared := compare_events(spec, judge, good, bad, strictness):
        return compared
    if not all(judge.usable_runs(end.runs) for end in (good, bad)):
        return NeitherPatternMatches(judge)
    if judge.count(good.runs)[0]:
        return PatternsSwapped(judge)
    return more_runs(bad) if len(bad.runs) < clean_runs else GoodByThePatterns(judge)

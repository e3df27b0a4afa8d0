"""--bad-if and --good-if: a run is judged by whether a line of its output matches."""

from dataclasses import dataclass

from bisector.judges.comparison import Comparison, End, Scrutiny, cannot_tell, more, same
from bisector.judges.crash import brief, commonest_failure, same_failure
from bisector.judges.events import EventJudge, compare_events
from bisector.judges.judge import Rank
from bisector.judges.places import quoted
from bisector.spec import Spec
from bisector.trial import Failure, Observation


@dataclass(frozen=True, kw_only=True)
class PatternJudge(EventJudge):
    """A run that fails before any match says nothing, unless it lacks `good_if` by failing as the bad end does."""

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

    def words(self, run: Observation) -> str:
        if run.output and (match := run.output.bad_match or run.output.good_match):
            return quoted([match])
        patterns = " or ".join(f"`{pattern}`" for pattern in (self.bad_if, self.good_if) if pattern)
        failed = f", and fails with {brief(run.failure)}" if run.failure and run.status != "passed" else ""
        return f"prints no line that matches {patterns}{failed}"


def compare_patterns(spec: Spec, good: End, bad: End, scrutiny: Scrutiny, clean_runs: int) -> Comparison | None:
    """None if an end fails without a match, which is then the failure's to explain."""
    symptom = f"output matches {spec.bad_if}" if spec.bad_if else f"output does not match {spec.good_if}"
    judge = PatternJudge(
        symptom=symptom, bad_if=spec.bad_if, good_if=spec.good_if, bad_failure=commonest_failure(bad.runs)
    )
    if any(not end.passed and not judge.usable_runs(end.runs) for end in (good, bad)):
        return None
    if compared := compare_events(spec, judge, good, bad, scrutiny):
        return compared
    facts = " and ".join(f"{end.name} {judge.words(end.runs[0])}" for end in (good, bad))
    if not all(judge.usable_runs(end.runs) for end in (good, bad)):
        return cannot_tell(f"{facts}. Check the patterns against `bisector logs`.")
    if judge.count(good.runs)[0]:
        return cannot_tell(f"the ends look swapped: {facts}. Swap --good and --bad, or --good-if and --bad-if.")
    if len(bad.runs) < clean_runs:
        return more(bad)
    return same(f"Both ends are good: {facts}. Check the pattern against `bisector logs`, or try another --bad.")

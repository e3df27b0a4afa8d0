"""--judge change: a candidate is bad when, at one seed, its numbers or its output are not those of the good end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.judges.comparison import Comparison, End, Scrutiny, cannot_tell, more, same
from bisector.judges.events import EventJudge
from bisector.judges.evidence import Evidence, Runs
from bisector.judges.judge import Rank
from bisector.judges.places import LIBRARY, places, printed, quoted
from bisector.metrics.names import is_cost, preference
from bisector.metrics.values import Lines
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Effect

_MAKE_IT_REPEAT = "To compare exact values, seed all of the repro's generators and use deterministic algorithms."


@dataclass(frozen=True, kw_only=True)
class ChangeJudge(EventJudge):
    """Of the series `metric`, else the lines of `place`, else all of standard output. `ends` are a run of each."""

    place: str | None = None
    ends: tuple[Observation, Observation]
    name: str = "change"
    rank: Rank = Rank.ASKED
    event_is: Effect = "changed"

    def fingerprint(self, run: Observation) -> Lines | None:
        if run.status != "passed":
            return None
        if self.metric:
            return (run.series[self.metric].digest,) if self.metric in run.series else None
        return printed(run, self.place) if self.place else (run.output_digest,)

    def shows(self, run: Observation) -> bool | None:
        own = self.fingerprint(run)
        return None if own is None else own != self.fingerprint(self.ends[0])

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        return replace(super()._weigh(good, bad, groups), confirmations=(2, 2))

    def words(self, run: Observation) -> str:
        if self.metric:
            return f"gives {self.metric} {run.series[self.metric].tail:.10g}"
        if self.place is None:
            return f"prints output with the digest {run.output_digest}"
        shown, other = printed(run, self.place) or (), printed(self.ends[not self.shows(run)], self.place) or ()
        return quoted([line for line in shown if line not in other] or shown)

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        return self.fingerprint(run) == self.fingerprint(runs[0])


def change_judges(spec: Spec, good: Runs, bad: Runs) -> list[ChangeJudge]:
    """For all that the ends could differ in, the weightiest first."""
    ends = good[0], bad[0]
    results = [name for name, series in ends[0].series.items() if not series.volatile and not is_cost(name)]
    names = [spec.metric] if spec.metric else results
    judges = [
        ChangeJudge(metric=name, symptom=f"{name}: exact values", ends=ends)
        for name in sorted(names, key=preference)
        if name in ends[0].series and name in ends[1].series
    ]
    if spec.metric:
        return judges
    if all(run.output for run in ends):
        judges += [
            ChangeJudge(place=at, symptom=f"output of {at}", ends=ends) for at in (*places([*good, *bad]), LIBRARY)
        ]
    if not all(run.output and not run.left_out for run in ends):
        judges.append(ChangeJudge(symptom="standard output", ends=ends))
    return judges


def compare_exactly(spec: Spec, good: End, bad: End, scrutiny: Scrutiny) -> Comparison | None:
    judges = change_judges(spec, good.passed, bad.passed)
    if scrutiny.screens and not any(judge.shows(bad.passed[0]) for judge in judges):
        return None
    if min(len(good.passed), len(bad.passed)) < 2:
        if min(len(good.runs), len(bad.runs)) < 12:
            return more(good, bad)
        return cannot_tell("too few runs of the ends finish. See their logs.")
    steady = [judge for judge in judges if not any(map(judge.shows, good.passed))]
    for judge in steady:
        # A library's new line may be another on each run.
        if all(map(judge.shows, bad.passed)) and (
            judge.place != LIBRARY or judge.is_like(bad.passed[1], bad.passed, ())
        ):
            note = f"Judged by {judge.metric or judge.symptom}; --metric picks another series."
            return judge if spec.metric else replace(judge, notes=(note,))
    if any(judge.metric for judge in judges) and not any(judge.metric for judge in steady):
        return cannot_tell(f"{good.name} gives other numbers on each run of one seed. {_MAKE_IT_REPEAT}")
    if unsteady := [judge for judge in judges if judge not in steady and not judge.metric and judge.place != LIBRARY]:
        return cannot_tell(f"the {unsteady[0].symptom} is another on each run of one seed. {_MAKE_IT_REPEAT}")
    if fickle := [j for j in steady if j.place != LIBRARY and any(map(j.shows, bad.passed))]:
        return cannot_tell(f"{bad.name} differs in the {fickle[0].symptom} in some runs only. {_MAKE_IT_REPEAT}")
    return same(f"{good.name} and {bad.name} are identical at the same seed. Try a wider range.")

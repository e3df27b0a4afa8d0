"""The events that are watched besides failures and results. A new symptom of this sort is added here.

An event counts if the bad version shows it and the good one never does. One that ranks no lower than a missing series
is compared right after the losses, and any other after the printed values.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from bisector import tuning
from bisector.judges import output
from bisector.judges.events import EventJudge
from bisector.judges.judge import Rank
from bisector.judges.results import Results
from bisector.trial import Observation
from bisector.verdict import Effect, Symptom


@dataclass(frozen=True, kw_only=True)
class MissingSeriesJudge(EventJudge):
    name: str = "metric"
    rank: Rank = Rank.MISSING_SERIES
    event_is: Effect = "changed"
    fewest_runs: int = tuning.FEWEST_SEEDS
    fewest_events: int = 2

    def shows(self, run: Observation) -> bool | None:
        return self.metric not in run.series if run.status == "passed" else None


def further_event_judges(results: Results) -> Iterator[EventJudge]:
    for name in results.required_series:
        yield MissingSeriesJudge(symptom=Symptom("presence", name))
    for site in output.judged_by_wording(results):
        if judge := output.wording_judge(site, results.good.passed, results.bad.passed):
            yield judge

"""Judges of an event, which a run shows or does not: a crash, a NaN, a changed line. They count the runs that do."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from bisector import tuning
from bisector.judges import count_model
from bisector.judges.comparison import BothBad, CannotTell, Comparison, End, Strictness, missing_seeds, more_runs
from bisector.judges.evidence import Evidence
from bisector.judges.judge import Judge
from bisector.runs.exact import Runs
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Effect


@dataclass(frozen=True, kw_only=True)
class EventJudge(Judge):
    """The event is what the bad version shows."""

    # How showing it compares with not showing it.
    event_is: Effect = "worse"
    # It takes so many runs of each end, and so many events among them, to tell the ends apart.
    fewest_runs: int = 1
    fewest_events: int = 1
    # For the report: why it judges `at_one_seed`.
    good_fails_at_other_seeds: bool = False

    @abstractmethod
    def shows(self, run: Observation) -> bool | None:
        """None if the run says nothing."""

    def usable(self, run: Observation) -> bool:
        return self.shows(run) is not None

    def count(self, runs: Runs) -> count_model.Count:
        shown = [shows for run in runs if (shows := self.shows(run)) is not None]
        return sum(shown), len(shown)

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        return count_model.weigh(self.count(good), self.count(bad), [self.count(group) for group in groups])

    def effect(self, start: Runs, end: Runs) -> Effect:
        (before, of_before), (after, of_after) = self.count(start), self.count(end)
        if self.event_is == "changed" or after * of_before > before * of_after:
            return self.event_is
        return "better" if self.event_is == "worse" else "worse"


@dataclass(frozen=True)
class TooRare(CannotTell):
    judge: EventJudge


@dataclass(frozen=True)
class BothShowIt(BothBad):
    judge: EventJudge


def compare_events(spec: Spec, judge: EventJudge, good: End, bad: End, strictness: Strictness) -> Comparison | None:
    """None if the bad end never shows the event."""
    (good_events, good_runs), (bad_events, bad_runs) = counts = judge.count(good.runs), judge.count(bad.runs)
    if not bad_events or not good_runs or (good_events and strictness.is_screening):
        return None
    may_run = min(len(good.runs), len(bad.runs)) < tuning.MOST_RUNS_FOR_AN_EVENT
    if min(good_runs, bad_runs) < judge.fewest_runs and may_run:
        return more_runs(good, bad)
    if good_events / good_runs < bad_events / bad_runs and count_model.rates_differ(*counts) >= 1 / strictness.error:
        return judge
    if not good_events and not strictness.draws_differ and _few_events_will_do(spec, judge, *counts):
        return _unless_the_seed_causes_it(judge, good, bad, strictness)
    both_always_show_it = all(events == runs >= tuning.FEWEST_SEEDS for events, runs in counts)
    if may_run and not both_always_show_it:
        return more_runs(good, bad)
    return BothShowIt(judge) if good_events else TooRare(judge)


def _few_events_will_do(spec: Spec, judge: EventJudge, good: count_model.Count, bad: count_model.Count) -> bool:
    """A search goes on to confirm what a few events suggest. A watch's comparison of two releases has no search."""
    events, runs = bad
    if spec.ends_only:
        return events == runs and min(good[1], runs) >= tuning.FEWEST_SEEDS
    return events == runs or events >= judge.fewest_events


def _unless_the_seed_causes_it(judge: EventJudge, good: End, bad: End, strictness: Strictness) -> Comparison | None:
    """The good end has to run at a seed at which the bad end shows the event."""
    seeds = [run.trial.seed for run in bad.runs if judge.shows(run)]
    is_paired = strictness.is_screening or any(run.trial.seed in seeds for run in good.runs)
    return judge if is_paired else missing_seeds(good, seeds[:1])

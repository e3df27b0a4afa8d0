"""Judges of something that a run shows or does not, and whether two ends differ in how often they show it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from bisector.judges import count_model
from bisector.judges.comparison import Comparison, End, Scrutiny, at_seeds, cannot_tell, more, same
from bisector.judges.evidence import Evidence, Runs
from bisector.judges.judge import Judge
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Effect

_MOST_RUNS = 25


@dataclass(frozen=True, kw_only=True)
class EventJudge(Judge):
    """The event is what the bad end shows, and `event_is` how that compares with not showing it.

    It takes `fewest_runs` of each end, and `fewest_events` among them, to tell the ends apart.
    """

    event_is: Effect = "worse"
    fewest_runs: int = 1
    fewest_events: int = 1

    @abstractmethod
    def shows(self, run: Observation) -> bool | None:
        """None if the run says nothing."""

    @abstractmethod
    def words(self, run: Observation) -> str:
        """What one usable run did."""

    def usable(self, run: Observation) -> bool:
        return self.shows(run) is not None

    def count(self, runs: Runs) -> count_model.Count:
        shown = [shows for run in runs if (shows := self.shows(run)) is not None]
        return sum(shown), len(shown)

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        return count_model.weigh(self.count(good), self.count(bad), [self.count(group) for group in groups])

    def describe(self, runs: Runs) -> str:
        showing = [run for run in runs if self.shows(run)]
        if len(showing) in (0, len(runs)):
            return self.words(runs[0])
        return f"{self.words(showing[0])} in {len(showing)} of {len(runs)} runs"

    def effect(self, start: Runs, end: Runs) -> Effect:
        (before, of_before), (after, of_after) = self.count(start), self.count(end)
        if self.event_is == "changed" or after * of_before > before * of_after:
            return self.event_is
        return "better" if self.event_is == "worse" else "worse"


def compare_events(spec: Spec, judge: EventJudge, good: End, bad: End, scrutiny: Scrutiny) -> Comparison | None:
    (on_good, of_good), (on_bad, of_bad) = judge.count(good.runs), judge.count(bad.runs)
    if not on_bad or not of_good or (on_good and scrutiny.screens):
        return None
    may_run = min(len(good.runs), len(bad.runs)) < _MOST_RUNS
    if min(of_good, of_bad) < judge.fewest_runs and may_run:
        return more(good, bad)
    rates_differ = count_model.rates_differ((on_good, of_good), (on_bad, of_bad)) >= 1 / scrutiny.error
    if rates_differ and on_good / of_good < on_bad / of_bad:
        return judge
    # A search goes on to confirm what a few events suggest; a bare comparison has to do that itself.
    always = on_bad == of_bad and (not spec.ends_only or min(of_good, of_bad) >= 3)
    if not on_good and not scrutiny.by_chance and (always or (on_bad >= judge.fewest_events and not spec.ends_only)):
        # The good end may do the same at a seed that it has not run.
        seeds = [run.trial.seed for run in bad.runs if judge.shows(run)]
        is_paired = scrutiny.screens or any(run.trial.seed in seeds for run in good.runs)
        return judge if is_paired else at_seeds(good, seeds[:1])
    if may_run and not (on_good == of_good >= 3 and on_bad == of_bad >= 3):
        return more(good, bad)
    facts = " and ".join(f"{end.name} {judge.describe(judge.usable_runs(end.runs))}" for end in (good, bad))
    if not on_good:
        return cannot_tell(f"the symptom is too rare: {facts}.")
    return same(f"Both ends are bad: {facts}. Try another --good.")

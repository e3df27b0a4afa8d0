"""A shortcut for long runs: the two neighbours of the change give the seeds that the ends would have had to run.

The ends need several seeds to show that they differ, and so do the neighbours. One run of each end is enough to steer
early-stopped runs to the neighbours, which then stand in for the ends at further seeds. Only seed 0 chose them, so
those seeds are fresh evidence. If that shows no difference, the ends are measured as usual.
"""

import math
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.context import Need
from bisector.judges import ends
from bisector.judges.comparison import Comparison, End, MoreRuns
from bisector.judges.judge import Judge
from bisector.judges.level import LevelJudge
from bisector.judges.symptoms import SymptomFinder
from bisector.search import borrowing, choice, early_stop
from bisector.search.belief import Belief
from bisector.search.history import History, Room
from bisector.trial import Guide

_FURTHER_SEEDS = range(1, tuning.FEWEST_SEEDS)


@dataclass(frozen=True)
class StandIns:
    history: History
    # From seed 0 alone. It only steers.
    steering: Belief
    guide: Guide
    may_borrow: bool

    def next_trials(self, room: Room) -> Need[object] | None:
        """None once the shortcut has nothing more to offer."""
        ids, (low, high) = self.steering.ids, early_stop.bracket(self.steering)
        if self.steering.are_neighbours(low, high):
            return self._further_seeds(low, high, room.with_idle_cores)
        chosen = choice.halve(self.steering, low, high, max(room.slots, 1), room.built)[: room.slots]
        trials = [
            replace(self.history.trial(ids[i], 0, "search", self.guide), may_borrow=self.may_borrow) for i in chosen
        ]
        likely = choice.after_halving(self.steering, low, chosen[0], high, room.built) if len(chosen) == 1 else []
        return Need(trials, None, upcoming=[ids[i] for i in likely])

    def _further_seeds(self, low: int, high: int, count: int) -> Need[object] | None:
        history, ids = self.history, self.steering.ids
        wanted = [(ids[i], history.trial(ids[i], seed, "confirm")) for seed in _FURTHER_SEEDS for i in (low, high)]
        missing = [(one, trial) for one, trial in wanted if all(run.trial != trial for run in history.exact[one])]
        if not missing or not isinstance(self._compare(low, high), MoreRuns):
            return None
        idle = [entry for entry in missing if entry not in history.running]
        return Need([trial for _, trial in idle[:count]], None, upcoming=[one for one, _ in idle[count : count + 1]])

    def judge(self) -> Judge | None:
        """The judge, once the ends and their stand-ins together show the difference."""
        low, high = early_stop.bracket(self.steering)
        judge = self._compare(low, high) if self.steering.are_neighbours(low, high) else None
        if not isinstance(judge, LevelJudge) or judge.early_stop_series is None:
            return None
        return replace(judge, stand_ins=(self.steering.ids[low], self.steering.ids[high]))

    def _compare(self, low: int, high: int) -> Comparison:
        spec = self.history.spec
        old, new = self._with_stand_in(0, low), self._with_stand_in(self.steering.last, high)
        good, bad = (new, old) if self.steering.range.finds_fix else (old, new)
        confidence = 1 - tuning.STAND_IN_ERROR_SHARE * (1 - spec.confidence)
        return ends.compare(spec.model_copy(update={"confidence": confidence}), good, bad)

    def _with_stand_in(self, end: int, stand_in: int) -> End:
        own, other = (self.history.end(self.steering.ids[i]) for i in (end, stand_in))
        lacking = set(_FURTHER_SEEDS) - {run.trial.seed for run in own.runs}
        return replace(own, runs=[*own.runs, *(run for run in other.runs if run.trial.seed in lacking)])


def start(history: History) -> StandIns | None:
    """None unless the ends still lack seeds, and their first runs can guide an early stop."""
    spec, searched = history.spec, history.range
    if spec.good is None or spec.judge not in ("auto", "metric") or spec.ends_only or spec.all or spec.has_patterns:
        return None
    good, bad = history.end(searched.good), history.end(searched.bad)
    judge = _judge_of_seed_0(history, good, bad)
    if judge is None or early_stop.learn_guide(spec, judge, good.runs, bad.runs) is None:
        return None
    at_seed_0 = [run for run in history.observations if not run.trial.seed]
    first_runs = History(spec, searched, at_seed_0, [trial for _, trial in history.running], history.normaliser)
    belief = Belief(first_runs, searched, judge.turned() if searched.finds_fix else judge)
    steering = borrowing.for_steering(belief)
    guide = early_stop.trusted_guide(steering)
    return StandIns(history, steering, guide, borrowing.is_allowed(belief)) if guide else None


def _judge_of_seed_0(history: History, good: End, bad: End) -> LevelJudge | None:
    """For the most important number, if one run of each end shows a large shift in it."""
    all_passed = all(len(end.passed) == len(end.runs) for end in (good, bad))
    if not 0 < min(len(good.runs), len(bad.runs)) < tuning.FEWEST_SEEDS or not all_passed or good.runs[0].trial.seed:
        return None
    for judge in SymptomFinder(history.spec, good, bad, error=0).level_judges[:1]:
        old, new = judge.values(good.runs[:1], bad.runs[:1])
        if math.isfinite(old - new) and judge.is_large(old, new):
            return replace(judge, deterministic=True)
    return None

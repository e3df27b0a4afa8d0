"""Searching before the ends are measured, when runs are long.

The ends need several seeds to show that they differ, and so do the neighbours of the answer. One run of each end is
enough to steer short trials to those neighbours, which can then stand in for the ends at further seeds. Only seed 0
chooses them, so those seeds are fresh evidence. If it falls short, the ends are measured as usual.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from bisector.judges import ends
from bisector.judges.comparison import FEWEST_SEEDS, Comparison, End, More
from bisector.judges.judge import Judge
from bisector.judges.level import is_large
from bisector.judges.symptoms import Profiles
from bisector.search import borrowing, choice, early_stop
from bisector.search.belief import Belief
from bisector.search.history import History
from bisector.trial import Guide, Trial

# This is a second chance for the ends to differ by luck, so it gets only a part of the allowed error.
_ERROR_SHARE = 0.2
_SEEDS = range(1, FEWEST_SEEDS)


@dataclass(frozen=True)
class QuickSearch:
    history: History
    # From seed 0 alone. It steers, and no verdict rests on it.
    rough: Belief
    guide: Guide
    may_borrow: bool

    def next_trials(self, free: int, spare: int, built: Collection[str]) -> tuple[list[Trial], list[str]] | None:
        """With the candidates that are likely to come after them. None once it has nothing more to offer."""
        ids, (low, high) = self.rough.ids, early_stop.bracket(self.rough)
        if not self._are_neighbours(low, high):
            chosen = choice.halve(self.rough, low, high, max(free, 1), built)[:free]
            trials = [self.history.trial(ids[i], 0, "search", self.guide) for i in chosen]
            likely = choice.after_halving(self.rough, low, chosen[0], high, built) if len(chosen) == 1 else []
            return [replace(trial, may_borrow=self.may_borrow) for trial in trials], [ids[i] for i in likely]
        wanted = [
            (self.rough.ids[i], self.history.trial(self.rough.ids[i], seed, "confirm"))
            for seed in _SEEDS
            for i in (low, high)
        ]
        missing = [(one, trial) for one, trial in wanted if all(run.trial != trial for run in self.history.full[one])]
        if not missing or not isinstance(self._compare(low, high), More):
            return None
        idle = [(one, trial) for one, trial in missing if (one, trial) not in self.history.running]
        return [trial for _, trial in idle[:spare]], [one for one, _ in idle[spare : spare + 1]]

    def judge(self) -> Judge | None:
        """The judge, once the ends and their short trials together show the difference."""
        low, high = early_stop.bracket(self.rough)
        judge = self._compare(low, high) if self._are_neighbours(low, high) else None
        if not isinstance(judge, Judge) or judge.early_stop_series is None:
            return None
        neighbours = " and ".join(self.rough.range.name(self.rough.ids[i]) for i in (low, high))
        note = f"{neighbours} stood in for the ends at further seeds."
        return replace(judge, notes=(*judge.notes, note))

    def _are_neighbours(self, low: int, high: int) -> bool:
        return self.rough.untestable.issuperset(range(low + 1, high))

    def _compare(self, low: int, high: int) -> Comparison:
        spec = self.history.spec
        old, new = self._joined(0, low), self._joined(self.rough.last, high)
        good, bad = (new, old) if self.rough.range.finds_fix else (old, new)
        return ends.compare(spec.model_copy(update={"confidence": 1 - _ERROR_SHARE * (1 - spec.confidence)}), good, bad)

    def _joined(self, end: int, stand_in: int) -> End:
        own, lent = (self.history.full[self.rough.ids[i]] for i in (end, stand_in))
        lacking = set(_SEEDS) - {run.trial.seed for run in own}
        return replace(
            self.history.end(self.rough.ids[end]), runs=[*own, *(run for run in lent if run.trial.seed in lacking)]
        )


def start(history: History) -> QuickSearch | None:
    """None unless the ends' first runs give a guide, and the ends still lack seeds."""
    spec = history.spec
    if spec.good is None or spec.judge not in ("auto", "metric") or spec.ends_only or spec.all or spec.has_patterns:
        return None
    good, bad = history.full[history.range.good], history.full[history.range.bad]
    if not 0 < min(len(good), len(bad)) < FEWEST_SEEDS or any(run.status != "passed" for run in (*good, *bad)):
        return None
    judges = Profiles(spec, history.end(history.range.good), history.end(history.range.bad), 0).level_judges
    if not judges or not judges[0].usable(good[0]) or not judges[0].usable(bad[0]) or good[0].trial.seed:
        return None
    judge = replace(judges[0], deterministic=True)
    values = judge.values(good[:1], bad[:1])
    if not math.isfinite(values[0] - values[1]) or not is_large(judge, *values):
        return None
    if early_stop.learn_guide(spec, judge, good, bad) is None:
        return None
    at_seed_0 = [run for run in history.observations if not run.trial.seed]
    first = History(spec, history.range, at_seed_0, [trial for _, trial in history.running], history.yardstick)
    own = Belief(first, history.range, judge.turned() if history.range.finds_fix else judge)
    rough = borrowing.rough(own)
    guide = early_stop.trusted_guide(rough)
    return QuickSearch(history, rough, guide, borrowing.is_allowed(own)) if guide else None

"""Where the change is.

Model: candidates behave like the old end up to some candidate, and like the new end from there on; every candidate is
equally likely to be that one. Histories do flip back, so once a candidate is confirmed new on its own runs, all that
comes after it is set aside: the question is which candidate was first.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bisector.candidates.ranges import Range
from bisector.judges.evidence import Floats, log_sum
from bisector.judges.judge import Judge
from bisector.search.drift import chance_of_drift
from bisector.search.history import History

_MANY_RUNS = 5
_CLEAR_MARGIN = 3.0


@dataclass(frozen=True)
class Window:
    """The first new candidate is one of before + 1 .. first, with probability `chance`."""

    before: int
    first: int
    chance: float


class Belief:
    """Candidates are numbered from the old end, 0, to the new end, `last`."""

    def __init__(self, history: History, searched: Range, judge: Judge) -> None:
        spec, history = history.spec, history.for_judge(judge)
        self.history, self.range, self.judge = history, searched, judge
        self.ids = searched.ids
        self.last = len(self.ids) - 1
        tried = {i: runs for i, candidate in enumerate(self.ids) if (runs := history.full.get(candidate))}
        self.usable = {i: usable for i, runs in tried.items() if (usable := judge.usable_runs(runs))}
        for index in [i for i, runs in self.usable.items() if len(runs) < judge.runs_to_tell and 0 < i < self.last]:
            # It has yet to be repeated or, if that failed, is of no use.
            del self.usable[index]
            if len(tried[index]) < judge.runs_to_tell:
                del tried[index]
        self.untestable = {
            i for i, runs in tried.items() if i not in self.usable or len(runs) >= 8 + 4 * len(self.usable[i])
        } - {0, self.last}
        inner = [i for i in self.usable if 0 < i < self.last and i not in self.untestable]

        evidence = judge.weigh(self.usable[0], self.usable[self.last], [self.usable[i] for i in inner])
        old, new = evidence.old, evidence.new
        self.exact, self.confirmations, self.looks_new = evidence.exact, evidence.confirmations, evidence.looks_new
        self._evidence, self._inner = evidence, inner
        self.wanted = 1 - evidence.error_share * (1 - spec.confidence)
        # Log-odds of being new, on a candidate's own runs.
        self.odds = {
            0: -math.inf,
            **dict(zip(inner, evidence.odds.tolist(), strict=True)),
            self.last: math.inf,
        }
        # Any of the candidates could cross the bar by luck, so it rises with their number.
        self.bar = math.log(len(self.ids) / (1 - spec.confidence))
        self.horizon = min(i for i, odds in self.odds.items() if odds > 0 and (self.exact or self.confirmed(i)))

        kept = sum(i <= self.horizon for i in inner)
        later = np.logaddexp(old[:, kept:], new[:, kept:]).sum(axis=1)
        base = evidence.weight + new[:, :kept].sum(axis=1) + later
        steps = np.cumsum(np.column_stack([base, (old - new)[:, :kept]]), axis=1)
        likelihood = log_sum(steps)[np.searchsorted(inner[:kept], np.arange(1, self.last + 1))]
        likelihood[self.horizon :] = -np.inf
        # chances[i] is the probability that candidate i is the first new one.
        self.chances: Floats = np.concatenate([[0.0], np.exp(likelihood - log_sum(likelihood))])

    @cached_property
    def drift(self) -> float:
        """The chance that the change comes in many small steps."""
        levels, errors = self._evidence.levels, self._evidence.errors
        if levels is None or errors is None:
            return 0.0
        order = [0, *range(2, len(levels)), 1]
        return chance_of_drift(np.array([0, *self._inner, self.last]), levels[order], errors[order])

    @cached_property
    def _margins(self) -> dict[int, tuple[float, float]]:
        """Of a noisy number: by how many standard errors each candidate lies past the old end, and short of the new."""
        levels, errors = self._evidence.levels, self._evidence.errors
        if levels is None or errors is None:
            return {}
        toward_new = np.sign(levels[1] - levels[0])
        past = toward_new * (levels[2:] - levels[0]) / np.hypot(errors[2:], errors[0])
        short = toward_new * (levels[1] - levels[2:]) / np.hypot(errors[2:], errors[1])
        return dict(zip(self._inner, zip(past.tolist(), short.tolist(), strict=True), strict=True))

    def is_unlike_its_end(self, index: int) -> bool:
        """By the noise that all the runs together show."""
        return index in self._margins and abs(self._margins[index][self.odds[index] > 0]) > _CLEAR_MARGIN + 0.5

    def third_state(self) -> int | None:
        """A candidate that many runs put clearly between the two ends, so that they will never tell its side."""
        for index, margins in self._margins.items():
            if self.runs(index) >= _MANY_RUNS and min(margins) > _CLEAR_MARGIN and not self.confirmed(index):
                return index
        return None

    def runs(self, index: int) -> int:
        return len(self.usable.get(index, ()))

    def confirmed(self, index: int) -> bool:
        """Whether the candidate's own runs settle what it is, either way."""
        odds = self.odds.get(index, 0.0)
        return abs(odds) >= self.bar and (math.isinf(odds) or self.runs(index) >= self.confirmations[odds > 0])

    @property
    def testable(self) -> list[int]:
        return [i for i in range(self.last + 1) if i not in self.untestable]

    def likeliest(self) -> Window:
        """The likeliest pair of neighbours, with nothing but untestable candidates between them."""
        testable = self.testable
        mass = np.diff(np.cumsum(self.chances)[testable])
        best = int(np.argmax(mass))
        return Window(testable[best], testable[best + 1], float(mass[best]))

    def credible(self, confidence: float) -> Window:
        """The narrowest window between candidates that were run which holds the change with this probability."""
        run = sorted(self.odds)
        below = np.cumsum(self.chances)
        windows = [Window(a, b, float(below[b] - below[a])) for a in run for b in run if a < b]
        likely = [w for w in windows if w.chance >= confidence and self.odds[w.before] < 0 < self.odds[w.first]]
        return min(likely, key=lambda w: (w.first - w.before, -w.chance), default=Window(0, self.last, 1.0))

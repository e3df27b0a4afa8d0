"""Where the change is: for each candidate of a range, the probability that it is the first to behave like the new end.

Model: candidates behave like the old end up to some candidate, and like the new end from there on; every candidate is
equally likely to be that one. Histories do flip back, so once a candidate is confirmed new on its own runs, all that
comes after it is set aside: the question is which candidate was first.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bisector import tuning
from bisector.judges.comparison import is_mostly_unusable
from bisector.judges.evidence import Floats, log_sum
from bisector.judges.judge import Judge
from bisector.runs.exact import Runs
from bisector.search.drift import chance_of_drift
from bisector.search.history import History
from bisector.search.ranges import Range


@dataclass(frozen=True)
class Window:
    """The first new candidate is one of before + 1 .. first, with probability `chance`."""

    before: int
    first: int
    chance: float


class Belief:
    """Candidates are numbered from the old end, 0, to the new end, `last`. Only exact runs count."""

    def __init__(self, history: History, searched: Range, judge: Judge) -> None:
        self.history, self.range, self.judge = history.for_judge(judge), searched, judge
        self.ids, self.last = searched.ids, len(searched.ids) - 1
        self.usable, self.untestable = self._sort_runs()
        self._inner = [i for i in self.usable if 0 < i < self.last and i not in self.untestable]
        self.evidence = judge.weigh(self.usable[0], self.usable[self.last], [self.usable[i] for i in self._inner])
        # Of each candidate that was run: its log-odds of being new, on its own runs.
        self.odds = {
            0: -math.inf,
            **dict(zip(self._inner, self.evidence.odds.tolist(), strict=True)),
            self.last: math.inf,
        }
        error = 1 - history.spec.confidence
        self.needed_chance = 1 - self.evidence.error_share * error
        # Any of the candidates could reach these odds by chance, so they rise with their number.
        self.odds_to_confirm = math.log(len(self.ids) / error)
        new = (i for i, odds in self.odds.items() if odds > 0)
        self.first_known_new = min(i for i in new if self.evidence.is_unanimous or self.is_confirmed(i))
        self.chances = self._chances()

    def _sort_runs(self) -> tuple[dict[int, Runs], set[int]]:
        """The usable runs of each candidate that has enough, and the candidates that cannot be tested."""
        usable: dict[int, Runs] = {}
        untestable = set()
        for index, candidate in enumerate(self.ids):
            if not (runs := self.history.exact.get(candidate)):
                continue
            own, is_an_end = self.judge.usable_runs(runs), index in (0, self.last)
            if is_an_end or len(own) >= self.judge.runs_to_judge:
                usable[index] = own
            awaits_a_repeat = own and len(runs) < self.judge.runs_to_judge
            if (
                not is_an_end
                and not awaits_a_repeat
                and (index not in usable or is_mostly_unusable(len(runs), len(own)))
            ):
                untestable.add(index)
        return usable, untestable

    def _chances(self) -> Floats:
        old, new = self.evidence.old, self.evidence.new
        kept = sum(i <= self.first_known_new for i in self._inner)
        set_aside = np.logaddexp(old[:, kept:], new[:, kept:]).sum(axis=1)
        # Start with all of the kept candidates new, and turn them old one by one.
        all_new = self.evidence.weight + new[:, :kept].sum(axis=1) + set_aside
        steps = np.cumsum(np.column_stack([all_new, (old - new)[:, :kept]]), axis=1)
        likelihood = log_sum(steps)[np.searchsorted(self._inner[:kept], np.arange(1, self.last + 1))]
        likelihood[self.first_known_new :] = -np.inf
        return np.concatenate([[0.0], np.exp(likelihood - log_sum(likelihood))])

    @cached_property
    def drift(self) -> float:
        """The chance that a noisy number changes gradually along the range."""
        levels, errors = self.evidence.levels, self.evidence.errors
        if levels is None or errors is None:
            return 0.0
        order = [0, *range(2, len(levels)), 1]
        return chance_of_drift(np.array([0, *self._inner, self.last]), levels[order], errors[order])

    @cached_property
    def _margins(self) -> dict[int, tuple[float, float]]:
        """Of a noisy number: by how many standard errors each candidate lies past the old end, and short of the new."""
        levels, errors = self.evidence.levels, self.evidence.errors
        if levels is None or errors is None:
            return {}
        toward_new = np.sign(levels[1] - levels[0])
        past = toward_new * (levels[2:] - levels[0]) / np.hypot(errors[2:], errors[0])
        short = toward_new * (levels[1] - levels[2:]) / np.hypot(errors[2:], errors[1])
        return dict(zip(self._inner, zip(past.tolist(), short.tolist(), strict=True), strict=True))

    def is_unlike_its_end(self, index: int) -> bool:
        """Whether its level clearly differs from that of the end which it is nearer to."""
        return index in self._margins and abs(self._margins[index][self.odds[index] > 0]) > tuning.UNLIKE_ERRORS

    def between_both_ends(self) -> int | None:
        """A candidate that many runs put clearly between the two ends, so that more will not make it old or new."""
        for index, margins in self._margins.items():
            is_clear = self.runs(index) >= tuning.RUNS_FOR_A_MIDDLE_LEVEL and min(margins) > tuning.MIDDLE_LEVEL_ERRORS
            if is_clear and not self.is_confirmed(index):
                return index
        return None

    def changed_back(self, after: int) -> list[int]:
        """The later candidates that behave like the old end again."""
        return [i for i, odds in self.odds.items() if i > after and odds < tuning.CHANGED_BACK_ODDS]

    def may_be_new(self, up_to: int) -> list[int]:
        return [i for i, odds in self.odds.items() if i <= up_to and odds > tuning.SUSPICIOUS_ODDS]

    def runs(self, index: int) -> int:
        return len(self.usable.get(index, ()))

    def is_confirmed(self, index: int) -> bool:
        """Whether the candidate's own runs settle what it is, either way."""
        odds = self.odds.get(index, 0.0)
        has_the_runs = math.isinf(odds) or self.runs(index) >= self.evidence.confirmations[odds > 0]
        return abs(odds) >= self.odds_to_confirm and has_the_runs

    def are_neighbours(self, low: int, high: int) -> bool:
        """Whether nothing between them can be tested."""
        return self.untestable.issuperset(range(low + 1, high))

    @property
    def testable(self) -> list[int]:
        return [i for i in range(self.last + 1) if i not in self.untestable]

    def likeliest(self) -> Window:
        """The likeliest pair of neighbours."""
        testable = self.testable
        mass = np.diff(np.cumsum(self.chances)[testable])
        best = int(np.argmax(mass))
        return Window(testable[best], testable[best + 1], float(mass[best]))

    def narrowest_likely(self) -> Window | None:
        """For a search whose runs are spent: the fewest candidates that are sure enough to hold the change.

        None if that is the whole range, or one candidate, which is not named before it is confirmed.
        """
        needed = max(self.needed_chance, (1 + self.history.spec.confidence) / 2)
        below = np.cumsum(self.chances)
        old, new = ([i for i, odds in sorted(self.odds.items()) if sign * odds > 0] for sign in (-1, 1))
        windows = [Window(a, b, float(below[b] - below[a])) for a in old for b in new if below[b] - below[a] >= needed]
        best = min(windows, key=lambda window: (window.first - window.before, -window.chance), default=None)
        return best if best and 1 < best.first - best.before < self.last else None

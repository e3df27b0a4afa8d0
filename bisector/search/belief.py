"""Where the change is.

Model: releases behave like the old end up to some release, and like the new end from there on; every release is
equally likely to be that one. Histories do flip back, so once a release is confirmed new on its own runs, all that
comes after it is set aside: the question is which release was first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bisector.judges.evidence import Floats, Judge, log_sum
from bisector.releases import Release
from bisector.search.history import History


@dataclass(frozen=True)
class Window:
    """The first new release is one of before + 1 .. first, with probability `chance`."""

    before: int
    first: int
    chance: float


class Belief:
    """Releases are numbered from the old end, 0, to the new end, `last`."""

    def __init__(self, history: History, releases: Sequence[Release], judge: Judge) -> None:
        spec = history.spec
        self.history, self.releases, self.judge = history, releases, judge
        self.versions = [release.version for release in releases]
        self.last = len(releases) - 1
        self.finds_fix = spec.finds_fix
        tried = {i: runs for i, version in enumerate(self.versions) if (runs := history.full.get(version))}
        self.usable = {i: usable for i, runs in tried.items() if (usable := [r for r in runs if judge.usable(r)])}
        self.untestable = {
            i for i, runs in tried.items() if i not in self.usable or len(runs) >= 8 + 4 * len(self.usable[i])
        } - {0, self.last}
        inner = [i for i in self.usable if 0 < i < self.last and i not in self.untestable]

        good, bad = (self.last, 0) if self.finds_fix else (0, self.last)
        evidence = judge.weigh(self.usable[good], self.usable[bad], [self.usable[i] for i in inner])
        sign = -1 if self.finds_fix else 1
        old, new = (evidence.good, evidence.bad)[::sign]
        self.exact = evidence.exact
        self.wanted = 1 - evidence.error_share * (1 - spec.confidence)
        self.confirmations = evidence.confirmations[::sign]
        self.looks_bad = evidence.looks_bad[::sign]
        # Log-odds of being new, on a release's own runs.
        self.odds = {
            0: -math.inf,
            **dict(zip(inner, (sign * evidence.odds).tolist(), strict=True)),
            self.last: math.inf,
        }
        # Any of the releases could cross the bar by luck, so it rises with their number.
        self.bar = math.log(len(releases) / (1 - spec.confidence))
        self.horizon = min(i for i, odds in self.odds.items() if odds > 0 and (self.exact or self.confirmed(i)))

        kept = sum(i <= self.horizon for i in inner)
        later = np.logaddexp(old[:, kept:], new[:, kept:]).sum(axis=1)
        base = evidence.weight + new[:, :kept].sum(axis=1) + later
        steps = np.cumsum(np.column_stack([base, (old - new)[:, :kept]]), axis=1)
        likelihood = log_sum(steps)[np.searchsorted(inner[:kept], np.arange(1, self.last + 1))]
        likelihood[self.horizon :] = -np.inf
        # chances[i] is the probability that release i is the first new one.
        self.chances: Floats = np.concatenate([[0.0], np.exp(likelihood - log_sum(likelihood))])

    def runs(self, index: int) -> int:
        return len(self.usable.get(index, ()))

    def confirmed(self, index: int) -> bool:
        """Whether the release's own runs settle what it is, either way."""
        odds = self.odds.get(index, 0.0)
        return abs(odds) >= self.bar and (math.isinf(odds) or self.runs(index) >= self.confirmations[odds > 0])

    @property
    def testable(self) -> list[int]:
        return [i for i in range(self.last + 1) if i not in self.untestable]

    def likeliest(self) -> Window:
        """The likeliest pair of neighbours, with nothing but untestable releases between them."""
        testable = self.testable
        mass = np.diff(np.cumsum(self.chances)[testable])
        best = int(np.argmax(mass))
        return Window(testable[best], testable[best + 1], float(mass[best]))

    def credible(self, confidence: float) -> Window:
        """The narrowest window between releases that were run which holds the change with this probability."""
        run = sorted(self.odds)
        below = np.cumsum(self.chances)
        windows = [Window(a, b, float(below[b] - below[a])) for a in run for b in run if a < b]
        likely = [w for w in windows if w.chance >= confidence and self.odds[w.before] < 0 < self.odds[w.first]]
        return min(likely, key=lambda w: (w.first - w.before, -w.chance), default=Window(0, self.last, 1.0))

"""What every judge hands to the search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bisector.trial import Observation

Floats = NDArray[np.float64]
Runs = Sequence[Observation]


def log_sum(values: Floats) -> Floats:
    """log(sum(exp(values))) along the first axis."""
    peak = values.max(axis=0)
    total: Floats = peak + np.log(np.exp(values - peak).sum(axis=0))
    return total


@dataclass(frozen=True)
class Evidence:
    """Log-likelihoods of groups of runs, one column a group.

    The ends do not tell the crash rate or the noise exactly, so each row is one hypothesis about them, and `weight`
    is its log-probability given the ends.
    """

    weight: Floats
    good: Floats
    bad: Floats
    # The chance that one run looks bad, on a good release and on a bad one.
    looks_bad: tuple[float, float]
    # No run has disagreed with another, so plain bisection is the best search.
    exact: bool
    # Runs that a good and a bad neighbour of the answer must have.
    confirmations: tuple[int, int]
    # The share of the allowed error at which a search stops; the rest is room for what the model leaves out.
    error_share: float = 0.5

    @cached_property
    def odds(self) -> Floats:
        """Each group's own log-odds of being bad, with no assumption about the order of good and bad groups."""
        either = np.logaddexp(self.good, self.bad)
        others = (self.weight + either.sum(axis=1))[:, None] - either
        return log_sum(others + self.bad) - log_sum(others + self.good)


class Judge(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def metric(self) -> str | None: ...

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know of how the verdict was reached."""

    def usable(self, run: Observation) -> bool:
        """Whether the run says anything about good and bad."""

    def weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        """Weigh groups of usable runs against the usable runs of the ends."""

    def describe(self, runs: Runs) -> str:
        """What these usable runs did, as words that can follow a release's name."""

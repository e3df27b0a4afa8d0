"""What a judge hands to the search: how likely each version's runs are if it is like the old end, and like the new."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bisector import tuning

Floats = NDArray[np.float64]

# Bounds that keep logarithms, exponentials and squares finite.
TINY, LARGEST_EXPONENT, _HUGE = 1e-300, 700, 1e100


def is_finite_and_not_huge(value: float) -> bool:
    """Finite, and small enough to be squared."""
    return abs(value) < _HUGE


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
    old: Floats
    new: Floats
    # The chance that one run looks new, on an old candidate and on a new one.
    looks_new: tuple[float, float]
    # No run has disagreed with another, so plain bisection is the best search.
    is_unanimous: bool
    # How many runs the last old version and the first new one must have.
    confirmations: tuple[int, int]
    # The share of the allowed error at which a search stops; the rest is room for what the model leaves out.
    error_share: float = tuning.SEARCH_ERROR_SHARE
    # Of a noisy number: the estimated level of the old end, the new end and each group, and its standard error.
    levels: Floats | None = None
    errors: Floats | None = None

    @cached_property
    def odds(self) -> Floats:
        """Each group's own log-odds of being new, with no assumption about the order of old and new groups."""
        either = np.logaddexp(self.old, self.new)
        others = (self.weight + either.sum(axis=1))[:, None] - either
        return log_sum(others + self.new) - log_sum(others + self.old)

    def turned(self) -> "Evidence":
        """With old and new exchanged."""
        looks_new = 1 - self.looks_new[1], 1 - self.looks_new[0]
        levels, errors = (
            None if part is None else part[[1, 0, *range(2, len(part))]] for part in (self.levels, self.errors)
        )
        return replace(
            self,
            old=self.new,
            new=self.old,
            looks_new=looks_new,
            confirmations=self.confirmations[::-1],
            levels=levels,
            errors=errors,
        )

"""Exact tails of the binomial distribution, for telling an error rate from sampling error."""

import math


def _exactly(count: int, trials: int, rate: float) -> float:
    # In logarithms, since the coefficient overflows a float from about 1,030 trials on.
    ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    return math.exp(ways + count * math.log(rate) + (trials - count) * math.log1p(-rate))


def at_least(count: int, trials: int, rate: float) -> float:
    """The chance of `count` or more events in `trials`, each with a probability of `rate`."""
    return sum(_exactly(events, trials, rate) for events in range(count, trials + 1))

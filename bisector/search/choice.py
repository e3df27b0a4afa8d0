"""Which candidates to run next: those that tell the most per second."""

import math
import statistics
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from bisector import tuning
from bisector.judges.evidence import Floats
from bisector.search.belief import Belief

_ALMOST_0 = 1e-12


def _costs(belief: Belief, built: Collection[str]) -> Floats:
    """Expected seconds for one usable run of each candidate."""
    runs = [run for usable in belief.usable.values() for run in usable]
    seconds = statistics.median(run.seconds for run in runs) + _ALMOST_0
    build = min((run.build_seconds for run in runs if run.build_seconds > tuning.SECONDS_IF_BUILT), default=0.0)
    costs = np.array(
        [seconds + build + candidate.download_bytes / tuning.BYTES_PER_SECOND for candidate in belief.range.candidates]
    )
    costs[[*belief.usable, *(i for i, version in enumerate(belief.ids) if version in built)]] = seconds
    if belief.untestable:
        # Broken candidates come in stretches.
        distance = np.abs(np.arange(belief.last + 1)[:, None] - [*belief.untestable]).min(axis=1)
        risk = tuning.NEXT_IS_UNTESTABLE ** np.maximum(distance, 1)
        risk[[*belief.usable]] = 0
        costs /= 1 - risk
    return costs


def halve(belief: Belief, low: int, high: int, count: int, built: Collection[str]) -> list[int]:
    """Plain bisection of the candidates between two that were run; with several slots, an even split."""
    busy = set(belief.history.busy)
    inside = [i for i in range(low + 1, high) if i not in belief.untestable]
    if busy or count > 1:
        # Each slot halves the widest stretch that nothing is running in.
        cuts = [-1, len(inside), *(n for n, i in enumerate(inside) if belief.ids[i] in busy)]
        chosen = []
        for _ in range(count):
            cuts.sort()
            width, start = max((b - a, a) for a, b in pairwise(cuts))
            if width > 1:
                cuts.append(start + width // 2)
                chosen.append(inside[cuts[-1]])
        return chosen
    if not inside:
        return []
    # Any split that leaves at most this many on each side needs no more steps than the exact middle.
    gaps = len(inside) + 1
    most = (
        2 ** (math.ceil(math.log2(gaps)) - 1) if not belief.untestable else math.ceil(tuning.MOST_UNEVEN_SPLIT * gaps)
    )
    costs = _costs(belief, built)
    splits = [(n, i) for n, i in enumerate(inside, start=1) if max(n, gaps - n) <= most]
    return [max(splits, key=lambda split: float(_entropy(split[0] / gaps)) / costs[split[1]])[1]]


def _entropy(chance: Floats | float) -> Floats:
    p = np.clip(chance, _ALMOST_0, 1 - _ALMOST_0)
    entropy: Floats = -p * np.log(p) - (1 - p) * np.log(1 - p)
    return entropy


def informative(belief: Belief, count: int, built: Collection[str]) -> list[int]:
    """When single runs can mislead: the candidates whose next run would say the most about where the change is."""
    new = np.cumsum(belief.chances)
    if_old, if_new = belief.evidence.looks_new
    # What one run of each candidate is expected to tell of whether it is new: their mutual information.
    gain = _entropy(new * if_new + (1 - new) * if_old) - new * _entropy(if_new) - (1 - new) * _entropy(if_old)
    gain[[0, belief.last, *belief.untestable]] = -1
    if gain.max() <= 0:
        return []
    busy = [belief.ids.index(candidate) for candidate in belief.history.busy if candidate in belief.ids]
    if count == 1 and not busy:
        # A build is paid once and a noisy search comes back to it, so cost only chooses among good candidates.
        return [int(np.argmax(np.where(gain >= gain.max() / 2, gain / _costs(belief, built), -1)))]

    # Several at once: cut the belief into equal shares, and leave out the cuts that are being run already.
    slots = count + len(busy)
    candidates = np.flatnonzero(gain >= tuning.LEAST_USEFUL_GAIN * gain.max())
    cuts = [int(candidates[np.argmin(np.abs(new[candidates] - (n + 1 / 2) / slots))]) for n in range(slots)]
    for index in busy:
        cuts.remove(min(cuts, key=lambda cut: abs(cut - index)))
    return cuts


def after_halving(belief: Belief, low: int, middle: int, high: int, built: Collection[str]) -> list[int]:
    """The candidate that comes next if `middle` turns out new, and the one if it turns out old."""
    return [i for part in ((low, middle), (middle, high)) for i in halve(belief, *part, 1, built)]

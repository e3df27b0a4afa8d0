"""Short trials. At one seed, releases that behave alike give nearly the same curve from the first step.

A short trial only steers: it never enters the belief, so a verdict rests on full runs alone.
"""

import math

from bisector.judges.evidence import Runs
from bisector.judges.judge import Judge
from bisector.metrics.names import is_cost, is_positional
from bisector.search.belief import Belief
from bisector.spec import Spec
from bisector.trial import SKETCH_STEPS, Guide

_WORTH_SECONDS = 2.0
# Both neighbours run again in full, so a short trial that is mostly imports would cost more than it saves.
_WORTH_SHARE = 0.7
_PARTED = 1e-3
# Sketch points to watch after the curves have parted.
_MARGIN = 2


def learn_guide(spec: Spec, judge: Judge, old: Runs, new: Runs) -> Guide | None:
    """From the first run of each side, if they share a seed and their curves part within the first third."""
    a, b = old[0], new[0]
    if not spec.shortcuts or judge.early_stop_series is None or a.trial.seed != b.trial.seed:
        return None
    if min(a.seconds, b.seconds) < _WORTH_SECONDS:
        return None
    # A figure comes only at the end, and a nameless column may be a clock.
    shared = [name for name in a.series.keys() & b.series.keys() if a.series[name].source not in ("figure", "image")]
    names = [name for name in shared if name == judge.early_stop_series or not (is_cost(name) or is_positional(name))]
    for name in sorted(names, key=lambda name: (name != judge.early_stop_series, name)):
        one, other = a.series[name], b.series[name]
        pairs = list(zip(one.sketch, other.sketch, strict=False))
        parted = [n for n, (x, y) in enumerate(pairs) if abs(x - y) > _PARTED * max(abs(x), abs(y))]
        length = parted[0] + 1 + _MARGIN if parted else math.inf
        if length <= len(pairs) and 3 * SKETCH_STEPS[int(length) - 1] <= min(one.count, other.count):
            guide = Guide(name, one.sketch[: int(length)], other.sketch[: int(length)])
            share = SKETCH_STEPS[int(length) - 1] / one.count
            pays = a.lead_seconds + share * (a.seconds - a.lead_seconds) <= _WORTH_SHARE * a.seconds
            if pays and all(map(math.isfinite, guide.old + guide.new)):
                return guide
    return None


def trusted_guide(belief: Belief) -> Guide | None:
    """The guide, unless a full run has shown that the start of a curve misleads."""
    guide = learn_guide(belief.history.spec, belief.judge, belief.usable[0], belief.usable[belief.last])
    # Short trials run at seed 0.
    if guide is None or belief.usable[0][0].trial.seed:
        return None
    for index, odds in belief.odds.items():
        side = belief.history.followed.get(belief.ids[index])
        if side and (odds > 0) != (side == "new"):
            return None
    return guide


def bracket(belief: Belief) -> tuple[int, int]:
    """The first release that looks new and the last before it that looks old, by short and full runs together."""
    followed = belief.history.followed
    is_new = {i: followed[version] == "new" for i, version in enumerate(belief.ids) if version in followed}
    is_new |= {i: odds > 0 for i, odds in belief.odds.items()}
    known = is_new.keys() - belief.untestable
    high = min(i for i in known if is_new[i])
    return max(i for i in known if i < high), high

"""Saving time: at one seed, releases that behave alike give nearly the same curve from the first step.

So a run can be stopped once its curve has started like that of the old end or of the new one. A guide holds those two
starts. Such a run is approximate, so it only steers, and both neighbours of the answer run in full.
"""

import math
from collections.abc import Callable

from bisector import tuning
from bisector.judges.divergence import DivergenceJudge
from bisector.judges.judge import Judge
from bisector.metrics.names import is_cost, is_positional
from bisector.runs.exact import Runs
from bisector.search.belief import Belief
from bisector.spec import Spec
from bisector.trial import SKETCH_STEPS, Guide, Observation


def learn_guide(spec: Spec, judge: Judge, old: Runs, new: Runs) -> Guide | None:
    """From the first run of each side, if they share a seed and some curve tells them apart early."""
    a, b, judged = old[0], new[0], judge.early_stop_series
    if not spec.shortcuts or judged is None or a.trial.seed != b.trial.seed:
        return None
    if min(a.seconds, b.seconds) < tuning.SECONDS_WORTH_SAVING:
        return None
    # Curves that part and stay finite say nothing of whether one will diverge.
    if isinstance(judge, DivergenceJudge):
        return _guide_by(judged, a, b, _one_is_finite)
    # A figure comes only at the end, and a nameless column may be a clock.
    shared = [name for name in a.series.keys() & b.series.keys() if a.series[name].source not in ("figure", "image")]
    names = [name for name in shared if name == judged or not (is_cost(name) or is_positional(name))]
    guides = (_guide_by(name, a, b, _have_parted) for name in sorted(names, key=lambda name: (name != judged, name)))
    return next(filter(None, guides), None)


def _one_is_finite(old: float, new: float) -> bool:
    return math.isfinite(old) != math.isfinite(new)


def _have_parted(old: float, new: float) -> bool:
    return _one_is_finite(old, new) or abs(old - new) > tuning.CURVES_PART * max(abs(old), abs(new))


def _guide_by(name: str, a: Observation, b: Observation, are_apart: Callable[[float, float], bool]) -> Guide | None:
    old, new = a.series[name], b.series[name]
    pairs = list(zip(old.sketch, new.sketch, strict=False))
    apart = (n for n, pair in enumerate(pairs) if are_apart(*pair))
    last = next(apart, len(pairs)) + tuning.POINTS_AFTER_PARTING
    if last >= len(pairs) or SKETCH_STEPS[last] > tuning.LATEST_STOP * min(old.count, new.count):
        return None
    starts = [tuple(x if math.isfinite(x) else math.inf for x in one.sketch[: last + 1]) for one in (old, new)]
    seconds = a.lead_seconds + SKETCH_STEPS[last] / old.count * (a.seconds - a.lead_seconds)
    saves_time = seconds <= tuning.MOST_SHARE_OF_A_RUN * a.seconds
    can_tell = math.inf not in starts[0] + starts[1] or any(map(_one_is_finite, *starts))
    return Guide(name, *starts) if saves_time and can_tell else None


def trusted_guide(belief: Belief) -> Guide | None:
    """The guide, unless a full run has shown that the start of a curve misleads."""
    guide = learn_guide(belief.history.spec, belief.judge, belief.usable[0], belief.usable[belief.last])
    # Runs that are stopped early are at seed 0.
    if guide is None or belief.usable[0][0].trial.seed:
        return None
    for index, odds in belief.odds.items():
        side = belief.history.stopped_early.get(belief.ids[index])
        if side and (odds > 0) != (side == "new"):
            return None
    return guide


def bracket(belief: Belief) -> tuple[int, int]:
    """The last candidate that looks old and the first that looks new, by stopped and full runs together."""
    stopped = belief.history.stopped_early
    is_new = {i: stopped[candidate] == "new" for i, candidate in enumerate(belief.ids) if candidate in stopped}
    is_new |= {i: odds > 0 for i, odds in belief.odds.items()}
    known = is_new.keys() - belief.untestable
    high = min(i for i in known if is_new[i])
    return max(i for i in known if i < high), high

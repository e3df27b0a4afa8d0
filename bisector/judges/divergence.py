"""A training that diverges at some seeds only. Such runs are counted, since an average would hide or blur them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges.events import EventJudge
from bisector.judges.evidence import LARGEST_EXPONENT, TINY, is_finite_and_not_huge
from bisector.judges.level import LevelJudge
from bisector.judges.measures import FinalLevel, Measure
from bisector.runs.exact import Runs
from bisector.trial import Observation


@dataclass(frozen=True, kw_only=True)
class DivergenceJudge(EventJudge):
    """A run diverges if its measure is not finite, or lies outside `healthy`.

    The event is what the bad version does. That is to diverge or, if it is the good version that diverges, not to.
    """

    measure: Measure
    healthy: tuple[float, float] = (-math.inf, math.inf)
    # It counts finite values far from the others, and not only those that explode.
    counts_outliers: bool = False
    fewest_runs: int = tuning.FEWEST_SEEDS
    fewest_events: int = 2

    def shows(self, run: Observation) -> bool | None:
        value = self.measure.value(run)
        if value is None:
            return None
        diverged = not (math.isfinite(value) and self.healthy[0] <= value <= self.healthy[1])
        return diverged if self.event_is == "worse" else not diverged

    @property
    def early_stop_series(self) -> str | None:
        return self.metric if isinstance(self.measure, FinalLevel) and not self.counts_outliers else None


def divergence_judge(
    level: LevelJudge, good: Runs, bad: Runs, between: Sequence[Runs], *, outliers: bool
) -> DivergenceJudge | None:
    """None unless some runs are not finite or, with `outliers`, far from the rest. `between` has other versions."""
    symptom = replace(level.symptom, kind="divergence", number=None)
    judge = DivergenceJudge(name=level.name, symptom=symptom, rank=level.rank, measure=level.measure)
    a, b = ([value for _, value in level.by_seed(runs)] for runs in (good, bad))
    on_good, on_bad = (list(filter(is_finite_and_not_huge, values)) for values in (a, b))
    # Half of the good runs are not finite, and most of the bad ones are: the bad version is the better one.
    if 2 * len(on_good) <= len(a) and 2 * len(on_bad) > len(b):
        return replace(judge, event_is="better")
    if len(on_bad) < len(b):
        if not on_good:
            return judge
        # What explodes on one release is often NaN on the next.
        limit = tuning.EXPLOSION * max(level.measure.extent(good[0]), *map(abs, on_good), tuning.LEAST_HEALTHY_EXTENT)
        return replace(judge, healthy=(-limit, limit)) if math.isfinite(limit) else judge
    if not outliers or len(on_good) < tuning.FEWEST_SEEDS:
        return None
    if (healthy := _without_outliers(level, on_good, on_bad, between)) is None:
        return None
    return replace(judge, healthy=healthy, fewest_runs=tuning.RUNS_FOR_AN_OUTLIER, counts_outliers=True)


def _without_outliers(
    level: LevelJudge, good: Sequence[float], bad: Sequence[float], between: Sequence[Runs]
) -> tuple[float, float] | None:
    """The range of healthy values. None unless some version has runs both in it and far outside."""
    is_wide = level.measure.logarithmic or max(good) > tuning.OUTLIER_LOG_RATIO * min(good)
    logarithmic = is_wide and min(*good, *bad) > 0

    def scaled(value: float) -> float:
        return math.log(max(value, TINY)) if logarithmic else value

    centre, reach = _cluster([*map(scaled, good)], [*map(scaled, bad)], logarithmic)
    # Where most runs tie, a value lies many spreads away and may still be too small a step to matter.
    large = [value for value in bad if level.is_large(statistics.median(good), value)]
    far = [distance for value in large if (distance := abs(scaled(value) - centre)) > reach]

    def has_both_kinds(runs: Runs) -> bool:
        """A run well within the cluster, and one that is NaN or at least halfway to the nearest outlier."""
        distances = [abs(scaled(value) - centre) for _, value in level.by_seed(runs)]
        outside = max(reach, min(far) / 2)
        return any(d <= reach / 2 for d in distances) and any(math.isnan(d) or d >= outside for d in distances)

    if not far or (len(far) == len(bad) and not any(map(has_both_kinds, between))):
        return None
    width = max(reach, tuning.BAD_FROM * min(far))
    low, high = centre - width, centre + width
    if logarithmic:
        low, high = (math.exp(min(edge, LARGEST_EXPONENT)) for edge in (low, high))
    # Running away in the good direction, as a loss does towards zero, is no divergence.
    return -math.inf if level.measure.better == "lower" else low, math.inf if level.measure.better == "higher" else high


def _cluster(good: Sequence[float], bad: Sequence[float], logarithmic: bool) -> tuple[float, float]:
    """(centre, reach) of the values that hang together with most of the good end's."""
    centre = statistics.median(good)
    # The good end may have stray values too.
    count = max(tuning.FEWEST_SEEDS, len(good) - int(tuning.SHARE_OF_SEEDS_THAT_DIFFER * len(good)))
    members = sorted(good, key=lambda value: abs(value - centre))[:count]
    while True:
        spread = math.sqrt(sum((value - centre) ** 2 for value in members) / max(1, len(members) - 1))
        reach = max(tuning.OUTLIER_DEVIATIONS * spread, 1.0 if logarithmic else tuning.OUTLIER_SHARE * abs(centre))
        near = [value for value in (*good, *bad) if abs(value - centre) <= reach]
        if len(near) <= len(members):
            return centre, reach
        members = near

"""Judges of what happens at some seeds only: a run that diverges, or a series that is missing."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.judges.comparison import FEWEST_SEEDS
from bisector.judges.events import EventJudge
from bisector.judges.evidence import Runs
from bisector.judges.level import LevelJudge, is_large
from bisector.judges.measures import Measure
from bisector.trial import Observation

# A value is far outside if it is this many spreads from the others, and this share of their level.
_SPREADS = 8
_SHARE = 0.15
# A run has exploded once it is this many times larger than a healthy one ever gets.
_EXPLOSION = 9
# With fewer, an outlier may just be one that the good end has not drawn yet.
_RUNS_FOR_AN_OUTLIER = 8


@dataclass(frozen=True, kw_only=True)
class DivergenceJudge(EventJudge):
    """A run diverges if its measure is not finite, or lies outside `healthy`. Such runs are counted, never clipped."""

    measure: Measure
    healthy: tuple[float, float]
    # It counts finite values far from the others, and not only those that explode.
    counts_outliers: bool = False

    def shows(self, run: Observation) -> bool | None:
        value = self.measure.value(run)
        if value is None:
            return None
        diverged = not (math.isfinite(value) and self.healthy[0] <= value <= self.healthy[1])
        return diverged if self.event_is == "worse" else not diverged

    def words(self, run: Observation) -> str:
        return self.measure.words(self.measure.value(run) or 0.0) + self.measure.quote(run)


@dataclass(frozen=True, kw_only=True)
class PresenceJudge(EventJudge):
    metric: str

    def shows(self, run: Observation) -> bool | None:
        return self.metric not in run.series if run.status == "passed" else None

    def words(self, run: Observation) -> str:
        return f"reports {self.metric}" if self.metric in run.series else f"does not report {self.metric}"


def _cluster(healthy: Sequence[float], others: Sequence[float], logarithmic: bool) -> tuple[float, float]:
    """(centre, reach) of the values that hang together with most of the healthy end's."""
    centre = statistics.median(healthy)
    members = sorted(healthy, key=lambda value: abs(value - centre))[
        : max(FEWEST_SEEDS, math.ceil(2 * len(healthy) / 3))
    ]
    while True:
        spread = math.sqrt(sum((value - centre) ** 2 for value in members) / max(1, len(members) - 1))
        reach = max(_SPREADS * spread, 1.0 if logarithmic else _SHARE * abs(centre))
        near = [value for value in (*healthy, *others) if abs(value - centre) <= reach]
        if len(near) <= len(members):
            return centre, reach
        members = near


def divergence(
    level: LevelJudge, good: Runs, bad: Runs, between: Sequence[Runs], outliers: bool
) -> DivergenceJudge | None:
    """The judge to count runs by, if some are not finite or, with `outliers`, if some candidate has both kinds."""
    a, b = ([value for _, value in level.by_seed(runs)] for runs in (good, bad))
    judge = DivergenceJudge(
        name=level.name,
        metric=level.metric,
        rank=level.rank,
        symptom=f"{level.metric or level.symptom}: divergence",
        measure=level.measure,
        healthy=(-math.inf, math.inf),
        fewest_runs=FEWEST_SEEDS,
        fewest_events=2,
    )
    healthy, others = ([value for value in values if abs(value) < 1e100] for values in (a, b))
    if 2 * len(healthy) <= len(a) and 2 * len(others) > len(b):
        return replace(judge, event_is="better")
    not_finite = len(others) < len(b)
    if not healthy or not (not_finite or outliers):
        return judge if not_finite else None

    lowest = min(*healthy, *others, math.inf)
    logarithmic = lowest > 0 and (level.measure.logarithmic or max(healthy) > 3 * min(healthy))

    def scaled(value: float) -> float:
        return math.log(max(value, 1e-300)) if logarithmic else value

    centre, reach = _cluster([*map(scaled, healthy)], [*map(scaled, others)], logarithmic)
    # Where most runs tie, a value lies many spreads away and may still be too small a step to matter.
    large = [value for value in others if is_large(level, statistics.median(healthy), value)]
    far = [distance for value in large if (distance := abs(scaled(value) - centre)) > reach]
    if not_finite:
        # What explodes on one release is often NaN on the next.
        limit = _EXPLOSION * max(max(map(level.measure.extent, good[:1])), *map(abs, healthy), 1e-3)
        return replace(judge, healthy=(-limit, limit) if math.isfinite(limit) else judge.healthy)

    def has_both(runs: Runs) -> bool:
        distances = [abs(scaled(value) - centre) for _, value in level.by_seed(runs)]
        return any(d <= reach / 2 for d in distances) and any(not d < max(reach, min(far) / 2) for d in distances)

    if len(healthy) < FEWEST_SEEDS or not far or not (len(far) < len(others) or any(map(has_both, between))):
        return None
    width = max(reach, min(far) / 3)
    low, high = (math.exp(min(edge, 700)) if logarithmic else edge for edge in (centre - width, centre + width))
    # Running away in the good direction, as a loss does towards zero, is no divergence.
    low, high = (
        -math.inf if level.measure.better == "lower" else low,
        math.inf if level.measure.better == "higher" else high,
    )
    return replace(judge, healthy=(low, high), fewest_runs=_RUNS_FOR_AN_OUTLIER, counts_outliers=True)

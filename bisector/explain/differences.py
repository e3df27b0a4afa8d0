"""All that differs between a good and a bad run at one seed: their series and their warnings. It costs no run."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bisector.metrics import lines
from bisector.metrics.names import better_by_name, is_cost
from bisector.runs.exact import Runs
from bisector.runs.matching import format_error, same_values, without_mixed
from bisector.trial import Observation, Series


@dataclass(frozen=True)
class PartingSeries:
    """`values` are those at `step`, or None if the two agree for as long as both last. Pairs are (good, bad)."""

    name: str
    step: int
    values: tuple[float, float] | None
    series: tuple[Series, Series]

    @property
    def is_not_finite(self) -> bool:
        """On the bad side alone."""
        return self.values is not None and math.isfinite(self.values[0]) and not math.isfinite(self.values[1])


def _points(series: Series) -> dict[int, float]:
    return dict(zip(series.shape.steps, series.shape.values, strict=True)) if series.shape else {0: series.tail}


def _parting(name: str, good: Series, bad: Series) -> PartingSeries:
    one, other = _points(good), _points(bad)
    # A framework may number the same points in another way.
    if len(one) == len(other) and good.count == bad.count:
        other = dict(zip(one, other.values(), strict=True))
    shared = [step for step in one if step in other]
    apart = [step for step in shared if not lines.are_close(one[step], other[step], format_error(good, bad))]
    lost = [step for step in apart if math.isfinite(one[step]) and not math.isfinite(other[step])]
    if apart:
        step = (lost or apart)[0]
        return PartingSeries(name, step, (one[step], other[step]), (good, bad))
    values = (good.tail, bad.tail) if good.count == bad.count else None
    return PartingSeries(name, min(max(one), max(other)), values, (good, bad))


def _repeats(name: str, runs: Runs) -> bool:
    """As far as is known: whether these runs of one version agree on the series wherever they share a seed."""
    first: dict[int, Series] = {}
    own = [(run.trial.seed, run.series[name]) for run in runs if name in run.series]
    return all(same_values(name, first.setdefault(seed, series), series) for seed, series in own)


def differing_series(good: Observation, bad: Observation, good_runs: Runs) -> list[PartingSeries]:
    """Those that are not finite first, and then the earliest. One that differs from run to run counts only if so."""
    ours, theirs = without_mixed(good.series), without_mixed(bad.series)
    found: dict[object, PartingSeries] = {}
    # Of several names for the same values, the plainest stays.
    for name in sorted(ours.keys() & theirs.keys(), key=lambda name: ("@" in name, len(name), name)):
        a, b = ours[name], theirs[name]
        if not (a.volatile or is_cost(name) or same_values(name, a, b)):
            parting = _parting(name, a, b)
            if parting.is_not_finite or _repeats(name, good_runs):
                found.setdefault((a.digest or name, b.digest), parting)

    def order(one: PartingSeries) -> tuple[bool, float, bool]:
        steps = list(_points(one.series[0]))
        share = (steps.index(one.step) + 1) / len(steps) if one.step in steps else 1
        return not one.is_not_finite, share, better_by_name(one.name) is None

    return sorted(found.values(), key=order)


def new_warnings(good_runs: Runs, bad: Observation) -> Sequence[str]:
    """Those that no good run gave, whatever the numbers in them."""

    def by_wording(runs: Runs) -> dict[str, str]:
        warnings = [warning for run in runs if run.output for warning in run.output.warnings]
        return {re.sub(r"\d+", "", warning): warning for warning in reversed(warnings)}

    known = by_wording(good_runs)
    return [warning for wording, warning in reversed(by_wording([bad]).items()) if wording not in known]

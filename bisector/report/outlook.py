"""What a search is likely still to cost, at the pace of its latest runs. The explanation comes on top."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bisector import tuning
from bisector.report.schemas import ReleaseSummary
from bisector.runs.exact import Runs, runs_by_candidate
from bisector.search import audit
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Progress

_LATEST_RUNS = 5
_CONFIRMING_RUNS = 3
# Once a pin is found: to search its releases, and to try the safe lock.
_RUNS_FOR_A_PIN = 8


@dataclass(frozen=True)
class Outlook:
    seconds: int
    fetch: int = 0
    # No run has ended yet, so it goes by how long the first has taken so far.
    is_lower_bound: bool = False


def outlook(
    spec: Spec,
    progress: Progress,
    releases: Sequence[ReleaseSummary],
    observations: Sequence[Observation],
    running: Sequence[float] = (),
) -> Outlook | None:
    """`running` has the seconds of each run that is under way. None until one has started."""
    by_release = runs_by_candidate(observations).values()
    own = [run for runs in by_release for run in runs.exact if run.status in ("passed", "failed")]
    steps = [run for run in observations if run.trial.purpose in ("search", "audit") and run.status != "declined"]
    full_runs, halvings = _full_runs_left(spec, progress, observations), _halvings_left(spec, progress, releases, steps)
    if not own:
        return Outlook(round((full_runs + halvings - 1) * max(running)), is_lower_bound=True) if running else None
    full = _pace([run for run in observations if run.status in ("passed", "failed")])
    step_seconds, step_bytes = _per_release(steps or own)
    own_seconds, own_bytes = _per_release(own)

    versions = [release.version for release in releases]
    first = versions.index(max(progress.chances, key=progress.chances.__getitem__)) if progress.chances else 0
    seen = {run.trial.release for run in own}
    # Where steps borrow or stop early, both neighbours are still to run in full in their own environments.
    unseen = sum(version not in seen for version in versions[max(0, first - 1) : first + 1])
    neighbours = unseen if any(runs.borrowed for runs in by_release) else 0
    searching = halvings * step_seconds + neighbours * own_seconds + full_runs * full
    # By default the audit gets as long as the search, and so grows with it.
    allowed = audit.seconds_left(spec, observations) + (searching if spec.audit is None else 0)
    unaudited = sum(not release.runs for release in releases[: first or len(releases) // 2])
    audited = 0 if spec.all else min(unaudited, max(0.0, allowed) / max(step_seconds, 0.01))
    work = searching + audited * step_seconds - sum(min(seconds, full) for seconds in running)
    return Outlook(
        round(max(work / max(1, len(running)), full - min(running) if running else 0, 1)),
        round((halvings + audited) * step_bytes + neighbours * own_bytes),
    )


def _halvings_left(spec: Spec, progress: Progress, releases: Sequence[ReleaseSummary], steps: Runs) -> float:
    """In runs. A noisy repro takes several for one halving, as its search so far has shown."""
    if spec.all:
        return sum(not release.runs for release in releases)
    at_first = math.log2(max(1, len(releases) - 1))
    if not progress.chances:
        return at_first
    left = -sum(chance * math.log2(chance) for chance in progress.chances.values() if chance)
    return left * max(1, sum(run.trial.purpose == "search" for run in steps) / max(1, at_first - left))


def _full_runs_left(spec: Spec, progress: Progress, observations: Runs) -> float:
    purposes = [run.trial.purpose for run in observations]
    of_the_ends = 0 if progress.chances else max(1, 2 * tuning.FEWEST_SEEDS - purposes.count("ends"))
    if spec.locks:
        moved = {pin.name for pin in set(spec.locks[0].pins) ^ set(spec.locks[1].pins)}
        return of_the_ends + max(1, math.log2(len(moved) + 1) + _RUNS_FOR_A_PIN - purposes.count("explain"))
    return of_the_ends + (0 if "audit" in purposes else max(1, _CONFIRMING_RUNS - purposes.count("confirm")))


def _pace(runs: Runs) -> float:
    return statistics.median(run.seconds for run in runs[-_LATEST_RUNS:])


def _per_release(runs: Runs) -> tuple[float, float]:
    """(seconds, bytes) of a first run."""
    count = len({run.trial.release for run in runs})
    return sum(run.build_seconds for run in runs) / count + _pace(runs), sum(run.fetched for run in runs) / count

"""What a search is likely still to cost, at its pace so far. The explanation comes on top."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bisector.report.schemas import ReleaseSummary
from bisector.runs.exact import runs_by_candidate
from bisector.search import audit
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Progress


@dataclass(frozen=True)
class Outlook:
    seconds: int
    fetch: int


def outlook(
    spec: Spec, progress: Progress, releases: Sequence[ReleaseSummary], observations: Sequence[Observation]
) -> Outlook | None:
    """None until the ends have been compared."""
    by_release = runs_by_candidate(observations).values()
    own = [run for runs in by_release for run in runs.exact if run.status in ("passed", "failed")]
    if not progress.chances or not own:
        return None
    steps = [run for run in observations if run.trial.purpose in ("search", "audit") and run.status != "declined"]
    full = statistics.median(run.seconds for run in own)
    step_seconds, step_bytes = _per_release(steps or own)
    own_seconds, own_bytes = _per_release(own)

    halvings = -sum(chance * math.log2(chance) for chance in progress.chances.values() if chance)
    first = [release.version for release in releases].index(max(progress.chances, key=progress.chances.__getitem__))
    seen = {run.trial.release for run in own}
    # Where steps borrow or stop early, both neighbours are still to run in full in their own environments.
    unseen = sum(release.version not in seen for release in releases[max(0, first - 1) : first + 1])
    neighbours = unseen if any(runs.borrowed for runs in by_release) else 0
    confirming = 0 if any(run.trial.purpose == "audit" for run in steps) else 3 * full
    unaudited = sum(not release.runs for release in releases[:first])
    audited = min(unaudited, max(0.0, audit.seconds_left(spec, observations)) / max(step_seconds, 0.01))
    return Outlook(
        round((halvings + audited) * step_seconds + neighbours * own_seconds + confirming),
        round((halvings + audited) * step_bytes + neighbours * own_bytes),
    )


def _per_release(runs: Sequence[Observation]) -> tuple[float, float]:
    """(seconds, bytes) of a first run."""
    count = len({run.trial.release for run in runs})
    building = sum(run.build_seconds for run in runs) / count
    return building + statistics.median(run.seconds for run in runs), sum(run.fetched for run in runs) / count

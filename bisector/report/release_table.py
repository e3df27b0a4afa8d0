"""What is known or inferred of each release of a bisection's range."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from bisector.releases import Release
from bisector.report.schemas import Bisection, ReleaseSummary
from bisector.runs.exact import RunsByCandidate
from bisector.spec import Spec
from bisector.trial import Observation
from bisector.verdict import Progress, Status


def release_table(
    spec: Spec,
    releases: Sequence[Release],
    head: Bisection,
    progress: Progress,
    runs: RunsByCandidate,
    busy: Collection[str],
    metric: str | None,
) -> list[ReleaseSummary]:
    if spec.has_unresolved_ends:
        releases = [Release(end) for end in (spec.good, spec.bad) if end]
    versions, marks = [release.version for release in releases], progress.marks
    # With no good end given, the range starts where the walk back stopped.
    start = 0 if spec.good else min((i for i, v in enumerate(versions) if v in marks), default=len(versions) - 1)
    inferred, table = _inferred(versions, progress) if head.boundary else {}, []
    for release in releases[start:]:
        version = release.version
        row = ReleaseSummary(
            version=version,
            uploaded=release.uploaded,
            yanked=release.yanked,
            status="running" if version in busy else "untested",
            chance=progress.chances.get(version, 0),
        )
        if mark := marks.get(version):
            row.status, row.detail, row.runs, row.short = mark.status, mark.detail, mark.runs, mark.short
            own = runs[version]
            row.borrowed = bool(own.borrowed) and not (own.exact or own.stopped_early)
            row.values = [value for run in own.exact if (value := _value(spec, run, metric)) is not None]
            if recipe := next(
                (run.recipe for run in (*own.exact, *own.stopped_early, *own.borrowed) if run.recipe), None
            ):
                row.python, row.repairs = recipe.python, list(recipe.repairs)
        elif version in inferred:
            row.status, row.inferred = inferred[version], True
        table.append(row)
    return table


def _inferred(versions: list[str], progress: Progress) -> dict[str, Status]:
    """A release that did not run is like the nearest that were judged on both sides of it, if those agree."""
    marks = progress.marks
    judged = [(n, marks[one].status) for n, one in enumerate(versions) if one in marks]
    judged = [(n, status) for n, status in judged if status in ("good", "bad")]
    return {
        one: status for (a, status), (b, other) in pairwise(judged) if status == other for one in versions[a + 1 : b]
    }


def _value(spec: Spec, run: Observation, metric: str | None) -> float | None:
    if run.status != "passed":
        return None
    if metric is None and spec.measures_cost:
        return run.seconds if spec.judge == "time" else run.memory / 1e6
    return run.series[metric].tail if metric in run.series else None

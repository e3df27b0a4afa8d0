"""What is known or inferred of each release of a bisection's range."""

from collections.abc import Collection, Sequence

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
    inferred, table = _inferred(spec, versions, head, progress), []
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


def _inferred(spec: Spec, versions: list[str], head: Bisection, progress: Progress) -> dict[str, Status]:
    if not head.boundary or spec.locks:
        return {}
    before, first = head.boundary
    old: Status = "bad" if spec.finds_fix else "good"
    new: Status = "good" if spec.finds_fix else "bad"
    earlier, later = versions[: versions.index(before)], versions[versions.index(first) + 1 :]
    # Once a history has flipped back, nothing can be inferred about what follows.
    flips = any(progress.marks[version].status == old for version in later if version in progress.marks)
    return dict.fromkeys(earlier, old) | dict.fromkeys(() if flips else later, new)


def _value(spec: Spec, run: Observation, metric: str | None) -> float | None:
    if run.status != "passed":
        return None
    if metric is None and spec.measures_cost:
        return run.seconds if spec.judge == "time" else run.memory / 1e6
    return run.series[metric].tail if metric in run.series else None

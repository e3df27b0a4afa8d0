"""Wording that the terminal, the pages and the written reports share."""

import re
from collections.abc import Sequence

from bisector.report.grouping import grouped
from bisector.report.schemas import Bisection, ReleaseSummary, Report
from bisector.verdict import Finding

SIGNS = {"good": "✓", "bad": "✗", "untestable": "~", "running": "▶", "unclear": "?", "untested": "·"}


def clean(text: str) -> str:
    """Without colours and control codes."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def readable_log(log: str) -> str:
    """Of a line that a progress bar redrew, only the last state."""
    return "\n".join(clean(line.rstrip("\r").rpartition("\r")[2]) for line in log.split("\n"))


def size(count: int) -> str:
    return f"{count / 1e6:.0f} MB" if count < 10**9 else f"{count / 1e9:.1f} GB"


def release_rows(releases: Sequence[ReleaseSummary]) -> list[tuple[str, ReleaseSummary]]:
    """(label, release), with each stretch of releases that were not run folded into one row."""
    groups: list[list[ReleaseSummary]] = []
    for release in releases:
        if groups and not release.runs and not groups[-1][0].runs and groups[-1][0].status == release.status:
            groups[-1].append(release)
        else:
            groups.append([release])
    return [
        (f"{group[0].version} to {group[-1].version} ({len(group)})" if group[1:] else group[0].version, group[0])
        for group in groups
    ]


def status_words(release: ReleaseSummary) -> str:
    return f"{release.status} (inferred)" if release.inferred else release.status.replace("untested", "not run")


def other_findings(bisection: Bisection) -> Sequence[Finding]:
    """Those that the verdict is not about."""
    return bisection.findings[1:] if bisection.first else bisection.findings


def all_notes(report: Report) -> list[str]:
    """Those that qualify the verdict first, and then those on how the repro was read and installed. One line a kind."""
    head = report.bisection
    repaired = (side for side in report.sides if side.repairs)
    return grouped(
        [
            *report.caveats,
            *head.notes,
            *(note for side in report.sides for note in side.notes),
            *(f"{side.release} needed {', '.join(side.repairs)} added in order to run." for side in repaired),
            *(head.diagnosis.notes if head.diagnosis else ()),
        ]
    )

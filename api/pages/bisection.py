"""All that the page of a bisection shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session

from api.pages.excerpts import excerpt
from api.pages.plots import Plot, plot
from bisector.diagnosis import FirstStep
from bisector.report import assemble, formatting, safe_lock_words
from bisector.report.commit_table import commit_table
from bisector.report.comparable import normaliser_of
from bisector.report.evidence import Evidence, evidence
from bisector.report.schemas import Bisection, Report
from bisector.runs.exact import runs_by_candidate
from bisector.spec import BAD_LOCK, GOOD_LOCK
from bisector.store import advance, results
from bisector.store.tables import BisectionRow
from bisector.trial import Observation
from bisector.verdict import Finding

_LOG_TAIL = 4000
_MOST_WITH_EVIDENCE = 12


@dataclass(frozen=True)
class ShownFinding:
    number: int
    finding: Finding
    evidence: Evidence | None = None
    plot: Plot | None = None


def _first_step(head: Bisection) -> FirstStep | None:
    return head.diagnosis.first_step if head.diagnosis else None


def _findings(head: Bisection, runs: Sequence[Observation]) -> list[ShownFinding]:
    by_release = runs_by_candidate(runs)
    normaliser, shown = normaliser_of(head, runs), []
    for number, finding in enumerate(head.findings, 1):
        # The two locks show all of their causes at once.
        if number > (1 if head.is_between_locks else _MOST_WITH_EVIDENCE):
            shown.append(ShownFinding(number, finding))
            continue
        sides = (GOOD_LOCK, BAD_LOCK) if head.is_between_locks else (finding.before, finding.first)
        found = evidence(finding, sides, [[*map(normaliser.normalised, by_release[side].exact)] for side in sides])
        shown.append(ShownFinding(number, finding, found, plot(found, _first_step(head) if number == 1 else None)))
    return shown


def chart_data(report: Report) -> dict[str, Any]:
    fields: Any = {"curve_metric": True, "curves": True, "releases": {"__all__": {"version", "status", "values"}}}
    step = _first_step(report.bisection)
    mark = {"step": step.step, "share": step.share} if step else None
    return report.model_dump(mode="json", include=fields) | {"first_step": mark}


def page_values(session: Session, row: BisectionRow, metric: str | None) -> dict[str, Any]:
    report, entries = assemble.report(session, row, metric), results.entries(session, row.id)
    head = report.bisection
    trials = {side.release: results.finished_trial(session, row.id, side.trial.id) for side in report.sides}
    return {
        "report": report,
        "b": head,
        "findings": _findings(head, advance.runs_of(row, entries)),
        "most_with_evidence": _MOST_WITH_EVIDENCE,
        "commits": commit_table(entries, head),
        "held_back": {pin.package: pin.safe for pin in head.safe_lock_changes.pins} if head.safe_lock_changes else {},
        "safe_lock_warning": safe_lock_words.warning(head),
        "safe_lock_name": safe_lock_words.file_name(head),
        "trials": assemble.trial_summaries(session, row, entries),
        "logs": {
            release: formatting.readable_log(results.log(session, trial)[-8 * _LOG_TAIL :])[-_LOG_TAIL:]
            for release, trial in trials.items()
        },
        "charts": {report.curve_metric or "": chart_data(report)},
        "pictures": None,
        "uncharted": [],
        "repro": excerpt(session, row.repro_digest),
    }

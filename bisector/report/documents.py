"""A stored bisection as a file to take away."""

import csv
import io

from sqlmodel import Session

from bisector.report import assemble
from bisector.report.markdown import to_markdown
from bisector.report.schemas import TrialSummary
from bisector.store import repros
from bisector.store.tables import BisectionRow

_COLUMNS = (
    "id",
    "release",
    "seed",
    "repetition",
    "purpose",
    "status",
    "failure",
    "seconds",
    "memory",
    "python",
    "kind",
    "label",
)


def markdown(session: Session, row: BisectionRow) -> str:
    return to_markdown(assemble.report(session, row, with_curves=False), repros.load(session, row.repro_digest))


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@") else value


def _release_that_ran(trial: TrialSummary) -> str:
    """Patched or mixed code is none, and a spreadsheet would count it towards the one that it helps to explain."""
    return {"release": trial.label, "borrowed": trial.release}.get(trial.kind, "")


def trials_csv(session: Session, row: BisectionRow) -> str:
    trials = [trial.model_copy(update={"release": _release_that_ran(trial)}) for trial in assemble.trials(session, row)]
    metrics = sorted({name for trial in trials for name in trial.metrics})
    rows: list[list[object]] = [[*_COLUMNS, *metrics]]
    rows += [[*(getattr(trial, name) for name in _COLUMNS), *map(trial.metrics.get, metrics)] for trial in trials]
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, cells) for cells in rows)
    return text.getvalue()

"""What a trial leaves in the database: its observation, curves, log, figures and traces."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import bindparam
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, delete, select, update

from bisector import codec
from bisector.errors import NotFoundError
from bisector.job import Figure, Result
from bisector.metrics.curves import Points, thinned
from bisector.store import summaries
from bisector.store.database import now
from bisector.store.states import TrialState
from bisector.store.tables import FigureRow, ObservationRow, TraceRow, TrialRow
from bisector.trial import Answer, Lookup, Observation, Trial

_PREVIEW_POINTS = 120


@dataclass(frozen=True)
class Entry:
    """A trial's row, decoded."""

    row: TrialRow
    request: Trial | Lookup
    observation: Observation | None = None
    answer: Answer | None = None


@dataclass(frozen=True)
class Packed:
    """A result as it is stored. Packing takes a while, so it is done before any lock is taken."""

    result: Result
    summary: str
    curves: bytes
    preview: bytes
    log: bytes
    traces: dict[str, bytes]


def pack(result: Result) -> Packed:
    preview = {name: thinned(points, _PREVIEW_POINTS) for name, points in result.curves.items()}
    parts = json.dumps(result.curves).encode(), json.dumps(preview).encode(), result.log
    curves, previews, log = (zlib.compress(part, 1) for part in parts)
    traces = {digest: zlib.compress(content, 1) for digest, content in result.traces.items()}
    return Packed(result, codec.encode(result.summary), curves, previews, log, traces)


def save(session: Session, packed: Packed, reuse_key: str | None) -> int:
    row = ObservationRow(
        created=now(session),
        reuse_key=reuse_key,
        kind="run" if isinstance(packed.result.summary, Observation) else "lookup",
        summary=packed.summary,
        curves=packed.curves,
        preview=packed.preview,
        log=packed.log,
    )
    session.add(row)
    session.flush()
    assert row.id is not None
    session.add_all(FigureRow(observation_id=row.id, **vars(figure)) for figure in packed.result.figures)
    session.add_all(TraceRow(observation_id=row.id, digest=key, content=one) for key, one in packed.traces.items())
    return row.id


def request_of(row: summaries.TrialColumns) -> Trial | Lookup:
    return codec.decode(Trial, row.request) if row.kind == "run" else codec.decode(Lookup, row.request)


def entries(session: Session, bisection_id: str) -> list[Entry]:
    """Oldest first, without those that were cancelled."""
    query = select(TrialRow).where(TrialRow.bisection_id == bisection_id, TrialRow.state != TrialState.CANCELLED)
    rows = session.exec(query.order_by(col(TrialRow.id)).execution_options(populate_existing=True)).all()
    decoded = summaries.decoded(session, bisection_id, rows)
    found = []
    for row in rows:
        summary = decoded.get(row.id)
        if summary is None:
            found.append(Entry(row, request_of(row)))
        elif isinstance(summary, Observation):
            found.append(Entry(row, summary.trial, summary))
        else:
            found.append(Entry(row, summary.lookup, answer=summary))
    return found


_TRIAL = TrialRow.metadata.tables["trial"].c
_FOR_PLANNING = (
    select_columns(*(_TRIAL[name] for name in ("id", "kind", "request", "reused", "observation_id")))
    .where(_TRIAL.bisection_id == bindparam("bisection"), _TRIAL.state != TrialState.CANCELLED)
    .order_by(_TRIAL.id)
)


def for_planning(session: Session, bisection_id: str) -> list[Observation | Answer | Trial | Lookup]:
    """As `entries`, several times as quickly: the result of each trial or, while it is pending, its request."""
    session.flush()
    rows = session.connection().execute(_FOR_PLANNING, {"bisection": bisection_id}).all()
    decoded = summaries.decoded(session, bisection_id, rows)
    return [decoded.get(row[0]) or request_of(row) for row in rows]


def finished_trial(session: Session, bisection_id: str, trial_id: int) -> TrialRow:
    row = session.get(TrialRow, trial_id) if 0 < trial_id < 2**31 else None
    if row is None or row.bisection_id != bisection_id or row.kind != "run" or row.observation_id is None:
        raise NotFoundError(f"Bisection {bisection_id} has no finished trial {trial_id}.")
    return row


def observation_of(session: Session, row: TrialRow) -> Observation:
    query = select(ObservationRow.summary).where(ObservationRow.id == row.observation_id)
    return summaries.observation(row, session.exec(query).one())


def curves(session: Session, row: TrialRow, *, preview: bool = False) -> dict[str, Points]:
    column = ObservationRow.preview if preview else ObservationRow.curves
    packed = session.exec(select(column).where(ObservationRow.id == row.observation_id)).one()
    return {
        name: [(step, value) for step, value in points] for name, points in json.loads(zlib.decompress(packed)).items()
    }


def log(session: Session, row: TrialRow) -> str:
    packed = session.exec(select(ObservationRow.log).where(ObservationRow.id == row.observation_id)).one()
    return (
        "[This log has passed its retention time.]\n"
        if packed is None
        else zlib.decompress(packed).decode(errors="replace")
    )


def figures(session: Session, row: TrialRow) -> list[Figure]:
    query = select(FigureRow).where(FigureRow.observation_id == row.observation_id).order_by(col(FigureRow.id))
    return [Figure(figure.name, figure.media_type, figure.content) for figure in session.exec(query)]


def figure_names(session: Session, bisection_id: str) -> dict[int, list[str]]:
    """By observation."""
    query = select(FigureRow.observation_id, FigureRow.name).order_by(col(FigureRow.id))
    observations = select(TrialRow.observation_id).where(TrialRow.bisection_id == bisection_id)
    names: dict[int, list[str]] = {}
    for observation_id, name in session.exec(query.where(col(FigureRow.observation_id).in_(observations))):
        names.setdefault(observation_id, []).append(name)
    return names


def traces(session: Session, digests: Iterable[str]) -> dict[str, bytes]:
    """Those that are still stored."""
    found = {
        key: session.exec(select(TraceRow.content).where(TraceRow.digest == key).limit(1)).first() for key in digests
    }
    return {key: zlib.decompress(content) for key, content in found.items() if content is not None}


def expire_logs(session: Session, days: float) -> None:
    """And traces. A run that has lost its traces is of no use to a later diagnosis."""
    old = col(ObservationRow.created) < now(session) - days * 86400
    traced = col(ObservationRow.id).in_(select(TraceRow.observation_id))
    session.exec(update(ObservationRow).where(old, traced).values(reuse_key=None))
    session.exec(delete(TraceRow).where(col(TraceRow.observation_id).in_(select(ObservationRow.id).where(old))))
    session.exec(update(ObservationRow).where(old, col(ObservationRow.log).is_not(None)).values(log=None))

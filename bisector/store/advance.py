"""Moving a bisection on: read what is known, have the engine decide, and store its step.

Deciding takes the longest, so it happens with no lock held. The step is stored only if no trial has changed meanwhile.
"""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from sqlalchemy import ColumnElement, bindparam
from sqlmodel import Session, col, func, select, update

from bisector import codec, engine
from bisector.context import Context
from bisector.engine import Step
from bisector.errors import NotFoundError
from bisector.releases import Release
from bisector.report.words import explanations
from bisector.runs.exact import runs_of_prefix
from bisector.spec import Spec
from bisector.store import nodes, results
from bisector.store.database import Database, announce, now
from bisector.store.placement import Needs, Node
from bisector.store.states import ACTIVE, PENDING, BisectionState, TrialState
from bisector.store.tables import BisectionRow, TrialRow
from bisector.trial import Answer, Lookup, Observation, Trial
from bisector.verdict import Explanation, Progress, Verdict

log = logging.getLogger(__name__)
_MOST_SLOTS = 16
# A spec may hold megabytes of locks.
_MOST_DECODED = 8
# Building a statement takes longer than running it, and these run several times for each trial.
_LOCK = (
    update(BisectionRow)
    .where(col(BisectionRow.id) == bindparam("bisection"))
    .values(revision=BisectionRow.revision + 1)
    .returning(BisectionRow)
    .execution_options(populate_existing=True, synchronize_session=False)
)
_OWN_TRIALS = TrialRow.bisection_id == bindparam("bisection")
_NEWEST = select(func.max(TrialRow.id)).where(_OWN_TRIALS)
_PENDING = select(TrialRow.id).where(_OWN_TRIALS, col(TrialRow.state).in_(PENDING)).order_by(col(TrialRow.id))


def lock(session: Session, bisection_id: str) -> BisectionRow:
    """Take the bisection's row before any of its trials. An UPDATE, since SQLite ignores FOR UPDATE."""
    row: BisectionRow | None = session.exec(_LOCK, params={"bisection": bisection_id}).scalar()
    if row is None:
        raise NotFoundError(f"There is no bisection {bisection_id}.")
    return row


# Every step reads both several times, and neither can be changed.
@lru_cache(maxsize=_MOST_DECODED)
def _spec(text: str) -> Spec:
    return codec.decode(Spec, text)


@lru_cache(maxsize=_MOST_DECODED)
def _releases(text: str) -> tuple[Release, ...]:
    return codec.decode(tuple[Release, ...], text)


def spec_of(row: BisectionRow) -> Spec:
    return _spec(row.spec)


def releases_of(row: BisectionRow) -> list[Release]:
    return list(_releases(row.releases))


def needs_of(row: BisectionRow) -> Needs:
    return Needs(row.gpus, row.data_sets, row.one_node, row.hardware)


def verdict_of(row: BisectionRow) -> Verdict | None:
    return codec.decode(Verdict, row.verdict) if row.verdict else None


def explanation_of(row: BisectionRow) -> Explanation | None:
    return codec.decode(Explanation, row.explanation) if row.explanation else None


def runs_of(row: BisectionRow, entries: Sequence[results.Entry]) -> list[Observation]:
    """Those that are as long as the question asks: of its prefix, or whole."""
    runs = (entry.observation for entry in entries if entry.observation)
    return runs_of_prefix(runs, codec.decode(Progress, row.survey).prefix)


@dataclass(frozen=True)
class _Reading:
    """`mark` changes whenever a trial is added, finished or cancelled."""

    context: Context
    able: Sequence[Node]
    mark: tuple[int | None, list[int | None]]


def _mark(session: Session, bisection_id: str) -> tuple[int | None, list[int | None]]:
    own = {"bisection": bisection_id}
    return session.exec(_NEWEST, params=own).one(), list(session.exec(_PENDING, params=own))


def _read(session: Session, row: BisectionRow) -> _Reading:
    # The mark first: whatever changes while the rest is read then makes it stale.
    mark = _mark(session, row.id)
    session.refresh(row)
    known = results.for_planning(session, row.id)
    able = [] if row.local_slots else [node for node in nodes.alive(session) if node.can_run(needs_of(row))]
    prefix = f"{row.package}=="
    context = Context(
        spec_of(row),
        releases_of(row),
        observations=[one for one in known if isinstance(one, Observation)],
        answers=[one for one in known if isinstance(one, Answer)],
        pending=[one for one in known if isinstance(one, (Trial, Lookup))],
        verdict=verdict_of(row),
        slots=row.local_slots or _fair_share(session, able),
        built={label.removeprefix(prefix) for node in able for label in node.environments if label.startswith(prefix)},
    )
    return _Reading(context, able, mark)


def advance(db: Database, bisection_id: str) -> None:
    """Call it with no transaction open, after any change to the bisection's trials."""
    with db.transaction() as session:
        row = session.get(BisectionRow, bisection_id)
        if row is None or row.state not in ACTIVE:
            return
        reading = _read(session, row)
    try:
        step = engine.next_step(reading.context)
    except Exception as error:
        log.exception("planning failed unexpectedly", extra={"bisection": bisection_id})
        reason = f"Bisector itself failed: {error!r}. The finished trials are kept."
        step = engine.ended_early(reading.context.verdict, explanation_of(row), reason)
    costs = _costs(reading.context)
    with contextlib.suppress(NotFoundError), db.transaction() as session:
        row = lock(session, bisection_id)
        # Otherwise whoever changed the trials has planned with this result in hand, or is about to.
        if row.state in ACTIVE and _mark(session, bisection_id) == reading.mark:
            row.runs, row.reused, row.run_seconds, row.environments = costs
            _store(session, row, step, reading.able)


def advance_locked(session: Session, row: BisectionRow) -> None:
    """For a bisection that is being started or resumed, whose lock the caller holds."""
    session.flush()
    reading = _read(session, row)
    row.runs, row.reused, row.run_seconds, row.environments = _costs(reading.context)
    _store(session, row, engine.next_step(reading.context), reading.able)


def stalled(session: Session) -> Sequence[str]:
    """Bisections with nothing to run: whoever stored their last result may have died before the next step."""
    busy = select(TrialRow.bisection_id).where(col(TrialRow.state).in_(PENDING))
    served = col(BisectionRow.state).in_(ACTIVE), col(BisectionRow.local_slots).is_(None)
    return session.exec(select(BisectionRow.id).where(*served, col(BisectionRow.id).not_in(busy))).all()


def _costs(context: Context) -> tuple[int, int, float, int]:
    """(runs, reused runs, seconds, environments)."""
    own = [run for run in context.observations if run.spent_a_run]
    # Commits take turns in one environment.
    ran = [run.recipe for run in context.observations if run.recipe and run.status != "unbuildable"]
    recipes = {replace(recipe, sources=()) for recipe in ran}
    return (
        len(own),
        sum(run.reused for run in context.observations),
        round(sum(r.seconds for r in own), 2),
        len(recipes),
    )


def _store(session: Session, row: BisectionRow, step: Step, able: Sequence[Node] = ()) -> None:
    if resolved := step.resolved:
        row.spec, row.releases = codec.encode(resolved.spec), codec.encode(resolved.ends.releases)
        add_notices(row, resolved.ends.notes)
    if step.progress:
        row.survey = codec.encode(step.progress)
    if step.verdict:
        row.verdict, row.outcome = codec.encode(step.verdict), step.verdict.outcome
        row.package = step.verdict.package or row.package
    if step.explanation:
        row.explanation, row.state = codec.encode(step.explanation), BisectionState.EXPLAINING
    if step.is_last:
        return finish(session, row)
    if step.cancelled:
        for trial in session.exec(select(TrialRow).where(*_pending(row))):
            if results.request_of(trial) in step.cancelled:
                trial.state = TrialState.CANCELLED
        session.flush()
    _queue(session, row, able, step.requests, step.upcoming)


def add_notices(row: BisectionRow, notices: Sequence[str]) -> None:
    row.notices = codec.encode(list(dict.fromkeys([*codec.decode(list[str], row.notices), *notices])))


def _pending(row: BisectionRow) -> tuple[ColumnElement[bool], ...]:
    return col(TrialRow.bisection_id) == row.id, col(TrialRow.state).in_(PENDING)


def finish(session: Session, row: BisectionRow, state: BisectionState = BisectionState.DONE) -> None:
    row.state, row.finished = state, now(session)
    session.exec(update(TrialRow).where(*_pending(row)).values(state=TrialState.CANCELLED))


def cancel(session: Session, row: BisectionRow) -> None:
    if explanation := explanation_of(row):
        row.explanation = codec.encode(explanations.cancelled(explanation))
    finish(session, row, BisectionState.CANCELLED)


def fail(session: Session, row: BisectionRow, message: str) -> None:
    _store(session, row, engine.ended_early(verdict_of(row), explanation_of(row), message))


def refuse(session: Session, row: BisectionRow, message: str) -> None:
    _store(session, row, Step(verdict=Verdict("error", message, fault="input"), is_last=True))


def _fair_share(session: Session, able: Sequence[Node]) -> int:
    slots = sum(node.slots for node in able)
    if slots <= 1:
        return 1
    served = col(BisectionRow.state).in_(ACTIVE), col(BisectionRow.local_slots).is_(None)
    active = session.exec(select(func.count()).select_from(BisectionRow).where(*served)).one()
    return max(1, min(_MOST_SLOTS, slots // max(1, active)))


def queue_name(node: str | None, gpus: int) -> str:
    return f"node.{node}" if node else "gpu" if gpus else "cpu"


def _queue(
    session: Session,
    row: BisectionRow,
    able: Sequence[Node],
    requests: Sequence[Trial | Lookup],
    upcoming: Sequence[str] = (),
) -> None:
    load = nodes.load(session) if able and requests else {}
    room = {node.name: node.slots - load.get(node.name, 0) for node in able}
    for request in requests:
        release = request.release if isinstance(request, Trial) else ""
        free = [node for node in able if room[node.name] > 0]
        label = f"{row.package}=={release}"
        best = max(free, key=lambda node: (label in node.environments, room[node.name]), default=None)
        if best:
            room[best.name] -= 1
        trial = TrialRow(
            bisection_id=row.id,
            kind="run" if isinstance(request, Trial) else "lookup",
            release=release,
            request=codec.encode(request),
            upcoming=codec.encode(upcoming),
            created=now(session),
            preferred_node=best.name if best and label in best.environments else None,
        )
        session.add(trial)
        session.flush()
        assert trial.id is not None
        announce(session, trial.id, queue_name(best.name if best else None, row.gpus))

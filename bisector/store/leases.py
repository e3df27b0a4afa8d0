"""Trials as leased rows: claim, heartbeat, record, give back, sweep.

Each claim raises the row's attempt number, and everything after it is conditional on that number. So a worker that
was thought dead, or got a message twice, can never record a trial a second time.
"""

import json
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, select, update

from bisector import codec
from bisector.errors import NotFoundError
from bisector.job import Job, Lease, Result
from bisector.runs.exact import runs_by_candidate
from bisector.store import advance, results, reuse
from bisector.store.database import Database, announce, now
from bisector.store.placement import Needs, Node
from bisector.store.states import BisectionState, TrialState
from bisector.store.tables import BisectionRow, ObservationRow, TrialRow
from bisector.trial import Answer, Failure, Lookup, Observation, Recipe, Setup, Trial

_MOST_LOST_LEASES = 3
_MOST_STARTS = 4
# A release has only a few runs with borrowed builds before one in its own environment.
_MOST_SCANNED = 12
# How long a trial is held for the node that has its environment.
_PREFERENCE_SECONDS = 2.0
# A trial that must run alone has its node drained if what runs there is this young, or once it has waited this long.
_YOUNG_SECONDS = 5.0
_OVERDUE_SECONDS = 1800.0


def runnable(session: Session, node: Node, only: str | None = None) -> list[tuple[int, str]]:
    """(trial, bisection) that the node may claim now: the least served bisection first, then a warm environment."""
    time = now(session)
    trial, bisection = TrialRow.metadata.tables["trial"].c, TrialRow.metadata.tables["bisection"].c
    query = select_columns(
        *(trial[name] for name in ("id", "bisection_id", "state", "kind", "release", "node", "preferred_node")),
        *(trial[name] for name in ("created", "started", "not_before")),
        *(bisection[name] for name in ("package", "gpus", "data_sets", "one_node", "hardware")),
    ).where(trial.bisection_id == bisection.id, trial.state.in_(("queued", "running")))
    rows = (
        session.connection()
        .execute(query.where(bisection.id == only if only else bisection.local_slots.is_(None)))
        .all()
    )
    served = Counter(row.bisection_id for row in rows if row.state == "running")
    ready = [
        row
        for row in rows
        if row.state == "queued"
        and row.not_before <= time
        and (row.preferred_node in (None, node.name) or time - row.created > _PREFERENCE_SECONDS)
        and (only or node.can_run(Needs(row.gpus, row.data_sets, row.one_node, row.hardware)))
    ]
    if not only:
        ready = _fitting_beside([row for row in rows if row.state == "running" and row.node == node.name], ready, time)
    # Within one 30 s span of arrival a warm environment goes first; beyond it, age does, so nothing starves.
    warm = set(node.environments)
    ready.sort(key=lambda r: (served[r.bisection_id], r.created // 30, f"{r.package}=={r.release}" not in warm, r.id))
    return [(row.id, row.bisection_id) for row in ready]


def _runs_alone(row: Row[Any]) -> bool:
    return bool(row.one_node) and row.kind == "run"


def _fitting_beside(running: list[Row[Any]], ready: list[Row[Any]], time: float) -> list[Row[Any]]:
    """A timed trial waits for an idle node in the queue, not in a slot, and others pass it while a long trial runs."""
    if not running:
        return ready
    if all(map(_runs_alone, running)):
        return []
    if waiting := [row.created for row in ready if _runs_alone(row)]:
        soon_idle = all(time - row.started < _YOUNG_SECONDS for row in running)
        if soon_idle or time - min(waiting) > _OVERDUE_SECONDS:
            return []
    return [row for row in ready if not _runs_alone(row)]


def claim(db: Database, node: Node, only: str | None = None) -> Job | None:
    with db.transaction() as session:
        candidates = runnable(session, node, only)
    for trial_id, bisection_id in candidates:
        try:
            with db.transaction() as session:
                if job := _claim(session, db, node, trial_id, advance.lock(session, bisection_id)):
                    return job
        except NotFoundError:
            continue
    return None


def _claim(session: Session, db: Database, node: Node, trial_id: int, row: BisectionRow) -> Job | None:
    needs, time = advance.needs_of(row), now(session)
    if not row.local_slots and not node.can_run(needs):
        return None
    claimed = session.exec(
        update(TrialRow)
        .where(col(TrialRow.id) == trial_id, col(TrialRow.state) == "queued")
        .values(state="running", attempt=TrialRow.attempt + 1, node=node.name, started=time, activity="starting")
        .values(lease_until=time + db.settings.lease_seconds)
        .returning(TrialRow)
    ).scalar()
    if claimed is None:
        return None
    if row.state == BisectionState.QUEUED:
        row.state = BisectionState.RUNNING
    request = results.request_of(claimed)
    return Job(
        Lease(trial_id, claimed.attempt, row.id),
        request,
        advance.spec_of(row),
        advance.releases_of(row),
        row.repro_digest,
        codec.decode(Setup, row.setup or "{}"),
        datetime.fromtimestamp(row.created, UTC),
        bool(row.local_slots),
        _earlier_recipe(session, claimed) if isinstance(request, Trial) and not request.recipe else None,
        json.loads(claimed.upcoming),
    )


def _earlier_recipe(session: Session, trial: TrialRow) -> Recipe | None:
    """So that every node runs a release in the same pins."""
    query = select(ObservationRow.summary).join(TrialRow).order_by(col(TrialRow.id))
    same = TrialRow.bisection_id == trial.bisection_id, TrialRow.release == trial.release
    summaries = session.exec(query.where(*same, TrialRow.state == TrialState.DONE).limit(_MOST_SCANNED))
    runs = (codec.decode(Observation, summary) for summary in summaries)
    own = runs_by_candidate(runs)[trial.release]
    return next((run.recipe for run in (*own.exact, *own.stopped_early)), None)


def _held(lease: Lease) -> tuple[Any, ...]:
    return col(TrialRow.id) == lease.trial_id, col(TrialRow.attempt) == lease.attempt, col(TrialRow.state) == "running"


def heartbeat(db: Database, lease: Lease, activity: str, *, run_begins: bool = False) -> bool:
    """False if the trial was cancelled or given to another. When its run begins, its time counts from then."""
    with db.transaction() as session:
        renewal = {"lease_until": now(session) + db.settings.lease_seconds, "activity": activity}
        renewal |= {"started": now(session)} if run_begins else {}
        return session.exec(update(TrialRow).where(*_held(lease)).values(renewal)).rowcount == 1


def _take(session: Session, lease: Lease) -> tuple[BisectionRow, TrialRow] | None:
    try:
        row = advance.lock(session, lease.bisection_id)
    except NotFoundError:
        return None
    trial = session.exec(select(TrialRow).where(*_held(lease))).first()
    return (row, trial) if trial else None


def record(db: Database, lease: Lease, result: Result, node: Node) -> bool:
    """Store the result, and then queue what follows from it: a failure to plan must not lose a run."""
    packed, setup = results.pack(result), result.summary.setup if isinstance(result.summary, Answer) else None
    with db.transaction() as session:
        earlier = _reusable(session, db, lease, setup, node) if setup else None
        if taken := _take(session, lease):
            row, trial = taken
            if setup and earlier:
                row.setup, row.hardware = codec.encode(setup), node.hardware(advance.needs_of(row))
                reuse.adopt(session, row, earlier)
            _complete(session, row, trial, packed)
    # Also when the lease is gone: this may be a second try, after the first stored the result and got no further.
    advance.advance(db, lease.bisection_id)
    return taken is not None


def _reusable(session: Session, db: Database, lease: Lease, setup: Setup, node: Node) -> reuse.Earlier | None:
    row = session.get(BisectionRow, lease.bisection_id)
    return reuse.find(session, row, setup, node.hardware(advance.needs_of(row)), db.settings) if row else None


def _complete(session: Session, row: BisectionRow, trial: TrialRow, packed: results.Packed) -> None:
    reuse_key = row.reuse_key if reuse.is_reusable(advance.spec_of(row), packed.result.summary) else None
    trial.observation_id = results.save(session, packed, reuse_key)
    trial.state, trial.finished, trial.activity = TrialState.DONE, now(session), ""


def give_back(db: Database, lease: Lease, outage: str | None = None, *, final: bool = False) -> None:
    """Requeue a trial. After an outage it waits, longer each time, and too many end the bisection in an error."""
    with db.transaction() as session:
        if not (taken := _take(session, lease)):
            return
        row, trial = taken
        trial.outages += outage is not None
        if outage and (final or trial.outages >= (2 if row.local_slots else db.settings.outage_attempts)):
            return advance.fail(session, row, outage)
        trial.not_before = now(session) + min(60, 2 ** (trial.outages - 1)) if outage else 0
        _requeue(session, row, trial, f"will try again: {outage}" if outage else "")


def start_over(db: Database, lease: Lease, cause: str) -> None:
    """Set aside all that was run, since later runs could not be compared with it. `git:` ends keep their commits."""
    with db.transaction() as session:
        if not (taken := _take(session, lease)):
            return
        row, _ = taken
        own = col(TrialRow.bisection_id) == row.id
        setups = select(TrialRow.request).where(own, TrialRow.kind == "lookup", col(TrialRow.finished).is_not(None))
        starts = sum(codec.decode(Lookup, request).kind == "setup" for request in session.exec(setups))
        session.exec(update(TrialRow).where(own).values(state=TrialState.CANCELLED))
        row.setup = row.reuse_key = row.hardware = row.verdict = row.outcome = row.explanation = None
        row.state, row.survey, row.package = BisectionState.RUNNING, "{}", advance.spec_of(row).package
        if starts >= _MOST_STARTS:
            problem = f"{cause}, after the bisection had started over {starts - 1} times for such changes."
            return advance.refuse(session, row, f"{problem} Give --data a copy that nothing writes to.")
        advance.add_notices(row, [f"{cause}, so the bisection started over without its earlier runs."])
        advance.advance_locked(session, row)


def _requeue(session: Session, row: BisectionRow, trial: TrialRow, activity: str) -> None:
    trial.state, trial.node, trial.preferred_node, trial.activity = TrialState.QUEUED, None, None, activity
    assert trial.id is not None
    announce(session, trial.id, advance.queue_name(None, row.gpus))


def sweep(db: Database) -> None:
    """Requeue trials whose worker went silent. One that keeps doing that to workers is set aside."""
    with db.transaction() as session:
        query = select(TrialRow.id, TrialRow.attempt, TrialRow.bisection_id).where(TrialRow.state == "running")
        expired = session.exec(query.where(TrialRow.lease_until < now(session))).all()
    for trial_id, attempt, bisection_id in expired:
        with db.transaction() as session:
            taken = _take(session, Lease(trial_id or 0, attempt, bisection_id))
            if taken is None or taken[1].lease_until >= now(session):
                continue
            row, trial = taken
            trial.lost_leases += not row.local_slots
            reason = f"it was set aside after its worker died {_MOST_LOST_LEASES} times"
            request = results.request_of(trial)
            if trial.lost_leases < _MOST_LOST_LEASES:
                _requeue(session, row, trial, "its worker went silent")
            elif isinstance(request, Trial):
                set_aside = Result(Observation(request, "skipped", Failure("set aside", reason)))
                _complete(session, row, trial, results.pack(set_aside))
            else:
                advance.fail(session, row, f"Preparing environments failed: {reason}.")
        advance.advance(db, bisection_id)
    with db.transaction() as session:
        stalled = advance.stalled(session)
    for bisection_id in stalled:
        advance.advance(db, bisection_id)

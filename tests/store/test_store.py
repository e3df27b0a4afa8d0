"""Migrations and leases, on both databases."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import SQLModel, inspect, select, text, update

from bisector import engine
from bisector.errors import MachineError
from bisector.job import Result
from bisector.releases import Release
from bisector.report import assemble
from bisector.repro.bundle import Repro
from bisector.repro.intake import Question
from bisector.spec import Spec
from bisector.store import advance, bisections, leases, nodes, results, reuse
from bisector.store.database import Database, alembic_config
from bisector.store.placement import Node
from bisector.store.tables import ObservationRow, TrialRow
from bisector.trial import Answer, Failure, Lookup, Observation, Setup, Trial

NODE = Node("a", slots=4, cpus=4, processor="x", sandbox="bubblewrap")
SETUP = Result(Answer(Lookup("setup"), setup=Setup()))


def start(db, **options):
    spec = Spec(package="lib", good="1", bad="2", fresh=True, **options)
    with db.transaction() as session:
        return bisections.start(session, Question(spec, Repro("a", {}, ()), [Release("1"), Release("2")])).id


def summary(db, bisection):
    with db.transaction() as session:
        return assemble.summary(session, bisections.get(session, bisection))


def expire(db):
    with db.transaction() as session:
        session.exec(update(TrialRow).values(lease_until=0))
    leases.sweep(db)


def schema(connection):
    """With the names of its constraints, which a later migration may refer to."""
    found = inspect(connection)
    parts = found.get_foreign_keys, found.get_indexes, found.get_unique_constraints
    return {
        table: (
            {column["name"]: (str(column["type"]), column["nullable"]) for column in found.get_columns(table)},
            found.get_pk_constraint(table),
            [sorted(part(table), key=lambda one: one["name"]) for part in parts],
        )
        for table in found.get_table_names()
    }, connection.scalar(text("SELECT version_num FROM alembic_version"))


def test_the_migrations_match_the_models_and_a_new_database(db):
    with db.engine.begin() as connection:
        new = schema(connection)
        SQLModel.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        command.upgrade(alembic_config(connection), "head")
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []
        assert schema(connection) == new


def test_an_older_format_is_upgraded_whole_and_a_newer_one_is_refused(db):
    with db.engine.begin() as connection:
        SQLModel.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        command.upgrade(alembic_config(connection), "0001")
    bisection = start(db)
    before = summary(db, bisection)
    assert summary(Database(db.settings), bisection) == before
    with db.engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(MachineError, match="newer Bisector"):
        Database(db.settings)


def test_each_trial_is_claimed_once(db):
    started = [start(db) for _ in range(30)]
    with ThreadPoolExecutor(6) as pool:
        claims = pool.map(lambda _: list(iter(lambda: leases.claim(db, NODE), None)), range(6))
    assert sorted(job.lease.bisection_id for jobs in claims for job in jobs) == sorted(started)


def test_only_the_latest_attempt_is_recorded_and_only_once(db):
    start(db)
    frozen = leases.claim(db, NODE).lease
    expire(db)
    fresh = leases.claim(db, NODE).lease
    assert not leases.heartbeat(db, frozen, "") and leases.heartbeat(db, fresh, "")
    assert [leases.record(db, lease, SETUP, NODE) for lease in (frozen, fresh, fresh)] == [False, True, False]


def test_a_trial_that_keeps_killing_workers_is_set_aside(db):
    bisection = start(db)
    leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    for _ in range(3):
        assert leases.claim(db, NODE).request.release == "1"
        expire(db)
    assert summary(db, bisection).outcome == "inconclusive" and "set aside" in summary(db, bisection).message


def test_a_bisection_stays_on_its_hardware_and_says_what_it_waits_for(db):
    h100, t4 = (Node(n, 1, 1, "x", "bubblewrap", ("gpu",), gpus=2, gpu_model=n, driver="580") for n in ("H100", "T4"))
    bisection = start(db, gpus=2)
    with db.transaction() as session:
        nodes.register(session, NODE, 60)
    assert leases.claim(db, NODE) is None and "no running worker has 2 GPUs" in summary(db, bisection).message
    leases.record(db, leases.claim(db, h100).lease, SETUP, h100)
    assert leases.claim(db, t4) is None and leases.claim(db, h100)


def test_the_least_served_bisection_goes_first(db):
    with db.transaction() as session:
        nodes.register(session, NODE, 60)
    early = start(db)
    leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    late = start(db)
    assert [leases.claim(db, NODE).lease.bisection_id for _ in range(3)] == [early, late, early]


def test_logs_expire_and_removal_leaves_nothing(db):
    bisection = start(db)
    leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    job = leases.claim(db, NODE)
    leases.record(db, job.lease, Result(Observation(job.request, "passed"), {"a": [(0, 1.0)]}, b"\x00text"), NODE)
    with db.transaction() as session:
        trial = results.finished_trial(session, bisection, job.lease.trial_id)
        results.expire_logs(session, days=1)
        assert results.log(session, trial) == "\x00text"
        results.expire_logs(session, days=-1)
        assert "retention" in results.log(session, trial) and results.curves(session, trial) == {"a": [(0, 1.0)]}
        bisections.remove(session, bisection)
        assert not session.exec(select(ObservationRow)).all() and not session.exec(select(TrialRow)).all()


@pytest.mark.parametrize("ends_by", ["retention", "removal"])
def test_traces_are_kept_beside_a_run_and_go_with_its_log(db, ends_by):
    bisection = start(db)
    leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    job = leases.claim(db, NODE)
    leases.record(db, job.lease, Result(Observation(job.request, "passed"), traces={"ab": b"\x00steps"}), NODE)
    with db.transaction() as session:
        results.expire_logs(session, days=1)
        assert results.traces(session, ["ab", "cd"]) == {"ab": b"\x00steps"}
        if ends_by == "removal":
            bisections.remove(session, bisection)
        else:
            results.expire_logs(session, days=-1)
        assert results.traces(session, ["ab"]) == {}
        assert not any(row.reuse_key for row in session.exec(select(ObservationRow)) if "passed" in row.summary)


def test_a_failure_of_the_planner_keeps_the_trial(db, monkeypatch):
    bisection = start(db)
    leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    job = leases.claim(db, NODE)
    monkeypatch.setattr(engine, "next_step", lambda known: 1 / 0)
    assert leases.record(db, job.lease, Result(Observation(job.request, "passed"), log=b"paid for"), NODE)
    ended = summary(db, bisection)
    assert (ended.outcome, ended.fault, ended.runs) == ("error", "machine", 1) and "ZeroDivisionError" in ended.message
    with db.transaction() as session:
        assert results.log(session, results.finished_trial(session, bisection, job.lease.trial_id)) == "paid for"


def test_planning_holds_no_lock_and_a_stale_step_is_not_stored(db, monkeypatch):
    bisection, real = start(db), engine.next_step

    def overtaken(known):
        monkeypatch.setattr(engine, "next_step", real)
        advance.advance(db, bisection)
        return real(known)

    monkeypatch.setattr(engine, "next_step", overtaken)
    leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    assert [job.request.release for job in iter(lambda: leases.claim(db, NODE), None)] == ["1"]


def test_a_worker_that_dies_between_a_result_and_the_next_step_stalls_nothing(db, monkeypatch):
    start(db)
    with monkeypatch.context() as dying:
        dying.setattr(advance, "advance", lambda *_: None)
        leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    assert leases.claim(db, NODE) is None
    leases.sweep(db)
    assert leases.claim(db, NODE).request.release == "1"


@pytest.mark.parametrize(
    ("kind", "options", "reused"),
    [
        ("KeyError", {}, True),
        ("time-out", {}, False),
        ("memory cap", {}, False),
        ("URLError", {"network": True}, False),
    ],
)
def test_bad_luck_is_not_reused(kind, options, reused):
    run = Observation(Trial("1"), "failed", Failure(kind), sandbox="bubblewrap")
    assert reuse.is_reusable(Spec(package="lib", bad="2", **options), run) == reused

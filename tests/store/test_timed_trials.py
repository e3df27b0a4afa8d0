"""Trials that measure time run alone, without holding up the others."""

import threading

from sqlmodel import update

from bisector.store import bisections, leases
from bisector.store.tables import TrialRow
from tests.rig.loopback import until
from tests.store.test_store import NODE, SETUP, start
from workers.execution import node_lock
from workers.execution.task import Task


def age(db, bisection, **columns):
    with db.transaction() as session:
        session.exec(update(TrialRow).where(TrialRow.bisection_id == bisection).values(columns))


def claimed(db):
    job = leases.claim(db, NODE)
    return job and job.lease.bisection_id


def test_others_pass_a_timed_trial_until_the_node_is_about_to_be_idle_or_it_is_overdue(db):
    long = start(db)
    assert claimed(db) == long
    timed = start(db, judge="time")
    leases.record(db, leases.claim(db, NODE).lease, SETUP, NODE)
    quick = start(db)
    age(db, long, started=2e10)
    assert claimed(db) is None
    age(db, long, started=0)
    assert claimed(db) == quick

    start(db)
    age(db, timed, created=0)
    assert claimed(db) is None
    with db.transaction() as session:
        for bisection in (long, quick):
            bisections.cancel(session, bisection)
    assert [claimed(db), claimed(db)] == [timed, None]


def test_waiting_for_the_nodes_lock_does_not_keep_others_out(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(node_lock, "_CLOSED_SECONDS", 0.1)
    machine.values["home"] = tmp_path
    timed, order = Task(), []

    def run(name, task, alone):
        with node_lock.share(machine.settings, task, alone):
            order.append(name)

    with node_lock.share(machine.settings, Task()):
        threading.Thread(target=run, args=("timed", timed, True), daemon=True).start()
        until(lambda: timed.activity.startswith("waiting"))
        run("quick", Task(), False)
    assert until(lambda: order == ["quick", "timed"])

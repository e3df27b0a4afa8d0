"""Postgres, Redis, a server and Celery workers with separate homes; then something breaks."""

import os
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect
from redis import Redis

from bisector.settings import Settings
from tests.conftest import CRASH
from tests.rig.browser import chromium, logged_in
from tests.rig.fleet import Fleet, processes_under
from tests.rig.loopback import until
from workers import celery_app

# The first trial of the search waits until the gate is touched. Any other change to data would start it over.
GATED = "import os, time, toy\nwhile toy.N == 7 and not os.path.getmtime('gate/open'): time.sleep(0.05)\n" + CRASH


@pytest.fixture
def fleet(tmp_path, own_index, postgres, redis):
    own_index.publish_toy()
    (tmp_path / "gate").mkdir()
    (tmp_path / "gate/open").touch()
    os.utime(tmp_path / "gate/open", (0, 0))
    settings = {"database_url": postgres.database(), "broker_url": redis.url, "index_url": own_index.simple}
    settings |= {"lease_seconds": 3, "index_retries": "0", "data_sets": f'{{"gate": "{tmp_path}/gate"}}'}
    with Fleet(tmp_path, **settings) as fleet:
        fleet.api = fleet.serve()
        yield fleet
    assert until(lambda: not processes_under(tmp_path), 10)
    # Not "unexpectedly" alone: Postgres says that of a connection that closes.
    assert not [log for log in tmp_path.glob("*.log") if "failed unexpectedly" in log.read_text()]


def submit(fleet):
    return fleet.submit(GATED, good="1.2.0", bad="1.2.2", data=["gate"])


def at_the_gate(fleet):
    def waiting():
        return [a for a in activities(fleet) if (a["release"], a["doing"]) == ("1.2.1", "running")]

    bisection = submit(fleet)
    return bisection, until(waiting)[0]["node"]


def ends_well(fleet, bisection):
    (fleet.folder / "gate/open").touch()
    result = fleet.finished(bisection)
    assert result["suspects"] == ["1.2.1"], result["message"]
    trials = Counter((trial["release"], trial["seed"]) for trial in fleet.items(f"bisections/{bisection}/trials"))
    assert set(trials.values()) == {1} and len(trials) >= result["runs"]


def test_a_worker_is_killed_mid_run_and_the_page_says_so(fleet):
    workers = {name: fleet.worker(name) for name in ("one", "two")}
    bisection, name = at_the_gate(fleet)
    with chromium() as browser, logged_in(browser, fleet.url) as page:
        page.goto("/workers")
        its_card, other = (
            page.locator("#workers section", has=page.locator(f"h2:text-is('{one}')"))
            for one in (name, *workers.keys() - {name})
        )
        expect(its_card).to_contain_text("toy 1.2.1: running", timeout=90_000)
        expect(other).to_contain_text("slots busy", timeout=90_000)
        workers[name].kill()
        expect(its_card).to_contain_text("Not heard from since", timeout=90_000)
        expect(other).to_contain_text("toy 1.2.1: running", timeout=90_000)
        assert "running" not in its_card.inner_text()
    until(lambda: not processes_under(fleet.folder / name), 10)
    ends_well(fleet, bisection)


def test_a_worker_is_shut_down_mid_run(fleet):
    workers = {name: fleet.worker(name) for name in ("one", "two")}
    bisection, name = at_the_gate(fleet)
    workers[name].terminate()
    assert workers[name].wait() == 0
    until(lambda: not processes_under(fleet.folder / name), 10)
    ends_well(fleet, bisection)
    assert f">{name}</h2>" not in fleet.http.get("/workers").text


def test_a_worker_is_killed_mid_build_and_comes_back(fleet, own_index):
    worker = fleet.worker("one")
    fleet.finished(fleet.submit("pass", good="1.2.0", bad="1.2.2", max_runs=2))
    own_index.flowing.clear()
    bisection = submit(fleet)
    until(lambda: any("toy-1.2.1" in request.path for request in own_index.requests))
    worker.kill()
    until(lambda: not processes_under(fleet.folder / "one"), 10)
    own_index.flowing.set()
    fleet.worker("one")
    ends_well(fleet, bisection)


def test_a_worker_is_frozen_past_its_lease(fleet):
    frozen = fleet.worker("one")
    bisection, _ = at_the_gate(fleet)
    frozen.send_signal(signal.SIGSTOP)
    fleet.worker("two")
    ends_well(fleet, bisection)
    before = fleet.get(f"bisections/{bisection}")
    frozen.send_signal(signal.SIGCONT)
    until(lambda: not psutil.Process(frozen.pid).children() and len(fleet.items("workers")) == 2)
    assert fleet.get(f"bisections/{bisection}") == before


def test_the_api_is_killed(fleet):
    fleet.worker("one")
    bisection, _ = at_the_gate(fleet)
    fleet.api.kill()
    (fleet.folder / "gate/open").touch()
    fleet.serve()
    ends_well(fleet, bisection)


def test_redis_is_wiped(fleet, redis):
    worker = fleet.worker("one")
    worker.send_signal(signal.SIGSTOP)
    queued = submit(fleet)
    redis.stop()
    during = submit(fleet)
    redis.start()
    worker.send_signal(signal.SIGCONT)
    for bisection in (queued, during):
        ends_well(fleet, bisection)


def test_postgres_is_restarted(fleet, postgres):
    fleet.worker("one")
    bisection, _ = at_the_gate(fleet)
    postgres.stop()
    try:
        (fleet.folder / "gate/open").touch()
        assert fleet.http.get("/healthz").status_code == 503
        until(lambda: not processes_under(fleet.folder / "one"))
    finally:
        postgres.start()
    ends_well(fleet, bisection)


def test_messages_come_twice(fleet, redis):
    for name in ("one", "two"):
        fleet.worker(name)
    bisection, _ = at_the_gate(fleet)
    publish = celery_app.publisher(celery_app.make_app(Settings(broker_url=redis.url)))
    for trial in [*range(1, 10)] * 3:
        publish(trial, "cpu")
    ends_well(fleet, bisection)
    assert until(lambda: Redis.from_url(redis.url).llen("cpu") == 0)


def test_the_disk_is_full_for_a_while(fleet):
    home = fleet.folder / "one"
    home.mkdir()
    small_disk = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=8m none {home} && exec "$@"', "sh"]
    worker = fleet.worker("one", prefix=small_disk)
    filler = Path(f"/proc/{worker.pid}/root{home}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(9 * 2**20))
    bisection = submit(fleet)
    until(lambda: "No space left" in str(fleet.get(f"bisections/{bisection}/report")["activities"]))
    filler.unlink()
    ends_well(fleet, bisection)


def test_the_index_is_down_for_a_while(fleet, own_index):
    bisection = submit(fleet)
    own_index.failures = 10**6
    fleet.worker("one")
    until(lambda: "will try again" in str(fleet.get(f"bisections/{bisection}/report")["activities"]))
    own_index.failures = 0
    ends_well(fleet, bisection)


def test_a_trial_that_keeps_killing_workers_is_set_aside(fleet):
    bisection = submit(fleet)
    for name in ("one", "two", "three"):
        worker = fleet.worker(name)
        until(lambda: any(a["node"] == name and a["release"] == "1.2.1" for a in activities(fleet)))  # noqa: B023
        worker.kill()
    fleet.worker("four")
    result = fleet.finished(bisection)
    assert result["suspects"] == ["1.2.1", "1.2.2"] and "set aside" in result["message"]


def activities(fleet):
    return [activity for worker in fleet.items("workers") for activity in worker["running"]]

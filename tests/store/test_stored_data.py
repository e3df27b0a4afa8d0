"""A database of each released format, as that release wrote it, with what its API answered at the time."""

import base64
import json

import pytest
from alembic import command
from fastapi.testclient import TestClient
from sqlalchemy import MetaData, text
from sqlmodel import SQLModel

from api.app import create_app
from bisector.index.client import Index
from bisector.store.database import Database, alembic_config
from bisector.watches.scheduler import Scheduler
from tests.rig.fleet import ROOT
from workers.execution import devices
from workers.worker import Worker

STORED = json.loads((ROOT / "tests/data/database-0002.json").read_text())
WITH_LOCKS = json.loads((ROOT / "tests/data/database-0003.json").read_text())


def restored(value):
    return base64.b64decode(value["base64"]) if isinstance(value, dict) else value


@pytest.fixture
def old(db, request):
    stored = getattr(request, "param", STORED)
    with db.engine.begin() as connection:
        SQLModel.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE alembic_version"))
        command.upgrade(alembic_config(connection), stored["format"])
        (schema := MetaData()).reflect(connection)
        for name, rows in stored["tables"].items():
            if rows:
                connection.execute(
                    schema.tables[name].insert(), [{k: restored(v) for k, v in row.items()} for row in rows]
                )
        for name in () if db.is_sqlite else ("trial", "observation", "figure"):
            connection.execute(text(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}"))
    opened = Database(db.settings)
    yield opened
    opened.engine.dispose()


def holds(now, then):
    """Fields may have been added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_all_of_it_reads_whole(old):
    http = TestClient(create_app(old, "operator"), headers={"Authorization": f"Bearer {STORED['token']}"})
    for path, answer in STORED["answers"].items():
        now = http.get(f"/api/v1/{path}").raise_for_status().json()
        if answer.get("state") == "running":
            # It now says that no worker is alive.
            answer = answer | {"message": now["message"]}
        for side, then in zip(now.get("sides", ()), answer.get("sides", ()), strict=True):
            assert all(pin in side["commands"] for pin in then["pins"])
            side["commands"] = then["commands"]
        assert holds(now, answer), path
    for bisection in STORED["bisections"].values():
        for path in (
            f"/bisections/{bisection}",
            *(f"/api/v1/bisections/{bisection}/report.{k}" for k in ("md", "html", "csv")),
        ):
            assert http.get(path).status_code == 200
    finished = f"/api/v1/bisections/{STORED['bisections']['finished']}/trials"
    trial = f"{finished}/{http.get(finished).json()['items'][0]['id']}"
    assert "step 19 loss=" in http.get(f"{trial}/log").text and http.get(f"{trial}/figures/0").content == b"\x89PNG"


def test_the_unfinished_bisections_finish(old, monkeypatch):
    monkeypatch.setattr(devices, "processor", lambda: STORED["tables"]["bisection"][0]["hardware"])
    worker = Worker(old, ["cpu"], 1)
    while worker.run_next():
        pass
    http = TestClient(create_app(old, "operator"), headers={"Authorization": "Bearer operator"})
    found = {name: http.get(f"/api/v1/bisections/{id}").json() for name, id in STORED["bisections"].items()}
    for name in ("explaining", "running", "running_change"):
        assert (found[name]["state"], found[name]["first"]) == ("done", "1.2.1"), found[name]["message"]
    assert "+N = 7" in found["explaining"]["culprit"]["patch"]


@pytest.mark.parametrize("old", [WITH_LOCKS], indirect=True, ids=["0003"])
def test_locks_and_commits_read_whole_and_go_on(old, monkeypatch):
    monkeypatch.setattr(devices, "processor", lambda: WITH_LOCKS["tables"]["bisection"][0]["hardware"])
    http = TestClient(create_app(old, "operator"), headers={"Authorization": "Bearer operator"})
    for path, answer in WITH_LOCKS["answers"].items():
        now = http.get(f"/api/v1/{path}").raise_for_status().json()
        if since := answer.get("since"):
            # The command has gained the options that it used to drop.
            assert set(since["command"].split()) <= set(now["since"]["command"].split())
            now["since"]["command"] = since["command"]
        assert holds(now, answer), path
    ids = WITH_LOCKS["bisections"]
    assert "Do not save it over" in http.get(f"/bisections/{ids['locks']}").text
    searched = {item["id"] for item in http.get("/api/v1/bisections?q=first+bad").json()["items"]}
    assert ids["commit"] in searched and ids["locks"] not in searched
    assert "pull/42" in http.get(f"/api/v1/bisections/{ids['commit']}/report.md").text

    worker = Worker(old, ["cpu"], 1)
    while worker.run_next():
        pass
    found = http.get(f"/api/v1/bisections/{ids['running_locks']}").json()
    assert found["safe_lock"] == "# pinned\n-i https://****@a.invalid/simple\ntoy==1.2.1\n", found["message"]


def test_the_watch_goes_on_waiting_for_its_fix(old, own_index):
    own_index.publish_toy()
    own_index.publish("toy", "1.3.3", "N = 12", day=50)
    own_index.publish("toy", "1.3.4", "N = 0", day=51)
    old.settings = old.settings.model_copy(update={"index_url": own_index.simple, "poll_seconds": 0.001})
    http = TestClient(create_app(old, "operator"), headers={"Authorization": "Bearer operator"})
    for name in ("explaining", "running", "running_change"):
        http.post(f"/api/v1/bisections/{STORED['bisections'][name]}/cancel").raise_for_status()
    worker, tend = Worker(old, ["cpu"], 1), Scheduler(old, Index(old.settings))
    while tend() or list(iter(worker.run_next, False)):
        pass
    [watch] = http.get("/api/v1/watches").json()["items"]
    assert [(c["status"], c["first"]) for c in watch["checks"][2:]] == [
        ("regressed", "1.3.2"),
        ("still_bad", "1.3.2"),
        ("fixed", "1.3.4"),
    ]
    news = [sending["title"] for sending in http.get("/api/v1/notifications").json()["items"]]
    assert news == ["toy 1.3.4 fixes repro", "toy 1.3.2 breaks repro"]

"""The REST API, on both databases."""

import asyncio
import csv
import io
import json
import os
import re
import threading
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from sqlmodel import update

from api.app import create_app
from bisector.report import assemble
from bisector.report.schemas import Bisection
from bisector.store import repros, tokens
from bisector.store.database import Database
from bisector.store.tables import LoginRow
from tests.conftest import CRASH
from tests.rig.loopback import Loopback, until
from workers import pool
from workers.worker import Worker

ROUTE = "/api/v1/bisections"
ASK = {"repro": CRASH, "package": "toy", "good": "1.2.0", "bad": "1.2.2", "audit": 0, "explain": False}


@pytest.fixture
def client(db):
    return TestClient(create_app(db, "operator"), headers={"Authorization": "Bearer operator"})


def work(db):
    worker = Worker(db, ["cpu"], 1)
    while worker.run_next():
        pass


def scoped(db, *scopes):
    with db.transaction() as session:
        return {"Authorization": f"Bearer {tokens.create(session, 'test', scopes)}"}


def test_a_bisection_from_upload_to_deletion(client, db):
    repro = "print('loss=nan')\nopen('a.png', 'wb').write(b'\\x89PNG')\n" + CRASH
    form = {name: str(value) for name, value in ASK.items() if name != "repro"}
    created = client.post(ROUTE, data=form, files={"repro": ("my repro.py", repro)})
    assert (created.status_code, created.json()["state"]) == (201, "queued")
    url = created.headers["Location"]
    with pool.running(Worker(db, ["cpu"], 1)):
        events = [json.loads(line[6:]) for line in client.get(f"{url}/events").text.splitlines() if line]
    assert events[-1] == client.get(url).json() and events[-1]["first"] == "1.2.1"

    trial = f"{url}/trials/{client.get(f'{url}/trials').json()['items'][0]['id']}"
    assert client.get(f"{trial}/curves").json() == {"loss": [[0, "nan"]]}
    assert client.get(f"{trial}/log").text == "loss=nan\n" and "toy==1.2.0" in client.get(f"{trial}/lock").text
    assert client.get(f"{trial}/figures/0").headers["content-type"] == "image/png"
    assert "first bad release" in client.get(f"{url}/report.md").text

    rerun = client.post(f"{url}/rerun", json={"good": "1.1.2"}).headers["Location"]
    work(db)
    assert client.delete(url).status_code == 204 and client.get(url).status_code == 404
    again = client.get(rerun).json()
    assert (again["good"], again["first"]) == ("1.1.2", "1.2.1") and again["reused"]
    assert 'bisector_verdicts{outcome="found"} 1.0' in client.get("/metrics").text


def test_lists_filter_and_page(client):
    made = [client.post(ROUTE, json=ASK | {"filename": f"{name}.py"}).json()["id"] for name in ("a", "b%", "c", "d")]
    assert client.post(f"{ROUTE}/{made[0]}/cancel").json()["state"] == "cancelled"

    def ids(**query):
        page = client.get(ROUTE, params=query).json()
        return [item["id"] for item in page["items"]], page["next"]

    newest, following = ids(limit=3)
    assert newest == made[:0:-1] and ids(after=following) == (made[:1], None)
    assert (ids(state="cancelled")[0], ids(q="%")[0], ids(package="other")[0]) == (made[:1], made[1:2], [])


def test_an_idempotency_key_gives_one_bisection(client):
    key = {"Idempotency-Key": "k"}
    first, second = (client.post(ROUTE, json=ASK, headers=key) for _ in range(2))
    assert (first.status_code, second.status_code) == (201, 200) and first.json()["id"] == second.json()["id"]
    assert client.post(ROUTE, json=ASK | {"good": "1.0.0"}, headers=key).status_code == 422


def test_every_route_but_health_login_and_the_webhook_needs_a_token(client):
    documented = [(method, path) for path, methods in client.app.openapi()["paths"].items() for method in methods]
    pages = ["/", "/new", "/watches", "/watches/new", "/workers", "/docs", "/openapi.json", "/bisections/1/trials/1"]
    unguarded = {
        path
        for method, path in [*documented, *(("get", page) for page in [*pages, "/bisections/1", "/bisections/1/rerun"])]
        if client.request(method, re.sub(r"{\w+}", "1", path), headers={"Authorization": "Bearer x"}).status_code != 401
    }
    assert unguarded == {"/healthz", "/webhooks/github"}


def test_scopes_and_owners(client, db):
    reader, alice, bob = scoped(db, "read"), scoped(db, "submit"), scoped(db, "submit", "network")
    assert client.get(ROUTE, headers=reader).status_code == 200
    assert client.post(ROUTE, json=ASK, headers=reader).status_code == 403
    assert client.post(ROUTE, json=ASK | {"network": True}, headers=alice).status_code == 403
    url = client.post(ROUTE, json=ASK | {"network": True, "env": {"KEY": "hunter2"}}, headers=bob).headers["Location"]
    assert "hunter2" not in client.get(f"{url}/report", headers=reader).text
    assert [client.delete(url, headers=who).status_code for who in (alice, bob)] == [403, 204]


def test_a_cookie_needs_the_csrf_token_to_change_anything(client):
    del client.headers["Authorization"]
    assert (
        client.post("/login", data={"token": "operator"}, headers={"Origin": "http://else.invalid"}).status_code == 403
    )
    login = client.post("/login", data={"token": "operator", "following": "//else.invalid"}, follow_redirects=False)
    assert login.headers["Location"] == "/" and re.search("HttpOnly.*SameSite", login.headers["set-cookie"])
    page = client.get("/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    csrf = {"X-CSRF-Token": re.search(r'name="csrf" content="(\w+)"', page.text)[1]}
    assert [client.post(ROUTE, json=ASK, headers=headers).status_code for headers in ({}, csrf)] == [403, 201]


@pytest.mark.parametrize("end", ["logout", "expiry", "revocation", "a new operator token"])
def test_a_login_ends(client, db, end):
    del client.headers["Authorization"]
    with db.transaction() as session:
        token = "operator" if "operator" in end else tokens.create(session, "reader", ["read"])
    assert 'value="/?q=ivy"' in client.get("/?q=ivy", headers={"Accept": "text/html"}).text
    page = client.post("/login", data={"token": token, "following": "/?q=ivy"})
    assert page.url.query == b"q=ivy" and page.headers["Cache-Control"] == "no-store"
    assert ("New bisection" in page.text) == (token == "operator")
    kept = dict(client.cookies)
    if end == "logout":
        client.post("/logout", headers={"X-CSRF-Token": re.search(r'name="csrf" content="(\w+)"', page.text)[1]})
    with db.transaction() as session:
        if end == "expiry":
            session.exec(update(LoginRow).values(expires=0))
        if end == "revocation":
            tokens.revoke(session, "reader")
    later = TestClient(create_app(db, "other" if "operator" in end else "operator"), cookies=kept)
    assert later.get(ROUTE).status_code == 401


def test_search_matches_what_a_row_shows_and_the_script_is_on_the_page(client, db):
    url = client.post(ROUTE, json=ASK | {"repro": "import toy\nassert toy.N < 7", "filename": "Übung.py"})
    work(db)
    found = client.get(url.headers["Location"]).json()
    hits = {f"TOY {found['first']}": 1, "übung 1.2.0": 1, "assertionerror PASSES": 1, "suspects": 0, "toy 1.3": 0}
    for words, count in (hits | {"( " * 99: 0, "%": 0, '"\\': 0}).items():
        assert len(client.get(ROUTE, params={"q": words}).json()["items"]) == count, words
    for path in (f"/bisections/{found['id']}", f"{ROUTE}/{found['id']}/report.html"):
        assert "assert toy.N &lt; 7" in client.get(path).text


def test_every_option_is_described(client):
    body = client.app.openapi()["paths"][ROUTE]["post"]["requestBody"]["content"]["application/json"]
    assert [name for name, field in body["schema"]["properties"].items() if "description" not in field] == []
    operations = [
        each
        for path, methods in client.app.openapi()["paths"].items()
        if path.startswith("/api/")
        for each in methods.values()
    ]
    parameters = [each for operation in operations for each in operation.get("parameters", ()) if each["in"] != "path"]
    assert [each["name"] for each in parameters if "description" not in each] == []


def test_limits_answer_with_their_cause(client, db):
    db.settings = db.settings.model_copy(update={"max_queued": 1})
    for changes, status, words in [
        ({"repro": "#" * 27_000_000}, 413, "limit"),
        ({"with": [{}] * 10_000}, 413, "10,000 values"),
        ({"repro": "#" + '[{,\\"' * 30_000, "good": "9"}, 422, "Nearest"),
        ({"max_runs": 1001}, 422, "at most 1000 runs"),
        ({"data": ["/etc"]}, 422, "no paths"),
        ({"with": ["--index-url=x"]}, 422, "no URL or path"),
        ({"env": {"LD_PRELOAD": "x"}}, 422, "set by the sandbox"),
        ({"index_url": "x"}, 422, "index_url"),
        ({}, 201, "queued"),
        ({}, 429, "unfinished"),
    ]:
        response = client.post(ROUTE, json=ASK | changes)
        assert response.status_code == status and words in response.text


def test_a_job_goes_to_a_node_that_has_its_data_set(client, db, tmp_path):
    url = client.post(ROUTE, json=ASK | {"repro": f"open('digits')\n{CRASH}", "data": ["digits"]}).headers["Location"]
    Worker(db, ["cpu"], 1).register()
    work(db)
    assert "the data set digits" in client.get(url).json()["message"]
    (tmp_path / "digits").touch()
    db.settings = db.settings.model_copy(update={"data_sets": {"digits": tmp_path / "digits"}})
    work(db)
    assert client.get(url).json()["first"] == "1.2.1"


def test_an_unknown_data_set_is_refused_with_the_valid_names(client, db, tmp_path):
    Worker(db, ["cpu"], 1).register()
    assert "It has none." in client.post(ROUTE, json=ASK | {"data": ["digits"]}).text
    shared, db.settings = db.settings, db.settings.model_copy(update={"data_sets": {"digits": tmp_path}})
    Worker(db, ["cpu"], 1).register()
    db.settings = shared
    refused = client.post(ROUTE, json=ASK | {"data": ["digits", "mnist"]})
    assert (refused.status_code, refused.json()["field"]) == (422, "data")
    assert "no data set named mnist. Choose from digits." in refused.text
    assert client.post(ROUTE, json=ASK | {"data": ["digits"]}).status_code == 201


def test_a_page_loads_its_repro_once(machine, monkeypatch):
    client, loads, load = serving(machine), [], repros.load
    made = client.post(ROUTE, json=ASK | {"repro": f"{CRASH}# {machine.folder}"}).json()["id"]
    monkeypatch.setattr(repros, "load", lambda *given: loads.append(1) or load(*given))
    for path in (f"/bisections/{made}", f"/bisections/{made}", f"/bisections/{made}/rerun"):
        assert str(machine.folder) in client.get(path).text
    assert len(loads) == 1


def test_a_rerun_changes_the_script_or_the_command_and_keeps_the_rest(machine):
    client = serving(machine)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("train.py", CRASH)
        archive.writestr("other.py", "import toy, unheard_of")
    files, options = {"repro": ("a.zip", buffer.getvalue())}, {"options": json.dumps(ASK)}
    earlier = {"rerun_of": client.post(ROUTE, data=options, files=files).json()["id"]}

    def preview(**changes):
        return client.post("/api/v1/previews", json=earlier | changes).json()

    assert (preview()["code"], preview()["good"], preview()["name"]) == (CRASH, "1.2.0", "a.zip")
    assert preview(good=None)["good"] is None
    assert preview(repro="import other")["unknown_imports"] == ["unheard_of"]
    assert preview(command="other.py")["code"] == "import toy, unheard_of"
    assert "train.py has a syntax error" in preview(repro="(")["detail"]
    assert preview(repro=" ")["detail"] == "train.py is empty."
    assert preview(block=[2])["field"] == "block"
    assert "There is no bisection" in preview(rerun_of="nothing")["detail"]


def test_the_form_leaves_a_scripts_own_requirements_to_the_script(machine):
    client, script = serving(machine), f'# /// script\n# dependencies = ["six<2"]\n# ///\n{CRASH}'
    made = client.post(ROUTE, json=ASK | {"repro": script, "with": ["rich"]}).json()["id"]
    assert (
        re.search(r'id="f-with"[^>]*>(.*?)</textarea>', client.get(f"/bisections/{made}/rerun").text, re.S)[1] == "rich"
    )
    changes = {"rerun_of": made, "with": ["rich"], "repro": script.replace("six<2", "six>=2")}
    assert client.post("/api/v1/previews", json=changes).json()["requirements"] == ["rich", "six>=2"]


def test_only_its_owner_reruns_with_the_values_of_the_variables(client, db):
    alice, bob = scoped(db, "submit"), scoped(db, "submit")
    made = client.post(ROUTE, json=ASK | {"env": {"KEY": "hunter2"}}, headers=alice).json()["id"]
    for changes, statuses in (
        ({}, [201, 403]),
        ({"env": {"KEY": None}}, [201, 403]),
        ({"env": {"KEY": "x"}}, [201] * 2),
    ):
        for url, body in ((ROUTE, changes | {"rerun_of": made}), (f"{ROUTE}/{made}/rerun", changes)):
            assert [client.post(url, json=body, headers=who).status_code for who in (alice, bob)] == statuses


def test_a_repros_text_stays_text(client, db):
    repro = "import toy\nprint('{\"=SUM(1)<i>\": 1}')\nassert toy.N < 7, '<script>x</script> | @all [a](b)'"
    url = client.post(ROUTE, json=ASK | {"repro": repro, "filename": "<b>.py"}).headers["Location"]
    work(db)
    for page in (url.removeprefix("/api/v1"), f"{url}/report.html", "/"):
        html = client.get(page).text
        assert "&lt;script&gt;x" in html and not re.search("<script>x|<i>|<b>.py", html)
    prose = client.get(f"{url}/report.md").text.partition("```")[0]
    assert r"\<script\>" in prose and "@all" not in prose and "[a](b)" not in prose
    assert next(csv.reader(io.StringIO(client.get(f"{url}/report.csv").text)))[-1] == "'=sum(1)<i>"


def serving(machine, **settings):
    machine.values |= settings
    return TestClient(create_app(Database(machine.settings), "operator"), headers={"Authorization": "Bearer operator"})


def test_a_large_project_is_stored_in_parts_and_runs_whole(client, db, monkeypatch):
    monkeypatch.setattr("api.submissions.MAX_FILE_BYTES", 10**6)
    weights = os.urandom(9 * 10**6)
    check = f"import zlib\nassert zlib.crc32(open('weights', 'rb').read()) == {zlib.crc32(weights)}\n"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("project/repro.py", check + CRASH)
        archive.writestr("project/weights", weights)
    files = {"repro": ("a.zip", buffer.getvalue())}
    url = client.post(ROUTE, data={"options": json.dumps(ASK)}, files=files).headers["Location"]
    work(db)
    assert client.get(url).json()["first"] == "1.2.1" and client.delete(url).status_code == 204
    with db.engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM repro_part").scalar() == 0


def test_a_zip_loses_its_large_checkpoint_and_what_is_excluded_and_its_training_is_stopped(client, db):
    training = "import itertools, toy\nfor step in itertools.count():\n    print(f'loss={1.5 + (toy.N >= 7)}')"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"train.py": training, ".gitignore": "logs", "logs/a.ckpt": bytes(26 * 10**6)}.items():
            archive.writestr(f"project/{name}", content)
        archive.writestr("project/other.py", "")
    asked = {"options": json.dumps(ASK), "stop_after": "20", "exclude": "/other.py"}
    url = client.post(ROUTE, data=asked, files={"repro": ("a.zip", buffer.getvalue())}).headers["Location"]
    work(db)
    found = client.get(url).json()
    assert (found["first"], found["first_steps"]) == ("1.2.1", 20)
    assert found["notes"][0].startswith("Left out: logs/a.ckpt (large, and ignored by git); other.py (by --exclude).")


def test_requests_that_wait_for_the_index_leave_the_api_its_threads(machine):
    released = threading.Event()
    with Loopback() as index, serving(machine, index_url=index.url) as client, ThreadPoolExecutor(45) as callers:
        index.answer = lambda request: released.wait(60) and (404, {}, b"")
        waiting = [callers.submit(client.post, "/api/v1/previews", json=ASK) for _ in range(45)]
        try:
            until(lambda: len(index.requests) >= 8)
            assert client.get("/healthz").is_success and client.get(ROUTE).is_success
            assert len(index.requests) == 8 and not any(each.done() for each in waiting)
        finally:
            released.set()
        assert {each.result().status_code for each in waiting} == {422}


def test_idle_event_streams_share_one_reading(machine, monkeypatch):
    client, readings, summary = serving(machine), [], assemble.summary
    first = Bisection.model_validate(client.post(ROUTE, json=ASK).json())
    monkeypatch.setattr(assemble, "summary", lambda *given: readings.append(1) or summary(*given))

    async def last(stream):
        return [event async for event in stream][-1]

    async def follow():
        streams = [client.app.state.service.events.stream(first) for _ in range(200)]
        for _ in range(2):
            await asyncio.gather(*map(anext, streams))
        assert 0 < len(readings) < 5
        client.post(f"{ROUTE}/{first.id}/cancel")
        assert all("cancelled" in event for event in await asyncio.gather(*map(last, streams)))

    asyncio.run(follow())

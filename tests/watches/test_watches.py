"""Watches: checks, GitHub's webhook, polling, and the whole way to a notification."""

import hashlib
import hmac
import json
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest

from benchmarks import false_alarms
from tests.rig.fleet import TOKEN, Fleet
from tests.rig.index import EPOCH
from tests.rig.loopback import Loopback, until
from tests.rig.watching import WATCH, Server


def event(tag="v1.1", repository="team/toy", action="published", **release):
    return {"action": action, "repository": {"full_name": repository}, "release": {"tag_name": tag} | release}


def deliver(http, payload, delivery="1", kind="release", secret="secret", form=False):
    body = (urlencode({"payload": json.dumps(payload)}) if form else json.dumps(payload)).encode()
    signature = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Event": kind, "X-GitHub-Delivery": delivery}
    return http.post("/webhooks/github", content=body, headers=headers | {"Authorization": ""})


def test_missed_releases_are_caught_up_and_each_piece_of_news_is_told_once(server):
    server.watch()
    checks, news = server.release({"1.1": 0, "1.2": 1, "1.3": 1, "1.4": 0, "1.5rc1": 1})
    assert checks == {"1.0": "good", "1.1": "good", "1.2": "regressed", "1.3": "still_bad", "1.4": "fixed"}
    assert news == ["toy 1.2 breaks repro", "toy 1.4 fixes repro"] and len(server.items("bisections")) == 2
    assert server.release({"1.1.1": 0})[1] == news
    assert [c["against"] for c in server.items("watches")[0]["checks"] if c["release"] == "1.1.1"] == ["1.1"]


def test_a_new_watch_names_an_import_that_it_may_lack(server):
    added = server.http.post("/api/v1/watches", json=WATCH | {"repro": "import toy, ourlib"}).json()
    assert any("`ourlib`" in warning and "--with" in warning for warning in added["warnings"])


def test_a_watch_on_a_long_training_turns_its_duration_into_steps_and_says_what_good_rests_on(real_server):
    repro = "import itertools, toy\nfor step in itertools.count():\n    print(f'step {step} loss={1.5 + toy.BAD}')"
    real_server.watch(repro=repro, stop_after="0.02s", explain=False, judge="change")
    checks, news = real_server.release({"1.1": 0, "1.2": 1})
    assert (checks["1.1"], checks["1.2"], len(news)) == ("good", "changed", 1)
    steps = real_server.items("bisections")[0]["first_steps"]
    assert real_server.items("watches")[0]["checks"][1]["message"] == f"Behaves like 1.0 in the first {steps:,} steps."


@pytest.mark.parametrize(
    ("name", "better", "status"), [("loss", None, "regressed"), ("loss", "higher", "good"), ("x", None, "changed")]
)
def test_the_direction_comes_from_the_option_or_the_name(real_server, name, better, status):
    real_server.watch(repro=f"import toy\nprint(f'{name}={{1.234 + toy.BAD}}')", better=better, explain=False)
    checks, news = real_server.release({"1.1": 1})
    assert checks["1.1"] == status and len(news) == (status != "good")


def test_a_better_loss_hides_no_change_and_its_partial_fix_is_no_new_one(real_server):
    printed = "loss={[2.345, 1.234, 9.876, 6.543][toy.BAD]} norm={[3.21, 5.43, 20.1, 15.4][toy.BAD]}"
    watch = real_server.watch(repro=f"import toy\nprint(f'{printed}')", explain=False)
    assert real_server.release({"1.1": 1}) == (
        {"1.0": "good", "1.1": "changed"},
        ["toy 1.1 changes the result of repro"],
    )
    real_server.edit(watch, good="1.1")
    assert real_server.release({"1.2": 2, "1.3": 3})[1][1:] == ["toy 1.2 breaks repro", "toy 1.3 partly fixes repro"]


def test_a_watch_that_cannot_run_says_so_once(real_server):
    real_server.watch(repro="import toy\nraise SystemExit(125 * toy.BAD)")
    assert real_server.release({"1.1": 1, "1.2": 1})[1] == ["The watch on repro cannot run on toy 1.1"]


def test_a_new_release_cools_down_unless_asked_for(server):
    watch = server.watch()
    server.index.publish("toy", "1.1", "BAD = 0", day=(datetime.now(UTC) - EPOCH).total_seconds() / 86400)
    assert server.release({})[0]["1.1"] == "waiting"
    assert "cools down until" in server.items("watches")[0]["checks"][1]["message"]
    assert server.http.post(f"/api/v1/watches/{watch}/check").json()["checks"][1]["status"] == "checking"
    assert any("If-None-Match" in request.headers for request in server.index.requests)


def test_the_webhook_checks_its_signature_first(server, machine, own_index):
    assert deliver(server.http, event(), secret="other").status_code == 401
    assert server.http.post("/webhooks/github", content=b"{").status_code == 401
    assert deliver(server.http, []).status_code == 422 and not server.items("deliveries")
    assert deliver(Server(machine, own_index, github_secret=None).http, event(), secret="").status_code == 403


@pytest.mark.parametrize(
    ("payload", "options", "status"),
    [
        (event(), {"form": True}, "waiting"),
        ({"zen": "hello"}, {"kind": "ping"}, "handled"),
        (event(draft=True), {}, "ignored"),
        (event(action="deleted"), {}, "ignored"),
        (event("ciflow/trunk/1"), {}, "ignored"),
        (event("v1.1-rc1"), {}, "ignored"),
        (event(repository="other/toy"), {}, "ignored"),
        (event("1.1rc1", "PyTorchLightning/pytorch-lightning"), {}, "waiting"),
    ],
)
def test_what_becomes_of_a_delivery(server, payload, options, status):
    server.watch()
    server.index.publish("pytorch-lightning", "1.0")
    server.watch(package="pytorch-lightning", repository=None, pre=True)
    assert deliver(server.http, payload, **options).json()["status"] == status


def test_a_signed_event_before_its_wheel_gives_one_bisection_and_one_notification(
    machine, own_index, postgres, redis, tmp_path
):
    own_index.publish("toy", "1.0", "BAD = 0")
    settings = {"database_url": postgres.database(), "broker_url": redis.url, "index_url": own_index.simple}
    with Loopback() as chat, Fleet(tmp_path, **settings) as fleet:
        own = {"github_secret": "secret", "destinations": json.dumps({"default": f"webhook+{chat.url}/hook#key"})}
        api = fleet.serve(**own)
        fleet.worker("one")
        (tmp_path / "repro.py").write_text(WATCH["repro"])
        machine.values["token"] = TOKEN

        def watch(*arguments):
            return machine.cli_here("watch", *arguments, "--server", fleet.url).stdout

        added = json.loads(watch("add", "repro.py", "--package=toy", "--good=1.0", "--repository=team/toy", "--json"))
        for delivery, action in (("1", "published"), ("1", "published"), ("2", "released")):
            assert deliver(fleet.http, event(action=action), delivery).status_code == 202
        api.kill()
        api.wait()
        fleet.serve(**own)
        assert [delivery["status"] for delivery in fleet.items("deliveries")] == ["waiting"] * 2
        own_index.publish("toy", "1.1", "BAD = 1")

        until(lambda: [sending["status"] for sending in fleet.items("notifications")] == ["sent"])
        [bisection], [request] = fleet.items("bisections"), chat.requests
        assert bisection["first"] == json.loads(request.body)["release"] == "1.1"
        signature = hmac.new(b"key", request.body, hashlib.sha256).hexdigest()
        assert request.headers["X-Bisector-Signature-256"] == f"sha256={signature}"
        assert {delivery["status"] for delivery in fleet.items("deliveries")} == {"handled"}
        assert "1.1 regressed" in watch("list") and "paused" in watch("pause", added["id"])
        assert "toy 1.1 is the first bad" in watch("list") and f"bisector show {bisection['id']}" in watch("list")
        assert "on its way to default" in watch("test", added["id"][:3])
        changes = "--good=1.1", "--no-notify", "--repository=team/new", "--env=KEY=1", "--max-runs=50"
        edited, page = json.loads(watch("edit", added["id"][:3], *changes, "--json")), f"/watches/{added['id']}"
        assert (edited["notify"], edited["repository"]) == ([], "team/new")
        assert all(text in fleet.http.get(page).text for text in (">KEY</textarea>", 'name="max_runs" value="50"'))
        assert json.loads(watch("retry", added["id"], "--json"))["baseline"] == "1.1"
        assert "Removed" in watch("remove", added["id"]) and not fleet.items("watches")


def test_harmless_releases_seldom_raise_an_alarm():
    assert sum(false_alarms.alarms(seed) for seed in range(120)) <= 1
    assert false_alarms.alarms(0, shift=5)

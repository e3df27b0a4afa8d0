"""What a watch says, and when: silence has to mean that all is well."""

import io
import json
import zipfile

import pytest
from sqlmodel import select

from benchmarks import watch_histories
from bisector.index.client import Index
from bisector.store.tables import OutboxRow, WatchRow
from bisector.watches import outbox
from bisector.watches.scheduler import Scheduler
from tests.rig.loopback import Loopback
from tests.rig.watching import WATCH, Server, SimulatedServer

# A release's BAD is its loss; at -1 it trains no step.
TRAINING = """import os, random, toy
random.seed(os.environ["BISECTOR_SEED"])
for step in range(0 if toy.BAD < 0 else 2):
    print(f"loss={(toy.BAD or 0.22) * random.gauss(1, 0.002)}")
"""


def card(server):
    [watch] = server.items("watches")
    return watch


def test_a_release_that_trains_no_step_is_neither_a_baseline_nor_a_fix(real_server):
    real_server.watch(repro=TRAINING, explain=False)
    checks, news = real_server.release({"1.1": -1, "1.2": 0.9, "1.3": -1})
    assert card(real_server)["good"] == "1.0" and not {"good", "fixed"} & {checks[v] for v in ("1.1", "1.2", "1.3")}
    assert news == [
        "toy 1.1 changes the result of repro",
        "toy 1.2 partly fixes repro",
        "A release of toy after 1.0, up to 1.2, breaks repro",
        "toy 1.3 changes the result of repro",
    ]


def test_slow_drift_is_caught_and_values_are_of_the_same_seeds(real_server):
    real_server.watch(repro=TRAINING, explain=False, min_effect=0.1)
    checks, news = real_server.release({"1.1": 0.22, "1.2": 0.237, "1.3": 0.255})
    assert list(checks.values()) == ["good", "good", "good", "regressed"] and len(news) == 1
    first, second, _, last = card(real_server)["checks"]
    assert first["metrics"] == second["metrics"] != {} and last["against"] == "1.0"


@pytest.mark.parametrize(("bad", "status", "news"), [(1, "still_bad", []), (0, "fixed", ["toy 1.0.2 fixes repro"])])
def test_a_backport_is_judged_by_the_release_before_it(server, bad, status, news):
    server.publish("1.0.1", 1)
    server.publish("1.1.0", 1)
    server.watch(bad="1.1.0", explain=False)
    checks, told = server.release({"1.0.2": bad})
    assert (checks["1.0.2"], told) == (status, news)


def test_the_first_fixed_release_is_named_on_a_page_that_outlives_the_watch(server):
    for minor in range(1, 9):
        server.publish(f"1.{minor}", int(minor == 1))
    watch = server.watch(bad="1.1", explain=False)
    assert server.release({})[1] == ["toy 1.2 fixes repro"]
    [fix] = [check["bisection"] for check in card(server)["checks"] if check["status"] == "fixed"]
    server.http.delete(f"/api/v1/watches/{watch}").raise_for_status()
    assert "toy 1.2 is the first fixed release" in server.http.get(f"/bisections/{fix}").text


def test_asking_to_be_told_of_a_fix_twice_gives_one_watch_and_one_message(server):
    server.publish("1.1", 1)
    asked = {name: WATCH[name] for name in ("repro", "package", "good")} | {"explain": False}
    bisection = server.http.post("/api/v1/bisections", json=asked).json()["id"]
    server.settle()
    for _ in range(2):
        server.http.post(f"/api/v1/bisections/{bisection}/watch").raise_for_status()
    assert card(server)["checks"][-1]["symptom"] == "failure"
    assert server.release({"1.2": 0})[1] == ["toy 1.2 fixes repro"]


def test_a_notice_says_what_to_pin_and_its_bisection_has_its_watch_already(real_server):
    watch = real_server.watch()
    real_server.release({"1.1": 1})
    own = card(real_server)["checks"][-1]["bisection"]
    assert real_server.http.post(f"/api/v1/bisections/{own}/watch").json()["id"] == card(real_server)["id"] == watch
    with real_server.db.transaction() as session:
        notice = json.loads(session.exec(select(OutboxRow)).one().notification)
    assert notice["symptom"] == "failure" and notice["constraint"].startswith("toy")
    assert notice["constraint"] in notice["message"] and "toy/__init__.py" in notice["message"]


def test_a_package_that_is_gone_is_told_once_and_an_outage_only_when_it_lasts(server):
    server.watch()
    server.index.failures = 1000
    assert server.release({})[1] == [] and card(server)["trouble"]
    server.index.failures = 0
    server.release({})
    assert card(server)["looked"] and not card(server)["trouble"]
    with server.db.transaction() as session:
        session.exec(select(WatchRow)).one().package = "gone"
    for _ in range(2):
        assert server.release({})[1] == ["The watch on repro needs attention"]
    assert "no package named gone" in server.http.get("/watches").text


def test_a_cancelled_check_is_told_and_can_be_tried_again(server):
    watch = server.watch()
    server.publish("1.1", 0)
    Scheduler(server.db, Index(server.db.settings))()
    server.http.post(f"/api/v1/bisections/{card(server)['checks'][1]['bisection']}/cancel").raise_for_status()
    assert server.release({}) == ({"1.0": "good", "1.1": "inconclusive"}, ["The watch on repro cannot judge toy 1.1"])
    assert "1.1 was not judged" in server.http.get("/watches").text
    retry = f"/api/v1/watches/{watch}/checks/1.1/retry"
    server.http.post(retry).raise_for_status()
    assert server.release({})[0]["1.1"] == "good" and server.http.post(retry).status_code == 422


def test_an_inconclusive_check_is_told(server):
    server.watch(max_runs=2)
    assert server.release({"1.1": 0})[1] == ["The watch on repro cannot judge toy 1.1"]


def test_a_failed_notification_is_told_elsewhere_and_can_be_sent_again(machine, own_index):
    with Loopback() as chat:
        # The index answers 404 to anything else.
        destinations = {"dead": f"webhook+{own_index.url}/hook#s", "chat": f"webhook+{chat.url}#s"}
        server = SimulatedServer(machine, own_index, destinations=destinations)
        server.watch(notify=["dead", "chat"], explain=False)
        server.release({"1.1": 1})
        for _ in range(5):
            outbox.send_next(server.db)
        assert sorted(json.loads(request.body)["kind"] for request in chat.requests) == ["regression", "trouble"]
    [failed] = card(server)["failed_notifications"]
    assert "did not reach dead" in server.http.get("/watches").text
    assert server.http.post(f"/api/v1/notifications/{failed['id']}/retry").json()["status"] == "waiting"


def test_notify_means_what_was_ticked(server, machine, own_index):
    server.watch(notify=[], explain=False)
    assert server.release({"1.1": 1}) == ({"1.0": "good", "1.1": "regressed"}, [])
    silent = Server(machine, own_index, destinations={})
    assert "nobody is told" in silent.http.post("/api/v1/watches", json=WATCH).json()["warnings"][0]


def test_a_change_can_be_accepted_and_options_edited(real_server):
    path = f"/api/v1/watches/{real_server.watch(repro=TRAINING, explain=False)}"
    assert real_server.release({"1.1": 0.5, "1.2": 0.5})[0]["1.2"] == "still_bad"
    edited = real_server.http.patch(path, json={"good": "1.1", "notify": [], "min_effect": 0.5}).json()
    assert (edited["baseline"], edited["notify"], edited["waits_on"]) == ("1.1", [], None)
    assert set(real_server.release({"1.3": 0.6})[0].values()) == {"good"}
    for wrong in ({"package": "other"}, {"good": "9"}, {"notify": ["nobody"]}, {"min_effect": 7}):
        assert real_server.http.patch(path, json=wrong).status_code == 422


def test_a_watch_on_a_project_holds_its_lock(real_server):
    for version, day in (("1.0", -1), ("2.0", 0.5)):
        real_server.index.publish("helper", version, f"V = {version}", day=day)
    files = {"repro.py": "import helper, toy\nassert helper.V == 1", "requirements.txt": "helper==1.0\ntoy==1.0\n"}
    options = json.dumps({"package": "toy", "good": "1.0", "command": "python repro.py"})
    upload = {"repro": ("project.zip", zipped(files))}
    real_server.http.post("/api/v1/watches", files=upload, data={"options": options}).raise_for_status()
    assert real_server.release({"1.1": 0}) == ({"1.0": "good", "1.1": "good"}, [])


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize("seed", range(3))
def test_histories_with_overlapping_faults_backports_edits_and_a_failing_destination(seed):
    outcome = watch_histories.lived(seed)
    assert outcome.expected and outcome.is_right, outcome

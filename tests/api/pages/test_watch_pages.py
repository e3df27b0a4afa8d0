"""A watch's page: what it shows is true, and what its buttons promise happens."""

import json
import re

import pytest
from playwright.sync_api import expect

from bisector.store import tokens
from bisector.watches.scheduler import Scheduler
from tests.rig.browser import logged_in
from tests.rig.watching import WATCH, Server, SimulatedServer
from tests.watches.test_watches import deliver, event


def save(tab):
    with tab.expect_navigation():
        tab.get_by_role("button", name="Save").click()


def told(server, chat):
    server.settle()
    server.send()
    return [notice["title"] for notice in chat.notices]


def ask_to_be_told(tab, bisection):
    tab.goto(f"/bisections/{bisection['id']}")
    tab.get_by_role("button", name="Tell me when this is fixed").click()
    tab.wait_for_url("/watches/*")


def test_the_chart_shows_a_releases_own_value_and_none_of_patched_code(browser, machine, own_index):
    """The comparison with the release after a regression reuses the runs that explained it."""
    server = Server(machine, own_index)
    for day, (version, loss) in enumerate((("1.1", 0.2), ("1.2", 0.6), ("1.3", 0.6)), 1):
        own_index.publish("toy", version, f"def loss():\n    return {loss}\n", day=day)
        if version == "1.1":
            watch = server.watch(repro="import toy\nprint(f'loss={toy.loss():.4f}')", good="1.1")
        server.settle()
    assert server.items("bisections")[0]["culprit"]["patch"]
    assert [check["metrics"]["loss"] for check in server.items("watches")[0]["checks"]] == [0.2, 0.6, 0.6]
    with server.listening() as address, logged_in(browser, address) as page:
        page.goto(f"/watches/{watch}")
        points = page.get_by_role("img", name="loss across releases").locator("title").all_text_contents()
    assert points == ["1.1: 0.2, good", "1.2: 0.6, regressed", "1.3: 0.6, still bad"]


@pytest.mark.parametrize("state", ["silent", "paused", "accepted"])
def test_asking_to_be_told_of_a_fix_gives_a_watch_that_tells(tab, made_up, chat, state):
    watch = made_up.watch(notify=[] if state == "silent" else None)
    made_up.release({"1.1": "loss", "1.2": "loss"})
    if state == "paused":
        made_up.post(f"watches/{watch}/pause")
    if state == "accepted":
        made_up.edit(watch, good="1.2")
    ask_to_be_told(tab, made_up.items("bisections")[0])
    expect(tab.locator("#watch")).to_contain_text(
        re.compile(r"notifies default.*Waits for a fix: bad since 1\.1", re.S)
    )
    expect(tab.get_by_role("button", name="Pause")).to_be_visible()
    made_up.publish("1.3", None)
    assert told(made_up, chat).count("toy 1.3 fixes repro") == 1
    assert len(made_up.items("watches")) == 1 + (state == "accepted")


@pytest.mark.parametrize("destinations", [["team", "robot"], []])
def test_with_no_default_destination_it_asks_whom_to_tell_or_says_that_it_cannot(
    browser, machine, own_index, chat, destinations
):
    server = SimulatedServer(machine, own_index, destinations=dict.fromkeys(destinations, chat.address))
    server.publish("1.1", "crash")
    with server.listening() as address, logged_in(browser, address) as page:
        page.goto(f"/bisections/{server.bisect()['id']}")
        page.get_by_role("button", name="Tell me when this is fixed").click()
        if destinations:
            page.get_by_label("robot").check()
            page.get_by_role("button", name="Watch for the fix").click()
        expect(page.locator("#watch")).to_contain_text("notifies team, robot" if destinations else "nobody is told")


@pytest.mark.parametrize("has_a_silent_watch", [False, True])
def test_a_backport_that_is_out_already_is_checked_and_announced(tab, made_up, chat, has_a_silent_watch):
    if has_a_silent_watch:
        made_up.watch(notify=[])
    for version, fault in {"1.0.1": "crash", "1.1.0": "crash", "1.0.2": None, "1.0.3": None}.items():
        made_up.publish(version, fault)
    ask_to_be_told(tab, made_up.bisect(all=True))
    assert told(made_up, chat) == ["toy 1.0.2 fixes repro"]
    expect(tab.get_by_role("region", name="Checks")).to_contain_text("toy 1.0.2 is the first fixed release")


def test_a_dialog_that_was_opened_earlier_does_not_undo_an_acceptance(tab, made_up):
    watch = made_up.watch()
    made_up.release({"1.1": "loss"})
    tab.goto(f"/watches/{watch}")
    tab.get_by_role("button", name="Edit").click()
    other = tab.context.new_page()
    other.on("dialog", lambda dialog: dialog.accept())
    other.goto(f"/watches/{watch}")
    other.get_by_role("button", name="Accept this change").click()
    expect(other.get_by_text("baseline 1.1")).to_be_visible()
    other.get_by_role("button", name="Edit").click()
    expect(other.get_by_label("Baseline")).to_have_value("1.1")
    tab.get_by_label("Time-out of a run").fill("99")
    save(tab)
    expect(tab.get_by_text("baseline 1.1")).to_be_visible()
    expect(tab.get_by_label("Time-out of a run")).to_have_value("99.0")


def test_an_accepted_crash_is_said_to_hide_regressions_and_they_are_caught_once_it_is_gone(tab, made_up, chat):
    watch = made_up.watch()
    made_up.release({"1.1": "crash"})
    tab.goto(f"/watches/{watch}")
    tab.get_by_role("button", name="Accept this change").click()
    expect(tab.locator(".trouble")).to_contain_text("a regression that this hides cannot be caught")
    expect(tab.get_by_text("Last good: 1.0")).to_be_visible()
    expect(tab.locator(".trend .no-value").first).to_contain_text("1.1: no value")
    made_up.publish("1.2", {"crash", "loss"})
    made_up.publish("1.3", "loss")
    hidden = "A release of toy after 1.0, up to 1.3, breaks repro"
    assert sorted(told(made_up, chat)) == [hidden, "toy 1.1 breaks repro", "toy 1.3 partly fixes repro"]


def test_a_raised_minimum_effect_judges_again_and_later_regressions_are_caught(tab, made_up, chat):
    watch = made_up.watch()
    made_up.release({"1.1": "loss"})
    tab.goto(f"/watches/{watch}")
    tab.get_by_role("button", name="Edit").click()
    tab.get_by_label("Least shift that counts").fill("0.8")
    save(tab)
    assert made_up.release({"1.2": "loss"})[0] == {"1.0": "good", "1.1": "good", "1.2": "good"}
    expect(tab.get_by_text("Last good: 1.2")).to_be_visible()
    made_up.publish("1.3", {"loss", "more loss"})
    assert told(made_up, chat) == ["toy 1.1 breaks repro", "toy 1.3 breaks repro"]


@pytest.mark.parametrize("status", [503, 404])
def test_a_notice_that_did_not_get_through_is_shown_and_sent_again(tab, made_up, chat, status):
    watch, chat.status = made_up.watch(), status
    made_up.publish("1.1", "crash")
    assert told(made_up, chat) == []
    for path in ("/watches", f"/watches/{watch}"):
        tab.goto(path)
        expect(tab.locator(".undelivered")).to_contain_text(re.compile(f"toy 1.1 breaks repro.*It answered {status}"))
    chat.status = 200
    with tab.expect_response("**/retry"):
        tab.get_by_role("button", name="Send again").click()
    assert told(made_up, chat) == ["toy 1.1 breaks repro"]
    tab.reload()
    expect(tab.locator(".undelivered")).to_have_count(0)


@pytest.mark.parametrize("by_the_command", [True, False])
def test_a_revoked_tokens_watch_stops_and_says_why(tab, made_up, machine, chat, by_the_command):
    with made_up.db.transaction() as session:
        token = {"Authorization": f"Bearer {tokens.create(session, 'leaver', ['submit'])}"}
    watch = made_up.http.post("/api/v1/watches", json=WATCH, headers=token).json()["id"]
    made_up.publish("1.1", "crash")
    made_up.post(f"watches/{watch}/check")
    if by_the_command:
        machine.values["destinations"] = json.dumps(machine.values["destinations"])
        assert f"bisector watch resume {watch}" in machine.cli_here("token", "revoke", "leaver").stdout
    else:
        with made_up.db.transaction() as session:
            tokens.revoke(session, "leaver")
        Scheduler(made_up.db, made_up.app.state.service.index)()
    assert not made_up.node.run_next()
    assert told(made_up, chat) == ["The watch on repro needs attention"]
    tab.goto(f"/watches/{watch}")
    expect(tab.locator("#watch section").first).to_contain_text(re.compile("paused.*was revoked", re.S))
    tab.get_by_role("button", name="Resume").click()
    expect(tab.get_by_text("Owner: operator")).to_be_visible()
    assert told(made_up, chat)[1:] == ["toy 1.1 breaks repro"]


def test_of_two_regressions_the_fix_of_one_is_announced(tab, made_up, chat):
    watch = made_up.watch()
    made_up.release({"1.1": "loss", "1.2": {"loss", "accuracy"}, "1.3": "accuracy"})
    assert told(made_up, chat) == ["toy 1.1 breaks repro", "toy 1.2 breaks repro", "toy 1.3 partly fixes repro"]
    assert [notice["constraint"] for notice in chat.notices] == ["toy<1.1"] * 3 and chat.notices[2]["kind"] == "fix"
    tab.goto(f"/watches/{watch}")
    expect(tab.get_by_text("bad since 1.1")).to_be_visible()
    expect(tab.locator("tbody tr").first).to_contain_text(re.compile("1.3 is the first fixed.*What remains", re.S))


def test_the_dialog_has_data_variables_the_device_and_the_repository(tab, made_up):
    watch = made_up.watch(env={"KEY": "hunter2"})
    tab.goto(f"/watches/{watch}")
    tab.get_by_role("button", name="Edit").click()
    expect(tab.get_by_label("GitHub repository")).to_have_value("team/toy")
    for label, text in {"Data sets": "digits", "Variables": "KEY\nMORE=1", "GitHub repository": "team/new"}.items():
        tab.get_by_label(label).fill(text)
    tab.get_by_label("Device").select_option("gpu")
    save(tab)
    assert "hunter2" not in tab.content() and made_up.items("watches")[0]["repository"] == "team/new"
    spec = made_up.spec_of(watch)
    assert (spec.data, spec.env, spec.device) == (("digits",), {"KEY": "hunter2", "MORE": "1"}, "gpu")


@pytest.mark.parametrize(("baseline", "release"), [("crash", None), ("crash", "crash"), ("crash", "other crash")])
def test_its_texts_give_no_advice_that_is_meant_for_a_bisection(made_up, chat, baseline, release):
    made_up.node.faults["1.0"] = {baseline}
    made_up.watch()
    made_up.publish("1.1", release)
    told(made_up, chat)
    [notice] = chat.notices
    assert "Give the watch a baseline on which the repro works" in notice["message"]
    assert not re.search("--good|--bad|[Ss]wap|range|given as good", notice["message"])


def test_its_advice_opens_its_own_dialog_and_the_check_is_then_run_again(tab, made_up):
    watch = made_up.watch(max_runs=2)
    made_up.release({"1.1": None})
    tab.goto("/watches")
    tab.get_by_role("link", name="Most runs").click()
    expect(tab.get_by_label("Most runs", exact=True)).to_be_focused()
    tab.get_by_label("Most runs", exact=True).fill("")
    save(tab)
    assert tab.url.endswith(watch) and made_up.release({})[0]["1.1"] == "good"


def test_the_page_helps_to_set_up_the_webhook_and_sends_a_test_notice(tab, made_up, chat):
    tab.goto(f"/watches/{made_up.watch()}")
    for words in (f"{tab.url.partition('/watches')[0]}/webhooks/github", "application/json", "Releases", "None yet"):
        expect(tab.locator("#webhook")).to_contain_text(words)
    expect(tab.locator("#webhook")).to_contain_text("That needs no set-up, and no webhook.")
    deliver(made_up.http, event(), kind="ping")
    tab.get_by_role("button", name="Send a test notice").click()
    expect(tab.locator("#webhook")).to_contain_text("The webhook works.")
    assert told(made_up, chat) == ["A test from the watch on repro"] and chat.notices[0]["kind"] == "test"
    tab.reload()
    expect(tab.locator("#notifications")).to_contain_text("sent")


def test_a_token_with_only_the_network_scope_can_log_out(tab, made_up):
    tab.refusals = [401, 403]
    with made_up.db.transaction() as session:
        token = tokens.create(session, "network", ["network"])
    tab.goto(f"/login?again#token={token}")
    expect(tab.locator("main")).to_contain_text("needs a token with the read scope")
    tab.get_by_role("button", name="Log out").click()
    tab.wait_for_url("/login")
    tab.goto("/")
    expect(tab.locator("h1")).to_have_text("Log in")

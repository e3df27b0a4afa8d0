"""Getting about: from a submission to a verdict, lists, logins, and a server that fails."""

import json
import os
import re
import subprocess

from playwright.sync_api import expect

from bisector.store import tokens
from bisector.store.database import Database
from tests.conftest import CRASH, TRAINING
from tests.rig.fleet import TOKEN
from tests.rig.form import fill
from tests.rig.loopback import until


def cancelled(fleet, **options):
    bisection = fleet.submit(CRASH, **options)
    fleet.http.post(f"/api/v1/bisections/{bisection}/cancel").raise_for_status()
    return bisection


def test_submit_watch_the_verdict_arrive_and_open_a_log(page, tmp_path):
    page.refusals = [422]
    page.get_by_label("Package").fill("toy")
    page.get_by_label("Good release").fill("1.1.7")
    page.get_by_label("Choose a file").set_input_files(
        {"name": "train.py", "mimeType": "", "buffer": TRAINING.encode()}
    )
    page.get_by_role("button", name="Start the bisection").click()
    expect(page.locator("#e-good")).to_contain_text("Nearest: 1.1.1")
    expect(page.locator("#releases option").first).to_have_text(re.compile(r"\d{4}-\d\d-\d\d"))
    page.get_by_label("Good release").fill("1.1.2")
    page.keyboard.press("Tab")
    expect(page.locator("#preview")).to_contain_text("7 releases, from 1.1.2 to 1.3.2")
    page.keyboard.press("Enter")

    page.wait_for_url("/bisections/*")
    page.evaluate("window.stayed = true")
    expect(page.locator("h1")).to_contain_text("toy 1.2.1 is the first bad release")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(page.locator("#charts canvas")).to_have_count(2)
    page.get_by_label("Log scale").check()
    page.locator("#metric").select_option("loss")
    expect(page.locator("#metric option[selected]")).to_have_text("loss")
    expect(page.locator("#metric")).to_have_value("loss")
    # A redraw forgets where the pointer is, so it has to keep moving.
    curves, legend = page.locator("#curves .u-over"), page.locator("#curves .u-legend")
    until(lambda: curves.hover() or re.search(r"good \(solid\)\d", legend.text_content()))
    expect(page.locator("#chart-data")).to_have_js_property("type", "application/json")
    assert page.evaluate("window.stayed")

    page.get_by_role("button", name="Copy the Markdown report").click()
    expect(page.get_by_role("status")).to_have_text("Copied.")
    assert "<summary>Reproduce</summary>" in page.evaluate("navigator.clipboard.readText()")
    with page.expect_download() as download:
        page.get_by_role("link", name="HTML").click()
    download.value.save_as(tmp_path / "report.html")
    page.get_by_role("link", name="Whole log and lock").first.click()
    expect(page.locator(".log")).to_contain_text("step 19 loss=")

    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#charts canvas")).to_have_count(2)
    page.locator("#metric").select_option("loss")
    expect(page.locator("h1")).to_contain_text("toy 1.2.1")


def test_cancel_rerun_and_search(page, fleet):
    bisection = fleet.submit(f"import time, toy\ntime.sleep(600 * (toy.N == 0))\n{CRASH}", filename="slow.py")
    page.goto(f"/bisections/{bisection}")
    expect(page.locator("#activity")).to_contain_text("1.0.0: running")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1")).to_have_text("Cancelled before a verdict.")
    page.get_by_role("link", name="Rerun with changes").click()
    page.get_by_label("Good release").fill("1.2.0")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("1.2.1 is the first bad release")

    page.get_by_role("button", name="Tell me when this is fixed").click()
    expect(page.get_by_role("region", name="Checks")).to_contain_text("regressed")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()

    page.goto("/")
    page.get_by_label("Show").select_option("cancelled")
    page.get_by_role("searchbox").fill("slow")
    page.keyboard.press("Enter")
    expect(page.locator("#items li")).to_have_count(1)
    expect(page.locator("#items li")).to_contain_text(bisection)


def test_every_page_fits_a_phone_and_logging_out_locks_them(page, fleet):
    page.refusals = [401, 404]
    bisection = fleet.submit(CRASH, good="1.2.0", bad="1.2.1", explain=True)
    fleet.finished(bisection)
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (
        "/",
        "/new",
        "/watches",
        "/watches/new",
        "/docs",
        "/bisections/0",
        f"/bisections/{bisection}",
        f"/bisections/{bisection}/rerun",
        "/workers",
    ):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("/login")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Log in")
    page.goto("/workers")
    for token, heading in (("wrong", "Log in"), (TOKEN, "Workers")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#e-token:not(:empty), #workers")).to_be_visible()
        expect(page.locator("h1")).to_have_text(heading)


def test_a_watch_has_a_page_where_it_is_edited_and_a_change_accepted(page, fleet):
    repro = "import toy\nprint(f'loss={0.25 + (toy.N > 10)}')"
    page.goto("/watches/new")
    page.get_by_text("Advanced options").click()
    page.get_by_label("Find the lines at fault").uncheck()
    fill(page, repro=repro, package="toy", good="1.3.1")
    page.get_by_role("button", name="Save the watch").click()
    page.get_by_role("link", name="toy-repro.py").click()
    expect(page.get_by_text("bad since 1.3.2")).to_be_visible()
    expect(page.get_by_role("img", name="loss across releases").locator("circle")).to_have_count(2)
    expect(page.locator("pre")).to_have_text(repro)
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Least shift that counts").fill("0.3")
    with page.expect_navigation():
        page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("Least shift that counts")).to_have_value("0.3")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Accept this change").click()
    expect(page.get_by_text("baseline 1.3.2")).to_be_visible()


def test_a_page_claims_nothing_that_did_not_happen(page, fleet):
    page.refusals = [401, 422, 503]
    page.get_by_role("button", name="Start the bisection").click()
    expect(page.locator("#e-repro")).to_contain_text("Paste a script")
    page.get_by_label("Good release").fill("1.2.0")
    page.locator("#f-repro").fill("import toy, time\ntime.sleep(600)")
    page.get_by_label("Package").fill("toy")
    page.keyboard.press("Tab")
    expect(page.locator("#preview")).to_contain_text("from 1.2.0")
    page.get_by_role("button", name="Start the bisection").dblclick(delay=100, no_wait_after=True)
    page.wait_for_url("/bisections/*")
    assert len(fleet.items("bisections")) == 1

    page.goto("/?q=toy")
    page.route("**/?q=toy", lambda route: route.fulfill(status=503))
    expect(page.locator("#offline")).to_be_visible()
    page.unroute_all()
    expect(page.locator("#offline")).to_be_hidden()
    page.context.clear_cookies()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("searchbox")).to_have_value("toy")


def test_a_copy_that_fails_says_why(page, fleet):
    page.refusals = [401, 503]
    page.goto(f"/bisections/{cancelled(fleet)}")
    page.evaluate("navigator.clipboard.writeText('mine')")
    page.route("**/report.md", lambda route: route.fulfill(status=503, json={"detail": "The server is busy."}))
    page.get_by_role("button", name="Copy the Markdown report").click()
    expect(page.get_by_role("status")).to_have_text("The server is busy.")
    page.unroute_all()
    page.context.clear_cookies()
    page.get_by_role("button", name="Copy the Markdown report").click()
    expect(page.locator("h1")).to_have_text("Log in")
    assert page.evaluate("navigator.clipboard.readText()") == "mine"


def test_nobody_is_offered_what_their_scope_refuses(page, fleet, machine):
    bisection = fleet.submit("import time\ntime.sleep(600)", filename="slow.py", network=True)
    page.goto("/workers")
    expect(page.locator("#workers li").first).to_contain_text(re.compile(r"slow\.py, toy 1\.\d\.\d: "))
    offered = {}
    for scope in ("read", "submit", "admin"):
        with Database(machine.settings).transaction() as session:
            token = tokens.create(session, scope, [scope])
        page.goto(f"/login?as={scope}#token={token}")
        page.wait_for_url("/")
        assert page.get_by_role("link", name="New bisection").count() == (scope != "read")
        page.goto(f"/bisections/{bisection}")
        offered[scope] = page.locator("#actions > :is(button, .button)").all_text_contents()[:-1]
        if scope != "read":
            page.get_by_role("link", name="Rerun with changes").click()
            expect(page.locator("#preview")).to_be_visible()
            assert page.get_by_label("Allow the network").count() == (scope == "admin")
    assert offered == {"read": [], "submit": ["Rerun with changes"], "admin": ["Cancel", "Rerun with changes"]}


def test_paging_goes_both_ways_and_keeps_the_search(page, fleet):
    made = [cancelled(fleet, filename=f"Übung{number}.py") for number in range(52)][::-1]
    cancelled(fleet)
    page.goto("/?q=übung")
    for link, start in (("Older", 25), ("Older", 50), ("Newer", 25), ("Newer", 0)):
        page.get_by_role("link", name=link).click()
        expect(page.locator("#items li").first).to_contain_text(made[start])
        expect(page.locator("#items li")).to_have_count(len(made[start : start + 25]))
    expect(page.get_by_role("link", name="Newer")).to_have_count(0)


def test_each_curl_example_reaches_its_route(page, fleet, index, tmp_path):
    index.publish_toy("torchinfo", ["1.4.0", "1.7.1"])
    (tmp_path / "train.py").write_text(
        "import torchinfo\nopen('a.png', 'wb').write(b'\\x89PNG')\nassert not torchinfo.N"
    )
    page.goto("/docs")
    commands = page.locator(".route pre").all_text_contents()
    assert len(commands) == sum(map(len, fleet.http.get("/openapi.json").json()["paths"].values()))
    variables = {"PATH": os.environ["PATH"], "BISECTOR_TOKEN": TOKEN, "BISECTOR_GITHUB_SECRET": "secret"}

    def run(command):
        done = subprocess.run(
            f"{command} -s -w '\\n%{{http_code}}'", shell=True, env=variables, cwd=tmp_path, capture_output=True
        )
        return done.stdout.decode(errors="replace").rsplit("\n", 1)

    def created(route):
        return json.loads(
            run(next(command for command in commands if f'POST "{fleet.url}/api/v1/{route}"' in command))[0]
        )["id"]

    bisection = fleet.finished(created("bisections"))["id"]
    variables |= {"bisection_id": bisection, "watch_id": created("watches"), "package": "torchinfo", "kind": "md"}
    variables |= {"trial_id": str(fleet.items(f"bisections/{bisection}/trials")[0]["id"]), "number": "0"}
    variables |= {"release": "9", "notification_id": "none"}
    answers = {command: run(command) for command in sorted(commands, key=lambda command: "DELETE" in command)}
    # There is no safe lock and no destination, and nothing has failed that could be tried again.
    refused = {command: body for command, (body, status) in answers.items() if not status.startswith("2")}
    assert all(
        re.search("safe-lock|retry|test-notice", command) and "Not Found" not in body
        for command, body in refused.items()
    ), refused

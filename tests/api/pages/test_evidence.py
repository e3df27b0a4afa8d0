"""What the page of a bisection shows of each finding, and of commits, locks and trials."""

import csv
import io
import re

import pytest
from playwright.sync_api import expect

from tests.rig.form import fill, start
from tests.rig.index import PYTHON
from tests.rig.loopback import until
from tests.rig.repacking import republish
from tests.rig.repositories import History


def opened(page, fleet, repro, **options):
    page.goto(f"/bisections/{fleet.finished(fleet.submit(repro, **options))['id']}")


def test_each_finding_is_on_the_strip_with_its_evidence(page, fleet):
    repro = """import random, toy
print("mode", "fast" if toy.N >= 8 else "exact")
noise = random.random() / 100
for step in range(100, 2100, 100):
    print(f"step {step} loss={1 + (toy.N >= 7) + noise + 400 / step:.5f}")
"""
    opened(page, fleet, repro, good="1.2.0", bad="1.2.2")
    marks = page.locator(".strip li").evaluate_all("all => all.map(li => li.querySelector('.number')?.textContent)")
    assert marks == [None, "1", "2"]
    curve = page.locator("#finding-1")
    expect(curve.locator("h2")).to_contain_text("loss: final level")
    expect(curve.locator("path.mark")).to_have_count(2)
    expect(curve.locator("svg").first).to_contain_text(re.compile(r"100\s*1050\s*2000\s*step"))
    expect(page.locator("#finding-2 .added").last).to_contain_text("mode fast")
    expect(page.locator("#curves .u-legend th").first).to_have_text("step")


def test_the_tests_that_changed_are_listed(page, fleet, index):
    republish(index, "pytest")
    repro = "import toy\ndef test_old(): pass\ndef test_new(): assert toy.N < 7, '<i>bug</i>'\n"
    opened(page, fleet, repro, good="1.2.0", bad="1.2.1")
    row = page.get_by_role("region", name="Tests").locator("tbody tr")
    expect(row).to_have_text(re.compile(r"test_new\s*passes\s*AssertionError: <i>bug</i>"))
    expect(page.locator("#finding-1")).to_contain_text("1 other test ends alike")


def test_charts_tell_the_truth(page, fleet, tmp_path):
    repro = """import os, toy
seed = int(os.environ["BISECTOR_SEED"])
for step in range(0, 120, 10):
    loss = float("nan") if toy.N >= 7 and seed != 1 and step >= 50 else 1 + seed / 99 + 9 / (1 + step)
    print(f"step {step} loss={loss} reward={-1 - step}", *(f"part{n}={n + 1}" for n in range(8)))
"""
    opened(page, fleet, repro, good="1.2.0", bad="1.2.1")
    seeds = page.get_by_role("region", name="Seeds").first.locator("tbody tr")
    assert [seeds.nth(seed).locator(".failing").all_text_contents() for seed in (0, 1)] == [["nan, diverged"], []]
    expect(page.locator("#finding-1 .break")).to_have_count(1)
    expect(page.locator("#chart-notes")).to_contain_text("1.2.1 at seed 0 is nan at step 50")

    page.get_by_label("Log scale").check()
    for metric in ("part1", "reward"):
        page.locator("#metric").select_option(metric)
        page.wait_for_function(
            "name => name in JSON.parse(document.getElementById('chart-data').textContent)", arg=metric
        )
        expect(page.locator("#metric")).to_have_value(metric)
    expect(page.get_by_label("Log scale")).to_be_disabled()
    expect(page.locator("#chart-notes")).to_contain_text("needs positive values")
    curves, legend = page.locator("#curves .u-over"), page.locator("#curves .u-legend")
    until(lambda: curves.hover() or re.search(r"good \(solid\)-\d", legend.text_content()))

    with page.expect_download() as download:
        page.get_by_role("link", name="HTML").click()
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#charts")).to_contain_text("This file has no chart of part6, part7.")
    expect(page.locator("#finding-1 path.curve").first).to_be_visible()


def test_two_locks_give_the_pin_at_fault_and_a_safe_lock(page, fleet, index):
    page.refusals = [422]
    index.publish_toy("onlooker", ["1.0", "2.0"])
    fill(page, package="left-over", repro="import toy, onlooker\nassert toy.N < 7")
    page.get_by_label("Two lock files").check()
    page.get_by_role("button", name="Start the bisection").click()
    expect(page.locator("#e-good_lock")).to_contain_text("Choose a lock file.")
    for label, text in (("Good lock", "toy==1.2.0\nonlooker==1.0"), ("Bad lock", "toy==1.2.2\nonlooker==2.0")):
        page.get_by_label(label).set_input_files({"name": "lock.txt", "mimeType": "", "buffer": text.encode("utf-16")})
    expect(page.locator("#plan")).to_contain_text("between the two locks")
    start(page)
    expect(page.locator("h1")).to_contain_text("toy 1.2.1 is the first bad release")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(page.locator("#pins tr.suspect")).to_have_text(re.compile(r"toy.*at fault\s*1.2.0\s*1.2.2\s*1.2.0"))
    expect(page.get_by_role("button", name="Tell me when this is fixed")).to_have_count(0)
    expect(page.locator("#trials")).to_contain_text(re.compile(r"a mixture of pins: \w+-lock with toy 1.2.1"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the safe lock").click()
    assert download.value.path().read_text() == "toy==1.2.0\nonlooker==2.0"

    page.get_by_role("link", name="Rerun with changes").click()
    expect(page.get_by_label("Two lock files")).to_be_checked()
    expect(page.locator("#plan")).to_contain_text("between the two locks")


def test_a_git_ref_gives_the_commits_and_the_way_to_the_fix(page, fleet, index):
    lib = History(fleet.folder / "host/acme", index, "paged")
    lib.release("1.0")
    parent = lib.chores(4)[-1]
    culprit = lib.change("Double the <b>rate</b> for --all (#42)", rate=2, note="new")
    lib.release("2.0")
    fix = lib.change("Halve it again", rate=1, note="new")
    page.get_by_text("Advanced options").click()
    repro = "import paged\nassert paged.rate() == 1"
    fill(page, repro=repro, package="paged", good="1.0", bad="git:v2.0", repository="acme/paged")
    start(page)
    expect(page.locator("#verdict")).to_contain_text('"Double the <b>rate</b> for --all (#42)"')
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    row = page.locator("#commits tr.suspect")
    expect(row).to_contain_text(re.compile(rf"{culprit[:10]}.*at fault.*AssertionError", re.DOTALL))
    expect(row.get_by_role("link", name="pull request 42")).to_have_attribute("href", re.compile("/pull/42$"))
    expect(page.locator("#commits summary")).to_contain_text("5 commits")

    bisection = page.url.rpartition("/")[2]
    trials = list(csv.DictReader(io.StringIO(fleet.http.get(f"/api/v1/bisections/{bisection}/report.csv").text)))
    assert f"paged at commit {parent[:10]}" in [trial["label"] for trial in trials if trial["kind"] == "commit"]
    patched = next(trial for trial in trials if trial["kind"] == "patched")
    page.goto(f"/bisections/{bisection}/trials/{patched['id']}")
    expect(page.locator("h1")).to_have_text(re.compile(r"paged at commit \w+, patched with 1 \w+ of commit \w+, seed"))

    page.goto(f"/bisections/{bisection}/rerun")
    fill(page, bad="2.0", explain_runs="1")
    start(page)
    expect(page.locator("#since")).to_contain_text(f"fixed on main at {fix[:10]}")
    page.get_by_role("link", name="Find the fix").click()
    expect(page.get_by_label("Good release")).to_have_value(f"git:{fix[:10]}")
    expect(page.get_by_label("Bad release")).to_have_value("2.0")
    expect(page.locator("#plan")).to_contain_text("the releases and commits")


@pytest.mark.real
def test_a_figure_of_real_matplotlib_is_shown_for_both_sides(page, machine):
    repro = """import matplotlib, matplotlib.pyplot as plt
plt.plot([1, 4, 9])
plt.show()
assert matplotlib.__version__ == "3.9.2"
"""
    machine.values["index_url"] = None
    report = machine.bisect(repro, package="matplotlib", good="3.9.2", bad="3.9.3", python=PYTHON, max_runs=2)
    page.goto(f"/bisections/{report.bisection.id}")
    for release in ("3.9.2", "3.9.3"):
        figure = page.get_by_role("img", name=f"figure-1.png on {release}")
        figure.scroll_into_view_if_needed()
        until(lambda figure=figure: figure.evaluate("image => image.naturalWidth") > 300)

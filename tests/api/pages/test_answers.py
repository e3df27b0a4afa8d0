"""The page of a bisection says nothing that its runs contradict, and can be acted on."""

import csv
import io
import re

import pytest
from playwright.sync_api import expect

from api.pages.wording import headline
from bisector.report.words.text import say, sentences
from tests.rig.form import start


def opened(tab, server, faults):
    for minor, fault in enumerate(faults, 1):
        server.publish(f"1.{minor}", fault)
    found = server.bisect()
    tab.goto(f"/bisections/{found['id']}")
    return found


@pytest.mark.parametrize(
    ("faults", "constraint"),
    [
        ([None, "loss", "loss", "loss", {"loss", "crash"}, {"loss", "crash"}], "toy<1.2"),
        ([None, "accuracy", "accuracy", {"loss", "accuracy"}, {"loss", "accuracy"}, {"loss", "accuracy"}], "toy<1.2"),
        ([None, "loss", "loss", {"loss", "more loss"}, {"loss", "more loss"}, {"loss", "more loss"}], "toy<1.2"),
        ([None, "loss", {"loss", "crash"}, {"loss", "crash"}, "crash", "crash"], "toy<1.2"),
    ],
)
def test_with_two_regressions_each_bad_release_is_marked_and_avoided(tab, made_up, faults, constraint):
    found = opened(tab, made_up, faults)
    marks = tab.locator(".strip li").evaluate_all("all => all.map(li => li.classList[0])")
    assert marks == ["good", "good"] + ["bad"] * 5
    expect(tab.locator("#culprit code")).to_have_text(constraint)
    assert found["constraints"] == [found["culprit"]["constraint"]] == [constraint]
    assert ("last good" in tab.locator("#sides").inner_text()) == (found["before"] == "1.1")


def test_a_finding_that_is_fixed_does_not_make_the_other_look_so(tab, made_up):
    opened(tab, made_up, ["accuracy", {"accuracy", "loss"}, "loss", "loss"])
    expect(tab.locator("#since")).to_contain_text("That is this finding alone: toy 1.4 has another.")
    expect(tab.get_by_role("button", name="Tell me when this is fixed")).to_be_visible()
    # Given as good, the last release makes its loss no fault of those before it.
    found = made_up.bisect(good="1.4", bad="1.1")
    assert (found["first"], found["constraints"]) == ("1.3", ["toy>=1.3"])


def test_a_mean_is_called_a_mean_and_the_answer_is_found_by_its_words(tab, made_up):
    found = opened(tab, made_up, ["loss"])
    expect(tab.locator("#verdict")).to_contain_text(re.compile(r"ends with loss 0\.6\d* \(mean of the last quarter\)"))
    expect(tab.locator(".side.good")).to_contain_text("(mean of the last quarter)")
    for words, hits in (("LOSS quarter", 1), ("bad release", 1), ("loss accuracy_x", 0), ("suspects", 0)):
        tab.goto(f"/?q={words}")
        expect(tab.locator(f"#items a[href$='{found['id']}']")).to_have_count(hits)


def test_a_crash_has_a_headline_of_one_line(page, fleet):
    script = "import toy\ndef load():\n    return open('/nowhere/weights.pt')\nload()"
    page.goto(f"/bisections/{fleet.finished(fleet.submit(script, good='1.2.0', bad='1.2.1'))['id']}")
    expect(page.locator("h1")).to_have_text("The repro cannot start")
    expect(page.locator("#verdict .answer")).to_contain_text("On toy 1.2.0 it fails with FileNotFoundError")


@pytest.mark.parametrize(
    ("message", "opening", "rest"),
    [
        ("Short: and whole.", "Short: and whole.", ""),
        ("One. " + "Two " * 30, "One.", "Two " * 30),
        ("a fails: x\nTraceback", "a fails", "x\nTraceback"),
        ("word " * 30, "word " * 19 + "word…", "word " * 30),
    ],
)
def test_a_headline_loses_nothing(message, opening, rest):
    assert tuple(map(str, headline(sentences(message)))) == (opening, rest)
    assert headline(sentences(message, say("{--max-runs}" + " more" * 20)))[1].advice
    assert str(headline(say("{name} fails: {why}", name="toy", why="so " * 40))[0]) == "toy fails"


def test_an_explained_bisection_names_what_each_row_ran_and_asks_for_the_repository(page, fleet, index):
    for version, rate in (("1.0", 1), ("1.1", 1), ("1.2", 2)):
        index.publish("homeless", version, f"def rate():\n    return {rate}\n")
    asked = {"package": "homeless", "good": "1.0", "bad": "1.2", "explain": True}
    bisection = fleet.submit("import homeless\nassert homeless.rate() == 1", **asked)
    page.goto(f"/bisections/{fleet.finished(bisection)['id']}")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
    assert {"patched", "traced", "release"} & {row["kind"] for row in rows if row["purpose"] == "explain"}
    for row in rows:
        assert row["release"] == (row["label"] if row["kind"] == "release" else "") and row["label"]
        assert not row["release"] or (row["status"] == "failed") == (row["release"] == "1.2")

    page.locator("main").get_by_role("link", name="GitHub repository").first.click()
    expect(page.get_by_label("GitHub repository")).to_be_focused()
    page.keyboard.insert_text("acme/homeless")
    start(page)
    assert fleet.get(f"bisections/{page.url.rpartition('/')[2]}/report")["options"]["repository"] == "acme/homeless"

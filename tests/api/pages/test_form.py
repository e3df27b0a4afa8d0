"""Asking: scripts, folders, examples and reruns, and the advice that leads back to the form."""

import re

import pytest
from playwright.sync_api import expect

from bisector.report.words.stored import OPTIONS
from tests.rig.form import fill, start

DECLARING = '# /// script\n# dependencies = ["{}"]\n# ///\nimport numpy, toy'


def test_a_wrong_script_is_mended_and_rerun_in_the_page(page, fleet):
    page.refusals = [422]
    script = '\n"""The counter <b>overflows</b>."""\nimport toy, tooy\nassert toy.N < 7, "the bug"\n'
    fill(page, repro=script, package="toy", good="1.2.0", bad="1.2.1")
    expect(page.locator("#unknown-imports")).to_contain_text("the import of tooy.")
    expect(page.locator("#code pre")).to_contain_text("import toy, tooy")
    expect(page.locator("#plan")).to_contain_text("with “More requirements”.")
    start(page)
    expect(page.locator("#verdict")).to_contain_text("No module named 'tooy'")
    expect(page.locator("#verdict")).to_contain_text("the-counter-b-overflows-b.py")
    assert "--with" not in page.locator("main").inner_text()
    wrong = fleet.items("bisections")[0]
    assert "--with NAME" in wrong["message"] and wrong["advice"] == [{"option": "with", "value": None}]

    page.locator("#verdict").get_by_role("link", name="More requirements").click()
    expect(page.get_by_label("More requirements")).to_be_focused()
    expect(page.locator("#f-repro")).to_have_value(script)
    expect(page.get_by_label("Good release")).to_have_value("1.2.0")
    assert [name for name in OPTIONS if not page.locator(f"#f-{name}").count()] == []
    fill(page, repro=script.replace("tooy", "(("))
    expect(page.locator("#e-repro")).to_contain_text("syntax error at line 3")
    fill(page, repro=script.replace(", tooy", ""))
    expect(page.locator("#preview")).to_be_visible()
    expect(page.locator("#unknown-imports")).to_be_hidden()
    start(page)
    expect(page.locator("h1")).to_contain_text("toy 1.2.1 is the first bad release")
    assert "tooy" not in page.locator("#repro").inner_text()
    assert "tooy" in fleet.http.get(f"/bisections/{wrong['id']}").text


def test_the_next_length_of_a_long_training_leads_back_to_the_form(page, fleet):
    script = "import itertools, toy\nfor step in itertools.count():\n    print('loss=1.5')"
    page.get_by_text("Advanced options").click()
    fill(page, repro=script, package="toy", good="1.2.0", bad="1.2.1", stop_after="20", confidence="0.5")
    start(page)
    page.locator("#verdict").get_by_role("link", name="Stop after: 100").click()
    expect(page.get_by_label("Stop after")).to_have_value("100")


def test_a_folder_is_submitted_and_a_rerun_keeps_its_other_files_and_its_secrets(page, fleet, tmp_path):
    files = {
        "train.py": "import os, toy\nfrom größen.limits import LIMIT\nassert toy.N < LIMIT + 9, os.getenv('KEY')[:3]\n",
        "größen/limits.py": "LIMIT = 7\n",
        ".env": "SECRET=1",
        "mine/pyvenv.cfg": "",
        "mine/lib/big.py": "",
    }
    for path, text in files.items():
        (tmp_path / "project" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / path).write_text(text)
    page.get_by_text("Advanced options").click()
    fill(page, package="toy", good="1.2.0", bad="1.2.1", env="KEY=hunter2", max_runs="6")
    page.get_by_label("Choose a project folder").set_input_files(tmp_path / "project")
    expect(page.locator("#chosen")).to_have_text("The folder project, with 2 files. Left out: .env, mine.")
    expect(page.locator("#code pre")).to_be_visible()
    start(page)
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(page.locator("#repro")).to_contain_text("größen/limits.py")

    page.get_by_role("link", name="Rerun with changes").click()
    expect(page.get_by_label("Variables")).to_have_value("KEY")
    assert "hunter2" not in page.content()
    fill(page, repro=files["train.py"].replace(" + 9", ""), max_runs="")
    start(page)
    expect(page.locator("h1")).to_have_text("toy 1.2.1 is the first bad release")
    expect(page.locator("#verdict .answer")).to_contain_text("It fails with AssertionError: hun ")


def test_a_preview_does_not_move_the_button_from_under_a_click(page):
    fill(page, package="toy", good="1.2.0", bad="1.2.1")
    page.locator("#f-repro").fill("import toy, unheard_of")
    page.get_by_role("button", name="Start the bisection").hover()
    with page.expect_response("**/previews?*") as preview:
        page.mouse.down()
    preview.value.finished()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.mouse.up()
    expect(page.locator("#verdict")).to_be_visible()


def test_a_file_that_changed_since_it_was_chosen_is_said_to_have(page, tmp_path):
    (script := tmp_path / "train.py").write_text("import toy")
    fill(page, package="toy")
    page.get_by_label("Choose a file").set_input_files(script)
    expect(page.locator("#code pre")).to_have_text("import toy")
    script.unlink()
    page.get_by_role("button", name="Start the bisection").click()
    expect(page.locator("#e-repro")).to_have_text("train.py has changed or is gone. Choose it again.")


def test_advice_fills_in_the_value_that_it_proposes(page, fleet):
    repro = "import toy, warnings\nif toy.N >= 7: warnings.warn('going away')\nprint('loss=1.25')"
    page.goto(f"/bisections/{fleet.submit(repro, good='1.2.0', bad='1.2.1')}")
    page.locator("#verdict").get_by_role("link", name=re.compile("Bad if the output matches: .*going away")).click()
    expect(page.get_by_label("Bad if the output matches")).to_have_value(re.compile("going away$"))
    start(page)
    expect(page.locator("h1")).to_contain_text("1.2.1 is the first bad release")
    expect(page.locator("#finding-1 .failing").first).to_contain_text("going away")


def test_an_example_fills_the_form_and_mistakes_are_told_in_its_words(page, fleet, index):
    page.refusals = [422]
    index.publish_toy("scikit-learn", ["1.1.3", "1.5.2"])
    page.get_by_role("button", name="Same seed, new clusters").click()
    expect(page.locator("#plan")).to_contain_text("It will download releases of scikit-learn, numpy: about 1 MB")
    expect(page.locator("#f-repro")).to_have_value(re.compile("KMeans"))
    expect(page.get_by_label("Judge")).to_have_value("change")
    assert fleet.items("bisections") == []

    expect(page.locator("#advanced summary")).to_have_text("Advanced options · Judge: change")

    fill(page, bad="1.1.3")
    expect(page.locator("#e-bad")).to_contain_text("“Good release” and “Bad release” are both 1.1.3.")
    page.get_by_text("Advanced options").click()
    fill(page, bad="1.5.2", data="digist")
    expect(page.locator("#e-data")).to_contain_text("no data set named digist. Choose from digits.")
    fill(page, data="", env="KEY")
    expect(page.locator("#e-env")).to_contain_text("Write NAME=VALUE")


def test_ones_own_script_takes_the_place_of_an_example_and_of_its_options(tab):
    tab.refusals = [422]
    example, script = tab.get_by_role("button", name="Same seed, new clusters"), "import toy\nprint('loss=1')"
    example.click()
    tab.locator("#f-repro").press_sequentially("# mine")
    expect(tab.get_by_label("Judge")).to_have_value("change")
    tab.get_by_label("Good release").fill("1.0")
    tab.locator("#f-repro").fill(script)
    expect(tab.locator("#advanced summary")).to_have_text("Advanced options")
    values = [
        tab.locator(f"#f-{name}").input_value() for name in ("repro", "judge", "package", "good", "bad", "filename")
    ]
    assert values == [script, "auto", "", "1.0", "", ""]
    with tab.expect_event("dialog") as asked:
        example.click()
    assert "Replace what is in the form" in asked.value.message
    tab.get_by_label("Choose a file").set_input_files(
        {"name": "a.py", "mimeType": "text/plain", "buffer": b"import toy"}
    )
    expect(tab.get_by_label("Judge")).to_have_value("auto")


@pytest.mark.parametrize(
    ("first", "edited", "installed"),
    [
        (DECLARING.format("numpy==1.0"), DECLARING.format("numpy==2.0"), "numpy==2.0, typed"),
        ("import numpy, toy", DECLARING.format("numpy==2.0"), "numpy==2.0, typed"),
        (
            "!pip install numpy==1.0 six\nimport numpy, toy",
            "!pip install numpy==2.0\nimport numpy, toy",
            "numpy==2.0, six, typed",
        ),
        (DECLARING.format("numpy==1.0"), "import numpy, toy", "numpy, typed"),
    ],
)
def test_a_rerun_takes_the_pins_of_the_edited_script(tab, made_up, first, edited, installed):
    made_up.publish("1.1", "crash")
    earlier = made_up.post("bisections", repro=first, package="toy", good="1.0", **{"with": ["typed"]})["id"]
    tab.goto(f"/bisections/{earlier}/rerun")
    expect(tab.get_by_label("More requirements")).to_have_value("typed")
    fill(tab, repro=edited)
    start(tab)
    by_the_api = made_up.post("bisections", rerun_of=earlier, repro=edited)["id"]
    for bisection in (tab.url.rpartition("/")[2], by_the_api):
        assert (
            ", ".join(made_up.http.get(f"/api/v1/bisections/{bisection}/report").json()["options"]["with"]) == installed
        )

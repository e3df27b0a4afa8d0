"""One diagnosis on the page, in the terminal, in Markdown and in JSON."""

import json
from dataclasses import replace

from playwright.sync_api import expect

from bisector import codec
from bisector.diagnosis import RelatedCommit
from bisector.store import advance, bisections
from bisector.store.database import Database
from tests.conftest import TRAINING
from tests.explain.test_diagnosis import CALL, Torch

SCRIPT = "import torch\n\nassert torch.ones(1) < 0, '</pre>```'\n"


def diagnosed(fleet, machine):
    """A real bisection, which is given the diagnosis of the made-up torch."""
    bisection = fleet.finished(fleet.submit(TRAINING, good="1.2.0", bad="1.2.1", explain=True, explain_runs=1))["id"]
    found = Torch(parts_at=15, differing=(replace(CALL, step=15),)).diagnose()
    commits = (RelatedCommit("a" * 40, "<b>Faster</b> cdist", "https://example.org/a"),)
    operation = found.operation.model_copy(update={"script": SCRIPT, "commits": commits})
    found = replace(found, operation=operation, first_step=replace(found.first_step, steps=21))
    with Database(machine.settings).transaction() as session:
        row = bisections.get(session, bisection)
        row.explanation = codec.encode(replace(advance.explanation_of(row), diagnosis=found))
    return bisection


def test_all_three_levels_are_shown_everywhere(page, fleet, machine):
    bisection = diagnosed(fleet, machine)
    levels = ["is NaN, not 0.7", "no variance", "has norm 3.25, not 2.72", "the backward pass of torch.cdist"]
    page.goto(f"/bisections/{bisection}")
    for words in (*levels, "<b>Faster</b> cdist", "No run has confirmed them"):
        expect(page.locator("#diagnosis")).to_contain_text(words)
    assert page.locator("#minimal").text_content() == SCRIPT
    expect(page.locator("#first-step code")).to_have_text("net")
    expect(page.locator("#finding-1 path.first-step")).to_have_attribute("d", "M75.0 0V100")
    expect(page.locator("#chart-notes")).to_contain_text("first difference, in step 15")

    terminal, markdown = (machine.cli("show", bisection, flag).stdout for flag in ("--verbose", "--markdown"))
    assert all(words in terminal and words in markdown.replace("\\", "") for words in levels)
    assert "first difference" in terminal and "unconfirmed: aaaaaaaaaa" in terminal
    assert "the gradient of `net` has" in markdown
    form = ["### Describe the bug", SCRIPT, "AssertionError", "Expected: 1", "### Versions", "torch==2.0", "torch==1.0"]
    assert sorted(form, key=markdown.index) == form
    assert machine.cli("show", bisection, "--minimal").stdout == SCRIPT

    served = fleet.get(f"bisections/{bisection}")["diagnosis"]
    assert served == json.loads(machine.cli("show", bisection, "--json").stdout)["diagnosis"]
    assert served["differences"][0].keys() == {"symptom", "from_step", "message"}
    assert served["first_step"].keys() >= {"step", "what", "where", "message"}
    assert served["operation"].keys() >= {"name", "pass", "called_at", "script", "right"}


def test_without_an_operation_minimal_says_why(machine):
    done = machine.cli("show", machine.bisect(TRAINING, max_runs=2).bisection.id, "--minimal")
    assert (done.returncode, done.stdout) == (2, "") and "no operation of torch was confirmed" in done.stderr

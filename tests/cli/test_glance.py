"""The short answer, the notes in it, and what progress says."""

from dataclasses import replace

import pytest

from bisector import engine
from bisector.report.grouping import grouped
from cli import glance
from tests.conftest import TRAINING
from tests.explain.test_diagnosis import Torch
from tests.rig import simulated_store


@pytest.mark.parametrize(
    ("notes", "lines"),
    [
        (
            [f"Ignored the requirement `{name}`: only names with specifiers are installed." for name in "abc"],
            ["Ignored the requirement `a`, `b` and `c`: only names with specifiers are installed."],
        ),
        (
            [f"Not installed from the {role} lock: pywin32==306." for role in ("good", "bad")] + ["It is seeded."] * 2,
            ["Not installed from the good and bad lock: pywin32==306.", "It is seeded."],
        ),
        (["Judged by loss; --metric picks another.", "Bisecting torch; --package picks another."], None),
        (["It is for Python 3.9.", "It is for Python 3.9. Pass --python."], None),
    ],
)
def test_notes_of_one_kind_are_one_line(notes, lines):
    assert grouped(notes) == (lines or notes)


@pytest.mark.parametrize("width", [80, 140])
def test_however_much_is_known_the_answer_has_twenty_lines(machine, capsys, monkeypatch, width):
    report = machine.bisect(TRAINING, good="1.2.0", bad="1.2.1", explain=True)
    head, found = report.bisection, Torch().diagnose()
    head.diagnosis = replace(found, differences=found.differences * 9, new_warnings=("A long one. " * 30,) * 9)
    head.notes += [f"{number} is a note of its own." for number in range(30)]
    console = glance.terminal.console()
    console.width = width
    monkeypatch.setattr(glance.terminal, "console", lambda: console)
    glance.print_glance(report)
    lines = capsys.readouterr().out.splitlines()
    assert sum(-(-len(line) // width) or 1 for line in lines) <= 20
    assert lines[0] == head.message and "torch.cdist" in lines[1] and "To avoid the bug: toy<1.2.1" in lines
    assert lines[-1].endswith(f"more notes and all details: bisector show {head.id} --verbose")


def test_a_change_that_looks_better_is_not_called_a_bug(machine, capsys):
    report = machine.bisect(TRAINING.replace(">= 7", "< 7"), good="1.2.0", bad="1.2.1", explain=True, explain_runs=1)
    glance.print_glance(report)
    for text in (capsys.readouterr().out, machine.local.document(report.bisection.id, "md").replace("`", "")):
        assert "To avoid this change: toy<1.2.1" in text and "the bug" not in text


def test_an_explanation_is_never_called_not_narrowed_while_it_goes_on(monkeypatch):
    steps, real = [], engine.next_step
    monkeypatch.setattr(simulated_store, "next_step", lambda context: steps.append(real(context)) or steps[-1])
    Torch().diagnose(explain_runs=1)
    said = [(step.is_last, "not narrowed" in step.explanation.message) for step in steps if step.explanation]
    assert len(said) > 1 and not any(not_narrowed for is_last, not_narrowed in said if not is_last)

"""The histories and the grading of `python -m benchmarks.ordinary`."""

import pytest

from benchmarks.ordinary.edits import HARMFUL, HARMLESS
from benchmarks.ordinary.effects import SCRIPTS
from benchmarks.ordinary.histories import (
    EDITS,
    FOLDER,
    VERSIONS,
    Grade,
    History,
    draw,
    edited_library,
    grade,
    made_up,
    meets_targets,
    summary,
)

REGRESSED = History("regressed", "quickstart", {2: "banner", 5: "init_too_small"}, 5)
SOUND = History("sound", "quickstart", {2: "banner"}, None)
INNOCENT, BEFORE, BAD = VERSIONS[2], VERSIONS[4], VERSIONS[5]


@pytest.mark.parametrize(
    ("history", "outcome", "suspects", "findings", "expected"),
    [
        (REGRESSED, "found", [BAD], {BAD: "worse"}, Grade.RIGHT),
        (REGRESSED, "found", [BAD], {BAD: "better", INNOCENT: "changed"}, Grade.RIGHT),
        (SOUND, "no_difference", [], {}, Grade.RIGHT),
        (REGRESSED, "range", [BEFORE, BAD], {}, Grade.UNDECIDED),
        (REGRESSED, "inconclusive", [], {}, Grade.UNDECIDED),
        (SOUND, "inconclusive", [], {}, Grade.UNDECIDED),
        (REGRESSED, "found", [INNOCENT], {INNOCENT: "worse", BAD: "worse"}, Grade.WRONG_NAME),
        (REGRESSED, "range", [INNOCENT, BEFORE], {}, Grade.WRONG_NAME),
        (REGRESSED, "no_difference", [], {}, Grade.FALSE_ALL_CLEAR),
        (SOUND, "found", [INNOCENT], {INNOCENT: "changed"}, Grade.FALSE_ALARM),
        (SOUND, "range", [INNOCENT, BEFORE], {}, Grade.FALSE_ALARM),
        (REGRESSED, "found", [BAD], {BAD: "worse", INNOCENT: "better"}, Grade.HARMLESS_BLAMED),
        (REGRESSED, "range", [BEFORE, BAD], {INNOCENT: "worse"}, Grade.HARMLESS_BLAMED),
        (SOUND, "inconclusive", [], {INNOCENT: "worse"}, Grade.HARMLESS_BLAMED),
        (REGRESSED, "error", [], {}, Grade.ERROR),
        (SOUND, None, [], {}, Grade.ERROR),
    ],
)
def test_grading(history, outcome, suspects, findings, expected):
    listed = [{"suspects": [release], "effect": effect} for release, effect in findings.items()]
    assert grade(history, {"outcome": outcome, "suspects": suspects, "findings": listed}) == expected


@pytest.mark.parametrize(("broken", "undecided", "is_met"), [(2, 10, True), (3, 0, False), (0, 11, False)])
def test_at_most_2_percent_may_be_broken_and_10_percent_undecided(broken, undecided, is_met):
    right = 100 - broken - undecided
    grades = [Grade.RIGHT] * right + [Grade.UNDECIDED] * undecided + [Grade.FALSE_ALARM] * broken
    assert meets_targets(grades) == is_met
    assert summary(grades).startswith(f"{right} right, {undecided} undecided, {broken} broken")
    assert f"false alarm: {broken}" in summary(grades)


@pytest.mark.parametrize("edits", [*([edit] for edit in EDITS), list(EDITS), list(EDITS)[::-1]])
def test_edits_apply_to_the_library_alone_and_together(edits):
    original = edited_library([], "1.0")
    changed = {name: text for name, text in edited_library(edits, "1.0").items() if text != original[name]}
    assert changed
    for name, text in changed.items():
        compile(text, name, "exec")


def test_an_edit_is_in_its_release_and_all_later_ones():
    changed = [REGRESSED.library(position)["nn.py"] != SOUND.library(position)["nn.py"] for position in range(12)]
    assert changed == [False] * 5 + [True] * 7


def test_a_history_has_1_to_3_harmless_edits_of_its_script_and_at_most_one_harmful():
    for history in [*made_up(), *map(draw, range(300))]:
        harmful, harmless = SCRIPTS[history.script]
        others = [edit for position, edit in history.edits.items() if position != history.first_bad]
        assert 1 <= len(others) <= 3 and set(others) <= set(harmless) <= set(HARMLESS)
        assert history.first_bad is None or history.edits[history.first_bad] in set(harmful) & set(HARMFUL)
        assert all(0 < position < len(VERSIONS) for position in history.edits)


def test_two_in_three_drawn_histories_have_a_regression():
    assert draw(7) == draw(7)
    assert sum(draw(seed).first_bad is not None for seed in range(900)) == pytest.approx(600, abs=45)


def test_consecutive_seeds_cover_every_script_and_each_imports_its_own_library():
    histories = [draw(seed) for seed in range(50, 50 + len(SCRIPTS))]
    assert {history.script for history in histories} == {path.stem for path in FOLDER.glob("scripts/*.py")}
    assert all(f"from package import {history.name} as ml" in history.repro("package") for history in histories)

"""The rules that keep the engine plain: no sentences, and no tuned number without a name and a reason."""

import ast
import re

import pytest

from bisector import stages, tuning
from bisector.context import Context, Done, Need
from bisector.engine import next_step
from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import Lookup
from tests.rig.fleet import ROOT

SOURCES = [path for name in ("runs", "judges", "search", "explain") for path in (ROOT / "bisector" / name).glob("*.py")]
# Each states a statistical model, with its priors and its arithmetic.
MODELS = {"count_model.py", "level_model.py", "drift.py"}
# Counts, halves, quarters, percent and megabytes.
PLAIN_NUMBERS = {0, 1, 2, 4, 100, 1e6}


def constants_in_functions(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
    statements = (one for function in nodes if isinstance(function, ast.FunctionDef) for one in function.body)
    inside = (node for statement in statements for node in ast.walk(statement))
    return [node.value for node in inside if isinstance(node, ast.Constant) and node not in docstrings]


def test_the_engine_writes_no_sentence():
    texts = {(path.name, value) for path in SOURCES for value in constants_in_functions(path) if isinstance(value, str)}
    assert len(texts) > 50 and [entry for entry in texts if re.search(r"(\b[a-z]+ ){3}", entry[1])] == []


def test_no_function_holds_a_tuned_number():
    numbers = {
        (path.name, value)
        for path in SOURCES
        for value in constants_in_functions(path)
        if isinstance(value, int | float) and path.name not in MODELS
    }
    assert len(numbers) > 50 and [entry for entry in numbers if entry[1] not in PLAIN_NUMBERS] == []


def test_every_tuned_number_is_used_and_has_its_reason():
    lines = (ROOT / "bisector/tuning.py").read_text().split("\n")
    assert [
        line for before, line in zip(["", *lines], lines, strict=False) if " = " in line and before[:1] != "#"
    ] == []
    used = set(re.findall(r"tuning\.([A-Z_]+)", "".join(path.read_text() for path in SOURCES)))
    assert used == {name for name in vars(tuning) if name.isupper()}


@pytest.mark.parametrize("is_last", [False, True])
def test_a_stage_gets_the_earlier_records_and_may_end_the_bisection(monkeypatch, is_last):
    def second(context):
        return Need([Lookup("latest", context.get(str))], None)

    monkeypatch.setattr(stages, "RELEASES", [lambda context: Done("lib", is_last=is_last), second])
    given = Context(Spec(package="lib", bad="2"), [Release("2")])
    step = next_step(given)
    assert (list(step.requests), step.is_last) == ([] if is_last else [Lookup("latest", "lib")], is_last)
    assert given.records == []

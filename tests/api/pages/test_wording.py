"""Advice in the words of a page, and the names of pasted repros."""

import ast
import re

import pytest

from api.pages import wording
from bisector.report.words.stored import OPTIONS, read
from bisector.repro.titles import name_for
from bisector.verdict import Advice
from tests.rig.fleet import ROOT


@pytest.mark.parametrize(
    ("message", "advice", "on_the_page"),
    [
        ("it ended (raise --max-runs).", [Advice("max_runs")], "it ended (raise “Most runs”)."),
        ("Or try --no-shortcuts.", [Advice("shortcuts", "off")], "Or try “Shortcuts: off”."),
        ("Add it with --with NAME.", [Advice("with")], "Add it with “More requirements”."),
        ("So: --judge change finds where.", [Advice("judge", "change")], "So: “Judge: change” finds where."),
        ("It needs one: pass --device gpu.", [Advice("device", "gpu")], "It needs one: use “Device: gpu”."),
        (
            "1.1's `use --all`: --bad-if 'use it' finds where.",
            [Advice("bad_if", "use it")],
            "1.1's `use --all`: “Bad if the output matches: use it” finds where.",
        ),
        (
            "fails with ValueError: No. Pass --data (at a.py:3). Try another --good.",
            [Advice("good")],
            "fails with ValueError: No. Pass --data (at a.py:3). Try another “Good release”.",
        ),
        (
            "fails with exit 2: --data is required. Mend --command.",
            [Advice("command")],
            "fails with exit 2: --data is required. Mend “Command”.",
        ),
    ],
)
def test_our_flags_become_fields_and_those_of_a_repro_stay(message, advice, on_the_page):
    assert (list(read(message).advice), wording.plain(message)) == (advice, on_the_page)


def test_a_link_keeps_text_as_text_and_offers_no_scope_that_is_lacking():
    linked = wording.linked("<b>: --bad-if '<i>&' finds where, or --network", "/form", may_use_network=False)
    assert linked.count("<") == 2 and 'href="/form?bad_if=%3Ci%3E%26#f-bad_if"' in linked
    assert linked.endswith("needs a token with the network scope)")


def test_every_flag_that_a_message_names_is_a_field_of_the_form():
    assert wording.LABELS.keys() == OPTIONS
    named = set()
    for path in (ROOT / "bisector").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        # After a word, unlike the flags of pip and uv that the code reads and writes.
        flags = [flag for text in texts for flag in re.findall(r"(?:^| )[A-Za-z]+[;:,.]? \{?--([a-z-]+)", str(text))]
        named |= set(flags)
    assert "max-runs" in named and [flag for flag in named if not read(f"Try --{flag}.").advice] == []


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('#!/usr/bin/env python\n"""Adam loses its state."""\nimport torch', "adam-loses-its-state.py"),
        ("# -*- coding: utf-8 -*-\n# Größe wächst\nimport torch", "größe-wächst.py"),
        ("## Loss is NaN\n```python\nimport torch\n```", "loss-is-nan.py"),
        ("import torch\n# a remark\ndef main(): pass\nclass TinyGAN: pass", "tinygan.py"),
        ("import os\nfrom sklearn.cluster import KMeans\nKMeans()", "sklearn-repro.py"),
        ("# " + "word " * 40, "-".join(["word"] * 9) + ".py"),
        ("print(1)", None),
    ],
)
def test_a_paste_is_named_by_its_text(text, name):
    assert name_for(text) == name

"""The quick ways through a long log give what reading each line by itself does."""

import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisector.metrics.curves import Curve, Curves
from bisector.metrics.repeated_lines import LineReader
from bisector.metrics.text import Reading, read_line
from bisector.repro.bundle import Repro
from bisector.spec import Options
from bisector.trial import Observation, Trial
from workers.execution.capture import Capture

PIECES = [
    *("loss=0.25", "loss: -1.5e-05", "Loss 0.3", "f1 0.5", "top1=71.2%", "acc(5)=0.9", "layer2/norm=3.5", "r2 0.7"),
    *("Accuracy: 95/100", "valid_1's l2: 0.4", "1's loss 0.5", "loss: tensor(0.3000)", "loss=1,234.5", "gap 3"),
    *("epoch 2.0", "Epoch [1/5]", "step 10", "step=0000000000000001", "iter 3.", "[12]", "global_step: 7", "it 4"),
    *("rank 1", "[rank0]:", "[1]:", "fold2", "opt=adam2", "2024-01-02 10:11:12,345", "12ms", "50%|", "W0102", "é2"),
    *('{"loss": 0.3}', "(3)", "x-1", "+2", "'4'"),
]
LINES = st.builds(
    str.join, st.sampled_from([" ", ", ", "\t", " | ", ""]), st.lists(st.sampled_from(PIECES), max_size=4)
)


def assert_read_alike(line, wanted, stderr, draws):
    reader = LineReader(wanted, stderr)
    for _ in range(25):
        other = re.sub(r"\d", lambda digit: draws.choice([digit[0], digit[0], "0", "1", "2"]), line)
        assert repr(reader.read(other)) == repr(read_line(other, wanted, stderr)), other


@pytest.mark.parametrize("piece", PIECES)
def test_other_digits_in_a_known_line_are_read_as_in_a_new_one(piece):
    for line in (f"{piece} loss=0.5", f"loss=0.5 {piece}", piece):
        assert_read_alike(line, None, False, random.Random(0))


@given(LINES, st.sampled_from([None, "gap", "step"]), st.booleans(), st.integers())
def test_also_in_any_mixture_of_such_pieces(line, wanted, stderr, seed):
    assert_read_alike(line, wanted, stderr, random.Random(seed))


def captured(output, size, folder, **options):
    capture = Capture(Repro("a.py", {}, ()), folder, Options(**options))
    for start in range(0, len(output), size):
        capture.output(output[start : start + size], False)
    capture.finish()
    # The steps hold times.
    return replace(capture.observed(Observation(Trial("1"), "passed")), steps=None)


@pytest.mark.parametrize("options", [{}, {"bad_if": "needle"}])
@pytest.mark.parametrize("rare", ["loss=NaN", "loss=INF", "UserWarning: careful", "a needle", "epoch  loss"])
def test_a_rare_line_in_a_flood_of_words_is_read_however_the_output_arrives(rare, options, tmp_path):
    words = [f"word {''.join(chr(97 + int(digit)) for digit in str(n))}" for n in range(3000)]
    lines = [*words[:1500], rare, *words[1500:], "epoch  accuracy", *words[:90], "1  0.5", "2  0.75", *words[:300]]
    output = "\n".join(lines).encode()
    by_line, *others = (captured(output, size, tmp_path, **options) for size in (7, 4096, 1 << 16))
    assert all(repr(other) == repr(by_line) for other in others)
    assert by_line.series["accuracy"].tail == 0.75
    assert ("loss" in by_line.series) == rare.startswith("loss")
    assert bool(by_line.output.warnings) == ("Warning" in rare)
    assert by_line.output.bad_match == (rare if options and "needle" in rare else None)


def test_a_labels_curve_keeps_the_points_from_before_a_second_label():
    curves, alone = Curves(), {"train": Curve("printed"), "val": Curve("printed")}
    for step in range(50):
        reading = Reading("loss", 1 / (1 + step), step, "val" if step % 10 == 9 else "train")
        curves.add(reading)
        alone[reading.label].read(reading)
    named = curves.named()
    assert named["loss"].count == 50
    assert all(named[f"{label}/loss"].series() == curve.series() for label, curve in alone.items())

import io
import math
import struct
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisector.metrics.curves import Curve
from bisector.metrics.files import holds_results, read_file, read_results
from bisector.metrics.masks import without_the_clock
from bisector.metrics.names import better_by_name, better_of, is_cost
from bisector.metrics.repeated_lines import LineReader
from bisector.metrics.text import read_line
from bisector.repro.bundle import Repro
from bisector.spec import Options
from workers.execution.capture import Capture


def metrics(line, **options):
    return {reading.name: reading.value for reading in read_line(line, **options)}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("loss=0.3", {"loss": 0.3}),
        ("Epoch 3, step: 40, loss: 3e-1", {"loss": 0.3}),
        ("Epoch [1/5] Train Loss 0.3", {"train_loss": 0.3}),
        ("5/5 [=====] - 1s 2ms/step - loss: 0.3 - val_accuracy: 0.9", {"loss": 0.3, "val_accuracy": 0.9}),
        ("\x1b[32mEpoch 0: 50%|█| 5/10 [00:01<00:01, 9.1it/s, loss=0.3, v_num=2]\x1b[0m", {"loss": 0.3}),
        ("{'loss': 0.3, 'epoch': 2.0}", {"loss": 0.3}),
        ('{"step": 1, "val": {"loss": 0.3}}', {"val/loss": 0.3}),
        ("loss: tensor(0.3000, grad_fn=<MseLossBackward>)", {"loss": 0.3}),
        ("Accuracy: 97.5%", {"accuracy": 97.5}),
        ("Validation RMSE score: 0.3", {"validation_rmse_score": 0.3}),
        ("acc: 0.9, Brier score: 0.1, F1 score: 0.8", {"acc": 0.9, "brier_score": 0.1, "score": 0.8}),
        ("Mean absolute error (MAE) score = 2.5", {"mae_score": 2.5}),
        ("Test R^2: -0.3, MSE: 4.5", {"test_r^2": -0.3, "mse": 4.5}),
        ("Training:  50%|█| 5/10 [00:01<00:01, 9.1it/s]", {}),
        ("[10]\ttraining's l2: 0.3\tvalid_1's l2: 0.4", {"training_l2": 0.3, "valid_1_l2": 0.4}),
        ("loss=-inf", {"loss": -math.inf}),
        ("[rank1]: loss=0.3", {"loss@rank1": 0.3}),
        ("2024-01-02 10:11:12 torch: 1.5.0 version=2.1 speed=3.5 took 3", {}),
        ("a.py:3: UserWarning: use loss=0.3", {}),
        ("WARNING:root:consider lr=0.1", {}),
        ("train_loss_epoch=0.3 best_epoch=4", {"train_loss_epoch": 0.3}),
    ],
)
def test_lines_as_scripts_print_them(line, expected):
    assert metrics(line) == expected


@given(st.floats(), st.sampled_from(["loss={}", "loss: {}", "{{'loss': {}}}", "it 3 | loss = {} | step 4"]))
def test_any_float_is_read_back(value, form):
    assert repr(metrics(form.format(value))["loss"]) == repr(value)


@given(st.text(), st.booleans())
def test_any_line_gives_floats_or_nothing(line, stderr):
    assert all(isinstance(value, float) for value in metrics(line, stderr=stderr).values())


@given(st.lists(st.integers(1, 9), min_size=1))
def test_output_may_arrive_in_any_pieces(tmp_path, sizes):
    text, capture = b"loss=0.25\rloss=0.5\r\nloss=1.5", Capture(Repro("a", {}, ()), tmp_path, Options())
    for size in [*sizes, len(text)]:
        capture.output(text[:size], stderr=True)
        text = text[size:]
    capture.finish()
    assert capture.curves.named()["loss"].points() == [(0, 0.25), (1, 0.5), (2, 1.5)]


def test_a_long_curve_is_thinned_with_its_head_and_tail():
    curve = Curve("printed")
    for step in range(100_000):
        curve.add(float(step))
    steps = [step for step, value in curve.points() if step == value]
    assert len(steps) == len(curve.points()) <= 2000
    assert steps[:200] == list(range(200)) and steps[-200:] == list(range(99_800, 100_000))
    assert curve.series().tail == pytest.approx(87_500, rel=0.01)


def event(tag, value):
    inner = b"\x0a" + bytes([len(tag)]) + tag + b"\x15" + struct.pack("<f", value)
    record = b"\x10\x07\x2a" + bytes([len(inner) + 2, 0x0A, len(inner)]) + inner
    return struct.pack("<QI", len(record), 0) + record + bytes(4)


def test_a_tensorboard_file_that_was_cut_short():
    content = event(b"loss", 0.5) + event(b"loss", 0.25) + event(b"loss", 1)[:-9]
    readings = read_file("events.out.tfevents.1", io.BytesIO(content))
    assert [reading[:3] for reading in readings] == [("loss", 0.5, 7), ("loss", 0.25, 7)]


@given(st.sampled_from(["events.out.tfevents.1", "metrics.csv"]), st.binary())
def test_any_file_gives_floats_or_nothing(name, content):
    assert all(isinstance(reading.value, float) for reading in read_file(name, io.BytesIO(content)))


@pytest.mark.parametrize(
    ("line", "step", "label"),
    [
        ("Epoch 3, step: 40, loss: 0.3", 40, ""),
        ("Epoch [2/5] [val] loss=0.3", 2, "val"),
        ("2024-01-02 10:11:12 INFO adam: iter 7 loss=0.3", 7, "adam"),
        ("optimizer=sgd loss=0.3", None, "sgd"),
        ('{"step": 12, "split": "val", "loss": 0.3}', 12, "val"),
        ("{'loss': 0.3, 'epoch': 0.25}", None, ""),
    ],
)
def test_steps_and_labels(line, step, label):
    assert [(reading.step, reading.label) for reading in read_line(line)] == [(step, label)]


@pytest.mark.parametrize(
    ("steps", "stored"), [([10, 20, 30], [10, 20, 30]), ([0, 1, 0, 1], [0, 1, 2, 3]), ([5, 5, 6], [0, 1, 2])]
)
def test_steps_are_stored_and_counted_on_when_they_start_again(steps, stored):
    curve = Curve("printed")
    for step in steps:
        curve.add(1.0, step)
    assert [step for step, _ in curve.points()] == stored


@pytest.mark.parametrize(
    ("name", "better", "cost"),
    [
        ("sentiment_loss", "lower", False),
        ("time_series_loss", "lower", False),
        ("val/acc1", "higher", False),
        ("test_r^2", "higher", False),
        ("r²", "higher", False),
        ("val_r-squared", "higher", False),
        ("chi^2", None, False),
        ("validation_rmse_score", "lower", False),
        ("davies-bouldin_score", "lower", False),
        ("accumulated", None, False),
        ("interrupts", None, False),
        ("loss_scale", None, False),
        ("loss_time", None, True),
        ("peak_rss_mb", None, True),
    ],
)
def test_names_match_by_whole_words(name, better, cost):
    assert (better_by_name(name), is_cost(name)) == (better, cost)


@pytest.mark.parametrize(
    ("name", "values", "better"),
    [
        ("test_neg_mean_squared_error", [-1.8, -2.9], "higher"),
        ("neg_log_loss", [-0.3, float("nan")], "higher"),
        ("mse", [-34.7], "higher"),
        ("mean_error", [-0.3, 5], "lower"),
        ("neg_loss", [0.3], "lower"),
        ("critic_loss", [-0.3], "lower"),
        ("log10_error", [-5], "lower"),
        ("reward", [-200], "higher"),
        ("mse", [], "lower"),
    ],
)
def test_an_error_below_zero_is_a_score(name, values, better):
    assert better_of(name, values) == better


@pytest.mark.parametrize(
    "text", ["step,loss\n4,0.5\n", "\ufeffstep;loss\r\n4;0,5\r\n", "step\tloss\n4\t0.5", "\nstep|loss\n4|0.5"]
)
def test_a_table_is_read_whatever_its_separator(text):
    assert ("loss", 0.5, 4) in [reading[:3] for reading in read_file("metrics.csv", io.BytesIO(text.encode()))]


def series_of(*printed):
    """By name, the points of what a library prints."""
    capture = Capture(Repro("a", {}, ()), Path("/nonexistent/scratch/trial"), Options())
    capture.output("".join(f"{line}\n" for line in printed).encode(), stderr=False)
    return {name: curve.points() for name, curve in capture.curves.named().items()}


@pytest.mark.parametrize(
    "printed",
    [
        ("  epoch    train_loss", "-------  ------------", "      1        0.5000", "      2        0.2500"),
        ("epoch train_loss", "1 0.5", "Saving the model", "2 0.25"),
        ("epoch,train_loss", "1,0.5", "2,0.25"),
        ("Epoch\tTrain Loss", "1/2\t0.5", "2/2\t0.25"),
        ("| Epoch | Train Loss |", "|---|---|", "| 1 | 0.5 |", "| 2 | 0.25 |"),
        ("┃ epoch ┃ train_loss ┃", "│ 1     │ 0.5        │", "│ 2     │ 0.25       │"),
        ("   train_loss", "1        0.50", "2        0.25"),
        ("epoch  cp  train_loss", "    1   +      0.5000", "    2          0.2500"),
        ("epoch  train_loss", "Starting epoch", "    1  \x1b[36m0.5000\x1b[0m", "    2  0.2500"),
    ],
)
def test_a_header_names_its_columns_whatever_the_separator(printed):
    assert series_of(*printed) == {"train_loss": [(1, 0.5), (2, 0.25)]}


def test_rows_may_have_labels_and_empty_cells():
    found = series_of(
        "              precision    recall",
        "",
        "         cat       0.50      0.25",
        "    accuracy                 0.75",
        "   macro avg       0.10      0.20",
    )
    assert [found[name] for name in ("cat/recall", "accuracy/recall", "macro_avg/precision")] == [
        [(0, 0.25)],
        [(0, 0.75)],
        [(0, 0.1)],
    ]


def test_the_rows_may_be_the_metrics():
    assert series_of("┃ Test metric ┃ DataLoader 0 ┃", "│  test_acc   │     0.75     │") == {"test_acc": [(0, 0.75)]}


def test_without_a_header_the_position_names_a_column_and_a_matrix_is_no_table():
    assert series_of(*(f"{10 * n} {n / 2}" for n in range(5))) == {"column_2_of_2": [(10 * n, n / 2) for n in range(5)]}
    assert series_of(*(f" [{n / 2} {n / 4}]" for n in range(9))) == {}


@given(st.lists(st.text(st.sampled_from("ab loss|,\t.0123-%/[]nan"), max_size=20), max_size=12))
def test_any_lines_give_floats_or_nothing(printed):
    assert all(isinstance(value, float) for points in series_of(*printed * 5).values() for _, value in points)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("2026-03-04 10:11:12,345 INFO", "<time> INFO"),
        ("runs/20260304-101112 at 10:11:09 after 0:00:03", "runs/<time> at <time> after <time>"),
        ("March 04, 2026 at 10:11, not 09:30", "<time> at <time>, not 09:30"),
        ("2020-01-01 00:00:00 lasted 1:30:00", "2020-01-01 00:00:00 lasted 1:30:00"),
    ],
)
def test_only_the_present_is_masked_as_a_time(line, expected):
    assert without_the_clock(line, datetime(2026, 3, 4, 10, 11, 12), 3) == expected


@pytest.mark.parametrize("asked", ["score", "rmse/score"])
def test_a_score_that_is_asked_for_keeps_that_name_and_is_marked_as_read_on_request(asked):
    reader = LineReader(asked, stderr=False)
    assert [one.name for one in reader.read("RMSE score: 0.3")] == ["score"] and reader.has_read_on_request


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{\n "test_acc": 0.9,\n "correct": 163, "ok": true\n}', [("test_acc", 0.9), ("correct", 163)]),
        ('\ufeff{"val": {"Loss": [2, NaN]}}', [("val/loss", 2), ("val/loss", math.nan)]),
        ('[{"loss": 0.5}, {"loss": 0.4}]', [("loss", 0.5), ("loss", 0.4)]),
        ('{"step": 1, "loss": 0.5}\r\n{"step": 2, "loss": 0.4}\r\n', [("loss", 0.5), ("loss", 0.4)]),
        ("2024-01-02 10:11:12 INFO:root:pid=7 test_acc=0.75", [("test_acc", 0.75)]),
        ('{"f1": "0.75", "loss": "mse"}', [("f1", 0.75)]),
        ("[" * 100_000, []),
    ],
    ids=["any number", "a nested curve", "records", "JSON lines", "a log", "quoted", "too deep"],
)
def test_a_file_of_results_gives_its_metrics(content, expected):
    found = [(one.name, float(one.value)) for one in read_results(io.BytesIO(content.encode()))]
    assert repr(found) == repr([(name, float(value)) for name, value in expected])


def test_a_file_of_results_is_known_by_its_name():
    results = ["metrics.json", "all_results.json", "History.jsonl", "log.txt", "train.log", "eval.json"]
    others = ["train.json", "train.txt", "dialog.txt", "logits.json", "config.json", "debug.log", "metrics.csv"]
    assert [name for name in results + others if holds_results(name, 100)] == results
    assert not holds_results("metrics.json", 10**8)

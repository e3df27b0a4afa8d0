"""Where a script with no optimizer is stopped, and that it ends cleanly."""

import psutil
import pytest

from bisector.errors import InputError
from bisector.spec import Options, parse
from bisector.trial import Prefix
from workers.execution.steps import StepCounter


def lines_before_the_stop(lines, steps, framework=False):
    counter = StepCounter(Prefix(steps), None)
    counter.event(["framework"] if framework else [])
    for line in lines:
        counter.event(["line", "7", "1", "0", line])
    return counter.answers.find(b"s"), counter.steps().count, counter.steps().counter


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([f"step {n} loss=0.5" for n in range(99)], (40, 40, "loss")),
        ([f"step {n} loss=0.5" for n in range(1, 99)], (40, 40, "loss")),
        ([f"iter {n} loss=0.5" for n in range(0, 999, 10)], (4, 40, "loss")),
        ([f"iter {n} loss=0.5" for n in range(10, 999, 10)], (4, 40, "loss")),
        (["loss=0.5"] * 99, (40, 40, "loss")),
        ([f"epoch {n // 7} loss=0.5" for n in range(99)], (40, 40, "loss")),
        ([f"epoch {n // 7} batch {n % 7} loss=0.5" for n in range(99)], (40, 40, "loss")),
        ([f"step {n} loss=0.5" for n in range(50_000, 50_099)], (40, 40, "loss")),
        ([f"step {n} loss=0.5" for n in range(100, 999, 100)], (1, 100, "loss")),
        ([f"step {n // 2} {('train', 'val')[n % 2]} loss=0.5" for n in range(199)], (80, 40, "train_loss")),
        (["batch: 256 lr: 0.1", *(f"step {n} loss=0.5" for n in range(99))], (41, 40, "loss")),
        (["epoch loss", *(f"{n} 0.{n}5" for n in range(1, 99))], (41, 40, "loss")),
        ([f"{n} 0.{n}5" for n in range(1, 99)], (40, 40, "column_2_of_2")),
    ],
)
def test_a_step_is_one_of_the_leading_curve(lines, expected):
    assert lines_before_the_stop(lines, 40) == expected


def test_with_a_framework_preparing_the_data_is_no_training():
    lines = [*(f"shard {n} mean=0.5" for n in range(99)), *(f"step {n} loss=0.5" for n in range(99))]
    assert lines_before_the_stop(lines, 40, framework=True) == (139, 40, "loss")


LOOP = """import itertools, multiprocessing, subprocess, sys, threading, time
def train(pause=0, name="loss"):
    for step in itertools.count():
        time.sleep(pause)
        print("step", step, f"{name}=0.5")
def monitor():
    while True:
        print("[monitor]", "running_loss=0.5")
"""


@pytest.mark.parametrize(
    ("start", "points"),
    [
        ("multiprocessing.Pool(2).map(train, [0.01, 0.02])", 60),
        ("print('step 0 loss=0.5'); threading.Thread(target=monitor).start(); train(0.002)", 30),
        ("train() if sys.argv[1:] else subprocess.run([sys.executable, __file__, '1'], capture_output=True)", 30),
    ],
    ids=["two workers", "a thread that prints by the clock", "output that a parent holds"],
)
def test_whoever_trains_is_stopped_at_the_last_step(machine, start, points):
    for run in machine.observations(machine.bisect(LOOP + start, stop_after=30, max_runs=2)):
        assert (run.steps.count, run.steps.counter, run.series["loss"].count) == (30, "loss", points)
        assert set(run.series) <= {"loss", "running_loss"}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_a_stopped_run_has_flushed_its_files_and_leaves_no_process(machine, sandbox):
    repro = """import itertools, subprocess
subprocess.Popen(["sleep", "86399.5"], start_new_session=True)
with open("metrics.csv", "w") as log:
    log.write("step,accuracy\\n")
    for step in itertools.count(1):
        try:
            print("step", step, "loss", 1 / step)
            log.write(f"{step},{step}\\n")
        except BaseException:
            print("caught")
"""
    machine.values["sandbox"] = sandbox
    report = machine.bisect(repro, stop_after=30, max_runs=2)
    for run in machine.observations(report):
        assert run.was_stopped and {name: one.count for name, one in run.series.items()} == {"loss": 30, "accuracy": 30}
    assert report.bisection.runs == 2
    assert not [one for one in psutil.process_iter(["cmdline"]) if "86399.5" in (one.info["cmdline"] or ())]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(200, 200), (" 1,000 ", 1000), ("2k steps", 2000), ("90s", "90s"), ("2 Minutes", "2m"), ("0.25h 30s", "930s")],
)
def test_a_length_is_read_as_people_type_it(typed, meant):
    assert parse(Options, {"stop_after": typed}).stop_after == meant


@pytest.mark.parametrize("typed", [0, -3, 1.5, True, "", "0s", "3 epochs", "1:30", "1,5m", "5ms", "9" * 500, "1h"])
def test_any_other_length_is_refused(typed):
    with pytest.raises(InputError, match=r"such as 200|raise timeout"):
        parse(Options, {"stop_after": typed})

"""Overlap, early stops, fewer repeats and the live view. What is checked is the order of events, never a duration."""

import io
import os
import random
import threading
from dataclasses import replace

import pytest
from rich.console import Console

from bisector.releases import Release
from bisector.report.outlook import outlook
from bisector.report.schemas import ReleaseSummary
from bisector.repro.forms import Given
from bisector.search.planner import plan
from bisector.spec import Options, Spec
from bisector.trial import Observation, Output, Series, Trial
from bisector.verdict import Progress
from cli import progress
from cli.local import Local
from tests.conftest import CRASH
from tests.rig.index import PYTHON
from tests.rig.loopback import until
from tests.rig.simulation import position, simulate, version
from tests.search.test_planner import crashing, training
from workers.environments import interpreters

RELEASES = [Release(version(index)) for index in range(64)]
SPEC = Spec(package="lib", good=version(0), bad=version(63), audit=0)


def lasting(runner, seconds, lead=0.0):
    def run(trial):
        seen = runner(trial)
        return replace(seen, seconds=lead + 0.1 if seen.followed else seconds, lead_seconds=lead)

    return run


def test_a_three_second_training_over_64_releases_costs_under_nine_runs():
    outcome = simulate(64, lasting(training(37, 37, step=1.5), 3), audit=None)
    assert outcome.verdict.first == version(37) and outcome.seconds <= 9 * 3
    assert any(note.startswith("Some earlier releases (35) were stopped") for note in outcome.verdict.notes)


@pytest.mark.parametrize(("seconds", "lead"), [(1.5, 0), (10, 9)])
def test_no_trial_is_stopped_where_that_would_not_pay(seconds, lead):
    outcome = simulate(64, lasting(training(37, 37, step=1.5), seconds, lead))
    assert outcome.verdict.first == version(37) and not any(run.trial.guide for run in outcome.observations)


@pytest.mark.parametrize("runner", [crashing(range(37, 64)), training(37, 37, step=1.5)])
def test_each_release_that_is_run_was_foretold_by_the_step_before(runner):
    done, foretold = [], {version(0)}
    while hasattr(step := plan(SPEC, RELEASES, done), "trials"):
        [trial] = step.trials
        assert trial.release in foretold | {run.trial.release for run in done}
        foretold = set(step.upcoming)
        done.append(runner(trial))
    assert step.first == version(37)


def test_idle_cores_take_confirmations_and_the_audit_but_do_not_widen_the_search():
    def roomy(trial):
        return replace(crashing(range(37, 64))(trial), side_by_side=4, sandbox="bubblewrap")

    alone, beside = (simulate(64, runner, audit=None) for runner in (crashing(range(37, 64)), roomy))
    assert beside.verdict.first == version(37) and len(beside.observations) == len(alone.observations)
    assert beside.seconds < alone.seconds / 2


def test_the_look_for_a_second_change_takes_idle_cores_only_after_a_second_run_of_each_side():
    def twice(trial):
        run = training(20, 20, step=1.5)(trial)
        more = 0.5 * (position(trial.release) >= 45)
        series = {name: replace(one, tail=one.tail + more) for name, one in run.series.items()}
        return replace(run, series=series, side_by_side=2, sandbox="bubblewrap")

    done, batches = [], []
    while hasattr(step := plan(SPEC, RELEASES, done), "trials"):
        batches += [len(step.trials)] if any(trial.release == version(63) for trial in step.trials) else []
        done += map(twice, step.trials)
    assert batches[:3] == [1, 1, 2]


@pytest.mark.parametrize(("seconds", "count"), [(0.5, 1), (2, 4)])
def test_idle_cores_take_further_seeds_of_the_ends_only_if_runs_are_slow(seconds, count):
    runs = [training(37, 37, step=1.5)(Trial(version(index), purpose="ends")) for index in (0, 63)]
    roomy = [replace(run, side_by_side=4, sandbox="bubblewrap", seconds=seconds) for run in runs]
    assert len(plan(SPEC.model_copy(update={"shortcuts": False}), RELEASES, roomy).trials) == count


@pytest.mark.parametrize(
    ("changes", "options", "runs"),
    [
        ({}, {}, 3),
        ({}, {"shortcuts": False}, 11),
        ({"took_no_chances": False}, {}, 11),
        ({"seconds": 0.5}, {}, 11),
        ({"series": {}, "output": Output({"repro.py:1": ("done",)})}, {}, 11),
        ({"series": {}, "output": Output({"repro.py:1": ("4.5e+14",)})}, {}, 3),
    ],
)
def test_only_a_slow_repro_that_repeats_itself_without_chance_is_cleared_after_three_runs(changes, options, runs):
    def run(trial):
        plain = Observation(trial, "passed", series={"loss": Series(0.1234)}, seconds=3, took_no_chances=True)
        return replace(plain, **changes)

    outcome = simulate(8, run, **options)
    assert outcome.verdict.outcome == "no_difference"
    assert sum(run.trial.release == version(7) for run in outcome.observations) == runs
    assert ("exclude a crash rate" in outcome.verdict.message) == (runs == 11)


@pytest.mark.parametrize(
    ("repro", "beside", "plain"),
    [
        ("import time\ntime.sleep(1.1)", True, True),
        ("import time\ntime.time()", False, False),
        ("import time\ntime.sleep(1.1)\ngetattr(__import__('ra' + 'ndom'), 'gauss')(0, 1)", True, False),
        ("import time\ntime.sleep(1.1)\ntime.perf_counter()", False, False),
        ("import os, time\nos.fork()\nwhile os.times().user < 0.7: sum(range(9999))\ntime.sleep(0.5)", False, False),
    ],
)
def test_what_a_run_says_of_idle_cores_and_of_chance(machine, monkeypatch, repro, beside, plain):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    machine.values["sandbox"] = "bubblewrap"
    report = machine.bisect(repro, jobs=None, max_runs=2)
    run = machine.observations(report)[0]
    assert (run.side_by_side, run.took_no_chances) == (1 + beside, plain)


@pytest.mark.parametrize(("timeout", "beside"), [(3600, 2), (20, 1)])
def test_a_run_that_is_too_quick_to_tell_shares_cores_unless_its_time_out_is_near(
    machine, monkeypatch, timeout, beside
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr("workers.execution.processes._TELLING_SECONDS", 3600)
    machine.values["sandbox"] = "bubblewrap"
    run = machine.observations(machine.bisect("pass", jobs=None, max_runs=2, timeout=timeout))[0]
    assert (run.side_by_side, run.took_no_chances) == (beside, False)


def test_both_ends_are_fetched_at_once(machine, own_index, tmp_path):
    machine.values |= {"home": tmp_path / "home", "index_url": own_index.simple}
    own_index.serves_metadata = True
    own_index.publish_toy()
    own_index.flowing.clear()

    def let_flow():
        try:
            together.append(until(lambda: sum(each.path.endswith(".whl") for each in own_index.requests) >= 2, 60))
        finally:
            own_index.flowing.set()

    together = []
    threading.Thread(target=let_flow).start()
    assert machine.bisect(CRASH).bisection.first == "1.2.1" and together


def test_a_python_that_has_the_heavy_build_already_is_chosen(machine, own_index, tmp_path, monkeypatch):
    machine.values |= {"home": tmp_path / "home", "index_url": own_index.simple}
    older = next((p for p in interpreters.candidates(None)[1:4] if interpreters.installed(machine.settings, p)), None)
    if older is None:
        pytest.skip("it needs a second Python")
    monkeypatch.setattr("workers.environments.downloads.HEAVY_BYTES", 10**5)
    monkeypatch.setattr("workers.environments.recipes._WORTH_ANOTHER_PYTHON", 10**5)
    own_index.publish("heavy", "1.0", files={"heavy/ballast": random.Random(0).randbytes(10**6)})
    for name, needs in (("toy", ["heavy"]), ("other", ["heavy"]), ("light", [])):
        for number in (1, 2):
            own_index.publish(name, f"{number}.0", f"N = {number}", requires=needs)

    def python(name, **options):
        report = machine.bisect(f"import {name}\nassert {name}.N < 2", package=name, good="1.0", bad="2.0", **options)
        return report.sides[0].trial.python

    assert [python("toy", python=older), python("other"), python("light")] == [older, older, PYTHON]


def test_the_live_view_has_a_legend_and_the_latest_value(machine):
    repro = "import time, toy\nprint('lr=0.1')\nprint('step 7 loss=0.25')\ntime.sleep(600)"
    local, options = Local(machine.settings), Options(package="toy", good="1.0.0", bad="1.3.2")

    def panel():
        report = local.report(bisection, with_curves=False)
        report.seconds_left, report.bytes_left = 200, 1_600_000_000
        Console(file=(screen := io.StringIO()), width=200).print(progress._panel(report))
        return "loss 0.25 at step 7" in screen.getvalue() and screen.getvalue()

    with local.started(Given("repro.py", repro.encode()), options, 1) as bisection:
        shown = until(panel)
    assert "▶ running  · not run" in shown and "about 3 min left in the search, about 1.6 GB to fetch" in shown


def test_the_outlook_counts_the_steps_and_the_audit_that_are_left():
    ends = [
        Observation(Trial(version(i), purpose="ends"), "passed", seconds=1, build_seconds=9, fetched=800)
        for i in (0, 16)
    ]
    rows = [ReleaseSummary(version=version(i), uploaded=None, yanked=False, status="untested") for i in range(17)]
    even = Progress(chances={version(index): 1 / 16 for index in range(1, 17)})
    left = outlook(SPEC, even, rows, ends)
    assert (left.seconds, left.fetch) == (4 * 10 + 3, 4 * 800)
    rows[0].runs = 1
    audited = outlook(SPEC.model_copy(update={"audit": 20}), Progress(chances={version(9): 1}), rows, ends)
    assert (audited.seconds, audited.fetch) == (2 * 10 + 3, 2 * 800)

"""A training of 50 minutes, answered from its first steps: with real runs, and then in simulation."""

import json
import math
from dataclasses import replace

import pytest

from bisector.judges import shared_steps
from bisector.spec import Spec
from bisector.trial import OPTIMIZER, Failure, Observation, Prefix, Trial
from bisector.verdict import Advice
from tests.rig.long_training import training
from tests.rig.simulation import position, simulate, version

# Three million steps of a millisecond. It goes wrong in toy 1.2.1, from step FROM on.
TRAINING = """import os, random, time, toy
random.seed(0)
pause = 0.002 if toy.N >= int(os.environ.get("SLOWER", 99)) else 0.001
for step in range(3_000_000):
    time.sleep(pause)
    floor = 0.9 if toy.N >= 7 and step >= int(os.environ.get("FROM", 0)) else 0.2
    print(f"step {step} loss={floor + 1 / (1 + step / 20) + random.gauss(0, 0.01):.4f}")
"""
NEAR = {"good": "1.1.2", "bad": "1.2.2"}


def lengths(machine, report):
    return {run.series["loss"].count for run in machine.observations(report) if run.status == "passed"}


def test_it_is_found_from_200_steps(machine):
    (machine.folder / "train.py").write_text(TRAINING)
    asked = ["train.py", "--package", "toy", "--good", "1.0.0", "--bad", "1.3.2", "--audit", "0", "--no-explain"]
    result = json.loads(machine.cli("run", *asked, "--stop-after", "200", "--json").stdout)
    assert (result["outcome"], result["first"], result["first_steps"]) == ("found", "1.2.1", 200)
    assert "in the first 200 steps" in result["message"]


def test_a_duration_is_turned_into_steps_once_so_that_a_slower_release_is_not_cut_shorter(machine):
    report = machine.bisect(TRAINING, stop_after="0.1s", env={"SLOWER": "5"}, good="1.1.0", bad="1.2.2")
    assert [finding.first for finding in report.bisection.findings] == ["1.2.1"]
    assert lengths(machine, report) == {report.bisection.first_steps}


def test_a_later_regression_is_inconclusive_and_no_run_of_a_prefix_answers_a_longer_question(machine):
    asked = {"env": {"FROM": "30"}, "confidence": 0.6, **NEAR}
    short = machine.bisect(TRAINING, stop_after=20, **asked).bisection
    assert (short.outcome, short.first_steps, short.advice) == ("inconclusive", 20, [Advice("stop_after", "100")])
    assert "identical at the same seed in the first 20 steps" in short.message and " s a run" in short.message
    again = machine.bisect(TRAINING, stop_after=20, **asked).bisection
    assert (again.runs, again.reused, again.message) == (0, short.runs, short.message)

    longer = machine.bisect(TRAINING, stop_after=100, **asked)
    assert (longer.bisection.first, longer.bisection.reused, lengths(machine, longer)) == ("1.2.1", 0, {100})
    whole = machine.bisect(TRAINING.replace("3_000_000", "60"), stop_after=100, **asked).bisection
    assert (whole.first, whole.first_steps) == ("1.2.1", None) and "ended by itself" in whole.notes[-1]


def test_ends_that_time_out_with_different_curves_are_bisected_on_their_shared_steps(machine):
    report = machine.bisect(TRAINING, timeout=1.5, jobs=2, **NEAR)
    found = report.bisection
    assert (found.outcome, found.first) == ("found", "1.2.1") and "Both ends timed out" in found.message
    timed_out = [trial for trial in machine.local.trials(found.id) if trial.failure]
    assert len(timed_out) == 2 and all("loss" in trial.metrics for trial in timed_out)
    assert {len(curve.points) for curve in report.curves} == {found.first_steps}


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("asked", [{"stop_after": 200}, {"stop_after": "50s"}, {"stop_after": 200, "good": None}])
def test_every_run_of_a_prefix_has_the_same_steps(asked, slots):
    outcome = simulate(16, training(slow_from=5), slots, **asked)
    assert [finding.first for finding in outcome.verdict.findings] == [version(9)]
    assert {run.steps.count for run in outcome.observations} == {200} == {outcome.verdict.prefix.steps}


def test_a_duration_is_measured_on_the_first_good_run_that_passes():
    outcome = simulate(16, training(slow_from=5, crashes={(0, 0)}), stop_after="50s")
    assert (outcome.verdict.first, outcome.verdict.prefix.steps) == (version(9), 200)


def test_a_training_that_ends_within_the_length_gets_a_plain_all_clear():
    for length in (500, "5m"):
        verdict = simulate(4, training(total=100), stop_after=length).verdict
        assert (verdict.outcome, verdict.prefix) == ("no_difference", None)


def test_ends_that_agree_are_given_the_next_length_and_its_cost():
    verdict = simulate(16, training(start=500), stop_after=200, timeout=200).verdict
    assert verdict.outcome == "inconclusive" and "--stop-after 1000 next: about 4 min a run" in verdict.message
    assert verdict.texts[0].advice == (Advice("stop_after", "1000"), Advice("timeout"))


@pytest.mark.parametrize(("start", "steps"), [(0, 20), (100, 1000), (700, 1199)])
def test_after_time_outs_the_prefix_is_as_short_as_the_curves_allow(start, steps):
    outcome = simulate(16, training(start=start, slow_from=5), slots=2)
    assert (outcome.verdict.first, outcome.verdict.prefix) == (version(9), Prefix(steps, 0, OPTIMIZER, True))


def test_ends_that_time_out_alike_are_no_all_clear_and_are_not_run_again():
    outcome = simulate(16, training(start=5000))
    assert (outcome.verdict.outcome, len(outcome.observations)) == ("inconclusive", 2)
    assert "in the 2,400 steps that they share" in outcome.verdict.message


def test_a_hang_is_found_although_the_good_end_times_out_too():
    def run(trial):
        if position(trial.release) < 9:
            return training(first=99)(trial)
        hung = training(first=99)(replace(trial, prefix=Prefix(30)))
        return replace(hung, trial=trial, status="failed", failure=Failure("time-out"), seconds=600)

    verdict = simulate(16, run).verdict
    assert (verdict.first, verdict.prefix.steps, verdict.findings[0].symptom) == (version(9), 60, "failure")


def test_ends_that_hang_before_any_step_are_no_all_clear():
    verdict = simulate(4, lambda trial: Observation(trial, "failed", Failure("time-out", "still running"))).verdict
    assert verdict.outcome == "inconclusive" and verdict.texts[0].advice[0] == Advice("timeout")


def test_a_release_that_is_stopped_by_other_steps_is_untestable_unless_its_curve_was_only_renamed():
    renamed = training(counter=lambda index: "loss" if index < 5 else "train_loss")
    assert simulate(16, renamed, stop_after=200).verdict.first == version(9)

    def cut_elsewhere(trial):
        shorter = replace(trial, prefix=Prefix(20)) if position(trial.release) >= 5 else trial
        return replace(training(first=99, counter=lambda index: "loss" if index < 5 else "batch")(shorter), trial=trial)

    verdict = simulate(16, cut_elsewhere, stop_after=200).verdict
    assert verdict.outcome == "inconclusive" and "its steps come from batch" in verdict.message


def test_a_minor_series_that_is_nan_from_the_start_is_found_at_once_and_steers_short_runs():
    def run(trial):
        whole = training(first=99)(trial)
        loss, count = whole.series["loss"], len(whole.series["loss"].sketch)
        broken = replace(loss, tail=math.nan, digest="nan", sketch=(math.nan,) * count, shape=None)
        ic = broken if position(trial.release) >= 37 else loss
        if trial.guide and (side := trial.guide.followed_by(ic.sketch)):
            return Observation(trial, "short", followed=side, seconds=1)
        return replace(whole, series={"loss": loss, "ic": ic})

    outcome = simulate(64, run, stop_after=200)
    assert outcome.verdict.first == version(37) and "ic nan" in outcome.verdict.message
    assert sum(run.trial.release == version(63) for run in outcome.observations) <= 5
    whole_runs = {position(run.trial.release) for run in outcome.observations if run.status == "passed"}
    assert whole_runs == {0, 36, 37, 63}


def test_noise_alone_justifies_no_prefix_and_a_nan_does_in_any_series():
    spec, (good, other) = Spec(package="lib", bad="1"), (training()(Trial(version(0), seed)) for seed in (0, 1))
    assert shared_steps.may_differ(spec, good, other) and not shared_steps.may_differ(spec, good, good)
    assert shared_steps.length_that_shows_a_difference(spec, good, other) is None
    loss = good.series["loss"]
    one, broken = (
        replace(good, series={"ic": s}) for s in (loss, replace(loss, sketch=(math.nan,) * len(loss.sketch)))
    )
    assert shared_steps.length_that_shows_a_difference(spec, one, broken) == shared_steps.Justified(20, "ic")

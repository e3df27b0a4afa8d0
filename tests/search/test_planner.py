"""The planner's promises, on simulated histories."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisector.judges.crash import same_failure
from bisector.releases import Release
from bisector.search.planner import plan
from bisector.spec import Spec
from bisector.trial import SKETCH_STEPS, Failure, Observation, Series
from tests.rig.simulation import BUG, UNRELATED, Truth, World, position, simulate, version


def crashing(bad, broken=()):
    def run(trial):
        index = position(trial.release)
        failure = UNRELATED if index in broken else BUG if index in bad else None
        return Observation(trial, "failed" if failure else "passed", failure, seconds=1)

    return run


boundaries = st.integers(2, 200).flatmap(lambda count: st.tuples(st.just(count), st.integers(1, count - 1)))


@given(boundaries)
def test_a_deterministic_crash_costs_log_n_plus_six(boundary):
    count, first = boundary
    outcome = simulate(count, crashing(range(first, count)))
    assert outcome.verdict.first == version(first)
    assert len(outcome.observations) <= math.ceil(math.log2(count)) + 6


@given(st.integers(1, 23), st.sets(st.integers(1, 22)), st.integers(1, 4))
def test_an_untestable_release_is_never_blamed_and_the_truth_is_never_excluded(first, broken, slots):
    verdict = simulate(24, crashing(range(first, 24), broken), slots).verdict
    assert version(first) in verdict.suspects and position(verdict.first) not in broken
    assert (verdict.outcome == "found") == broken.isdisjoint({first - 1, first})


def test_a_lucky_streak_of_an_equally_flaky_good_end_blames_nothing():
    def run(trial):
        crashed = trial.seed % 3 == 0 and (trial.release != version(0) or trial.seed > 8)
        return Observation(trial, "failed" if crashed else "passed", BUG if crashed else None, seconds=1)

    assert simulate(8, run).verdict.outcome == "no_difference"


@given(st.sets(st.integers(1, 14)))
def test_with_an_audit_the_first_of_several_breaks_is_named(bad):
    assert simulate(16, crashing(bad | {15}), audit=None).verdict.first == version(min(bad | {15}))


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_the_order_of_results_does_not_change_the_verdict(seed):
    outcome = simulate(16, Truth(World(16, step=3), seed))
    shuffled = random.Random(seed).sample(outcome.observations, len(outcome.observations))
    spec = Spec(package="lib", good=version(0), bad=version(15), audit=0)
    assert plan(spec, [Release(version(index)) for index in range(16)], shuffled) == outcome.verdict


@settings(max_examples=30)
@given(st.integers(2, 40), st.integers(1, 4), st.integers(0, 99))
def test_the_budget_is_never_exceeded(budget, slots, seed):
    assert len(simulate(32, Truth(World(32, step=2), seed), slots, max_runs=budget).observations) <= budget


def training(stream, first, broken=(), step=1):
    """The curve starts otherwise from `stream` on, and ends `step` higher from `first` on."""

    def run(trial):
        index = position(trial.release)
        if index in broken:
            return Observation(trial, "failed", UNRELATED, seconds=1)
        draws = random.Random(f"{trial.seed}/{index >= stream}")
        sketch = tuple(5 + draws.random() for step in SKETCH_STEPS if step < 1000)
        if trial.guide and (side := trial.guide.followed_by(sketch)):
            return Observation(trial, "short", followed=side, seconds=1)
        series = Series(2 + step * (index >= first) + draws.gauss(0, 0.05), 1000, sketch=sketch)
        return Observation(trial, "passed", series={"loss": series}, seconds=60)

    return run


@given(st.integers(1, 31), st.integers(1, 31), st.integers(1, 4))
def test_a_harmless_early_change_does_not_take_the_blame_for_a_late_regression(stream, first, slots):
    assert simulate(32, training(stream, first), slots).verdict.suspects == (version(first),)


@given(st.integers(1, 31), st.booleans())
def test_a_long_training_costs_six_full_runs(first, fix):
    ends = {"good": version(31), "bad": version(0)} if fix else {}
    outcome = simulate(32, training(first, first, step=-1.5 if fix else 1.5), audit=None, **ends)
    assert outcome.verdict.suspects == (version(first),)
    full = [position(run.trial.release) for run in outcome.observations if run.status == "passed"]
    assert len(full) == 6 and min(full.count(first - 1), full.count(first)) >= 2


@given(st.integers(1, 23), st.sets(st.integers(1, 22)), st.integers(1, 4), st.integers(2, 60))
def test_short_trials_step_round_untestable_releases_within_the_budget(first, broken, slots, budget):
    outcome = simulate(24, training(first, first, broken), slots, max_runs=budget)
    assert len(outcome.observations) <= budget
    assert version(first) in outcome.verdict.suspects or (outcome.verdict.outcome == "inconclusive" and budget < 40)


def test_a_harmless_early_change_alone_is_no_regression():
    assert simulate(32, training(9, 32)).verdict.outcome == "no_difference"


def test_an_unrelated_flaky_crash_does_not_take_the_search_from_a_named_metric():
    def run(trial):
        index = position(trial.release)
        if index >= 12 and trial.seed % 3:
            return Observation(trial, "failed", BUG, seconds=1)
        return Observation(trial, "passed", series={"loss": Series(1.234 + (index >= 5))}, seconds=1)

    assert simulate(16, run, metric="loss").verdict.first == version(5)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('ASSERT FAILED at "/a/b/v.cpp":97, please report', 'ASSERT FAILED at "../c/d/v.cpp":142,please report', True),
        ("object at 0x7f01 is gone", "object at 0x55aa is gone", True),
        ("'Trainer' object has no attribute 'x'", "'Trainer' object has no attribute 'y'", False),
        ("shapes do not match", "out of memory", False),
    ],
)
def test_failure_signatures(one, other, same):
    assert same_failure(Failure("RuntimeError", one, "a.py:1"), Failure("RuntimeError", other, "a.py:1")) == same
    assert not same_failure(Failure("RuntimeError", one, "a.py:1"), Failure("RuntimeError", one, "a.py:2"))

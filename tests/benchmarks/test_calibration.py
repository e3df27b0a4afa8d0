"""Bisector's error rate on simulated histories, and the power of that check.

One row has too few histories to tell 10% wrong from 3%, so rows are pooled. Each pool has that power by itself, and is
one test, so that pools can run side by side.
"""

import math
from dataclasses import replace

import pytest

from benchmarks import binomial
from benchmarks.calibration import (
    CULPRIT_ROWS,
    LEAST_FOUND,
    MOST_WRONG,
    Cell,
    Conditions,
    measure,
    release_rows,
    replay,
)
from bisector.trial import Trial
from bisector.verdict import Explanation, Finding, Verdict
from tests.rig.simulation import Truth, World, simulate, version

RELEASE_ROWS = release_rows(32)
ROWS = RELEASE_ROWS | CULPRIT_ROWS
# The explanation has a pool of its own, or a sound search would hide its errors.
POOLS = {
    "releases, odd rows": list(RELEASE_ROWS)[::2],
    "releases, even rows": list(RELEASE_ROWS)[1::2],
    "culprits": list(CULPRIT_ROWS),
}
HISTORIES_PER_POOL = 330
# 20 of 330. A test below computes the power that this gives.
MOST_WRONG_IN_A_POOL = 0.0625
# A row fails by itself if one that is just on its target would do so badly less often than this.
WRONG_SIGNIFICANCE, FOUND_SIGNIFICANCE = 0.001, 0.01


def histories_per_row(pool):
    return math.ceil(HISTORIES_PER_POOL / len(POOLS[pool]))


def fewest_wrong_to_fail_pool(histories):
    return math.floor(MOST_WRONG_IN_A_POOL * histories) + 1


def fewest_to_fail_row(histories, target, significance):
    return next(count for count in range(histories + 2) if binomial.at_least(count, histories, target) < significance)


@pytest.mark.parametrize("pool", POOLS)
def test_calibration(pool):
    cells = {name: measure(ROWS[name], histories_per_row(pool)) for name in POOLS[pool]}
    clear = {name: cell for name, cell in cells.items() if cell.is_clear}
    wrong = {name: cell.wrong for name, cell in cells.items() if cell.wrong}
    not_found = {name: cell.not_found for name, cell in clear.items() if cell.not_found}

    histories = sum(cell.histories for cell in cells.values())
    assert sum(map(len, wrong.values())) < fewest_wrong_to_fail_pool(histories), wrong
    testable = sum(cell.testable for cell in clear.values())
    assert sum(map(len, not_found.values())) <= (1 - LEAST_FOUND) * testable, not_found

    for name, seeds in wrong.items():
        assert len(seeds) < fewest_to_fail_row(cells[name].histories, MOST_WRONG, WRONG_SIGNIFICANCE), name
    for name, seeds in not_found.items():
        assert len(seeds) < fewest_to_fail_row(cells[name].testable, 1 - LEAST_FOUND, FOUND_SIGNIFICANCE), name


@pytest.mark.parametrize("pool", POOLS)
def test_a_pool_tells_a_planner_that_is_10_percent_wrong_from_one_that_is_3_percent_wrong(pool):
    rows, per_row = len(POOLS[pool]), histories_per_row(pool)
    pool_limit = fewest_wrong_to_fail_pool(rows * per_row)
    row_limit = fewest_to_fail_row(per_row, MOST_WRONG, WRONG_SIGNIFICANCE)

    assert binomial.at_least(pool_limit, rows * per_row, 0.10) >= 0.99
    # At most the sum of the chances that the pool fails and that each row does.
    failing = binomial.at_least(pool_limit, rows * per_row, 0.03) + rows * binomial.at_least(row_limit, per_row, 0.03)
    assert failing <= 0.003
    # One row that is far off fails by itself, though its pool may pass.
    assert binomial.at_least(row_limit, per_row, 0.4) >= 0.9


def test_binomial_tails_are_exact():
    assert binomial.at_least(2, 3, 0.1) == pytest.approx(3 * 0.01 * 0.9 + 0.001)
    assert binomial.at_least(0, 5000, 0.05) == pytest.approx(1)
    assert binomial.at_least(4, 3, 0.1) == 0


@pytest.mark.parametrize(
    ("wrong", "not_found", "shown"),
    [
        (10, 20, "5.0% / 90% / 30"),
        (16, 0, "8.0% / 100% / 30 ?"),
        (17, 0, "8.5% / 100% / 30 MISSED"),
        (0, 22, "0.0% / 89% / 30 MISSED"),
    ],
)
def test_the_command_allows_for_sampling_error_only_in_the_wrong_answers(wrong, not_found, shown):
    assert str(Cell(200, tuple(range(wrong)), 200, tuple(range(not_found)), True, 30, 0)) == shown


def test_by_default_histories_are_audited_and_run_in_several_slots():
    bisections = [replay(ROWS["step 4, independent"], seed)[1] for seed in range(6)]
    assert any(run.trial.purpose == "audit" for one in bisections for run in one.observations)
    overlaps = [sum(run.seconds for run in one.observations) / one.seconds for one in bisections]
    assert min(overlaps) == pytest.approx(1) and max(overlaps) > 2


def test_one_slot_and_no_audit_give_the_runs_of_plan_alone():
    _, bisection = replay(ROWS["step 2, independent"], 1, Conditions(slots=[1], audit=0))
    assert bisection.observations == simulate(32, Truth(World(32, step=2), 1)).observations


@pytest.mark.parametrize(("effect", "is_wrong"), [("worse", True), ("better", True), ("changed", False)])
def test_a_further_finding_on_an_unchanged_release_is_wrong_if_it_has_a_direction(effect, is_wrong):
    truth = Truth(World(32, step=4), 0)
    first, other = version(truth.first), version(truth.first % 31 + 1)
    findings = (
        Finding("loss", "worse", "found", "", first, (first,), ""),
        Finding("loss", effect, "found", "", other, (other,), ""),
    )
    assert truth.is_wrong(Verdict("found", "", first=first, suspects=(first,), findings=findings)) == is_wrong


def answered_rightly(name):
    replays = (replay(ROWS[name], seed) for seed in range(5))
    return next((history, one) for history, one in replays if history.is_found(one) and not history.is_wrong(one))


def with_culprit(bisection, **changes):
    explanation = bisection.explanation
    return replace(bisection, explanation=replace(explanation, culprit=replace(explanation.culprit, **changes)))


def test_another_package_or_release_is_wrong():
    history, bisection = answered_rightly("dependency at fault: step 4")
    assert history.is_wrong(with_culprit(bisection, package="lib"))
    assert history.is_wrong(with_culprit(bisection, suspects=(bisection.explanation.culprit.before,)))
    assert history.is_wrong(replace(bisection, explanation=Explanation(None, "It comes from dep-9.")))
    assert not history.is_wrong(replace(bisection, explanation=Explanation(None, "The package is not known.")))


def test_suspects_that_miss_the_commit_are_wrong():
    history, bisection = answered_rightly("commit: step 4")
    commit = bisection.explanation.culprit.commit
    assert history.is_wrong(with_culprit(bisection, commit=replace(commit, suspects=("other",))))
    wide = with_culprit(bisection, commit=replace(commit, suspects=("other", commit.sha)))
    assert not history.is_wrong(wide) and not history.is_found(wide)


def test_between_locks_another_pin_a_false_all_clear_and_a_false_alarm_are_wrong():
    history, bisection = answered_rightly("locks: step 4, new random stream")
    for changes in ({"package": "other"}, {"suspects": (bisection.verdict.before,)}, {"outcome": "no_difference"}):
        assert history.is_wrong(replace(bisection, verdict=replace(bisection.verdict, **changes)))
    assert ROWS["locks: no change, new random stream"](0).is_wrong(bisection)


@pytest.mark.parametrize("name", ["step 2, seed-driven", "commit: step 4, new random stream"])
def test_a_repetition_keeps_its_seeds_effect_and_draws_the_other_noise_anew(name):
    history = ROWS[name](0)

    def spread(trials):
        losses = [history.run(trial).series["loss"].tail for trial in trials]
        return max(losses) - min(losses)

    repeated = spread(Trial(version(0), repetition=number) for number in range(100))
    assert 0 < repeated < spread(Trial(version(0), seed=number) for number in range(100)) / 2


def test_a_repetition_diverges_if_its_seed_did():
    truth = Truth(World(32, diverging=0.5), 0)
    converged = [
        {truth(Trial(version(31), seed, repetition)).series["loss"].tail < 20 for repetition in range(5)}
        for seed in range(20)
    ]
    assert {True} in converged and {False} in converged and {True, False} not in converged

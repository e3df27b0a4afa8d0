"""Steering with borrowed builds, and the audit's downloads: on simulated histories, and then with real uv."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisector.releases import Release
from bisector.search.planner import plan
from bisector.spec import Spec
from bisector.trial import Failure, Observation
from tests.conftest import CRASH
from tests.rig.simulation import UNRELATED, Lender, position, simulate, version
from tests.search.test_planner import crashing, training

MB = 10**6


@settings(max_examples=15)
@given(st.integers(1, 63), st.integers(1, 3))
def test_only_the_ends_and_the_neighbours_fetch_their_heavy_dependency(first, slots):
    node = Lender(crashing(range(first, 64)), every=4)
    assert simulate(64, node, slots, audit=None).verdict.suspects == (version(first),)
    assert node.fetched == {0, 15, (first - 1) // 4, first // 4}


@settings(max_examples=15)
@given(st.integers(1, 63))
def test_short_trials_borrow_too(first):
    node = Lender(training(first, first, step=1.5), every=4)
    outcome = simulate(64, node, audit=None)
    assert outcome.verdict.suspects == (version(first),) and len(node.fetched) <= 4
    assert sum(run.status == "passed" for run in outcome.observations) == 6


@settings(max_examples=15)
@given(st.integers(1, 15), st.integers(1, 3), st.booleans(), st.booleans())
def test_a_heavy_dependency_that_is_the_culprit_does_not_mislead(build, slots, short, fix):
    first = 4 * build
    crash = crashing(range(first) if fix else range(first, 64))
    node = Lender(training(first, first, step=-1.5 if fix else 1.5) if short else crash, every=4, culprit=True)
    ends = {"good": version(63), "bad": version(0)} if fix else {}
    verdict = simulate(64, node, slots, audit=None, **ends).verdict
    assert verdict.suspects == (version(first),)
    assert build == 15 or any("no run with a borrowed build counts" in note for note in verdict.notes)


@settings(max_examples=15)
@given(st.sets(st.integers(1, 22)), st.sets(st.integers(1, 22)), st.sets(st.integers(1, 22)), st.integers(1, 3))
def test_whatever_borrowed_runs_show_the_neighbours_are_true_in_their_own_environments(bad, lying, failing, slots):
    own, other = (Lender(crashing(those | {23}), every=2) for those in (bad, bad ^ lying))

    def run(trial):
        if not (seen := own(trial)).loans:
            return seen
        if position(trial.release) in failing:
            return replace(seen, status="failed", failure=UNRELATED)
        return replace(other(replace(trial, may_borrow=False)), recipe=seen.recipe)

    verdict = simulate(24, run, slots, audit=None).verdict
    first = position(verdict.first)
    assert verdict.outcome == "found" and first in bad | {23} and first - 1 not in bad


@settings(max_examples=15)
@given(st.sets(st.integers(1, 14)))
def test_an_audit_with_borrowed_builds_names_the_first_of_several_breaks(bad):
    verdict = simulate(16, Lender(crashing(bad | {15}), every=2), audit=None).verdict
    assert verdict.first == version(min(bad | {15}))


def test_builds_that_no_release_runs_with_are_soon_given_up():
    node = Lender(crashing(range(37, 64)), every=4)

    def run(trial):
        return replace(seen, status="failed", failure=UNRELATED) if (seen := node(trial)).loans else seen

    outcome = simulate(64, run)
    assert outcome.verdict.suspects == (version(37),) and sum(bool(r.loans) for r in outcome.observations) <= 3


def test_a_failure_that_releases_also_show_on_their_own_fetches_nothing():
    node = Lender(crashing(range(61, 64), broken=range(2, 14)), every=4)
    assert simulate(64, node, audit=None).verdict.first == version(61)
    assert node.fetched == {0, 15}


@pytest.mark.parametrize("options", [{"shortcuts": False}, {"all": True}])
def test_nothing_is_borrowed_when_every_release_is_to_be_itself(options):
    outcome = simulate(16, Lender(crashing(range(9, 16)), every=2), audit=None, **options)
    assert outcome.verdict.first == version(9) and not any(run.loans for run in outcome.observations)


def test_the_audit_pays_for_its_bytes_and_says_what_it_left():
    def run(trial):
        if trial.most_bytes is not None and trial.most_bytes < 1000 * MB:
            return Observation(trial, "declined", Failure("download", "too large"))
        return replace(crashing(range(30, 32))(trial), fetched=1000 * MB, build_seconds=1)

    outcome = simulate(32, run, audit=60)
    assert sum(run.trial.purpose == "audit" and run.spent_a_run for run in outcome.observations) == 2
    assert outcome.verdict.first == version(30)
    assert any("The audit had no time for the downloads" in note for note in outcome.verdict.notes)


def test_the_audit_starts_no_more_downloads_at_once_than_it_can_pay_for():
    releases = [Release(version(index), size=1000 * MB) for index in range(32)]
    spec = Spec(package="lib", good=version(0), bad=version(31), audit=60)
    searched = simulate(32, crashing(range(30, 32))).observations
    step = plan(spec, releases, searched, slots=8)
    assert [trial.purpose for trial in step.trials] == ["audit"] * 2 and not step.upcoming
    assert not plan(spec, releases, searched, running=step.trials, slots=8).trials


@pytest.fixture
def shop(machine, own_index, tmp_path, monkeypatch):
    """Twelve releases of `toy` and six of `heavy`, which is heavy at the scale of these tests."""
    monkeypatch.setattr("workers.environments.downloads.HEAVY_BYTES", MB // 5)
    machine.values |= {"home": tmp_path / "home", "index_url": own_index.simple}
    for number in range(6):
        ballast = {"heavy/ballast": random.Random(number).randbytes(MB // 2)}
        own_index.publish("heavy", f"{number}.0", f"N = {number}", day=20 * number, files=ballast)
    return own_index


def publish_toys(index, needs=lambda number: "heavy"):
    for number in range(12):
        index.publish("toy", f"{number + 1}.0", f"N = {number}", day=10 * number, requires=[needs(number)])


def builds(index):
    """This index serves neither metadata nor ranges, so even reading what a build needs counts."""
    return {request.path[13] for request in index.requests if request.path.startswith("/files/heavy-")}


def test_four_builds_are_fetched_and_the_report_says_what_ran_with_what(machine, shop):
    publish_toys(shop)
    report = machine.bisect(CRASH.replace("7", "8"), good="1.0", bad="12.0", audit=None)
    assert report.bisection.first == "9.0" and builds(shop) == {"0", "3", "4", "5"}
    assert [side.pins[0] for side in report.sides] == ["heavy==3.0", "heavy==4.0"]
    assert any("ran with heavy 0.0" in note for note in report.bisection.notes)
    assert report.releases[2].detail.startswith("with heavy 0.0 in place of 1.0")
    assert [release.borrowed for release in report.releases[1:3]] == [False, True]
    labels = {trial.label for trial in machine.local.trials(report.bisection.id) if trial.kind == "borrowed"}
    assert "3.0 with heavy 0.0 in place of 1.0" in labels
    assert machine.bisect(CRASH.replace("7", "8"), good="1.0", bad="12.0", audit=None).bisection.runs == 0


def test_the_heavy_culprit_is_named_and_what_misled_is_not_shown(machine, shop):
    publish_toys(shop)
    report = machine.bisect("import toy, heavy\nassert heavy.N < 2", good="1.0", bad="12.0", explain=True)
    found = report.bisection
    assert not any(release.borrowed or "in place of" in release.detail for release in report.releases)
    assert (found.first, found.culprit.package, found.culprit.first) == ("5.0", "heavy", "2.0")


def test_a_release_borrows_only_what_it_accepts(machine, shop):
    publish_toys(shop, lambda number: f"heavy=={number // 2}.0")
    report = machine.bisect(CRASH, good="1.0", bad="12.0", audit=None)
    assert report.bisection.first == "8.0" and len(builds(shop)) == 6
    assert not any("in place of" in release.detail for release in report.releases)


def test_the_audit_starts_no_download_that_it_cannot_afford(machine, shop, monkeypatch):
    monkeypatch.setattr("bisector.tuning.BYTES_PER_SECOND", 100)
    found = machine.bisect("import heavy\nassert heavy.N < 5", package="heavy", good="0.0", bad="5.0", audit=100)
    assert found.bisection.first == "5.0" and "1" not in builds(shop)
    assert any("no time for the downloads of heavy 1.0" in note for note in found.bisection.notes)
    assert found.releases[1].inferred

"""Whole bisections of toy releases: real uv, real sandbox."""

import pytest

from tests.conftest import CRASH, TRAINING


def test_a_crash_is_named_with_its_neighbour(machine):
    report = machine.bisect(CRASH)
    found = report.bisection
    assert (found.outcome, found.before, found.first, found.judge) == ("found", "1.2.0", "1.2.1", "crash")
    assert found.confidence >= 0.95 and found.runs <= 4 + 6
    assert "AssertionError: the bug (at repro.py:2)" in found.message
    assert report.differing_pins == [("toy", "1.2.0", "1.2.1")]
    assert {release.inferred for release in report.releases if not release.runs} == {True}


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_metric_is_chosen_and_bisected_with_no_threshold(machine, jobs):
    report = machine.bisect(TRAINING, jobs=jobs)
    assert (report.bisection.first, report.bisection.judge) == ("1.2.1", "metric")
    assert any("chosen among 2 series" in note for note in report.bisection.notes)
    assert {curve.status for curve in report.curves} >= {"good", "bad"}


def test_a_good_end_that_is_newer_finds_the_fix(machine):
    found = machine.bisect("import toy\nassert toy.N >= 4", good="1.3.2", bad="1.0.0").bisection
    assert (found.direction, found.before, found.first) == ("fix", "1.1.0", "1.1.1")


@pytest.mark.parametrize("untestable", ["raise SystemExit(125)", "raise KeyError('unrelated')"])
def test_untestable_releases_at_the_boundary_give_a_range(machine, untestable):
    found = machine.bisect(f"import toy\nif toy.N in (6, 7): {untestable}\nassert toy.N < 7").bisection
    assert (found.outcome, found.before, found.suspects) == ("range", "1.1.2", ["1.2.0", "1.2.1", "1.2.2"])


def test_the_audit_finds_an_earlier_break_that_was_mended(machine):
    assert machine.bisect("import toy\nassert toy.N != 1 and toy.N < 10", audit=None).bisection.first == "1.0.1"


def test_all_reports_every_break_and_fix(machine):
    found = machine.bisect("import toy\nassert toy.N not in (2, 3, 6) and toy.N < 10", all=True).bisection
    changes = [(change.kind, change.first) for change in found.changes]
    assert changes == [("break", "1.0.2"), ("fix", "1.1.1"), ("break", "1.2.0"), ("fix", "1.2.1"), ("break", "1.3.1")]
    assert found.first == "1.0.2"


def test_with_no_ends_it_walks_back_from_the_latest(machine):
    found = machine.bisect(CRASH, good=None, bad=None).bisection
    assert (found.bad, found.first) == ("1.3.2", "1.2.1")


@pytest.mark.parametrize(
    ("bad", "options", "words"),
    [
        ("os.kill(os.getpid(), 11)", {}, "SIGSEGV"),
        ("time.sleep(600)", {"timeout": 2}, "time-out"),
        ("assert os.environ['BISECTOR_SEED'] in '0369'", {}, "AssertionError"),
        ("print('loss=nan')", {}, "loss nan"),
    ],
)
def test_signals_hangs_flaky_crashes_and_nan_are_regressions(machine, bad, options, words):
    repro = f"import os, time, toy\nprint('loss=1.5')\nif toy.N >= 7: {bad}"
    found = machine.bisect(repro, good="1.1.2", bad="1.2.2", **options).bisection
    assert found.first == "1.2.1" and words in found.message


@pytest.mark.parametrize(
    ("judge", "repro"),
    [
        ("change", "print('digest', toy.N >= 7)"),
        ("time", "print(f'elapsed={(1 + random.SystemRandom().random() / 20) * (1 + 2 * (toy.N >= 7))}')"),
        ("memory", "kept = b'x' * (10**8 * (toy.N >= 7))"),
    ],
)
def test_the_other_judges(machine, judge, repro):
    metric = "elapsed" if judge == "time" else None
    assert machine.bisect(f"import random, toy\n{repro}", judge=judge, metric=metric).bisection.first == "1.2.1"


@pytest.mark.parametrize(
    ("repro", "outcome", "words"),
    [
        ("assert False", "no_difference", "Both ends are bad"),
        ("pass", "no_difference", "exclude a crash rate of 25%"),
        ("assert toy.N > 5", "inconclusive", "swapped"),
        ("print(f'loss={1 + toy.N / 1e6}')", "no_difference", "--judge change"),
        ("raise SystemExit(125)", "inconclusive", "untestable"),
    ],
)
def test_wrong_ends_name_no_release_and_say_what_to_try(machine, repro, outcome, words):
    found = machine.bisect(f"import toy\n{repro}").bisection
    assert (found.outcome, found.first) == (outcome, None) and words in found.message


def test_a_crash_while_exiting_counts_only_when_asked_for(machine):
    repro = """import os, toy
class Fragile:
    def __del__(self, kill=os.kill, pid=os.getpid(), broken=toy.N >= 6):
        broken and kill(pid, 11)
kept = Fragile()
"""
    ends = {"good": "1.1.2", "bad": "1.2.1"}
    assert machine.bisect(repro + "print(f'loss={1.234 + (toy.N >= 7)}')", **ends).bisection.first == "1.2.1"
    assert "--judge crash finds where" in machine.bisect(repro, **ends).bisection.message
    assert machine.bisect(repro, judge="crash", **ends).bisection.first == "1.2.0"


def test_finished_trials_are_reused_unless_fresh(machine):
    first = machine.bisect(CRASH).bisection
    again = machine.bisect(CRASH).bisection
    assert (again.runs, again.reused, again.first) == (0, first.runs, first.first)
    assert machine.bisect(CRASH, fresh=True).bisection.reused == 0
    assert machine.bisect(CRASH, env={"OTHER": "input"}).bisection.reused == 0


def test_a_trial_stops_once_its_curve_has_spoken(machine, monkeypatch):
    monkeypatch.setattr("bisector.tuning.SECONDS_WORTH_SAVING", 0)
    repro = TRAINING.replace("range(20):", "range(60):\n    __import__('time').sleep(0.012)")
    found = machine.bisect(repro, metric="loss").bisection
    trials = machine.local.trials(found.id)
    assert found.first == "1.2.1" and any(trial.status == "short" for trial in trials)
    for neighbour in (found.before, found.first):
        assert sum(trial.release == neighbour and trial.status == "passed" for trial in trials) >= 2
    assert sum(trial.status == "passed" for trial in trials) == 6
    assert [side.trial.seed for side in machine.local.report(found.id).sides] == [1, 1]

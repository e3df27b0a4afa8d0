"""The time that is left, and what is said when that is long."""

from dataclasses import replace

from bisector.report.long_wait import long_wait
from bisector.report.outlook import outlook
from bisector.report.schemas import ReleaseSummary
from bisector.repro.forms import Given
from bisector.runs.exact import runs_by_candidate
from bisector.spec import Options, Spec
from bisector.trial import Prefix, Trial
from bisector.verdict import Advice, Progress
from cli import progress
from cli.local import Local
from tests.rig.long_training import training
from tests.rig.loopback import until
from tests.rig.simulation import version

SPEC = Spec(package="lib", good=version(0), bad=version(16), audit=0)
ROWS = [ReleaseSummary(version=version(i), uploaded=None, yanked=False, status="untested") for i in range(17)]


def ends(**history):
    return [training(total=2000, **history)(Trial(version(i), purpose="ends")) for i in (0, 16)]


def said(runs, running=0.0):
    left = outlook(SPEC, Progress(), ROWS, runs, [running] if running else [])
    return long_wait(SPEC, left, runs_by_candidate(runs), running)


def test_a_long_first_run_is_mentioned_before_it_ends():
    assert said([], running=60) is None
    assert "has taken 3 min so far, so expect at least 36 min" in str(text := said([], running=180))
    assert text.advice == (Advice("stop_after", "1m"),)


def test_the_offer_is_what_the_curves_justify():
    one, both, late = (str(said(runs)) for runs in (ends()[:1], ends(), ends(start=1500)))
    assert "about 100 min more" in one and "half of its progress in loss within 100 steps" in one
    assert "--stop-after 20 may do: about 5.0 s a run in place of 8 min" in both
    assert "--stop-after" not in late and "no early difference" in late


def test_a_short_search_gets_no_word():
    assert said([training()(Trial(version(0), purpose="ends", prefix=Prefix(40)))]) is None


def test_the_time_left_falls_during_a_run_and_with_each_and_follows_the_latest_pace():
    sure, runs = Progress(chances={version(9): 1}), ends()
    confirming = replace(runs[0], trial=Trial(version(9), purpose="confirm"))
    states = [(runs, [0]), (runs, [200]), ([*runs, confirming], [0]), ([*runs, *[confirming] * 9], [450])]
    assert [outlook(SPEC, sure, ROWS, *state).seconds for state in states] == [1500, 1300, 1000, 50]
    assert outlook(SPEC, sure, ROWS, [*runs, *[replace(confirming, seconds=9)] * 3]).seconds == 9


def test_the_terminal_says_it_during_the_first_run_and_only_once(machine, monkeypatch, capsys):
    monkeypatch.setattr("bisector.report.long_wait._LONG_SECONDS", 1)
    monkeypatch.setattr("bisector.report.long_wait._FIRST_RUN_SECONDS", 0)
    local, options = Local(machine.settings), Options(package="toy", good="1.0.0", bad="1.3.2")
    with local.started(Given("repro.py", b"import time, toy\ntime.sleep(600)"), options, 1) as bisection:
        wait = until(lambda: local.report(bisection).long_wait)
        looks = iter([bool, bool, lambda: local.cancel(bisection)])
        monkeypatch.setattr(local, "wait", lambda: next(looks)())
        progress.follow(local, bisection)
    assert wait.advice == [Advice("stop_after", "1m")] and capsys.readouterr().err.count("--stop-after 1m") == 1

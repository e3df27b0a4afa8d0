"""The answer is shown as soon as both neighbours confirm it, and is no verdict until the audit is over."""

import threading

from bisector.context import Context
from bisector.engine import next_step
from bisector.releases import Release
from bisector.repro.forms import Given
from bisector.spec import Options, Spec
from bisector.trial import Answer, Lookup, Setup
from cli import progress
from cli.local import Local
from tests.conftest import CRASH
from tests.rig.loopback import until
from tests.rig.simulation import version
from tests.search.test_planner import crashing
from workers.executor import Executor


def steps(runner, **options):
    spec = Spec(package="lib", good=version(0), bad=version(31), explain=False, **options)
    known = Context(
        spec, [Release(version(index)) for index in range(32)], [], [Answer(Lookup("setup"), setup=Setup())]
    )
    while not (step := next_step(known)).is_last:
        yield step
        known.observations += map(runner, step.requests)
    yield step


def test_it_is_said_during_the_audit_and_at_no_other_time():
    *before, last = steps(crashing(range(20, 32)))
    for step in before:
        assert bool(step.progress.awaiting_audit) == (step.requests[0].purpose == "audit") and step.verdict is None
    assert before[-1].progress.awaiting_audit.startswith(f"Awaiting the audit: {last.verdict.message}")
    assert last.progress.awaiting_audit is None
    assert not any(step.progress.awaiting_audit for step in steps(crashing(range(20, 32)), audit=0))


def test_it_is_taken_back_when_an_earlier_release_turns_out_bad():
    *before, last = steps(crashing({8, *range(20, 32)}))
    said = [step.progress.awaiting_audit for step in before]
    named = [one and one.split()[4] for number, one in enumerate(said) if one != said[number - 1] and number]
    assert named == [version(20), None, version(8)] and last.verdict.first == version(8)


def test_the_terminal_and_the_json_have_it_before_any_verdict(machine, monkeypatch, capsys):
    may_audit, execute, local = threading.Event(), Executor.execute, Local(machine.settings)

    def held_back(self, job, *rest):
        assert getattr(job.request, "purpose", "") != "audit" or may_audit.wait(60)
        return execute(self, job, *rest)

    monkeypatch.setattr(Executor, "execute", held_back)
    options = Options(package="toy", good="1.0.0", bad="1.3.2", explain=False)
    with local.started(Given("repro.py", CRASH.encode()), options, 1) as bisection:
        early = until(lambda: (head := local.report(bisection).bisection).awaiting_audit and head)
        monkeypatch.setattr(local, "wait", lambda wait=local.wait: may_audit.set() or wait())
        final = progress.follow(local, bisection).bisection
    assert (early.outcome, early.first, early.message) == (None, None, early.awaiting_audit)
    assert capsys.readouterr().err.count("Awaiting the audit: toy 1.2.1 is the first bad release") == 1
    assert (final.first, final.awaiting_audit) == ("1.2.1", None)

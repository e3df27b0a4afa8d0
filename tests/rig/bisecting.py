"""The usual question about a generated repository."""


def repro(history):
    return f"import {history.name} as lib\nassert lib.rate() == 1\n"


def bisect(machine, history, code=None, **options):
    asked = {"package": history.name, "good": "1.0", "bad": "2.0", "explain": True, "repository": str(history.path)}
    return machine.bisect(code or repro(history), **asked | options).bisection


def commit_only(machine, history, code=None, **options):
    """With no runs to spare for the lines."""
    return bisect(machine, history, code, explain_runs=1, **options)


def simple(history, subject="Double the rate (#42)", **release):
    history.release("1.0", **release)
    history.chores()
    culprit = history.change(subject, rate=2, note="new")
    history.chores()
    history.release("2.0", **release)
    return culprit

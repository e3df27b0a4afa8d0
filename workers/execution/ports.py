"""Trials that use this machine's ports: those with --network, and all where there is no bubblewrap.

One release's server must not answer another's client, and a port that is taken is not a release's failure.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from bisector.job import Result
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.trial import PORT_IN_USE, Failure, Observation
from workers.execution import sandbox
from workers.execution.task import Task

_IN_USE = re.compile(rb"(?i)address already in use|EADDRINUSE")
# Linux keeps a port closed for a minute after its last connection.
CLOSING_SECONDS = 61.0
_LAST_BYTES = 1 << 14


def run_apart(settings: Settings, spec: Spec, task: Task, run: Callable[[], Result]) -> Result:
    if not spec.network and sandbox.level(settings) == "bubblewrap":
        return run()
    lock = settings.folder("locks") / "ports"
    task.activity = "waiting for another trial that uses this machine's ports"
    if not spec.network:
        with task.lock(lock, shared=True):
            if not _found_a_port_taken(result := run()):
                return result
    with task.lock(lock):
        if not _found_a_port_taken(result := run()):
            return result
        task.activity = "waiting for a port that is in use"
        task.stop.wait(CLOSING_SECONDS)
        if not _found_a_port_taken(result := run()):
            return result
    assert isinstance(result.summary, Observation)
    cause = f"it shares this machine's ports, which another program may hold, and failed with {result.summary.failure}"
    return replace(result, summary=replace(result.summary, status="skipped", failure=Failure(PORT_IN_USE, cause)))


def _found_a_port_taken(result: Result) -> bool:
    run = result.summary
    if not isinstance(run, Observation) or run.status != "failed" or not run.failure:
        return False
    # Libraries log a taken port and go on with another, so the log counts only where no exception was seen.
    has_exception = bool(run.failure.frame or run.failure.message) and run.failure.kind != "time-out"
    return bool(_IN_USE.search(run.failure.message.encode() if has_exception else result.log[-_LAST_BYTES:]))

"""A tiny trial that goes the way of a real one: an environment, the sandbox, the probe and a captured metric."""

from bisector.errors import MachineError
from bisector.repro.bundle import Repro
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.trial import Observation, Trial
from workers.environments import interpreters
from workers.environments.uv import uv
from workers.execution.layout import Layouts
from workers.execution.runner import Resources, run_trial
from workers.execution.scratch import scratch
from workers.execution.task import Task, UntestableError
from workers.execution.venv import Venv

# The lock needs /dev/shm, as DataLoader workers do.
_SCRIPT = b"import multiprocessing\nmultiprocessing.Lock()\nopen('written', 'w').close()\nprint('loss=0.5')\n"
_REPRO = Repro("repro.py", {"repro.py": _SCRIPT}, ("/bin/sh", "-c", "python repro.py"), "repro.py")


def problem(settings: Settings, python: str) -> str | None:
    """None if the trial ran on that Python."""
    task, spec = Task(), Spec(package="bisector", bad="0", timeout=60)
    try:
        with scratch(settings) as folder:
            venv = Venv(folder / "venv", interpreters.obtain(settings, python, task))
            uv(settings, task, "venv", "--python", venv.interpreter.executable, venv.path)
            result = run_trial(settings, spec, _REPRO, Trial(spec.bad), venv, Resources(), Layouts(settings), task)
    except (MachineError, UntestableError) as error:
        return str(error)
    run = result.summary
    assert isinstance(run, Observation)
    if run.status == "passed" and "loss" in run.series:
        return None
    said = " ".join(result.log.decode(errors="replace").split())[-200:]
    return f"{run.failure or 'its metric was not captured'} ({said})"

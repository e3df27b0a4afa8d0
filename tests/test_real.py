"""Real releases of Lightning and torch. About 1 GB is downloaded."""

import contextlib
import json
import os
import shutil

import pytest

from bisector.trial import Recipe
from cli.local import Local
from tests.rig.fleet import ROOT
from workers.executor import Executor

# Read before the fixtures clear it.
PYTHON_DOWNLOADS = os.environ.get("BISECTOR_PYTHON_DOWNLOADS", "true")
INPUTS = ROOT / "tests/workers/diagnosis/inputs"


def check_faults_planted_in_torch(machine, monkeypatch):
    """Lightning 1.0.6 gets them, so that one download of torch serves as two releases."""
    use = Executor._use

    @contextlib.contextmanager
    def with_faults(executor, job, recipe, task):
        with use(executor, job, recipe, task) as venv:
            if recipe.versions["pytorch-lightning"] == "1.0.6":
                shutil.copy(INPUTS / "faults.py", venv.site_packages)
                (venv.site_packages / "faults.pth").write_text("import faults\n")
            yield venv

    monkeypatch.setattr(Executor, "_use", with_faults)
    monkeypatch.setattr(Recipe, "has_the_same", lambda recipe, package, other: recipe == other)
    asked = {"package": "pytorch-lightning", "good": "1.0.7", "bad": "1.0.6", "env": {"OMP_NUM_THREADS": "1"}}
    report = machine.bisect((INPUTS / "zoo.py").read_text(), **asked, explain=True, explain_runs=8)
    found = report.bisection.diagnosis
    assert (found.first_step.step, found.first_step.what) == (0, "gradients")
    operation = found.operation
    assert (operation.name, operation.pass_, operation.called_at) == ("torch.cumsum", "backward", "repro.py:37")
    assert (operation.right, operation.has_your_data) == ("first", False) and "empty_strided" in operation.script
    assert found.notes[0].endswith("not shown to be the cause: torch.Tensor.log1p_, torch.Tensor.expm1.")

    runs = [run for run in machine.observations(report) if run.trial.seed == 0 and run.status == "passed"]
    traced, plain = (
        {
            (run.recipe, run.series["loss"].digest)
            for run in runs
            if bool(run.trial.tracing) == kind and not run.trial.overlay
        }
        for kind in (True, False)
    )
    assert len(traced) == 2 and traced <= plain, "tracing changes no result"


@pytest.mark.real
def test_the_gan_is_bisected_and_explained(machine, monkeypatch):
    machine.values |= {"index_url": None, "python_downloads": PYTHON_DOWNLOADS}
    repro = ROOT / "examples/cases/gan-manual-optimization-stale-gradients/repro.py"
    # torch's threads spin, and beside other tests that makes a run many times slower.
    done = machine.cli("run", repro, "--good", "1.0.5", "--bad", "1.0.8", "--json", env={"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["package"], result["before"], result["first"]) == ("pytorch-lightning", "1.0.6", "1.0.7")
    assert result["culprit"]["files"] == ["pytorch_lightning/trainer/training_loop.py"]
    assert result["culprit"]["patch"].count("\n@@ ") == 1 and "zero_grad_handler" in result["culprit"]["patch"]
    step = result["diagnosis"]["first_step"]
    assert (step["step"], step["what"], step["where"], result["diagnosis"]["operation"]) == (
        1,
        "gradients",
        "judge",
        None,
    )
    assert "`zero_grad` is called twice a step, not 4 times" in step["message"]

    # Here, since the environments are warm.
    asked = ["--good", "1.0.6", "--bad", "1.0.7", "--stop-after", "20", "--max-runs", "2", "--json"]
    result = json.loads(machine.cli("run", ROOT / "tests/workers/probe/trainings/lightning_fit.py", *asked).stdout)
    trials = Local(machine.settings).trials(result["id"])
    assert [(trial.steps, trial.stopped, "val_loss" in trial.metrics) for trial in trials] == [(20, True, True)] * 2

    check_faults_planted_in_torch(machine, monkeypatch)

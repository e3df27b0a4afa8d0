"""Real releases of Lightning and torch. About 1 GB is downloaded."""

import json
import os

import pytest

from cli.local import Local
from tests.rig.fleet import ROOT

# Read before the fixtures clear it.
PYTHON_DOWNLOADS = os.environ.get("BISECTOR_PYTHON_DOWNLOADS", "true")


@pytest.mark.real
def test_the_gan_is_bisected_and_explained(machine):
    machine.values |= {"index_url": None, "python_downloads": PYTHON_DOWNLOADS}
    repro = ROOT / "examples/cases/gan-manual-optimization-stale-gradients/repro.py"
    # torch's threads spin, and beside other tests that makes a run many times slower.
    done = machine.cli("run", repro, "--good", "1.0.5", "--bad", "1.0.8", "--json", env={"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["package"], result["before"], result["first"]) == ("pytorch-lightning", "1.0.6", "1.0.7")
    assert result["culprit"]["files"] == ["pytorch_lightning/trainer/training_loop.py"]
    assert result["culprit"]["patch"].count("\n@@ ") == 1 and "zero_grad_handler" in result["culprit"]["patch"]

    # Here, since the environments are warm.
    asked = ["--good", "1.0.6", "--bad", "1.0.7", "--stop-after", "20", "--max-runs", "2", "--json"]
    result = json.loads(machine.cli("run", ROOT / "tests/workers/probe/trainings/lightning_fit.py", *asked).stdout)
    trials = Local(machine.settings).trials(result["id"])
    assert [(trial.steps, trial.stopped, "val_loss" in trial.metrics) for trial in trials] == [(20, True, True)] * 2

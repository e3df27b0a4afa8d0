"""`pytest -m long`: intake, capture, explanations, the service and watches on real releases."""

import json
import subprocess

import pytest
from fastapi.testclient import TestClient
from packaging.version import Version

from api.app import create_app
from benchmarks.cases import CASES, arguments
from bisector.index.client import Index
from bisector.settings import Settings
from bisector.store.database import Database
from bisector.watches.scheduler import Scheduler
from cli.local import Local
from tests.rig.fleet import TOKEN, Fleet
from workers.worker import Worker

pytestmark = pytest.mark.long

# Read before the fixtures clear them.
AMBIENT = Settings().model_dump(mode="json", include={"home", "index_url", "torch_index_url", "cache_gb"})
AMBIENT["python_downloads"] = str(Settings().python_downloads)
GAN = CASES / "gan-manual-optimization-stale-gradients/repro.py"
SILENT = """import torch
torch.manual_seed(1)
weight = torch.zeros(4, requires_grad=True)
for _ in range(30):
    ((weight - torch.randn(4) - 3) ** 2).mean().backward()
    weight.data -= 0.1 * weight.grad
    weight.grad.zero_()
"""
LOGGING = """import pytorch_lightning as pl, torch
class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.unused = torch.nn.Parameter(torch.zeros(1)), torch.nn.Linear(1, 1)
    def forward(self, x):
        return self.weight * x
    def training_step(self, x, index):
        loss = ((self(x) - 2 * x) ** 2).mean()
        if hasattr(self, "log"):
            self.log("error", loss)
        return {"loss": loss} if hasattr(self, "log") else {"loss": loss, "log": {"error": loss}}
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.ones(10, 1))
pl.Trainer(max_epochs=2, logger=False).fit(Model())
"""


@pytest.fixture
def machine(machine):
    machine.values |= AMBIENT
    return machine


def run(machine, *words):
    done = machine.cli("run", *words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_notebook_needs_no_options_and_its_plots_are_kept(machine):
    notebook = CASES / "gan-manual-optimization-notebook/repro.ipynb"
    result = run(machine, notebook, "--good=1.0.4", "--bad=1.1.4", "--no-explain")
    assert result["first"] == "1.0.7"
    # Its two plots share one figure.
    assert [side.trial.figures for side in Local(machine.settings).report(result["id"]).sides] == [["figure-1.png"]] * 2


def test_the_gan_with_self_log_in_place_of_its_print(machine):
    printing = 'print(f"epoch {self.current_epoch} distance={self.history[-1]:.4f}", flush=True)'
    repro = GAN.read_text().replace(printing, 'self.log("distance", self.history[-1])')
    found = machine.bisect(repro, package=None, good="1.0.4", bad="1.2.10", audit=None).bisection
    assert "print(" not in repro and (found.first, found.metric) == ("1.0.7", "distance")


def test_a_script_that_prints_nothing_is_bisected_by_its_loss(machine):
    lines = (CASES / "lightning-scheduler-waits-for-validation/repro.py").read_text().splitlines()
    repro = "\n".join(lines[:-1]).replace("logger=False", "logger=False, progress_bar_refresh_rate=0")
    found = machine.bisect(repro, package=None, good="1.1.4", bad="1.2.2").bisection
    assert found.first == "1.1.8" and found.metric.startswith("loss@")


def test_a_silent_torch_script_is_bisected_by_its_loss(machine):
    repro = (CASES / "complex-parameter-conjugate-gradient/repro.py").read_text().partition("    if step % 20")[0]
    repro = repro.replace("(slope,) = torch.autograd.grad(loss, z)", "loss.backward(); slope, z.grad = z.grad, None")
    found = machine.bisect(repro, package=None, good="1.9.0", bad="1.6.0").bisection
    assert (found.suspects, found.metric) == (["1.7.0", "1.7.1", "1.8.0"], "loss@repro.py:12")


@pytest.mark.parametrize(("good", "bad"), [("0.7.6", "1.0.8"), ("1.9.5", None)])
def test_capture_of_self_log(machine, good, bad):
    report = machine.bisect(LOGGING, package="pytorch-lightning", good=good, bad=bad, max_runs=2, metric="error")
    assert len(report.curves) == 2, report.bisection.message
    for curve in report.curves:
        assert [value for _, value in curve.points] == pytest.approx([4 * 0.64**n for n in range(20)], rel=1e-3)


def test_capture_of_backward(machine):
    report = machine.bisect(SILENT, package="torch", good="1.4.0", bad="2.2.0", max_runs=2)
    old, new = ([value for _, value in curve.points] for curve in report.curves)
    assert report.curve_metric == "loss@repro.py:5" and len(old) == 30 and old == pytest.approx(new)


@pytest.mark.parametrize(
    ("case", "path", "text"),
    [
        ("gan-manual-optimization-stale-gradients", "pytorch_lightning/trainer/training_loop.py", "zero_grad_handler"),
        ("two-optimizers-step-between-backwards", "torch/optim/adam.py", "addcdiv_"),
        ("gan-cpu-ddp-never-trains", "pytorch_lightning/trainer/trainer.py", "cpu_ddp"),
    ],
)
def test_the_lines_at_fault(machine, case, path, text):
    result = run(machine, *arguments(CASES / case))
    culprit, trials = result["culprit"], Local(machine.settings).trials(result["id"])
    assert culprit["files"] == [path] and text in culprit["patch"] and culprit["patch"].count("\n@@ ") == 1
    assert sum(trial.purpose == "explain" for trial in trials) <= 40


def test_every_break_and_fix(machine):
    result = run(machine, *arguments(CASES / "gan-implicit-zero-grad-flip-flop"), "--all", "--no-explain")
    changes = [f"{change['kind']} {change['first']}" for change in result["changes"]]
    assert changes == ["break 1.0.7", "fix 1.1.0", "break 1.1.2", "fix 1.1.4", "break 1.2.0"]


def test_the_gan_posted_with_curl_to_two_workers(tmp_path, postgres, redis):
    settings = {name: value for name, value in AMBIENT.items() if name != "home"}
    with Fleet(tmp_path, database_url=postgres.database(), broker_url=redis.url, slots=1, **settings) as fleet:
        fleet.serve()
        fleet.worker("one")
        fleet.worker("two")
        form = [word for field in (f"repro=@{GAN}", "good=1.0.4", "bad=1.2.10") for word in ("-F", field)]
        curl = ["curl", "-sf", "-H", f"Authorization: Bearer {TOKEN}", *form, f"{fleet.url}/api/v1/bisections"]
        bisection = json.loads(subprocess.check_output(curl))["id"]
        assert fleet.finished(bisection, 1800)["first"] == "1.0.7"
        assert {trial["node"] for trial in fleet.items(f"bisections/{bisection}/trials")} >= {"one", "two"}


def test_a_watch_on_the_gan_reports_one_regression(machine, own_index, monkeypatch):
    files, newest = Index.files, [Version("1.0.6")]

    def out_so_far(index, package, max_age=0):
        found = files(index, package, max_age)
        return {v: found[v] for v in found if package != "pytorch-lightning" or v <= newest[0]}

    monkeypatch.setattr(Index, "files", out_so_far)
    machine.values |= {"poll_seconds": 0.001, "destinations": {"default": f"webhook+{own_index.url}#secret"}}
    db = Database(machine.settings)
    http = TestClient(create_app(db, TOKEN), headers={"Authorization": f"Bearer {TOKEN}"})
    http.post("/api/v1/watches", json={"repro": GAN.read_text(), "good": "1.0.6"}).raise_for_status()
    newest[0], worker, tend = Version("1.0.8"), Worker(db, ["cpu"], 1), Scheduler(db, Index(db.settings))
    while (tend(), sum(1 for _ in iter(worker.run_next, False)))[1]:
        pass
    checks = {check["release"]: check["status"] for check in http.get("/api/v1/watches").json()["items"][0]["checks"]}
    assert checks == {"1.0.6": "good", "1.0.7": "regressed", "1.0.8": "still_bad"}
    assert [item["title"] for item in http.get("/api/v1/notifications").json()["items"]] == [
        "pytorch-lightning 1.0.7 breaks repro"
    ]

"""Placement and builds with simulated cards, and `pytest -m gpu` on a real one."""

import os
import re
import threading

import pytest

from tests.rig.index import PackageIndex
from tests.rig.repacking import republish
from workers.environments import torch_builds
from workers.execution import devices
from workers.execution.devices import Card
from workers.execution.sandbox import Jail
from workers.execution.task import StoppedError, Task

CARDS = [Card(f"GPU-{n}", "NVIDIA H100", 9.0, 535, n) for n in range(3)]
TORCH = """N = {number}
def manual_seed(seed): pass
class random: pass
class Tensor:
    def backward(self): pass
    __matmul__ = __add__ = sum = lambda self, *_: self
    def item(self): return 576
class cuda:
    started = []
    _lazy_call = started.append
def ones(*_, device):
    if {number} == 1: raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    for call in cuda.started: call()
    return Tensor()
"""


@pytest.fixture
def index(own_index):
    return own_index


@pytest.fixture
def cards(tmp_path, monkeypatch, machine, index):
    listing = "".join(f"{card.uuid}, {card.name}, {card.driver}.1.2, {card.capability}\n" for card in CARDS)
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\ncat <<E\n{listing}GPU-x, T4, 535.1.2, 7.5\nE\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    machine.values["torch_index_url"] = index.url
    for number in range(4):
        index.publish("torch", f"{number}.0", TORCH.format(number=number))
        for build in ("cu118", "cu121", "cu130"):
            index.publish("torch", f"{number}.0+{build}", TORCH.format(number=number), shelf=build)


def test_a_gpu_bisection_gets_its_cards_and_a_build_that_the_driver_runs(machine, cards):
    repro = "import os, torch\ntorch.ones(device='cuda')\nprint(os.environ['CUDA_VISIBLE_DEVICES'])\nassert torch.N < 3"
    report = machine.bisect(repro, package="torch", good="0.0", bad="3.0", gpus=2, audit=None)
    assert (report.bisection.first, report.hardware) == ("3.0", "NVIDIA H100, driver 535"), report.bisection.message
    assert report.sides[0].pins == ["torch==2.0+cu121"]
    assert machine.local.log(report.bisection.id, report.sides[0].trial.id) == "0,1\n"
    assert report.releases[1].status == "untestable" and "no kernel image" in report.releases[1].detail


def test_a_gpu_trial_never_falls_back_to_the_cpu_silently(machine, cards):
    found = machine.bisect("import torch", package="torch", good="2.0", bad="3.0", device="gpu").bisection
    assert found.outcome == "inconclusive" and "without using the GPU" in found.message


@pytest.mark.parametrize(
    ("visible", "numbers"), [("2, 0", [0, 2]), ("GPU-1", [1]), ("", []), ("1,-1,2", [1]), ("GPU-", []), ("3", [3])]
)
def test_only_the_cards_that_the_user_allows_are_used(cards, monkeypatch, visible, numbers):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [card.number for card in devices.find_cards()] == numbers


def test_a_driver_that_does_not_know_the_capability_still_gets_a_build(machine, cards, tmp_path):
    (tmp_path / "nvidia-smi").write_text("""#!/bin/sh
case $1 in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;; esac
echo 'GPU-0, Tesla K80, 470.256.02'
""")
    repro = "import torch\ntorch.ones(device='cuda')\nassert torch.N < 3"
    report = machine.bisect(repro, package="torch", good="2.0", bad="3.0", device="gpu")
    assert (report.hardware, report.sides[0].pins) == ("Tesla K80, driver 470", ["torch==2.0+cu118"])


def test_cards_are_numbered_among_those_that_the_trial_can_open(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_DRIVER_CARDS", tmp_path)
    # Under WSL2 the driver names no device file, and one device leads to all cards.
    jail = devices.with_cards(Jail(tmp_path, {}), CARDS[2:])
    assert jail.variables_under("bubblewrap")["CUDA_VISIBLE_DEVICES"] == "2" and "/dev/dxg" in jail.devices
    assert {"/usr/lib/wsl/lib", "/usr/lib64-nvidia"} <= set(jail.variables["LD_LIBRARY_PATH"].split(":"))
    (tmp_path / "bus").mkdir()
    (tmp_path / "bus/information").write_text("GPU UUID: GPU-2\nDevice Minor: 5\n")
    jail = devices.with_cards(Jail(tmp_path, {}), CARDS[2:])
    assert [jail.variables_under(level)["CUDA_VISIBLE_DEVICES"] for level in ("bubblewrap", "none")] == ["0", "2"]
    assert "/dev/nvidia5" in jail.devices


def test_cards_are_held_exclusively(machine):
    waiting = Task()
    with devices.reserve(machine.settings, CARDS, 2, Task()) as first:
        threading.Timer(0.3, waiting.stop.set).start()
        with pytest.raises(StoppedError), devices.reserve(machine.settings, CARDS, 2, waiting):
            pass
        with devices.reserve(machine.settings, CARDS, 1, Task()) as second:
            assert first + second == CARDS


@pytest.mark.parametrize(
    ("capability", "driver", "newest", "oldest"), [(9.0, 580, 132, 118), (7.0, 580, 129, 101), (6.0, 470, 118, 101)]
)
def test_builds_follow_the_card_and_the_driver(capability, driver, newest, oldest):
    builds = torch_builds.for_cards([Card("GPU-0", "any", capability, driver)])
    assert (builds[0], builds[-1]) == (f"cu{newest}", f"cu{oldest}")


@pytest.fixture(scope="module")
def real_torch():
    """Needs a CUDA build of torch beside pytest."""
    with PackageIndex() as index:
        index.publish_toy()
        seen = {}
        for name in ("torch", "numpy"):
            republish(index, name, seen=seen)
        yield index


@pytest.mark.gpu
@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_silent_training_on_a_real_card(machine, real_torch, sandbox):
    machine.values |= {"index_url": real_torch.simple, "sandbox": sandbox}
    repro = """import torch, toy
model, x = torch.nn.Linear(8, 1).cuda(), torch.randn(512, 8, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1 if toy.N < 7 else 0.0001)
for _ in range(150):
    optimizer.zero_grad()
    (model(x) - x.sum(1, keepdim=True)).pow(2).mean().backward()
    optimizer.step()
"""
    report = machine.bisect(repro, good="1.1.2", bad="1.2.2", device="gpu")
    assert report.bisection.first == "1.2.1", report.bisection.message
    assert report.sandboxes == [sandbox] and re.match("NVIDIA .*, driver", report.hardware)
    assert max(curve.points[-1][0] for curve in report.curves) == 149
    unused = machine.bisect("import torch, toy\ntorch.cuda.is_available()", good="1.1.2", bad="1.2.2", device="gpu")
    assert "without using the GPU" in unused.bisection.message
    on_cpu, log = machine.once("import torch, toy\nprint(torch.cuda.is_available())", good="1.1.2", bad="1.2.2")
    assert on_cpu.status == "passed" and log.endswith("False\n")

"""Later releases and upstream commits, for a made-up torch on the test index and a git host on loopback."""

from datetime import UTC, datetime

import pytest

from bisector.job import Job, Lease
from bisector.repro.bundle import Repro
from bisector.spec import Spec
from bisector.traces.records import DifferingCall, Inquiry, Script
from bisector.trial import RUN_GENERATION, Lookup, Recipe, Setup
from tests.rig.index import PYTHON
from tests.rig.repositories import GitHost, History
from workers.execution.task import Task
from workers.executor import Executor

KERNEL = "aten/src/ATen/native/Distance.cpp"


@pytest.fixture
def ask(machine, own_index, tmp_path):
    machine.values |= {"index_url": own_index.simple, "home": tmp_path / "home"}

    def answer(kind, inquiry, **options):
        good, bad = (Recipe(PYTHON, (f"torch=={version}",)) for version in ("1.0.0", "1.1.0"))
        spec = Spec(package="torch", good="1.0.0", bad="1.1.0", **options)
        lookup, setup = Lookup(kind, "torch", good, bad, inquiry=inquiry), Setup(generation=RUN_GENERATION)
        job = Job(Lease(1, 1, "a"), lookup, spec, [], "", setup, datetime.now(UTC), True, None, [])
        executor = Executor(machine.settings, [])
        try:
            return executor.execute(job, Repro("a", {}, ()), Task()).summary
        finally:
            executor.stop()

    return answer


@pytest.mark.parametrize(
    ("latest", "passes"),
    [("SLOPE = 1", True), ("SLOPE = 2", False), ("", None)],
    ids=["mended", "still wrong", "fails in another way"],
)
def test_the_script_runs_on_the_latest_release(ask, own_index, latest, passes):
    for day, (version, code) in enumerate({"1.0.0": "", "1.1.0": "", "1.2.0": "", "2.0.0": latest}.items()):
        own_index.publish("torch", version, code, day)
    own_index.publish("torch", "2.1.0rc1", "SLOPE = 1", day=9)
    script = Script("import torch\nassert torch.SLOPE == 1\n", "AssertionError", "1", "2")
    found = ask("later_releases", Inquiry(script=script)).later_releases
    assert (found.passes, found.latest) == ((("2.0.0", passes),), "2.0.0")


@pytest.mark.parametrize("source", ["host", "clone"])
def test_commits_of_the_range_that_touch_the_operation_are_listed(ask, machine, own_index, tmp_path, source):
    torch = History(tmp_path / "host/pytorch", own_index, "pytorch", home="torch")
    torch.commit("Add cdist", {KERNEL: "0"})
    torch.chores()
    torch.git("tag", "v1.0.0")
    torch.chores()
    mentions = torch.commit("Share a helper\n\nIt is used by cdist.", {KERNEL: "1"})
    torch.commit("Document cdist", {"docs/cdist.rst": "1"})
    torch.commit("Export cdist to ONNX", {"torch/onnx/symbolic.py": "1"})
    torch.commit("Speed up pdist", {KERNEL: "2"})
    backward = torch.commit("Use matmul in cdist backward", {KERNEL: "3"})
    forward = torch.commit("Faster cdist", {KERNEL: "4"})
    torch.git("tag", "-a", "-m", "A release", "v1.1.0")
    torch.commit("Fix cdist backward", {KERNEL: "5"})
    call = DifferingCall("", 1, "torch.cdist", "backward", "not_finite", 0, 0, "")
    with GitHost(tmp_path / "host") as host:
        machine.values["git_host_url"] = host.url
        options = {"repository": str(torch.path)} if source == "clone" else {}
        found = ask("touching_commits", Inquiry(call=call), **options)
        bodies = b"".join(request.body for request in host.requests)
    assert [commit.sha for commit in found.touching_commits.commits] == [backward, forward, mentions], found.problem
    if source == "host":
        assert b"deepen-not refs/tags/v1.0.0" in bodies and b"filter blob:none" in bodies


def test_without_a_host_the_reason_is_given(ask):
    call = DifferingCall("", 1, "torch.cdist", "backward", "not_finite", 0, 0, "")
    assert "is off" in ask("touching_commits", Inquiry(call=call)).problem

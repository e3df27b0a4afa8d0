"""Dated environments, repairs, sdists, the cache, and PyTorch's own index."""

import pytest

from bisector.errors import MachineError
from bisector.index.client import Index
from tests.conftest import CRASH
from tests.repro.test_projects import paste
from tests.rig.index import PYTHON, sdist, wheel
from tests.rig.loopback import free_port
from workers.environments import cache, eviction, interpreters
from workers.environments.installer import Environments
from workers.environments.resolution import Request
from workers.execution.task import Task

TWO = {"good": "1.0", "bad": "2.0"}


@pytest.fixture
def index(own_index):
    return own_index


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def pins(report):
    return [side.pins for side in report.sides]


@pytest.mark.parametrize(("dependencies", "expected"), [("dated", ["1", "2"]), ("latest", ["3", "3"])])
def test_dependencies_are_those_of_the_releases_day(machine, index, dependencies, expected):
    for version, day in (("1", 0), ("2", 11), ("3", 20)):
        index.publish("dep", version, day=day)
    index.publish("toy", "1.0", "N = 0", day=1, requires=["dep"])
    index.publish("toy", "2.0", "N = 9", day=10, requires=["dep"], yanked=True)
    index.publish("young", "1", day=30)
    report = machine.bisect(CRASH, **TWO, dependencies=dependencies, requirements=["young"])
    assert [dict(pin.split("==") for pin in side)["dep"] for side in pins(report)] == expected
    assert report.bisection.first == "2.0" and "young==1" in pins(report)[0]


def test_an_all_clear_says_that_the_bad_end_needed_a_repair(machine, index):
    index.publish("six", "1")
    index.publish("toy", "1.0", "N = 0")
    index.publish("toy", "2.0", "import six\nN = 0")
    assert "toy 2.0 imports only with six" in machine.bisect(CRASH, **TWO).bisection.message


def test_a_known_gap_is_repaired_and_an_unknown_name_is_not_installed(machine, index):
    index.publish("six", "1")
    index.publish("stranger", "1")
    index.publish("toy", "1.0", "import six\nN = 0")
    index.publish("toy", "2.0", "import stranger")
    report = machine.bisect(CRASH, **TWO)
    assert [side.repairs for side in report.sides] == [["six"], []]
    assert report.bisection.first == "2.0" and "No module named 'stranger'" in report.bisection.message
    assert not any("stranger" in request.path for request in index.requests)


def test_an_sdist_is_built_in_the_sandbox_and_installs_again_after_eviction(machine, index, tmp_path):
    name, content = wheel("toy", "2.0", {"toy/__init__.py": "N = 9"})
    backend = f"""import contextlib
def build_wheel(folder, *_, **__):
    with contextlib.suppress(OSError):
        open({str(tmp_path / "escaped")!r}, "w")
    open(folder + "/{name}", "wb").write({content!r})
    return "{name}"
"""
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    index.publish("toy", "1.0", "N = 0")
    index.add("toy", sdist("toy", "2.0", {"pyproject.toml": project, "backend.py": backend}))
    assert machine.bisect(CRASH, **TWO).bisection.first == "2.0"
    assert not (tmp_path / "escaped").exists()
    assert eviction.prune(machine.settings, Task(), 0) == 2
    assert machine.bisect(CRASH, **TWO, fresh=True).bisection.first == "2.0"


def test_a_release_that_does_not_install_is_stepped_round(machine, index):
    for number in range(1, 6):
        index.publish("toy", f"{number}.0", f"N = {number + 2}", requires=["absent"] if number == 3 else [])
    report = machine.bisect(CRASH, good="1.0", bad="5.0", audit=None)
    assert report.bisection.first == "5.0"
    assert [(r.status, "absent" in r.detail) for r in report.releases if r.version == "3.0"] == [("untestable", True)]


def test_a_python_that_cannot_be_had_says_how_to_get_it(machine, index, monkeypatch):
    index.publish_toy()
    monkeypatch.setattr(interpreters, "installed", lambda *_: None)
    found = machine.bisect(CRASH, python="3.9").bisection
    assert (found.outcome, found.fault) == ("error", "machine") and "uv python install 3.9" in found.message


def test_a_flaky_index_is_retried_and_an_outage_is_no_verdict(machine, index):
    index.publish_toy()
    index.failures = 2
    assert machine.bisect(CRASH, good="1.2.0", bad="1.2.1").bisection.first == "1.2.1"
    machine.values["index_retries"], index.failures = 0, 10**6
    with pytest.raises(MachineError, match="did not answer"):
        machine.bisect(CRASH)


def test_a_run_leaves_the_cache_within_its_budget(machine, index):
    index.publish_toy()
    machine.values["cache_gb"] = 1e-9
    assert machine.bisect(CRASH).bisection.first == "1.2.1"
    assert not cache.entries(machine.settings)
    assert not list(machine.settings.home.glob("uv/archive-*/*/toy-*"))


def test_the_budget_evicts_idle_environments_only(machine, index):
    index.publish_toy()
    machine.values["cache_gb"] = 1e-9
    settings, task = machine.settings, Task()
    environments = Environments(settings, Index(settings))
    for version in ("1.0.0", "1.2.1"):
        environments.recipe(Request("toy", version, (), PYTHON, None), ["toy"], task)
    [kept] = cache.entries(settings)
    assert (kept.marker.label, kept.marker.recipe.python) == ("toy==1.2.1", PYTHON)
    with task.lock(cache.use_lock(settings, kept.path.name), shared=True):
        assert eviction.prune(settings, task, 0) == 0
    assert kept.marker.label in machine.cli("cache", "list").stdout
    assert "Removed 1 environments" in machine.cli("cache", "prune").stdout


@pytest.fixture
def torch(index, machine):
    machine.values["torch_index_url"] = index.url
    for number, version in enumerate(["1.0", "2.0"]):
        index.publish("torch", version, f"N = {number}")
    return lambda **options: machine.bisect("import torch\nassert torch.N < 1", package="torch", **TWO | options)


@pytest.mark.parametrize(("built", "suffix"), [(["1.0", "2.0"], "+cpu"), (["2.0"], ""), ([], "")])
def test_cpu_builds_are_used_only_if_both_ends_have_one(index, torch, built, suffix):
    for version in built:
        index.publish("torch", f"{version}+cpu", f"N = {int(version[0]) - 1}", shelf="cpu")
    assert pins(torch()) == [[f"torch==1.0{suffix}"], [f"torch==2.0{suffix}"]]


def test_with_no_good_end_cpu_builds_must_reach_back_too(index, torch):
    index.publish("torch", "2.0+cpu", "N = 1", shelf="cpu")
    report = torch(good=None)
    assert pins(report) == [["torch==1.0"], ["torch==2.0"]]
    assert any("torch comes from the package index" in note for note in report.bisection.notes)


def test_an_unreachable_torch_index_falls_back(machine, torch):
    machine.values["torch_index_url"] = f"http://127.0.0.1:{free_port()}"
    assert pins(torch()) == [["torch==1.0"], ["torch==2.0"]]


def test_nightlies_are_bisected_by_date(index, torch):
    for day in range(1, 7):
        index.publish("torch", f"3.0.dev2024010{day}+cpu", f"N = {int(day >= 4)}", shelf="nightly/cpu")
    found = torch(nightly=True, python=PYTHON, good="3.0.dev20240101", bad=None).bisection
    assert found.first == "3.0.dev20240104", found.message


def test_the_commands_for_a_nightly_keep_its_index(index, torch, tmp_path):
    for day, number in enumerate([0, 1, 0], start=1):
        index.publish("torch", f"3.0.dev2024010{day}+cpu", f"N = {number}", shelf="nightly/cpu")
    report = torch(nightly=True, python=PYTHON, good="3.0.dev20240101", bad="3.0.dev20240102", explain=True)
    assert {"--nightly", "3.0.dev20240103"} <= set(report.bisection.since.command.split())
    (tmp_path / "repro.py").write_text("import torch\nprint(torch.N)")
    assert paste(report.sides[1].commands, tmp_path, index, BISECTOR_TORCH_INDEX_URL=index.url).stdout == "1\n"


def test_torchvision_follows_the_torch_under_test(machine, index):
    for number, version in enumerate(["1.0", "2.0"]):
        index.publish("torch", version, f"N = {number}", day=40 * number)
        index.publish("torchvision", f"0.{number}", requires=[f"torch=={version}"], day=40 * number + 5)
    report = machine.bisect("import torch, torchvision\nassert torch.N < 1", package=None, **TWO)
    assert pins(report) == [["torch==1.0", "torchvision==0.0"], ["torch==2.0", "torchvision==0.1"]]

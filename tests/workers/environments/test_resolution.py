"""Pins from another year, locks, companions and builds of torch, resolved by the real uv."""

from datetime import timedelta

import pytest

from bisector.index.client import Index
from bisector.settings import Settings
from tests.rig.index import EPOCH, PYTHON
from workers.environments import torch_builds
from workers.environments.resolution import Request, Resolver
from workers.environments.torch_builds import Hardware
from workers.execution.task import Task, UntestableError


@pytest.fixture
def index(own_index):
    for name in ("shared", "helper", "numpy"):
        for version, day in (("1", 0), ("2", 90), ("3", 190), ("4", 290)):
            own_index.publish(name, version, day=day)
    own_index.publish("toy", "1.0", day=100, requires=["shared", "numpy"])
    return own_index


@pytest.fixture
def resolve(index, tmp_path):
    settings = Settings(home=tmp_path, index_url=index.simple, torch_index_url=index.url)

    def resolve(*requirements, version="1.0", **more):
        request = Request("toy", version, requirements, PYTHON, EPOCH + timedelta(days=102), **more)
        return Resolver(settings, Index(settings)).resolve(request, Task())

    return resolve


def test_a_newer_pin_moves_only_what_it_needs(index, resolve):
    index.publish("young", "1", day=200, requires=["shared", "numpy>=3", "helper>=3"])
    recipe = resolve("young==1")
    assert recipe.versions == {"toy": "1.0", "young": "1", "shared": "2", "numpy": "3", "helper": "3"}
    assert recipe.notes[0].startswith("What only young 1 needs is as of")
    assert recipe.notes[1] == "For toy 1.0, young 1 also moved numpy from 2 to 3."


def test_an_older_pin_gets_companions_of_its_day_and_leaves_the_releases_own(index, resolve):
    for version, day in (("1", 10), ("2", 95)):
        index.publish("torch", version, day=day, requires=["shared", "helper"])
    recipe = resolve("torch==1")
    assert recipe.versions == {"toy": "1.0", "torch": "1", "shared": "2", "numpy": "1", "helper": "1"}
    assert "helper from 2 to 1, numpy from 2 to 1" in recipe.notes[0]
    assert resolve("torch==2").notes == ()


def test_an_older_pin_that_does_not_import_takes_shared_dependencies_along(machine, index):
    index.publish("six", "1", "from importlib.metadata import version\nassert version('shared') == '1'", 10, ["shared"])
    index.publish("six", "2", day=50)
    index.publish("toy", "2.0", "N = 1", day=101, requires=["shared"])
    code = "import six, toy\nassert not hasattr(toy, 'N')"
    report = machine.bisect(code, good="1.0", bad="2.0", requirements=["six==1"])
    assert report.bisection.first == "2.0" and "shared from 2 to 1" in report.sides[0].notes[0]


def test_what_a_release_pins_exactly_may_have_been_uploaded_late(index, resolve):
    index.publish("toy", "2.0", day=100, requires=["helper==3; sys_platform == 'linux'", "shared"])
    assert resolve(version="2.0").versions == {"toy": "2.0", "helper": "3", "shared": "2"}


def test_a_lock_gives_way_only_where_the_release_demands_it(index, resolve):
    index.publish("helper", "0.5", day=0, yanked=True)
    index.publish("toy", "2.0", day=100, requires=["shared>=2", "numpy", "helper"])
    locked = {"shared": "1", "numpy": "4", "helper": "0.5", "unused": "1"}
    assert resolve(locked=locked).versions == {"toy": "1.0", "shared": "1", "numpy": "4"}
    recipe = resolve(version="2.0", locked=locked)
    assert recipe.versions == {"toy": "2.0", "shared": "2", "numpy": "4", "helper": "0.5"}
    assert recipe.loosened == ("shared",) and recipe.notes[0].endswith("Moved shared from 1 to 2.")


def test_jax_gets_a_jaxlib_no_newer_than_itself(index, resolve):
    index.publish("jax", "0.4.11", day=5)
    for version in ("0.4.10", "0.4.18"):
        index.publish("jaxlib", version, day=5)
    assert resolve("jax").versions["jaxlib"] == "0.4.10"


def test_dependencies_without_upload_times_are_named(machine, index):
    index.publish("undated", "1", day=None, requires=["deeper>=1"])
    index.publish("deeper", "1", day=None)
    index.publish("toy", "2.0", "N = 1", day=101, requires=["shared", "undated"])
    report = machine.bisect("import toy\nassert not hasattr(toy, 'N')", good="1.0", bad="2.0")
    assert report.bisection.first == "2.0" and "shared==2" in report.sides[1].pins
    assert any("no upload times for deeper, undated" in note for note in report.bisection.notes)


def test_a_gap_that_shows_only_in_the_run_is_repaired(machine, index):
    for name in ("accelerate", "stranger"):
        index.publish(name, "1")
    code = "def fit():\n    try: import {0}\n    except ImportError: raise ImportError('Trainer requires `{0}>=0.2`')"
    index.publish("toy", "2.0", code.format("accelerate"))
    index.publish("toy", "3.0", code.format("stranger"))
    report = machine.bisect("import toy\ntoy.fit()", good="2.0", bad="3.0")
    assert report.bisection.first == "3.0" and [side.repairs for side in report.sides] == [["accelerate"], []]
    assert not any("stranger" in request.path for request in index.requests)


def test_no_build_is_chosen_that_lacks_the_cards_architecture(index, resolve):
    index.publish("torch", "2.11.0", day=100)
    for build in ("cu128", "cu126"):
        index.publish("torch", f"2.11.0+{build}", shelf=build)
    for capability, build in ((7.0, "cu126"), (8.0, "cu128")):
        assert resolve("torch", builds=("cu128", "cu126"), hardware=Hardware(capability, 570)).torch_build == build


def test_the_fallback_build_is_named_and_refused_if_the_driver_cannot_run_it(index, resolve):
    index.publish("nvidia-cuda-runtime", "13.0.1")
    index.publish("torch", "2.11.0", day=100, requires=["nvidia-cuda-runtime"])
    with pytest.raises(UntestableError, match=r"CUDA 13\.0, which needs driver 580 or later; this machine has 570"):
        resolve("torch", builds=("cu128",), hardware=Hardware(8.0, 570))
    assert "the package index's is used" in resolve("torch", builds=("cu128",), hardware=Hardware(8.0, 580)).notes[0]


def test_all_that_pytorchs_index_serves_is_exempt_from_the_cut_off_and_keeps_its_version(index, resolve, monkeypatch):
    index.publish("torch", "2.0", day=100, requires=["triton"])
    index.publish("triton", "1", day=100)
    index.publish("torch", "2.0+cpu", requires=["triton"], shelf="cpu", day=None)
    index.publish("triton", "1+cpu", shelf="cpu", day=None)
    index.publish("triton", "2+cpu", shelf="cpu", day=None)
    # As `--torch-backend` does, but to this index.
    monkeypatch.setattr(torch_builds, "uv_options", lambda _, build, __: [f"--index={index.url}/cpu"] if build else [])
    versions = resolve("torch", builds=("cpu",)).versions
    assert (versions["torch"], versions["triton"], versions["shared"]) == ("2.0+cpu", "1+cpu", "2")

"""What goes when the cache is full, and that its sizes are kept and true."""

import json
import os
import random
from pathlib import Path

import pytest

from bisector.index.client import Index
from tests.rig.index import PYTHON
from workers.environments import cache, eviction
from workers.environments.eviction import Item, next_to_go
from workers.environments.installer import Environments
from workers.environments.resolution import Request
from workers.execution import scratch
from workers.execution.task import Task

MB, DAY = 10**6, 86400


def item(name, idle, *wheels, size=MB):
    return Item(Path(name), size, -idle, frozenset(wheels))


def going(*items, busy=()):
    group, freed = next_to_go(items, {"torch1": 1500 * MB, "torch2": 1500 * MB, "small": MB}, 0, busy)
    return sorted(each.path.name for each in group), freed // MB


def test_all_that_hold_an_idle_torch_go_before_an_older_one_that_frees_little():
    items = item("a", 3 * DAY, "torch1"), item("b", 2 * DAY, "torch1"), item("c", 9 * DAY, "torch2")
    assert going(*items, item("d", 60, "torch2")) == (["a", "b"], 1502)


def test_a_torch_in_recent_use_outlives_what_is_small_and_old():
    assert going(item("a", 60, "torch1"), item("b", DAY, "small")) == (["b"], 2)


def test_a_wheel_is_not_counted_as_freed_while_one_in_use_holds_it():
    a, b = item("a", DAY, "torch1"), item("b", DAY, "torch1")
    assert going(a, b, busy=[b]) == (["a"], 1)
    assert going(b, busy=[b]) == ([], 0)


@pytest.fixture
def filled(machine, own_index, tmp_path):
    """Six environments, used in order, of which each two share a wheel of 1 MB."""
    machine.values |= {"home": tmp_path / "home", "index_url": own_index.simple}
    for number in range(3):
        own_index.publish("big", f"{number}.0", files={"big/data": random.Random(number).randbytes(MB)})
    for number in range(6):
        own_index.publish("toy", f"{number}.0", requires=[f"big=={number // 2}.0"])
    environments = Environments(machine.settings, Index(machine.settings))

    def build(number):
        return environments.recipe(Request("toy", f"{number}.0", (), PYTHON, None), ["toy"], Task())

    for number in range(6):
        build(number)
    for age, entry in enumerate(reversed(cache.entries(machine.settings)), start=1):
        os.utime(entry.path / cache.MARKER, (entry.used - age * DAY,) * 2)
    return environments, build


@pytest.mark.parametrize("markers", ["today's", "of the first release"])
def test_one_pass_frees_just_enough_and_measures_nothing_again(machine, filled, monkeypatch, markers):
    settings, (environments, build) = machine.settings, filled
    for path in settings.home.glob(f"environments/*/{cache.MARKER}") if markers != "today's" else ():
        used = path.stat().st_mtime
        path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "wheels"}))
        os.utime(path, (used, used))
    before = cache.usage(settings)
    with monkeypatch.context() as patched:
        patched.setattr(cache, "sizes_of", None)
        assert eviction.prune(settings, Task(), before - MB) == 2
    assert [entry.marker.label for entry in cache.entries(settings)] == [f"toy=={n}.0" for n in (2, 3, 4, 5)]
    assert before - 2 * MB < cache.usage(settings) <= before - MB
    assert not list(settings.home.glob("uv/archive-*/*/big-0.0.dist-info"))
    with environments.use(build(0), "toy==0.0", Task()) as venv:
        assert (venv.site_packages / "big/data").stat().st_size == MB


def test_the_kept_sizes_are_those_on_disk_also_after_the_ledger_is_damaged(machine, filled):
    settings = machine.settings
    folders = settings.folder("environments"), settings.folder("bytecode"), *settings.home.glob("uv/archive-*")
    on_disk = {status.st_ino: status.st_blocks * 512 for folder in folders for _, status in scratch.walk(folder)}
    assert cache.usage(settings) == pytest.approx(sum(on_disk.values()), rel=0.05)
    (settings.folder("recipes") / "sizes.json").write_text("{")
    assert cache.usage(settings) == pytest.approx(sum(on_disk.values()), rel=0.05)


def test_wheels_stay_while_another_build_installs_and_go_with_the_next_pass(machine, filled):
    machine.values["cache_gb"] = (cache.usage(machine.settings) - 1) / 1e9
    settings, task = machine.settings, Task()
    with pytest.MonkeyPatch.context() as patched, task.lock(cache.install_lock(settings), shared=True):
        patched.setattr(eviction, "_MOST_LEFT", 1)
        assert eviction.prune(settings, task) == 2
        assert list(settings.home.glob("uv/archive-*/*/big-0.0.dist-info"))
    assert eviction.prune(settings, task, cache.usage(settings) - 1) == 0
    assert not list(settings.home.glob("uv/archive-*/*/big-0.0.dist-info"))


@pytest.mark.parametrize("foreign", ["wheels-v99", "archive-v99"])
def test_a_cache_in_an_unknown_layout_is_left_alone_and_named(machine, filled, foreign):
    folder = machine.settings.folder("uv")
    assert cache.unknown_layout(machine.settings) is None
    (folder / foreign / "entry").mkdir(parents=True)
    before = set(folder.rglob("*"))
    pruned = machine.cli("cache", "prune", "--keep", "0")
    assert not cache.entries(machine.settings) and set(folder.rglob("*")) == before
    assert foreign in pruned.stderr

"""What is spared or overlapped in making an environment changes nothing in it."""

import os
import subprocess
import sys
import threading
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from time import sleep
from types import SimpleNamespace

import pytest

from bisector.trial import Trial
from tests.conftest import CRASH
from tests.rig.fleet import processes_under
from tests.rig.index import PYTHON, sdist, wheel
from tests.rig.loopback import until
from workers import early_downloads
from workers.environments import cache, installer, sdists
from workers.execution.processes import run_trusted
from workers.execution.task import StoppedError, Task
from workers.execution.venv import PROBE
from workers.prefetch import Prefetcher

FIVE = {"good": "1.0", "bad": "5.0"}
LARGE = "".join(f"def function{number}(): return {number}\n" for number in range(500))


@pytest.fixture
def index(own_index):
    return own_index


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def checked(monkeypatch):
    """The releases of toy whose imports were checked."""
    versions, check = [], installer.Environments._check_imports

    def counted(self, venv, recipe, *rest):
        versions.append(recipe.versions["toy"])
        return check(self, venv, recipe, *rest)

    monkeypatch.setattr(installer.Environments, "_check_imports", counted)
    return versions


def publish(index, code=lambda number: "", first_bad=4):
    for number in range(1, 6):
        index.publish("toy", f"{number}.0", f"{code(number)}\nN = {9 if number >= first_bad else 0}")


def test_a_trial_that_loads_every_import_takes_the_place_of_the_check(machine, index, checked):
    publish(index)
    assert machine.bisect(CRASH, **FIVE, audit=None).bisection.first == "4.0"
    assert "1.0" in checked and set(checked) <= {"1.0", "5.0"}
    compiles = len(index.requests)
    assert machine.bisect(CRASH + "# again", good="3.0", bad="4.0").bisection.first == "4.0"
    assert set(checked) <= {"1.0", "5.0"} and not any("/files/" in one.path for one in index.requests[compiles:])


def test_an_import_that_the_script_guards_is_still_repaired(machine, index):
    index.publish("six", "1")
    publish(index, lambda number: "import six" if number in (2, 3) else "")
    repro = "try:\n    import toy\nexcept ImportError:\n    toy = None\nassert toy and toy.N < 7"
    report = machine.bisect(repro, **FIVE, audit=None)
    assert report.bisection.first == "4.0" and [side.repairs for side in report.sides] == [["six"], []]
    assert [release.status for release in report.releases] == ["good"] * 3 + ["bad"] * 2


def test_a_script_that_reads_the_clock_gets_every_check(machine, index, checked):
    publish(index)
    assert machine.bisect(f"import time\ntime.time()\n{CRASH}", **FIVE, audit=None).bisection.first == "4.0"
    assert len(set(checked)) == 5


def test_each_trial_finds_bytecode_for_what_the_last_one_loaded(machine, index):
    for number in range(1, 6):
        index.publish("toy", f"{number}.0", f"{LARGE}N = {number + 3}", files={"toy/late.py": f"{LARGE}# {number}"})
    repro = """import os, toy
late = __import__("toy.late").late
print(f"ready={all(os.path.exists(module.__cached__) for module in (toy, late)):d}")
assert toy.N < 7
"""
    report = machine.bisect(repro, **FIVE)
    ready = [(trial.release, trial.metrics["ready"]) for trial in machine.local.trials(report.bisection.id)]
    assert ready[0] == ("1.0", 0) and all(value for release, value in ready[1:] if release != "5.0")


def test_a_file_that_two_releases_share_is_compiled_once_and_python_takes_both_copies(tmp_path):
    sources = {tmp_path / "old/lib.py": "N = 1", tmp_path / "new/lib.py": "N = 1", tmp_path / "other/lib.py": "N = 2"}
    for time, (source, code) in enumerate(sources.items(), 1000):
        (source.parent / "__pycache__").mkdir(parents=True)
        source.write_text(code)
        os.utime(source, (time, time))
    (listing := tmp_path / "files").write_text("\n".join(f"{one}\t{cache_from_source(one)}" for one in sources))
    subprocess.run([sys.executable, PROBE / "compile_bytecode.py", listing, tmp_path / "store"], check=True)
    assert len(list((tmp_path / "store").iterdir())) == 2
    for time, (source, code) in enumerate(sources.items(), 1000):
        # Only the bytecode still has the true value.
        source.write_text("N = 0")
        os.utime(source, (time, time))
        loaded = {}
        exec(compiled := SourceFileLoader("lib", str(source)).get_code("lib"), loaded)
        assert (f"N = {loaded['N']}", compiled.co_filename) == (code, str(source))


def test_a_command_of_a_package_runs_in_its_own_environment(machine, index):
    for number in (1, 2):
        points = {f"toy-{number}.0.dist-info/entry_points.txt": "[console_scripts]\ntoy = toy:main\n"}
        index.publish("toy", f"{number}.0", f"def main(): assert {number} == 1", files=points)
    repro = "import subprocess, toy\nsubprocess.run('toy', check=True)"
    assert machine.bisect(repro, good="1.0", bad="2.0").bisection.first == "2.0"
    folders = sorted(machine.settings.folder("environments").iterdir())
    assert folders == sorted(entry.path for entry in cache.entries(machine.settings))


def publish_an_sdist(index):
    name, content = wheel("built", "1", {"built/__init__.py": ""}, requires=["beneath"])
    backend = f"def build_wheel(folder, *_, **__):\n    open(folder + '/{name}', 'wb').write({content!r})"
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    index.add("built", sdist("built", "1", {"pyproject.toml": project, "backend.py": backend}))
    index.publish("beneath", "1")


def test_no_sdist_is_built_for_a_python_that_the_other_end_rules_out(machine, index):
    publish_an_sdist(index)
    # On this day the next Python is out, and is tried first.
    index.publish("toy", "1.0", "N = 0", day=400, requires=["built"])
    index.publish("toy", "2.0", "N = 9", day=401, tag=f"cp{PYTHON.replace('.', '')}-none-any")
    report = machine.bisect(CRASH, good="1.0", bad="2.0")
    assert report.bisection.first == "2.0" and "built==1" in report.sides[0].pins
    assert [path.parent.name for path in machine.settings.folder("wheels").glob("*/built")] == [PYTHON]
    assert sum(one.path.endswith(".tar.gz") for one in index.requests) == 1


def test_the_middle_release_is_fetched_while_the_ends_run_and_is_run_first(machine, index, tmp_path):
    publish(index)
    (tmp_path / "gate").mkdir()
    (gate := tmp_path / "gate/open").touch()
    os.utime(gate, (0, 0))

    def open_the_gate():
        try:
            fetched.append(until(lambda: any("toy-3.0" in one.path for one in index.requests), 60))
        finally:
            gate.touch()

    fetched = []
    threading.Thread(target=open_the_gate).start()
    repro = f"import os, time\nwhile not os.path.getmtime('gate/open'): time.sleep(0.05)\n{CRASH}"
    report = machine.bisect(repro, **FIVE, data=[f"gate={gate.parent}"])
    assert fetched and report.bisection.first == "4.0"
    assert next(one.release for one in machine.local.trials(report.bisection.id) if one.purpose == "search") == "3.0"


def test_the_ends_are_fetched_while_an_sdist_builds_and_still_get_its_wheel(machine, index, monkeypatch):
    index.serves_metadata = True
    publish_an_sdist(index)
    for version, number in (("1.0", 0), ("2.0", 9)):
        index.publish("toy", version, f"import built, beneath\nN = {number}", requires=["built"])
    build = sdists.build

    def once_both_are_fetched(*arguments):
        until(
            lambda: sum(one.path.startswith("/files/toy") and one.path.endswith(".whl") for one in index.requests) > 1
        )
        build(*arguments)

    monkeypatch.setattr(sdists, "build", once_both_are_fetched)
    monkeypatch.setattr(early_downloads, "_SLOW_SETUP_SECONDS", 0)
    report = machine.bisect(CRASH, good="1.0", bad="2.0")
    assert report.bisection.first == "2.0" and "the bug" in report.bisection.message
    assert [side.pins for side in report.sides] == [["beneath==1", "built==1", f"toy=={v}"] for v in ("1.0", "2.0")]


def test_stopping_waits_for_a_build_that_was_dropped_as_needless():
    ended = []

    def slow_to_stop(task):
        task.stop.wait()
        sleep(0.2)
        ended.append(True)

    spec = SimpleNamespace(measures_cost=False, locks=())
    job = SimpleNamespace(lease=SimpleNamespace(bisection_id="b"), upcoming=(), spec=spec)
    prefetcher = Prefetcher(None)
    build = prefetcher.start(job, "2.0", slow_to_stop, None)
    with prefetcher.beside(job, Trial("4.0", purpose="search"), Task(), quietly=False):
        assert build.stop.is_set()
    prefetcher.stop()
    assert ended


def test_a_tool_gives_its_exit_code_and_output():
    assert run_trusted(["/bin/sh", "-c", "cat; echo out; echo err >&2; exit 7"], Task(), {}) == (7, "out\n", "err\n")


def test_a_tool_that_is_stopped_takes_its_children_along(tmp_path):
    (script := tmp_path / "tool").write_text('[ "$1" ] || sh "$0" child &\n[ "$1" ] && echo started\nsleep 600')
    task = Task()
    with pytest.raises(StoppedError):
        run_trusted(["/bin/sh", str(script)], task, {}, lambda *_: task.stop.set())
    until(lambda: not processes_under(tmp_path))

"""With the network, trials save downloads, and no release's files or ports decide another's result."""

import socket

import pytest

from tests.conftest import CRASH
from tests.rig.loopback import Loopback, free_port
from workers.execution import ports, supervisor

DOWNLOAD = """import os, toy, urllib.request
if not os.path.exists("data/set"):
    os.makedirs("data", exist_ok=True)
    urllib.request.urlretrieve("{}/set", "data/set")
"""


def test_a_download_is_refused_with_advice_or_fetched_once_for_each_end(machine):
    with Loopback() as host:
        repro = DOWNLOAD.format(host.url) + CRASH
        assert "--network" in machine.bisect(repro).bisection.message and not host.requests
        assert machine.bisect(repro, network=True).bisection.first == "1.2.1"
        assert len(host.requests) == 2


@pytest.mark.parametrize("folder", ["'data'", "Path.home() / '.cache/toy'", "os.environ['BISECTOR_DOWNLOADS']"])
def test_what_one_release_computed_does_not_reach_another(machine, folder):
    # The marker is the same in every release, and is no use without the file that differs.
    repro = f"""import os, toy
from pathlib import Path
folder = Path({folder})
if not (folder / "done").exists():
    (folder / "processed").mkdir(parents=True, exist_ok=True)
    (folder / "processed/train").write_text("0.4" if toy.N >= 7 else "0.2")
    (folder / "done").touch()
print("loss=", (folder / "processed/train").read_text())
"""
    assert machine.bisect(repro, network=True, good="1.1.2", bad="1.3.0").bisection.first == "1.2.1"


def test_a_cache_that_differs_does_not_keep_another_from_being_shared(machine):
    with Loopback() as host:
        features = "folder = os.path.expanduser('~/.cache/toy')\nos.makedirs(folder, exist_ok=True)\n"
        features += "open(folder + '/features', 'w').write(str(toy.N))\n"
        assert machine.bisect(DOWNLOAD.format(host.url) + features + CRASH, network=True).bisection.first == "1.2.1"
        assert len(host.requests) == 2


def test_half_a_download_is_not_kept(machine):
    repro = """import os, toy
assert not os.path.exists(os.path.expanduser("~/half")), "left over"
if toy.N >= 7:
    open(os.path.expanduser("~/half"), "w")
    raise ConnectionError("broke off")
"""
    report = machine.bisect(repro, network=True, good="1.2.0", bad="1.2.1")
    failures = [run.failure.kind for run in machine.observations(report) if run.failure]
    assert len(failures) > 1 and set(failures) == {"ConnectionError"}


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"])
def test_trials_that_run_at_once_do_not_take_each_others_port(machine, level):
    if level == "landlock" and not supervisor.landlock_version():
        pytest.skip("this kernel has no Landlock")
    machine.values["sandbox"] = level
    repro = f"import socket, time\nserver = socket.create_server(('127.0.0.1', {free_port()}))\ntime.sleep(0.3)\n"
    report = machine.bisect(repro + CRASH, jobs=3, network=level == "bubblewrap", good="1.1.2", bad="1.2.2")
    assert report.bisection.first == "1.2.1"
    assert {run.failure.kind for run in machine.observations(report) if run.failure} == {"AssertionError"}


def test_a_port_that_another_program_holds_is_not_a_releases_failure(machine, monkeypatch):
    monkeypatch.setattr(ports, "CLOSING_SECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as other:
        repro = f"import socket, toy\nif toy.N >= 7: socket.create_server({other.getsockname()})\n"
        result = machine.bisect(repro, network=True, good="1.2.0", bad="1.2.1").bisection
    assert result.first is None and result.outcome != "no_difference"
    assert "shares this machine's ports" in result.message

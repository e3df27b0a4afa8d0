"""Runs are compared only while the data, the commits and Bisector's own reading of them hold still."""

import json
import os
import signal

import pytest

from bisector.trial import RUN_GENERATION
from tests.conftest import CRASH
from tests.rig.fleet import Fleet
from tests.rig.loopback import until
from tests.rig.repositories import History
from workers.execution import data, fingerprints

# With either base, 1.2.1 is the first bad release. Mixed, the higher base makes good releases look bad.
LEVEL = "import toy\nprint('loss=', float(open('base.txt').read()) + 0.2 * (toy.N >= 7))\n"
QUESTION = ["--package", "toy", "--good", "1.0.0", "--bad", "1.3.2", "--no-explain", "--audit", "0", "--json"]


def rewrite_keeping_size_and_time(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def interrupted(machine, arguments, after_runs):
    process = machine.start("run", *arguments, "--jobs", "1")
    bisection = next(line for line in process.stderr if line.startswith("Bisection ")).split()[1].rstrip(":")
    until(lambda: json.loads(machine.cli("show", bisection, "--json").stdout)["runs"] >= after_runs)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130
    return bisection


def test_a_resumed_bisection_starts_over_if_its_data_changed(machine, tmp_path):
    base = tmp_path / "base.txt"
    base.write_text("0.2")
    # The search hangs on the first data, so the interruption comes after the ends.
    hang = "import time, toy\nif 0 < toy.N < 11 and open('base.txt').read() == '0.2': time.sleep(600)\n"
    (tmp_path / "repro.py").write_text(hang + LEVEL)
    arguments = ["repro.py", *QUESTION, "--data", "base.txt"]
    bisection = interrupted(machine, arguments, after_runs=2)
    rewrite_keeping_size_and_time(base, "0.4")
    result = json.loads(machine.cli("run", *arguments).stdout)
    assert (result["id"], result["first"]) == (bisection, "1.2.1")
    assert any("The data changed (most recently 'base.txt')" in note for note in result["notes"])


@pytest.mark.parametrize("is_read", [True, False], ids=["small", "too large to read"])
def test_trials_are_reused_only_on_the_same_data(machine, tmp_path, monkeypatch, is_read):
    monkeypatch.setattr(data, "MOST_READ_BYTES", 100 if is_read else 0)
    base = tmp_path / "base.txt"
    base.write_text("0.2")

    def reused():
        return machine.bisect(LEVEL, data=[f"base.txt={base}"], max_runs=2).bisection.reused

    assert (reused(), reused()) == (0, 2)
    rewrite_keeping_size_and_time(base, "0.4")
    assert reused() == 0
    base.touch()
    assert reused() == (2 if is_read else 0)


@pytest.mark.parametrize("is_read", [True, False], ids=["small", "too large to read"])
def test_data_that_keeps_changing_gives_no_answer(machine, tmp_path, monkeypatch, is_read):
    monkeypatch.setattr(data, "MOST_READ_BYTES", 100 if is_read else 0)
    machine.values["sandbox"] = "none"
    (tmp_path / "set").mkdir()
    (tmp_path / "set/log").write_text("00000000")
    repro = "import os\nopen('set/log', 'w').write(os.urandom(4).hex())\n" + CRASH
    result = machine.bisect(repro, data=[f"set={tmp_path / 'set'}"]).bisection
    assert (result.outcome, result.fault, result.runs) == ("error", "input", 0)
    assert "'set/log'" in result.message and "nothing writes to" in result.message


def test_copies_have_the_same_fingerprint_and_other_layouts_do_not(tmp_path):
    def fingerprint(folder, files):
        for name, text in files.items():
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_text(text)
        os.mkfifo(tmp_path / folder / "pipe")
        return fingerprints.of_contents(fingerprints.listing({"set": tmp_path / folder}))

    original = fingerprint("one", {"cats/1": "a", "dogs/1": "b"})
    assert fingerprint("two", {"dogs/1": "b", "cats/1": "a"}) == original
    assert fingerprint("three", {"cats/1": "b", "dogs/1": "a"}) != original


def test_runs_of_another_version_of_bisector_are_not_mixed_in(machine, monkeypatch):
    class Upgrading(int):
        """The generation of a worker that is upgraded after it has run the ends."""

        checks = 0

        def __ne__(self, other):
            self.checks += 1
            return self.checks == 5

    monkeypatch.setattr("workers.executor.RUN_GENERATION", Upgrading(RUN_GENERATION))
    report = machine.bisect(CRASH)
    assert report.bisection.first == "1.2.1"
    assert any("Another version of Bisector" in note for note in report.bisection.notes)


def branch_with_a_regression(index, tmp_path, name):
    lib = History(tmp_path / "host/acme", index, name)
    lib.release("1.0")
    lib.chores()
    culprit = lib.change("Double the rate", rate=2)
    lib.chores()
    return lib, culprit


def test_a_resumed_bisection_keeps_its_commits_and_a_new_one_reads_the_branch(machine, index, tmp_path):
    lib, culprit = branch_with_a_regression(index, tmp_path, "moving")
    (tmp_path / "repro.py").write_text("import moving, time\ntime.sleep(0.3)\nassert moving.rate() == 1\n")
    arguments = ["repro.py", "--package", "moving", "--good", "1.0", "--bad", "git:main", "--no-explain", "--json"]
    arguments += ["--repository", str(lib.path)]
    bisection = interrupted(machine, arguments, after_runs=1)
    lib.change("Mend the rate", rate=1)
    resumed = machine.cli("run", *arguments)
    result = json.loads(resumed.stdout)
    assert (result["id"], result["first"]) == (bisection, f"git:{culprit[:12]}")
    assert "keep the commits that they had" in resumed.stderr
    assert json.loads(machine.cli("run", *arguments).stdout)["outcome"] == "no_difference"


def test_a_rerun_reads_the_branch_anew(index, tmp_path):
    lib, culprit = branch_with_a_regression(index, tmp_path, "rerun")
    with Fleet(tmp_path, index_url=index.simple, git_host_url=tmp_path / "host") as fleet:
        fleet.serve()
        question = {"package": "rerun", "good": "1.0", "bad": "git:main", "repository": "acme/rerun"}
        first = fleet.finished(fleet.submit("import rerun\nassert rerun.rate() == 1\n", **question))
        assert first["first"] == f"git:{culprit[:12]}"
        mended = lib.change("Mend the rate", rate=1)
        again = fleet.http.post(f"/api/v1/bisections/{first['id']}/rerun", json={}).raise_for_status().json()
        again = fleet.finished(again["id"])
    assert (again["bad"], again["outcome"]) == (f"git:{mended[:12]}", "no_difference")

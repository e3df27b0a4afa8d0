"""A full disk is the machine's fault. Each test's home is a small file system of its own."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.conftest import CRASH
from tests.rig.fleet import COMMAND, variables
from tests.rig.loopback import until
from workers.execution import disk, processes

QUESTION = ["--package", "toy", "--good", "1.2.0", "--bad", "1.2.2", "--no-explain", "--audit", "0", "--jobs", "1"]
SAVE = "with open('checkpoint', 'wb', buffering=0) as file:\n    for _ in range(40): file.write(bytes(10**6))\n"
INDENTED_SAVE = "".join(f"    {line}\n" for line in SAVE.splitlines())


class SmallDisk:
    def __init__(self, folder, index):
        self.folder, self.home, self.index = folder, folder / "home", index
        self.home.mkdir()
        mount = f"mount -t tmpfs -o size=16m none {self.home} && touch {folder}/mounted && exec sleep 600"
        self.holder = subprocess.Popen(["unshare", "-rm", "sh", "-c", mount])
        until((folder / "mounted").exists)
        self._inside = ["nsenter", "-t", str(self.holder.pid), "-U", "-m", "--preserve-credentials"]

    def resize(self, size):
        subprocess.run(
            [*self._inside, "mount", "-t", "tmpfs", "-o", f"remount,size={size}", "none", self.home], check=True
        )

    def start(self, repro):
        (self.folder / "repro.py").write_text(repro)
        command = [*self._inside, *COMMAND, "run", self.folder / "repro.py", *QUESTION, "--json"]
        environment = variables(home=self.home, index_url=self.index.simple)
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, repro):
        process = self.start(repro)
        out, err = process.communicate(timeout=120)
        return process.returncode, json.loads(out or "{}"), err


@pytest.fixture
def small(tmp_path, index):
    small = SmallDisk(tmp_path, index)
    yield small
    small.holder.kill()
    small.holder.wait()


@pytest.mark.parametrize(
    "saving",
    [
        SAVE,
        f"try:\n{INDENTED_SAVE}except OSError:\n    raise RuntimeError('unexpected pos 64 vs 0') from None\n",
        f"try:\n{INDENTED_SAVE}except OSError:\n    pass\n",
        f"import os\ntry:\n{INDENTED_SAVE}finally:\n    os.remove('checkpoint')\n",
    ],
    ids=["plain", "in other words", "caught", "cleaned up"],
)
def test_a_trial_that_fills_the_disk_is_not_held_against_its_release(small, saving):
    code, _, err = small.run(saving + CRASH)
    assert code == 3 and f"No space left on the disk at {small.home}" in err
    small.resize("100m")
    code, result, _ = small.run(saving + CRASH)
    assert (code, result["first"], result["reused"]) == (0, "1.2.1", 0)


def test_a_database_that_cannot_be_written_ends_the_command_and_it_resumes(small):
    repro = "import time\ntime.sleep(0.5)\n" + CRASH
    process = small.start(repro)
    next(line for line in process.stderr if line.startswith("1.2.0: ") or "Comparing" in line)
    filler = Path(f"/proc/{small.holder.pid}/root{small.home}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(17 * 2**20))
    _, err = process.communicate(timeout=120)
    assert process.returncode == 3 and "disk" in err and "Traceback" not in err
    filler.unlink()
    assert small.run(repro)[1]["first"] == "1.2.1"


def test_a_release_that_only_says_so_is_still_named(machine):
    repro = "import toy\nif toy.N >= 7: raise OSError(28, 'No space left on device')\n"
    assert machine.bisect(repro, good="1.2.0", bad="1.2.2").bisection.first == "1.2.1"


def test_a_cap_that_comes_from_the_free_space_is_not_a_releases_failure(machine, monkeypatch):
    monkeypatch.setattr(processes, "_ALWAYS_ALLOWED_BYTES", 10**6)
    monkeypatch.setattr(disk, "free_bytes", lambda folder: 20 * 10**6)
    result = machine.bisect(f"import time, toy\nif toy.N >= 7:\n{INDENTED_SAVE}    time.sleep(600)\n").bisection
    assert (result.outcome, result.fault) == ("error", "machine") and "too little space" in result.message

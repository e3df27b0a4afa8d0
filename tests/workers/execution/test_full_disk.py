"""A full disk is the machine's fault. Each test's home is a small file system of its own."""

import json
import shlex
import subprocess
from subprocess import PIPE

import pytest

from tests.conftest import CRASH
from tests.rig.fleet import COMMAND, variables
from tests.rig.loopback import until
from workers.execution import disk, processes

QUESTION = ["--package", "toy", "--good", "1.2.0", "--bad", "1.2.2", "--no-explain", "--audit", "0", "--jobs", "1"]
SAVE = "with open('checkpoint', 'wb', buffering=0) as file:\n    for _ in range(40): file.write(bytes(10**6))\n"
INDENTED_SAVE = "".join(f"    {line}\n" for line in SAVE.splitlines())


class SmallDisk:
    """A shell that sees a file system of 100 MB at `home`."""

    def __init__(self, folder, shell):
        self.folder, self.home, self._shell = folder, folder / "home", shell

    def _do(self, line):
        print(f"{line}\necho $?", file=self._shell.stdin, flush=True)
        return int(self._shell.stdout.readline())

    def fill(self, megabytes):
        self._do(f"head -c {megabytes}M /dev/zero >home/filler 2>/dev/null")

    def start(self, repro):
        (self.folder / "repro.py").write_text(repro)
        (self.folder / "err").write_text("")
        self._do(f"{shlex.join(map(str, [*COMMAND, 'run', 'repro.py', *QUESTION]))} --json </dev/null >out 2>err &")

    def said(self):
        return (self.folder / "err").read_text()

    def wait(self):
        return self._do("wait $!"), json.loads((self.folder / "out").read_text() or "{}")

    def run(self, repro):
        self.start(repro)
        return self.wait()


@pytest.fixture
def small(tmp_path, index):
    (home := tmp_path / "home").mkdir()
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", str(100 * 2**20), "--tmpfs", home, "sh"]
    environment = variables(home=home, index_url=index.simple)
    with subprocess.Popen(mount, cwd=tmp_path, env=environment, stdin=PIPE, stdout=PIPE, text=True) as shell:
        yield SmallDisk(tmp_path, shell)


@pytest.mark.parametrize(
    "saving",
    [
        SAVE,
        f"try:\n{INDENTED_SAVE}except OSError:\n    raise RuntimeError('unexpected pos 64 vs 0') from None\n",
        f"try:\n{INDENTED_SAVE}except OSError:\n    pass\n",
        f"import os\ntry:\n{INDENTED_SAVE}finally:\n    os.remove('checkpoint')\n",
        "import shutil\nif shutil.disk_usage('.').free < 4e7:\n"
        "    raise OSError('Not enough free space to write 40000000 bytes')\n",
    ],
    ids=["plain", "in other words", "caught", "cleaned up", "refused beforehand, as by numpy"],
)
def test_a_trial_that_fills_the_disk_is_not_held_against_its_release(small, saving):
    small.fill(85)
    assert small.run(saving + CRASH)[0] == 3 and f"No space left on the disk at {small.home}" in small.said()
    small.fill(0)
    code, result = small.run(saving + CRASH)
    assert (code, result["first"], result["reused"]) == (0, "1.2.1", 0)


def test_a_database_that_cannot_be_written_ends_the_command_and_it_resumes(small):
    repro = "import time\ntime.sleep(0.5)\n" + CRASH
    small.start(repro)
    until(lambda: "Bisection " in small.said())
    small.fill(100)
    assert small.wait()[0] == 3 and "disk" in small.said() and "Traceback" not in small.said()
    small.fill(0)
    assert small.run(repro)[1]["first"] == "1.2.1"


def test_a_release_that_only_says_so_is_still_named(machine):
    repro = "import toy\nif toy.N >= 7: raise OSError(28, 'No space left on device')\n"
    assert machine.bisect(repro, good="1.2.0", bad="1.2.2").bisection.first == "1.2.1"


def test_a_cap_that_comes_from_the_free_space_is_not_a_releases_failure(machine, monkeypatch):
    monkeypatch.setattr(processes, "_ALWAYS_ALLOWED_BYTES", 10**6)
    monkeypatch.setattr(disk, "free_bytes", lambda folder: 20 * 10**6)
    result = machine.bisect(f"import time, toy\nif toy.N >= 7:\n{INDENTED_SAVE}    time.sleep(600)\n").bisection
    assert (result.outcome, result.fault) == ("error", "machine") and "too little space" in result.message

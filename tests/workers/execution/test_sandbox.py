"""What a repro can and cannot do, at each level of confinement."""

import os
import shutil
import socket
import uuid
from pathlib import Path

import psutil
import pytest

from tests.conftest import CRASH
from tests.rig.fleet import processes_under
from tests.rig.index import PYTHON
from tests.rig.loopback import until
from workers.environments import cache, interpreters
from workers.execution import remedies, supervisor
from workers.execution.capture import LOG_BYTES
from workers.execution.shared_memory import HostSharedMemory


@pytest.fixture(params=["bubblewrap", "landlock", "none"])
def level(request, machine):
    if request.param == "landlock" and not supervisor.landlock_version():
        pytest.skip("this kernel has no Landlock")
    machine.values["sandbox"] = request.param
    return request.param


def test_the_level_is_recorded_and_variables_stay_out(machine, level, monkeypatch, capsys):
    monkeypatch.setenv("CLOUD_SECRET", "hunter2")
    # Backwards, since a log masks the value itself.
    repro = "import os; print(dict(os.environ), os.environ['GIVEN'][::-1])"
    trial, log = machine.once(repro, env={"GIVEN": "a b; $(c)"})
    assert trial.sandbox == level and "hunter2" not in log and ")c($ ;b a" in log and "a b; $(c)" not in log
    assert ("Warning" in capsys.readouterr().err) == (level != "bubblewrap")


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"], indirect=True)
def test_host_files_are_hidden_and_data_and_the_environment_are_read_only(machine, level, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows").write_text("1,2")
    repro = f"""import toy
print(open("data/rows").read(), open("scratch", "w").write("fine"))
for path, mode in [({str(tmp_path / "secret")!r}, "r"), ("data/rows", "a"), (toy.__file__, "a")]:
    try:
        open(path, mode)
    except OSError:
        print("refused")
"""
    _, log = machine.once(repro, data=[f"data={tmp_path / 'data'}"])
    assert log == "1,2 4\n" + "refused\n" * 3


def test_the_hosts_sockets_are_out_of_reach_but_loopback_works(machine):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        repro = f"""import socket
print(socket.socket().connect_ex({ours.getsockname()}) != 0)
own = socket.create_server(("127.0.0.1", 0))
print(socket.socket().connect_ex(own.getsockname()))
"""
        assert machine.once(repro)[1] == "True\n0\n"


def test_worker_processes_run(machine, level):
    repro = """import multiprocessing
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
"""
    assert machine.once(repro)[1] == "[1, 2]\n" * 2


@pytest.mark.parametrize(("ending", "timeout"), [("pass", 300), ("time.sleep(600)", 1.5)])
def test_no_process_outlives_its_trial(machine, level, tmp_path, ending, timeout):
    daemon = f"[sys.executable, '-c', 'import time; time.sleep(600)', '{tmp_path}']"
    trial, _ = machine.once(
        f"import subprocess, sys, time\nsubprocess.Popen({daemon}, start_new_session=True)\n{ending}", timeout=timeout
    )
    assert trial.status == ("passed" if ending == "pass" else "failed")
    assert until(lambda: not processes_under(tmp_path), 10)


def test_the_memory_cap_ends_a_trial(machine):
    trial, _ = machine.once("import time\nkept = b'x' * 300_000_000\ntime.sleep(600)", memory=0.1)
    assert trial.failure.startswith("memory cap")


def test_a_log_keeps_its_head_and_tail(machine):
    _, log = machine.once("print('first')\nfor _ in range(30000): print('x' * 99)\nprint('last')")
    assert log.startswith("first") and log.endswith("last\n") and "left out" in log and len(log) <= LOG_BYTES


def test_a_link_left_by_a_repro_is_not_followed(machine, tmp_path):
    (tmp_path / "secret.png").write_bytes(b"\x89PNG secret")
    trial, _ = machine.once(
        f"import os\nos.symlink('{tmp_path}/secret.png', 'a.png')\nopen('b.png', 'w').write('<svg/>')"
    )
    assert (trial.status, trial.figures) == ("passed", [])


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_the_memory_cap_counts_files_that_are_held_in_memory(machine, folder):
    repro = f"""import time
with open("{folder}/kept", "wb") as file:
    for _ in range(150):
        file.write(bytes(10**6))
time.sleep(600)
"""
    assert machine.once(repro, memory=0.1, timeout=60)[0].failure.startswith("memory cap")


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"], indirect=True)
@pytest.mark.parametrize(
    "make",
    ["os.open(f'/dev/shm/{name}-{n}', os.O_CREAT | os.O_RDWR)", "os.memfd_create(name)"],
    ids=["named", "nameless"],
)
def test_files_that_were_mapped_from_memory_count_and_are_removed(machine, level, make):
    name = f"test-{uuid.uuid4().hex}"
    repro = f"""import mmap, os, time
name = {name!r}
for n in range(30):
    os.ftruncate(descriptor := {make}, 5 * 10**6)
    with mmap.mmap(descriptor, 0) as mapped:
        mapped.write(bytes(5 * 10**6))
    if os.fstat(descriptor).st_nlink:
        os.close(descriptor)
time.sleep(600)
"""
    assert machine.once(repro, memory=0.1, timeout=60)[0].failure.startswith("memory cap")
    assert not list(Path("/dev/shm").glob(f"{name}*"))


def test_other_shared_memory_does_not_hide_files_in_memory(machine):
    repro = """import mmap, time
with open("/dev/shm/kept", "wb") as file:
    for _ in range(80): file.write(bytes(10**6))
shared = mmap.mmap(-1, 80 * 10**6)
for _ in range(80): shared.write(bytes(10**6))
time.sleep(600)
"""
    assert machine.once(repro, memory=0.14, timeout=60)[0].failure.startswith("memory cap")


def test_only_a_trials_own_new_files_in_shared_memory_are_removed():
    old, foreign, own = (Path(f"/dev/shm/test-{uuid.uuid4().hex}") for _ in range(3))
    old.touch()
    try:
        shm = HostSharedMemory()
        foreign.touch()
        with own.open("w"), old.open():
            shm.look_at([psutil.Process()])
        shm.remove()
        assert (old.exists(), foreign.exists(), own.exists()) == (True, True, False)
    finally:
        for path in (old, foreign, own):
            path.unlink(missing_ok=True)


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"], indirect=True)
def test_a_mapped_file_is_counted_once(machine, level):
    repro = """import time
from multiprocessing import shared_memory
shared = shared_memory.SharedMemory(create=True, size=10**8)
for start in range(0, 10**8, 4096):
    shared.buf[start] = 1
time.sleep(0.6)
"""
    assert machine.once(repro, memory=0.17)[0].status == "passed"


def test_scratch_space_has_a_cap(machine):
    machine.values["scratch_gb"] = 0.005
    trial, _ = machine.once("import time\nopen('big', 'wb').write(b'x' * 10**7)\ntime.sleep(600)", timeout=60)
    assert trial.failure.startswith("disk cap") and "BISECTOR_SCRATCH_GB" in trial.failure


def test_deep_folders_are_measured_and_removed(machine, monkeypatch):
    abandoned = machine.settings.folder("scratch/abandoned")
    with monkeypatch.context() as inside:
        inside.chdir(abandoned)
        for _ in range(2200):
            os.mkdir("d")
            os.chdir("d")
    assert cache.size_of(abandoned) >= 1100 * abandoned.stat().st_blocks * 512
    assert machine.once("import toy")[0].status == "passed" and not abandoned.exists()


def test_a_library_that_wants_an_executable_stack_can_be_loaded(machine):
    assert machine.once("import os; print(os.environ['GLIBC_TUNABLES'])")[1] == "glibc.rtld.execstack=2\n"


@pytest.mark.parametrize("level", ["bubblewrap", "landlock"], indirect=True)
def test_another_python_runs_when_laid_out_as_uv_installs_it(machine, level, tmp_path, monkeypatch):
    machine.values["home"] = tmp_path
    others = (
        interpreters.installed(machine.settings, f"3.{minor}") for minor in range(8, 14) if f"3.{minor}" != PYTHON
    )
    other = next(filter(None, others), None)
    if other is None:
        pytest.skip("this machine has one Python")
    version = other.executable.name.removeprefix("python")
    # uv names the folder after the whole version, and points environments at a link named after the minor one.
    folder, link = (
        tmp_path / f"pythons/cpython-{name}-linux-{os.uname().machine}-gnu" for name in (f"{version}.1", version)
    )
    (folder / "bin").mkdir(parents=True)
    shutil.copy(other.executable, folder / "bin")
    # Its libpython, if it has one, stays outside its new prefix.
    library, left_out = f"lib/python{version}", shutil.ignore_patterns("test", "*-packages", "config-*", "__pycache__")
    shutil.copytree(other.prefix / library, folder / library, ignore=left_out)
    link.symlink_to(folder)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    repro = "import mimetypes, os, sys\nmimetypes.init()\nprint(os.readlink(sys.executable))"
    assert machine.once(repro, python=version)[1].startswith(f"{link}/bin/")


def with_bubblewrap(tmp_path, script):
    (tmp_path / "bwrap").write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("bwrap")} "$@"\n')
    (tmp_path / "bwrap").chmod(0o755)
    return {"PATH": f"{tmp_path}:{os.environ['PATH']}"}


def test_no_option_is_newer_than_bubblewrap_0_4(machine, tmp_path):
    known = "--unshare-all|--die-with-parent|--new-session|--cap-drop|--hostname|--json-status-fd|--proc|--dev|--tmpfs"
    known += "|--ro-bind|--ro-bind-try|--bind|--dev-bind-try|--share-net|--remount-ro|--chdir"
    old = with_bubblewrap(tmp_path, f"for word; do case $word in --) break;; {known}) ;; --*) exit 1;; esac; done")
    machine.values["sandbox"] = "bubblewrap"
    question = ["--package", "toy", "--good", "1.2.0", "--bad", "1.2.1", "--no-explain"]
    done = machine.cli("run", "-", *question, stdin=CRASH, env=old)
    assert done.returncode == 0, done.stderr


def test_doctor_runs_a_trial_and_fails_where_only_a_shell_would_start(machine, tmp_path):
    broken = with_bubblewrap(tmp_path, 'case "$*" in *repro.py*) echo "bwrap: no python" >&2; exit 1;; esac')
    done = machine.cli("doctor", env=broken | {"PYENV_ROOT": str(tmp_path)})
    assert done.returncode == 3 and "ok   sandbox" in done.stdout
    assert f"Python {PYTHON}: The sandbox failed: bwrap: no python" in done.stdout


def test_a_blocked_bubblewrap_is_named_with_its_remedy(machine, tmp_path, monkeypatch):
    blocked = with_bubblewrap(tmp_path, "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    done = machine.cli("serve", "--port", "0", env=blocked)
    assert done.returncode == 3 and "installed but fails (bwrap: setting up uid map" in done.stderr
    (tmp_path / "switch").write_text("1\n")
    monkeypatch.setattr(remedies, "_APPARMOR_SWITCH", tmp_path / "switch")
    assert "flags=(unconfined) { userns, }" in remedies.for_bubblewrap("bwrap: setting up uid map: Permission denied")
    assert "/proc:/run/host-proc" in remedies.for_bubblewrap("bwrap: Can't mount proc on /newroot/proc")

import json
import os
import pty
import re
import signal
import subprocess
import sys

import pytest

from tests.conftest import CRASH, TRAINING
from tests.rig.fleet import ROOT, TOKEN, Fleet, processes_under, variables
from tests.rig.loopback import free_port, until

RANGE = ["--package", "toy", "--good", "1.0.0", "--bad", "1.3.2", "--audit", "0", "--no-explain"]


@pytest.fixture(autouse=True)
def repros(tmp_path, machine):
    machine.as_a_process = True
    for name, code in {"crash.py": CRASH, "train.py": TRAINING, "broken.py": "import toy\nif"}.items():
        (tmp_path / name).write_text(code)


def test_run_then_list_show_and_logs(machine, tmp_path):
    done = machine.cli("run", "train.py", *RANGE, env={"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")})
    assert done.returncode == 0 and "\x1b" not in done.stdout + done.stderr
    assert done.stdout.startswith("toy 1.2.1 is the first bad release") and len(done.stdout.splitlines()) <= 20
    [bisection] = json.loads(machine.cli("list", "--json").stdout)["items"]
    verbose = machine.cli("show", bisection["id"], "--verbose").stdout
    assert all(words in verbose for words in ("good (inferred)", "pins that differ", "1.2.1 (bad)"))
    assert machine.cli("show", bisection["id"][:4]).stdout == done.stdout
    markdown = machine.cli("show", bisection["id"], "--markdown").stdout
    assert "--no-deps toy==1.2.0" in markdown and markdown == (tmp_path / "summary").read_text()
    assert "step 19 loss=" in machine.cli("logs", bisection["id"]).stdout


def test_json_from_standard_input_has_the_promised_fields(machine):
    result = json.loads(machine.cli("run", "-", *RANGE, "--json", stdin=CRASH).stdout)
    promised = {"state": "done", "outcome": "found", "direction": "regression", "package": "toy", "before": "1.2.0"}
    promised |= {"first": "1.2.1", "suspects": ["1.2.1"], "culprit": None}
    assert result.items() >= promised.items()
    assert result.keys() >= {"id", "confidence", "message", "runs", "environments", "run_seconds"}


def test_a_terminal_gets_live_progress(machine):
    ours, theirs = pty.openpty()
    process = machine.start("run", "crash.py", *RANGE, stdout=theirs, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = subprocess.run(["cat"], stdin=ours, capture_output=True).stdout.decode()
    os.close(ours)
    assert process.wait() == 0 and "\x1b[2K" in shown and "first bad release" in shown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["crash.py", "--package", "tyo"], "no package named tyo"),
        (["crash.py", "--package", "toyy"], "Did you mean toy"),
        (["crash.py", "--good", "1.1.7"], "Nearest: 1.1.1, 1.1.2, 1.2.0"),
        (["crash.py", "--good", "1.3.2"], "both 1.3.2"),
        (["crash.py", "--judge", "luck"], "judge"),
        (["absent.py"], "Cannot read absent.py"),
        (["broken.py"], "syntax error at line 2"),
        (["train.py", "--metric", "los"], "It reported: loss, accuracy"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(machine, arguments, words):
    done = machine.cli("run", *RANGE, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("Error:")) == (2, "", 1)
    assert words in done.stderr and "Traceback" not in done.stderr


def test_no_difference_is_exit_1_and_an_outage_is_exit_3(machine):
    assert machine.cli("run", "crash.py", *RANGE, "--good", "1.3.0").returncode == 1
    machine.values |= {"index_url": f"http://user:hunter2@127.0.0.1:{free_port()}", "index_retries": "0"}
    done = machine.cli("run", "crash.py", *RANGE)
    assert done.returncode == 3 and "hunter2" not in done.stderr
    assert re.search(r"(?m)^FAIL index", machine.cli("doctor").stdout)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(machine, home, tmp_path, number):
    (tmp_path / "gate").mkdir()
    wait = "import os, time, toy\nwhile 0 < toy.N < 11 and not os.path.exists('gate/open'): time.sleep(0.05)\n"
    (tmp_path / "slow.py").write_text(wait + CRASH)
    command = ["run", "slow.py", *RANGE, "--data", "gate", "--json"]
    process = machine.start(*command)
    listed = lambda: json.loads(machine.cli("list", "--json").stdout)["items"]  # noqa: E731
    until(lambda: [each for each in listed() if each["runs"] == 2] and processes_under(tmp_path / "gate"))
    process.send_signal(number)
    process.communicate()
    until(lambda: not processes_under(home / "scratch"), 10)
    (tmp_path / "gate/open").touch()
    result = json.loads(machine.cli(*command).stdout)
    assert result["first"] == "1.2.1" and result["runs"] <= 10 and [each["id"] for each in listed()] == [result["id"]]


def test_a_server_gives_the_same_output_and_exit_codes(machine, tmp_path):
    def normalised(done):
        return done.returncode, re.sub(r"(?m)^Bisection .*", "", done.stdout)

    questions = [["--good", "1.2.0", "--bad", "1.2.1"], ["--good", "1.3.0"], ["--good", "9"]]
    with Fleet(tmp_path, **machine.values | {"database_url": None, "home": tmp_path / "server"}) as fleet:
        fleet.serve(token=None)
        machine.values["token"] = re.search(r"/login#token=(\S+)", (tmp_path / "api.log").read_text())[1]
        for question in questions:
            remote = machine.cli("run", "crash.py", *RANGE, *question, "--server", fleet.url)
            assert normalised(remote) == normalised(machine.cli("run", "crash.py", *RANGE, *question))
        machine.values["token"] = TOKEN
        assert "refused the token" in machine.cli("list", "--server", fleet.url).stderr


def test_a_client_needs_nothing_of_linux_and_a_cancelled_run_is_not_no_difference(machine, tmp_path):
    absent = "import sys; sys.modules.update(fcntl=None, workers=None, psutil=None); import cli.__main__"
    with Fleet(tmp_path, **machine.values) as fleet:
        fleet.serve()
        # No node has that many cards, so it waits.
        command = [sys.executable, "-c", absent, "run", "crash.py", *RANGE, "--gpus", "16", "--server", fleet.url]
        with subprocess.Popen(command, env=variables(token=TOKEN), cwd=tmp_path, stdout=subprocess.PIPE) as client:
            until(lambda: client.poll() is not None or fleet.items("bisections"))
            fleet.http.post(f"/api/v1/bisections/{fleet.items('bisections')[0]['id']}/cancel")
            assert b"Cancelled" in client.communicate()[0] and client.returncode == 130


def test_a_server_refuses_a_weak_sandbox(machine):
    machine.values["sandbox"] = "none"
    done = machine.cli("serve", "--port", "0")
    assert done.returncode == 3 and "BISECTOR_ALLOW_WEAK_SANDBOX" in done.stderr


def test_tokens_are_made_listed_and_revoked(machine, tmp_path):
    token = machine.cli("token", "create", "ci", "--scope", "read").stdout.strip()
    assert token.startswith("bis_") and not any(token.encode() in f.read_bytes() for f in tmp_path.glob("db*"))
    assert re.search(r"ci +read", machine.cli("token", "list").stdout)
    assert [machine.cli("token", "revoke", "ci").returncode for _ in range(2)] == [0, 2]


def test_help_imports_nothing_heavy():
    code = "import sys, cli.main; print({'numpy', 'pydantic', 'sqlalchemy', 'fastapi'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


def test_control_characters_of_a_repro_stay_out_of_markdown(machine):
    repro = "import toy\nprint('\\x1b[31mred\\x1b[0m \\x07\\x08\\x9b', 'a' * toy.N)  # \x1b\x07"
    report = machine.bisect(repro, good="1.0.0", bad="1.0.1")
    document = machine.local.document(report.bisection.id, "md")
    assert (
        "red" in report.output_diff
        and "+red" in document
        and document.replace("\n", "").replace("\u2060", "").isprintable()
    )

"""Two locks as the ends: real uv, toy packages."""

import json
import os
import platform
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient
from uv import find_uv_bin

from api.app import create_app
from bisector.errors import InputError
from bisector.store.database import Database
from tests.rig.index import wheel
from tests.rig.repacking import republish
from workers.worker import Worker

VERSIONS = ["1.0", "1.1", "1.2", "1.3", "2.0"]


@pytest.fixture(scope="session")
def published(index):
    for number, version in enumerate(VERSIONS):
        for name in (f"pin{n:02}" for n in range(24)):
            index.publish(name, version, f"def number():\n    return {number}\n", day=number)
        # From 1.2 on it needs the newer base, and before that it cannot have it.
        needs = ["pin00>=1.3" if number >= 2 else "pin00<2"]
        index.publish("tied", version, f"def number():\n    return {number}\n", day=number, requires=needs)


def lock(version, *names, **others):
    return "".join(f"{name}=={pin}\n" for name, pin in (dict.fromkeys(names, version) | others).items())


@pytest.fixture
def between(machine, published):
    def bisect(repro, good, bad, **options):
        return machine.bisect(
            repro, package=None, good=None, bad=None, good_lock=good, bad_lock=bad, **options
        ).bisection

    return bisect


def test_one_culprit_among_24_moved_pins(between):
    names = [f"pin{n:02}" for n in range(24)]
    found = between(
        "import pin17\nassert pin17.number() < 2, 'the bug'", lock("1.0", *names), lock("2.0", *names), explain=True
    )
    assert (found.outcome, found.package, found.before, found.first) == ("found", "pin17", "1.1", "1.2"), found.message
    assert found.message.startswith("pin17 1.2 is the first bad release") and found.runs <= 35
    assert found.safe_lock == lock("2.0", *names, pin17="1.1")
    assert (found.culprit.constraint, found.culprit.files) == ("pin17<1.2", ("pin17/__init__.py",))


def test_pins_that_are_tied_move_together_and_the_safe_lock_keeps_all_it_can(between):
    names = ["pin00", "pin01", "tied"]
    found = between(
        "import tied\nprint(f'loss={1.234 + (tied.number() >= 2)}')", lock("1.0", *names), lock("2.0", *names)
    )
    assert (found.package, found.first) == ("tied", "1.2"), found.message
    assert found.safe_lock == lock("", pin00="1.3", pin01="2.0", tied="1.1")
    assert [(pin.package, pin.safe) for pin in found.safe_lock_changes.pins] == [("pin00", "1.3"), ("tied", "1.1")]


def test_a_pin_is_not_named_for_the_culprit_that_it_pulls_along(between):
    """With pin00 1.3 the assert compares another number than with the bad lock, so such mixtures tell nothing."""
    found = between(
        "import pin00\nassert pin00.number() < 3", lock("1.0", "pin00", "tied"), lock("2.0", "pin00", "tied")
    )
    assert (found.package, found.first) == ("pin00", "1.3"), found.message


def test_a_package_that_was_removed(between):
    repro = "import importlib.util\nprint(bool(importlib.util.find_spec('pin02')))"
    found = between(repro, lock("1.0", "pin01", "pin02"), lock("2.0", "pin01"))
    assert (found.package, found.before, found.first) == ("pin02", "1.0", "absent"), found.message
    assert found.safe_lock == "pin01==2.0\npin02==1.0\n" and found.message.startswith("Removing pin02 1.0")


def test_a_clash_of_two_says_so_and_holds_back_one(between):
    names = ["pin01", "pin02", "pin03"]
    repro = "import pin01, pin03\nassert min(pin01.number(), pin03.number()) < 4, 'the clash'"
    found = between(repro, lock("1.3", *names), lock("2.0", *names))
    assert (found.package, found.first) == ("pin01", "2.0") and "It takes pin03 2.0 as well" in found.message
    assert found.safe_lock == lock("2.0", *names, pin01="1.3")


def test_two_culprits_are_both_named_and_held_back(between):
    names = ["pin01", "pin02", "pin03"]
    repro = "import pin01, pin03\nprint(f'loss={1.234 + (pin01.number() > 3) + (pin03.number() > 3)}')"
    found = between(repro, lock("1.3", *names), lock("2.0", *names))
    assert found.safe_lock == lock("1.3", *names, pin02="2.0"), found.message
    assert [finding.message.split()[0] for finding in found.findings] == ["pin01", "pin03"]


def test_a_pin_that_the_index_lacks_is_not_taken_for_a_removal(between):
    found = between("import pin01", lock("1.0", "pin01", "pin02"), lock("1.0", "pin02", pin01="1.44"))
    assert found.outcome == "inconclusive" and "no file of pin01==1.44" in found.message


def test_a_test_that_is_only_skipped_now_is_a_difference(between, index):
    republish(index, "pytest")
    repro = "import pytest, pin01\ndef test_a(): pass\ndef test_b():\n    if pin01.number(): pytest.skip('gone')\n"
    found = between(repro, lock("1.0", "pin01"), lock("1.1", "pin01"))
    assert found.first == "1.1" and "test_b" in found.message


def test_lines_that_cannot_be_installed_are_listed_and_forbid_an_all_clear(between):
    mine = "-e git+https://example.invalid/mine#egg=mine\n"
    found = between("import pin01", lock("1.3", "pin01", private="1") + mine, lock("2.0", "pin01", private="2") + mine)
    assert found.outcome == "inconclusive" and "private==1, private==2" in found.message
    assert "example.invalid/mine" in found.notes[0] and "private==2" in found.notes[-1]


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ("pin01==1.0", None, "has to be a lock too"),
        ("pin01==1.0", "Pin01==1.0", "the same versions"),
        ("a==1\nb===", "a==2", "line 2"),
    ],
)
def test_locks_that_ask_nothing_are_refused(between, good, bad, words):
    with pytest.raises(InputError, match=words):
        between("pass", good, bad)


REPRO = "import pin01\nassert pin01.number() < 4, 'the bug'"


def test_the_command_takes_a_file_and_a_pipe(machine, published, tmp_path):
    (tmp_path / "a.py").write_text(REPRO)
    (tmp_path / "old").write_text("pin01==1.3\r\n", encoding="utf-16")
    reading, writing = os.pipe()
    os.write(writing, b"Package Version\n------- -------\npin01   2.0\n")
    os.close(writing)
    done = machine.cli_here("run", "a.py", "--good", "old", "--bad", f"/dev/fd/{reading}", "--no-explain")
    os.close(reading)
    assert done.returncode == 0 and "pin01 2.0 is the first bad release" in done.stdout, done.stderr
    [found] = json.loads(machine.cli("list", "--json").stdout)["items"]
    assert machine.cli("list").stdout.split()[-7:] == ["pin01", "lock", "file", "lock", "file", "found", "2.0"]
    assert machine.cli("show", found["id"], "--safe-lock").stdout == "Package Version\n------- -------\npin01   1.3\n"


def test_the_command_follows_included_files(machine, published, tmp_path):
    (tmp_path / "a.py").write_text(REPRO)
    for folder, version in (("old", "1.3"), ("new", "2.0")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "dev.txt").write_text("-r base.txt\npin02==1.0\n")
        (tmp_path / folder / "base.txt").write_text(f"pin01=={version}\n")
    done = machine.cli("run", "a.py", "--good", "old/dev.txt", "--bad", "new/dev.txt", "--no-explain")
    assert "pin01 2.0 is the first bad release" in done.stdout and "--safe-lock >" not in done.stdout
    assert "+++ base.txt\n@@ -1 +1 @@\n-pin01==2.0\n+pin01==1.3" in done.stdout
    (tmp_path / "new/earlier.txt").write_text("-r base.txt\npin02==1.0\n")
    refused = machine.cli("run", "a.py", "--good", "new/earlier.txt", "--bad", "new/dev.txt")
    assert refused.returncode == 2 and "Both locks include the same base.txt" in refused.stderr


def test_secrets_are_neither_stored_nor_shown(machine, published, tmp_path):
    rest = "-i https://me:SECRET@a.invalid/simple\nc @ https://a.invalid/SECRET3/c-1-py3-none-any.whl\n"
    for name, text in {"a.py": REPRO, "old.txt": f"{rest}pin01==1.3\n", "new.txt": f"{rest}pin01==2.0\n"}.items():
        (tmp_path / name).write_text(text)
    done = machine.cli("run", "a.py", "--good", "old.txt", "--bad", "new.txt", "--no-explain")
    assert "masked" in done.stdout and "-pin01==2.0\n+pin01==1.3" in done.stdout and "--safe-lock >" not in done.stdout
    [found] = json.loads(machine.cli("list", "--json").stdout)["items"]
    assert "Do not save" in machine.cli("show", found["id"], "--safe-lock").stderr
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("db*"))
    assert b"a.invalid/****1" in stored and b"SECRET" not in stored + (done.stdout + done.stderr).encode()


def test_uv_installs_the_safe_lock_that_it_wrote(machine, between, index, tmp_path):
    def uv(*words):
        command = [find_uv_bin(), *words, "-q", "--default-index", index.simple, "--python", sys.executable]
        subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"UV_CACHE_DIR": str(tmp_path / "cache")})

    def locks():
        uv("export", "--frozen", "-o", "hashed.txt")
        uv("export", "--frozen", "-o", "pylock.toml")
        return {name: (tmp_path / name).read_text() for name in ("hashed.txt", "pylock.toml", "uv.lock")}

    (tmp_path / "pyproject.toml").write_text('[project]\nname = "a"\nversion = "1"\ndependencies = ["pin01", "pin02"]')
    uv("lock", "--resolution", "lowest")
    old = locks()
    uv("lock", "--upgrade")
    uv("venv")
    for name, text in locks().items():
        found = between(REPRO, old[name], text)
        assert (found.first, found.safe_lock_changes.caveats) == ("2.0", ())
        (tmp_path / name).write_text(found.safe_lock)
        if name == "uv.lock":
            uv("sync", "--locked")
        else:
            uv("pip", "install", "--require-hashes", "--target", f"{name}.site", "-r", name)
        site = ".venv/lib/*/site-packages" if name == "uv.lock" else f"{name}.site"
        assert sorted(path.stem for path in tmp_path.glob(f"{site}/*.dist-info")) == ["pin01-1.3", "pin02-2.0"]


def test_torchs_own_pins_follow_it_though_the_trials_ran_without_them(machine, own_index):
    for number, version in enumerate(["1.0", "2.0"]):
        own_index.publish("triton", version, day=number)
        own_index.publish("torch", version, f"N = {number}", day=number, requires=[f"triton=={version}"])
        own_index.publish("torch", f"{version}+cpu", f"N = {number}", shelf="cpu")
    machine.values |= {"index_url": own_index.simple, "torch_index_url": own_index.url}
    locks = {"good_lock": lock("1.0", "torch", "triton"), "bad_lock": lock("2.0", "torch", "triton")}
    report = machine.bisect("import torch\nassert not torch.N", package=None, good=None, bad=None, **locks)
    assert report.sides[1].pins == ["torch==2.0+cpu"] and report.bisection.safe_lock == locks["good_lock"]


def test_the_index_release_of_a_fork_is_never_named(between):
    fork = "pin00 @ git+https://example.invalid/pin00@abc\n"
    found = between("import pin00\nassert pin00.number() < 3", lock("1.0", "tied") + fork, lock("2.0", "tied") + fork)
    assert found.outcome == "inconclusive" and "pin00, which a lock takes from elsewhere" in found.message


def test_a_legacy_requires_python_and_a_version_of_ubuntus(between, index):
    for number, version in enumerate(["1.0", "2.0"]):
        files = {"legacy.py": f"N = {number}"}
        index.add("legacy", wheel("legacy", version, files), day=number, requires_python=">=3.5.*")
    ubuntu = "python-debian===0.1.43ubuntu1\n"
    found = between(
        "import legacy\nassert not legacy.N", lock("1.0", "legacy") + ubuntu, lock("2.0", "legacy") + ubuntu
    )
    assert (found.package, found.first) == ("legacy", "2.0") and "python-debian" in found.notes[0]


def test_the_node_takes_the_pins_for_its_own_machine(between, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    bad = "pin01==2.0 ; platform_machine == 'aarch64'\npin01==1.2 ; platform_machine != 'aarch64'\n"
    assert between(REPRO, "pin01==1.3", bad).safe_lock == bad.replace("2.0", "1.3")


def test_the_api_takes_text_and_files(machine, published):
    db = Database(machine.settings)
    http = TestClient(create_app(db, "operator"), headers={"Authorization": "Bearer operator"})
    files = {"repro": ("a.py", REPRO), "bad_lock": ("new.txt", "pin01==2.0\n")}
    url = http.post("/api/v1/bisections", data={"good_lock": "pin01==1.3", "explain": "false"}, files=files).headers[
        "Location"
    ]
    again = http.post(f"{url}/rerun", json={"max_runs": 50}).headers["Location"]
    worker = Worker(db, ["cpu"], 1)
    while worker.run_next():
        pass
    assert [http.get(each).json()["safe_lock"] for each in (url, again)] == ["pin01==1.3\n"] * 2
    assert http.get(f"{url}/safe-lock.txt").text == "pin01==1.3\n"
    assert all("pin01==1.3" in http.get(page).text for page in (f"{url}/report.md", url.removeprefix("/api/v1")))


@pytest.mark.parametrize("code", ["import six\ndef fit(): pass", "def fit():\n    import six"])
def test_no_repair_puts_back_what_the_upgrade_removed(between, index, code):
    name = f"undeclared{len(code)}"
    index.publish("six", "1.0")
    index.publish(name, "1.0", code)
    found = between(f"import {name}\n{name}.fit()", lock("1.0", name, "six"), lock("1.0", name))
    assert (found.package, found.first) == ("six", "absent"), found.message

"""Fetching from the hosts of repositories."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
from base64 import b64encode

import psutil
import pytest

from tests.rig.bisecting import bisect, commit_only, repro, simple
from tests.rig.fleet import Fleet
from tests.rig.loopback import free_port, until
from tests.rig.repositories import GitHost, StaticHost
from workers.commits.repository import opened
from workers.execution.task import Task


def test_without_a_repository_a_tag_or_a_host_the_release_verdict_stands(machine, history):
    lib = history("untagged")
    simple(lib, tag=None)
    reasons = {None: "names no repository", str(lib.path): "has no tag for", "acme/untagged": "is off"}
    reasons[f"http://127.0.0.1:{free_port()}/acme/untagged"] = "cannot be read"
    for repository, reason in reasons.items():
        found = bisect(machine, lib, repository=repository)
        assert (found.first, found.culprit.commit, found.culprit.files) == ("2.0", None, ("untagged/core.py",))
        assert any(note.startswith("Commits were not run") and reason in note for note in found.notes)


@pytest.mark.parametrize("filters", [True, False])
def test_the_metadata_leads_to_the_host_and_only_what_is_needed_is_fetched(machine, history, home, tmp_path, filters):
    lib = history(f"hosted{int(filters)}")
    lib.commit("Add data", {"docs/large.txt": lib.name * 1000})
    culprit = simple(lib, link=f"https://github.com/acme/{lib.name}/tree/main")
    with (GitHost if filters else StaticHost)(tmp_path / "host") as host:
        machine.values["git_host_url"] = host.url
        found = commit_only(machine, lib, repository=None)
    assert found.culprit.commit.pull_request_url == f"{host.url}/acme/{lib.name}/pull/42"
    assert f"still there on main at {lib.git('rev-parse', '--short=10', 'main')}" in found.since.message
    listing = ["git", "cat-file", "--batch-all-objects", "--batch-check"]
    kept = "".join(subprocess.check_output(listing, cwd=path, text=True) for path in (home / "repositories").iterdir())
    assert culprit in kept and (lib.git("rev-parse", "main:docs/large.txt") in kept) != filters


def test_nodes_fetch_for_themselves_from_the_operators_host(history, index, postgres, redis, tmp_path):
    lib = history("served")
    culprit = simple(lib, "<script>alert(1)</script> (#42)")
    shared = {"index_url": index.simple, "database_url": postgres.database(), "broker_url": redis.url}
    with GitHost(tmp_path / "host") as host, Fleet(tmp_path, git_host_url=host.url, **shared) as fleet:
        fleet.serve()
        fleet.worker("one")
        for elsewhere in (str(lib.path), f"{host.url}/acme/served", "../served"):
            refused = fleet.http.post("/api/v1/bisections", json={"repro": repro(lib), "repository": elsewhere})
            assert refused.status_code == 422 and "owner/name" in refused.text
        asked = {"package": "served", "good": "1.0", "bad": "git:main", "repository": "acme/served"}
        found = fleet.finished(fleet.submit(repro(lib), **asked))
        assert (found["culprit"]["commit"]["sha"], found["culprit"]["commit"]["pull_request"]) == (culprit, 42)
        page = fleet.http.get(f"/bisections/{found['id']}").text
        assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page
    assert not (tmp_path / "api/repositories").exists()


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize("is_hosted", [False, True])
def test_the_users_settings_of_git_and_the_kind_of_hash_change_nothing(
    machine, history, tmp_path, monkeypatch, hashes, is_hosted
):
    lib = history(f"set{hashes}{int(is_hosted)}", hashes=hashes)
    culprit = simple(lib)
    (tmp_path / "gitconfig").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    # As init.defaultObjectFormat does from git 2.47 on.
    other = "sha256" if hashes == "sha1" else "sha1"
    (tmp_path / "git").write_text(f'#!/bin/sh\nGIT_DEFAULT_HASH={other} exec {shutil.which("git")} "$@"\n')
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with GitHost(tmp_path / "host") as host:
        found = commit_only(machine, lib, repository=f"{host.url}/acme/{lib.name}" if is_hosted else str(lib.path))
    assert found.culprit.commit and found.culprit.commit.sha == culprit, found.notes


def test_a_branch_that_the_host_has_deleted_is_gone(machine, history, tmp_path):
    lib = history("pruned")
    simple(lib)
    lib.git("branch", "topic")
    with GitHost(tmp_path / "host") as host, opened(machine.settings, f"{host.url}/acme/pruned", Task()) as repository:
        assert repository.resolve("topic~1") == lib.git("rev-parse", "main~1")
        lib.git("branch", "-D", "topic")
        assert repository.resolve("topic") is None


class LockedHost(GitHost):
    """It wants a login, and answers only while `open` is set."""

    def __init__(self, folder):
        super().__init__(folder)
        self.open, self.logins = threading.Event(), []

    def answer(self, request):
        if request.headers.get("Authorization") != "Basic " + b64encode(b"me:pass/w0rd").decode():
            return 401, {"WWW-Authenticate": "Basic"}, b""
        self.logins.append(request.path)
        self.open.wait(60)
        return super().answer(request)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_git_shows_no_password_and_ends_with_the_command(machine, history, tmp_path, ending):
    lib = history(f"private{int(ending)}")
    simple(lib)
    (tmp_path / "repro.py").write_text(repro(lib))
    words = [
        "run",
        "repro.py",
        f"--package={lib.name}",
        f"--repository=acme/{lib.name}",
        "--good=1.0",
        "--bad=git:main",
    ]
    with LockedHost(tmp_path / "host") as host:
        machine.values["git_host_url"] = host.url.replace("//", "//me:pass%2Fw0rd@")
        with machine.start(*words) as command:
            until(lambda: host.logins)
            children = psutil.Process(command.pid).children(recursive=True)
            arguments = " ".join(word for child in children for word in child.cmdline())
            command.send_signal(ending)
        assert host.url in arguments and "w0rd" not in arguments
        until(lambda: not any(map(is_running, children)), seconds=30)
        host.open.set()
        assert "pull request 42" in machine.cli(*words, "--no-explain").stdout


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False

"""Fetching from the hosts of repositories."""

import subprocess

import pytest

from tests.rig.bisecting import bisect, commit_only, repro, simple
from tests.rig.fleet import Fleet
from tests.rig.loopback import free_port
from tests.rig.repositories import GitHost, StaticHost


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

"""From the release to the commit, on generated repositories."""

import hashlib
import itertools

import pytest

from bisector.store import results
from bisector.store.database import Database
from tests.rig.bisecting import bisect, commit_only, simple
from tests.rig.repositories import core


def fingerprint(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


def test_the_commit_its_pull_request_and_its_lines_are_in_every_report(machine, history, tmp_path):
    lib = history("plainly")
    culprit = simple(lib, "Make it <b>[fast](x)</b> @all \x1b[31m (#42)")
    lib.git("remote", "add", "origin", "git@example.org:acme/plainly.git")
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        (lib.path / ".git/hooks" / hook).write_text(f"#!/bin/sh\ntouch {tmp_path}/hooked\n")
        (lib.path / ".git/hooks" / hook).chmod(0o755)
    (lib.path / "plainly/core.py").write_text("work in progress")
    before = fingerprint(lib.path)

    found = bisect(machine, lib)
    commit = found.culprit.commit
    assert (found.first, commit.sha, commit.suspects, commit.evidence) == ("2.0", culprit, (culprit,), "run")
    assert (commit.pull_request, commit.url) == (42, f"https://example.org/acme/plainly/commit/{culprit}")
    assert "+    return 2" in found.culprit.patch and "new" not in found.culprit.patch
    assert found.environments == 2 and found.since.status == "still_there"
    assert fingerprint(lib.path) == before and not (tmp_path / "hooked").exists()

    shown = machine.cli("show", found.id).stdout
    assert "pull request 42" in found.message and found.message in shown and "\x1b" not in shown
    for kind in ("md", "html"):
        document = machine.local.document(found.id, kind)
        assert culprit[:10] in document and "acme/plainly/pull/42" in document and "still there on main" in document
        assert "<b>[fast]" not in document

    again = bisect(machine, lib)
    assert (again.runs, again.culprit.commit.sha) == (0, culprit)


def test_with_several_slots_commits_and_mixtures_run_side_by_side(machine, history):
    lib = history("sidebyside")
    culprit = simple(lib)
    found = bisect(machine, lib, jobs=3)
    assert (found.culprit.commit.suspects, found.culprit.confirmed) == ((culprit,), ("applied", "reverted"))
    assert "+    return 2" in found.culprit.patch and "new" not in found.culprit.patch
    with Database(machine.settings).transaction() as session:
        runs = [entry for entry in results.entries(session, found.id) if entry.observation]
        for purpose in ("commit", "explain"):
            rows = [entry.row for entry in runs if entry.request.purpose == purpose]
            assert any(later.created < earlier.finished for earlier, later in itertools.pairwise(rows)), purpose


def test_a_minor_release_does_not_descend_from_the_last_patch_release(machine, history):
    lib = history("forked")
    lib.release("1.0", tag="forked-{}")
    lib.chores()
    picked = lib.commit("Fix a typo (#7)", {"forked/typo.py": ""})
    culprit = lib.change("Double the rate (#8)", rate=2)
    lib.release("2.0", tag="release/{}.0")
    lib.git("switch", "-c", "stable", "forked-1.0")
    lib.git("cherry-pick", picked)
    lib.release("1.1", tag="{}")
    assert commit_only(machine, lib, good="1.1").culprit.commit.sha == culprit

    lib.git("cherry-pick", "-x", culprit)
    lib.release("1.2")
    commit = commit_only(machine, lib, good="1.1", bad="1.2").culprit.commit
    assert (commit.sha, commit.picked_from, commit.pull_request) == (lib.git("rev-parse", "HEAD"), culprit, 8)


@pytest.mark.parametrize("main_had_the_fix", [False, True])
def test_a_fork_point_that_is_already_bad(machine, history, main_had_the_fix):
    lib = history(f"lost{int(main_had_the_fix)}")
    lib.change("An old bug", rate=2)
    lib.git("switch", "-c", "stable")
    lib.chores(1)
    fix = lib.change("Mend the rate (#5)")
    lib.release("1.0")
    lib.git("switch", "main")
    lib.chores(1)
    if main_had_the_fix:
        lib.git("cherry-pick", fix)
        again = lib.change("Break it again (#6)", rate=2)
    lib.chores(1)
    lib.release("2.0")
    found = commit_only(machine, lib)
    if main_had_the_fix:
        assert found.culprit.commit.sha == again
    else:
        assert found.culprit.commit is None and any(fix[:10] in note and "lacks" in note for note in found.notes)


@pytest.mark.parametrize("subject", ["Merge pull request #9 from someone/topic", "Merge branch 'develop'"])
def test_a_merge_is_the_answer_if_it_is_a_pull_request(machine, history, subject):
    lib = history(f"merged{len(subject)}")
    lib.release("1.0")
    lib.git("switch", "-c", "topic")
    inner = lib.change("Double the rate", rate=2)
    lib.commit("More", {f"{lib.name}/more.py": ""})
    lib.git("switch", "main")
    lib.chores(1)
    merge = lib.merge("topic", subject)
    lib.release("2.0")
    commit = commit_only(machine, lib).culprit.commit
    assert (commit.sha, commit.pull_request) == ((merge, 9) if "#" in subject else (inner, None))


def test_a_package_that_moves_twice_and_whose_build_writes_its_version(machine, history):
    lib = history("mover")
    lib.commit("Know the version", {"mover/__init__.py": "from .core import *\nfrom ._version import V\n"})
    lib.release("1.0", files=lib.files() | {"mover/_version.py": "V = 1"})
    lib.move("lib/mover")
    culprit = lib.change("Double the rate", rate=2)
    lib.chores(1)
    lib.move("python/src/mover")
    lib.release("2.0", files=lib.files() | {"mover/_version.py": "V = 2"})
    assert commit_only(machine, lib).culprit.commit.suspects == (culprit,)


def test_a_wheel_whose_imports_were_renamed(machine, history):
    lib = history("solo", home="src/brand/part")
    lib.commit("Join", {"src/brand/__init__.py": "", "src/brand/part/__init__.py": "from brand.part.core import *\n"})

    def release(version):
        lib.release(version, files={path: code.replace("brand.part", "solo") for path, code in lib.files().items()})

    release("1.0")
    culprit = lib.change("Double the rate", rate=2, imports="import brand.part")
    lib.chores(1)
    release("2.0")
    found = bisect(machine, lib).culprit
    assert (found.commit.suspects, found.files) == ((culprit,), ("solo/core.py",))


def test_dependencies_that_come_and_go(machine, history, index):
    for name in ("early", "passing", "late"):
        index.publish(name, "1.0")
    lib = history("needy")

    def need(name, rate):
        project = f'[project]\nname = "needy"\ndependencies = ["{name}"]\n'
        return lib.commit(f"Use {name}", {"pyproject.toml": project, "needy/core.py": core(rate, "", f"import {name}")})

    need("early", 1)
    lib.release("1.0", requires=["early"])
    need("passing", 1)
    culprit = need("passing", 2)
    need("late", 2)
    lib.release("2.0", requires=["late"])
    assert bisect(machine, lib, explain_runs=6).culprit.commit.suspects == (culprit,)


@pytest.mark.parametrize("borders", [False, True])
def test_commits_that_do_not_run_are_stepped_round(machine, history, borders):
    lib = history(f"rocky{int(borders)}")
    lib.release("1.0")
    lib.chores(1)
    broken = [lib.change("Half of a refactoring", imports=f"import not_there_{number}") for number in range(2)]
    if not borders:
        lib.change("The other half")
    culprit = lib.change("Double the rate", rate=2)
    lib.chores(1)
    lib.release("2.0")
    found = commit_only(machine, lib)
    assert found.culprit.commit.suspects == ((*broken, culprit) if borders else (culprit,))
    assert ("among 3 commits" in found.message) == borders


def test_a_passing_breakage_of_a_metric_is_not_taken_for_the_regression(machine, history):
    lib = history("bumpy")
    lib.release("1.0")
    lib.change("A slip", rate=9)
    lib.chores(4)
    lib.change("Undo the slip")
    culprit = lib.change("Raise the rate", rate=3)
    lib.release("2.0")
    found = commit_only(machine, lib, "import bumpy\nprint('loss', bumpy.rate())", metric="loss")
    assert found.culprit.commit.suspects == (culprit,)


def test_a_range_of_releases_still_gets_its_commit(machine, history):
    lib = history("ranged")
    lib.release("1.0")
    culprit = lib.change("Double the rate", rate=2)
    lib.release("1.5", files={"ranged/__init__.py": "import not_there"})
    lib.chores(1)
    lib.release("2.0")
    found = commit_only(machine, lib)
    assert (found.outcome, found.suspects, found.culprit.commit.sha) == ("range", ["1.5", "2.0"], culprit)


def test_a_bug_that_only_the_wheel_has_names_no_commit(machine, history):
    lib = history("repacked")
    lib.release("1.0")
    lib.chores()
    lib.release("2.0", files=lib.files() | {"repacked/core.py": core(2)})
    found = bisect(machine, lib)
    assert found.culprit.commit is None and "+    return 2" in found.culprit.patch
    assert any("built or packaged" in note for note in found.notes)


def test_the_budget_of_commits_is_its_own(machine, history):
    lib = history("thrifty")
    simple(lib)
    found = bisect(machine, lib, commit_runs=1)
    assert any("--commit-runs" in note for note in found.notes) and "+    return 2" in found.culprit.patch


def test_a_later_commit_that_brings_the_change_too_is_not_hidden(machine, history):
    lib = history("twice")
    lib.commit("Scale", {"twice/scale.py": "SCALE = 1\n"})
    lib.release("1.0")
    first = lib.change("Double the rate", rate=2)
    lib.commit("Double the scale", {"twice/scale.py": "SCALE = 2\n"})
    lib.release("2.0")
    found = bisect(machine, lib, "import twice.scale\nassert twice.rate() * twice.scale.SCALE == 1, 'wrong'")
    assert (found.culprit.commit.sha, found.culprit.files) == (first, ("twice/core.py", "twice/scale.py"))
    assert "is the first to bring it, in twice/core.py" in found.explanation


def test_a_commit_stands_by_its_own_finding_and_its_trials_under_no_release(machine, history):
    lib = history("twofold")
    lib.release("1.0")
    lib.change("Double the rate", rate=2)
    lib.release("1.5")
    lib.chores()
    culprit = lib.change("Relabel", rate=2, note="new")
    lib.chores()
    lib.release("2.0")
    found = commit_only(machine, lib, "import twofold\nprint('loss', twofold.rate())\nassert not twofold.label()")
    assert found.message.index("2.0 is the first") < found.message.index(culprit[:10]) < found.message.index("see also")
    assert "commit" not in machine.cli("logs", found.id, "2.0").stdout
    assert f"twofold at commit {culprit[:10]}, seed" in machine.cli("logs", found.id, culprit[:10]).stdout

"""Ends that are commits."""

import pytest

from tests.rig.bisecting import bisect, repro, simple
from tests.rig.repositories import core


def test_git_ends_find_what_is_not_released_and_its_fix(machine, history, index):
    index.publish("newcomer", "1.0")
    lib = history("ahead")
    lib.release("1.0")
    start = lib.chores(1)[0]
    lib.release("2.0")
    project = '[project]\nname = "ahead"\ndependencies = ["newcomer"]\n'
    lib.commit("Use more", {"pyproject.toml": project, "ahead/core.py": core(imports="import newcomer")})
    culprit = lib.change("Double the rate (#3)", rate=2, imports="import newcomer")
    lib.chores(1)
    found = bisect(machine, lib, bad="git:main", explain=False)
    assert (found.outcome, found.first, found.culprit.commit.sha) == ("found", f"git:{culprit[:12]}", culprit)
    assert found.culprit.patch == "" and "release" not in found.message

    # The branch has moved, so nothing that was stored under its name may be used.
    fix = lib.change("Mend the rate (#4)")
    assert bisect(machine, lib, good=f"git:{start[:8]}", bad="git:main", explain=False).outcome == "no_difference"
    found = bisect(machine, lib, good="git:main", bad=f"git:{culprit}", explain=False)
    assert (found.direction, found.culprit.commit.sha) == ("fix", fix)


def test_a_git_end_names_the_release_too_if_there_is_one(machine, history, tmp_path):
    lib = history("released")
    culprit = simple(lib)
    lib.chores(1)
    (tmp_path / "repro.py").write_text(repro(lib))
    words = ["run", "repro.py", "--package=released", "--repository=host/acme/released", "--good=1.0", "--no-explain"]
    done = machine.cli(*words, "--bad=git:main")
    assert done.returncode == 0 and "released 2.0 is the first bad release" in done.stdout, done.stderr
    assert culprit[:10] in done.stdout
    done = machine.cli(*words, "--bad=git:master")
    assert done.returncode == 2 and "its main branch is git:main" in done.stderr


@pytest.mark.parametrize("good", ["1.0", "1.0.1"])
def test_the_main_branch_comes_after_patch_releases_that_it_does_not_contain(machine, history, good):
    lib = history(f"patched{len(good)}")
    lib.release("1.0")
    harmless, culprit = lib.chores(1)[0], lib.change("Double the rate (#8)", rate=2)
    lib.git("switch", "-c", "stable", "v1.0")
    for version, commit in (("1.0.1", harmless), ("1.0.2", culprit)):
        lib.day += 1
        lib.git("cherry-pick", "-x", commit)
        lib.release(version)
    lib.git("switch", "main")
    found = bisect(machine, lib, good=good, bad="git:main", explain=False)
    assert (found.direction, found.before, found.first) == ("regression", "1.0.1", "1.0.2")
    # Those releases were made later, and may hold what this commit lacks.
    assert bisect(machine, lib, bad=f"git:{harmless}", explain=False).outcome == "no_difference"


def test_a_ref_from_head_inside_ones_own_project_is_not_taken_for_the_packages(machine, history, tmp_path):
    lib, mine = history("theirs"), history("mine")
    simple(lib)
    (mine.path / "repro.py").write_text(repro(lib))
    words = ["run", mine.path / "repro.py", "--package=theirs", "--good=git:HEAD~1", "--bad=git:HEAD", "--no-explain"]
    refused = machine.cli(*words)
    assert refused.returncode == 2 and "repository of theirs" in refused.stderr and "give their locks" in refused.stderr
    asked = machine.cli(*words, f"--repository={lib.path}").stdout
    assert f"of {lib.path}" in asked and "give their locks" in asked

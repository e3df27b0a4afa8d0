"""How a check finds its base, its lock and its options. Nothing is run."""

import json
import os

import pytest

from bisector.errors import InputError, MachineError
from cli.gate.base import find_base
from cli.gate.git import Git
from cli.gate.limits import allowing
from cli.gate.lock_files import Moved, find_upgrade
from cli.local import Local
from tests.rig.projects import Project


def base_of(project, asked=None):
    return find_base(Git.around(project.path), asked)


def moved(project, lock=None, folder="."):
    git = Git.around(project.path)
    return find_upgrade(git, project.path / folder, base_of(project), lock).moved


@pytest.fixture
def forked(project):
    """Gives the commit at which `upgrade` left main. Both have gone on since, and main is checked out."""
    project.commit()
    fork = project.commit({"requirements.txt": "toy==1.0.0\n"})
    project.branch("upgrade")
    for number in range(3):
        project.commit({"requirements.txt": f"toy==1.1.{number}\n"})
    project.git("switch", "main")
    project.commit({"requirements.txt": "toy==1.0.0\nsidecar==1.0\n"})
    project.commit()
    return fork


@pytest.mark.parametrize("options", [[], ["--single-branch"], ["--depth=1"], ["--depth=1", "--no-single-branch"]])
def test_the_base_is_the_merge_base_in_any_clone(project, forked, tmp_path, capsys, options):
    clone = project.clone(tmp_path / "clone", "--branch=upgrade", *options)
    assert (base_of(clone).name, base_of(clone).commit) == ("main", forked)
    assert ("git fetch" in capsys.readouterr().err) == bool(options)
    assert moved(clone) == [Moved("toy", "1.0.0", "1.1.2")]
    assert clone.git("status", "--porcelain") == ""


@pytest.mark.parametrize("options", [[], ["--depth=1"]])
def test_a_branch_is_not_its_own_base_because_the_origin_has_it_checked_out(project, forked, tmp_path, options):
    project.git("switch", "upgrade")
    assert base_of(project.clone(tmp_path / "clone", *options)).commit == forked


@pytest.mark.parametrize("ref", ["HEAD~3", "main~2", "origin/main~2", "v1", "sha"])
def test_a_base_that_is_named_is_fetched_too(project, forked, tmp_path, ref):
    project.git("tag", "v1", forked)
    clone = project.clone(tmp_path / "clone", "--branch=upgrade", "--depth=1")
    assert base_of(clone, forked if ref == "sha" else ref).commit == forked


def test_without_a_way_to_fetch_it_says_what_to_run(project, forked, tmp_path):
    clone = project.clone(tmp_path / "clone", "--branch=upgrade", "--depth=1", "--no-single-branch")
    clone.git("remote", "set-url", "origin", tmp_path / "gone")
    with pytest.raises(MachineError, match="git fetch --unshallow"):
        base_of(clone)
    for ref in ("nothing", "--upload-pack=id", "a:b"):
        with pytest.raises(InputError, match="--base"):
            base_of(project, ref)


def test_on_github_the_base_is_what_the_pull_request_was_merged_into(project, forked, tmp_path, monkeypatch):
    tip, head = project.git("rev-parse", "main", "upgrade").split()
    project.branch("merged")
    project.git("merge", "-X", "theirs", "upgrade")
    clone = project.clone(tmp_path / "clone", "--depth=1")
    event = {"pull_request": {"base": {"ref": "main", "sha": forked}, "head": {"sha": head}}}
    (tmp_path / "event").write_text(json.dumps(event))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event"))
    assert base_of(clone).commit == tip
    assert base_of(project.clone(tmp_path / "head", "--depth=1", "--branch=upgrade")).commit == forked

    push = {"ref": "refs/heads/main", "before": forked, "repository": {"default_branch": "main"}}
    (tmp_path / "event").write_text(json.dumps(push))
    assert base_of(project.clone(tmp_path / "pushed", "--depth=1", "--branch=main")).commit == forked
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request_target")
    with pytest.raises(InputError, match="on: pull_request"):
        base_of(clone)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("\ufeff# Ours\r\nToy == 1.0.0 --hash=sha256:00\r\nsix\r\nwin==2; sys_platform == 'win32'\r\n", []),
        ("--index-url https://example.org\nsix\ntoy==1.0.0\n", []),
        ("toy==1.0.0+cpu\nsix\n", [Moved("toy", "1.0.0", "1.0.0+cpu")]),
        ("toy==1.0.0\nsix>=2\n", [Moved("six", "any version", ">=2")]),
        ("toy==1.0.0\nnew==1\n", [Moved("new", None, "1"), Moved("six", "any version", None)]),
    ],
)
def test_only_what_changes_an_environment_has_moved(project, new, expected):
    project.commit({"requirements.txt": "toy==1.0.0\nsix\nwin==1; sys_platform == 'win32'\n"})
    project.write({"requirements.txt": new})
    assert moved(project) == expected


def test_several_locks_need_a_choice_only_once_a_pin_moves(project):
    project.commit(
        {"requirements.txt": "toy==1\n", "requirements-dev.txt": "ruff==1\n", "docs/requirements.txt": "a==1\n"}
    )
    assert moved(project) == []
    project.write({"requirements-dev.txt": "ruff==2\n"})
    with pytest.raises(InputError, match=r"several locks: requirements-dev.txt, requirements.txt\. .* --lock"):
        moved(project)
    assert (moved(project, "requirements.txt"), len(moved(project, "requirements-dev.txt"))) == ([], 1)


def test_a_lock_may_lie_in_a_folder_behind_a_link_or_under_another_name(project):
    project.write({"pins.txt": "toy==1\n", "b/requirements.lock": "toy==1\n", "a/train.py": ""})
    os.symlink("../pins.txt", project.path / "a/requirements.txt")
    project.commit()
    (project.path / "b/requirements.lock").unlink()
    project.write({"pins.txt": "toy==2\n", "b/requirements.txt": "toy==2\n"})
    assert moved(project, folder="a") == moved(project, folder="b") == [Moved("toy", "1", "2")]


@pytest.mark.parametrize(
    ("base", "new", "words"),
    [
        ({}, {"requirements.txt": "toy\n"}, "There is no lock"),
        ({}, {"requirements.txt": "toy==1\n"}, "is not in main"),
        ({"requirements.txt": "toy==1\n-r private.txt\n"}, {}, "that file is not here"),
        ({"requirements.txt": "toy==1\n"}, {"requirements.txt": "a==1\n<<<<<<< HEAD\ntoy==2\n"}, "at line 2"),
        ({"requirements.txt": "toy==2\n"}, {"requirements.txt": "toy>=2\ntoy==1\n"}, "both toy==1 and toy>=2"),
    ],
)
def test_what_cannot_be_compared_never_passes(project, base, new, words):
    project.commit(base)
    project.write(new)
    with pytest.raises(InputError, match=words):
        moved(project)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("comand = 'x'", "has no key `comand`. Did you mean `command`?"),
        ("fix = true", "Pass --fix on the command line."),
        ("python = 3.10", "Put it in quotes."),
        ("judge = 'speed'", "pyproject.toml: judge:"),
        ("explain = false\nno-explain = true", "twice"),
        ("timeout = ", "pyproject.toml cannot be read"),
    ],
)
def test_a_wrong_option_is_an_error_even_if_no_pin_moved(project, check, options, words):
    project.commit({"requirements.txt": "toy==1.0.0\n", "pyproject.toml": f"[tool.bisector]\n{options}\n"})
    done = check()
    assert done.returncode == 2 and words in done.stderr


def test_options_come_from_the_project_and_the_command_line_wins(project, check, machine):
    options = """[tool.bisector]
command = "python scripts/fit.py"
lock = "pins.txt"
with = "sidecar"
env = { A = 1, B = "two" }
max-runs = 2
timeout = 30
stop_after = 5
"""
    project.commit({"ml/pyproject.toml": options, "ml/pins.txt": "toy==1.0.0\n", "ml/scripts/fit.py": "import toy"})
    project.write({"ml/pins.txt": "toy==1.0.1\n"})
    result = check("--json", "--timeout=40", "--env=C=3", folder="ml/scripts").result
    asked = Local(machine.settings).report(result["id"]).options
    expected = {"command": "python scripts/fit.py", "max_runs": 2, "timeout": 40, "stop_after": 5}
    assert asked.items() >= expected.items() and "sidecar" in asked["with"] and list(asked["env"]) == ["A", "B", "C"]


def test_an_upgrade_that_was_committed_to_the_default_branch_is_pointed_out(check, tmp_path):
    project = Project.started(tmp_path / "other", branch="master")
    project.commit({"requirements.txt": "toy==1.0.0\n"})
    project.commit({"requirements.txt": "toy==1.3.0\n", ".python-version": "3.11\n"})
    project.write({".python-version": "3.12.1\n"})
    done = check(inside=project)
    assert done.returncode == 0 and "bisector check --base HEAD~1" in done.stdout
    assert "Python 3.11 to 3.12 in .python-version is not checked" in done.stdout


@pytest.mark.parametrize(("asked", "is_stale"), [("Toy>=1.3", True), ("toy>=0.9", False)])
def test_an_upgrade_that_the_lock_lacks_is_pointed_out(check, project, asked, is_stale):
    project.commit({"requirements.txt": "toy==1.0.0\n"})
    project.write({"pyproject.toml": f'[project]\nname = "a"\ndependencies = ["{asked}"]\n'})
    done = check()
    assert done.returncode == 0 and ("requirements.txt is out of date" in done.stdout) == is_stale


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "[project]\ndependencies = [\n  \"Toy[a] >= 1.3, <2 ; os_name > '1'\", # why\n  'toy2==1.3',\n]\n",
            ">= 1.2.0",
        ),
        ("[dependency-groups]\ndev = [{include-group = 'a'}, 'toy (==1.3)']\n", "==1.2.0"),
        ('[tool.poetry.dependencies]\ntoy = "^1.3" # why\n', "^1.2.0"),
        ('[tool.poetry.group.ml.dependencies]\ntoy = { version = "1.3", extras = ["a"] }\n', '"1.2.0'),
    ],
)
def test_only_a_limit_that_excludes_the_held_version_moves(old, new):
    assert allowing(old, {"toy": "1.2.0"}) == old.replace(new.replace("1.2.0", "1.3"), new, 1)
    assert allowing(old, {"toy": "1.3"}) == old

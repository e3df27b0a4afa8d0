"""A project runs as it is: its commands, metadata, extras, lock and build."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from bisector.errors import InputError
from bisector.index.client import Index
from bisector.repro import intake, project
from bisector.repro.forms import Given
from bisector.spec import Options
from cli import reading
from tests.rig.index import wheel
from workers.environments import interpreters

TWO = {"good": "1.0", "bad": "2.0"}
PYPROJECT = """[project]
name = "mine"
version = "0.3"
requires-python = ">=3.8"
dependencies = ["toy>=2", "dep"]
[project.optional-dependencies]
plots = ["drawing"]
all = ["mine[plots]"]
[project.scripts]
mine-fit = "mine.cli:main"
[dependency-groups]
base = ["checking"]
test = [{include-group = "base"}]
dev = ["editor"]
"""
CLI = """from importlib.metadata import version
import toy
def main():
    assert version("mine") == "0.3"
    assert toy.N < 1, "the bug"
"""
FILES = {"pyproject.toml": PYPROJECT, "src/mine/__init__.py": "", "src/mine/cli.py": CLI, "docs/conf.py": "import jax"}
UV_LOCK = """version = 1
[[package]]
name = "dep"
version = "1"
source = { registry = "https://example.invalid/simple" }
[[package]]
name = "mine"
version = "0.3"
source = { editable = "." }
dependencies = [{ name = "dep" }]
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def index(own_index):
    for number, version in enumerate(["1.0", "2.0"]):
        own_index.publish("toy", version, f"N = {number}", day=10)
    for name, version in (("dep", "1"), ("dep", "2"), ("drawing", "1")):
        own_index.publish(name, version)
    return own_index


def encoded(files):
    return {name: text.encode() for name, text in files.items()}


@pytest.fixture
def ask(machine):
    def ask(files, **typed):
        options = Options(**{"package": "toy", "command": "mine-fit"} | TWO | typed)
        repro = Given("mine", encoded(files)).read(options)
        return intake.ask(repro, options, machine.settings, Index(machine.settings))

    return ask


def paste(commands, folder, index, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(folder), "UV_DEFAULT_INDEX": index.simple} | variables
    return subprocess.run(["sh", "-ec", commands], cwd=folder, env=environment, capture_output=True, text=True)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_its_command_metadata_extra_and_lock(machine):
    report = machine.bisect(encoded(FILES | {"uv.lock": UV_LOCK}), "mine", command="mine-fit", extra=["All"], **TWO)
    assert report.bisection.first == "2.0" and "the bug (at src/mine/cli.py:5)" in report.bisection.message
    assert report.sides[0].pins == ["dep==1", "drawing==1", "toy==1.0"] and report.options["dependencies"] == "locked"
    assert "--no-deps -e ." in report.sides[0].commands


def test_groups_come_when_asked_for_and_those_for_tests_with_pytest(ask):
    assert ask(FILES).spec.requirements == ("dep",)
    assert ask(FILES, extra=["dev"]).spec.requirements == ("dep", "editor")
    assert ask(FILES, command="python -m pytest src/mine/cli.py").spec.requirements == ("checking", "dep", "pytest")
    with pytest.raises(InputError, match=r"no extra or dependency group named plot\. It has all, base, dev, plots"):
        ask(FILES, extra=["plot"])


def test_the_lock_is_the_default_and_can_be_set_aside(ask):
    locked = FILES | {"uv.lock": UV_LOCK}
    for line, kept in (("dep<2", "dep"), ("dep>=2", "dep>=2")):
        limited = locked | {"pyproject.toml": PYPROJECT.replace('"dep"', f'"{line}"')}
        assert ask(limited).spec.requirements == (kept,)
    assert ask(locked, dependencies="dated").spec.project.locked == ()
    assert ask(locked, requirements=["dep==2"]).spec.project.locked == ()
    frozen = ask({"a.py": "", "requirements.txt": "dep==1\ntoy==1.0"}, command="a.py").spec
    assert (frozen.dependencies, frozen.requirements, *map(str, frozen.project.locked)) == (
        "locked",
        ("dep",),
        "dep==1",
    )
    with pytest.raises(InputError, match=r"locked needs a project with uv\.lock"):
        ask(FILES, dependencies="locked")
    with pytest.raises(InputError, match=r"uv\.lock cannot be read as a lock, at line 11.*--dependencies dated"):
        ask(FILES | {"uv.lock": UV_LOCK + "<<<<<<< HEAD\n"})


def test_a_dependency_group_that_is_broken_matters_only_if_asked_for(ask):
    files = FILES | {"pyproject.toml": PYPROJECT + 'loop = [{include-group = "loop"}]'}
    assert "editor" in ask(files, extra=["dev"]).spec.requirements
    with pytest.raises(InputError, match="group loop cannot be read: Cyclic"):
        ask(files, extra=["loop"])


def test_a_freeze_from_ubuntu_and_a_legacy_range_of_pythons(ask):
    setup = "from setuptools import setup\nsetup(name='mine', python_requires='>=3.5.*')"
    files = {"setup.py": setup, "a.py": "", "requirements.txt": "dep==1\npython-debian===0.1.43ubuntu1\n~umpy==1.26\n"}
    question = ask(files, command="a.py")
    assert (question.spec.requirements, question.spec.project.requires_python) == (("dep",), ">=3.5")
    assert any("python-debian" in notice for notice in question.notices)


def test_the_secrets_in_a_projects_locks_are_not_kept(ask):
    lines = "dep==1\n-i https://me:SECRET@a.invalid/simple\nc @ https://a.invalid/SECRET3/c-1-py3-none-any.whl\n"
    question = ask(
        {"a.py": "", "requirements.txt": lines, "uv.lock": UV_LOCK.replace("//", "//me:SECRET@")}, command="a.py"
    )
    assert "SECRET" not in f"{dict(question.repro.files)}{question.notices}{question.spec}"
    assert "Masked what may be passwords or tokens in requirements.txt, uv.lock." in question.notices


def test_a_dependency_from_elsewhere_is_never_taken_from_the_index(ask):
    sources = "[tool.uv.sources]\ncore = {workspace = true}\nfork = {git = 'https://example.invalid/fork'}"
    files = {
        "pyproject.toml": f"[project]\nname = 'mine'\ndependencies = ['core', 'fork>=1']\n{sources}",
        "libs/core/pyproject.toml": "[project]\nname = 'core'\ndependencies = ['dep']",
        "libs/core/src/core.py": "",
        "a.py": "import core",
    }
    question = ask(files, command="a.py")
    assert question.spec.requirements == ("dep",) and "libs/core/src" in question.spec.project.roots
    assert any("Ignored the requirement `fork @" in notice for notice in question.notices)


def test_a_workspace_with_no_project_at_its_root_has_all_of_its_members(ask):
    files = {
        "pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']",
        "libs/core/pyproject.toml": "[project]\nname = 'core'\ndependencies = ['dep']",
        "libs/core/src/core.py": "",
        "docs/pyproject.toml": "[project]\nname = 'docs'\ndependencies = ['drawing']",
        "a.py": "import core",
    }
    spec = ask(files, command="a.py").spec
    assert spec.requirements == ("dep",) and "libs/core/src" in spec.project.roots


def test_a_launcher_is_left_out_of_the_command(ask):
    commands = {
        "uv run a.py": "python a.py",
        "uv run --locked a.py -x": "python a.py -x",
        "poetry run pytest": "pytest",
    }
    assert {typed: ask({"a.py": "", "b.py": ""}, command=typed).repro.command[-1] for typed in commands} == commands
    with pytest.raises(InputError, match="--extra NAME"):
        ask({"a.py": "", "b.py": ""}, command="uv run --extra cpu a.py")


def test_the_source_of_the_package_under_test_is_refused(ask):
    with pytest.raises(InputError, match="source of mine itself"):
        ask(FILES, package="mine")


@pytest.mark.parametrize(
    "files",
    [
        {
            "pyproject.toml": "[tool.poetry]\nname='mine'\npackages=[{include='mine', from='lib'}]\n"
            "[tool.poetry.dependencies]\npython='>=3.9'\ndep='^1.2'\ndrawing={version='*', optional=true}\n"
            "[tool.poetry.extras]\nplots=['drawing']\n[tool.poetry.scripts]\nfit='mine:main'"
        },
        {
            "setup.py": "from setuptools import setup\nNEEDS = ['dep>=1.2,<2']\nsetup(name='mine', version=read(),"
            "install_requires=NEEDS, python_requires='>=3.9', extras_require={'plots': ['drawing']},"
            "package_dir={'': 'lib'}, entry_points={'console_scripts': ['fit = mine:main']})"
        },
        {
            "setup.cfg": "[metadata]\nname = mine\n[options]\npython_requires = >=3.9\npackage_dir =\n  =lib\n"
            "install_requires =\n  dep>=1.2,<2\n[options.extras_require]\nplots = drawing\n"
            "[options.entry_points]\nconsole_scripts =\n  fit = mine:main"
        },
    ],
)
def test_each_tools_way_of_describing_a_project(files):
    found = project.read(encoded(files | {"lib/mine/__init__.py": ""}))
    assert (found.name, found.requires_python, found.dependencies) == ("mine", ">=3.9", ["dep>=1.2,<2"])
    assert (found.groups, found.scripts, found.roots) == ({"plots": ["drawing"]}, {"fit": "mine:main"}, [".", "lib"])


def test_requires_python_rules_out_the_python_of_the_day(machine, monkeypatch):
    monkeypatch.setattr(interpreters, "installed", lambda *_: None)
    older = f"3.{sys.version_info.minor - 1}"
    files = encoded(FILES | {"pyproject.toml": PYPROJECT.replace(">=3.8", f"=={older}.*")})
    assert f"Python {older} is needed" in machine.bisect(files, "mine", command="mine-fit", **TWO).bisection.message


def test_a_build_runs_in_the_sandbox_and_tells_what_reading_cannot(machine, tmp_path):
    made = {
        "mine/cli.py": "",
        "mine/_made.py": "",
        "mine-0.3.dist-info/entry_points.txt": "[console_scripts]\nFit=mine.cli:main",
    }
    name, content = wheel("mine", "0.3", made, ["dep<2", "toy>=2", "drawing; extra == 'plots'", "editor; extra == 'x'"])
    backend = f"""import contextlib
def build_wheel(folder):
    with contextlib.suppress(OSError):
        open({str(tmp_path / "escaped")!r}, "w")
    open(folder + "/{name}", "wb").write({content!r})
"""
    files = {
        "pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
        "[project]\nname = 'mine'\ndynamic = ['version', 'dependencies']",
        "backend.py": backend,
        "python/mine/cli.py": f"import mine._made\n{CLI}",
    }
    report = machine.bisect(encoded(files), "mine", command="Fit", extra=["plots"], **TWO)
    assert "the bug (at python/mine/cli.py:6)" in report.bisection.message
    assert report.sides[0].pins == ["dep==1", "drawing==1", "toy==1.0"] and not (tmp_path / "escaped").exists()


def test_a_test_brings_its_project_and_so_does_a_script_that_imports_from_it(tmp_path):
    write(tmp_path, FILES | {"tests/test_a.py": "def test_b(): pass", "tests/requirements.txt": "", "alone.py": "pass"})
    write(tmp_path, {"scripts/train.py": "import datasets", "scripts/datasets.py": ""})
    unset = dict.fromkeys(("env", "data", "block", "package", "no_explain"))

    def read(path):
        given, options = reading.read(unset | {"source": f"{tmp_path}/{path}"}, local=False)
        return given.read(options)

    assert read("tests/test_a.py::test_b").command[-1] == "pytest tests/test_a.py::test_b"
    assert "src/mine/cli.py" in read("tests/test_a.py").files and list(read("alone.py").files) == ["alone.py"]
    script = read("scripts/train.py")
    assert script.command[-1] == "python scripts/train.py" and "scripts/datasets.py" in script.files


def test_the_reports_commands_work_when_pasted(machine, index, tmp_path):
    train = "import os, toy\nfrom mine import LIMIT\nassert os.environ['KEY'] and toy.N < LIMIT, 'the bug'"
    files = {
        "pyproject.toml": "[project]\nname='mine'",
        "src/mine/__init__.py": "LIMIT = 1",
        "src/mine/train.py": train,
    }
    report = machine.bisect(encoded(files), "mine", command="python -m mine.train", env={"KEY": "s3cret"}, **TWO)
    write(folder := tmp_path / "checkout", files)
    good, bad = (side.commands for side in report.sides)
    assert "s3cret" not in good and "set KEY first" in paste(good, folder, index).stderr
    assert paste(good, folder, index, KEY="x").returncode == 0
    assert "the bug" in paste(bad, folder, index, KEY="x").stderr

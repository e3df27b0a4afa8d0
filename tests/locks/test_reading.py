"""Locks as their tools wrote them, and as people save and paste them. All in written/ describe one project."""

from dataclasses import replace
from pathlib import Path

import pytest

from bisector.errors import InputError
from bisector.locks import markers
from bisector.locks.ends import untried
from bisector.locks.lock import BrokenLockError, Format, Reason
from bisector.locks.reading import read
from bisector.locks.requirements import included_files
from bisector.repro.source import decode
from tests.locks import made_up

WRITTEN = {
    "freeze": Format.REQUIREMENTS,
    "exported": Format.REQUIREMENTS,
    "pip-list": Format.PIP_LIST,
    "conda-list": Format.CONDA_LIST,
    "micromamba-list": Format.CONDA_LIST,
    "conda-env": Format.CONDA_ENV,
    "conda-env-no-builds": Format.CONDA_ENV,
    "pdm": Format.PDM,
    "pipfile": Format.PIPFILE,
    "uv": Format.UV,
    "poetry": Format.POETRY,
    "pylock": Format.PYLOCK,
}
VERSIONS = {"idna": "3.7", "iniconfig": "2.0.0", "tqdm": "4.66.4", "typing-extensions": "4.12.2"}
RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "comments": lambda text: f"# before the upgrade\n\n{text}\n# the end".encode(),
    "letter case": lambda text: text.replace("tqdm", "TQDM").replace("idna", "Idna").encode(),
    "title": lambda text: f"My environment, as of 3 May:\n\n{text}".encode(),
    "prompt and fences": lambda text: f"```\n(env) $ cat it\n{text}```\n".encode(),
}


def written(name):
    return (Path(__file__).parent / "written" / f"{name}.txt").read_text()


def without_lines(lock):
    return replace(lock, skipped=[entry.reason for entry in lock.skipped])


@pytest.mark.parametrize("name", WRITTEN)
def test_each_format_is_known_by_its_content(name):
    lock = read(written(name))
    assert lock.format == WRITTEN[name] and lock.versions("3.11").items() >= VERSIONS.items()


@pytest.mark.parametrize("name", WRITTEN)
def test_resaving_changes_nothing(name):
    for way, resave in RESAVED.items():
        assert without_lines(read(decode(resave(written(name)), name))) == without_lines(read(written(name))), way


@pytest.mark.parametrize("name", ["exported", "uv", "poetry", "pylock"])
def test_markers_are_read_for_linux_and_each_python(name):
    lock = read(written(name))
    assert (lock.versions("3.10"), lock.versions("3.12")) == (VERSIONS | {"idna": "3.4"}, VERSIONS)
    [skipped] = lock.skipped
    assert (skipped.text, skipped.reason) == ("colorama==0.4.6", Reason.OTHER_PLATFORM)
    assert "colorama" in "".join(written(name).split("\n")[skipped.line - 1 : skipped.line + 1])


@pytest.mark.parametrize("name", ["uv", "poetry", "pdm"])
def test_groups_and_the_range_of_pythons_are_kept(name):
    lock = read(written(name))
    assert [pin.name for pin in lock.pins if pin.optional] == ["iniconfig"]
    assert lock.requires_python == "<3.13,>=3.10"


def test_a_lock_of_poetry_1_has_its_markers_on_the_edges():
    lines = [line for line in written("poetry").split("\n") if not line.startswith(("groups", "markers"))]
    lock = read("\n".join(lines))
    assert lock.versions("3.11") == VERSIONS and lock.skipped[0].text == "colorama==0.4.6"


def test_conda_gives_its_python_and_the_names_of_the_index():
    rows = "pytorch 2.1.0 py3.11_cuda12.1_0 pytorch\nnumpy 1.26.0 py311h1_0\nnumpy 1.26.4 pypi_0 pypi\n"
    lock = read(written("conda-list") + rows)
    assert lock.python == "3.11" and lock.versions("3.11").items() >= {"torch": "2.1.0", "numpy": "1.26.4"}.items()
    assert any(entry.text.startswith("openssl") and entry.reason == Reason.NOT_PYTHON for entry in lock.skipped)
    assert read("python=3.9.1=h1_0\nsix=1.16.0=pyh6_0").versions("3.9") == {"six": "1.16.0"}


def test_lines_that_cannot_be_installed_are_listed():
    lock = read("torch==2.1.0+cu121\n-e .\nmine @ git+https://example.invalid/a\nnumpy>=1\n--pre\n-r more.txt\n")
    assert [(str(pin), pin.build) for pin in lock.pins] == [("torch==2.1.0", "cu121")]
    reasons = [Reason.NOT_FROM_INDEX, Reason.NOT_FROM_INDEX, Reason.NOT_EXACT, Reason.OPTION, Reason.NOT_GIVEN]
    assert [(entry.line, entry.reason) for entry in lock.skipped] == list(enumerate(reasons, start=2))
    assert [entry.text for entry in read("six 1.16.0\nmine 0.1 /home/me/mine").skipped] == ["mine 0.1"]


@pytest.mark.parametrize("name", ["pdm", "pipfile"])
def test_markers_and_groups_of_pdm_and_pipenv(name):
    lock = read(written(name))
    assert lock.versions("3.11") == VERSIONS and [pin.name for pin in lock.pins if pin.optional] == ["iniconfig"]
    assert [(entry.name, entry.reason) for entry in lock.skipped] == [("colorama", Reason.OTHER_PLATFORM)]


def test_an_export_with_no_builds_installs_what_one_with_builds_does():
    with_builds, without = read(written("conda-env")), read(written("conda-env-no-builds"))
    assert with_builds.pins == without.pins and without.python == "3.11"


def test_an_environment_written_by_hand_pins_only_full_versions():
    lock = read("dependencies:\n- python=3.10\n- pytorch::pytorch=2.1.0\n- numpy=1.26\n- scipy >=1.1\n- mkl\n- six\n")
    assert (lock.python, lock.versions("3.10")) == ("3.10", {"torch": "2.1.0"})
    loose = [entry.text for entry in lock.skipped if entry.reason is Reason.NOT_EXACT]
    assert loose == ["numpy==1.26.*", "scipy>=1.1", "six"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("six==1\n~umpy==1.26.4", Reason.LEFT_OVER),
        ("six==1\n-rotobuf==3.20", Reason.LEFT_OVER),
        ("WARNING: Ignoring invalid distribution ~umpy\nPackage Version\nsix 1\n~umpy 1.26.4", Reason.LEFT_OVER),
        ("six 1 pypi_0 pypi\n~umpy 1.26.4 pypi_0 pypi", Reason.LEFT_OVER),
        ("six==1\nWARNING: No metadata found\npython-debian===0.1.43ubuntu1", Reason.NOT_A_VERSION),
        ("six==1\ndistro-info==0.23ubuntu1", Reason.NOT_A_VERSION),
        ("six 1\npython-debian 0.1.43ubuntu1", Reason.NOT_A_VERSION),
    ],
)
def test_what_a_real_machine_has_lying_about_is_skipped(text, reason):
    lock = read(text)
    assert lock.versions("3.11") == {"six": "1"} and [entry.reason for entry in lock.skipped] == [reason]


def test_each_machine_gets_its_own_pins():
    lock = read("a==1 ; platform_machine == 'aarch64'\na==2 ; platform_machine == 'x86_64'\nb==1")
    versions = [lock.on(machine).versions("3.11") for machine in ("aarch64", "x86_64", "ppc64le")]
    assert versions == [{"a": "1", "b": "1"}, {"a": "2", "b": "1"}, {"b": "1"}]


def test_included_files_are_read_and_constraints_ask_for_nothing():
    files = {"sub/base.txt": "-c ../limits.txt\n-r base.txt\na==1\nb\nc", "limits.txt": "a==1\nb==2\nc<3\nd==4\ne<5"}
    text = "--requirement=sub/base.txt\n"
    assert included_files(text, files.get) == files
    lock = read(text, load=files.get)
    assert [(str(pin), pin.optional) for pin in lock.pins] == [("a==1", False), ("b==2", True), ("d==4", True)]
    assert [str(entry) for entry in lock.skipped if entry.included == "limits.txt"] == [
        "line 3 of limits.txt, `c<3`: it names no exact version",
        "line 5 of limits.txt, `e<5`: it is a constraint with no exact version",
    ]
    with pytest.raises(BrokenLockError, match=r"line 2 of more\.txt"):
        read("-r more.txt", load={"more.txt": "a==1\nb=2"}.get)


@pytest.mark.parametrize("write", [made_up.requirements, made_up.uv, made_up.pdm, made_up.pylock, made_up.pipfile])
def test_locks_that_differ_in_a_revision_are_not_alike(write):
    text = write([made_up.Package("a", "1")], "https://git.example.invalid/" + "long/" * 50)
    assert untried(read(text), read(f"# moved down\n{text}")) == []
    old, new = untried(read(text), read(text.replace("abc", "abd")))
    assert old.startswith("fork @ ") and old.endswith("abc") and new.endswith("abd")


@pytest.mark.parametrize(
    ("good", "bad", "differing"),
    [
        ("torch==2.1+cu118", "torch==2.1+cu121", ["torch==2.1+cu118", "torch==2.1+cu121"]),
        ("torch==2.1+cu118", "torch==2.2+cu118", []),
        ("a==1\n-r base.txt", "a==2\n-r base.txt", ["-r base.txt"]),
        ("a==1\n~umpy==1", "a==2", []),
        ("a 1 py_0\nmkl 2023 h_0\nopenssl 1 h_0", "a 1 py_0\nmkl 2024 h_0\nopenssl 3 h_0", ["mkl 2023", "mkl 2024"]),
    ],
)
def test_what_differs_and_is_never_installed(good, bad, differing):
    assert untried(read(good), read(bad)) == differing


def test_poetry_tells_forks_by_the_commit_that_it_resolved():
    text = made_up.poetry([made_up.Package("a", "1")], 'x"\nreference = "main"\nresolved_reference = "abc')
    assert untried(read(text), read(text.replace('"abc"', '"abd"'))) == ["fork @ x abc", "fork @ x abd"]


@pytest.mark.parametrize("legacy", [">=3.7.*", ">= 3.7.*, <4", ">3.7*", ">=2.7,!=3.6*"])
def test_a_legacy_range_of_pythons(legacy):
    assert markers.allows(legacy, "3.8") and not markers.allows(legacy, "3.6") and markers.allows("any", "3.6")


@pytest.mark.parametrize("name", WRITTEN)
def test_a_broken_lock_is_refused_with_its_line(name):
    lines = written(name).split("\n")
    place = next(number for number, line in enumerate(lines) if "4.66.4" in line and "specifier" not in line)
    lines.insert(place, "<<<<<<< HEAD")
    with pytest.raises(BrokenLockError, match=f"old cannot be read as a lock, at line {place + 1}:"):
        read("\n".join(lines), "old")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("numpy=1.26\nsix==1", "line 1"),
        ("six==1\nSix==2", "line 2: Six is pinned a second time"),
        ("version = 1\n\n[[package]]\nname = 'a'", "line 3: the entry has no 'source'"),
        (
            '[[packages]]\nname = "a"\nversion = "2"\nsdist = {path = "a-1.tar.gz", hashes = {md5 = ""}}',
            "line 1: Version in",
        ),
        ("a==1\n" * 101, "line 101: a is listed over 100 times"),
        ("import torch\nprint(1)", "pins no package"),
        ("", "pins no package"),
    ],
)
def test_what_is_no_lock_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("constraint", "specifier"),
    [("^3.9", ">=3.9,<4"), ("^0.2.3", ">=0.2.3,<0.3"), ("~1.2", ">=1.2,<1.3"), ("1.2", "==1.2"), ("*", "")],
)
def test_poetrys_ranges(constraint, specifier):
    assert markers.from_poetry(constraint) == specifier

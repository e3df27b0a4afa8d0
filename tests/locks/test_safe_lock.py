"""The safe lock is the bad lock's own text, with only the changes that it reports."""

import random
import re
import tomllib
from dataclasses import replace

import pytest
from packaging.pylock import Pylock

from bisector.locks.reading import read
from bisector.locks.safe.records import HeldPin
from bisector.locks.safe.rewriting import safe_lock
from bisector.locks.secrets import masked
from tests.locks import made_up
from tests.locks.made_up import WRITERS, Package, files_of
from tests.locks.test_reading import WRITTEN, written

TARGET = ("3.11", "x86_64")
OTHER_PLATFORM = "sys_platform == 'win32'"
WORD = re.compile(r"[^\s,{}]+")
FORK = "https://git.example.invalid/me/fork"


def held(text, versions, files=files_of, **included):
    return safe_lock({"": text, **included}, TARGET, versions, files)


def some_packages(chance):
    # Names and versions that hold one another, so that a careless replacement shows.
    names = chance.sample(["ab", "abc", "ab-c", "Big", "c1", "tool", "tool-box", "z"], chance.randint(3, 8))
    return [
        Package(
            name,
            chance.choice(["1.0", "1.0.1", "11.0", "2.0rc1", "2024.1"]),
            marker=chance.choice(["", "python_version >= '3.8'", OTHER_PLATFORM]) if number > 1 else "",
            extra=chance.choice(["", "", "fast"]),
            comment=chance.choice(["", "ab==1.0 was fine", "keep 1.0"]),
            is_dev=chance.random() < 0.3,
        )
        for number, name in enumerate(names)
    ]


@pytest.mark.parametrize("write", WRITERS)
def test_only_versions_hashes_and_secrets_differ(write):
    for seed in range(25):
        chance = random.Random(seed)
        packages, login = some_packages(chance), chance.choice(["", "me:SECRET@"])
        installed = [package for package in packages if package.marker != OTHER_PLATFORM]
        moves = {package: chance.choice(["0.9", "0.10.12"]) for package in chance.sample(installed, 2)}
        expected = [replace(p, version=moves[p], build="py311*") if p in moves else p for p in packages]
        line_end = chance.choice(["\n", "\r\n"])
        bad = write(packages, FORK.replace("//", f"//{login}")).replace("\n", line_end)

        safe = held(masked(bad), {package.name.lower(): version for package, version in moves.items()})

        assert safe.text == write(expected, FORK.replace("//", "//****@") if login else FORK).replace("\n", line_end), (
            seed
        )
        assert set(safe.changes.pins) == {HeldPin(p.name.lower(), p.version, to) for p, to in moves.items()}
        assert safe.changes.caveats == (("Its passwords and tokens are masked as ****.",) if "SECRET" in bad else ())
        reported = {line[1:] for line in safe.changes.diff.splitlines()}
        assert set(masked(bad).splitlines()) ^ set(safe.text.splitlines()) <= reported


@pytest.mark.parametrize("write", WRITERS)
def test_adding_and_removing_leave_the_other_entries_alone(write):
    for seed in range(10):
        packages = some_packages(random.Random(seed))
        gone = packages[seed % 2]
        safe = held(write(packages, FORK), {gone.name.lower(): None, "added": "3.0"})
        without = write([package for package in packages if package is not gone], FORK)
        assert read(safe.text).versions("3.11") == read(without).versions("3.11") | {"added": "3.0"}
        remaining = iter(WORD.findall(safe.text))
        assert all(word in remaining for word in WORD.findall(without)), seed
        needs_its_tool = write in (made_up.uv, made_up.poetry, made_up.poetry_of_2021, made_up.pdm)
        assert ["has to lock again" in caveat for caveat in safe.changes.caveats] == [True, True] * needs_its_tool


@pytest.mark.parametrize("name", WRITTEN)
def test_a_lock_as_its_tool_wrote_it(name):
    bad = f"My lock:\n```\n{written(name)}```\n"
    safe = held(bad, {"tqdm": "4.60.0"})
    assert read(safe.text).versions("3.11") == read(bad).versions("3.11") | {"tqdm": "4.60.0"}
    assert "b75ca56b41" not in safe.text and ("b75ca56b41" in bad) == (
        files_of("tqdm", "4.60.0")[0].sha256 in safe.text
    )
    changed = [line for line in safe.changes.diff.splitlines()[2:] if not line.startswith("@@")]
    assert all(re.search(r"4\.66\.4|4\.60\.0|sha256|^.(wheels = \[|\])$", line) for line in changed)


def test_only_the_entry_that_ran_changes():
    safe = held("a==1 ; platform_machine == 'aarch64'\na==2 ; platform_machine != 'aarch64'\n", {"a": "1.5"})
    assert safe.text == "a==1 ; platform_machine == 'aarch64'\na==1.5 ; platform_machine != 'aarch64'\n"


def test_a_build_stays():
    assert held("torch==2.3.0+cu121\n", {"torch": "2.2.2"}).text == "torch==2.2.2+cu121\n"


def test_old_hashes_never_stay_beside_a_new_version():
    safe = held("a==2 --hash=sha256:01 --hash=sha256:02  # why\n", {"a": "1"}, lambda name, version: [])
    assert (safe.text, safe.changes.caveats) == (
        "a==1  # why\n",
        ("The index gives no hashes for a 1, so it has none.",),
    )


def test_a_pin_in_an_included_file_is_given_as_changed_lines():
    safe = held("-c limits.txt\na\nb==1\n", {"a": "1"}, **{"limits.txt": "a==2\n"})
    assert safe.text == "-c limits.txt\na\nb==1\n" and "limits.txt" in safe.changes.caveats[0]
    assert safe.changes.diff == "--- limits.txt\n+++ limits.txt\n@@ -1 +1 @@\n-a==2\n+a==1\n"


def test_files_stay_on_the_locks_own_index():
    def mirrored(name, version):
        return [replace(f, url=f"https://mirror.invalid/x/packages/aa/{f.name}") for f in files_of(name, version)]

    safe = held(written("pylock"), {"tqdm": "4.60.0"}, mirrored)
    assert "https://example.invalid/packages/aa/tqdm-4.60.0.tar.gz" in safe.text and not safe.changes.caveats
    assert "not the lock's" in held(written("pylock"), {"tqdm": "4.60.0"}).changes.caveats[0]


def test_uv_would_undo_a_version_that_the_project_excludes():
    assert "demo asks for tqdm==4.66.4" in held(written("uv"), {"tqdm": "4.60.0"}).changes.caveats[0]


def test_a_pylock_with_a_table_for_each_file():
    def as_pip_writes(name):
        wheel = files_of(name, "2")[0]
        return (
            f'[[packages]]\nname = "{name}"\nversion = "2"\n\n[[packages.wheels]]\nname = "{wheel.name}"\n'
            f'url = "{wheel.url}"\n\n[packages.wheels.hashes]\nsha256 = "{wheel.sha256}"\n\n'
        )

    safe = held(f'lock-version = "1.0"\ncreated-by = "pip"\n\n{as_pip_writes("a")}{as_pip_writes("b")}', {"a": "1"})
    [wheel] = Pylock.from_dict(tomllib.loads(safe.text)).packages[0].wheels
    assert wheel.hashes == {"sha256": files_of("a", "1")[0].sha256} and safe.text.endswith(as_pip_writes("b"))

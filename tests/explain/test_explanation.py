"""Which package and which lines, on toy releases."""

import hashlib
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisector.explain.minimiser import minimise, smallest_group
from workers.environments import overlays

ASK = {"good": "1.0", "bad": "2.0", "explain": True}
SPACE = "\n\n\n\n"


def module(rate="1", scale="1", note="old"):
    functions = {"label": repr(note), "rate": rate, "unused": repr(note), "scale": scale}
    return SPACE.join(f"def {name}():\n    return {value}\n" for name, value in functions.items())


def publish(index, name, version, day=0, requires=(), extra=None, **values):
    files = {f"{name}/core.py": module(**values), f"{name}/about.py": f"VERSION = {version!r}\n"} | (extra or {})
    index.publish(name, version, f"from {name}.core import *\nfrom {name} import about\n", day, requires, files)


def asserting(name, condition="lib.rate() * lib.scale() == 1"):
    return f"import {name} as lib\nlib.label()\nassert {condition}\n"


def fingerprint(home):
    files = [path for name in ("environments", "uv") for path in (home / name).rglob("*.py*") if path.is_file()]
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def test_the_one_hunk_is_found_and_overlays_change_no_cached_file(machine, index, home, tmp_path):
    publish(index, "onehunk", "1.0")
    publish(index, "onehunk", "2.0", rate="2", note="new")
    machine.bisect(asserting("onehunk"), package="onehunk", **ASK | {"explain": False})
    before = fingerprint(home)
    culprit = machine.bisect(asserting("onehunk"), package="onehunk", **ASK).bisection.culprit
    assert before and fingerprint(home) == before
    assert (culprit.files, culprit.confirmed) == (("onehunk/core.py",), ("applied", "reverted"))
    assert culprit.constraint == "onehunk<2.0"
    (tmp_path / "onehunk").mkdir()
    (tmp_path / "onehunk/core.py").write_text(module())
    subprocess.run(["git", "apply"], input=culprit.patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "onehunk/core.py").read_text() == module(rate="2")


def test_two_hunks_that_are_needed_together(machine, index):
    publish(index, "twohunks", "1.0")
    publish(index, "twohunks", "2.0", rate="2", scale="2", note="new")
    repro = asserting("twohunks", "lib.rate() + lib.scale() < 4")
    culprit = machine.bisect(repro, package="twohunks", **ASK).bisection.culprit
    assert culprit.patch.count("+    return 2") == 2 and "new" not in culprit.patch


def test_two_causes_that_each_suffice_are_both_in_the_patch(machine, index):
    publish(index, "twocauses", "1.0")
    publish(index, "twocauses", "2.0", rate="2", scale="2")
    found = machine.bisect(
        asserting("twocauses", "lib.rate() * lib.scale() == 1, 'wrong'"), package="twocauses", **ASK
    ).bisection
    assert found.culprit.confirmed == ("applied", "reverted") and found.culprit.patch.count("+    return 2") == 2


@pytest.mark.parametrize("repro", ["assert lib.rate() * other.V == 1, 'wrong'", "print('loss', lib.rate() + other.V)"])
def test_two_harmful_files_are_both_named(machine, index, repro):
    name = f"twofiles{len(repro)}"
    publish(index, name, "1.0", extra={f"{name}/other.py": "V = 1\n"})
    publish(index, name, "2.0", rate="2", note="new", extra={f"{name}/other.py": "V = 2\n"})
    found = machine.bisect(f"import {name} as lib\nfrom {name} import other\n{repro}", package=name, **ASK).bisection
    assert found.culprit.files == (f"{name}/core.py", f"{name}/other.py") and "new" not in found.culprit.patch


@pytest.mark.parametrize("bisected", ["torch", "trainer"])
def test_triton_is_not_blamed_on_a_cpu(machine, own_index, tmp_path, bisected):
    machine.values |= {"index_url": own_index.simple, "home": tmp_path / "home"}
    for day, version in enumerate(["1.0", "2.0"]):
        parts = [f"{name}=={version}" for name in ("triton", "nvidia-cudnn-cu12")]
        for name in ("triton", "nvidia-cudnn-cu12"):
            own_index.publish(name, version, day=10 * day)
        own_index.publish("torch", version, files={"torch/_C.so": version}, day=10 * day, requires=parts)
        own_index.publish("trainer", version, day=10 * day, requires=["torch"])
    repro = "import torch\nassert open(torch.__path__[0] + '/_C.so').read() == '1.0'"
    found = machine.bisect(repro, package=bisected, **ASK).bisection
    said = " ".join([found.message, found.explanation, *found.notes])
    assert found.culprit.package == "torch" and "cannot build; --nightly" in said
    assert not any(word in said for word in ("triton", "nvidia", "--build"))


def test_a_dependency_is_blamed_and_its_own_releases_are_bisected(machine, index):
    for number in range(1, 7):
        publish(index, "guilty", f"0.{number}", day=3 * number, rate=str(1 + (number >= 4)))
    for version, day in (("1.0", 3), ("2.0", 18)):
        index.publish("innocent", version, "from guilty import *", day, ["guilty", "bystander"])
        index.publish("bystander", version, day=day)
    found = machine.bisect(asserting("innocent"), package="innocent", **ASK).bisection
    assert found.first == "2.0" and found.message.startswith("guilty 0.4 is the cause, not innocent")
    assert (found.culprit.before, found.culprit.files) == ("0.3", ("guilty/core.py",))


def test_two_packages_that_are_needed_together(machine, index):
    for version, day in (("1.0", 0), ("2.0", 9)):
        index.publish("partner", version, f"N = {version}", day)
        index.publish("pair", version, f"import partner\nN = {version} + partner.N", day, ["partner"])
    found = machine.bisect("import pair\nassert pair.N < 4", package="pair", **ASK).bisection
    assert "as well" in found.explanation
    assert {found.culprit.package, found.culprit.together_with[0].split()[0]} == {"pair", "partner"}


@pytest.mark.parametrize(
    ("name", "data", "narrowed"), [("native", "kernel.so", "compiled"), ("plain", "a.txt", "hunks")]
)
def test_compiled_code_is_blamed_only_on_evidence(machine, index, name, data, narrowed):
    for version in ("1.0", "2.0"):
        rate = f"float(open(__file__[:-7] + {data!r}).read())"
        publish(
            index, name, version, extra={f"{name}/{data}": version, f"{name}/_C.so": version}, rate=rate, note=version
        )
    culprit = machine.bisect(asserting(name), package=name, **ASK).bisection.culprit
    assert (culprit.narrowed, culprit.files) == (narrowed, (f"{name}/{data}",) if narrowed == "hunks" else ())


@pytest.mark.parametrize("repro", ["print(f'loss={lib.loss()}')", "assert lib.loss() < 0.3"])
def test_half_of_a_refactoring_is_not_the_patch(machine, index, repro):
    name = f"halved{len(repro)}"
    for version, new in (("1.0", False), ("2.0", True)):
        files = {
            f"{name}/batch.py": f"def losses(error):\n    return [error{'' if new else ' / 8'}] * 8\n",
            f"{name}/mean.py": f"def mean(losses):\n    return sum(losses){' / 8' if new else ''}\n",
            f"{name}/optim.py": f"def error():\n    return {0.5 if new else 0.25}\n",
        }
        code = "from . import batch, mean, optim\ndef loss(): return mean.mean(batch.losses(optim.error()))"
        index.publish(name, version, code, files=files)
    culprit = machine.bisect(f"import {name} as lib\n{repro}", package=name, **ASK).bisection.culprit
    assert culprit.files == (f"{name}/optim.py",)


@pytest.mark.parametrize("guilty", ["kernel", "units"])
def test_environments_are_not_crossed_against_a_declared_requirement(machine, index, guilty):
    host, units, kernel = (f"{name}{guilty}" for name in ("host", "units", "kernel"))
    for version, day, new in (("1.0", 0, 0), ("2.0", 9, 1)):
        bugs = {name: f"def error():\n    return {int(new and name == guilty)}\n" for name in ("units", "kernel")}
        index.publish(units, version, f"SCALE = {100**new}{SPACE}{bugs['units']}", day)
        index.publish(kernel, version, bugs["kernel"], day)
        code = f"import {units} as u, {kernel} as k\ndef loss(): return u.SCALE / {100**new} + u.error() + k.error()"
        index.publish(host, version, code, day, [kernel, f"{units}=={version}"])
    found = machine.bisect(f"import {host} as lib\nassert lib.loss() == 1", package=host, **ASK).bisection
    assert found.culprit.package == guilty + guilty and "def error" in found.culprit.patch, found.explanation


def test_a_mixture_that_hangs_is_cut_short_and_is_no_evidence(machine, index, monkeypatch):
    monkeypatch.setattr("bisector.tuning.MIXTURE_SECONDS", 1)
    publish(index, "hanging", "1.0")
    publish(index, "hanging", "2.0", rate="2", note="new")
    repro = (
        "import hanging as h, time\ntime.sleep(900 * ((h.label() == 'new') != (h.rate() == 2)))\nassert h.rate() == 1"
    )
    found = machine.bisect(repro, package="hanging", **ASK).bisection
    assert any("time-out" in (trial.failure or "") for trial in machine.local.trials(found.id))
    assert "def label" in found.culprit.patch and "def rate" in found.culprit.patch


def test_the_budget_ends_with_the_best_so_far(machine, index):
    publish(index, "budget", "1.0")
    publish(index, "budget", "2.0", rate="2")
    found = machine.bisect(asserting("budget"), package="budget", explain_runs=2, **ASK).bisection
    assert (found.culprit.package, found.culprit.files) == ("budget", ()) and "--explain-runs" in found.explanation


@given(st.sets(st.integers(0, 39), min_size=1, max_size=4))
def test_narrowing_finds_exactly_the_changes_that_are_needed(needed):
    assert set(minimise(range(40), lambda chosen: needed <= set(chosen))) == needed


@given(st.integers(0, 39), st.sets(st.integers(0, 39)))
def test_halving_never_blames_a_change_that_does_not_flip(culprit, broken):
    found = smallest_group(range(40), lambda chosen: None if broken & set(chosen) else culprit in chosen, patience=1000)
    assert found == ([] if culprit in broken else [culprit])


lines = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"d\n", b"e\n"]), max_size=40)


@given(lines, lines)
def test_all_hunks_together_turn_one_file_into_the_other(old, new):
    every = range(len(overlays._hunks(old, new)))
    assert overlays._mixed(old, new, every, reverts=False) == b"".join(new)
    assert overlays._mixed(old, new, every, reverts=True) == b"".join(old)


def test_short_trials_find_the_hunk_of_a_long_training(machine, index, monkeypatch):
    monkeypatch.setattr("bisector.tuning.SECONDS_WORTH_SAVING", 0)
    for version, values in {"1.0": {}, "1.1": {}, "1.2": {"rate": "2", "note": "new"}, "2.0": {"rate": "2"}}.items():
        publish(index, "longrun", version, **values)
    repro = """import random, time, longrun
longrun.label()
for step in range(60):
    time.sleep(0.012)
    print(f"loss={longrun.rate() + 0.05 * random.random()}")
"""
    found = machine.bisect(repro, package="longrun", **ASK).bisection
    assert found.first == "1.2" and found.culprit.confirmed == ("applied", "reverted")
    assert "+    return 2" in found.culprit.patch and "new" not in found.culprit.patch
    assert any(trial.status == "short" and trial.purpose == "explain" for trial in machine.local.trials(found.id))

"""Whether a regression is fixed already."""

import random
import shlex

import pytest

from bisector.index.client import Index
from bisector.trial import Recipe
from tests.rig.bisecting import commit_only, repro, simple
from tests.rig.index import PYTHON
from workers.commits import downloads
from workers.environments import interpreters


@pytest.mark.parametrize("is_released", [False, True])
def test_a_regression_that_is_fixed_already_comes_with_the_command_that_finds_the_fix(
    machine, history, tmp_path, is_released
):
    lib = history(f"mended{int(is_released)}")
    simple(lib)
    fix = lib.change("Mend the rate")
    if is_released:
        lib.release("3.0")
    since = commit_only(machine, lib).since
    assert (since.status, since.at) == ("fixed", "3.0" if is_released else f"git:{fix[:10]}")
    if not is_released:
        (tmp_path / "repro.py").write_text(repro(lib))
        assert fix[:10] in machine.cli(*shlex.split(since.command)[1:], "--no-explain").stdout.splitlines()[0]


def test_a_heavy_latest_release_is_not_fetched(machine, history, monkeypatch):
    monkeypatch.setattr("workers.commits.downloads.MOST_MB", 0)
    lib = history("heavy")
    simple(lib)
    lib.release("3.0")
    since = commit_only(machine, lib, commit_runs=0).since
    assert since.status == "unknown" and "would download" in since.message


def test_a_latest_release_that_needs_another_python_is_not_resolved_if_the_imports_are_heavy(
    machine, history, monkeypatch
):
    other = next((p for p in interpreters.candidates(None)[1:4] if interpreters.installed(machine.settings, p)), None)
    if other is None:
        pytest.skip("it needs a second Python")
    lib = history("elsewhere")
    simple(lib)
    lib.index.publish("elsewhere-data", "1.0", files={"elsewhere_data/ballast": random.Random(0).randbytes(10**5)})
    # No resolution could succeed, so any attempt would show in the message.
    lib.index.publish(lib.name, "3.0", day=lib.day + 1, requires=["absent"], requires_python=f"=={other}.*")
    monkeypatch.setattr(downloads, "MOST_MB", 0.05)
    since = commit_only(machine, lib, commit_runs=0, requirements=["elsewhere-data"]).since
    assert since.status == "unknown" and "would download" in since.message


def test_a_large_package_counts_unless_it_is_here_for_that_python(machine, own_index, tmp_path, monkeypatch):
    machine.values |= {"home": tmp_path / "home", "index_url": own_index.simple}
    own_index.publish_toy()
    monkeypatch.setattr(downloads, "MOST_MB", 0)
    machine.bisect("pass", good="1.0.0", bad="1.0.1", max_runs=2)

    def is_heavy(python, **options):
        return downloads.is_heavy(machine.settings, Index(machine.settings), Recipe(python, ("toy==1.3.2",)), **options)

    assert is_heavy(PYTHON) and not is_heavy(PYTHON, at_any_version=True) and is_heavy("3.99", at_any_version=True)


def test_the_latest_release_is_not_called_the_fix(machine, history):
    lib = history("latterly")
    simple(lib)
    lib.change("Mend the rate")
    lib.release("3.0")
    lib.release("4.0")
    message = commit_only(machine, lib, commit_runs=0).since.message
    assert message == "It is gone in latterly 4.0, the latest release, so a release after 2.0 fixed it."


@pytest.mark.parametrize(("needs", "status"), [(">=1", "fixed"), (">=3", "unknown")])
def test_a_pin_of_the_users_is_kept_or_named(machine, history, index, needs, status):
    lib, pinned = history(f"pinning{status}"), f"pinned{status}"
    for version, day in (("1", 0), ("2", 400), ("3", 1)):
        index.publish(pinned, version, day=day)
    simple(lib, requires=[pinned])
    lib.change("Mend the rate")
    lib.release("3.0", requires=[pinned + needs])
    since = commit_only(machine, lib, commit_runs=0, requirements=[f"{pinned}==2"]).since
    assert since.status == status
    assert status == "fixed" or since.message.endswith(f"was not tried: it does not install with {pinned}==2.")


@pytest.mark.parametrize(("pace", "status"), [(3, "fixed"), (20, "unknown")])
def test_a_spike_is_not_called_fixed_by_a_release_that_learns_less(machine, index, pace, status):
    name = f"spiky{pace}"
    for version, code in {"1.0": "3, 0", "2.0": "3, 5", "3.0": f"{pace}, 0"}.items():
        index.publish(name, version, f"PACE, SPIKE = {code}")
    script = f"""import math, random, {name} as lib
floor = 0.2 + 0.1 * random.random()
for step in range(40):
    print(f"step {{step}} loss={{floor + math.exp(-step / lib.PACE) + lib.SPIKE * (step == 20):.4f}}")
"""
    found = machine.bisect(script, package=name, good="1.0", bad="2.0", explain=True).bisection
    assert (found.findings[0].about.kind, found.since.status) == ("excursion", status)
    assert status == "fixed" or "3.0, the latest release, ends with loss 0.4" in found.since.message

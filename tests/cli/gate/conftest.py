import json
import os

import pytest

from tests.rig.projects import Project

TRAINING = """import random, toy
noise = random.random() / 100
for step in range(20):
    print(f"step {step} loss={1 + (toy.N >= 7) + noise + 4 / (1 + step):.4f}")
"""


@pytest.fixture(autouse=True)
def _not_in_a_ci(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "CI_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def others(index):
    """A second package, whose releases are later than all of toy's."""
    for number, version in enumerate(["1.0", "2.0", "3.0"]):
        index.publish("sidecar", version, f"N = {number}\n", day=40 + number)


@pytest.fixture
def project(tmp_path, others):
    return Project.started(tmp_path / "project", {"train.py": TRAINING})


@pytest.fixture
def check(machine, project):
    """Gives the finished command, with its JSON as `result` if that was asked for.

    Unless it is `bare`, it runs in this process and asks for less confidence, which halves the runs of a pass.
    """

    def run(*words, inside=project, folder=".", env=None, bare=False):
        machine.folder = inside.path / folder
        env = inside.variables | (env or {})
        done = (
            machine.cli("check", *words, env=env)
            if bare
            else machine.cli_here("check", *words, "--confidence=0.75", env=env)
        )
        done.result = json.loads(done.stdout) if "--json" in words else None
        return done

    return run

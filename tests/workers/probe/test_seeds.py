"""The trial's seed reaches every generator, and seed 0 is the script as written."""

import os
import random
import subprocess
import sys

import pytest

from bisector.repro.bundle import Repro
from workers.execution.venv import PROBE
from workers.execution.written_seeds import moved_seeds
from workers.probe.bisector_seeds import moved


def run(tmp_path, code, seed=None):
    """Under the probe, or without it. Gives what was printed, and the probe's events."""
    (tmp_path / "work").mkdir(exist_ok=True)
    (tmp_path / "events").write_text("")
    (tmp_path / "work/repro.py").write_text(f"import pickle, random\nimport numpy as np\n{code}\n")
    probe = {} if seed is None else {"PYTHONPATH": PROBE, "BISECTOR_PROBE": tmp_path, "BISECTOR_SEED": seed}
    variables = os.environ | {name: str(value) for name, value in probe.items()}
    printed = subprocess.check_output([sys.executable, "repro.py"], cwd=tmp_path / "work", env=variables, text=True)
    return printed.splitlines(), (tmp_path / "events").read_text().splitlines()


GENERATORS = [
    "random.Random(42)",
    "np.random.default_rng(42)",
    "np.random.default_rng(seed=[42, 1])",
    "np.random.RandomState(42)",
    "np.random.Generator(np.random.PCG64(42))",
    "np.random.default_rng(np.random.SeedSequence(42))",
]


def test_each_generator_is_as_written_at_seed_0_and_another_at_each_other_seed(tmp_path):
    code = "\n".join(f"print({generator}.random())" for generator in GENERATORS)
    plain, zero, one, again, two = (run(tmp_path, code, seed)[0] for seed in (None, 0, 1, 1, 2))
    assert zero == plain and one == again and len(plain) == len(GENERATORS)
    assert all(len(set(drawn)) == 3 for drawn in zip(zero, one, two, strict=True))


def test_a_moved_generator_is_still_of_its_class_and_can_be_pickled(tmp_path):
    code = """one = np.random.RandomState(3)
print(isinstance(np.random.mtrand._rand, np.random.RandomState), pickle.loads(pickle.dumps(one)).rand() == one.rand())
print(random.Random(3).random() == random.Random(3).random())"""
    printed, events = run(tmp_path, code, 1)
    assert printed == ["True True", "True"] and "seeded\trepro" in events


@pytest.mark.parametrize(
    "source",
    [
        "Forest(depth=3, random_state={})",
        "SEED = {}",
        "params = {{'seed': {}, 'n_seeds': 5}}",
        "parser.add_argument('--seed', type=int, default={})",
        "def fit(depth=3, seed={}): pass",
        "é = jax.random.PRNGKey({})",
    ],
)
def test_a_seed_that_is_handed_to_compiled_code_is_moved_in_the_source(source):
    repro = Repro("python repro.py", {"repro.py": source.format(42).encode()}, ())
    assert moved_seeds(repro, 1).files == {"repro.py": source.format(moved(42, 1)).encode()}
    assert moved_seeds(repro, 0).files == {}


def test_a_seed_that_was_moved_in_the_source_is_not_moved_again(machine):
    report = machine.bisect("import random\nseed = 42\nprint(f'loss={random.Random(seed).random()}')", max_runs=6)
    drawn = {trial.seed: trial.metrics["loss"] for trial in machine.local.trials(report.bisection.id)}
    assert len(drawn) > 2 and drawn == {seed: random.Random(moved(42, seed)).random() for seed in drawn}


def test_a_release_that_ignores_the_seed_is_named_and_traced_to_its_line(machine, index):
    for minor in range(6):
        source = "random.Random()" if minor >= 3 else "random"
        index.publish(
            "ignoring", f"1.{minor}", f"import random\ndef draw():\n    return {source}.random()\n", day=minor
        )
    repro = "import random, ignoring\nrandom.seed(11)\nprint(ignoring.__name__, ignoring.draw())"
    found = machine.bisect(repro, package="ignoring", good="1.0", bad="1.5", explain=True).bisection
    assert (found.first, found.findings[0].effect) == ("1.3", "worse") and "does not repeat" in found.message
    assert "+    return random.Random().random()" in found.culprit.patch

"""Seeds, failures and pictures, as the probe reports them from inside a trial."""

import ast
import random

import pytest

from workers.execution.venv import PROBE
from workers.probe.bisector_seeds import moved


@pytest.mark.parametrize("path", sorted(PROBE.rglob("*.py")), ids=lambda path: path.name)
def test_it_is_valid_on_python_3_6(path):
    assert ast.parse(path.read_text(), feature_version=(3, 6)).body


def test_a_hard_coded_seed_is_shifted_and_seed_0_is_the_script_as_written(machine):
    report = machine.bisect("import random\nrandom.seed(42)\nprint(f'loss={random.random()}')", max_runs=6)
    drawn = {trial.seed: trial.metrics["loss"] for trial in machine.local.trials(report.bisection.id)}
    assert drawn == {seed: random.Random(moved(42, seed)).random() for seed in drawn} and 0 in drawn and len(drawn) > 2


def test_an_unseeded_script_is_seeded_but_its_children_are_not(machine):
    child = "[sys.executable, '-c', 'import random; print(random.random())']"
    _, log = machine.once(f"import random, subprocess, sys\nprint(random.random())\nsubprocess.run({child})")
    parent, child = map(float, log.split())
    assert parent == random.Random(0).random() != child


def test_a_hang_after_the_traceback_is_the_crash(machine):
    repro = "import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\nraise ValueError('real')"
    assert machine.once(repro, jobs=2)[0].failure == "ValueError: real (at repro.py:3)"


def test_a_hang_while_exiting_leaves_the_numbers_standing(machine):
    repro = (
        "import time\nclass Stuck:\n    def __del__(self, wait=time.sleep): wait(600)\nit = Stuck()\nprint('loss=1')"
    )
    trial, _ = machine.once(repro, jobs=2)
    assert (trial.status, trial.failure, trial.metrics) == ("passed", "a hang: after the repro had ended", {"loss": 1})


def test_a_repro_that_reuses_the_probes_descriptor_keeps_its_file_and_its_error(machine):
    repro = """import atexit, os
os.closerange(3, 99)
files = [open(f"file{n}", "w") for n in range(20)]
atexit.register(lambda: print("stray =", sum(os.path.getsize(file.name) for file in files)))
raise ValueError("real")"""
    trial, _ = machine.once(repro)
    assert (trial.failure, trial.metrics) == ("ValueError: real (at repro.py:5)", {"stray": 0})


def test_lines_of_threads_stay_whole_and_an_unfinished_one_is_kept(machine):
    repro = """import threading, time
def talk(word):
    for _ in range(20):
        print(word, end=" "), time.sleep(0.001), print(word)
threads = [threading.Thread(target=talk, args=[word]) for word in ("yes", "no")]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print("end", end="")"""
    assert set(machine.once(repro)[1].split("\n")) == {"yes yes", "no no", "end"}


def test_a_module_that_is_imported_late_is_compiled_for_the_next_run(machine, own_index):
    for version in ("1.0", "2.0"):
        late = {"lazy/late.py": "x = 0\n" * 2000}
        own_index.publish("lazy", version, "def fit():\n    from lazy import late", files=late)
    machine.values |= {"index_url": own_index.simple}
    repro = "import lazy, os\nlazy.fit()\nprint(f'loss={int(os.path.exists(lazy.late.__cached__))}')"
    report = machine.bisect(repro, package="lazy", good="1.0", bad="2.0", max_runs=4)
    first, *others = machine.observations(report)
    second_of_its_release = [run for run in others if run.trial.release == "2.0"][1]
    assert [run.series["loss"].tail for run in (first, second_of_its_release)] == [0, 1]


def test_noise_after_the_error_does_not_replace_it(machine):
    repro = "import atexit\natexit.register(lambda: None + 1)\nraise ValueError('real')"
    assert machine.once(repro)[0].failure.startswith("ValueError: real")


def test_an_error_in_a_child_interpreter_is_reported(machine):
    repro = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', '{}[1]'], check=True)"
    assert machine.once(repro)[0].failure.startswith("KeyError")


def test_saved_pictures_are_kept_up_to_a_cap(machine):
    trial, _ = machine.once("for n in range(40): open(f'{n:02}.png', 'wb').write(b'\\x89PNG')")
    assert len(trial.figures) == 16 and (trial.figures[0], trial.figures[-1]) == ("00.png", "39.png")


def test_a_csv_logger_file_gives_metrics(machine):
    trial, _ = machine.once("open('metrics.csv', 'w').write('step,val_loss,acc\\n0,0.5,\\n1,,0.9\\n')")
    assert trial.metrics == {"val_loss": 0.5, "acc": 0.9}


def test_results_that_are_only_written_to_files_are_metrics(machine):
    log = "import logging\nlogging.basicConfig(filename='train.log')\nlogging.error('val_loss=0.5 workers=2')\n"
    trial, _ = machine.once(log + "open('results.json', 'w').write('{\"acc\": 0.9}')")
    assert trial.metrics == {"val_loss": 0.5, "acc": 0.9}


ENDS = {"good": "1.2.0", "bad": "1.2.2"}


def test_a_bare_assert_shows_what_it_compared_and_nothing_is_counted_twice(machine):
    trial, log = machine.once("def f():\n    print('loss=1')\n    return (1, 2)\nassert f() == [1, 2]")
    assert trial.failure == "AssertionError: it compared (1, 2) (at repro.py:4)" and log.count("loss=1") == 1


def test_each_unittest_has_a_failure_of_its_own(machine):
    repro = """import unittest, toy
class T(unittest.TestCase):
    def test_always(self): raise RuntimeError('no GPU')
    def test_sum(self): self.assertEqual(toy.N >= 7, False)
unittest.main()"""
    found = machine.bisect(repro, **ENDS).bisection
    assert "fails T.test_sum with AssertionError: True != False" in found.message and found.first == "1.2.1"


def test_what_two_ranks_print_at_once_is_bisected_and_shown(machine):
    repro = """import os, time, toy
rank = int(os.fork() == 0)
for word in ("rank", rank, "has", [rank, toy.N >= 7]):
    print(word, end=" ", flush=True)
    time.sleep(0.01)
print()
print(time.time(), os.getcwd(), object())
rank or os.wait()"""
    report = machine.bisect(repro, **ENDS)
    assert report.bisection.first == "1.2.1" and "prints `rank 0 has [0, True]" in report.bisection.message
    assert "-rank 1 has [1, False]" in report.output_diff and "+rank 1 has [1, True]" in report.output_diff


def test_a_warning_is_no_metric_and_a_pattern_bisects_it(machine):
    repro = "import toy, warnings\nif toy.N >= 7: warnings.warn('the step was skipped\\ntry lr=0.5')"
    found = machine.bisect(repro, bad_if="step was skip", **ENDS).bisection
    assert (found.first, found.judge) == ("1.2.1", "pattern")
    assert not any(trial.metrics for trial in machine.local.trials(found.id))


def test_the_true_loss_is_recorded_under_a_grad_scaler(machine, index):
    tensor = """class Tensor(float):
    device = numel = lambda self: 1
    to = detach = lambda self, *_: self
    def backward(self): pass
"""
    scaler = """from torch import Tensor
class GradScaler:
    _enabled, _scale = True, Tensor(1024)
    def scale(self, loss): return Tensor(loss * self._scale)
"""
    index.publish("scaled", "1", files={"torch/__init__.py": tensor, "torch/amp/grad_scaler.py": scaler})
    repro = "t = __import__('torch.amp.grad_scaler')\nt.amp.grad_scaler.GradScaler().scale(0.25).backward()"
    assert machine.once(repro, requirements=["scaled"])[0].metrics == {"loss@repro.py:2": 0.25}


def test_the_values_of_env_reach_no_message_log_or_report(machine):
    repro = "import os, toy\nkey = os.environ['KEY']\nprint(key + ': 1', [key])\n"
    report = machine.bisect(
        repro + "if toy.N >= 7: raise OSError('401 for ' + key)", env={"KEY": "s3cr3t-value"}, **ENDS
    )
    found, local = report.bisection, machine.local
    texts = [local.document(found.id, kind) for kind in ("md", "html")] + [report.model_dump_json()]
    texts += [local.log(found.id, trial.id) for trial in local.trials(found.id)]
    assert "401 for $KEY" in found.message and not any("s3cr3t" in text for text in texts)


def test_deep_folders_do_not_fail_their_own_trial(machine):
    trial, _ = machine.once("import os\nprint('loss=1')\nfor _ in range(1100):\n    os.mkdir('d')\n    os.chdir('d')")
    assert (trial.status, trial.metrics) == ("passed", {"loss": 1})


def test_two_asserts_in_one_helper_are_two_failures(machine):
    repro = "import toy\ndef check(it): assert it\ncheck(toy.N not in (2, 3))\ncheck(toy.N < 7)"
    assert machine.bisect(repro, audit=None).bisection.suspects == ["1.2.1"]


def test_a_run_is_reused_only_if_it_holds_the_metric_that_is_asked_for(machine):
    repro = "import toy\nprint('gap', 0.9 if toy.N >= 7 else 0.3)\nprint(f'loss={toy.N >= 7:d}.5')"
    machine.bisect(repro, **ENDS)
    assert machine.bisect(repro, metric="loss", **ENDS).bisection.reused > 0
    found = machine.bisect(repro, metric="gap", **ENDS).bisection
    assert (found.first, found.reused) == ("1.2.1", 0)


def test_a_version_of_two_parts_is_no_result(machine, index):
    for minor in (8, 9):
        index.publish("twoparts", f"1.{minor}", f"__version__ = '1.{minor}'")
    repro = "from twoparts import __version__ as it\nprint('it is', it)\nprint('twoparts:', it)"
    found = machine.bisect(repro, package="twoparts", good="1.8", bad="1.9").bisection
    assert found.outcome == "no_difference" and "identical at the same seed" in found.message


def test_a_line_stays_the_repros_own_when_a_library_copies_the_output(machine, index):
    copier = """import sys
original = sys.stdout.write
def write_and_copy(text):
    return original(text)
sys.stdout.write = write_and_copy
def write_banner():
    print("the library's")
"""
    index.publish("copier", "1.0", copier)
    report = machine.bisect("import copier\ncopier.write_banner()\nprint('mine')", max_runs=2, requirements=["copier"])
    output = machine.observations(report)[0].output
    assert (list(output.own.values()), output.library) == ([("mine",)], ("the library's",))

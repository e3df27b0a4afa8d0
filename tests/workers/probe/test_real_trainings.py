"""--stop-after and trackers, with the real frameworks and clients. The scripts are in `trainings`."""

from pathlib import Path

import pytest

from bisector.settings import Settings
from bisector.trial import OPTIMIZER, Steps
from tests.rig.loopback import Loopback

pytestmark = pytest.mark.long

TRAININGS = Path(__file__).parent / "trainings"
# Read before the fixtures clear them.
AMBIENT = Settings().model_dump(mode="json", include={"home", "index_url", "torch_index_url", "python_downloads"})
TORCH = ["torch==2.2.2", "numpy<2"]
TRACKERS = {"wandb": "wandb", "mlflow": "mlflow-skinny", "tensorboard": "tensorboard"}


def stopped(machine, script, package, good, bad, stop_after=20, **options):
    """A run of each end, with the (first step, last step, points) of its curves."""
    asked = {"package": package, "good": good, "bad": bad, "stop_after": stop_after, "max_runs": 2} | options
    report = machine.bisect((TRAININGS / script).read_text(), timeout=600, **asked)
    runs = machine.observations(report)
    assert [run.was_stopped for run in runs] == [True, True], (report.bisection.message, [run.failure for run in runs])
    return runs, [
        {name: (one.shape.steps[0], one.shape.steps[-1], one.count) for name, one in run.series.items() if one.shape}
        for run in runs
    ]


@pytest.fixture
def warm(machine):
    machine.values |= AMBIENT
    return machine


def test_trackers_give_true_steps_and_nothing_reaches_their_server(warm):
    with Loopback() as server:
        server.answer = lambda request: (500, {}, b"")
        asked = {"requirements": ["mlflow-skinny", "tensorboardX"], "network": True, "jobs": 2}
        variables = {"SERVER": server.url, "WANDB_API_KEY": "b" * 40, "MLFLOW_TRACKING_URI": server.url}
        _, curves = stopped(warm, "trackers.py", "wandb", "0.17.0", "0.22.0", 50, env=variables, **asked)
    logged = dict.fromkeys(("train.loss", "flow_loss", "flow_accuracy", "loss/board"), (10, 50, 5))
    assert curves == [logged | {"summary.baseline_loss": (0, 0, 1)}] * 2 and server.requests == []


@pytest.mark.parametrize(
    ("good", "bad", "requirements"), [("1.0.0", "1.1.8", []), ("1.5.10", "1.6.5", []), ("2.0.9", "2.5.1", TORCH)]
)
def test_lightning_is_stopped_at_the_same_place_in_every_release(warm, good, bad, requirements):
    runs, curves = stopped(warm, "lightning_fit.py", "pytorch-lightning", good, bad, requirements=requirements)
    for run, own in zip(runs, curves, strict=True):
        assert (
            run.steps == Steps(20, OPTIMIZER, run.steps.start, run.steps.end, stopped=True)
            and "final_accuracy" not in own
        )
        assert (own["train_loss"], own["val_loss"][2]) == ((0, 19, 20), 2)
    assert runs[0].series["train_loss"].tail == pytest.approx(runs[1].series["train_loss"].tail, rel=1e-4)


@pytest.mark.parametrize("tracker", TRACKERS)
def test_what_lightning_gives_a_tracker_is_read(warm, tracker):
    asked = {"requirements": [*TORCH, TRACKERS[tracker]], "env": {"LOGGER": tracker}}
    runs, curves = stopped(warm, "lightning_fit.py", "pytorch-lightning", "2.2.0", "2.2.1", **asked)
    assert [own["lr-sgd"] for own in curves] == [(4, 19, 4)] * 2 and runs[0].series["lr-sgd"].source == tracker


@pytest.mark.parametrize("tracker", TRACKERS)
def test_transformers_is_stopped_after_optimizer_steps_and_its_tracker_is_read(warm, tracker):
    asked = {"requirements": [*TORCH, "accelerate==1.0.1", TRACKERS[tracker]], "env": {"LOGGER": tracker}}
    runs, curves = stopped(warm, "hf_trainer.py", "transformers", "4.45.2", "4.46.1", **asked)
    for run, own in zip(runs, curves, strict=True):
        assert [count for name, (_, _, count) in own.items() if "@" in name] == [40]
        assert own["train/loss"] == (5, 20, 4) if tracker != "mlflow" else run.series["loss"].count == 4


@pytest.mark.parametrize(
    ("package", "good", "bad", "requirements", "backend"),
    [
        ("keras", "3.3.3", "3.8.0", [*TORCH, "packaging"], "torch"),
        ("keras", "3.3.3", "3.8.0", ["jax==0.4.30", "jaxlib==0.4.30", "packaging"], "jax"),
        ("tensorflow-cpu", "2.12.0", "2.15.1", [], "tensorflow"),
    ],
)
def test_keras_is_stopped_after_batches(warm, package, good, bad, requirements, backend):
    asked = {"requirements": requirements, "env": {"KERAS_BACKEND": backend}}
    _, curves = stopped(warm, "keras_fit.py", package, good, bad, 25, **asked)
    assert [(own["loss"], own["val_loss"]) for own in curves] == [((1, 25, 25), (10, 20, 2))] * 2


@pytest.mark.parametrize("length", [20, "1s"])
@pytest.mark.parametrize("command", [None, "torchrun --nproc_per_node 2 repro.py"])
def test_every_rank_is_stopped_at_the_same_step(warm, command, length):
    runs, curves = stopped(warm, "ddp.py", "torch", "2.2.1", "2.2.2", length, command=command)
    count = runs[0].steps.count
    assert {own[name] for own in curves for name in ("loss", "loss@rank1")} == {(0, count - 1, count)}


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_lightnings_own_ranks_are_stopped(warm, strategy):
    variables = {"OPTIONS": f'{{"devices": 2, "accelerator": "cpu", "strategy": "{strategy}"}}'}
    asked = {"requirements": TORCH, "env": variables}
    _, curves = stopped(warm, "lightning_fit.py", "pytorch-lightning", "2.2.0", "2.2.1", **asked)
    assert [own["train_loss"] for own in curves] == [(0, 19, 20)] * 2


def test_two_optimizers_take_one_step_together(warm):
    _, curves = stopped(warm, "gan.py", "torch", "1.7.1", "2.2.2")
    assert [(own["g_loss"][2], own["loss@repro.py:15"][2]) for own in curves] == [(20, 40)] * 2

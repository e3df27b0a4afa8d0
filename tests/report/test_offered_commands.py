"""A command that a report offers asks the whole question again."""

import shlex

import typer

from bisector.report import questions
from bisector.spec import LOCK_TEXTS, Options, Spec
from bisector.verdict import Since
from cli import reading
from cli.main import app

# Each differs from its default. The patterns cannot be given beside a judge or a metric.
JUDGED = {"judge": "metric", "metric": "val_loss"}
MATCHED = {"bad_if": "it's bad", "good_if": "fine$"}
ASKED = {
    "package": "torch",
    "good": "1.0",
    "bad": "2.0",
    "repository": "acme/torch",
    "requirements": ("numpy<2", "six"),
    "command": "python -m mine --fast",
    "better": "lower",
    "min_effect": 0.1,
    "confidence": 0.99,
    "max_runs": 7,
    "audit": 0,
    "timeout": 12.5,
    "stop_after": "5s",
    "exclude": ("*.ckpt", "logs/"),
    "memory": 2,
    "python": "3.9",
    "dependencies": "latest",
    "extra": ("plots", "dev"),
    "device": "gpu",
    "gpus": 2,
    "env": {"KEY": "s3cret"},
    "explain_runs": 5,
    "commit_runs": 0,
    **dict.fromkeys(("build", "pre", "nightly", "network", "all"), True),
    **dict.fromkeys(("explain", "shortcuts"), False),
}


def read_back(command):
    typed = typer.main.get_command(app).commands["run"].make_context("run", shlex.split(command)[2:]).params
    return reading.read(typed | {"all": typed["every"], "shortcuts": not typed["no_shortcuts"]}, local=True)


def test_every_option_is_tried_here():
    assert {*ASKED, *JUDGED, *MATCHED, "data", "fresh", "gate", *LOCK_TEXTS} == set(Options.model_fields)


def test_the_command_for_the_fix_keeps_all_but_the_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KEY", "s3cret")
    monkeypatch.setenv("BISECTOR_HOME", str(tmp_path / "home"))
    for path in ("my project/a.py", "images/a.png", "disk/x/a.png"):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text("")
    data = {"data": (f"images={tmp_path}/images", f"data/raw={tmp_path}/disk/x")}
    for judging in (JUDGED, MATCHED):
        spec = Spec(**ASKED | judging | data, typed_repro=("my project", "--block", "2"))
        changes = questions.changes_for_the_fix(spec, "torch", Since("fixed", "", "3.0", "2.0"))
        command = questions.command(spec, "name", changes)
        given, options = read_back(command)
        assert options == Options(**ASKED | judging | data | {"good": "3.0", "bad": "2.0"})
        assert (given.name, given.blocks) == ("my project", (2,)) and "s3cret" not in command


def test_the_fix_of_a_dependency_is_sought_under_the_package_that_was_bisected():
    spec = Spec(package="trainer", good="1", bad="2", requirements=("torch<3",), repository="acme/trainer")
    changes = questions.changes_for_the_fix(spec, "torch", Since("fixed", "", "2.2", "2.1"))
    assert questions.command(spec, "a.py", changes) == (
        "bisector run a.py --package torch --good 2.2 --bad 2.1 --with trainer --dependencies dated"
    )

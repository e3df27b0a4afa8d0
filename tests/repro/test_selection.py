"""A project as it lies on disk, with its data and the output of earlier trainings."""

import io
import json
import zipfile

import pytest

from bisector.errors import InputError, TooLargeError
from bisector.repro import archive
from bisector.repro.forms import Given
from bisector.spec import Options, parse
from bisector.trial import Observation
from tests.rig.simulation import simulate

LARGE = 40 * 10**6
ASKED = ["--package", "toy", "--good", "1.2.0", "--bad", "1.2.1", "--no-explain", "--command", "python train.py"]


def project(folder, files):
    """A number is the size of a file."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("w") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    return folder


def left_out(files):
    return {one.path: "data" if one.is_data else one.why for one in files.left_out}


AS_USED = {
    "train.py": "import numpy, toy\nnumpy.load('data/x.npy')\nload('ckpt/start.pt')",
    ".gitignore": "\ufeff# output\r\nlogs/\r\n*.npy\r\n!kept.npy\r\n_version.py\r\n[\r\n",
    "_version.py": "",
    "logs/old/last.ckpt": LARGE,
    "logs/old/config.yaml": "",
    "data/x.npy": LARGE,
    "other/y.npy": LARGE,
    "checkpoints/epoch=1.ckpt": 10,
    "ckpt/start.pt": 10,
    "configs/checkpoint/default.yaml": "",
    "out/checkpoint-500/model.safetensors": 10,
    "out/checkpoint-500/config.json": "",
    "runs/monday/events.out.tfevents.1.host": 10,
    "mlruns/0/meta.yaml": "",
    "wandb/run-1/files/code.py": "",
    "notes/a.md": "",
}


@pytest.mark.parametrize("zipped", [False, True])
def test_large_ignored_files_and_earlier_output_are_left_out(tmp_path, zipped):
    folder, options = project(tmp_path / "mine", AS_USED), Options(exclude=("./notes",), command="python train.py")
    if zipped:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for name in AS_USED:
                packed.write(folder / name, f"mine/{name}")
    repro = Given("mine", buffer.getvalue() if zipped else archive.read_folder(folder, (), options)).read(options)
    kept = {"train.py", ".gitignore", "_version.py", "logs/old/config.yaml", "ckpt/start.pt"}
    assert set(repro.files) == kept | {"configs/checkpoint/default.yaml"}
    assert left_out(repro) == {
        **dict.fromkeys(("logs/old/last.ckpt", "other/y.npy"), "ignored"),
        **dict.fromkeys(("checkpoints", "out"), "checkpoints"),
        **dict.fromkeys(("mlruns", "runs", "wandb"), "tracker"),
        "data/x.npy": "data",
        "notes": "excluded",
    }


def test_a_folder_of_checkpoints_is_kept_for_a_script_that_resumes_from_it_and_not_for_one_that_saves(tmp_path):
    for line, is_kept in (("glob('checkpoints/*.pt')", True), ("save(f'checkpoints/{n}.pt')", False)):
        files = archive.read_folder(project(tmp_path, {"train.py": line, "checkpoints/7.pt": 10}))
        assert ("checkpoints/7.pt" in files) == is_kept


def test_an_all_clear_says_what_the_code_names_and_did_not_get():
    left = {"checkpoints": True, "wandb": False}
    verdict = simulate(4, lambda trial: Observation(trial, "passed"), left_out=left, typed_repro=["."]).verdict
    assert verdict.message.endswith("which was left out. If the repro reads that, pass --data checkpoints.")


def test_a_large_file_that_git_would_take_is_refused_with_both_ways_out(tmp_path):
    with pytest.raises(TooLargeError, match=r"kept.npy is over .* --data, .* --exclude"):
        archive.read_folder(project(tmp_path, AS_USED | {"kept.npy": LARGE}))


def test_the_rules_of_the_repository_above_and_of_inner_folders_count(tmp_path):
    files = {".git/info/exclude": "*.a", ".gitignore": "/mine/b", "mine/in/.gitignore": "/c", "mine/train.py": ""}
    folder = project(tmp_path, files | dict.fromkeys(("mine/x.a", "mine/b", "mine/in/c"), LARGE)) / "mine"
    assert set(left_out(archive.read_folder(folder))) == {"x.a", "b", "in/c"}


@pytest.mark.parametrize("rule", ["*.png", "images/*"])
def test_many_small_ignored_files_go_as_their_folder_and_so_does_a_link(tmp_path, monkeypatch, rule):
    monkeypatch.setattr("bisector.repro.selection.MAX_FILES", 30)
    files = {"train.py": "glob('images/*/*.png'), 'sounds'", ".gitignore": f"{rule}\nsounds", "icon.png": 1}
    folder = project(tmp_path / "mine", files | {f"images/{n % 8}/{n}.png": 1 for n in range(80)})
    (folder / "sounds").symlink_to(tmp_path)
    read = archive.read_folder(folder)
    assert left_out(read) == {"images": "data", "sounds": "data"} and "icon.png" in read


@pytest.mark.parametrize("pattern", ["", "# logs", "a\\"])
def test_an_exclude_that_is_no_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="not a pattern"):
        parse(Options, {"exclude": [pattern]})


def test_ignored_data_arrives_read_only_and_a_missing_checkpoint_names_its_data_option(machine):
    script = """import os, toy
assert os.path.getsize("data/x.npy") == 40_000_000 and not os.access("data/x.npy", os.W_OK)
open("logs/last.ckpt").close()
assert toy.N < 7
"""
    files = {"train.py": script, ".gitignore": "logs\ndata", "logs/last.ckpt": LARGE, "data/x.npy": LARGE}
    project(machine.folder / "mine", files)
    planned = machine.cli("run", "mine", *ASKED, "--dry-run", "--exclude", "*.tmp").stdout
    assert "Left out: logs/last.ckpt (large, and ignored by git)" in planned and "not writable: data/x.npy" in planned
    assert "--exclude matched no file" in planned
    failed = machine.cli("run", "mine", *ASKED)
    assert failed.returncode == 2 and "which was left out: pass --data mine/logs/last.ckpt." in failed.stderr
    assert json.loads(machine.cli("run", "mine", *ASKED, "--data", "mine/logs/last.ckpt", "--json").stdout)["first"]

"""From what was typed to a checked question."""

import io
import re
import zipfile
from datetime import timedelta

import pytest
from packaging.version import Version

from bisector.errors import InputError
from bisector.index.client import Index
from bisector.repro import intake, subject
from bisector.repro.forms import Given
from bisector.settings import Settings
from bisector.spec import Options, parse
from tests.rig.index import EPOCH, wheel


@pytest.fixture
def ask(own_index):
    for name in ("torch", "pytorch-lightning", "lightning"):
        for day, version in [(0, "1.5.0"), (900, "1.5.0.post0"), (9, "1.9.0"), (19, "1.10.0rc1"), (20, "1.10.0")]:
            own_index.publish(name, version, day=day, yanked=version == "1.9.0")
    settings = Settings(index_url=own_index.simple)

    def ask(code="import torch", **typed):
        options = parse(Options, {"good": "1.5"} | typed)
        return intake.ask(Given("a.py", code.encode()).read(options), options, settings, Index(settings))

    return ask


def test_releases_are_in_version_order_with_post_and_yanked_ones(ask):
    releases = ask().releases
    assert [release.version for release in releases] == ["1.5.0", "1.5.0.post0", "1.9.0", "1.10.0"]
    assert releases[1].cutoff == releases[0].cutoff == EPOCH + timedelta(days=2)
    assert ask(pre=True).releases[3].version == "1.10.0rc1"


@pytest.mark.parametrize(("package", "good"), [(" PyTorch ", "v1.5"), ("torch", " 1.5.0+cu110 "), (None, "==1.5.0")])
def test_loose_typing(ask, package, good):
    spec = ask(package=package, good=good).spec
    assert (spec.package, spec.good, spec.bad) == ("torch", "1.5.0", "1.10.0")


def test_imports_become_requirements(ask):
    spec = ask("import os, sklearn, cv2, yaml, torch, pytorch_lightning\nfrom PIL import Image").spec
    assert spec.package == "pytorch-lightning"
    assert spec.requirements == ("opencv-python-headless", "pillow", "pyyaml", "scikit-learn", "torch")


def test_the_package_is_the_one_that_has_both_versions_and_no_pin(ask, own_index):
    for version in ("0.1", "0.2", "1.5.0", "1.10.0"):
        own_index.publish("torchmetrics", version)
    code = "import torch, torchmetrics"
    assert ask(code, good="0.1", bad="0.2").spec.package == "torchmetrics"
    assert ask(code, good="1.5", bad="1.9").spec.package == "torch"
    assert ask(code, bad="1.10", requirements=["torch==1.9.0"]).spec.package == "torchmetrics"
    with pytest.raises(InputError, match="could be torch, torchmetrics"):
        ask(code, bad="1.10")


def test_a_mirror_without_upload_times_is_named(ask, own_index):
    for version in ("1.5", "1.6"):
        own_index.publish("undated", version, day=None)
    assert any("upload times" in notice and "today's" in notice for notice in ask(package="undated").notices)
    assert not any("upload times" in notice for notice in ask().notices)


def test_an_unknown_import_is_not_guessed(ask):
    question = ask("import torch, mystery")
    assert question.spec.requirements == () and any("`mystery`" in n and "--with" in n for n in question.notices)


def test_imports_whose_package_has_another_name(ask):
    question = ask("import torch, pyro\nfrom stable_baselines3 import PPO", package="torch")
    assert question.spec.requirements == ("pyro-ppl", "stable-baselines3")


def test_the_users_own_environment_tells_which_package_has_an_import(machine, index, tmp_path):
    site = tmp_path / ".venv/lib/python3.9/site-packages"
    for name, module in (("oak-tree", "acorn/__init__.py"), ("space-a", "space/a.py"), ("space-b", "space/b.py")):
        index.add(name, built := wheel(name, "1", {module: ""}))
        zipfile.ZipFile(io.BytesIO(built[1])).extractall(site)
    zipfile.ZipFile(
        io.BytesIO(wheel("own", "1", {"own.py": "", "own-1.dist-info/direct_url.json": "{}"})[1])
    ).extractall(site)
    (tmp_path / "a.py").write_text("import acorn, space.b, toy\ndef later():\n    import own\nassert toy.N < 1")
    words = ["run", "a.py", "--package=toy", "--good=1.0.0", "--bad=1.0.1", "--no-explain"]
    done = machine.cli(*words, env={"VIRTUAL_ENV": ""})
    assert "toy 1.0.1 is the first bad release" in done.stdout, done.stderr
    assert re.findall(r"Adding (\S+),", done.stderr) == ["oak-tree", "space-b"]


def test_the_two_lightnings_are_told_apart(ask):
    question = ask("import pytorch_lightning", package="lightning")
    assert question.spec.package == "pytorch-lightning" and "has its own releases" in question.notices[0]
    assert ask("import pytorch_lightning", package="PyTorch_Lightning").notices == ()
    with pytest.raises(InputError, match="belongs to the history of pytorch-lightning"):
        ask("import lightning")


@pytest.mark.parametrize(
    "line", ["-e .", "--index-url x", "a @ https://example.invalid/a.whl", "./a", "a.whl", "a\n-r b"]
)
def test_a_requirement_is_only_a_name_and_a_specifier(ask, line):
    with pytest.raises(InputError, match="no URL or path"):
        ask(**{"with": [line]})


def test_a_range_over_the_limit_is_refused(ask, own_index):
    for number in range(1001):
        own_index.add("long", (f"long-{number}-py3-none-any.whl", b""))
    with pytest.raises(InputError, match="limit is 1,000"):
        ask(package="long", good="0")


def test_ends_that_fit_what_a_pinned_package_is_built_on_choose_that():
    released = {"numpy": ["1.3.0"], "scipy": ["1.2.1", "1.3.3"]}
    options = Options(good="1.2.1", bad="1.3.3", requirements=("scikit-learn==0.21.2",))

    def versions(name):
        return [*map(Version, released[name])]

    assert subject.package(options, {"numpy", "scikit-learn"}, (), (), versions, []) == "scipy"


def test_a_missing_release_of_a_guessed_package_says_that_it_was_a_guess(machine, index):
    index.publish("six", "1")
    with pytest.raises(InputError, match="six was a guess; name another with --package"):
        machine.bisect("import six", package=None, good="7", bad="8")
    with pytest.raises(InputError, match="such as the one that provides ourlib"):
        machine.bisect("import six, ourlib.models", package=None, good="7", bad="8")

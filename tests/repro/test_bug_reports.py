"""Code and versions from the text of a bug report. Nothing is cut silently."""

import pytest
from packaging.version import Version

from bisector.errors import InputError
from bisector.repro import stated, subject
from bisector.repro.forms import Given
from bisector.spec import Options

THREAD = """Gradients are NaN after upgrading

It worked with torch 1.4.0.

Traceback (most recent call last):
  File "train.py", line 88, in step
    check(loss)
AssertionError: not finite

Here is my trainer:

        loss = torch.cdist(self.embed(batch), batch).mean()
        return loss

PyTorch version: 1.5.1 Is debug build: No OS: Ubuntu 18.04 Python version: 3.7

This is enough to show it:

points = torch.randn(
    48, 8
)

assert np.isfinite(points.numpy()).all()

Thanks (really)!
"""


def read(text, name="report.txt"):
    return Given(name, text.encode()).read(Options())


def code(text, name="report.txt"):
    repro = read(text, name)
    return [line for line in repro.files[repro.entry].decode().split("\n") if line]


def test_code_without_fences_is_found_and_completed():
    imports = ["import numpy as np", "import torch"]
    assert code(THREAD) == [
        *imports,
        "points = torch.randn(",
        "    48, 8",
        ")",
        "assert np.isfinite(points.numpy()).all()",
    ]
    notices = " ".join(read(THREAD).notices)
    assert "Left out block 1" in notices and "`self`" in notices and "Supplied `import numpy as np`" in notices


@pytest.mark.parametrize(
    "text",
    [
        "Steps:\n```python\nimport os\nos.abort()\nTraceback (most recent call last):\n  File 'a'\nOSError: no\n```",
        "Steps:\n\n    import os\n\n    os.abort()\n\nThat is all.",
        "First\nimport os\nand then, as the manual says:\n\nos.abort()\nOSError: no",
        "Steps:\n>>> import os\n>>> os.abort()\n\nThat is all.",
        "1. Run\n   ```py\n   import os\n   ```\n2. Then\n   ```\n   os.abort()\n   ```",
    ],
)
def test_the_same_code_is_found_in_each_shape(text):
    assert code(text) == ["import os", "os.abort()"]


@pytest.mark.parametrize("name", ["repro", "paste.txt"])
@pytest.mark.parametrize(
    "text",
    [
        '"""My repro."""\nimport toy\n\nx = 1\n\nassert toy.N < (7\n',
        "It fails:\n\nimport toy\n\nx = 1\n\nassert toy.N < < 7\n",
        "It fails:\n\nimport toy\nimprot os\nassert toy.N < 7\n",
        "It fails:\n\nimport toy\n\nfor n in range(3)\n    assert toy.N < 7\n",
        "It fails:\n\nimport toy\n\nasert toy.N < 7\n",
        "```python\nimport toy\n```\nThen\n```python\nassert toy.N < (7\n```",
        "```python\nimport toy\nreturn toy.N\n```",
    ],
)
def test_broken_code_is_reported_and_never_cut(name, text):
    with pytest.raises(InputError, match="syntax error"):
        read(text, name)


def test_a_workaround_and_output_are_left_out_with_a_notice():
    text = "```\nimport os\nos.abort()\n```\nOutput:\n```\nPath(a=1)\n```\n## Workaround\n```py\nos.sync()\n```"
    assert code(text) == ["import os", "os.abort()"]
    assert sum("Left out block" in notice for notice in read(text).notices) == 2


def test_lost_indentation_and_a_colab_link_say_what_to_do():
    with pytest.raises(InputError, match=r"indentation was lost.*raw text"):
        read("It fails:\n\nimport toy\ndef train():\nx = toy.N\nreturn x\ntrain()\n")
    with pytest.raises(InputError, match=r"Colab.*Download"):
        read("See https://colab.research.google.com/drive/abc for the repro.")


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        (THREAD, "1.4.0", "1.5.1"),
        ("After upgrading from torch 1.4.0 to 1.6.0 the loss is NaN.", "1.4.0", "1.6.0"),
        ("This works in v1.4 and 1.5.0, but not in 1.6.", "1.5.0", "1.6.0"),
        ("It doesn't work with PyTorch 1.6.0. Downgrading to 1.5.1 fixes it.", "1.5.1", "1.6.0"),
        ("No error on `torch==1.4.0`; it crashes on `torch==1.5.0`.", "1.4.0", "1.5.0"),
        ("1.5.0 is fine while 1.5.1 fails", "1.5.0", "1.5.1"),
        ("The bug is in 1.5.0. It is fixed in 1.6.0.", "1.6.0", "1.5.0"),
        ("- PyTorch Version (e.g., 1.4): 1.6.0\n- numpy 1.5.0 works\n- works with CUDA 1.4", None, "1.6.0"),
        ("This is a regression from 1.4.0.\ntorch              : 1.6.0", "1.4.0", "1.6.0"),
        ("Bug introduced in torch 1.6.0; 1.5.1 gives the expected result.", "1.5.1", "1.6.0"),
        ("1.6.0 is much slower than 1.5.0", "1.5.0", "1.6.0"),
        ("After upgrading to 1.6.0, it hangs. It ran without problems on 1.5.0.", "1.5.0", "1.6.0"),
        ("The loss is 1.5 and should be 1.4.", None, None),
    ],
)
def test_the_ends_come_from_the_text(text, good, bad):
    released, notices = {Version(v) for v in ("1.4.0", "1.5.0", "1.5.1", "1.6.0")}, []
    found = subject.ends(Options(), "torch", stated.statements(text), released, notices)
    assert found == (good, bad) and len(notices) == (1 if good or bad else 0)
    assert subject.ends(Options(good="1.0", bad="2.0"), "torch", stated.statements(text), released, []) == (
        "1.0",
        "2.0",
    )


@pytest.mark.parametrize(
    ("comment", "installed", "good", "bad"),
    [
        ("torch 1.6.0", "1.5.1", None, "1.5.1"),
        ("avoids a bug in torch 1.5.0", "1.6.0", None, "1.6.0"),
        ("needs torch 1.5.1 to work", "1.5.1", None, "1.5.1"),
        ("works on 1.4.0", "1.5.1", "1.4.0", "1.5.1"),
        ("works on 1.4.0, fails on 1.5.0", "1.4.0", "1.4.0", "1.5.0"),
        ("fails on torch 1.5.0", "unknown", None, "1.5.0"),
    ],
)
def test_the_stated_environment_outranks_a_comment(comment, installed, good, bad):
    text = f"```python\nimport torch\ntorch.ones(1)  # {comment}\n```\n\nPyTorch version: {installed}\n"
    released = {Version(v) for v in ("1.4.0", "1.5.0", "1.5.1", "1.6.0")}
    said = Given("report.md", text.encode()).read(Options()).stated
    assert subject.ends(Options(), "torch", said, released, []) == (good, bad)


def test_a_dry_run_shows_the_question_and_fetches_nothing(machine, own_index):
    for version in ("1.4.0", "1.5.0", "1.5.1", "1.6.0"):
        own_index.publish("torch", version)
    own_index.publish("numpy", "1")
    machine.values["index_url"] = own_index.simple
    done = machine.cli("run", "-", "--dry-run", stdin=THREAD)
    assert done.returncode == 0, done.stderr
    for words in ("48, 8", "python repro.py", "numpy", "1.4.0 (good) to 1.5.1 (bad), 3 releases", "about 0.1 MB"):
        assert words in done.stdout
    assert not any("/files/" in request.path for request in own_index.requests)
    assert not (machine.folder / "db").exists()

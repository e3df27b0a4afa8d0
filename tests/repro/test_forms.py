"""Repros as people have them."""

import io
import json
import re
import stat
import subprocess
import sys
import textwrap
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisector.errors import InputError, MachineError, TooLargeError
from bisector.repro import archive, github
from bisector.repro.bundle import Repro
from bisector.repro.forms import Given
from bisector.settings import Settings
from bisector.spec import Options
from tests.conftest import CRASH
from tests.rig.github import GitHub

SCRIPT = 'import math\nfor n in range(1):\n    word = "é"\nprint(word, math.floor(2.5))\n'
PASTE = '>>> import math\n>>> for n in range(1):\n...     word = "é"\n...\n>>> print(word, math.floor(2.5))\né 2\n'
REPORT = f"""## Bug
```python
{SCRIPT}```
```
Traceback (most recent call last):
  File "a.py", line 1, in <module>
RuntimeError: no
```
```
PyTorch version: 1.5.0
torch==1.5.0
```
"""


def notebook(*cells):
    listed = [{"cell_type": "markdown", "source": "# Title"}]
    listed += [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": listed, "nbformat": 4}).encode()


def zipped(files, links=None):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
        for name, target in (links or {}).items():
            member = zipfile.ZipInfo(name)
            member.external_attr = stat.S_IFLNK << 16
            packed.writestr(member, target)
    return buffer.getvalue()


def read(name, content, blocks=(), **options):
    return Given(name, content.encode() if isinstance(content, str) else content, blocks).read(Options(**options))


def output(repro):
    return subprocess.run(
        [sys.executable, "-X", "utf8", "-"], input=repro.files[repro.entry], capture_output=True
    ).stdout


FORMS = {
    "plain": ("my repro (1).py", SCRIPT),
    "bom": ("a.py", SCRIPT.encode("utf-8-sig")),
    "crlf": ("a.py", SCRIPT.replace("\n", "\r\n")),
    "utf-16": ("a.py", SCRIPT.encode("utf-16")),
    "coding line": ("a.py", f"# -*- coding: latin-1 -*-\n{SCRIPT}".encode("latin-1")),
    "indented": ("a.py", textwrap.indent(SCRIPT, "    ")),
    "session": ("a.py", PASTE),
    "stdin": ("repro", SCRIPT),
    "named like its import": ("math.py", SCRIPT),
    "notebook": ("a.ipynb", notebook("%matplotlib inline\n!pip install -q six", f"%%time\n{SCRIPT}")),
    "notebook on stdin": ("repro", notebook(SCRIPT)),
    "markdown": ("issue.md", REPORT),
    "text": ("issue.txt", f"It fails for me:\n\n{SCRIPT}\nAny idea why?\n"),
    "zip": ("project.zip", zipped({"project/train.py": SCRIPT, "project/model.py": ""})),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_runs_the_same_code(form):
    repro = read(*FORMS[form])
    assert output(repro).decode() == "é 2\n"
    repro.pack(packed := io.BytesIO())
    assert Repro.unpack(packed) == repro and repro.entry != "math.py"


@given(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(0, 8))
def test_resaving_never_changes_a_script(encoding, newline, indent):
    saved = textwrap.indent(SCRIPT, " " * indent).replace("\n", newline).encode(encoding)
    assert read("a.py", saved).files == read("a.py", SCRIPT).files


@given(st.sampled_from(["a.py", "a.ipynb", "a.md", "a.zip", "repro"]), st.binary() | st.text().map(str.encode))
def test_any_bytes_give_code_that_compiles_or_an_error_that_names_the_input(name, content):
    try:
        repro = read(name, content)
    except InputError as error:
        assert error.field == "repro" and re.search(rf"{name}|zip", str(error))
    else:
        assert compile(repro.files[repro.entry], name, "exec")


@given(st.sampled_from(["a.py", "a.ipynb", "a.md", "a.zip", "repro"]), st.text())
def test_any_text_in_a_script_arrives_whole(name, text):
    code = f"word = {text!r}\n"
    packed = {"a.ipynb": notebook(code), "a.md": f"```python\n{code}```", "a.zip": zipped({"a.py": code})}
    repro, variables = read(name, packed.get(name, code)), {}
    exec(repro.files[repro.entry], variables)
    assert variables["word"] == text


def test_what_a_session_or_a_cell_shows_is_printed():
    session = ">>> 'é'.upper()\n>>> word = 'é'; max(word,\n...   'a')  # shown\n'é'\n>>> 1, word\n(1, 'é')\n"
    assert output(read("a.py", session)).decode() == "'é'\n(1, 'é')\n"
    assert output(read("a.ipynb", notebook("a = 1\na + 1", "a + 2;", "%%time\nabs(a)"))) == b"2\n1\n"
    assert output(read("a.py", "a = 1\na + 1")) == b""
    assert output(read("a.py", "import sys\ntext_only_data = 1\nprint(sys._getframe().f_lineno)")) == b"3\n"


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ("float(3)", "3.0"),
        ("int(0)  # no errors", "0"),
        ("list([{'test_loss': 0.5, 'note': None}])", "[{'test_loss': 0.5, 'note': None}]"),
        ("type('Tensor', (), {'__array__': 0, '__repr__': lambda self: 'tensor(1)'})()", "tensor(1)"),
        ("object()", ""),
        ("list([1, object()])", ""),
        ("float(3);", ""),
    ],
)
def test_a_call_at_the_end_of_a_cell_is_shown_if_it_gives_data(call, shown):
    assert output(read("a.ipynb", notebook("a = 1", call))).decode().strip() == shown


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["acc = 0.89\nacc", "_ * 2"], "acc=0.89\n1.78"),
        (["import numpy\nval_loss = numpy.float32(0.5)", "val_loss"], "val_loss=np.float32(0.5)"),
        (["list = type = float = 0.5\ndef score(): return type", "score()", "abs(-1)"], "score=0.5\n1"),
        (["class model:\n    score = float", "model.score(0.25)"], "score=0.25"),
        (["class model:\n    score = object", "model.score()"], ""),
        (["losses = [0.5, 0.25]\nlosses"], "[0.5, 0.25]"),
        (["width = 0.5\nwidth"], "0.5"),
    ],
)
def test_a_loss_or_score_at_the_end_of_a_cell_is_shown_with_its_name(cells, shown):
    assert output(read("a.ipynb", notebook(*cells))).decode().strip() == shown


def test_an_encoding_is_never_guessed():
    code = "word = 1\nprint('привет')\n"
    with pytest.raises(InputError, match=r"a\.py is not text in the encoding UTF-8 \(line 2 .*Save it as UTF-8"):
        read("a.py", code.encode("cp1251"))
    assert output(read("a.py", f"#!/bin/python\n# coding: cp1251\n{code}".encode("cp1251"))).decode() == "привет\n"


HUGE = """
from bisector.errors import TooLargeError
from bisector.repro.forms import Given
from bisector.repro.imports import find_imports
from bisector.spec import Options

literal = "import torch\\nx = [" + "1," * 2_000_000 + "]"
for name, text in [
    ("a.py", literal),
    ("a.py", "import torch\\n" + "ab\\n" * 8_000_000),
    ("a.py", "import torch\\nx = f'{[" + "1," * 900_000 + "]}'"),
    ("a.py", "import torch\\nx = [" + "a," * 74_000 + "]"),
    ("a.py", "import torch\\nx = [" + repr(chr(34)) + "," + "1," * 900_000 + repr(chr(34)) + "]"),
    ("a.md", literal),
    ("a.ipynb", '{"cells": [' + "[]," * 8_000_000 + "[]]}"),
]:
    try:
        print(*find_imports(Given(name, text.encode()).read(Options())).required)
    except TooLargeError:
        print("refused")
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def test_huge_source_is_read_or_refused_in_bounded_memory():
    *results, kilobytes = subprocess.run([sys.executable, "-c", HUGE], capture_output=True, text=True).stdout.split()
    assert results == ["torch"] * 5 + ["refused"] * 2 and int(kilobytes) < 350_000


def test_the_values_of_pips_options_are_not_packages():
    line = "!pip install --progress-bar off --timeout=5 -qU --only-binary :all: -f wheels six --root-user-action ignore"
    repro = read("a.ipynb", notebook(line))
    assert repro.requirements == ("six",) and repro.notices == ("Ignored pip's option -f and its value.",)


def test_a_notebooks_requirements_file_is_read_or_reported():
    cell = "!pip install -qr needs.txt"
    assert "`pip install -r needs.txt` was not followed" in read("a.ipynb", notebook(cell)).notices[0]
    assert read("project", {"a.ipynb": notebook(cell), "needs.txt": b"six>1"}).requirements == ("six>1",)
    assert read("a.ipynb", notebook("%%writefile needs.txt\nsix>1", cell)).requirements == ("six>1",)


@pytest.mark.parametrize(
    ("code", "program"),
    [
        ("def test_a(tmp_path):\n    pass", "pytest"),
        ("import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass", "pytest"),
        ("import pytest\ndef test_a(): pass\nif __name__ == '__main__':\n    pytest.main()", "pytest"),
        ("def test_a(): pass\ntest_a()", "python"),
        ("def test_loop(model, loader): pass\nprint(1)", "python"),
        ("class TestModel(dict):\n    def test_step(self): pass", "python"),
    ],
)
def test_tests_that_nothing_calls_run_under_pytest(code, program):
    repro = read("repro.py", code)
    assert " ".join(repro.command).endswith(f"{program} repro.py")
    assert ("pytest" in repro.requirements) == (program == "pytest")


def test_pip_lines_become_requirements_and_what_is_dropped_is_said():
    repro = read(
        "a.ipynb", notebook("!pip install -U 'numpy<2' six\n%pip install tqdm==4.1\n!apt install x", "%%html\n<b>")
    )
    assert repro.requirements == ("numpy<2", "six", "tqdm==4.1")
    assert any("apt install" in notice for notice in repro.notices) and "Dropped the %%html cell." in repro.notices


def test_errors_point_at_the_cell(machine):
    with pytest.raises(InputError, match="cell 3, line 2"):
        read("a.ipynb", notebook("a = 1", "b = 2\nif"))
    found = machine.bisect(notebook("!pip install toy==1.0.0\n!echo hello", CRASH), "a.ipynb", good="1.2.0").bisection
    assert found.first == "1.2.1" and "(at cell 3, line 2)" in found.message


def test_separate_scripts_in_a_report_ask_for_a_choice():
    report = "```py\nimport os\nprint(1)\n```\nor\n```py\nimport os\nprint(2)\n```"
    with pytest.raises(InputError, match=r"2 Python blocks.*--block"):
        read("a.md", report)
    assert output(read("a.md", report, blocks=(2,))) == b"2\n"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("bug.md", b"```python\n# mine\nimport toy\n\nprint(toy.N\n```", "syntax error"),
        ("bug.md", b"```\nimport toy\n```\nThen:\n```\ndef train(:\n    pass\n```", "syntax error"),
        ("a.ipynb", b'{"cells": [{"cell_type": "code", "source": "1"}, {"cell_type": "Code"}]}', "Cell 2 .* 'Code'"),
    ],
)
def test_a_damaged_part_is_reported_and_never_left_out(name, content, words):
    with pytest.raises(InputError, match=words):
        Given(name, content).read(Options())


def test_declared_requirements_are_read():
    assert read("a.py", "# /// script\n# dependencies = ['six>1']\n# ///\npass").requirements == ("six>1",)
    files = {
        "a.py": b"pass",
        "requirements.txt": b"tqdm # bars\n-e .",
        "pyproject.toml": b"[project]\ndependencies=['x']",
    }
    assert read("project", files).requirements == ("tqdm", "x")


def test_a_project_runs_by_its_command(machine):
    files = {"train.py": "import sys, model\nassert sys.argv[2] == '2'", "model.py": CRASH, "main.py": ""}
    with pytest.raises(InputError, match=r"--command.*main.py, model.py, train.py"):
        read("a.zip", zipped(files))
    assert machine.bisect(zipped(files), "a.zip", command="python train.py --epochs 2").bisection.first == "1.2.1"


def test_a_pytest_node_id_brings_pytest():
    repro = read("project", {"test_a.py": b"pass"}, command="test_a.py::test_b[x y]")
    assert repro.command[-1] == "pytest 'test_a.py::test_b[x y]'" and repro.requirements == ("pytest",)


@pytest.mark.parametrize(
    ("files", "links", "error", "words"),
    [
        ({"../a.py": ""}, {}, InputError, "outside"),
        ({"/a.py": ""}, {}, InputError, "outside"),
        ({"a.py": ""}, {"b": "../../x"}, InputError, "outside"),
        ({"a.py": 25_000_001}, {}, TooLargeError, "25 MB"),
        (dict.fromkeys("abcdefghi", 24_000_000), {}, TooLargeError, "200 MB"),
        (dict.fromkeys(map(str, range(10_001)), ""), {}, TooLargeError, "10,000 files"),
    ],
)
def test_archives_over_a_limit_are_refused(files, links, error, words):
    content = zipped({name: bytes(size) if size else b"" for name, size in files.items()}, links)
    with pytest.raises(error, match=words):
        read("a.zip", content)


def test_a_folder_leaves_out_secrets_and_refuses_links_that_leave_it(tmp_path):
    (folder := tmp_path / "project").mkdir()
    for name in ("a.py", ".env"):
        (folder / name).write_text("x")
    assert list(archive.read_folder(folder)) == ["a.py"]
    (folder / "up").symlink_to(tmp_path)
    with pytest.raises(InputError, match="outside"):
        archive.read_folder(folder)


def test_github_issues_comments_and_gists():
    with GitHub() as mock:
        mock.documents = {
            "/repos/a/b/issues/7": {"body": REPORT.replace("\n", "\r\n")},
            "/repos/a/b/issues/comments/9": {"body": REPORT},
            "/gists/abc123": {"files": {"x.py": {"content": SCRIPT}}},
        }
        settings = Settings(github_api_url=mock.url)
        for url in ("github.com/a/b/issues/7", "github.com/a/b/issues/1#issuecomment-9", "gist.github.com/me/abc123"):
            assert output(github.fetch(f"https://{url}", settings).read(Options())).decode() == "é 2\n"
        with pytest.raises(InputError, match="private"):
            github.fetch("https://github.com/a/b/issues/8", settings)
    with pytest.raises(MachineError):
        github.fetch("https://github.com/a/b/issues/7", settings)

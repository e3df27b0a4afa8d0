"""`bisector check` in real git projects, with locks that their own tools wrote."""

import re

import pytest

from cli.gate.fixing import _with_text
from tests.cli.gate.conftest import TRAINING
from tests.rig.index import PYTHON

QUICK = "explain = false"


def pins(toy, sidecar="1.0"):
    return f"toy=={toy}\nsidecar=={sidecar}\n"


def upgraded(project, base, new, files=None):
    project.commit({"requirements.txt": base, **(files or {})})
    project.branch("upgrade")
    project.commit({"requirements.txt": new})


@pytest.mark.parametrize("kind", ["requirements.txt", "uv.lock", "poetry.lock"])
def test_a_project_through_its_pull_requests(project, check, index, kind):
    project.lock(kind, index, {"toy": "1.0.0", "sidecar": "1.0"}, QUICK)
    project.commit()
    project.branch("words")
    project.commit({"README.md": "No pin moves."})
    done = check("--json")
    assert (done.returncode, done.result["status"], done.result["runs"], done.result["id"]) == (0, "passed", 0, None)

    project.branch("healthy")
    project.lock(kind, index, {"toy": "1.1.0", "sidecar": "2.0"}, QUICK)
    project.commit()
    done = check("--json", bare=kind == "requirements.txt")
    assert (done.returncode, done.result["status"], done.result["both_ends"]) == (0, "passed", "good"), done.stderr
    assert done.result["runs"] <= 14 and done.result["moved"][1] == {"package": "toy", "base": "1.0.0", "new": "1.1.0"}

    project.branch("harmful")
    project.lock(kind, index, {"toy": "1.3.0", "sidecar": "3.0"}, QUICK)
    project.commit()
    done = check("--json")
    found = [done.result[name] for name in ("status", "package", "before", "first")]
    assert (done.returncode, found) == (1, ["regressed", "toy", "1.2.0", "1.2.1"]), done.stderr
    assert done.result["reused"] > 0 and project.git("status", "--porcelain", "--ignored") == ""

    done = check("--fix", "--json")
    assert done.result["fix"]["pins"] == [{"package": "toy", "base": "1.3.0", "new": "1.2.0"}], done.result["fix"]
    changed = project.git("diff", "--name-only").split()
    assert changed == sorted({kind} if kind == "requirements.txt" else {kind, "pyproject.toml"})
    assert project.is_accepted(kind, index)
    done = check("--json")
    assert (done.returncode, [pin["new"] for pin in done.result["moved"]]) == (0, ["3.0", "1.2.0"])

    project.write({"train.py": "import toy\nraise ValueError('broken anyway')\n"})
    done = check("--json")
    assert (done.returncode, done.result["status"], done.result["both_ends"]) == (2, "unknown", "bad")
    assert not re.search("--good|--bad|good lock|bad lock", done.result["message"])

    project.write({"train.py": "import time, toy\ntime.sleep(60)\n"})
    done = check("--timeout", "0.5")
    assert done.returncode == 2 and "both ends time out" in done.stdout and "--good" not in done.stdout


def test_the_answer_at_a_glance_and_in_the_summary(project, check, tmp_path):
    upgraded(project, pins("1.2.0"), pins("1.2.1", "2.0"))
    done = check(env={"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")})
    lines = done.stdout.splitlines()
    assert done.returncode == 1 and len(lines) <= 20
    assert re.fullmatch(r"Regressed: 2 pins moved in requirements.txt since main \(\w+\): .*", lines[0])
    assert lines[1].startswith("toy 1.2.1 is the first bad release") and "+N = 7" in lines
    assert lines[-2] == "To go back to toy 1.2.0 and keep the other pins: bisector check --fix"
    assert lines[-1].endswith("--verbose") and "pins that differ" not in done.stdout
    assert "Looking for the pin at fault." in done.stderr and "not narrowed" not in done.stderr
    summary = (tmp_path / "summary").read_text()
    assert "toy 1.2.1 is the first bad release" in summary.partition("<details>")[0]
    assert "| sidecar | 1.0 | 2.0 |" in summary.partition("<details>")[2]


def test_the_runs_of_a_merged_upgrade_serve_the_next_one_until_the_code_changes(project, check):
    upgraded(project, pins("1.0.0"), pins("1.0.1"))
    first = check("--json").result
    project.git("switch", "main")
    project.git("merge", "upgrade")
    project.branch("next")
    project.commit({"requirements.txt": "toy==1.0.2\n"})
    second = check("--json").result
    assert (first["reused"], second["status"]) == (0, "passed") and second["runs"] < first["runs"] <= second[
        "reused"
    ] + 5
    project.write({"train.py": TRAINING + "# changed\n"})
    assert check("--json").result["reused"] == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
@pytest.mark.parametrize("marks", ["{}", "\ufeff{}\x1a"])
def test_a_file_keeps_its_encoding_and_its_marks(tmp_path, encoding, marks):
    old, new = (f"toy=={version} # Größe\r\nsix\n" for version in ("1.3", "1.2.0"))
    (tmp_path / "lock").write_bytes(marks.format(old).encode(encoding))
    assert _with_text(tmp_path / "lock", old, new) == marks.format(new).encode(encoding)


def test_fix_keeps_every_other_byte_of_each_file(project, check):
    def files(version):
        pinned = "# Größe\r\n--extra-index-url https://me:s3cret@example.org/simple\n"
        pinned += f"Toy == {version} ; python_version>'3' # ours\r\n\r\nsidecar==1.0"
        return {"requirements.txt": "-r pins/all.txt\n", "pins/all.txt": pinned.encode("utf-16")}

    project.commit(files("1.2.0"))
    project.write(files("1.2.2") | {"train.py": "import toy\nassert toy.N < 8\n"})
    done = check("--fix", "--no-explain")
    assert done.returncode == 1 and "Mended pins/all.txt: toy 1.2.2 to 1.2.1." in done.stdout
    assert all(
        (project.path / name).read_bytes() == (text if isinstance(text, bytes) else text.encode())
        for name, text in files("1.2.1").items()
    )
    assert "s3cret" not in done.stdout + done.stderr


def test_fix_writes_nothing_that_has_not_passed(project, check, index):
    """Here Poetry locks something other than what was asked."""
    project.lock("poetry.lock", index, {"toy": "1.2.0"}, QUICK)
    project.commit({"train.py": "import toy\nassert toy.N < 7\n", ".gitignore": "bin/\n"})
    project.lock("poetry.lock", index, {"toy": "1.2.1"}, QUICK)
    project.write({"bin/poetry": '#!/bin/sh\nsed -i \'s/"1.2.0"/"1.3.0"/\' poetry.lock\n'})
    (project.path / "bin/poetry").chmod(0o755)
    before = project.git("diff")
    fix = check("--fix", "--json", env={"PATH": f"{project.path}/bin:{project.variables['PATH']}"}).result["fix"]
    assert fix["files"] == [] and "does not pass" in fix["message"]
    assert project.git("diff") == before


@pytest.mark.parametrize(
    ("script", "options", "code", "words"),
    [
        (TRAINING.replace(">= 7", "< 7"), [], 0, "The result is better"),
        (TRAINING.replace(">= 7", "< 7") + "print(f'accuracy={0.9 - 0.03 * (toy.N >= 7) + noise}')", [], 1, "accuracy"),
        ("import toy\nprint('classes', 'a' if toy.N < 7 else 'b')", [], 1, "toy 1.2.1"),
        ("import toy\nprint({'solver': 'a' if toy.N < 7 else 'b'})", [], 1, "If only a printed setting"),
        ("import toy\nassert toy.N >= 7", [], 2, "If the code needs the upgrade"),
        ("import toy\nfor step in range(20): print(f'step {step} loss=nan')", [], 2, "loss ends as NaN"),
        (TRAINING.replace("toy.N >= 7", "0"), ["--stop-after", "8"], 0, "first 8 steps. Later steps were not run"),
        ("import toy\nprint('done')", [], 0, "reports no loss or score"),
    ],
    ids=[
        "better",
        "better and worse",
        "changed",
        "a setting",
        "only new passes",
        "both diverge",
        "a prefix",
        "no metric",
    ],
)
def test_what_passes(project, check, script, options, code, words):
    upgraded(project, pins("1.2.0"), pins("1.2.1"), {"train.py": script})
    done = check("--no-explain", *options)
    assert done.returncode == code and words in done.stdout, done.stdout


def test_a_pass_for_a_better_result_does_not_advise_against_the_upgrade(project, check, machine):
    upgraded(project, pins("1.2.0"), pins("1.2.1"), {"train.py": TRAINING.replace(">= 7", "< 7")})
    done = check()
    assert done.returncode == 0 and "A lower loss is taken as better" in done.stdout
    result = check("--json").result
    assert result["passes_as_better"] and result["first"] == "1.2.1"
    assert not any((result["constraints"], result["culprit"]["constraint"], result["safe_lock"], result["since"]))
    shown = [machine.cli("show", result["id"], form).stdout for form in ("--verbose", "--markdown", "--html")]
    for text in (done.stdout, *shown):
        assert "1.2.1" in text and not re.search("the constraint|still there|To avoid|[Ss]afe lock", text), text
    assert "only a regression" in machine.cli("show", result["id"], "--safe-lock").stderr


def test_an_improvement_before_the_regression_is_kept(project, check):
    script = TRAINING.replace("(toy.N >= 7)", "[1, 0, 2][(toy.N >= 5) + (toy.N >= 7)]")
    upgraded(project, pins("1.0.0"), pins("1.2.1"), {"train.py": script})
    result = check("--no-explain", "--fix", "--json").result
    assert (result["status"], result["first"], result["constraints"]) == ("regressed", "1.2.1", ["toy<1.2.1"])
    assert [pin["new"] for pin in result["fix"]["pins"]] == ["1.2.0"] and "a cause as well" not in result["message"]


def test_a_pin_that_did_not_run_is_named(project, check):
    files = {"requirements.txt": "toy==1.0.0\n-c constraints.txt\n", "constraints.txt": "sidecar==1.0\n"}
    project.commit(files)
    project.write({"constraints.txt": "sidecar==2.0\n"})
    done = check("--verbose")
    assert (
        done.returncode == 0
        and "good-lock" in done.stdout
        and "runs without it or with one version: sidecar." in done.stdout
    )


def test_it_runs_on_the_python_whose_pins_moved_and_names_files_that_git_lacks(project, check):
    def forked(version):
        return f"toy=={version}; python_version == '{PYTHON}'\ntoy==1.0.0; python_version != '{PYTHON}'\n"

    upgraded(project, forked("1.0.0"), forked("1.0.1"), {".gitignore": "*.npy\n", "model.npy": "weights"})
    project.write({"saved.txt": "features"})
    result = check("--json").result
    assert (result["status"], result["environments"]) == ("passed", 2)
    assert result["next_step"].endswith("not in git, which a fresh checkout lacks: model.npy, saved.txt.")


def test_fix_holds_back_a_crash_and_the_worse_loss_behind_it_and_pins_a_range(project, check):
    script = "import sidecar\nassert sidecar.N < 2\n" + TRAINING.replace("(toy.N >= 7)", "(toy.N >= 7) * 99 * noise")
    upgraded(
        project,
        "toy>=1.1,<1.2  # ours\nsidecar==1.0\n",
        "toy>=1.2.1,<1.3  # ours\nsidecar==3.0\n",
        {"train.py": script},
    )
    result = check("--fix", "--json", "--no-explain").result
    assert (project.path / "requirements.txt").read_text() == "toy==1.2.0  # ours\nsidecar==2.0\n", result["fix"]


def test_a_limit_that_only_the_projects_build_tells_does_not_override_the_locks(project, check):
    backend = """import zipfile
def build_wheel(folder, *more):
    with zipfile.ZipFile(f"{folder}/mine-1-py3-none-any.whl", "w") as wheel:
        head = "Metadata-Version: 2.1\\nName: mine\\nVersion: 1\\n"
        wheel.writestr("mine-1.dist-info/METADATA", head + "Requires-Dist: toy<=1.2.0\\n")
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    return "mine-1-py3-none-any.whl"
"""
    build = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    files = {"pyproject.toml": build, "backend.py": backend, "train.py": "import toy\nassert toy.N < 7\n"}
    upgraded(project, pins("1.2.0"), pins("1.2.1"), files)
    assert check("--json", "--no-explain").result["first"] == "1.2.1"


def test_the_machines_fault_is_told_apart_and_reaches_the_summary(project, check, machine, own_index, tmp_path):
    upgraded(project, pins("1.0.0"), pins("1.0.1"))
    own_index.failures = 10**6
    machine.values |= {
        "index_url": own_index.simple,
        "index_retries": 0,
        "outage_attempts": 1,
        "home": tmp_path / "home",
    }
    done = check("--json", env={"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")})
    assert (done.returncode, done.result["status"]) == (3, "unknown")
    assert "Unknown: 1 pin moved" in (tmp_path / "summary").read_text()

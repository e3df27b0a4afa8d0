"""A check from start to end: find the base and the lock, compare the two locks, and mend the new one if asked."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from bisector.errors import InputError, MachineError
from bisector.report.formatting import clean
from bisector.report.schemas import Report
from bisector.repro import source
from bisector.repro.forms import Given
from bisector.spec import Options
from cli import backends, glance, progress, reading, terminal
from cli.gate import config, fixing
from cli.gate.base import Base, find_base
from cli.gate.git import Git
from cli.gate.lock_files import Upgrade, find_upgrade
from cli.gate.result import Checked, move_words, status_of


def check(defaults: Mapping[str, Any], typed: Mapping[str, Any], types: Mapping[str, Any]) -> int:
    """`typed` has the options that were given on the command line. Gives the exit code."""
    checked, asked = Checked(), {**defaults, **typed}
    try:
        git = Git.around(Path.cwd())
        folder = config.project_folder(Path.cwd().resolve(), git.root)
        from_the_file, from_the_line = config.configured(folder, types), _as_seen_from(folder, typed)
        asked = {**defaults, **from_the_file, **from_the_line}
        asked["env"] = [*from_the_file.get("env", ()), *from_the_line.get("env", ())]
        with contextlib.chdir(folder):
            _check(checked, git, folder, asked)
    except (InputError, MachineError, OSError) as error:
        where = " It can stand under [tool.bisector] in pyproject.toml." * (getattr(error, "field", "") == "command")
        checked.status, checked.error = "unknown", f"{error}{where}"
        checked.is_the_machines_fault = not isinstance(error, InputError)
    _present(checked, asked)
    return checked.exit_code


def _as_seen_from(folder: Path, typed: Mapping[str, Any]) -> dict[str, Any]:
    """Paths are typed from the current folder, and the check runs in the project's."""

    def moved(path: str) -> str:
        file, separator, test = path.partition("::")
        return os.path.relpath(file, folder) + separator + test if os.path.exists(file) else path

    paths = {name: moved(typed[name]) for name in ("source", "lock", "repository") if name in typed}
    return {**typed, **paths, **({"data": list(map(moved, typed["data"]))} if "data" in typed else {})}


def _check(checked: Checked, git: Git, folder: Path, asked: Mapping[str, Any]) -> None:
    checked.base = find_base(git, asked["base"])
    upgrade = find_upgrade(git, folder, checked.base, asked["lock"])
    checked.lock, checked.moved = upgrade.new.path, upgrade.moved
    if not upgrade.moved:
        checked.status = "passed"
        checked.hint = "" if asked["base"] else _if_the_last_commit_moved_any(git, folder, checked.base, checked.lock)
        return
    if asked["dry_run"]:
        checked.status = None
        if not asked["as_json"]:
            from cli.dry_run import show

            show(*_question(asked, upgrade), asked["server"], as_json=False)
        return
    backend = backends.connect(asked["server"])
    checked.report = report = _compare(backend, asked, upgrade)
    checked.status, checked.document = status_of(report.bisection), backend.document(report.bisection.id, "md")
    if asked["fix"] and checked.status == "regressed":
        run = partial(_compare, backend, {**asked, "no_explain": True, "fresh": False})
        checked.fix = fixing.fix(git, folder, upgrade, report, run)


def _if_the_last_commit_moved_any(git: Git, folder: Path, base: Base, lock: str) -> str:
    """On the default branch the base is HEAD, and an upgrade that was just committed there would go unseen."""
    if base.commit == git.commit("HEAD") and (parent := git.commit("HEAD~1")):
        with contextlib.suppress(InputError):
            if find_upgrade(git, folder, Base("HEAD~1", parent), lock).moved:
                return "HEAD is the base itself. Its commit did move pins; to check those: bisector check --base HEAD~1"
    return ""


def _projects_python() -> str | None:
    path = Path(".python-version")
    stated = re.match(r"\s*(3\.\d+)", source.decode(path.read_bytes(), path.name)) if path.is_file() else None
    return stated and stated[1]


def _question(asked: Mapping[str, Any], upgrade: Upgrade) -> tuple[Given, Options]:
    ends = {
        "good_lock": upgrade.old.text,
        "good_lock_includes": upgrade.old.includes,
        "bad_lock": upgrade.new.text,
        "bad_lock_includes": upgrade.new.includes,
        "gate": True,
        "shortcuts": not asked["no_shortcuts"],
    }
    # A lock that names its own Python may have moved it.
    names_one = upgrade.old.lock.python or upgrade.new.lock.python
    python = asked["python"] or (None if names_one else _projects_python())
    return reading.read({**asked, **ends, "python": python}, local=asked["server"] is None)


def _compare(backend: backends.Backend, asked: Mapping[str, Any], upgrade: Upgrade) -> Report:
    with progress.interruptible(), backend.started(*_question(asked, upgrade), asked["jobs"]) as bisection_id:
        return progress.follow(backend, bisection_id)


def _present(checked: Checked, asked: Mapping[str, Any]) -> None:
    report = checked.report
    if report and report.bisection.outcome == "error":
        checked.error, checked.is_the_machines_fault = report.bisection.message, report.bisection.fault != "input"
    if not asked["dry_run"]:
        progress.append_to("GITHUB_STEP_SUMMARY", checked.as_markdown())
    progress.append_to("GITHUB_OUTPUT", f"status={checked.status or ''}\nmoved={len(checked.moved)}\n")
    if checked.error:
        print("Error:", " ".join(clean(checked.error).split()), file=sys.stderr)
    if asked["as_json"]:
        print(checked.as_json())
    elif report and not checked.error:
        if asked["verbose"]:
            terminal.print_report(report)
            print()
        glance.print_glance(report, [checked.heading, checked.answer], checked.next_step)
    elif not checked.error:
        lines = map(move_words, checked.moved) if checked.moved else [checked.answer]
        print(clean("\n".join([checked.heading, *lines])))

"""A check from start to end: find the base and the lock, compare the two locks, and mend the new one if asked."""

import contextlib
import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from bisector.errors import InputError, MachineError
from bisector.locks.lock import Lock
from bisector.report.formatting import clean
from bisector.report.schemas import Report
from bisector.repro import declared, project
from bisector.repro.forms import Given
from bisector.spec import Options
from cli import backends, glance, progress, reading, terminal
from cli.gate import config, fixing
from cli.gate.base import Base, find_base
from cli.gate.git import Git
from cli.gate.lock_files import Reader, Upgrade, at_the_base, find_upgrade, in_the_tree
from cli.gate.result import Checked, move_words, status_of


def check(defaults: Mapping[str, Any], typed: Mapping[str, Any], types: Mapping[str, Any]) -> int:
    """`typed` has the options that were given on the command line. Gives the exit code."""
    checked, asked = Checked(), {**defaults, **typed}
    try:
        start = Path(asked["source"] if os.path.isdir(asked["source"]) else ".").resolve()
        git = Git.around(start)
        folder = config.project_folder(start, git.root)
        from_the_file, from_the_line = config.configured(folder, types), _as_seen_from(folder, typed)
        asked = {**defaults, **from_the_file, **from_the_line}
        asked["env"] = [*from_the_file.get("env", ()), *from_the_line.get("env", ())]
        with contextlib.chdir(folder):
            _check(checked, git, folder, asked)
    except (InputError, MachineError, OSError) as error:
        checked.status, checked.error = "unknown", str(error)
        if isinstance(error, InputError) and error.field == "command":
            checked.error += ' It can stand in pyproject.toml, as `command = "..."` under [tool.bisector].'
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
    at_base, in_tree = at_the_base(git, folder, checked.base), in_the_tree(folder)
    if unmet := _not_locked(at_base, in_tree, upgrade.new.lock):
        checked.hints.append(
            f"Not checked: pyproject.toml now asks for {', '.join(unmet)}, and {checked.lock} is out of date. Update "
            "the lock, and check again."
        )
    if not (asked["python"] or upgrade.old.lock.python or upgrade.new.lock.python):
        # The base's, on which the repro is known to work.
        old, new = _python_in(at_base), _python_in(in_tree)
        asked = {**asked, "python": old or new}
        if old and new and old != new:
            checked.hints.append(f"The move from Python {old} to {new} in .python-version is not checked.")
    if not upgrade.moved:
        checked.status = "passed"
        # On the default branch, an upgrade that was just committed would go unseen.
        is_own_base = not asked["base"] and checked.base.commit == git.commit("HEAD")
        if is_own_base and _may_have_moved_in_head(git, folder, checked.lock):
            checked.hints.append("HEAD is the base itself. To check its own commit: bisector check --base HEAD~1")
        return
    if asked["dry_run"]:
        checked.status = None
        if not asked["as_json"]:
            from cli.dry_run import show

            show(*_question(asked, upgrade), asked["server"], as_json=False)
        return
    backend = backends.connect(asked["server"])
    given, options = _question(asked, upgrade)
    checked.untracked = _untracked_among(folder / asked["source"], given)
    checked.report = report = _run(backend, asked, given, options)
    checked.status, checked.document = status_of(report.bisection), backend.document(report.bisection.id, "md")
    if asked["fix"] and checked.status == "regressed":
        run = partial(_compare, backend, {**asked, "no_explain": True, "fresh": False})
        checked.fix = fixing.fix(git, folder, upgrade, report, run)


def _may_have_moved_in_head(git: Git, folder: Path, lock: str) -> bool:
    if not (parent := git.commit("HEAD~1")):
        return git.is_shallow
    with contextlib.suppress(InputError):
        return bool(find_upgrade(git, folder, Base("HEAD~1", parent), lock).moved)
    return False


def _python_in(read: Reader) -> str | None:
    return declared.chosen_python({".python-version": read(".python-version") or b""})


def _dependencies_in(read: Reader) -> tuple[str, ...]:
    # A broken file is refused only if the repro is run.
    with contextlib.suppress(InputError):
        return declared.parse(project.read({"pyproject.toml": read("pyproject.toml") or b""}).dependencies)[0]
    return ()


def _not_locked(at_base: Reader, in_tree: Reader, lock: Lock) -> list[str]:
    """The dependencies that changed in pyproject.toml, and that exclude the lock's pin."""
    before, unmet = _dependencies_in(at_base), []
    for line in (Requirement(line) for line in _dependencies_in(in_tree) if line not in before):
        pins = [pin.version for pin in lock.pins if pin.name == line.name]
        if pins and not line.marker and not any(line.specifier.contains(pin, prereleases=True) for pin in pins):
            unmet.append(str(line))
    return unmet


def _untracked_among(folder: Path, given: Given) -> list[str]:
    """Files of the repro that a fresh checkout lacks, such as a model that an earlier run saved."""
    if isinstance(given.content, bytes) or not folder.is_dir():
        return []
    tracked = set(Git(folder).paths("ls-files", "--recurse-submodules"))
    return [path for path in given.content if tracked.isdisjoint(map(str, (path, *Path(path).parents)))]


def _question(asked: Mapping[str, Any], upgrade: Upgrade) -> tuple[Given, Options]:
    ends = {
        "good_lock": upgrade.old.text,
        "good_lock_includes": upgrade.old.includes,
        "bad_lock": upgrade.new.text,
        "bad_lock_includes": upgrade.new.includes,
        "gate": True,
        "shortcuts": not asked["no_shortcuts"],
    }
    return reading.read({**asked, **ends}, local=asked["server"] is None)


def _compare(backend: backends.Backend, asked: Mapping[str, Any], upgrade: Upgrade) -> Report:
    return _run(backend, asked, *_question(asked, upgrade))


def _run(backend: backends.Backend, asked: Mapping[str, Any], given: Given, options: Options) -> Report:
    with progress.interruptible(), backend.started(given, options, asked["jobs"]) as bisection_id:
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

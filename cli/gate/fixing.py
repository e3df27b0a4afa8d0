"""`--fix`: the new lock with the culprits held back. It is checked like any other lock, and only then written."""

import os
import platform
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from packaging.version import Version

from bisector.errors import InputError, MachineError
from bisector.index.client import Index
from bisector.index.release_files import release_files
from bisector.locks.lock import Format
from bisector.locks.markers import MACHINES
from bisector.locks.safe.records import SafeLockChanges
from bisector.locks.safe.rewriting import held_back
from bisector.report.schemas import Report
from bisector.settings import load_settings
from cli.gate import lock_tools
from cli.gate.git import Git
from cli.gate.lock_files import LockFile, Upgrade, in_the_tree
from cli.gate.result import Fix, move_words, status_of

_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def fix(git: Git, folder: Path, upgrade: Upgrade, report: Report, compare: Callable[[Upgrade], Report]) -> Fix:
    head, read = report.bisection, in_the_tree(folder)
    held = [
        f"{pin.package}=={pin.safe}"
        for pin in (head.safe_lock_changes.pins if head.safe_lock_changes else ())
        if pin.safe
    ]
    by_hand = f" To do it by hand, lock again with {' and '.join(held)}." if held else ""
    try:
        before = {
            path: read(path)
            for path in (*map(upgrade.new.path_of, upgrade.new.texts), lock_tools.project_of(upgrade.new))
        }
        files = _mended_files(git, folder, upgrade.new, report)
        mended = LockFile.read(lambda path: files.get(path) or read(path), upgrade.new.path)
        assert mended
        if not (pins := Upgrade(upgrade.new, mended).moved):
            raise InputError("locking again moved no pin.")
        mended.check_limits()
        if problem := _why_it_fails(Upgrade(upgrade.old, mended), compare):
            return Fix(f"Nothing was written: the mended lock does not pass. {problem}")
        if LockFile.read(read, upgrade.new.path) != upgrade.new or any(read(path) != before[path] for path in files):
            raise InputError(f"{upgrade.new.path} was changed while the check ran. Run it again.")
    except (InputError, MachineError) as error:
        return Fix(f"Nothing was written: {error}{by_hand}")
    for path, content in files.items():
        _replace(folder / path, content)
    moves = ", ".join(map(move_words, pins))
    return Fix(f"Mended {' and '.join(files)}: {moves}. The check now passes.", tuple(files), tuple(pins))


def _why_it_fails(mended: Upgrade, compare: Callable[[Upgrade], Report]) -> str | None:
    # With no pin moved it is the base's lock again, which has run.
    if not mended.moved:
        return None
    print("Checking the mended lock.", file=sys.stderr)
    head = compare(mended).bisection
    return None if status_of(head) == "passed" else head.message


def _mended_files(git: Git, folder: Path, file: LockFile, report: Report) -> dict[str, bytes]:
    """Those that change, by their path from the project's folder."""
    changes = report.bisection.safe_lock_changes
    if changes is None:
        raise InputError("holding pins back was not enough, or the runs were spent.")
    versions = {pin.package: pin.safe and Version(pin.safe).public for pin in changes.pins}
    if file.lock.format is Format.UV:
        return lock_tools.with_uv(git, folder, file, versions)
    texts, caveats = _rewritten(file, report, changes, versions)
    if file.lock.format is Format.POETRY:
        return lock_tools.with_poetry(git, folder, file, versions, texts[""])
    if caveats:
        raise InputError(" ".join(caveats))
    return {
        file.path_of(name): _with_text(folder / file.path_of(name), text, texts[name])
        for name, text in file.texts.items()
        if texts[name] != text
    }


def _rewritten(
    file: LockFile, report: Report, changes: SafeLockChanges, versions: Mapping[str, str | None]
) -> tuple[dict[str, str], list[str]]:
    """From the user's own text, since the stored one has its passwords masked."""
    settings, python = load_settings(), report.sides[-1].trial.python or ""
    machine = platform.machine() if platform.machine() in MACHINES else MACHINES[0]
    texts, caveats = held_back(
        file.texts, (python, machine), versions, partial(release_files, settings, Index(settings))
    )
    return texts, [*changes.pin_caveats, *caveats]


def _with_text(path: Path, old: str, new: str) -> bytes:
    """The file in its own encoding, with whatever marks its start and its end."""
    content = path.read_bytes()
    for encoding in (encoding for encoding in _ENCODINGS if old.encode(encoding) in content):
        return content.replace(old.encode(encoding), new.encode(encoding), 1)
    raise InputError(f"{path.name} was changed while the check ran, or ends its lines with a carriage return alone.")


def _replace(path: Path, content: bytes) -> None:
    """At once, so that a full disk leaves the old file."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.bisector")
    try:
        draft.write_bytes(content)
        draft.chmod(target.stat().st_mode)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)

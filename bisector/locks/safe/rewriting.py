"""From the bad lock and the versions to hold, to the safe lock and an account of what changed."""

import difflib
import re
from collections.abc import Mapping, Sequence

from packaging.version import Version

from bisector.errors import InputError
from bisector.locks import reading
from bisector.locks.collector import Collector, Entry
from bisector.locks.lock import Format, Reason
from bisector.locks.safe import lines, pipfile, tables
from bisector.locks.safe.change import Change, FilesOf
from bisector.locks.safe.records import HeldPin, SafeLock, SafeLockChanges
from bisector.locks.secrets import MASK

_LINE_FORMATS = (Format.REQUIREMENTS, Format.PIP_LIST, Format.CONDA_LIST, Format.CONDA_ENV)
_TOML_FORMATS = (Format.UV, Format.POETRY, Format.PDM, Format.PYLOCK)
# The lock's own text is under the empty path, and each file that it includes under its own.
Texts = Mapping[str, str]


def _changes(
    found: Collector, target: tuple[str, str], versions: Mapping[str, str | None], files_of: FilesOf, caveats: list[str]
) -> list[Change]:
    changes = []
    for name, version in sorted(versions.items()):
        entries = _holding(found, name, target)
        if version != (entries[0].version.public if entries else None):
            label = f"+{entries[0].version.local}" if entries and entries[0].version.local else ""
            changes.append(Change(name, Version(version + label) if version else None, entries, files_of, caveats))
    return changes


def held_back(
    texts: Texts, target: tuple[str, str], versions: Mapping[str, str | None], files_of: FilesOf
) -> tuple[dict[str, str], list[str]]:
    """The lock's texts with these versions, and any reasons not to save them.

    Only the entries for `target` change, since no other was run. A version of None removes its package.
    """
    found, caveats = reading.collect(texts[""], "The bad lock", texts.get), list[str]()
    changes = _changes(found, target, versions, files_of, caveats)
    if found.format not in (*_LINE_FORMATS, *_TOML_FORMATS, Format.PIPFILE):
        return dict(texts), [f"Bisector cannot write a {found.format} file, so hold the pins back by hand."]
    safe = {path: _rewritten(text, path, found, changes) for path, text in texts.items()}
    if not caveats and not _reads_back(safe, target, versions):
        caveats.append("The lock's layout is unusual, and it could not be changed with certainty.")
    return safe, caveats


def safe_lock(
    texts: Texts,
    target: tuple[str, str],
    versions: Mapping[str, str | None],
    files_of: FilesOf,
    pin_caveats: Sequence[str] = (),
) -> SafeLock:
    """As `held_back`, for a stored lock, which is handed out as one file."""
    safe, caveats = held_back(texts, target, versions, files_of)
    if MASK in safe[""]:
        caveats.append(f"Its passwords and tokens are masked as {MASK}.")
    if included := [path for path in texts if path and safe[path] != texts[path]]:
        caveats.append(f"It does not hold {', '.join(included)}, where lines change.")
    found = reading.collect(texts[""], "The bad lock", texts.get)
    changes = _changes(found, target, versions, files_of, [])
    pins = tuple(
        HeldPin(
            each.name,
            str(each.entries[0].version) if each.entries else None,
            str(each.version) if each.version else None,
        )
        for each in changes
    )
    diff = "".join(_diff(path, texts[path], safe[path]) for path in texts)
    every = tuple(dict.fromkeys([*pin_caveats, *caveats]))
    return SafeLock(safe[""], SafeLockChanges(found.format, pins, diff, every, tuple(pin_caveats)))


def _holding(found: Collector, name: str, target: tuple[str, str]) -> tuple[Entry, ...]:
    """A version may be written twice, as for two groups. The first entry is the one that was installed."""
    entries = [entry for entry in found.entries.get(name, ()) if target in entry.targets]
    return tuple(entry for entry in entries if entry.version == entries[0].version)


def _rewritten(text: str, path: str, found: Collector, changes: Sequence[Change]) -> str:
    if found.format in _LINE_FORMATS:
        own = [entry for entries in found.entries.values() for entry in entries if entry.included == path]
        ranges = [line for line in found.lock().skipped if line.reason is Reason.NOT_EXACT]
        changed = lines.rewritten(
            text, path, found.format, changes, own, ranges if found.format is Format.REQUIREMENTS else []
        )
    elif found.format is Format.PIPFILE:
        changed = text if path else pipfile.rewritten(text, changes)
    else:
        changed = text if path else tables.rewritten(text, found.format, changes)
    return re.sub(r"\r?\n", "\r\n", changed) if text.count("\r\n") == text.count("\n") > 0 else changed


def _reads_back(texts: Texts, target: tuple[str, str], versions: Mapping[str, str | None]) -> bool:
    python, machine = target
    try:
        written = reading.read(texts[""], load=texts.get).on(machine).versions(python)
    except InputError:
        return False
    return all(written.get(name) == version for name, version in versions.items())


def _diff(path: str, old: str, new: str) -> str:
    names = (path, path) if path else ("bad lock", "safe lock")
    changed = difflib.unified_diff(old.splitlines(), new.splitlines(), *names, n=0, lineterm="")
    return "".join(f"{line}\n" for line in changed)

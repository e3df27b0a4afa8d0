"""Knowing a lock by its content, whatever its name."""

import re
import tomllib

from bisector.errors import InputError, TooLargeError
from bisector.locks import conda, documents, listings, pipfile, requirements
from bisector.locks.collector import Collector
from bisector.locks.lock import BrokenLockError, Format, Lock
from bisector.locks.requirements import Loader

MAX_CHARACTERS = 8 * 10**6
MAX_LINES = 100_000
PACKAGE_TABLE = re.compile(r"\s*\[\[\s*packages?\s*\]\]")
TOML_LINE = re.compile(r"\s*([\w-]+\s*=|\[)")
FENCE = re.compile(r"\s*(```|~~~)")


def read(text: str, name: str = "The lock", load: Loader = lambda path: None) -> Lock:
    """Raises BrokenLockError, with the line, for a lock that is damaged, and InputError for text that is none."""
    lock = collect(text, name, load).lock()
    if not lock.pins:
        first = f" ({lock.skipped[0]})" if lock.skipped else ""
        raise InputError(f"{name} pins no package{first}. A lock is one of: pip freeze, {', '.join(Format)}.")
    return lock


def collect(text: str, name: str, load: Loader) -> Collector:
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        raise TooLargeError(f"{name} is over the limit for a lock: {MAX_CHARACTERS // 10**6} MB, {MAX_LINES:,} lines.")
    # What is not part of the lock is blanked and never removed, so that lines keep their numbers.
    lines = ["" if FENCE.match(line) else line for line in requirements.split_lines(text)]
    found = Collector()
    try:
        _read(lines, found, load)
    except KeyError as error:
        raise BrokenLockError(name, found.line, f"the entry has no {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise BrokenLockError(name, found.line, str(error).partition("\n")[0][:200], found.included) from None
    return found


def _read(lines: list[str], found: Collector, load: Loader) -> None:
    if any(map(PACKAGE_TABLE.match, lines)):
        _read_toml(lines, found)
    elif any(map(pipfile.META.search, lines)):
        found.format = Format.PIPFILE
        pipfile.read(lines, found)
    elif any(map(conda.DEPENDENCIES.match, lines)):
        found.format = Format.CONDA_ENV
        conda.read_environment(lines, found)
    elif kind := listings.kind_of(lines):
        found.format = kind
        (listings.read_pip if kind is Format.PIP_LIST else listings.read_conda)(lines, found)
    else:
        requirements.read(lines, found, load)


def _read_toml(lines: list[str], found: Collector) -> None:
    title = next(number for number, line in enumerate(lines) if TOML_LINE.match(line))
    try:
        document = tomllib.loads("\n" * title + "\n".join(lines[title:]))
    except tomllib.TOMLDecodeError as error:
        # Before Python 3.14 the place is only in the message.
        cause, _, place = str(error).rpartition(" (at ")
        found.line = int(line[1]) if (line := re.match(r"line (\d+)", place)) else len(lines)
        raise ValueError(cause) from None
    starts = [number for number, line in enumerate(lines, start=1) if PACKAGE_TABLE.match(line)]
    packages = list(zip(starts, document.get("packages") or document["package"], strict=True))
    if "packages" in document:
        found.format, reader = Format.PYLOCK, documents.read_pylock
    elif "version" in document:
        found.format, reader = Format.UV, documents.read_uv
    # Poetry spells it with a hyphen.
    elif "lock_version" in document.get("metadata", {}):
        found.format, reader = Format.PDM, documents.read_pdm
    else:
        found.format, reader = Format.POETRY, documents.read_poetry
    reader(document, packages, found)

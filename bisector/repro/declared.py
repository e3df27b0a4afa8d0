"""Requirements that a repro declares in PEP 723 blocks and requirements files."""

import contextlib
import posixpath
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier
from packaging.version import InvalidVersion, Version

from bisector.errors import InputError, TooLargeError
from bisector.locks import secrets
from bisector.locks.lock import shortened
from bisector.locks.markers import python_range
from bisector.locks.requirements import exact_version, statements
from bisector.repro import source
from bisector.spec import requirement

MAX_METADATA_BYTES = 10**6
LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "requirements.lock")
_LISTS_PACKAGES = re.compile(
    r"(^|[/_-])(requirements|constraints)([-_./][\w.-]+)?\.(txt|in)$"
    r"|(^|/)(Pipfile|environment\.ya?ml|pylock\.\w+\.toml)$"
)
_INLINE = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n){0,1000}?)# ///[ \t]*$")


@dataclass(frozen=True)
class Inline:
    dependencies: tuple[str, ...] = ()
    requires_python: str = ""


def text_of(files: Mapping[str, bytes], name: str) -> str:
    """A file of metadata, or nothing if it is not there."""
    if len(content := files.get(name, b"")) > MAX_METADATA_BYTES:
        raise TooLargeError(f"{name} is over the limit of {MAX_METADATA_BYTES // 10**6} MB for such a file.", "repro")
    return source.decode(content, name)


def chosen_python(files: Mapping[str, bytes]) -> str | None:
    """The X.Y of `.python-version`."""
    chosen = re.match(r"\s*(3\.\d+)", text_of(files, ".python-version"))
    return chosen[1] if chosen else None


def lists_packages(path: str) -> bool:
    """By its name."""
    return posixpath.basename(path) in LOCK_FILES or bool(_LISTS_PACKAGES.search(path))


def masked_locks(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Those of a project's locks that hold passwords or tokens, masked. Nothing is fetched from their addresses."""
    cleaned = {}
    for path, content in files.items():
        if lists_packages(path):
            # A file that is not text is refused only if it is needed.
            with contextlib.suppress(InputError):
                text = source.decode(content, path)
                if (masked := secrets.masked(text)) != text:
                    cleaned[path] = masked.encode()
    return cleaned


def toml(text: str, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{what} cannot be read: {error}.", "repro") from None


def inline(code: str) -> Inline:
    block = _INLINE.search(code[:MAX_METADATA_BYTES])
    table = toml(re.sub(r"(?m)^# ?", "", block[1]), "The `# /// script` block") if block else {}
    if not isinstance(dependencies := table.get("dependencies", []), list):
        raise InputError("The dependencies in the `# /// script` block must be a list.", "repro")
    try:
        return Inline(tuple(map(str, dependencies)), str(python_range(str(table.get("requires-python", "")))))
    except InvalidSpecifier as error:
        raise InputError(f"requires-python in the `# /// script` block cannot be read: {error}.", "repro") from None


def in_file(files: Mapping[str, bytes], name: str) -> list[str]:
    """The lines of a requirements file and of those that it includes. An include that is not there stays a line."""
    lines, pending, seen = [], [posixpath.normpath(name)], set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        for _, line in statements(text_of(files, name).split("\n")):
            included = re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line)
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), included[1])) if included else None
            if path and path in files:
                pending.append(path)
            # The project itself is always there.
            elif not re.fullmatch(r"(-e\s*)?\./?", line):
                lines.append(line)
    return lines


def parse(lines: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """(requirements, notices of lines that are not a name with a specifier)."""
    found, notices = [], []
    for line in dict.fromkeys(lines):
        try:
            # A local label such as +cu110 names a build, and the build is chosen per node.
            cleaned = requirement(re.sub(r"(?<=\d)\+[\w.]+", "", line))
            Version(exact_version(Requirement(cleaned)) or "0")
            found.append(cleaned)
        except InvalidVersion:
            notices.append(f"Ignored the requirement `{shortened(line)}`: no index can have that version.")
        except ValueError:
            shown = shortened(secrets.masked(line))
            notices.append(f"Ignored the requirement `{shown}`: only names with specifiers are installed.")
    return tuple(found), tuple(notices)

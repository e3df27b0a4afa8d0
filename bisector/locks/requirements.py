"""`pip freeze`, and requirements files with those that they include."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bisector.errors import TooLargeError
from bisector.locks import markers
from bisector.locks.collector import Collector
from bisector.locks.lock import Reason

MAX_INCLUDED = 50
_PYTHON = re.compile(r"#(?: Python|.*with [Pp]ython|.*--python-version)[ =](3\.\d+)")
_ELSEWHERE = re.compile(r"(-e|--editable)\b|[./~]|[\w+]+://|[A-Za-z]:\\|[\w.\[\],-]+\s*@|\S+\.(whl|tar\.gz|zip)$")
_NAME_OF_A_SOURCE = re.compile(r"^(?:-e\s+)?(\w[\w.-]*)(?:\[.*\])?\s*@|[#&]egg=([\w.-]+)")
_VERSIONED = re.compile(r"[\w.\[\], -]+[=<>~!]=?\s*v?\d")
# As `pip freeze` writes any installed package, with a name or a version that need not be valid.
_FROZEN = re.compile(r"(?!--)([\w.~-]+)===?(\d[\w.+~:!-]*)")
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
PIP_MESSAGE = re.compile(r"\[notice\]|WARNING:|DEPRECATION:|You should consider|Note: ")
# Gives the text of an included file by its path from the lock, or None.
Loader = Callable[[str], str | None]


def split_lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text.lstrip("\ufeff"))


def without_comment(line: str) -> str:
    return re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()


def statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """(number of its first line, text), with continued lines joined, and without comments and hashes."""
    start = 0
    parts: list[str] = []
    for number, line in enumerate([*lines, ""], start=1):
        line = without_comment(line)
        start = start if parts else number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if text := re.split(r"(?:^|\s)--hash", " ".join(parts), maxsplit=1)[0].strip():
                yield start, text
            parts = []


def exact_version(requirement: Requirement) -> str | None:
    exact = (each.version for each in requirement.specifier if each.operator in ("==", "==="))
    return next((version for version in exact if "*" not in version), None)


@dataclass(frozen=True)
class _Include:
    path: str
    constrains: bool


def _include(statement: str, within: str) -> _Include | None:
    if _FROZEN.fullmatch(statement) or not (named := _INCLUDE.fullmatch(statement)):
        return None
    path = posixpath.join(posixpath.dirname(within), named[2].strip("\"'").replace("\\", "/"))
    return _Include(posixpath.normpath(path), named[1] in ("-c", "--constraint"))


def included_files(text: str, load: Loader) -> dict[str, str]:
    """All that the `-r` and `-c` lines of a lock lead to, as far as `load` has them."""
    files = [("", text)]
    for within, content in files:
        for _, statement in statements(split_lines(content)):
            include = _include(statement, within)
            if include and include.path not in dict(files) and (loaded := load(include.path)) is not None:
                files.append((include.path, loaded))
            if len(files) > MAX_INCLUDED + 1:
                raise TooLargeError(f"A lock may include up to {MAX_INCLUDED} files. Give the output of pip freeze.")
    return dict(files[1:])


def read(lines: list[str], found: Collector, load: Loader = lambda path: None) -> None:
    for line in lines[:20]:
        if stated := _PYTHON.match(line):
            found.python = stated[1]
    files, asked, limits = [(_Include("", constrains=False), lines)], set(), []
    seen = {files[0][0]}
    while files:
        # A pin that is also a constraint is not optional, and the first entry holds.
        file, own_lines = files.pop(min(range(len(files)), key=lambda number: files[number][0].constrains))
        found.included = file.path
        for text, requirement in _requirements(own_lines, found):
            if requirement and file.constrains and exact_version(requirement) is None:
                limits.append((file.path, found.line, text, requirement))
            elif requirement:
                asked.add(canonicalize_name(requirement.name))
                _add(requirement, text, found, optional=file.constrains)
            elif not (include := _include(text, file.path)):
                found.skip(text, Reason.OPTION)
            elif (content := load(include.path)) is None:
                found.skip(text, Reason.NOT_GIVEN)
            elif (include := _Include(include.path, include.constrains or file.constrains)) not in seen:
                seen.add(include)
                files.append((include, split_lines(content)))
    for found.included, found.line, text, requirement in limits:
        if (name := canonicalize_name(requirement.name)) not in found.entries:
            found.skip(text, Reason.NOT_EXACT if name in asked else Reason.ONLY_A_LIMIT, name)


def _requirements(lines: list[str], found: Collector) -> Iterator[tuple[str, Requirement | None]]:
    """Each with its text. An option comes with None, and what else is no requirement is dealt with here."""
    started = False
    for found.line, text in statements(lines):
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            requirement = None
        if requirement is None and (frozen := _FROZEN.fullmatch(text)):
            found.add(frozen[1], frozen[2])
        elif _ELSEWHERE.match(text):
            named = _NAME_OF_A_SOURCE.search(text)
            found.skip(text, Reason.NOT_FROM_INDEX, named[1] or named[2] if named else "")
        elif requirement or re.match(r"--?[a-z]", text):
            started = started or bool(requirement)
            yield text, requirement
        # Above the first requirement there may be a title, or the command that was typed.
        elif not PIP_MESSAGE.match(text) and (started or _VERSIONED.match(text) or re.search(r"\w==", text)):
            raise ValueError(f"{text[:80]!r} is not a requirement such as numpy==1.26.4")


def _add(requirement: Requirement, text: str, found: Collector, *, optional: bool) -> None:
    version, targets = exact_version(requirement), markers.holding(str(requirement.marker or ""))
    if version is None:
        found.skip(text, Reason.NOT_EXACT if targets else Reason.OTHER_PLATFORM, requirement.name)
    elif found.clashes(requirement.name, version, targets):
        raise ValueError(f"{requirement.name} is pinned a second time, to another version")
    else:
        found.add(requirement.name, version, targets, optional=optional)

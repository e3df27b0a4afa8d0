"""Changing the locks that have a line for each package: requirements, the two tables, and conda's export."""

import re
from collections.abc import Sequence

from packaging.requirements import Requirement

from bisector.locks.collector import Entry
from bisector.locks.lock import Format, Skipped
from bisector.locks.requirements import without_comment
from bisector.locks.safe.change import Change

_HASHES = re.compile(r"(?:([\s\\]+)--hash[= ]\s*\w+:\w+)+")
_RANGE = re.compile(r"(?P<name>[\w.-]+(\s*\[.*?\])?)([ \t,]*[<>=!~]+[ \t]*[\w.*+!-]+)*")
_ROW = re.compile(
    r"""(?P<name>\W*(?:\S+::)?[\w.-]+(?:[ \t]+|==?))(?P<version>[\w.!+-]+)(?P<gap>[ \t]*=?)(?P<build>[\w.+*]*)"""
)
# The end of a conda build's name is particular to one release.
_OWN_PART_OF_A_BUILD = re.compile(r"(h[0-9a-f]{7,8}|cudnn[\d.]+)?_\d+$")


def split(text: str) -> list[str]:
    """With their line ends, and numbered as the readers number them."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def rewritten(
    text: str,
    included: str,
    kind: Format,
    changes: Sequence[Change],
    entries: Sequence[Entry],
    ranges: Sequence[Skipped],
) -> str:
    """One file of a lock. `entries` are all of that file's, and `ranges` the lock's lines with no exact version.

    A new package goes into the lock itself.
    """
    lines = split(text)
    for change in changes:
        for one in (one for one in ranges if (one.name, one.included) == (change.name, included)):
            lines[one.line - 1] = _pinned(lines[one.line - 1], one, change)
    named = {one.name for one in ranges}
    if added := [change for change in changes if not (change.entries or change.name in named or included)]:
        last = max((entry.line for entry in entries), default=len(lines))
        end = _end_of_statement(lines, last)
        while end < len(lines) and re.match(r"\s+#", lines[end]):
            end += 1
        lines[end - 1] += "" if lines[end - 1].endswith(("\n", "\r")) else "\n"
        lines[end:end] = [_new_line(kind, change, lines[last - 1], text) for change in added]
    edits = {entry.line: change for change in changes for entry in change.entries if entry.included == included}
    for line, change in sorted(edits.items(), reverse=True):
        end = _end_of_statement(lines, line)
        lines[line - 1 : end] = [_changed(kind, "".join(lines[line - 1 : end]), change)] if change.version else []
    return "".join(lines)


def _pinned(line: str, requirement: Skipped, change: Change) -> str:
    """A range stays beside a pin that it allows."""
    limits = Requirement(requirement.text).specifier
    if change.version is None or (change.entries and limits.contains(change.version, prereleases=True)):
        return line
    return _RANGE.sub(rf"\g<name>=={change.version}", line, count=1)


def _end_of_statement(lines: list[str], line: int) -> int:
    while line < len(lines) and without_comment(lines[line - 1]).endswith("\\"):
        line += 1
    return line


def _changed(kind: Format, statement: str, change: Change) -> str:
    if kind is Format.REQUIREMENTS or (kind is Format.CONDA_ENV and re.search(r"==[^=]*$", statement)):
        statement = re.sub(r"(===?[\s\\]*)[\w.!+-]+", rf"\g<1>{change.version}", statement, count=1)
        return _HASHES.sub(lambda old: _hash_options(old, change), statement, count=1)
    row = _ROW.match(statement)
    assert row
    build = row["build"]
    if kind is not Format.PIP_LIST and build != "pypi_0":
        build = _OWN_PART_OF_A_BUILD.sub("*", build)
    rest = statement[row.end() :]
    return row["name"] + _in_place_of(
        row["version"], change.version, row["gap"] + _in_place_of(row["build"], build, rest)
    )


def _in_place_of(old: str, new: object, rest: str) -> str:
    """`new` and `rest`, with a table's next column where it was."""
    following = rest.lstrip(" ")
    gap = len(rest) - len(following)
    if gap < 2 or not following.strip():
        return f"{new}{rest}"
    return f"{new} ".ljust(len(old) + gap) + following


def _hash_options(old: re.Match[str], change: Change) -> str:
    """Set apart as the old ones were: on lines of their own, or by spaces."""
    first, later = old[0].partition("--hash")[0], old[1]
    return "".join(f"{later if number else first}--hash={each}" for number, each in enumerate(change.hashes()))


def _new_line(kind: Format, change: Change, neighbour: str, text: str) -> str:
    name, version = change.name, change.version
    if kind is Format.REQUIREMENTS:
        hashes = change.hashes() if "--hash" in text else ()
        return f"{name}=={version}" + "".join(f" \\\n    --hash={each}" for each in hashes) + "\n"
    if kind is Format.CONDA_ENV:
        return f"{neighbour.partition('-')[0]}- {name}=={version}\n"
    if kind is Format.PIP_LIST:
        return f"{name} {version}\n"
    return f"{name}={version}=pypi_0\n" if "=" in neighbour else f"{name} {version} pypi_0 pypi\n"

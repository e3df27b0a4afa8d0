"""The tables of `pip list` and `conda list`, with or without their headers."""

import re
from collections.abc import Iterator

from bisector.locks import conda
from bisector.locks.collector import Collector
from bisector.locks.lock import Format, Reason
from bisector.locks.requirements import PIP_MESSAGE

_PIP_ROW = re.compile(r"([\w.~-]+)\s+(\d[\w.!+~:-]*)(?:\s+(\d\S*))?(?:\s+((?:[/~.]|[A-Za-z]:\\).*))?")
# As a table, or as `conda list --export` writes it.
_CONDA_ROW = re.compile(r"([\w.~-]+)(?:\s+|=)(\w[\w.!+]*)(?:\s+|=)([\w.+*]+|<pip>)(?:\s+(\S+))?")
_CONDA_HEADER = re.compile(r"(?i)#?\s*name\s+version\s+build\b")
_PIP_HEADER = re.compile(r"(?i)package\s+version\b")
_FRAME = re.compile(rf"#|[-─=\s]+$|{PIP_MESSAGE.pattern}|(\(\S+\) )?\S*[$%>]$")


def kind_of(lines: list[str]) -> Format | None:
    rows = [line.strip() for line in lines]
    if any(_CONDA_HEADER.match(row) for row in rows):
        return Format.CONDA_LIST
    if any(_PIP_HEADER.match(row) for row in rows):
        return Format.PIP_LIST
    rows = [row for row in rows if row and not _FRAME.match(row)]
    for kind, pattern in ((Format.PIP_LIST, _PIP_ROW), (Format.CONDA_LIST, _CONDA_ROW)):
        matching = [found for row in rows if (found := pattern.fullmatch(row)) and found[2][0].isdigit()]
        if 2 * len(matching) > len(rows):
            return kind
    return None


def _rows(lines: list[str], pattern: re.Pattern[str], found: Collector) -> Iterator[re.Match[str]]:
    headers = (
        n for n, line in enumerate(lines, 1) if _PIP_HEADER.match(line.strip()) or _CONDA_HEADER.match(line.strip())
    )
    header = next(headers, 0)
    started = bool(header)
    for found.line, line in enumerate(lines[header:], start=header + 1):
        text = re.split(r"\s#", line, maxsplit=1)[0].strip()
        if not text or _FRAME.match(text):
            continue
        if (row := pattern.fullmatch(text)) and (started or row[2][0].isdigit()):
            started = True
            yield row
        elif started:
            raise ValueError(f"{text[:80]!r} is not a row with a name and a version")


def read_pip(lines: list[str], found: Collector) -> None:
    for row in _rows(lines, _PIP_ROW, found):
        name, version, _, location = row.groups()
        if location and "-packages" not in location:
            found.skip(f"{name} {version}", Reason.NOT_FROM_INDEX, name)
        else:
            found.add(name, version)


def read_conda(lines: list[str], found: Collector) -> None:
    rows = [(found.line, row) for row in _rows(lines, _CONDA_ROW, found)]
    # What pip installed lies on top of conda's package of the same name.
    for found.line, row in sorted(rows, key=lambda numbered: numbered[1][3] not in ("pypi_0", "<pip>")):
        name, version, build, channel = row.groups()
        if channel == "<develop>":
            found.skip(f"{name} {version}", Reason.NOT_FROM_INDEX, name)
        else:
            conda.add(found, name, version, build)

"""Pipfile.lock."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bisector.locks import markers
from bisector.locks.collector import Collector
from bisector.locks.lock import Reason

META = re.compile(r'"_meta"\s*:')
_KEY = re.compile(r'[\s,]*("[^"]*")\s*:\s*')
_SOURCES = ("git", "hg", "svn", "bzr", "path", "file")


@dataclass(frozen=True)
class Member:
    """One of a JSON object. Its key starts at `start` of the text, and its value fills `value_start` to `end`."""

    key: str
    value: Any
    start: int
    value_start: int
    end: int


def members(text: str, opening: int) -> Iterator[Member]:
    """Of the valid object whose brace is at `opening`."""
    position = opening + 1
    while key := _KEY.match(text, position):
        value, position = json.JSONDecoder().raw_decode(text, key.end())
        yield Member(json.loads(key[1]), value, key.start(1), key.end(), position)


def sections(text: str) -> list[Member]:
    """The groups of packages, the default one first."""
    groups = [member for member in members(text, text.index("{")) if member.key != "_meta"]
    return sorted(groups, key=lambda member: member.key != "default")


def read(lines: list[str], found: Collector) -> None:
    text = "\n".join(lines)
    try:
        document, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    except json.JSONDecodeError as error:
        found.line = error.lineno
        raise ValueError(error.msg) from None
    requires = document["_meta"].get("requires", {})
    if stated := re.match(r"3\.\d+", requires.get("python_version") or requires.get("python_full_version", "")):
        found.python = stated[0]
    for section in sections(text):
        for member in members(text, section.value_start):
            found.line, name, entry = text.count("\n", 0, member.start) + 1, member.key, member.value
            if entry.keys() & _SOURCES:
                found.skip_source(name, *(entry.get(key) for key in (*_SOURCES, "ref", "subdirectory")))
            elif not (version := entry.get("version", "")).startswith("=="):
                found.skip(f"{name}{version.strip('*')}", Reason.NOT_EXACT, name)
            else:
                targets = markers.holding(markers.without_choices(entry.get("markers", "")))
                found.add(name, version.lstrip("="), targets, optional=section.key != "default")

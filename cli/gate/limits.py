"""Moving the limits in pyproject.toml that exclude a held version, as an upgrade to `numpy>=2.1` does."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from bisector.locks.markers import from_poetry

_REQUIREMENT = re.compile(r"(?P<head>\s*(?P<name>[\w.-]+)\s*(\[.*?\])?)(?P<limits>[^;@]*)(?P<rest>.*)", re.S)
_LIMIT = re.compile(r"(?P<sign>===?|[<>~!]=|[<>^~]|)(?P<gap>\s*)(?P<version>\d[\w.!+*]*)")
_LISTS = (
    "project.dependencies",
    "project.optional-dependencies.*",
    "dependency-groups.*",
    "tool.uv.dev-dependencies",
    "tool.uv.constraint-dependencies",
    "tool.uv.override-dependencies",
)
_POETRY_TABLES = ("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group.*.dependencies")


def _at(table: Any, path: str) -> Iterator[Any]:
    key, _, rest = path.partition(".")
    for found in table.values() if key == "*" else [table[key]] if key in table else []:
        yield from _at(found, rest) if rest else [found]


def _moved(limits: str, version: str) -> str:
    def moved(limit: re.Match[str]) -> str:
        try:
            is_allowed = SpecifierSet(from_poetry(limit[0].strip())).contains(version, prereleases=True)
        except (InvalidSpecifier, ValueError):
            return limit[0]
        # What was excluded by name stays so, and the tool will say that.
        if is_allowed or limit["sign"] == "!=":
            return limit[0]
        return {">": ">=", "<": "<="}.get(limit["sign"], limit["sign"]) + limit["gap"] + version

    return _LIMIT.sub(moved, limits)


def allowing(pyproject: str, versions: Mapping[str, str | None]) -> str:
    """Every other byte stays."""
    document = tomlkit.parse(pyproject)
    for lines in (lines for path in _LISTS for lines in _at(document, path)):
        for number, line in enumerate(lines):
            found = _REQUIREMENT.fullmatch(line) if isinstance(line, str) else None
            if found and (version := versions.get(canonicalize_name(found["name"]))):
                _set(lines, number, found["head"] + _moved(found["limits"], version) + found["rest"])
    for table in (table for path in _POETRY_TABLES for table in _at(document, path)):
        for name, value in list(table.items()):
            holder, key = (table, name) if isinstance(value, str) else (value, "version")
            if (version := versions.get(canonicalize_name(name))) and isinstance(holder, dict) and key in holder:
                _set(holder, key, _moved(holder[key], version))
    return tomlkit.dumps(document)


def _set(holder: Any, key: int | str, text: str) -> None:
    if holder[key] != text:
        holder[key] = tomlkit.string(text, literal=holder[key].as_string().startswith("'"))

"""Requirements that a repro declares: PEP 723 blocks, requirements.txt and pyproject.toml."""

import posixpath
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from bisector.errors import InputError
from bisector.repro import source
from bisector.spec import requirement

_INLINE = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$")


def _dependencies(toml: str, what: str, table: str | None = None) -> list[str]:
    try:
        data: Any = tomllib.loads(toml)
        return [str(line) for line in (data.get(table, {}) if table else data).get("dependencies", [])]
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        raise InputError(f"The dependencies in {what} cannot be read: {error}.", "repro") from None


def inline(code: str) -> list[str]:
    block = _INLINE.search(code)
    return _dependencies(re.sub(r"(?m)^# ?", "", block[1]), "the `# /// script` block") if block else []


def in_project(files: Mapping[str, bytes]) -> list[str]:
    lines, pending, seen = [], ["requirements.txt"], set()
    while pending:
        name = pending.pop()
        if name in seen or name not in files:
            continue
        seen.add(name)
        for line in source.decode(files[name], name).replace("\\\n", " ").split("\n"):
            line = re.split(r"(?:^|\s)#|\s--hash", line)[0].strip()
            if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line):
                pending.append(posixpath.normpath(posixpath.join(posixpath.dirname(name), included[1])))
            elif line:
                lines.append(line)
    if "pyproject.toml" in files:
        lines += _dependencies(source.decode(files["pyproject.toml"], "pyproject.toml"), "pyproject.toml", "project")
    return lines


def parse(lines: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """(requirements, notices of lines that are not a name with a specifier)."""
    found, notices = [], []
    for line in lines:
        try:
            # A local label such as +cu110 names a build, and the build is chosen per node.
            found.append(requirement(re.sub(r"(?<=\d)\+[\w.]+", "", line)))
        except ValueError:
            notices.append(f"Ignored the requirement `{line}`: only names with specifiers are installed.")
    return tuple(found), tuple(notices)

"""A digest of a repro without its lists of dependencies. Between two locks, the locks alone say what is installed."""

import contextlib
import posixpath
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from bisector import codec
from bisector.errors import InputError
from bisector.repro import declared, source
from bisector.repro.bundle import Repro

_DEPENDENCY_TABLES = (
    "dependency-groups",
    "project.dependencies",
    "project.optional-dependencies",
    "tool.bisector",
    "tool.poetry.dependencies",
    "tool.poetry.dev-dependencies",
    "tool.poetry.group",
    "tool.uv.constraint-dependencies",
    "tool.uv.dev-dependencies",
)


def _without_dependencies(table: dict[str, Any], path: str = "") -> dict[str, Any]:
    return {
        key: _without_dependencies(value, f"{path}{key}.") if isinstance(value, dict) else repr(value)
        for key, value in table.items()
        if f"{path}{key}" not in _DEPENDENCY_TABLES
    }


def _is_one_of(content: bytes, locks: Collection[str]) -> bool:
    with contextlib.suppress(InputError):
        return source.decode(content, "", keep_crlf=True) in locks
    return False


def code_digest(repro: Repro, locks: Collection[str]) -> str:
    """`locks` are the two texts, and those that they include. A list that the code names counts: it may be read."""
    code = [path for path in repro.files if path.endswith((".py", ".sh")) and posixpath.basename(path) != "setup.py"]
    lists = {path for path in repro.files if declared.lists_packages(path) or path == "pyproject.toml"}
    lists |= {path for path in repro.files if path.endswith((".txt", ".lock")) and _is_one_of(repro.files[path], locks)}
    for text in (" ".join(repro.command).encode(), *(repro.files[path] for path in code)):
        lists -= {path for path in lists if posixpath.basename(path).encode() in text}
    rest = replace(repro, files={path: repro.files[path] for path in repro.files if path not in lists})
    settings = declared.text_of(repro.files, "pyproject.toml") if "pyproject.toml" in lists else ""
    return codec.digest(
        replace(rest, requirements=()).digest, _without_dependencies(declared.toml(settings, "pyproject.toml"))
    )

"""Markers and version ranges, as the targets for which they hold. A target is a Python and a machine, on Linux."""

import contextlib
import re
from collections.abc import Collection
from functools import lru_cache
from itertools import product

from packaging.markers import Marker, UndefinedEnvironmentName
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

Targets = frozenset[tuple[str, str]]
PYTHONS = tuple(f"3.{minor}" for minor in range(6, 20))
# A lock is read before any node is chosen, so it is read for all of them.
MACHINES = ("x86_64", "aarch64", "ppc64le", "s390x", "riscv64")
EVERYWHERE: Targets = frozenset(product(PYTHONS, MACHINES))
NOWHERE: Targets = frozenset()
_CHOICE = re.compile(
    r"""\bextra\s*==\s*['"](?P<extra>[^'"]+)['"]"""
    r"""|['"](?P<name>[^'"]+)['"]\s+in\s+(?:extras|dependency_groups)\b"""
)


@lru_cache(maxsize=4096)
def holding(marker: str) -> Targets:
    """Raises ValueError for text that is no marker."""
    if not marker:
        return EVERYWHERE
    try:
        parsed = Marker(marker)
        if "machine" in marker:
            return frozenset(target for target in EVERYWHERE if parsed.evaluate(_linux(*target)))
        return frozenset(product((python for python in PYTHONS if parsed.evaluate(_linux(python, ""))), MACHINES))
    except (KeyError, RecursionError, UndefinedEnvironmentName):
        raise ValueError(f"the marker {marker[:80]!r} cannot be evaluated") from None


def _linux(python: str, machine: str) -> dict[str, str]:
    return {
        "python_version": python,
        "python_full_version": f"{python}.99",
        "implementation_version": f"{python}.99",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": machine,
        "platform_release": "6.0",
        "platform_version": "",
        "extra": "",
    }


def without_choices(marker: str, chosen: Collection[str] | None = None) -> str:
    """The marker with its questions about extras and groups answered: by `chosen`, or else all with yes."""

    def answer(question: re.Match[str]) -> str:
        holds = chosen is None or canonicalize_name(question["name"] or question["extra"]) in chosen
        return f"os_name {'==' if holds else '!='} 'posix'"

    return _CHOICE.sub(answer, marker)


def python_range(requires_python: str) -> SpecifierSet:
    """Installers read the `>=3.5.*` of old packages as `>=3.5`, and `!=3.0*` as `!=3.0.*`."""
    mended = re.sub(r"([<>]=?\s*[\d.]*\d)\.?\*", r"\1", requires_python)
    return SpecifierSet(re.sub(r"(?<=\d)\*", ".*", mended))


def allows(requires_python: str, python: str) -> bool:
    """Whether some patch release of X.Y is in the range. As for pip, one that cannot be read allows all."""
    allowed = SpecifierSet()
    with contextlib.suppress(InvalidSpecifier):
        allowed = python_range(requires_python)
    named = [clause.version for clause in allowed if re.fullmatch(rf"{re.escape(python)}\.\d+", clause.version)]
    return any(version in allowed for version in (f"{python}.0", f"{python}.99", *named))


@lru_cache(maxsize=4096)
def allowing(requires_python: str) -> Targets:
    return frozenset(product((python for python in PYTHONS if allows(requires_python, python)), MACHINES))


def from_poetry(constraint: str) -> str:
    """Poetry's `^1.2`, `~1.2` or `1.2` as a standard specifier. Alternatives (`||`) have none, so they allow all."""
    if "|" in constraint:
        return ""
    clauses = []
    for sign, version in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+!-]*)", constraint):
        if sign not in ("^", "~"):
            clauses.append(f"{'==' if sign in ('', '=') else sign}{version}")
            continue
        parts = Version(version).release
        if sign == "^":
            place = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
        else:
            place = min(1, len(parts) - 1)
        clauses += [f">={version}", "<" + ".".join(map(str, (*parts[:place], parts[place] + 1)))]
    return ",".join(clauses)

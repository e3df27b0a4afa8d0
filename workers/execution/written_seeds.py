"""Seeds that are written in a repro's source, such as `random_state=42`.

The probe cannot see one that goes straight to compiled code, so a trial gets the source with them moved already.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from bisector.repro.bundle import Repro
from workers.probe.bisector_seeds import moved

_NAMES_A_SEED = re.compile(r"(?!(n|num|max|min|use|fix)_).*(seed|random[_-]state)(_val(ue)?)?", re.I)
_TAKES_A_SEED = re.compile(r".*(seed(_everything|_all)?|PRNGKey|random\.key|srand)", re.I)
_MENTIONS_ONE = re.compile(rb"seed|random.state|PRNGKey|random\.key|srand", re.I)
_MOST_BYTES = 2 * 10**6


@dataclass(frozen=True)
class MovedSeeds:
    """The files that changed, and the seeds that they now hold."""

    files: dict[str, bytes]
    values: frozenset[int]


def _name(node: ast.AST) -> str:
    """Of `seed`, `config.seed`, `"seed"` and `params["seed"]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript(slice=key):
            return _name(key)
    return ""


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.AST | None]]:
    match node:
        case ast.keyword(arg=str(name), value=value):
            yield name, value
        case ast.Assign(targets=[target, *_], value=value):
            yield _name(target), value
        case ast.AnnAssign():
            yield _name(node.target), node.value
        case ast.Dict():
            yield from ((_name(key), value) for key, value in zip(node.keys, node.values, strict=True) if key)
        case ast.arguments():
            yield from ((one.arg, value) for one, value in zip(node.args[::-1], node.defaults[::-1], strict=False))
        case ast.Call(func=ast.Attribute(attr="add_argument" | "option")):
            default = next((keyword.value for keyword in node.keywords if keyword.arg == "default"), None)
            yield from ((_name(flag).lstrip("-"), default) for flag in node.args)
        case ast.Call(func=ast.Name() | ast.Attribute(), args=[ast.Constant() as value, *_]):
            if _TAKES_A_SEED.fullmatch(ast.unparse(node.func)):
                yield "seed", value


@lru_cache(maxsize=64)
def _literals(source: bytes) -> list[tuple[int, int, int]]:
    """(line, column, value) of each, the last first."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    values = (value for node in ast.walk(tree) for name, value in _named_values(node) if _NAMES_A_SEED.fullmatch(name))
    found = {
        (value.lineno - 1, value.col_offset, value.value)
        for value in values
        if isinstance(value, ast.Constant) and type(value.value) is int
    }
    return sorted(found, reverse=True)


def moved_seeds(repro: Repro, seed: int) -> MovedSeeds:
    files, values = {}, set()
    for path in (path for path in repro.files if seed and path.endswith(".py")):
        source = repro.files[path].removeprefix(b"\xef\xbb\xbf")
        if len(source) > _MOST_BYTES or not _MENTIONS_ONE.search(source):
            continue
        lines = source.splitlines(keepends=True)
        for number, column, value in _literals(source):
            # Another spelling, such as 0x2A, is left to the probe.
            if found := re.compile(rb"%d\b" % value).match(lines[number], column):
                values.add(moved(value, seed))
                lines[number] = b"%s%d%s" % (lines[number][:column], moved(value, seed), lines[number][found.end() :])
        if (changed := b"".join(lines)) != source:
            files[path] = changed
    return MovedSeeds(files, frozenset(values))

"""The difference between two installed versions of a package, and private environments that mix them."""

import ast
import contextlib
import filecmp
import glob
import re
import subprocess
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from importlib import metadata
from itertools import pairwise
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bisector.errors import MachineError
from bisector.repro import source
from bisector.settings import Settings
from bisector.trial import WHOLE_FILE, Difference, Hunk, Overlay, Recipe
from workers.environments.installer import installed_files
from workers.execution.scratch import scratch
from workers.execution.venv import Venv

# Code, and what only compilers, type checkers, installers and a package's own tests read.
_NOT_DATA = re.compile(
    r"\.(py[cix]?|pxd|pxi|typed|so(\..*)?|a|h|hpp|cuh|c|cpp|cu|cmake|md|rst)$|\.dist-info/|/(bin|include|share|tests?)/"
)
_MOST_DATA_FILES = 200
_MOST_DIFFED_BYTES = 100_000
Opcodes = Sequence[tuple[str, int, int, int, int]]


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines(keepends=True) if path.is_file() else []


def _hunks(old: list[bytes], new: list[bytes]) -> list[Opcodes]:
    """Finer than diff's: changes three lines apart are often unrelated, and one may not run without a distant other.

    Each gets up to three lines of context, as many before as after, and shares none with its neighbour.
    """
    groups = [
        group[group[0][0] == "equal" : len(group) - (group[-1][0] == "equal")]
        for group in SequenceMatcher(None, old, new).get_grouped_opcodes(1)
    ]
    gaps = [6, *(after[0][1] - before[-1][2] for before, after in pairwise(groups)), 6]
    hunks: list[Opcodes] = []
    for number, group in enumerate(groups):
        (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
        room = min(3, gaps[number] // 2, gaps[number + 1] // 2)
        lead, trail = min(room, a), min(room, len(old) - b)
        hunks.append([("equal", a - lead, a, c - lead, c), *group, ("equal", b, b + trail, d, d + trail)])
    # An empty file that comes or goes is one change too.
    return hunks or [[("replace", 0, 0, 0, 0)]]


def _functions(lines: list[bytes]) -> list[tuple[int, int, str]]:
    """(first line, last line, name), outermost first. Python counts a function from its first decorator."""
    try:
        tree = source.parse(b"".join(lines).decode(errors="replace"))
    except SyntaxError:
        return []
    return [
        (min(part.lineno for part in (node, *node.decorator_list)), node.end_lineno or node.lineno, node.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]


def _touched(functions: list[tuple[int, int, str]], spans: list[tuple[int, int]]) -> dict[int, str]:
    return {first: name for first, last, name in functions for start, end in spans if first <= end and start < last}


def _describe(old: list[bytes], new: list[bytes]) -> tuple[Hunk, ...]:
    functions, hunks = (_functions(old), _functions(new)), []
    for opcodes in _hunks(old, new):
        changed = [opcode for opcode in opcodes if opcode[0] != "equal"]
        before = _touched(functions[0], [(start, end) for _, start, end, _, _ in changed])
        after = _touched(functions[1], [(start, end) for _, _, _, start, end in changed])
        (_, a, _, c, _), (_, _, b, _, d) = opcodes[0], opcodes[-1]
        name = next((f" def {name}" for name in (*before.values(), *after.values())), "")
        body = []
        for tag, i, j, k, m in opcodes:
            same = tag == "equal"
            body += [(b" " if same else b"-") + line for line in old[i:j]] + [
                b"+" + line for line in new[k:m] if not same
            ]
        text = b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in body)
        header = f"@@ -{a + (b > a)},{b - a} +{c + (d > c)},{d - c} @@{name}\n"
        scopes = tuple(before) or (0,), tuple(after) or (0,)
        hunks.append(Hunk(header + text.decode(errors="replace"), *scopes, (a, b), (c, d)))
    return tuple(hunks)


def difference(old: Venv, new: Venv, package: str, loaded: Collection[str]) -> Difference:
    """Of the Python files, only those that the repro loaded: no other can matter."""
    roots = old.site_packages, new.site_packages

    def differs(path: str) -> bool:
        a, b = (root / path for root in roots)
        return a.is_file() != b.is_file() or (a.is_file() and not filecmp.cmp(a, b, shallow=False))

    paths = sorted({*installed_files(old, package), *installed_files(new, package)})
    python = [path for path in paths if path.endswith(".py") and path in loaded and differs(path)]
    data = [path for path in paths if not _NOT_DATA.search(path) and differs(path)]
    files = {path: _describe(_lines(roots[0] / path), _lines(roots[1] / path)) for path in python}
    files |= {path: _describe_data(roots[0] / path, roots[1] / path) for path in data[:_MOST_DATA_FILES]}
    compiled = any(differs(path) for path in paths if re.search(r"\.so(\.|$)", path))
    return Difference(files, compiled, left_out=len(data[_MOST_DATA_FILES:]))


def _describe_data(old: Path, new: Path) -> tuple[Hunk, ...]:
    sizes = [path.stat().st_size for path in (old, new) if path.is_file()]
    if max(sizes) <= _MOST_DIFFED_BYTES and not any(b"\0" in line for path in (old, new) for line in _lines(path)):
        return _describe(_lines(old), _lines(new))
    return (Hunk("The files differ; they are too large or not text.\n", (0,), (0,), (0, 0), (0, 0)),)


def declared_requirements(venv: Venv, recipe: Recipe) -> dict[str, tuple[str, ...]]:
    """By pin: what it needs on this Python, without its extras."""
    markers = {"python_version": recipe.python, "python_full_version": f"{recipe.python}.99", "extra": ""}
    declared = {}
    for installed in metadata.distributions(path=[str(venv.site_packages)]):
        name, needs = canonicalize_name(installed.name), []
        for line in installed.requires or ():
            with contextlib.suppress(ValueError):
                need = Requirement(line)
                if need.marker is None or need.marker.evaluate(markers):
                    needs.append(f"{canonicalize_name(need.name)}{need.specifier}")
        declared[f"{name}=={recipe.versions.get(name)}"] = tuple(needs)
    return declared


def _mixed(old: list[bytes], new: list[bytes], chosen: Collection[int], reverts: bool) -> bytes:
    lines, position = [], 0
    for number, opcodes in enumerate(_hunks(old, new)):
        if (number in chosen) != reverts:
            (_, a, _, c, _), (_, _, b, _, d) = opcodes[0], opcodes[-1]
            lines += old[position:a] + new[c:d]
            position = b
    return b"".join(lines + old[position:])


@contextlib.contextmanager
def private_copy(settings: Settings, base: Venv) -> Iterator[Venv]:
    """Of hard links, so a file has to be unlinked before it is written."""
    with scratch(settings) as folder:
        copy = Venv(folder / "venv", base.interpreter)
        # Several times quicker than shutil.copytree, and every trial of a commit pays for it.
        linked = subprocess.run(["cp", "-al", "--", base.path, copy.path], capture_output=True, text=True, check=False)
        if linked.returncode:
            raise MachineError(f"An environment could not be copied: {linked.stderr[:300].strip()}")
        # In an environment that an earlier Bisector built, console scripts name their Python by its full path.
        for script in (copy.path / "bin").iterdir():
            if (
                not script.is_symlink()
                and script.stat().st_size < 4096
                and bytes(base.path) in (text := script.read_bytes())
            ):
                script.unlink()
                script.write_bytes(text.replace(bytes(base.path), bytes(copy.path)))
                script.chmod(0o755)
        yield copy


def unlink_module(path: Path) -> None:
    """Writing through a hard link would change the cache and every sibling environment."""
    for stale in (path, *path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc")):
        stale.unlink(missing_ok=True)


@contextlib.contextmanager
def overlaid(settings: Settings, base: Venv, donor: Venv, overlay: Overlay) -> Iterator[Venv]:
    with private_copy(settings, base) as copy:
        roots = (base.site_packages, donor.site_packages)[:: -1 if overlay.reverts else 1]
        for path in {path for path, _ in overlay.changes}:
            chosen = {number for other, number in overlay.changes if other == path}
            target, given = copy.site_packages / path, donor.site_packages / path
            unlink_module(target)
            if given.is_file():
                target.parent.mkdir(parents=True, exist_ok=True)
                old, new = (_lines(root / path) for root in roots)
                target.write_bytes(
                    given.read_bytes() if WHOLE_FILE in chosen else _mixed(old, new, chosen, overlay.reverts)
                )
        yield copy

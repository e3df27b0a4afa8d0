"""Which files of a project are left out of its repro, and why.

A project lies on disk with the output of earlier trainings and with its data. What git ignores is left out only where
the repro would else be over a limit, since a script may need a small ignored file, such as a generated version.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from pathspec import GitIgnoreSpec

from bisector.repro.limits import MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES, Allowance
from bisector.spec import is_pattern

# Never part of a repro, and not worth a word. `.env` holds secrets.
CLUTTER = {".git", ".hg", ".env", ".venv", ".tox", ".DS_Store", "__pycache__", "__MACOSX", "node_modules"}
CLUTTER |= {".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
TRACKER_FOLDERS = {"lightning_logs", "wandb", "mlruns", "mlartifacts", "tb_logs"}
WEIGHTS = (".ckpt", ".pt", ".pth", ".safetensors", ".bin", ".h5", ".keras", ".pth.tar")
_CHECKPOINT_FOLDER = re.compile(r"(checkpoint|ckpt)s?([-_]\d+)?", re.I)
_OUTPUT_FOLDER = re.compile(r"(log|out|output|run|result|experiment)s?|multirun", re.I)
_DATA_FOLDER = re.compile(r"data(sets?)?", re.I)
_CODE = (".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".json", ".cfg")
_READS_A_FOLDER = re.compile(r"\*\.|/\*|glob|listdir|iterdir|load|resume|restore|latest|pretrained", re.I)
_MOST_CODE_BYTES = 10**6
# More files than this are given by their folders.
_MOST_SINGLE_FILES = 20

Why = Literal["excluded", "tracker", "checkpoints", "ignored"]


@dataclass(frozen=True)
class LeftOutPath:
    """A file or a folder. If the code names it, `is_data` means that it seems to be read rather than written."""

    path: str
    why: Why
    is_named: bool = False
    is_data: bool = False


def _parents(path: str) -> list[str]:
    """Outermost first."""
    return [str(parent) for parent in reversed(PurePosixPath(path).parents[:-1])]


class Selection:
    """It is told of each folder before what is in it."""

    def __init__(self, exclude: Sequence[str] = (), command: str | None = None, top: str = "") -> None:
        """`top` is a folder that wraps all files, as in most zips. Patterns may leave it out."""
        self._exclude, self._command, self._top = GitIgnoreSpec.from_lines(exclude), command or "", top
        # By folder: the rules of its .gitignore. Those from above the project have its path to put in front.
        self._rules: defaultdict[str, list[tuple[str, GitIgnoreSpec]]] = defaultdict(list)
        self._allowance = Allowance()
        self._sizes: dict[str, int] = {}
        # Files that may be left out, in groups that go together: a folder, or a top folder's files of one kind.
        self._group_of: dict[str, tuple[str, Why]] = {}
        self._groups: defaultdict[tuple[str, Why], list[str]] = defaultdict(list)
        self._left_out: dict[str, Why] = {}

    def add_rules(self, folder: str, gitignore: bytes, path_from_there: str = "") -> None:
        if lines := list(filter(is_pattern, gitignore.decode("utf-8-sig", errors="replace").splitlines())):
            self._rules[folder].append((path_from_there, GitIgnoreSpec.from_lines(lines)))

    def _is_ignored(self, path: str, slash: str) -> bool:
        """The innermost .gitignore that has a rule for it decides."""
        for folder in reversed(["", *_parents(path)]):
            inside = path.removeprefix(f"{folder}/") if folder else path
            for prefix, rules in reversed(self._rules.get(folder, ())):
                if (ignored := rules.check_file(posixpath.join(prefix, inside) + slash).include) is not None:
                    return ignored
        return False

    def wants(self, path: str, *, is_folder: bool) -> bool:
        (parent, name), slash = posixpath.split(path), "/" if is_folder else ""
        group = self._group_of.get(parent)
        if name in CLUTTER or (group and len(self._groups[group]) > MAX_FILES):
            return False
        if any(self._exclude.match_file(one + slash) for one in (path, path.removeprefix(f"{self._top}/"))):
            self._left_out[path] = "excluded"
        elif name in TRACKER_FOLDERS and path != self._top:
            self._left_out[path] = "tracker"
        elif not is_folder and ".tfevents." in name:
            group = "tfevents", "tracker"
        elif is_folder and path != self._top and _CHECKPOINT_FOLDER.fullmatch(name):
            group = path, "checkpoints"
        elif not group and self._is_ignored(path, slash):
            top = "/".join(parent.split("/")[: 2 if self._top else 1])
            group = path if is_folder else f"{top}/*{PurePosixPath(name).suffix}", "ignored"
        if group:
            self._group_of[path] = group
        return path not in self._left_out

    def leave_out_if_ignored(self, path: str) -> bool:
        """For a link that leads outside, as one to a data set does."""
        if group := self._group_of.get(path):
            self._left_out[path] = group[1]
        return bool(group)

    def add_file(self, path: str, size: int) -> None:
        self._sizes[path] = size
        if group := self._group_of.get(path):
            self._groups[group].append(path)
        else:
            self._allowance.take(path, size)

    def finish(self, read: Callable[[str], bytes]) -> tuple[list[str], list[LeftOutPath]]:
        """(the files to keep, what is left out)."""
        sources = (path for path in self._sizes if path.endswith(_CODE) and path not in self._group_of)
        small = [path for path in sources if self._sizes[path] <= _MOST_CODE_BYTES] if self._group_of else []
        code = [f" {self._command} ", *(read(path).decode(errors="replace") for path in small)]
        names = _names_in(code)
        are_read = _names_in(line for text in code for line in text.splitlines() if _READS_A_FOLDER.search(line))
        dropped = self._too_much(self._earlier_output(names, are_read))
        kept = [path for path in self._sizes if path not in dropped]
        left_out = self._by_folder(dropped, kept) | self._left_out
        outermost = {path: why for path, why in left_out.items() if left_out.keys().isdisjoint(_parents(path))}
        return kept, [_described(path, why, names) for path, why in sorted(outermost.items())]

    def _earlier_output(self, names: set[str], are_read: set[str]) -> dict[str, Why]:
        """Event files and folders of checkpoints, unless the code names one of the files or reads the folder."""
        dropped: dict[str, Why] = {}
        for (folder, why), paths in self._groups.items():
            telling = paths if why == "tracker" else [path for path in paths if path.endswith(WEIGHTS)]
            is_needed = posixpath.basename(folder) in are_read or not names.isdisjoint(map(posixpath.basename, telling))
            is_code = any(path.endswith("/__init__.py") for path in paths)
            if why != "ignored" and telling and not (is_needed or is_code):
                dropped |= dict.fromkeys(paths, why)
        return dropped

    def _too_much(self, dropped: dict[str, Why]) -> dict[str, Why]:
        """With files that are too large, and then with the largest groups until the rest is within the limits."""
        for (_, why), paths in self._groups.items():
            large = [path for path in paths if self._sizes[path] > MAX_FILE_BYTES]
            dropped |= dict.fromkeys(large if len(large) <= _MOST_SINGLE_FILES else paths, why)

        def share_of_the_limits(paths: Iterable[str]) -> float:
            sizes = [self._sizes[path] for path in paths if path not in dropped]
            return max(len(sizes) / MAX_FILES, sum(sizes) / MAX_TOTAL_BYTES)

        # Folders side by side go together, or a data set could lose some of its classes and still run.
        families: defaultdict[str, dict[str, Why]] = defaultdict(dict)
        for (name, why), paths in self._groups.items():
            parent = posixpath.dirname(name)
            families[name if "*" in name or parent in ("", self._top) else parent] |= dict.fromkeys(paths, why)
        for family in sorted(families.values(), key=share_of_the_limits, reverse=True):
            if share_of_the_limits(self._sizes) <= 1:
                break
            dropped |= family
        return dropped

    def _by_folder(self, dropped: dict[str, Why], kept: Sequence[str]) -> dict[str, Why]:
        """A few ignored files stay single, so that the repro can still write beside them."""
        in_use = {parent for path in kept for parent in _parents(path)}
        are_many = sum(why == "ignored" for why in dropped.values()) > _MOST_SINGLE_FILES
        named = {}
        for path, why in dropped.items():
            unused = [one for one in _parents(path) if one not in in_use] if are_many or why != "ignored" else []
            named[unused[0] if unused else path] = why
        return named


def _names_in(texts: Iterable[str]) -> set[str]:
    """The words that may name a file or a folder: those in quotes or in a path, and those with an ending."""
    pattern = re.compile(r"""(?<=["'/])[\w.-]+|(?<![\w.-])[\w.-]+(?=/)|(?<=[\s=])[\w-]+\.[\w.]+|(?<=: )[\w-]+""")
    return {word for text in texts for word in pattern.findall(text)}


def _described(path: str, why: Why, names: set[str]) -> LeftOutPath:
    parts = path.split("/")
    is_named = why in ("ignored", "checkpoints") and not names.isdisjoint(parts)
    # Data cannot be written to, so what a training may save again is none.
    is_output = why != "ignored" or path.endswith(WEIGHTS) or any(map(_OUTPUT_FOLDER.fullmatch, parts))
    return LeftOutPath(path, why, is_named, is_named and (any(map(_DATA_FOLDER.fullmatch, parts)) or not is_output))

"""The project that has to come along with a file that was named on the command line."""

import tempfile
from itertools import takewhile
from pathlib import Path

from packaging.utils import canonicalize_name

from bisector.repro import project
from bisector.repro.bundle import Repro
from bisector.repro.commands import is_named_like_a_test
from bisector.repro.imports import find_imports
from bisector.repro.limits import MAX_FILE_BYTES


def folder_for(file: Path, *, is_test: bool, package: str | None) -> Path | None:
    """A test brings its project. A script does only if it imports from there. Neither brings the package under test."""
    root = _root(file)
    if not (root and (is_test or is_named_like_a_test(file.name))) and not _imports_nearby(file, root, package):
        return None
    if root is None:
        return None if _is_shared(file.parent) else file.parent
    return None if package and canonicalize_name(package) == _name(root) else root


def _imports_nearby(file: Path, root: Path | None, package: str | None) -> bool:
    if file.stat().st_size > MAX_FILE_BYTES:
        return False
    alone = Repro(file.name, {file.name: file.read_bytes()}, ("python", file.name), file.name)
    names = {module.partition(".")[0] for module in find_imports(alone).required}
    names -= {(package or "").replace("-", "_")}
    places = [file.parent, *([root, root / "src"] if root else [])]
    return any(
        (place / f"{name}.py").is_file() or any((place / name).glob("*.py")) for place in places for name in names
    )


def _is_shared(folder: Path) -> bool:
    return folder in (Path.home(), Path(tempfile.gettempdir()), Path(folder.anchor))


def _root(file: Path) -> Path | None:
    above_tests = None
    for folder in takewhile(lambda folder: not _is_shared(folder), file.parents):
        # A folder of tests may have requirements and settings of its own.
        if folder.name in ("test", "tests"):
            above_tests = None if _is_shared(folder.parent) else folder.parent
        elif any((folder / name).exists() for name in (*project.ROOT_FILES, ".git")):
            return folder
    return above_tests


def _name(root: Path) -> str:
    files = {name: (root / name).read_bytes() for name in project.ROOT_FILES if (root / name).is_file()}
    return canonicalize_name(project.read(files).name)

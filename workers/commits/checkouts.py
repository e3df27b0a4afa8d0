"""Private environments in which a commit stands in for an installed package."""

import contextlib
import csv
import io
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from packaging.utils import canonicalize_name

from bisector import codec
from bisector.commits import Source, short
from bisector.errors import MachineError
from bisector.releases import GRACE
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.commits import declarations, layout, wheels
from workers.commits.git import GitError
from workers.commits.repository import Repository, Tree, opened
from workers.environments import cache, eviction, overlays, projects, sdists
from workers.environments.uv import uv
from workers.execution.scratch import scratch
from workers.execution.task import Task, UntestableError
from workers.execution.venv import Venv


@contextlib.contextmanager
def checked_out(settings: Settings, base: Venv, recipe: Recipe, task: Task) -> Iterator[Venv]:
    """`base` has the recipe's pins. It is left as it is."""
    if not recipe.sources:
        yield base
        return
    with overlays.private_copy(settings, base) as venv:
        for source in recipe.sources:
            task.activity = f"checking out {short(source.sha)}"
            try:
                with opened(settings, source.repository, task) as repository:
                    if source.built:
                        _install_built(settings, venv, recipe, source, repository, task)
                    else:
                        _replace_files(venv, source, layout.files_of(source.layout, repository, source.sha))
            except GitError as error:
                # An outage says nothing about the commit.
                raise MachineError(f"Commit {short(source.sha)} could not be fetched: {error}.") from None
        yield venv


def _replace_files(venv: Venv, source: Source, files: Mapping[str, bytes]) -> None:
    """Files that are the same stay, and so keep their bytecode."""
    root, own = venv.site_packages, set(wheels.own_files(venv, source.package))
    borrowed = own.intersection(source.layout.generated)
    for path in own - borrowed - files.keys():
        overlays.unlink_module(root / path)
        _remove_empty_folders(root, (root / path).parent)
    for path, content in files.items():
        if not (target := root / path).is_file() or target.read_bytes() != content:
            overlays.unlink_module(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
    # Lines are narrowed among the files that the package's record lists.
    for record in root.glob("*.dist-info/RECORD"):
        if canonicalize_name(record.parent.stem.rpartition("-")[0]) == source.package:
            text = io.StringIO()
            csv.writer(text).writerows((path, "", "") for path in sorted({*borrowed, *files}))
            record.unlink()
            record.write_text(text.getvalue(), errors="replace")


def _remove_empty_folders(root: Path, folder: Path) -> None:
    """An empty one would be imported as a namespace."""
    with contextlib.suppress(OSError):
        (folder / "__pycache__").rmdir()
    with contextlib.suppress(OSError):
        while folder != root:
            folder.rmdir()
            folder = folder.parent


def _install_built(
    settings: Settings, venv: Venv, recipe: Recipe, source: Source, repository: Repository, task: Task
) -> None:
    version = recipe.versions[source.package].partition("+")[0]
    key = codec.digest("commit", source.package, source.sha, recipe.python, version)[:16]
    target = settings.folder(cache.BUILDS) / key
    with task.lock(cache.use_lock(settings, key), shared=True):
        with task.lock(settings.folder("locks") / f"build-{key}"):
            if not target.exists():
                _build(settings, source, repository, recipe.python, version, target, task)
                eviction.prune(settings, task)
        target.touch()
        wheel = next(target.glob("*.whl"))
        if canonicalize_name(built := wheel.name.partition("-")[0]) != source.package:
            raise UntestableError(f"commit {short(source.sha)} builds {built}, not {source.package}")
        # With no cache, since uv knows a wheel by its path and name, which say nothing of the commit.
        options = ["--python", str(venv.python), "--no-deps", "--no-index", "--no-cache", "--link-mode=copy"]
        uv(settings, task, "pip", "install", *options, "--reinstall", wheel)


def _build(
    settings: Settings, source: Source, repository: Repository, python: str, version: str, target: Path, task: Task
) -> None:
    tree = repository.tree(source.sha)
    root = declarations.project_root(source.layout, tree)
    tree = {os.path.relpath(path, root or "."): blob for path, blob in tree.items() if Path(path).is_relative_to(root)}
    files = repository.contents(source.sha, tree)
    name, variables = f"commit {short(source.sha)}", dict.fromkeys(projects.VERSION_VARIABLES, version)

    def build(tools_as_of: datetime | None) -> None:
        with scratch(settings) as folder:
            _write_tree(folder / "work", tree, files)
            sdists.build_tree(settings, name, folder, python, tools_as_of, target, task, variables)

    try:
        build(datetime.fromisoformat(repository.commits([source.sha])[0].date) + GRACE)
    except UntestableError:
        # Some commits need later build tools than those of their day.
        build(None)


def _write_tree(work: Path, tree: Tree, files: Mapping[str, bytes]) -> None:
    # Links come last, so that no file is written through one.
    for path in sorted(files, key=lambda path: tree[path].is_link):
        if not (work / path).parent.resolve().is_relative_to(work):
            continue
        (work / path).parent.mkdir(parents=True, exist_ok=True)
        if tree[path].is_link:
            (work / path).symlink_to(os.fsdecode(files[path]))
        else:
            (work / path).write_bytes(files[path])
            (work / path).chmod(0o755 if tree[path].is_executable else 0o644)
    # That file is read outside the sandbox.
    if not (work / "pyproject.toml").resolve().is_relative_to(work):
        raise UntestableError("its pyproject.toml links to a file outside the project")

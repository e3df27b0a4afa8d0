"""Environments: one per recipe, built once under a lock and read-only afterwards."""

import contextlib
import itertools
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from bisector import codec
from bisector.index.client import Index
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.environments import cache, eviction, interpreters, sdists, torch_builds
from workers.environments.bytecode import Bytecode
from workers.environments.repairs import repairs_for
from workers.environments.resolution import GENERATION, Request, Resolver
from workers.environments.uv import uv
from workers.execution import scratch
from workers.execution.scratch import write_whole
from workers.execution.task import Task, UntestableError, try_lock
from workers.execution.venv import PROBE, Interpreter, Venv


def installed_files(venv: Venv, package: str) -> list[str]:
    """The files of a package, relative to site-packages."""
    found = metadata.distributions(name=package, path=[str(venv.site_packages)])
    paths = [path for distribution in found for path in distribution.files or ()]
    return [str(path) for path in paths if ".." not in path.parts and not path.is_absolute()]


class Environments:
    def __init__(self, settings: Settings, index: Index) -> None:
        self._settings = settings
        self.resolver = Resolver(settings, index)

    def recipe(self, request: Request, imports: Sequence[str], task: Task, repairs: tuple[str, ...] = ()) -> Recipe:
        """Resolve, build, check the imports and repair. A check that still fails is left for the judge."""
        known = self._record(request, imports, repairs)
        with task.lock(self._settings.folder("locks") / f"recipe-{known.stem}"):
            if known.exists():
                return codec.decode(Recipe, known.read_text())
            recipe, errors = self._repaired(request, imports, repairs, task)
            if errors and any(Requirement(line).specifier for line in request.requirements):
                # An older pin may not import beside the dependencies that it shares with the release.
                with contextlib.suppress(UntestableError):
                    suited, left = self._repaired(replace(request, suits_older_pins=True), imports, repairs, task)
                    if self._mends_a_pin(request, suited, errors.keys() - left.keys(), task):
                        recipe = suited
            write_whole(known, codec.encode(recipe))
            return recipe

    def foreseen(self, request: Request, imports: Sequence[str], task: Task, opaque: Sequence[str] = ()) -> Recipe:
        """As far as it can be told with nothing installed, and with no look inside the `opaque` packages."""
        if (known := self._record(request, imports, ())).exists():
            return codec.decode(Recipe, known.read_text())
        return self.resolver.resolve(replace(request, opaque=tuple(opaque)), task)

    def accept(self, request: Request, imports: Sequence[str], recipe: Recipe) -> None:
        """The foreseen recipe, once a trial has shown that it passes the import check."""
        if not (known := self._record(request, imports, ())).exists():
            write_whole(known, codec.encode(recipe))

    def _record(self, request: Request, imports: Sequence[str], repairs: tuple[str, ...]) -> Path:
        where = self._settings.index_url, self._settings.torch_index_url
        return self._settings.folder("recipes") / f"{codec.digest(GENERATION, request, imports, repairs, where)}.json"

    def _repaired(
        self, request: Request, imports: Sequence[str], repairs: tuple[str, ...], task: Task
    ) -> tuple[Recipe, dict[str, str]]:
        """With the errors that are left, by module."""

        def resolve(added: tuple[str, ...]) -> Recipe:
            recipe = self.resolver.resolve(replace(request, requirements=request.requirements + added), task)
            return replace(recipe, repairs=added)

        recipe = resolve(repairs)
        while True:
            with self.use(recipe, f"{request.package}=={request.version}", task) as venv:
                errors = self._check_imports(venv, recipe, request.package, imports, task)
            repairs = tuple(dict.fromkeys((*recipe.repairs, *repairs_for(errors.values()))))
            if repairs == recipe.repairs:
                return recipe, errors
            try:
                recipe = resolve(repairs)
            except UntestableError:
                return recipe, errors

    def _mends_a_pin(self, request: Request, recipe: Recipe, modules: set[str], task: Task) -> bool:
        """If it is the package under test that does not import, that may be the regression, and must stay."""
        pinned = {line.name for line in map(Requirement, request.requirements) if line.specifier}
        with self.use(recipe, f"{request.package}=={request.version}", task) as venv:
            tops = {re.split(r"[/.]", path)[0] for name in pinned for path in installed_files(venv, name)}
        return any(module.partition(".")[0] in tops for module in modules)

    @contextlib.contextmanager
    def use(self, recipe: Recipe, label: str, task: Task) -> Iterator[Venv]:
        """The recipe's environment, safe from eviction while it is held."""
        settings = self._settings
        interpreter = interpreters.obtain(settings, recipe.python, task)
        key = codec.digest(interpreter.executable.as_posix(), recipe.pins, recipe.torch_build, settings.index_url)[:16]
        venv = Venv(settings.folder("environments") / key, interpreter)
        with task.lock(cache.use_lock(settings, key), shared=True):
            with task.lock(settings.folder("locks") / f"build-{key}"):
                if not (venv.path / cache.MARKER).exists():
                    try:
                        self._build(venv, recipe, label, task)
                    except BaseException:
                        scratch.remove(venv.path)
                        raise
                    eviction.prune(settings, task)
            (venv.path / cache.MARKER).touch()
            yield venv

    @contextlib.contextmanager
    def fetched(self, recipe: Recipe, task: Task) -> Iterator[None]:
        """Its wheels are in uv's cache, safe from eviction while this is held."""
        with self._staged(interpreters.obtain(self._settings, recipe.python, task)) as staged:
            self._install(staged, recipe, task)
            yield

    def _build(self, venv: Venv, recipe: Recipe, label: str, task: Task) -> None:
        if venv.path.exists():
            scratch.remove(venv.path)
        with self._staged(venv.interpreter) as staged:
            self._install(staged, recipe, task)
            staged.path.rename(venv.path)
        Bytecode(self._settings, venv, recipe.python, label.partition("==")[0]).prepare(task)
        cache.mark(self._settings, venv.path, recipe, label)

    @contextlib.contextmanager
    def _staged(self, interpreter: Interpreter) -> Iterator[Venv]:
        """One of a few places to install in. At a path that it has not seen, uv first has to start the Python there."""
        for number in itertools.count():
            name = f"staged-{codec.digest(interpreter.executable.as_posix())[:8]}-{number}"
            with try_lock(cache.use_lock(self._settings, name)) as is_free:
                if is_free:
                    staged = Venv(self._settings.folder("environments") / name, interpreter)
                    # A worker that was killed may have left one.
                    if staged.path.exists():
                        scratch.remove(staged.path)
                    try:
                        yield staged
                    finally:
                        if staged.path.exists():
                            scratch.remove(staged.path)
                    return

    def _empty(self, interpreter: Interpreter, task: Task) -> Path:
        """An environment with no packages. Copying it spares each build a call of uv."""
        key = codec.digest(str(interpreter.executable), interpreter.executable.stat().st_mtime)[:16]
        empty = self._settings.folder("recipes") / f"empty-{key}"
        with task.lock(self._settings.folder("locks") / empty.name):
            if not empty.exists():
                with scratch.scratch(self._settings) as folder:
                    options = "--relocatable", "--python", interpreter.executable
                    uv(self._settings, task, "venv", *options, folder / "venv")
                    (folder / "venv").rename(empty)
        return empty

    def _install(self, venv: Venv, recipe: Recipe, task: Task) -> None:
        settings = self._settings
        task.activity = "installing"
        shutil.copytree(self._empty(venv.interpreter, task), venv.path, symlinks=True)
        (venv.path / "requirements.txt").write_text("".join(f"{pin}\n" for pin in recipe.pins))
        options = ["--python", str(venv.python), "--no-deps", "--no-build", "-r", str(venv.path / "requirements.txt")]
        options += torch_builds.uv_options(settings, recipe.torch_build, recipe.versions)
        # The recipe may have been resolved on another node, which built the wheels that the index lacks.
        for _ in range(len(recipe.pins) + 1):
            house = sdists.wheelhouse(settings, recipe.python)
            links = [f"--find-links={path}" for pin in recipe.pins if (path := house / pin.replace("==", "/")).is_dir()]
            try:
                with task.lock(cache.install_lock(settings), shared=True):
                    uv(settings, task, "pip", "install", *options, *links)
                break
            except UntestableError as error:
                if not self.resolver.solver.build_pinned(recipe, str(error), task):
                    raise

    def _check_imports(
        self, venv: Venv, recipe: Recipe, package: str, imports: Sequence[str], task: Task
    ) -> dict[str, str]:
        task.activity = "checking imports"
        own = [
            path.removesuffix("/__init__.py")
            for path in installed_files(venv, package)
            if path.endswith("/__init__.py")
        ]
        modules = imports or [name for name in own if name == package.replace("-", "_")]
        with scratch.scratch(self._settings) as folder:
            report = folder / "report.json"
            venv.run(self._settings, task, venv.jail(folder), [PROBE / "check_imports.py", report, *modules])
            try:
                found = json.loads(report.read_text()) if report.is_file() and not report.is_symlink() else {}
                root = f"{venv.path}/"
                files = [path.removeprefix(root) for path in found["files"] if path.startswith(root)]
                errors = {module: str(error) for module, error in found["errors"].items()}
            except (ValueError, KeyError, TypeError, AttributeError):
                return {}
        Bytecode(self._settings, venv, recipe.python, package).compile_imported(files, task)
        return errors

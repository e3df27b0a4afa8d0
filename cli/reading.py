"""What was typed, as a repro and options."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bisector.commits import TWO_LOCKS, is_relative_end
from bisector.errors import InputError
from bisector.locks.reading import MAX_CHARACTERS
from bisector.locks.requirements import included_files
from bisector.report.formatting import clean
from bisector.repro import archive, left_out
from bisector.repro import source as source_text
from bisector.repro.files import Files
from bisector.repro.forms import Given
from bisector.repro.limits import MAX_TOTAL_BYTES, Allowance
from bisector.settings import load_settings
from bisector.spec import MAX_DATA, Options, parse
from cli import installed, surroundings

_LOCK_SUFFIX = re.compile(r"\.(txt|lock|toml|in|ya?ml)$")


def read(typed: Mapping[str, Any], *, local: bool) -> tuple[Given, Options]:
    values = {name: value for name, value in typed.items() if name in Options.model_fields and value is not None}
    values |= {"explain": not typed["no_explain"], "env": dict(map(_variable, typed["env"] or ()))}
    source, _, node = typed["source"].strip().partition("::")
    file = Path(os.path.abspath(os.path.expanduser(source)))
    test = file.name
    is_script = file.suffix == ".py" and os.path.isfile(file)
    if is_script and (folder := surroundings.folder_for(file, is_test=bool(node), package=typed["package"])):
        inside = file.relative_to(folder).as_posix()
        # A command that knows the file by its name alone is meant for the file alone.
        if node or inside in values.setdefault("command", inside):
            source, test = os.path.relpath(folder), inside
            print(f"{file.name} runs with the project in {folder}.", file=sys.stderr)
    if local:
        root = Path(source) if os.path.isdir(source) else Path()
        values["data"] = [_data(path, root) for path in typed["data"] or ()]
        if "repository" in values:
            values["repository"] = _repository(values["repository"])
    if node:
        values["command"] = f"{test}::{node}"
    for role in ("good", "bad"):
        if (lock := _lock(values.get(role))) is not None:
            includes = included_files(lock, partial(_included, Path(values[role]).expanduser().parent))
            values |= {role: None, f"{role}_lock": lock, f"{role}_lock_includes": includes}
    options = parse(Options, values)
    _check_whose_history(options, file)
    try:
        given = replace(_given(source, options), blocks=tuple(typed["block"] or ()), typed=source)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or source}: {error.strerror}.", "repro") from None
    if isinstance(given.content, Files) and local:
        options = _with_ignored_data(options, given.content, Path(source).expanduser())
    elif isinstance(given.content, Files) and (words := left_out.sentence(given.content.left_out)):
        # The server never hears of them.
        print(clean(words), file=sys.stderr)
    added = {name: module for module, name in installed.providers(given, options).items()}
    for name, module in added.items():
        print(f"Adding {name}, which provides {module} in your environment.", file=sys.stderr)
    return given, options.model_copy(update={"requirements": (*options.requirements, *added)}) if added else options


def changes(typed: Mapping[str, Any]) -> dict[str, Any]:
    """Options that were typed for a stored question, by their names in the REST API."""
    fields = Options.model_fields
    values = {fields[name].alias or name: value for name, value in typed.items() if name in fields}
    values |= {"env": dict(map(_variable, typed["env"]))} if "env" in typed else {}
    return values | ({"explain": False} if "no_explain" in typed else {})


def _with_ignored_data(options: Options, files: Files, root: Path) -> Options:
    """Data that was too large to copy is read where it lies. Only a sandbox keeps the repro from writing to it."""
    from workers.execution import sandbox

    paths = [one.path for one in files.left_out if one.is_data and "=" not in one.path and (root / one.path).exists()]
    # A part of a data set would be worse than none, since a script may take all files that it finds.
    if not paths or len(paths) + len(options.data) > MAX_DATA or sandbox.level(load_settings()) == "none":
        return options
    return options.model_copy(update={"data": (*options.data, *(_data(str(root / path), root) for path in paths))})


def _check_whose_history(options: Options, repro: Path) -> None:
    """Typed inside a project, `git:HEAD~1` is far more often meant for that project than for the package."""
    ends = [end for end in (options.good, options.bad) if end and is_relative_end(end)]
    is_in_a_project = any((folder / ".git").exists() for folder in (repro, *repro.parents))
    if ends and is_in_a_project and not options.repository:
        raise InputError(
            f"{ends[0]} would be a commit of the repository of {options.package or 'the package under test'}, not of "
            f"your project. {TWO_LOCKS} If you do mean the package's, name it with --repository."
        )


def _lock(typed: str | None) -> str | None:
    """The text of an end that is a file, or a pipe such as `<(git show HEAD~1:uv.lock)`."""
    if typed is None or typed.startswith("git:") or re.fullmatch(r"=*v?\d[\d.]*", typed.strip()):
        return None
    path = Path(typed).expanduser()
    if not os.path.exists(path) and "/" not in typed and not _LOCK_SUFFIX.search(typed):
        return None
    try:
        return _lock_text(path, typed)
    except OSError as error:
        hint = "" if _LOCK_SUFFIX.search(typed) else f" If it is a branch, write git:{typed}"
        raise InputError(f"Cannot read the lock {typed}: {error.strerror}.{hint}") from None


def _included(folder: Path, path: str) -> str | None:
    try:
        return _lock_text(folder / path, path) if os.path.isfile(folder / path) else None
    except OSError as error:
        raise InputError(f"Cannot read {folder / path}, which a lock includes: {error.strerror}.") from None


def _lock_text(path: Path, name: str) -> str:
    # The safe lock is this text with a few versions changed, so its line ends stay.
    with path.open("rb") as file:
        return source_text.decode(file.read(2 * MAX_CHARACTERS + 2), name, keep_crlf=True)


def _repository(typed: str) -> str:
    """A folder that is there wins over owner/name."""
    if os.path.isdir(clone := os.path.expanduser(typed)):
        return os.path.abspath(clone)
    if typed.startswith(("/", ".", "~")):
        raise InputError(f"--repository {typed} is not a folder. Give a clone, a URL or owner/name.", "repository")
    return typed


def _variable(typed: str) -> tuple[str, str]:
    name, equals, value = typed.partition("=")
    if not equals and name not in os.environ:
        raise InputError(f"--env takes NAME=VALUE, or the name of a variable that is set here, not {typed!r}.", "env")
    return name.strip(), value if equals else os.environ[name]


def _data(typed: str, root: Path) -> str:
    """NAME=PATH: the repro finds it under its absolute path, and under the name that it has from the project."""
    given_name, _, typed = typed.partition("=") if "=" in typed and not os.path.exists(typed) else ("", "", typed)
    path = Path(os.path.abspath(os.path.expanduser(typed)))
    if not path.exists():
        raise InputError(f"--data {typed} does not exist.", "data")
    if load_settings().folder().is_relative_to(path.resolve()):
        raise InputError(f"--data {typed} holds Bisector's own files. Name the folder of the data itself.", "data")
    root = Path(os.path.abspath(root))
    name = Path(given_name or (path.relative_to(root) if path.is_relative_to(root) else path.name))
    if name.is_absolute() or ".." in name.parts:
        raise InputError(f"--data {given_name}={typed}: the name has to be a path inside the repro's folder.", "data")
    return f"{str(name).replace('=', '_')}={path.resolve()}"


def _given(source: str, options: Options) -> Given:
    if source == "-":
        return Given("repro", sys.stdin.buffer.read(MAX_TOTAL_BYTES + 1))
    if source.startswith(("http://", "https://")):
        from bisector.repro import github

        return github.fetch(source, load_settings())
    path = Path(source).expanduser()
    if path.is_dir():
        elsewhere = [load_settings().folder(), *(Path(entry.partition("=")[2]) for entry in options.data)]
        return Given(path.resolve().name, archive.read_folder(path, elsewhere, options))
    with path.open("rb") as file:
        if path.suffix.lower() != ".zip":
            Allowance().take(path.name, path.stat().st_size)
        return Given(path.name, file.read(MAX_TOTAL_BYTES + 1))

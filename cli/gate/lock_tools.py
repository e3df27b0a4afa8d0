"""Holding pins back through uv or Poetry. They run on a copy of the repository, so no file of the user's changes."""

import contextlib
import os
import posixpath
import shutil
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path

from uv import find_uv_bin

from bisector.errors import InputError
from bisector.locks.secrets import masked
from cli.gate.git import Git
from cli.gate.limits import allowing
from cli.gate.lock_files import LockFile

_SECONDS = 900
# Locking reads a project's metadata, and never its data.
_LARGEST_COPIED = 25 * 10**6
_MOST_SAID = 400
Versions = Mapping[str, str | None]


def project_of(file: LockFile) -> str:
    return posixpath.join(posixpath.dirname(file.path), "pyproject.toml")


@contextlib.contextmanager
def _copy(git: Git, folder: Path, file: LockFile, versions: Versions) -> Iterator[Path]:
    """Gives the lock in the copy. A limit in pyproject.toml that excludes a held version is moved there."""
    if not (project := folder / project_of(file)).is_file():
        raise InputError(f"{file.path} has no pyproject.toml beside it.")
    own = [os.path.relpath(path, git.root) for path in (project, folder / file.path)]
    with tempfile.TemporaryDirectory(prefix="bisector-") as temporary:
        root = Path(temporary, git.root.name)
        for path in {*git.paths("ls-files", "--cached", "--others", "--exclude-standard"), *own}:
            if (git.root / path).is_file() and (git.root / path).stat().st_size <= _LARGEST_COPIED:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(git.root / path, root / path)
        # A project may take its version from git.
        (root / ".git").write_text(f"gitdir: {git.answer('rev-parse', '--absolute-git-dir')}\n")
        (root / own[0]).write_bytes(allowing(project.read_bytes().decode(), versions).encode())
        yield root / own[1]


def _run(command: list[str], folder: Path) -> str:
    variables = {**os.environ, "POETRY_VIRTUALENVS_CREATE": "false", "GIT_OPTIONAL_LOCKS": "0", "NO_COLOR": "1"}
    name = f"`{Path(command[0]).name} {command[1]}`"
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=variables,
            input="",
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{name} took over {_SECONDS} s.") from None
    if done.returncode:
        raise InputError(f"{name} failed: {' '.join(masked(done.stderr or done.stdout).split())[-_MOST_SAID:]}")
    return done.stdout


def _changed(folder: Path, file: LockFile, copy: Path) -> dict[str, bytes]:
    written = {file.path: copy.read_bytes(), project_of(file): copy.with_name("pyproject.toml").read_bytes()}
    return {path: content for path, content in written.items() if content != (folder / path).read_bytes()}


def _as_it_was_locked(lock: Path) -> list[str]:
    """Options that the lock records and the project does not. Without them, uv would lock all packages anew."""
    document = tomllib.loads(lock.read_text("utf-8-sig"))
    stated = "".join(
        path.read_text() for name in ("pyproject.toml", "uv.toml") if (path := lock.with_name(name)).exists()
    )
    stated += masked(" ".join(value for name, value in os.environ.items() if name.startswith("UV_"))).replace(
        "****@", ""
    )
    indexes = {one["source"]["registry"] for one in document["package"] if "registry" in one["source"]}
    unstated = [index for index in indexes if index.rstrip("/") not in stated]
    options = [f"--default-index={unstated[0]}"] if len(unstated) == 1 else []
    recorded = document.get("options", {})
    for key, flag in {
        "exclude-newer": "exclude-newer",
        "resolution-mode": "resolution",
        "prerelease-mode": "prerelease",
    }.items():
        options += [f"--{flag}={recorded[key]}"] if key in recorded and flag not in stated else []
    return options


def with_uv(git: Git, folder: Path, file: LockFile, versions: Versions) -> dict[str, bytes]:
    # An upper limit, since for an older Python the lock may need an older release.
    held = [f"--upgrade-package={name}<={version}" for name, version in versions.items() if version]
    with _copy(git, folder, file, versions) as copy:
        _run([shutil.which("uv") or find_uv_bin(), "lock", *_as_it_was_locked(copy), *held], copy.parent)
        return _changed(folder, file, copy)


def with_poetry(git: Git, folder: Path, file: LockFile, versions: Versions, draft: str) -> dict[str, bytes]:
    """Poetry cannot be asked for a version. It keeps those that it finds in the `draft`, and writes the rest anew."""
    if (poetry := shutil.which("poetry")) is None:
        raise InputError(f"{file.path} is written by Poetry, which is not on the PATH.")
    with _copy(git, folder, file, versions) as copy:
        copy.write_bytes(draft.encode())
        # Before Poetry 2, locking upgraded everything unless it was told not to.
        keeps = ["--no-update"] if "--no-update" in _run([poetry, "lock", "--help"], copy.parent) else []
        _run([poetry, "lock", "--no-interaction", *keeps], copy.parent)
        return _changed(folder, file, copy)

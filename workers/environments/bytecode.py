"""Bytecode for environments, which a trial can only read. It halves the time to import torch and Lightning.

Environments hard-link the same sources. So a file is compiled once, kept in a store under its inode, and linked too.
"""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bisector.settings import Settings
from workers.execution import scratch
from workers.execution.processes import run_trusted
from workers.execution.task import Task
from workers.execution.venv import PROBE, Venv

# Less source compiles in a millisecond or two, a tenth of the time that it takes to start a compiler.
_WORTH_COMPILING_BYTES = 10_000


def _kept_name(source: os.stat_result) -> str:
    return f"{source.st_ino}-{source.st_mtime_ns}-{source.st_size}.pyc"


@dataclass(frozen=True)
class Bytecode:
    """Of one environment. Files are named by their path from its root."""

    settings: Settings
    venv: Venv
    python: str
    # The package under test, whose environments tend to load the same files.
    package: str

    @property
    def _store(self) -> Path:
        return self.settings.folder(f"bytecode/{self.python}")

    @property
    def _listing(self) -> Path:
        return self._store / f"{self.package}.txt"

    def _likely_files(self) -> list[str]:
        return self._listing.read_text().splitlines() if self._listing.exists() else []

    def prepare(self, task: Task) -> None:
        """For a new environment: link all that the store has, and compile what the last ones loaded."""
        store = str(self._store)
        kept = set(os.listdir(store))
        for source in [entry for entry in scratch.entries(self.venv.path) if entry.name.endswith(".py")]:
            with contextlib.suppress(OSError):
                if (name := _kept_name(source.stat(follow_symlinks=False))) in kept:
                    self._link(f"{store}/{name}", source.path)
        self.compile_likely(task)

    def compile_likely(self, task: Task) -> None:
        """What the last trials loaded. An environment that was built ahead of them lacks some of it."""
        self._compile(self._likely_files(), task)

    def compile_imported(self, files: Iterable[str], task: Task) -> None:
        """All that an import check loaded."""
        scratch.write_whole(self._listing, "\n".join(filter(str.isprintable, files)))
        self.compile_likely(task)

    def compile_missed(self, files: Sequence[str], task: Task) -> bool:
        """What a trial had to compile for itself. False if that was too little to matter."""
        if has_compiled := self._compile(files, task):
            scratch.write_whole(self._listing, "\n".join(dict.fromkeys([*self._likely_files(), *files])))
        return has_compiled

    def _target(self, source: str) -> str:
        folder, name = os.path.split(source)
        return f"{folder}/__pycache__/{name.removesuffix('.py')}.cpython-{self.python.replace('.', '')}.pyc"

    def _link(self, kept: str, source: str) -> None:
        target = self._target(source)
        if not os.path.isdir(folder := os.path.dirname(target)):
            os.makedirs(folder, exist_ok=True)
        os.link(kept, target)

    def _lacking(self, files: Iterable[str]) -> dict[str, os.stat_result]:
        """The sources among them that have no bytecode. Foreign code named the files, so none may lie outside."""
        root, lacking = f"{self.venv.path}/", {}
        for path in (root + file for file in files if file.endswith(".py")):
            with contextlib.suppress(OSError):
                if not os.path.exists(self._target(path)) and (source := os.path.realpath(path)).startswith(root):
                    lacking[source] = os.stat(source)
        return lacking

    def _compile(self, files: Iterable[str], task: Task) -> bool:
        sources, store = self._lacking(files), self._store
        if sum(status.st_size for status in sources.values()) < _WORTH_COMPILING_BYTES:
            return False
        kept = {source: f"{store}/{_kept_name(status)}" for source, status in sources.items()}
        if lines := [f"{source}\t{target}" for source, target in kept.items() if not os.path.exists(target)]:
            with scratch.scratch(self.settings) as folder:
                (folder / "files").write_text("\n".join(lines), encoding="utf-8")
                script = PROBE / "compile_bytecode.py", folder / "files", store / "by-content"
                command = [self.venv.interpreter.executable, "-I", "-S", *script]
                run_trusted(list(map(str, command)), task, {"LANG": "C.UTF-8"})
        for source, target in kept.items():
            with contextlib.suppress(OSError):
                self._link(target, source)
        return True

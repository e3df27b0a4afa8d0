"""Bisector as a user runs it: this tree, or that of an earlier commit."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from bisector.report.schemas import Report, TrialSummary
from bisector.settings import Settings
from cli.local import Local
from tests.rig.fleet import ROOT, variables


@dataclass(frozen=True)
class Run:
    """`received` is all that came in over the network meanwhile."""

    settings: Settings
    result: dict
    seconds: float
    received: int

    # Opening the database migrates it, after which an earlier commit refuses it.
    @property
    def report(self) -> Report:
        return Local(self.settings).report(self.result["id"])

    @property
    def trials(self) -> list[TrialSummary]:
        return Local(self.settings).trials(self.result["id"])


def received() -> int:
    return sum(card.bytes_recv for name, card in psutil.net_io_counters(pernic=True).items() if name != "lo")


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """On the disk of the home, which has the room and lets uv link files."""
    with tempfile.TemporaryDirectory(dir=Settings().folder().parent, prefix="bisector-benchmark-") as name:
        yield Path(name)


@dataclass(frozen=True)
class Product:
    tree: Path = ROOT

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-P", "-m", "cli"]

    def variables(self, settings: Settings, **more: object) -> dict[str, str]:
        chosen = settings.model_dump(include={"home", "database_url", "index_url", "cache_gb"})
        downloads = {"python_downloads": str(settings.python_downloads)}
        return variables(**chosen | downloads | more) | {"PYTHONPATH": str(self.tree)}

    def run(self, settings: Settings, *words: str) -> subprocess.CompletedProcess[str]:
        command = [*self.command, "run", *words, "--no-explain", "--json"]
        return subprocess.run(command, env=self.variables(settings), capture_output=True, text=True)

    def bisect(self, settings: Settings, *words: str) -> Run:
        """It has to find a release or a range."""
        before, started = received(), time.monotonic()
        done = self.run(settings, *words)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return Run(settings, json.loads(done.stdout), time.monotonic() - started, received() - before)


@contextlib.contextmanager
def at_commit(commit: str) -> Iterator[Product]:
    with tempfile.TemporaryDirectory() as tree:
        packed = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", tree], input=packed, check=True)
        for compiled in (tree, ROOT):
            packages = [Path(compiled, name) for name in ("api", "bisector", "cli", "workers")]
            subprocess.run([sys.executable, "-m", "compileall", "-q", *packages], check=True)
        yield Product(Path(tree))

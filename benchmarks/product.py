"""Bisector as a user runs it: this tree, or that of an earlier commit."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from bisector.report.schemas import Report, TrialSummary
from bisector.settings import Settings
from cli.local import Local
from tests.rig.fleet import ROOT, variables


@dataclass(frozen=True)
class Run:
    """`received` is all that came in over the network meanwhile. A name may come before the audit, or at the end."""

    settings: Settings
    result: dict
    seconds: float
    received: int
    seconds_to_a_name: float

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

    def _asking(self, words: Sequence[str], explain: bool = False) -> list[str]:
        return [*self.command, "run", *words, *([] if explain else ["--no-explain"]), "--json"]

    def run(self, settings: Settings, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self._asking(words), env=self.variables(settings), capture_output=True, text=True)

    def bisect(self, settings: Settings, *words: str, explain: bool = False) -> Run:
        """It has to find a release or a range."""
        before, started = received(), time.monotonic()
        with tempfile.TemporaryFile("w+") as output:
            streams = {"stdout": output, "stderr": subprocess.PIPE, "text": True}
            with subprocess.Popen(self._asking(words, explain), env=self.variables(settings), **streams) as process:
                progress = [(time.monotonic() - started, line) for line in process.stderr]
            seconds = time.monotonic() - started
            output.seek(0)
            printed = output.read()
        if process.returncode:
            raise RuntimeError(printed + "".join(line for _, line in progress))
        result = json.loads(printed)
        naming = f"Awaiting the audit: {result['package']} {result['first']} is "
        named = next((when for when, line in progress if line.startswith(naming)), seconds)
        return Run(settings, result, seconds, received() - before, named)


@contextlib.contextmanager
def at_commit(commit: str) -> Iterator[Product]:
    with tempfile.TemporaryDirectory() as tree:
        packed = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", tree], input=packed, check=True)
        for compiled in (tree, ROOT):
            packages = [Path(compiled, name) for name in ("api", "bisector", "cli", "workers")]
            subprocess.run([sys.executable, "-m", "compileall", "-q", *packages], check=True)
        yield Product(Path(tree))

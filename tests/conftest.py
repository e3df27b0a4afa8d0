import contextlib
import gc
import io
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis

from bisector.repro.forms import Given
from bisector.settings import Settings
from bisector.spec import Options, parse
from bisector.store import bisections, results
from bisector.store.database import Database
from cli.local import Local
from cli.main import main
from tests.rig.fleet import COMMAND, OFFLINE, variables
from tests.rig.forked import Forked
from tests.rig.index import PackageIndex
from tests.rig.services import Postgres, Redis

hypothesis.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis.load_profile("seeded")

CRASH = "import toy\nassert toy.N < 7, 'the bug'\n"
TRAINING = """import random, toy
level = 1 + 0.05 * random.gauss(0, 1) + (toy.N >= 7)
for step in range(20):
    print(f"step {step} loss={level + 4 / (1 + step):.4f} accuracy={1 / level:.4f}")
"""


def pytest_collection_finish():
    """The collector would otherwise walk all that the tests import, again and again, for a tenth of their time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("BISECTOR_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("BISECTOR_GIT_HOST_URL", "off")


@pytest.fixture(scope="session")
def index():
    """Shared, with its cache; a test that publishes uses names of its own."""
    with PackageIndex() as index:
        index.publish_toy()
        yield index


@pytest.fixture
def own_index():
    with PackageIndex() as index:
        yield index


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@dataclass
class Machine:
    """One user's machine, with a database of its own."""

    values: dict
    folder: object
    # Whether every `run` is a process of its own.
    as_a_process: bool = False

    @property
    def settings(self):
        return Settings(**OFFLINE | self.values)

    def bisect(self, repro, name="repro.py", jobs=1, **options):
        """In this process, which is quicker than the command. Gives the report."""
        asked = {"package": "toy", "good": "1.0.0", "bad": "1.3.2", "audit": 0, "explain": False} | options
        self.local = Local(self.settings)
        given = Given(name, repro.encode() if isinstance(repro, str) else repro)
        with self.local.started(given, parse(Options, asked), jobs) as bisection:
            while self._is_active(bisection):
                self.local.wait()
        return self.local.report(bisection)

    def _is_active(self, bisection):
        with self.local._db.transaction() as session:
            return bisections.is_active(session, bisection)

    def observations(self, report):
        with Database(self.settings).transaction() as session:
            return [entry.observation for entry in results.entries(session, report.bisection.id) if entry.observation]

    def once(self, repro, **options):
        """The first trial of a repro, and its log."""
        report = self.bisect(repro, max_runs=2, **options)
        assert report.bisection.outcome != "error" or report.bisection.fault == "input", report.bisection.message
        trial = self.local.trials(report.bisection.id)[0]
        return trial, self.local.log(report.bisection.id, trial.id)

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = variables(**self.values) | options.pop("env", {})
        return subprocess.Popen([*COMMAND, *arguments], env=environment, cwd=self.folder, text=True, **pipes | options)

    def cli_here(self, *arguments, env=None):
        """The command in this process, which spares it a second of imports."""
        out, err, words = io.StringIO(), io.StringIO(), ["bisector", *map(str, arguments)]
        with (
            mock.patch.dict(os.environ, variables(**self.values) | (env or {}), clear=True),
            mock.patch("sys.argv", words),
            mock.patch("cli.main._start_quickly"),
            mock.patch("cli.progress.interruptible", contextlib.nullcontext),
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, out.getvalue(), err.getvalue())

    def cli(self, *arguments, stdin="", env=None):
        is_quicker_here = arguments[0] in ("show", "list", "logs") or (arguments[0] == "run" and not self.as_a_process)
        if is_quicker_here and not (env or stdin) and "--server" not in arguments:
            return self.cli_here(*arguments)
        with tempfile.TemporaryDirectory() as streams:
            out, err, given = (Path(streams, name) for name in ("out", "err", "in"))
            given.write_text(stdin)
            code = Forked(arguments, variables(**self.values) | (env or {}), self.folder, out, err, given).wait(600)
            return subprocess.CompletedProcess(arguments, code, out.read_text(), err.read_text())


@pytest.fixture
def machine(index, home, tmp_path):
    return Machine({"home": home, "index_url": index.simple, "database_url": f"sqlite:///{tmp_path}/db"}, tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, machine):
    if request.param == "postgres":
        machine.values["database_url"] = request.getfixturevalue("postgres").database()
    database = Database(machine.settings)
    yield database
    database.engine.dispose()

"""What one step costs as a bisection grows, with 200 series a trial, on SQLite."""

import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import event

from benchmarks.targets import Row
from bisector.job import Result
from bisector.metrics.curves import Curves
from bisector.metrics.text import Reading
from bisector.releases import Release
from bisector.report import assemble
from bisector.repro.bundle import Repro
from bisector.repro.intake import Question
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.store import bisections, leases
from bisector.store.database import Database
from bisector.store.placement import Node
from bisector.trial import Answer, Lookup, Observation, Series, Setup

_NODE = Node("a", slots=1, cpus=1, processor="x", sandbox="bubblewrap")
_SIZES = (100, 1000)
_STEPS = 20


def _series(seed: int, bad: bool) -> dict[str, Series]:
    draws, curves = random.Random(seed), Curves()
    for step in range(20):
        curves.add(Reading("loss", 1 + bad + 1 / (1 + step) + draws.gauss(0, 0.01), step))
        for number in range(199):
            curves.add(Reading(f"norm{number}", draws.random(), step))
    return curves.series()


def _time_locks(db: Database) -> list[float]:
    """Gains the seconds from each transaction's first write, which takes the lock, to its commit."""
    held: list[float] = []
    taken: list[float] = []

    def before(connection: object, cursor: object, statement: str, *_: object) -> None:
        if not taken and not statement.startswith("SELECT"):
            taken.append(time.perf_counter())

    def after(*_: object) -> None:
        if taken:
            held.append(time.perf_counter() - taken.pop())

    event.listen(db.engine, "before_cursor_execute", before)
    event.listen(db.engine, "checkin", after)
    return held


def rows() -> Iterator[Row]:
    releases = [Release(f"1.{number}") for number in range(1000)]
    spec = Spec(package="lib", good="1.0", bad="1.999", all=True, max_runs=2000, explain=False)
    series = {(seed, bad): _series(seed, bad) for seed in range(12) for bad in (False, True)}
    with tempfile.TemporaryDirectory() as home:
        db = Database(Settings(home=Path(home)))
        with db.transaction() as session:
            bisection = bisections.start(session, Question(spec, Repro("a", {}, ()), releases)).id
        held, locks, steps, first = _time_locks(db), [], [], 0.0
        for count in range(_SIZES[-1] + 1):
            job = leases.claim(db, _NODE)
            assert job
            result = Result(Answer(Lookup("setup"), setup=Setup()))
            if not isinstance(job.request, Lookup):
                bad = int(job.request.release[2:]) >= 700
                result = Result(Observation(job.request, "passed", series=series[job.request.seed, bad], seconds=1))
            held.clear()
            started = time.perf_counter()
            leases.record(db, job.lease, result, _NODE)
            steps.append(time.perf_counter() - started)
            locks.append(sum(held))
            if count in _SIZES:
                started = time.perf_counter()
                with db.transaction() as session:
                    assemble.report(session, bisections.get(session, bisection), with_curves=False)
                reported = time.perf_counter() - started
                lock, step = (statistics.median(seconds[-_STEPS:]) for seconds in (locks, steps))
                first = first or lock
                measured = (
                    f"lock {1000 * lock:.0f} ms, whole step {1000 * step:.0f} ms, report {1000 * reported:.0f} ms"
                )
                yield Row(
                    f"a step at {count:,} trials",
                    measured,
                    "lock 100 ms, and twice that at 100",
                    lock < min(0.1, 2 * first),
                )

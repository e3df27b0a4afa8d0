"""The service under load, on SQLite with embedded workers and on Postgres with Celery."""

import contextlib
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil
from sqlalchemy import insert, text
from sqlmodel import col, select

from benchmarks.targets import Row
from bisector.settings import Settings
from bisector.store.database import Database
from bisector.store.tables import BisectionRow, ObservationRow, TrialRow
from tests.conftest import CRASH
from tests.rig.fleet import Fleet
from tests.rig.index import PackageIndex
from tests.rig.services import Postgres, Redis

_TRIALS_EACH = 20


def _gap(name: str, fleet: Fleet, db: Database) -> Row:
    """A script that needs many runs, so that planning has much to read."""
    noisy = "import os, random, toy\nprint(f'loss={10 + 2 * (toy.N >= 7) + random.Random(os.urandom(8)).gauss()}')"
    gaps = []
    for _ in range(3):
        bisection = fleet.finished(fleet.submit(noisy, fresh=True))["id"]
        with db.transaction() as session:
            done = select(TrialRow).where(TrialRow.bisection_id == bisection, TrialRow.state == "done")
            trials = session.exec(done.order_by(col(TrialRow.started))).all()
        gaps += [1000 * (b.started - a.finished) for a, b in pairwise(trials)]
    p95 = statistics.quantiles(gaps, n=20)[-1]
    measured = f"median {statistics.median(gaps):.0f} ms, p95 {p95:.0f} ms"
    return Row(f"{name}: from one trial's end to the next one's start", measured, "100 ms", p95 < 100)


def _burst(name: str, fleet: Fleet) -> Row:
    started = time.monotonic()
    with ThreadPoolExecutor(200) as pool:
        ids = list(pool.map(lambda n: fleet.submit(f"{CRASH}# {n}", good="1.1.2", bad="1.2.2"), range(200)))
    right = sum(fleet.finished(bisection, 1800)["first"] == "1.2.1" for bisection in ids)
    measured = f"{right} right, in {time.monotonic() - started:.0f} s"
    return Row(f"{name}: 200 bisections submitted at once", measured, "all finish", right == 200)


def _fill(db: Database, numbers: range) -> None:
    """Copies of a real bisection, its trials and their observations."""
    with db.transaction() as session:
        row = session.exec(select(BisectionRow).order_by(col(BisectionRow.runs).desc())).first()
        mine = select(TrialRow, ObservationRow).join(ObservationRow).where(TrialRow.bisection_id == row.id)
        pairs = [(a.model_dump(), b.model_dump()) for a, b in session.exec(mine.limit(_TRIALS_EACH))]
        assert len(pairs) == _TRIALS_EACH
        for number in numbers:
            copy = {"id": f"{number:010x}", "created": row.created - number}
            session.execute(insert(BisectionRow), [row.model_dump() | copy])
            ids = [{"id": 10**6 + number * _TRIALS_EACH + n} for n in range(_TRIALS_EACH)]
            session.execute(insert(ObservationRow), [seen | new for (_, seen), new in zip(pairs, ids, strict=True)])
            links = [new | {"observation_id": new["id"], "bisection_id": copy["id"]} for new in ids]
            session.execute(insert(TrialRow), [trial | new for (trial, _), new in zip(pairs, links, strict=True)])
        session.execute(text("ANALYZE"))


def _p95(fleet: Fleet, paths: list[str]) -> float:
    times = []
    for path in paths:
        started = time.monotonic()
        fleet.get(path)
        times.append(1000 * (time.monotonic() - started))
    return statistics.quantiles(times, n=20)[-1]


def _reads(name: str, fleet: Fleet, db: Database) -> Iterator[Row]:
    times: dict[str, list[float]] = {"list": [], "read": []}
    for numbers in (range(1000), range(1000, 10_000)):
        _fill(db, numbers)
        times["list"].append(_p95(fleet, ["bisections", "bisections?outcome=found&package=toy"] * 150))
        times["read"].append(_p95(fleet, [f"bisections/{n:010x}" for n in random.Random(0).sample(numbers, 300)]))
    for verb, (tenth, whole) in times.items():
        yield Row(
            f"{name}: {verb}, 10,000 bisections and 200,000 trials stored",
            f"p95 {whole:.0f} ms; {tenth:.0f} ms at a tenth",
            "50 ms, and twice a tenth",
            whole < 50 and whole <= 2 * tenth,
        )


def rows() -> Iterator[Row]:
    for name in ("SQLite", "Postgres"):
        with contextlib.ExitStack() as held:
            folder, index = held.enter_context(tempfile.TemporaryDirectory()), held.enter_context(PackageIndex())
            index.publish_toy()
            settings = {"index_url": index.simple, "database_url": f"sqlite:///{folder}/db", "slots": 1}
            if name == "Postgres":
                settings["database_url"] = held.enter_context(Postgres()).database()
                settings["broker_url"] = held.enter_context(Redis()).url
            fleet = held.enter_context(Fleet(folder, forks=False, **settings))
            fleet.serve()
            worker = fleet.worker("one") if name == "Postgres" else None
            db = Database(Settings(home=folder, database_url=settings["database_url"]))
            yield _gap(name, fleet, db)
            if worker:
                fleet.worker("two")
            yield _burst(name, fleet)
            if worker:
                process = psutil.Process(worker.pid)
                used = sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 1e6
                yield Row("an idle worker, after that work", f"{used:.0f} MB", "150 MB", used < 150)
            yield from _reads(name, fleet, db)

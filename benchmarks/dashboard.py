"""The page of a very large bisection, in Chromium with an empty cache."""

import random
import statistics
import sys
import tempfile
from collections.abc import Iterator

from sqlmodel import Session, col, delete

from benchmarks.targets import Row, report
from bisector import codec
from bisector.job import Result
from bisector.metrics.curves import Curve
from bisector.settings import Settings
from bisector.store import advance, results
from bisector.store.database import Database
from bisector.store.tables import BisectionRow, TrialRow
from bisector.trial import Observation, Recipe, Trial
from tests.rig.browser import chromium
from tests.rig.fleet import TOKEN, Fleet
from tests.rig.index import PackageIndex
from tests.rig.simulation import position, version

RELEASES = [version(number) for number in range(200)]
_LOADED = """() => {
  const entries = [...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")];
  return [entries[0].loadEventEnd, entries.reduce((sum, entry) => sum + entry.decodedBodySize, 0)];
}"""


def _store_trial(session: Session, row: BisectionRow, trial: Trial) -> None:
    curve, noise = Curve("printed"), random.Random(f"{trial.release} {trial.seed}")
    for step in range(10_000):
        curve.add(1 + (position(trial.release) >= 60) + 400 / (100 + step) + noise.gauss(0, 0.1))
    recipe = Recipe("3.11", (f"toy=={trial.release}",))
    run = Observation(trial, "passed", series={"loss": curve.series()}, seconds=60, recipe=recipe)
    saved = results.save(session, results.pack(Result(run, {"loss": curve.points()}, b"loss=1.0\n" * 10_000)), None)
    fields = {"kind": "run", "state": "done", "release": trial.release, "request": codec.encode(trial)}
    session.add(TrialRow(bisection_id=row.id, created=row.created, observation_id=saved, **fields))


def _store_trials(db: Database, bisection: str) -> None:
    with db.transaction() as session:
        row = advance.lock(session, bisection)
        session.exec(delete(TrialRow).where(col(TrialRow.kind) == "run"))
        row.verdict = row.outcome = None
        for number in range(500):
            _store_trial(session, row, Trial(RELEASES[number % 200 - 1], number // 200))
        advance.advance_locked(session, row)
        assert row.outcome == "found", row.verdict


def rows() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        PackageIndex() as index,
        Fleet(folder, index_url=index.simple) as fleet,
    ):
        index.publish_toy(versions=RELEASES)
        fleet.serve()
        bisection = fleet.finished(fleet.submit("import toy", good=RELEASES[0], bad=RELEASES[-1], max_runs=900))["id"]
        _store_trials(Database(Settings(home=f"{folder}/api", database_url=None)), bisection)
        loads = []
        with chromium() as browser:
            for _ in range(5):
                with browser.new_context(extra_http_headers={"Authorization": f"Bearer {TOKEN}"}) as context:
                    page = context.new_page()
                    page.goto(f"{fleet.url}/bisections/{bisection}", wait_until="networkidle")
                    assert page.locator("#charts canvas").count() == 2
                    loads.append(page.evaluate(_LOADED))
    seconds, size = statistics.median(load[0] for load in loads) / 1000, loads[0][1] / 1e6
    work = "the page of 200 releases and 500 trials of 10,000 points"
    yield Row(work, f"{seconds:.2f} s, {size:.2f} MB uncompressed", "1 s, 1 MB", seconds < 1 and size < 1)


if __name__ == "__main__":
    sys.exit(report(rows()))

"""Ordinary histories, bisected through the CLI with the default options, against a loopback index.

Exit 1 if over 2% are broken or over 10% undecided. pip fetches the wheels of numpy and matplotlib.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.ordinary.histories import VERSIONS, Grade, History, draw, grade, made_up, meets_targets, summary
from benchmarks.ordinary.publishing import PACKAGE, publish_histories, publish_requirements
from benchmarks.product import Product, at_commit, folder
from bisector.settings import Settings
from tests.rig.index import PackageIndex


def _bisect(product: Product, settings: Settings, history: History, jobs: int | None) -> dict[str, Any]:
    words = [f"--package={PACKAGE}", f"--good={VERSIONS[0]}", f"--bad={VERSIONS[-1]}"]
    if jobs:
        words.append(f"--jobs={jobs}")
    with tempfile.TemporaryDirectory() as where:
        repro = Path(where, f"{history.script}.py")
        repro.write_text(history.repro(PACKAGE))
        done = product.run(settings, str(repro), *words)
    try:
        return json.loads(done.stdout)
    except json.JSONDecodeError:
        return {"id": "none", "outcome": "error", "message": done.stderr, "runs": 0, "reused": 0}


def _measure(product: Product, home: Path, histories: Sequence[History], jobs: int | None) -> bool:
    """Whether the targets are met."""
    grades, runs = [], []
    started = time.monotonic()
    with PackageIndex() as index:
        index.serves_metadata = True
        publish_requirements(index)
        publish_histories(index, histories)
        settings = Settings(home=home, database_url=None, index_url=index.simple)
        for history in histories:
            result = _bisect(product, settings, history, jobs)
            grades.append(grade(history, result))
            runs.append(result["runs"] + result["reused"])
            cells = [f"{grades[-1]:<15}", str(history), f"{runs[-1]} runs", f"id {result['id']}"]
            if grades[-1] != Grade.RIGHT:
                cells.append(" ".join(result["message"].split()))
            print(" | ".join(cells), flush=True)
    print(f"\n{len(histories)} histories: {summary(grades)}")
    print(f"{statistics.mean(runs):.1f} runs on average, {time.monotonic() - started:.0f} s in all")
    return meets_targets(grades)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ordinary", description=__doc__)
    parser.add_argument("--made-up", action="store_true", help="the fixed histories, in place of drawn ones")
    parser.add_argument("--count", type=int, default=100, help="how many histories to draw")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="PART", help="of those, the ones with this in the script's name")
    parser.add_argument("--commit", metavar="SHA", help="measure an earlier commit")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new BISECTOR_HOME to keep, for `bisector show`")
    parser.add_argument("--jobs", type=int, help="trials to run at once, as for `bisector run`")
    arguments = parser.parse_args()

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    candidates = made_up() if arguments.made_up else [draw(seed) for seed in seeds]
    histories = [history for history in candidates if arguments.only in history.script]
    if not histories:
        parser.error("No history is chosen. Change --only, or raise --count.")
    # Its environments would hold other histories under the same versions.
    if arguments.keep and any(arguments.keep.glob("*")):
        parser.error(f"{arguments.keep} is not empty. Give --keep a new folder.")

    with contextlib.ExitStack() as stack:
        product = stack.enter_context(at_commit(arguments.commit)) if arguments.commit else Product()
        home = arguments.keep.resolve() if arguments.keep else stack.enter_context(folder())
        return int(not _measure(product, home, histories, arguments.jobs))


if __name__ == "__main__":
    sys.exit(main())

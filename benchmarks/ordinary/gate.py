"""Healthy upgrades of ordinary scripts, each a git project with a bare `bisector check`, against a loopback index.

Exit 1 unless at least 95% pass, at most 2% are called regressed, and one that is identical takes at most 14 runs.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.ordinary.histories import VERSIONS, History, draw
from benchmarks.ordinary.publishing import PACKAGE, publish_histories, publish_requirements
from benchmarks.product import Product, folder
from bisector.settings import Settings
from tests.rig.index import PackageIndex
from tests.rig.projects import Project

LEAST_PASSED, MOST_REGRESSED, MOST_RUNS_IF_IDENTICAL = 0.95, 0.02, 14


def healthy(seed: int) -> History:
    """With its one to three harmless edits only."""
    history = draw(seed)
    edits = {position: edit for position, edit in history.edits.items() if position != history.first_bad}
    return replace(history, edits=edits, first_bad=None)


def _check(settings: Settings, history: History, pins: Sequence[str], path: Path) -> dict[str, Any]:
    def lock(version: str) -> dict[str, str]:
        return {"requirements.txt": "".join(f"{pin}\n" for pin in (*pins, f"{PACKAGE}=={version}"))}

    project = Project.started(path, {"train.py": history.repro(PACKAGE)})
    project.commit(lock(VERSIONS[0]))
    project.branch("upgrade")
    project.commit(lock(VERSIONS[-1]))
    product = Product()
    command = [*product.command, "check", "--json"]
    done = subprocess.run(command, cwd=path, env=product.variables(settings), capture_output=True, text=True)
    return dict(json.loads(done.stdout))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ordinary.gate", description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=2000)
    chosen = parser.parse_args()
    histories = [healthy(seed) for seed in range(chosen.first_seed, chosen.first_seed + chosen.count)]
    results, started = [], time.monotonic()
    with PackageIndex() as index, folder() as home:
        index.serves_metadata = True
        pins = publish_requirements(index)
        publish_histories(index, histories)
        settings = Settings(home=home / "home", database_url=None, index_url=index.simple)
        for history in histories:
            results.append(result := _check(settings, history, pins, home / history.name))
            why = "" if result["status"] == "passed" else f" | {result['message']}"
            print(f"{result['status']:<9} | {history} | {result['runs']} runs{why}", flush=True)
    counts = Counter(result["status"] for result in results)
    identical = [result["runs"] for result in results if "identical at the same seed" in result["message"]]
    others = [result["runs"] for result in results if "identical at the same seed" not in result["message"]]
    print(f"\n{counts['passed']} passed, {counts['regressed']} regressed, {counts['unknown']} unknown")
    print(f"{len(identical)} identical at the same seed, in at most {max(identical, default=0)} runs")
    usual, most = statistics.median(others or [0]), max(others, default=0)
    print(f"{len(others)} others, in a median of {usual:g} runs and at most {most}")
    print(f"{time.monotonic() - started:.0f} s in all")
    is_met = counts["passed"] >= LEAST_PASSED * len(results) and counts["regressed"] <= MOST_REGRESSED * len(results)
    return int(not is_met or max(identical, default=0) > MOST_RUNS_IF_IDENTICAL)


if __name__ == "__main__":
    sys.exit(main())

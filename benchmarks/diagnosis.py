"""What a diagnosis costs, and that it blames nothing on healthy upgrades of torch.

Each training ends with an assert that fails on the newer release, since only a regression is diagnosed.
"""

import argparse
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.cases import bisect
from bisector.settings import load_settings
from bisector.store import results
from bisector.store.database import Database

TRAININGS = Path(__file__).parent / "trainings"
MOST_RUNS, MOST_SLOWDOWN, MOST_BYTES = 8, 2.0, 200 * 10**6


@dataclass(frozen=True)
class Workload:
    name: str
    script: str
    good: str
    bad: str
    variables: dict[str, int] = field(default_factory=dict)


WORKLOADS = [
    Workload("healthy, 1.4", "mixed_model.py", "1.4.0", "1.5.0"),
    Workload("healthy, 1.8", "mixed_model.py", "1.8.1", "1.9.0"),
    Workload("healthy, 1.12", "mixed_model.py", "1.12.1", "1.13.0"),
    Workload("healthy, 2.0", "mixed_model.py", "2.0.1", "2.1.0"),
    Workload("20,000 tiny steps", "tiny_steps.py", "1.12.1", "1.13.0"),
    Workload("66 million parameters", "mixed_model.py", "2.0.1", "2.1.0", {"WIDTH": 1536, "STEPS": 20}),
]


def measured(workload: Workload) -> tuple[list[object], bool]:
    """A row of the table, and whether it meets the targets."""
    variables = [f"--env={name}={value}" for name, value in {"FAILS_ON": workload.bad, **workload.variables}.items()]
    ends = f"--good={workload.good}", f"--bad={workload.bad}"
    # The assert is all that there is to find, so few runs go into the lines.
    result, _ = bisect(str(TRAININGS / workload.script), *ends, *variables, "--explain-runs=12", "--fresh")
    with Database(load_settings()).transaction() as session:
        runs = [entry.observation for entry in results.entries(session, result["id"]) if entry.observation]
        traced = [run for run in runs if run.trial.tracing]
        digests = [digest for run in traced for digest in (run.traces.steps, run.traces.calls)]
        size = sum(map(len, results.traces(session, digests).values()))
    plain = [run for run in runs if not run.trial.is_traced and not run.trial.overlay and run.status != "short"]
    slowdown = max(
        run.seconds / statistics.median(other.seconds for other in plain if other.recipe == run.recipe)
        for run in traced
    )
    found = result["diagnosis"]
    agree = any(note.endswith("and they agree.") for note in found["notes"])
    blamed = found["operation"]["name"] if found["operation"] else "none" if agree else " ".join(found["notes"])
    step = found["first_step"]["message"] if found["first_step"] else "none"
    row = [workload.name, f"{workload.good} to {workload.bad}", found["calls_compared"], blamed, step, len(traced)]
    is_met = not found["operation"] and len(traced) <= MOST_RUNS and slowdown <= MOST_SLOWDOWN and size <= MOST_BYTES
    return [*row, f"{slowdown:.2f}", f"{size / 1e6:.0f} MB", "met" if is_met else "MISSED"], is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of the names of workloads to run")
    chosen = parser.parse_args()
    print(
        "| training | torch | calls compared | operation | first step | runs | traced / plain time | traces | targets |"
    )
    print("|---" * 9 + "|")
    missed = 0
    for workload in (one for one in WORKLOADS if chosen.only in one.name):
        row, is_met = measured(workload)
        missed += not is_met
        print("|", " | ".join(map(str, row)), "|", flush=True)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())

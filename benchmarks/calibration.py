"""How often Bisector is wrong, by seeded simulation of whole bisections with the default options.

A cell is: wrong / found, where the boundary is testable / mean runs. It is MISSED if it is shown to be over 5% wrong:
if a planner that is 5% wrong would give so many wrong answers in under 2.5% of samples. A cell over 5% that sampling
error may explain is marked "?", and passes; more histories settle it. A clear change must also be found in 90% of the
histories, with no allowance for sampling error.
"""

import argparse
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

from benchmarks import binomial
from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import Answer, Lookup, Setup
from tests.rig.culprits import CommitHistory, CulpritHistory, DependencyHistory, LockHistory, Regression
from tests.rig.simulated_store import Bisection, bisect
from tests.rig.simulation import Truth, World, version

MOST_WRONG = 0.05
LEAST_FOUND = 0.9
# How often sampling error alone may fail a row that is just on its target.
SIGNIFICANCE = 0.025
SIZES = (8, 32, 128)

KINDS: dict[str, dict[str, float | str]] = {
    **{f"step {step}, independent": {"step": step} for step in (1, 2, 4)},
    **{f"step {step}, seed-driven": {"step": step, "seed_share": 0.9} for step in (1, 2, 4)},
    "step 2, heavy tails": {"step": 2, "heavy_tails": True},
    "step 2, harmless new random stream": {"step": 2, "seed_share": 0.99, "new_streams": True},
    "step 2, untestable stretch": {"step": 2, "untestable": 3},
    "step 2, short trials": {"step": 2, "curves": "early"},
    "step 2, short trials misled by a new random stream": {"step": 2, "curves": "late", "new_streams": True},
    "step 20, short trials": {"step": 20, "seed_share": 0.99, "curves": "early"},
    "step 6, short trials misled, heavy tails": {
        "step": 6,
        "seed_share": 0.99,
        "curves": "late",
        "new_streams": True,
        "heavy_tails": True,
    },
    "no change, short trials misled by a new random stream": {
        "seed_share": 0.99,
        "curves": "late",
        "new_streams": True,
    },
    "crash in 30% of runs": {"crash_rate": 0.3},
    "crash in 70% of runs": {"crash_rate": 0.7},
    "no change": {},
    "no change, new random stream": {"seed_share": 0.99, "new_streams": True},
    "no change, 20% crash everywhere": {"background_rate": 0.2},
    "three times slower convergence": {"slower": 3},
    "divergence in 30% of seeds": {"diverging": 0.3},
    "divergence in 60% of seeds": {"diverging": 0.6},
    "two changes of 6 each": {"step": 6, "twice": True},
    "drift of 8 in all": {"step": 8, "drifts": True},
    "step 2, 40 harmless series": {"step": 2, "harmless_series": 40},
    "no change, 40 harmless series": {"harmless_series": 40},
    "step 2, borrowed builds": {"step": 2, "heavy": "innocent"},
    "step 2, seed-driven, borrowed builds of the culprit": {"step": 2, "seed_share": 0.9, "heavy": "culprit"},
    "crash in 70% of runs, borrowed builds of the culprit": {"crash_rate": 0.7, "heavy": "culprit"},
    "drift of 8 in all, borrowed builds": {"step": 8, "drifts": True, "heavy": "innocent"},
}


class ReleaseHistory:
    """A history of `KINDS`. It ends with the verdict, so that its runs are those of the search alone."""

    def __init__(self, world: World, seed: int) -> None:
        self._truth = Truth(world, seed)
        self.run = self._truth.runner
        self.is_clear, self.testable_boundary = world.is_clear, self._truth.testable_boundary
        self.releases = [Release(version(index)) for index in range(world.count)]
        self.question = {"package": "lib", "good": version(0), "bad": version(world.count - 1), "explain": False}

    def answer(self, lookup: Lookup) -> Answer:
        return Answer(lookup, setup=Setup())

    def is_wrong(self, bisection: Bisection) -> bool:
        return self._truth.is_wrong(bisection.verdict)

    def is_found(self, bisection: Bisection) -> bool:
        return self._truth.is_found(bisection.verdict)


History = ReleaseHistory | CulpritHistory
# A row draws a history from a seed.
Row = Callable[[int], History]

_dependency_at_fault = partial(DependencyHistory, dependency_at_fault=True)
_innocent_dependencies = partial(DependencyHistory, dependency_at_fault=False)
_STEP = Regression(step=4)
_STEP_AND_STREAM = Regression(step=4, seed_share=0.9, new_stream=True)
_CRASH = Regression(crash_rate=0.7)
CULPRIT_ROWS: dict[str, Row] = {
    "dependency at fault: step 4": partial(_dependency_at_fault, _STEP),
    "dependency at fault: step 2, seed-driven": partial(_dependency_at_fault, Regression(step=2, seed_share=0.9)),
    "dependency at fault: crash in 70% of runs": partial(_dependency_at_fault, _CRASH),
    "innocent dependencies: step 4, new random stream": partial(_innocent_dependencies, _STEP_AND_STREAM),
    "commit: step 4": partial(CommitHistory, _STEP),
    "commit: step 4, new random stream": partial(CommitHistory, _STEP_AND_STREAM),
    "commit: crash in 70% of runs": partial(CommitHistory, _CRASH),
    "locks: step 4, new random stream": partial(LockHistory, _STEP_AND_STREAM),
    "locks: crash in 70% of runs": partial(LockHistory, _CRASH),
    "locks: no change, new random stream": partial(LockHistory, Regression(seed_share=0.9, new_stream=True)),
}


def release_rows(size: int) -> dict[str, Row]:
    return {name: partial(ReleaseHistory, World(size, **kind)) for name, kind in KINDS.items()}


@dataclass(frozen=True)
class Conditions:
    """Histories take turns at the `slots`. An `audit` of None is the default one."""

    slots: Sequence[int] = (1, 2, 4)
    audit: float | None = None


DEFAULTS = Conditions()


@dataclass(frozen=True)
class Cell:
    """`wrong` and `not_found` hold seeds. Only the `testable` histories can be found or not."""

    histories: int
    wrong: tuple[int, ...]
    testable: int
    not_found: tuple[int, ...]
    is_clear: bool
    runs: float
    cpu_seconds: float

    @property
    def found_share(self) -> float:
        return (self.testable - len(self.not_found)) / self.testable if self.testable else 0.0

    @property
    def holds(self) -> bool:
        is_calibrated = binomial.at_least(len(self.wrong), self.histories, MOST_WRONG) >= SIGNIFICANCE
        return is_calibrated and (self.found_share >= LEAST_FOUND or not self.is_clear or not self.testable)

    def __str__(self) -> str:
        wrong_share = len(self.wrong) / self.histories
        mark = " MISSED" if not self.holds else " ?" if wrong_share > MOST_WRONG else ""
        return f"{wrong_share:.1%} / {self.found_share:.0%} / {self.runs:.0f}{mark}"


def replay(row: Row, seed: int, conditions: Conditions = DEFAULTS) -> tuple[History, Bisection]:
    history = row(seed)
    spec = Spec.model_validate(history.question | {"audit": conditions.audit})
    slots = conditions.slots[seed % len(conditions.slots)]
    try:
        return history, bisect(spec, history.releases, history, slots)
    except Exception as error:
        error.add_note(f"In {row}, at seed {seed} with {slots} slots.")
        raise


def measure(row: Row, histories: int, conditions: Conditions = DEFAULTS) -> Cell:
    started = time.process_time()
    wrong, not_found, testable, runs = [], [], 0, 0
    for seed in range(histories):
        history, bisection = replay(row, seed, conditions)
        runs += len(bisection.observations)
        if history.is_wrong(bisection):
            wrong.append(seed)
        if history.testable_boundary:
            testable += 1
            if not history.is_found(bisection):
                not_found.append(seed)
    seconds = time.process_time() - started
    return Cell(histories, tuple(wrong), testable, tuple(not_found), history.is_clear, runs / histories, seconds)


def _details(cell: Cell) -> str:
    parts = [f"{cell.cpu_seconds:.1f} CPU-s"]
    if cell.wrong:
        parts.append(f"wrong at {list(cell.wrong)}")
    if cell.is_clear and cell.not_found:
        parts.append(f"not found at {list(cell.not_found)}")
    return f"{cell} ({'; '.join(parts)})"


def _print_table(columns: Mapping[str, Mapping[str, Row]], pool: Executor, arguments: argparse.Namespace) -> bool:
    """Whether every cell holds. Each column has the same names of rows."""
    names = [name for name in next(iter(columns.values())) if arguments.only in name]
    if not names:
        return True
    print("| history: wrong / found / mean runs |", " | ".join(columns), "|")
    print("|---" * (1 + len(columns)) + "|")
    measured = partial(measure, histories=arguments.histories, conditions=Conditions(arguments.slots, arguments.audit))
    cells = pool.map(measured, [rows[name] for name in names for rows in columns.values()])
    holds = True
    for name in names:
        line = [next(cells) for _ in columns]
        holds &= all(cell.holds for cell in line)
        print(f"| {name} |", " | ".join(map(_details if arguments.details else str, line)), "|", flush=True)
    print()
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="numbers of releases, for the first table")
    parser.add_argument("--slots", type=int, nargs="+", default=DEFAULTS.slots, help="histories take turns at these")
    parser.add_argument("--audit", type=float, help="seconds for the audit, in place of the default; 0 for none")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", default="", help="a part of the names of rows to run")
    parser.add_argument("--details", action="store_true", help="add each cell's CPU time and the seeds that failed")
    arguments = parser.parse_args()
    tables = [{f"{size} releases": release_rows(size) for size in arguments.sizes}, {"to the culprit": CULPRIT_ROWS}]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        held = [_print_table(columns, pool, arguments) for columns in tables]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())

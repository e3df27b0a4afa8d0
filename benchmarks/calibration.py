"""How often the planner is wrong, by seeded simulation."""

import argparse
import math
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

from benchmarks.simulation import Truth, World, simulate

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
SIZES = (8, 32, 128)


@dataclass(frozen=True)
class Cell:
    world: World
    histories: int
    wrong: float
    found: float  # among histories with a testable boundary
    runs: float

    @property
    def holds(self) -> bool:
        """At most 5% wrong, give or take two standard errors, and 90% found where the change is clear."""
        calibrated = self.wrong <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / self.histories)
        return calibrated and (self.found >= 0.9 or not self.world.is_clear)


def measure(world: World, histories: int) -> Cell:
    wrong, found, runs = [], [], []
    for seed in range(histories):
        truth = Truth(world, seed)
        outcome = simulate(world.count, truth.runner)
        wrong.append(truth.is_wrong(outcome.verdict))
        runs.append(len(outcome.observations))
        if truth.testable_boundary:
            found.append(truth.is_found(outcome.verdict))
    return Cell(world, histories, statistics.mean(wrong), statistics.mean(found or [0]), statistics.mean(runs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", default="", help="a part of the names of rows to run")
    arguments = parser.parse_args()
    kinds = {name: kind for name, kind in KINDS.items() if arguments.only in name}
    print("| history: wrong / found / mean runs |", " | ".join(f"{n} releases" for n in arguments.sizes), "|")
    print("|---" * (1 + len(arguments.sizes)) + "|")
    worlds = [World(size, **kind) for kind in kinds.values() for size in arguments.sizes]
    missed = False
    with ProcessPoolExecutor(arguments.jobs) as pool:
        cells = pool.map(partial(measure, histories=arguments.histories), worlds)
        for name in kinds:
            row = [next(cells) for _ in arguments.sizes]
            missed |= not all(cell.holds for cell in row)
            shown = [f"{c.wrong:.1%} / {c.found:.0%} / {c.runs:.0f}{'' if c.holds else ' MISSED'}" for c in row]
            print(f"| {name} |", " | ".join(shown), "|", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

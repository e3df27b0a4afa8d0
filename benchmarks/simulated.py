"""The planner against git-bayesect on the same simulated histories, and a fleet against one slot."""

import statistics
from collections.abc import Iterator

import numpy as np
from git_bayesect import Bisector

from benchmarks.targets import Row
from bisector.trial import Trial
from tests.rig.simulation import Truth, World, position, simulate, version

HISTORIES = 200
_GIVE_UP = 1000


def _bayesect(truth: Truth) -> tuple[int | None, int]:
    """(first bad release, runs). It is handed the ideal threshold, and a new seed for each run."""
    count, peer = truth.world.count, Bisector([1] * truth.world.count)
    for runs in range(_GIVE_UP):
        if peer.distribution.max() >= 0.95:
            return count - 1 - int(peer.distribution.argmax()), runs
        newest_first = peer.select()
        loss = truth(Trial(version(count - 1 - newest_first), seed=runs)).series["loss"].tail
        peer.record(newest_first, loss > 10 + truth.world.step / 2)
    return None, _GIVE_UP


def _ours(truth: Truth, slots: int = 1) -> tuple[int | None, int, float]:
    outcome = simulate(truth.world.count, truth, slots)
    first = position(outcome.verdict.suspects[0]) if outcome.verdict.outcome == "found" else None
    return first, len(outcome.observations), outcome.seconds


def _versus(name: str, world: World, most: float) -> Row:
    truths = [Truth(world, seed).first for seed in range(HISTORIES)]
    right, runs = [], []
    for method in (_ours, _bayesect):
        results = [method(Truth(world, seed)) for seed in range(HISTORIES)]
        right.append(statistics.mean(result[0] == first for result, first in zip(results, truths, strict=True)))
        runs.append(statistics.mean(result[1] for result in results))
    ours, theirs = (f"{runs[n]:.1f} runs, {right[n]:.1%} right" for n in (0, 1))
    measured = f"{ours}; git-bayesect {theirs}; {runs[0] / runs[1]:.2f} times"
    return Row(name, measured, f"{most} times its runs, 95% right", runs[0] <= most * runs[1] and right[0] >= 0.95)


def _unchanged() -> Row:
    outcomes = [simulate(32, Truth(World(32), seed)) for seed in range(HISTORIES)]
    said = [len(outcome.observations) for outcome in outcomes if outcome.verdict.outcome == "no_difference"]
    blamed = statistics.mean(outcome.verdict.first is not None for outcome in outcomes)
    undecided = sum(_bayesect(Truth(World(32), seed))[0] is None for seed in range(20))
    measured = (
        f"says so in {len(said) / HISTORIES:.1%}, and within 60 runs in "
        f"{sum(runs <= 60 for runs in said) / HISTORIES:.1%} (at most {max(said)}); blames in {blamed:.1%}; "
        f"git-bayesect is still running at {_GIVE_UP} runs in {undecided} of 20"
    )
    return Row("32 releases, nothing changed", measured, "60 runs, blames 5%", max(said) <= 60 and blamed <= 0.05)


def _fleet() -> Row:
    world = World(128, step=2)
    one, eight = ([_ours(Truth(world, seed), slots) for seed in range(HISTORIES // 2)] for slots in (1, 8))
    gain = sum(result[2] for result in one) / sum(result[2] for result in eight)
    right = statistics.mean(result[0] == Truth(world, seed).first for seed, result in enumerate(eight))
    measured = f"{gain:.1f} times less wall time than one slot, {right:.0%} right"
    return Row("128 releases, step 2, 8 slots", measured, "3.5 times", gain >= 3.5)


def rows() -> Iterator[Row]:
    with np.errstate(all="ignore"):
        yield _versus("32 releases, step 2, 90% of the variance from the seed", World(32, 2, seed_share=0.9), 0.5)
        for step in (2, 4):
            yield _versus(f"32 releases, step {step}, independent noise", World(32, step), 1.25)
        yield _unchanged()
    yield _fleet()

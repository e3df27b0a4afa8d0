"""A simulated runner that drives the real planner through made-up histories."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bisector.releases import Release
from bisector.search.planner import plan
from bisector.spec import Spec
from bisector.trial import Failure, Observation, Series, Trial
from bisector.verdict import Verdict

Runner = Callable[[Trial], Observation]
BUG = Failure("RuntimeError", "the bug", "repro.py:3")
UNRELATED = Failure("ImportError", "something else", "repro.py:1")


def version(index: int) -> str:
    return f"1.{index // 8}.{index % 8}"


def position(release: str) -> int:
    _, minor, patch = release.split(".")
    return 8 * int(minor) + int(patch)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    observations: Sequence[Observation]
    seconds: float


def simulate(count: int, runner: Runner, slots: int = 1, **options: Any) -> Outcome:
    """Bisect releases 0 .. count - 1 on a simulated clock."""
    releases = [Release(version(index)) for index in range(count)]
    spec = Spec.model_validate({"package": "lib", "good": version(0), "bad": version(count - 1), "audit": 0} | options)
    done: list[Observation] = []
    running: list[tuple[float, int, Observation]] = []
    clock, order = 0.0, itertools.count()
    while True:
        step = plan(spec, releases, done, running=[run.trial for _, _, run in running], slots=slots)
        if isinstance(step, Verdict):
            return Outcome(step, done, clock)
        kept = [entry for entry in running if entry[2].trial not in step.stale]
        replan, running = len(kept) < len(running), kept
        running += [(clock + (run := runner(trial)).seconds, next(order), run) for trial in step.trials]
        if not replan:
            heapq.heapify(running)
            clock, _, finished = heapq.heappop(running)
            done.append(finished)


@dataclass(frozen=True)
class World:
    """A kind of history. `step` is in standard deviations; `seed_share` is the seed's part of the variance."""

    count: int
    step: float = 0.0
    seed_share: float = 0.0
    heavy_tails: bool = False
    crash_rate: float = 0.0
    background_rate: float = 0.0
    untestable: int = 0
    new_streams: bool = False
    # Long runs with curves, which allow short trials. The regression shows in them "early" or only "late".
    curves: str = field(default="", repr=False)


class Truth:
    """One history drawn from a world."""

    def __init__(self, world: World, seed: int) -> None:
        self.world = world
        self.random = random.Random(f"{world}/{seed}")
        changed = world.step or world.crash_rate
        self.first = self.random.randrange(1, world.count) if changed else None
        start = self.random.randrange(1, world.count - world.untestable)
        self.broken = range(start, start + world.untestable)
        self.stream_change = self.random.randrange(1, world.count) if world.new_streams else world.count
        self.effects: dict[tuple[int, bool], float] = {}

    @property
    def testable_boundary(self) -> bool:
        return self.first is not None and self.first not in self.broken and self.first - 1 not in self.broken

    def _noise(self) -> float:
        if not self.world.heavy_tails:
            return self.random.gauss()
        # Student's t with 3 degrees of freedom, scaled to variance 1.
        return self.random.gauss() / math.sqrt(self.random.gammavariate(1.5, 2))

    def __call__(self, trial: Trial) -> Observation:
        world, index = self.world, position(trial.release)
        bad = self.first is not None and index >= self.first
        seconds = self.random.uniform(0.9, 1.1)
        if index in self.broken:
            return Observation(trial, "failed", UNRELATED, seconds=seconds)
        if world.crash_rate or world.background_rate:
            crashed = self.random.random() < (world.crash_rate if bad else world.background_rate)
            return Observation(trial, "failed" if crashed else "passed", BUG if crashed else None, seconds=seconds)
        effect = self.effects.setdefault((trial.seed, index >= self.stream_change), self._noise())
        noise = math.sqrt(world.seed_share) * effect + math.sqrt(1 - world.seed_share) * self._noise()
        loss = Series(10 + world.step * bad + noise)
        if world.curves:
            drift = (bad and world.curves == "early") + 3 * (index >= self.stream_change)
            loss = Series(loss.tail, 1000, sketch=tuple(20.0 + drift * step for step in range(12)))
            if trial.guide and (side := trial.guide.followed_by(loss.sketch)):
                return Observation(trial, "short", followed=side, seconds=seconds)
            seconds *= 60
        return Observation(trial, "passed", series={"loss": loss}, seconds=seconds)

    def is_wrong(self, verdict: Verdict) -> bool:
        """A wrong release, or a range that misses the true one."""
        named = verdict.outcome in ("found", "range")
        return named and (self.first is None or version(self.first) not in verdict.suspects)

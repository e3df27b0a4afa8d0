"""A simulated runner that drives the real planner through made-up histories."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bisector.metrics.curves import Curve
from bisector.releases import Release
from bisector.search.planner import plan
from bisector.spec import Spec
from bisector.trial import Failure, Loan, Observation, Recipe, Series, Trial
from bisector.verdict import Verdict

Runner = Callable[[Trial], Observation]
BUG = Failure("RuntimeError", "the bug", "repro.py:3")
UNRELATED = Failure("ImportError", "something else", "repro.py:1")


def version(index: int) -> str:
    return f"1.{index // 8}.{index % 8}"


def position(release: str) -> int:
    _, minor, patch = release.split(".")
    return 8 * int(minor) + int(patch)


def single_value(value: float) -> Series:
    """With a digest, or the planner would take any two runs for exact repeats of each other."""
    return Series(value, digest=value.hex())


def blames_another(verdict: Verdict, changed: Collection[str]) -> bool:
    """Whether any finding, leading or not, calls a release worse or better that did not change."""
    return any(
        finding.effect in ("worse", "better") and not any(suspect in changed for suspect in finding.suspects)
        for finding in verdict.findings
    )


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    observations: Sequence[Observation]
    seconds: float


def simulate(count: int, runner: Runner, slots: int = 1, **options: Any) -> Outcome:
    """Bisect releases 0 .. count - 1 with `plan` alone, and by default with no audit, on a simulated clock."""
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


class Lender:
    """A node with a cache, for a history whose heavy dependency moves every `every` releases.

    If it is the `culprit`, a release behaves like those whose build it runs with.
    """

    def __init__(self, runner: Runner, every: int, *, culprit: bool = False) -> None:
        self._runner, self._every, self._culprit = runner, every, culprit
        self.fetched: set[int] = set()

    def __call__(self, trial: Trial) -> Observation:
        own = position(trial.release) // self._every
        if not trial.may_borrow or own in self.fetched:
            self.fetched.add(own)
            return self._runner(trial)
        used = max(build for build in self.fetched if build < own)
        run = self._runner(replace(trial, release=version(used * self._every)) if self._culprit else trial)
        return replace(run, trial=trial, recipe=Recipe("3.9", (), loans=(Loan("heavy", str(own), str(used)),)))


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
    # The new side converges this many times more slowly, or diverges at this share of the seeds, to NaN or far off.
    slower: float = field(default=0.0, repr=False)
    diverging: float = field(default=0.0, repr=False)
    # The step comes twice, or is spread evenly over the range.
    twice: bool = field(default=False, repr=False)
    drifts: bool = field(default=False, repr=False)
    harmless_series: int = field(default=0, repr=False)
    # A heavy dependency moves with every second release, and is "innocent" or the "culprit".
    heavy: str = field(default="", repr=False)

    @property
    def changes(self) -> bool:
        return bool(self.step or self.crash_rate or self.slower or self.diverging)

    @property
    def is_clear(self) -> bool:
        """Whether an all-clear is wrong, and the change has to be found."""
        return self.changes and not 0 < self.step < 2


class Truth:
    """One history drawn from a world."""

    def __init__(self, world: World, seed: int) -> None:
        self.world = world
        self.random = random.Random(f"{world}/{seed}")
        self.first = self.random.randrange(1, world.count) if world.changes else None
        if self.first and world.heavy == "culprit":
            self.first = max(2, self.first // 2 * 2)
        start = self.random.randrange(1, world.count - world.untestable)
        self.broken = range(start, start + world.untestable)
        self.stream_change = self.random.randrange(1, world.count) if world.new_streams else world.count
        self.effects: dict[tuple[int, bool], float] = {}
        self.diverged: dict[tuple[int, int], bool] = {}
        self.second = self.random.choice([i for i in range(1, world.count) if i != self.first]) if world.twice else None
        self.diverges_to = self.random.choice([math.nan, 50.0]) if world.diverging else 0.0

    @property
    def runner(self) -> Runner:
        return Lender(self, 2, culprit=self.world.heavy == "culprit") if self.world.heavy else self

    @property
    def testable_boundary(self) -> bool:
        return self.first is not None and self.first not in self.broken and self.first - 1 not in self.broken

    def _noise(self) -> float:
        if not self.world.heavy_tails:
            return self.random.gauss()
        # Student's t with 3 degrees of freedom, scaled to variance 1.
        return self.random.gauss() / math.sqrt(self.random.gammavariate(1.5, 2))

    def _diverges(self, index: int, seed: int) -> bool:
        """The seed decides it, so a repetition does the same."""
        return self.diverged.setdefault((index, seed), self.random.random() < self.world.diverging)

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
        steps = index / (world.count - 1) if world.drifts else bad + (self.second is not None and index >= self.second)
        loss = single_value(10 + world.step * steps + noise)
        if world.slower:
            loss = self._training(4 * (world.slower if bad else 1), noise)
        if world.diverging and bad and self._diverges(index, trial.seed):
            loss = single_value(self.diverges_to * self.random.uniform(1, 3))
        harmless = {f"val_loss_{n}": single_value(10 + self._noise()) for n in range(world.harmless_series // 2)}
        harmless |= {f"norm_{n}": single_value(10 + self._noise()) for n in range(world.harmless_series // 2)}
        if world.curves:
            drift = (bad and world.curves == "early") + 3 * (index >= self.stream_change)
            loss = replace(loss, count=1000, sketch=tuple(20.0 + drift * step for step in range(12)))
            if trial.guide and (side := trial.guide.followed_by(loss.sketch)):
                return Observation(trial, "short", followed=side, seconds=seconds)
            seconds *= 60
        return Observation(trial, "passed", series={"loss": loss} | harmless, seconds=seconds)

    def _training(self, pace: float, luck: float) -> Series:
        curve, pace = Curve("printed"), pace * math.exp(self.random.gauss(0, 0.1))
        for step in range(100):
            curve.add(0.2 + 0.004 * luck + math.exp(-step / pace) + self.random.gauss(0, 0.002), step)
        return curve.series()

    def is_wrong(self, verdict: Verdict) -> bool:
        """A wrong release, a range that misses the true one, any one name for a drift, or a false all-clear.

        So is a further finding that calls an unchanged release worse or better.
        """
        if verdict.outcome == "no_difference":
            return self.world.is_clear
        if self.world.drifts:
            return verdict.outcome == "found"
        true = {version(index) for index in (self.first, self.second) if index is not None}
        # The edges of an untestable stretch are changes too, though never the answer.
        edges = {version(self.broken.start), version(self.broken.stop)} if self.broken else set()
        if blames_another(verdict, true | edges):
            return True
        return verdict.outcome in ("found", "range") and true.isdisjoint(verdict.suspects)

    def is_found(self, verdict: Verdict) -> bool:
        """Of two changes both are listed, and a drift is called one."""
        if self.world.drifts:
            return verdict.outcome == "range"
        named = {finding.first for finding in verdict.findings if finding.outcome == "found"}
        return verdict.outcome == "found" and (
            self.second is None or {version(self.second), version(self.first or 0)} <= named
        )

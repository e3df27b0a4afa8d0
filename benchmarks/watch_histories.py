"""Whether a watch announces each regression and fix once and nothing else, over seeded histories of releases.

The policy and the planner are the real ones; the runs are simulated, with a noisy loss or a crash.
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from packaging.version import Version

from bisector import releases
from bisector.releases import Release
from bisector.runs.exact import runs_by_candidate
from bisector.search.planner import plan
from bisector.spec import Spec
from bisector.trial import Failure, Observation, Series, Trial
from bisector.verdict import Verdict
from bisector.watches import policy
from bisector.watches.checks import CONFIDENCE
from bisector.watches.policy import Answer, Ask, Standing

HISTORIES = 1000
_LENGTH = 8
News = tuple[str, str]


@dataclass(frozen=True)
class History:
    """`published` is in the order of upload; `news` is what a watch has to say."""

    seed: int
    published: tuple[Release, ...]
    faults: tuple[tuple[str, str | None], ...]
    news: frozenset[News]

    def run(self, trial: Trial) -> Observation:
        fault = dict(self.faults)[trial.release]
        if fault == "crash":
            return Observation(trial, "failed", failure=Failure("ValueError", "bad shape"), seconds=1)
        # In every other history, each release draws new random numbers.
        noise = random.Random(f"{self.seed}/{trial.seed}/{trial.release * (self.seed % 2)}").gauss()
        return Observation(trial, "passed", series={"loss": Series(1 + 0.01 * noise + bool(fault) / 2)}, seconds=1)


def drawn(seed: int) -> History:
    """Each release opens a series or patches any, and may break, be fixed or relapse."""
    draws = random.Random(seed)
    patches, faults = [0], dict[str, str | None]({"1.0.0": None})
    news = set()
    for _ in range(_LENGTH):
        minor = draws.choice([len(patches), len(patches) - 1, draws.randrange(len(patches))])
        parent = f"1.{min(minor, len(patches) - 1)}.{patches[min(minor, len(patches) - 1)]}"
        if minor == len(patches):
            patches.append(-1)
        patches[minor] += 1
        version = f"1.{minor}.{patches[minor]}"
        faults[version] = faults[parent]
        if draws.random() < 0.3:
            faults[version] = None if faults[parent] else draws.choice(["crash", "loss"])
            news.add(("regression" if faults[version] else "fix", version))
    start = datetime(2024, 1, 1, tzinfo=UTC)
    published = tuple(Release(version, start + timedelta(days=n)) for n, version in enumerate(faults))
    return History(seed, published, tuple(faults.items()), frozenset(news))


def announced(history: History) -> Counter[News]:
    """After downtime, several releases are found at once."""
    draws, told = random.Random(-history.seed), Counter[News]()
    standings = {"1.0.0": Standing("1.0.0", "good")}
    seen = 1
    for number, release in enumerate(history.published[1:], 1):
        if seen <= number:
            seen = number + draws.choice([1, 1, 2, 5])
        listed = releases.dated(history.published[:seen])
        standings |= {r.version: Standing(r.version, "waiting") for r in listed if r.version not in standings}
        by_then = policy.out_by(listed, release)

        def answer(ask: Ask, offered: list[Release] = by_then) -> Answer:
            ends_only = ask.kind == "compare"
            spec = Spec(package="lib", good=ask.good, bad=ask.bad, ends_only=ends_only, confidence=CONFIDENCE)
            between, done = releases.between(offered, ask.good, ask.bad), list[Observation]()
            while not isinstance(step := plan(spec, between, done, slots=8), Verdict):
                done += map(history.run, step.trials)
            return policy.answer_of(ask, step, runs_by_candidate(done))

        others = sorted(
            (s for s in standings.values() if s.release != release.version), key=lambda s: Version(s.release)
        )
        decision = policy.decide(release.version, others, [r.version for r in by_then], answer)
        standings[release.version] = decision.standing
        if decision.news:
            told[decision.news, decision.standing.first or release.version] += 1
    return told


def main(count: int = HISTORIES) -> int:
    real = missed = extra = 0
    for history in map(drawn, range(count)):
        told, expected = announced(history), Counter(history.news)
        real, missed, extra = real + len(expected), missed + len(expected - told), extra + (told - expected).total()
        if told != expected:
            print(f"history {history.seed}: missed {[*expected - told]}, extra {[*told - expected]}", flush=True)
    print(
        f"{count} histories, {count * _LENGTH} releases, {real} regressions and fixes: {missed} missed, {extra} extra"
    )
    return int(missed > 0 or extra >= count * _LENGTH / 100)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""How often a watch announces a harmless release, by seeded simulation of its check and the bisection after it."""

import random
import sys

from bisector.trial import Observation, Series, Trial
from bisector.watches.checks import CONFIDENCE
from tests.rig.simulation import position, simulate

RELEASES = 1000


def alarms(seed: int, shift: float = 0.0) -> bool:
    """Releases take turns to drift numerically, to draw new random numbers, and to do so in a noisy script."""
    kind, draws = seed % 3, random.Random(seed)
    drift = draws.gauss(0, 10 ** draws.uniform(-7, -3))
    seen: dict[Trial, Observation] = {}

    def run(trial: Trial) -> Observation:
        new = position(trial.release)
        loss = 1 + shift * new + drift * new + 0.1 * random.Random(f"{seed}/{trial.seed}/{new * kind}").gauss()
        loss += 0.1 * draws.gauss() * (kind == 2)
        # The metric's name gives no direction, so a shift either way is announced.
        fresh = Observation(trial, "passed", series={"value": Series(loss)}, seconds=1)
        return seen.setdefault(trial, fresh)

    return all(
        simulate(2, run, ends_only=ends_only, confidence=CONFIDENCE).verdict.outcome in ("found", "range")
        for ends_only in (True, False)
    )


def main() -> int:
    count = sum(alarms(seed) for seed in range(RELEASES))
    print(f"{count} false alarms in {RELEASES} harmless releases (target: under 1%)")
    return int(count >= RELEASES / 100)


if __name__ == "__main__":
    sys.exit(main())

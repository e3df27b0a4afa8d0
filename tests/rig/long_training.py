"""A simulated training of 50 minutes, which honours a trial's prefix."""

import math
import random
from dataclasses import replace

from bisector.metrics.curves import Curve
from bisector.trial import OPTIMIZER, Failure, Observation, Steps
from tests.rig.simulation import position


def training(*, first=9, start=0, slow_from=99, total=12_000, counter=lambda index: OPTIMIZER, crashes=()):
    """Steps of a quarter of a second, under a time-out of ten minutes."""

    def run(trial):
        index, prefix = position(trial.release), trial.prefix
        if (index, trial.seed) in crashes:
            return Observation(trial, "failed", Failure("RuntimeError", "by chance"), seconds=1)
        pace = 0.5 if index >= slow_from else 0.25
        wanted = min(total, (prefix.steps or int(prefix.seconds / pace)) if prefix else total)
        count = min(wanted, int((1200 if prefix and prefix.after_time_out else 600) / pace))
        curve, draws = Curve("printed"), random.Random(trial.seed)
        for step in range(count):
            curve.add(
                0.2 + 0.7 * (index >= first and step >= start) + math.exp(-step / 50) + draws.gauss(0, 0.01), step
            )
        steps = Steps(count, counter(index), 0, count * pace, stopped=count == wanted < total)
        seen = Observation(trial, "passed", series={"loss": curve.series()}, seconds=count * pace, steps=steps)
        timed_out = replace(seen, status="failed", failure=Failure("time-out", "still running after 600 s"))
        return seen if count == wanted else timed_out

    return run

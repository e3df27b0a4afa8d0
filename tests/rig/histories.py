"""Histories of what a repro prints, read by the real capture and searched by the real planner, with no sandbox."""

import math
import random
from pathlib import Path

from bisector.repro.bundle import Repro
from bisector.spec import Options
from bisector.trial import Failure, Observation
from tests.rig.simulation import position, simulate
from workers.execution.capture import Capture


class Library(str):
    """A line that a library prints."""


class Event(str):
    """What the probe tells, such as `seeded`."""


class Draws(random.Random):
    """It follows the trial's seed. `fresh` is another on each run, as a clock or an unseeded generator is."""

    def __init__(self, trial):
        super().__init__(trial.seed)
        self.trial, self.fresh = trial, random.Random(f"{trial.release}/{trial.seed}/{trial.repetition}")


def observe(trial, printed, reads_the_clock=False, **options):
    """A Failure among the lines ends the run."""
    capture = Capture(Repro("a", {}, ()), Path("/nonexistent/scratch/trial"), Options(**options))
    places, failure = {}, None
    for line in printed:
        if isinstance(line, Failure):
            failure = line
            break
        if isinstance(line, Event):
            capture.events(f"{line}\n".encode())
            continue
        place, text = line if isinstance(line, tuple) else (0, line)
        if not isinstance(text, Library):
            capture.events(f"printed\trepro.py\t{places.setdefault(place, len(places) + 1)}\t1\t{text}\n".encode())
        capture.output(f"{text}\n".encode(), stderr=False)
    status = "failed" if failure else "passed"
    return capture.observed(Observation(trial, status, failure, seconds=1, reads_the_clock=reads_the_clock))


def bisect(script, count=8, reads_the_clock=False, **options):
    """`script(release, draws)` gives the lines, or (place, line) pairs; `draws` follows the trial's seed."""
    read = {name: value for name, value in options.items() if name in ("metric", "bad_if", "good_if")}

    def run(trial):
        return observe(trial, script(position(trial.release), Draws(trial)), reads_the_clock, **read)

    return simulate(count, run, **options)


def after(release, draws, start=2):
    """From `start` on, the same seed gives other random numbers."""
    return random.Random(draws.random() + (release >= start))


def at(place, *lines):
    return [(place, line) for line in lines]


def curve(draws, floor=0.2, pace=5, steps=100, extra=lambda step: 0):
    luck = draws.gauss(0, 0.004)
    return [floor + luck + math.exp(-step / pace) + extra(step) + draws.gauss(0, 0.002) for step in range(steps)]


def logged(values, every=1, name="loss", label=""):
    return [f"{label}step {step} {name}={value:.5f}" for step, value in enumerate(values) if step % every == 0]

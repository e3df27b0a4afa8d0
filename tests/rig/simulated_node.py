"""A node that makes its runs up, for the real store. It finishes a whole batch of trials before the next is planned."""

import math
import random
from dataclasses import replace

from packaging.version import Version
from sqlmodel import select

from bisector.job import Result
from bisector.metrics.curves import Curve
from bisector.store import advance, leases, nodes, results
from bisector.store.placement import Node
from bisector.store.tables import BisectionRow, TrialRow
from bisector.trial import Answer, Failure, Observation, Recipe, Setup

# The first of these that a release has is the one that it raises.
CRASHES = {
    "crash": Failure("ValueError", "bad shape", "repro.py:2"),
    "other crash": Failure("KeyError", "'lr'", "repro.py:3"),
}
# What each of the other faults adds to the loss, and takes from the accuracy.
HARM = {"loss": (0.4, 0), "more loss": (0.9, 0), "accuracy": (0, 0.3)}
_STEPS = 8


def harm_of(faults):
    return tuple(sum(HARM[fault][n] for fault in faults if fault in HARM) for n in range(2))


class SimulatedNode:
    """`faults` holds those of each release of toy. With `new_streams`, each release draws other random numbers."""

    def __init__(self, db, noise_seed=0, new_streams=False):
        self.db, self.faults, self._seed, self._new_streams = db, {}, noise_seed, new_streams
        self.node = Node("simulated", slots=16, cpus=16, processor="none", sandbox="bubblewrap", data_sets=("digits",))
        with db.transaction() as session:
            nodes.register(session, self.node, 3600)

    def _result(self, trial):
        recipe = trial.recipe or Recipe("3.11", (f"toy=={trial.release}",))
        release = recipe.versions["toy"]
        faults, common = self.faults.get(release, ()), {"seconds": 0.1, "recipe": recipe, "sandbox": "bubblewrap"}
        if failure := next((failure for name, failure in CRASHES.items() if name in faults), None):
            return Result(Observation(trial, "failed", failure, **common))
        draws = random.Random(f"{self._seed}/{trial.seed}/{release * self._new_streams}")
        (more_loss, less_accuracy), curves = harm_of(faults), {"loss": Curve("printed"), "accuracy": Curve("printed")}
        for step in range(_STEPS):
            loss = 0.2 + more_loss + math.exp(-step) + draws.gauss(0, 0.001)
            curves["loss"].add(math.nan if "nan" in faults else loss, step)
            curves["accuracy"].add(0.9 - less_accuracy - math.exp(-step) / 2 + draws.gauss(0, 0.001), step)
        # A number with no better direction.
        curves["width"] = Curve("printed")
        curves["width"].add(7.5 if "width" in faults else 2.5)
        series = {name: replace(curve.series(), own=True) for name, curve in curves.items()}
        run = Observation(trial, "passed", series=series, **common)
        return Result(run, {name: curve.points() for name, curve in curves.items()})

    def run_next(self):
        """False if there was nothing to do."""
        with self.db.transaction() as session:
            queued = session.exec(select(TrialRow).where(TrialRow.state == "queued")).all()
            runs = [trial for trial in queued if trial.kind == "run"]
            for trial in runs:
                packed = results.pack(self._result(results.request_of(trial)))
                trial.observation_id = results.save(
                    session, packed, session.get(BisectionRow, trial.bisection_id).reuse_key
                )
                trial.state = "done"
        for bisection in dict.fromkeys(trial.bisection_id for trial in runs):
            advance.advance(self.db, bisection)
        if queued and not runs and (job := leases.claim(self.db, self.node)):
            latest = max(self.faults, key=Version, default="1.0")
            known = {
                "setup": {"setup": Setup("3.11")},
                "latest": {"recipe": Recipe("3.11", (f"toy=={latest}",)), "ref": latest},
            }.get(job.request.kind, {"problem": "it is made up"})
            leases.record(self.db, job.lease, Result(Answer(job.request, **known)), self.node)
        return bool(queued)

"""Two locks in memory: the real stages, on made-up pins."""

from dataclasses import replace

import pytest

from bisector.spec import Spec
from bisector.trial import Series
from tests.rig.culprits import LockHistory, Regression
from tests.rig.simulated_store import bisect


class Renaming(LockHistory):
    """The pin `package` gives the loss a name that says nothing of it, and another pin draws other random numbers."""

    def __init__(self, worse_by, seed):
        super().__init__(Regression(seed_share=1, new_stream=True), seed)
        self.worse_by = worse_by

    def run(self, trial):
        run = super().run(trial)
        value = run.series["loss"].tail + self.worse_by * self.has_new_stream(run.recipe)
        name = "objective" if self.is_bad(run.recipe) else "loss"
        return replace(run, series={name: Series(value, digest=value.hex(), source="printed")})


def verdict_of(history):
    return bisect(Spec.model_validate(history.question | {"gate": True}), history.releases, history, 1).verdict


@pytest.mark.parametrize("seed", range(2))
def test_a_renamed_metric_beside_other_random_numbers_is_not_missing(seed):
    verdict = verdict_of(Renaming(0, seed))
    assert (verdict.outcome, verdict.both_ends) == ("no_difference", "good"), verdict.message


def test_a_rename_does_not_take_the_blame_from_the_pin_that_makes_the_metric_worse():
    history = Renaming(20, 0)
    verdict = verdict_of(history)
    assert (verdict.outcome, verdict.package) == ("found", history._reseeds), verdict.message

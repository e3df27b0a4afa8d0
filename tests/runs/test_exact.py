"""Which runs speak for a release."""

from dataclasses import replace

import pytest

from bisector.runs.exact import runs_by_candidate
from bisector.trial import Loan, Observation, Overlay, Recipe, Trial

OWN = Recipe("3.11", ("lib==1.0", "torch==1.0"))
BORROWED = Recipe("3.11", ("lib==1.0", "torch==2.0"), loans=(Loan("torch", "1.0", "2.0"),))
EXACT = Observation(Trial("1.0"), "passed", recipe=OWN)


def asked(**changes):
    return replace(EXACT, trial=replace(EXACT.trial, **changes))


@pytest.mark.parametrize(
    ("run", "kind"),
    [
        (EXACT, "exact"),
        (replace(EXACT, status="unbuildable", recipe=None), "exact"),
        (replace(EXACT, status="short", followed="old"), "stopped_early"),
        (replace(EXACT, recipe=BORROWED), "borrowed"),
        (replace(EXACT, status="short", followed="old", recipe=BORROWED), "borrowed"),
        (replace(EXACT, status="declined"), "declined"),
        (asked(recipe=OWN, overlay=Overlay(OWN, "lib", (), reverts=False)), None),
        (asked(recipe=OWN.with_pin("torch", "3.0")), None),
        (asked(trace=True), None),
    ],
)
def test_each_run_is_of_one_kind_or_belongs_to_no_release(run, kind):
    found = vars(runs_by_candidate([run])["1.0"])
    assert {name: runs for name, runs in found.items() if runs} == ({kind: [run]} if kind else {})


def test_a_borrowed_run_is_exact_for_the_very_environment_that_it_ran_in():
    run = replace(EXACT, recipe=BORROWED)
    assert runs_by_candidate([run], {"torch 2.0": Trial("1.0", recipe=BORROWED)})["torch 2.0"].exact == [run]

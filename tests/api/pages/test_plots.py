"""The measure that a finding's chart marks, for each that a curve has."""

import re

import pytest

from api.pages.plots import plot
from bisector.judges.measures import FinalLevel, shape_measures
from bisector.metrics.curves import Curve
from bisector.report.evidence import evidence
from bisector.trial import Observation, Trial
from bisector.verdict import Finding, Symptom

STEPS = range(41)


def run(release, values, seed=0):
    curve = Curve("printed")
    for value in values:
        curve.add(value)
    return Observation(Trial(release, seed), "passed", series={"loss": curve.series()})


GOOD = [run("1", [1 + 10 / (1 + step) for step in STEPS])]
# It spikes at the middle, and stops at three quarters.
BAD = [run("2", [2 + 9 / (1 + step) + 5 * (step == 20) for step in STEPS[:31]])]
LEVEL = FinalLevel(metric="loss", better="lower")
MEASURES = {type(measure).__name__: measure for measure in (LEVEL, *shape_measures(LEVEL, GOOD, BAD))}


def shown(symptom, good=GOOD, bad=BAD):
    return evidence(Finding("", "worse", "found", "1", "2", ("2",), "", about=symptom), ("1", "2"), (good, bad))


@pytest.mark.parametrize("name", MEASURES)
def test_each_measure_is_marked_where_it_is_taken(name):
    spans = {
        "FinalLevel": (56.2, 75),
        "LastStep": (75, 75),
        "StepsToLevel": (0, 100),
        "Excursion": (50, 50),
        "Roughness": (37.5, 75),
        "Area": (0, 75),
    }
    drawn = plot(shown(MEASURES[name].symptom))
    across = [float(x) for x in re.findall(r"[ML]([\d.]+)", drawn.lines[-1].path)]
    assert drawn.lines[-1].kind != "curve" and drawn.caption and (min(across), max(across)) == spans[name]


def test_the_one_seed_that_explodes_is_named_and_drawn():
    good, bad = ([run(release, [3, 2, 1 + seed / 100], seed) for seed in range(20)] for release in "12")
    bad[13] = run("2", [3, 50, 1e6], 13)
    found = shown(Symptom("divergence", "loss"), good, bad)
    assert [row.name for row in found.seeds if any(cell.is_bad for cell in row.cells)] == ["13"]
    drawn = plot(found)
    assert drawn.y_ticks[-1][1] == "1e+06" and "At most 8 runs" in drawn.caption and "Log scale" in drawn.caption

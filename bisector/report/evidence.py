"""What the runs on the two sides of a finding showed of its symptom."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.judges.divergence import divergence_judge
from bisector.judges.judge import Rank
from bisector.judges.level import LevelJudge
from bisector.judges.measures import Cost, FinalLevel
from bisector.metrics.names import better_of
from bisector.report.output_diff import output_diff
from bisector.report.words.symptoms import brief, value_words
from bisector.runs.exact import Runs
from bisector.trial import Observation
from bisector.verdict import Finding, Symptom


@dataclass(frozen=True)
class Cell:
    text: str
    is_bad: bool = False


_ENDS = Cell("runs to the end")


@dataclass(frozen=True)
class Row:
    """A seed or a test, and what it gave on each side. None where it was not run."""

    name: str
    cells: tuple[Cell | None, ...]


@dataclass(frozen=True)
class Evidence:
    """`sides` name the older and the newer side. `metric` is the symptom's series, if the runs have it."""

    sides: tuple[str, str]
    runs: tuple[Runs, Runs]
    symptom: Symptom
    metric: str | None = None
    seeds: Sequence[Row] = ()
    tests: Sequence[Row] = ()
    tests_alike: int = 0
    output_diff: str = ""


def evidence(finding: Finding, sides: tuple[str, str], exact_runs: Sequence[Runs]) -> Evidence:
    old, new = ([run for run in runs if run.status in ("passed", "failed")] for runs in exact_runs)
    symptom = finding.about or Symptom("failure")
    found, metric = Evidence(sides, (old, new), symptom), symptom.series
    if metric and any(metric in run.series for run in (*old, *new)):
        healthy = -math.inf, math.inf
        if symptom.kind == "divergence":
            healthy = _healthy(metric, *((new, old) if finding.effect == "better" else (old, new))) or healthy
        digits = 12 if symptom.kind == "exact_values" else 6
        cells = [[_final(run, metric, healthy, digits) for run in runs] for runs in (old, new)]
        return replace(found, metric=metric, seeds=_by_seed(found.runs, cells))
    cells = [[ending(run, symptom) for run in runs] for runs in (old, new)]
    found = replace(found, seeds=_by_seed(found.runs, cells))
    pair = next(((a, b) for a in old for b in new if a.trial.seed == b.trial.seed), None)
    if symptom.kind in ("time", "memory") or pair is None:
        return found
    if tests := _tests(*_showing_the_test(symptom.test or "", old, new, pair)):
        differing = [row for row in tests if row.cells[0] != row.cells[1]]
        return replace(found, seeds=(), tests=differing, tests_alike=len(tests) - len(differing))
    difference = output_diff(list(zip(sides, pair, strict=True)))
    says_nothing = all(cell == _ENDS for side in cells for cell in side)
    return replace(found, output_diff=difference, seeds=() if says_nothing else found.seeds)


def _healthy(metric: str, good: Runs, bad: Runs) -> tuple[float, float] | None:
    """By the rule that the search counts diverging runs by."""
    levels = (run.series[metric].tail for run in (*good, *bad) if metric in run.series)
    final = FinalLevel(metric=metric, better=better_of(metric, levels))
    level = LevelJudge(name="metric", symptom=final.symptom, rank=Rank.QUALITY, measure=final, min_effect=0)
    good, bad = level.usable_runs(good), level.usable_runs(bad)
    judge = divergence_judge(level, good, bad, [bad], outliers=True) if good and bad else None
    return judge.healthy if judge else None


def _final(run: Observation, metric: str, healthy: tuple[float, float], digits: int) -> Cell:
    if run.status == "failed" and run.failure:
        return Cell(brief(run.failure), True)
    if metric not in run.series:
        return Cell("not reported", True)
    value = run.series[metric].tail
    if math.isfinite(value) and healthy[0] <= value <= healthy[1]:
        return Cell(f"{value:.{digits}g}")
    return Cell(f"{value:.4g}, diverged", True)


def ending(run: Observation, symptom: Symptom) -> Cell:
    """What a run did of a symptom that is not a series."""
    if run.output and (match := run.output.bad_match or run.output.good_match):
        return Cell(match, run.output.bad_match is not None)
    if run.status == "failed" and run.failure:
        return Cell(brief(run.failure), True)
    if symptom.kind in ("time", "memory"):
        cost = Cost(kind=symptom.kind)
        return Cell(value_words(cost, cost.value(run) or 0))
    return _ENDS


def _by_seed(runs: Sequence[Runs], cells: Sequence[Sequence[Cell]]) -> list[Row]:
    sides = [
        {(run.trial.seed, run.trial.repetition): cell for run, cell in zip(its_runs, its_cells, strict=True)}
        for its_runs, its_cells in zip(runs, cells, strict=True)
    ]
    return [
        Row(
            f"{seed}, run {repetition + 1}" if repetition else str(seed),
            tuple(s.get((seed, repetition)) for s in sides),
        )
        for seed, repetition in sorted({key for side in sides for key in side})
    ]


def _showing_the_test(name: str, old: Runs, new: Runs, pair: Runs) -> Runs:
    """A flaky test does not fail at every seed."""
    return next(([a, b] for a in old for b in new if a.tests.get(name) != b.tests.get(name)), pair)


def _tests(old: Observation, new: Observation) -> list[Row]:
    def cell(run: Observation, name: str) -> Cell | None:
        if name not in run.tests:
            return None
        failure = run.tests[name]
        return Cell(brief(failure), True) if failure else Cell("passes")

    return [Row(name, (cell(old, name), cell(new, name))) for name in {**old.tests, **new.tests}]

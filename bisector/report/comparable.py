"""Stored runs as the judges saw them, so that a report shows no difference that they did not count."""

from bisector.report.schemas import Bisection
from bisector.runs.exact import Runs, mixtures_of_locks, runs_by_candidate
from bisector.runs.normaliser import Normaliser
from bisector.spec import BAD_LOCK, GOOD_LOCK


def normaliser_of(head: Bisection, runs: Runs) -> Normaliser:
    by_release = runs_by_candidate(runs)
    good, bad = (GOOD_LOCK, BAD_LOCK) if head.is_between_locks else (head.good, head.bad)
    order = sorted(by_release, key=lambda release: (release == bad, release != good))
    groups = [sorted(by_release[one].exact, key=lambda run: run.trial.seed) for one in order]
    return Normaliser(head.metric, groups, mixtures=mixtures_of_locks(runs) if head.is_between_locks else ())

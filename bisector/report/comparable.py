"""Stored runs as the judges saw them, so that a report shows no difference that they did not count."""

from bisector.report.schemas import Bisection
from bisector.runs.exact import RunsByCandidate
from bisector.runs.normaliser import Normaliser
from bisector.spec import BAD_LOCK, GOOD_LOCK


def normaliser_of(head: Bisection, by_release: RunsByCandidate) -> Normaliser:
    good, bad = (GOOD_LOCK, BAD_LOCK) if head.is_between_locks else (head.good, head.bad)
    order = sorted(by_release, key=lambda release: (release == bad, release != good))
    return Normaliser(head.metric, [sorted(by_release[one].exact, key=lambda run: run.trial.seed) for one in order])

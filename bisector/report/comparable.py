"""Stored runs as the judges saw them, so that a report shows no difference that they did not count."""

from collections.abc import Mapping

from bisector.judges.evidence import Runs
from bisector.judges.yardstick import Yardstick
from bisector.report.schemas import Bisection
from bisector.spec import BAD_LOCK, GOOD_LOCK


def yardstick_of(head: Bisection, by_release: Mapping[str, Runs]) -> Yardstick:
    good, bad = (GOOD_LOCK, BAD_LOCK) if head.is_between_locks else (head.good, head.bad)
    order = sorted(by_release, key=lambda release: (release == bad, release != good))
    return Yardstick(head.metric, [sorted(by_release[one], key=lambda run: run.trial.seed) for one in order])

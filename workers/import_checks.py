"""Whether a new environment's imports are checked before its first trial, or by that trial.

The check imports torch once more, which can take as long as the repro. A run that loads every module of the check has
passed it. After any other run the check is made after all, and the trial runs again if that calls for repairs.
"""

from collections import deque

from bisector.job import Job, Result
from bisector.trial import Observation

# Beside a longer run the check costs little, and running again would cost much.
_SHORT_RUN_SECONDS = 30
_MOST_BISECTIONS = 200


class ImportChecks:
    def __init__(self) -> None:
        # (bisection, whether its run made the check needless), newest first.
        self._runs: deque[tuple[str, bool]] = deque(maxlen=_MOST_BISECTIONS)

    def may_wait(self, job: Job, *, before_any_run: bool = False) -> bool:
        """If the bisection's last run here made it needless."""
        own = (needless for one, needless in tuple(self._runs) if one == job.lease.bisection_id)
        return next(own, before_any_run)

    def learn(self, job: Job, result: Result) -> None:
        run = result.summary
        if isinstance(run, Observation) and run.recipe and run.sandbox:
            # The check also leaves bytecode, without which a run that is timed would be slower than the next.
            is_timed = job.spec.measures_cost or run.reads_the_clock
            is_cheap = run.seconds < _SHORT_RUN_SECONDS and not is_timed
            self._runs.appendleft((job.lease.bisection_id, result.imported_all and is_cheap and not run.recipe.repairs))

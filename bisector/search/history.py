"""Observations, sorted by release, and the trials that would add to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bisector.judges.comparison import End
from bisector.spec import Spec
from bisector.trial import Guide, Observation, Purpose, Side, Trial


def nth_run(spec: Spec, number: int) -> tuple[int, int]:
    """(seed, repetition). Every release goes through the same seeds in the same order, which pairs them."""
    return (number, 0) if spec.varies_seed else (0, number)


def as_judged(spec: Spec, run: Observation) -> Observation:
    crashed_at_exit = run.failure and run.status == "passed"
    return replace(run, status="failed") if crashed_at_exit and spec.judge == "crash" else run


class History:
    def __init__(self, spec: Spec, observations: Iterable[Observation], running: Sequence[Trial] = ()) -> None:
        self.spec = spec
        self.running = running
        self.observations = [as_judged(spec, run) for run in observations if run.trial.purpose != "explain"]
        self.full: defaultdict[str, list[Observation]] = defaultdict(list)
        self.followed: dict[str, Side] = {}
        varies_seed = spec.varies_seed
        # Sorted, so that the order in which results arrived cannot change the verdict.
        for run in sorted(self.observations, key=lambda run: (run.trial.seed, run.trial.repetition)):
            if run.followed:
                self.followed[run.trial.release] = run.followed
            elif not (run.trial.repetition if varies_seed else run.trial.seed):
                self.full[run.trial.release].append(run)
        self.runs_left = spec.max_runs - sum(run.spent_a_run for run in self.observations) - len(running)

    def end(self, release: str) -> End:
        return End(release, self.full[release])

    def started(self, release: str) -> int:
        return len(self.full[release]) + sum(trial.release == release for trial in self.running)

    def trials(self, releases: Iterable[str], purpose: Purpose, guide: Guide | None = None) -> list[Trial]:
        """The next trial of each release; a release named twice gets two."""
        trials: list[Trial] = []
        for release in releases:
            earlier = (*(run.trial for run in self.full[release]), *self.running, *trials)
            taken = {trial.seed + trial.repetition for trial in earlier if trial.release == release}
            number = min(set(range(len(taken) + 1)) - taken)
            trials.append(Trial(release, *nth_run(self.spec, number), purpose, guide=guide))
        return trials

    def spread(self, releases: Sequence[str], count: int) -> list[str]:
        """Share `count` runs between releases, each to the one that has had the fewest."""
        chosen: list[str] = []
        for _ in range(count):
            chosen.append(min(releases, key=lambda release: self.started(release) + chosen.count(release)))
        return chosen

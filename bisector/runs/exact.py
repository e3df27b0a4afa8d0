"""Which runs speak for a candidate: a release, a commit or a lock.

A run is exact if it ran the candidate's own code, in its own environment, and was not stopped early. It is approximate
if it was stopped once its curve had started like a known one, or ran with another release's build of a dependency.

The rule: an approximate run may only steer, that is, choose what to run next. Verdicts, charts and watches take
`exact` from here. Runs of patched, mixed or traced code belong to no release, and are left out.

Where the question is a prefix of the training, its runs are exact for that question, and for no other.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bisector.trial import Observation, Prefix, Trial

Runs = Sequence[Observation]


@dataclass
class CandidateRuns:
    exact: list[Observation] = field(default_factory=list)
    # Approximate. A run that is both counts as borrowed.
    stopped_early: list[Observation] = field(default_factory=list)
    borrowed: list[Observation] = field(default_factory=list)
    # Not run, since the download was larger than the trial allowed.
    declined: list[Observation] = field(default_factory=list)

    def add(self, run: Observation, *, has_own_builds: bool) -> None:
        if run.status == "declined":
            self.declined.append(run)
        elif not has_own_builds:
            self.borrowed.append(run)
        elif run.followed:
            self.stopped_early.append(run)
        else:
            self.exact.append(run)


# Empty for a candidate that has not run.
RunsByCandidate = defaultdict[str, CandidateRuns]


def prefix_of(run: Observation) -> Prefix | None:
    """What it turned out to be a run of. None is the whole training, as when that ended within the duration."""
    asked, steps = run.trial.prefix, run.steps
    if asked is None or asked.counter or run.status != "passed":
        return asked
    if steps and steps.stopped:
        return Prefix(steps.count, counter=steps.counter)
    return None if asked.seconds else Prefix(asked.steps, counter=steps.counter if steps else None)


def runs_of_prefix(observations: Iterable[Observation], prefix: Prefix | None) -> list[Observation]:
    return [run for run in observations if prefix in (run.trial.prefix, prefix_of(run))]


def runs_by_candidate(
    observations: Iterable[Observation], trials: Mapping[str, Trial] | None = None
) -> RunsByCandidate:
    """`trials` has the trial that runs each candidate, by its id. By default the candidates are the releases."""
    observations = [run for run in observations if not run.trial.is_traced]
    if trials is None:
        trials = {run.trial.release: Trial(run.trial.release) for run in observations}
    ids = {trial.place: candidate for candidate, trial in trials.items()}
    found: RunsByCandidate = defaultdict(CandidateRuns)
    for run in observations:
        if (candidate := ids.get(run.trial.place)) is not None:
            found[candidate].add(run, has_own_builds=not run.loans)
        # A run that was asked for by release also counts for a candidate that is the very recipe that it ran in.
        elif (candidate := ids.get((run.recipe, run.trial.overlay))) is not None:
            found[candidate].add(run, has_own_builds=True)
    return found


def mixtures_of_locks(observations: Iterable[Observation]) -> list[Observation]:
    """The whole runs of environments between two locks: some pins of each, or a pin at a release in between."""
    return [
        run
        for run in observations
        if run.trial.purpose == "explain"
        and run.status == "passed"
        and not (run.trial.overlay or run.trial.is_traced or run.followed)
    ]

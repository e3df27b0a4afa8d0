"""Observations, sorted by candidate, and the trials that would add to them."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from bisector.candidates.ranges import Range
from bisector.judges.comparison import End
from bisector.spec import Spec
from bisector.trial import Behaviour, Guide, Observation, Purpose, Trial


def nth_run(spec: Spec, number: int) -> tuple[int, int]:
    """(seed, repetition). Every candidate goes through the same seeds in the same order, which pairs them."""
    return (number, 0) if spec.varies_seed else (0, number)


def _number(trial: Trial) -> int:
    return trial.seed + trial.repetition


def as_judged(spec: Spec, run: Observation) -> Observation:
    crashed_at_exit = run.failure and run.status == "passed"
    return replace(run, status="failed") if crashed_at_exit and spec.judge == "crash" else run


class History:
    """What is known of the candidates of one range. Runs of anything else are left out."""

    def __init__(
        self, spec: Spec, searched: Range, observations: Iterable[Observation], running: Sequence[Trial] = ()
    ) -> None:
        self.spec, self.range = spec, searched
        self._trials = {candidate.id: candidate.trial for candidate in searched.candidates}
        self._ids = {trial.place: candidate for candidate, trial in self._trials.items()}
        self.running = [(self._ids[trial.place], trial) for trial in running if trial.place in self._ids]
        self.observations: list[Observation] = []
        self.full: defaultdict[str, list[Observation]] = defaultdict(list)
        self.followed: dict[str, Behaviour] = {}
        self.borrowed: dict[str, list[Observation]] = {}
        self.declined: set[str] = set()
        # Sorted, so that the order in which results arrived cannot change the verdict.
        for run in sorted(observations, key=lambda run: (run.trial.seed, run.trial.repetition)):
            # A release's own run also counts for a candidate that asks for the very recipe that it ran in.
            candidate = self._ids.get(run.trial.place) or self._ids.get((run.recipe, run.trial.overlay))
            if candidate is None or run.trial.trace:
                continue
            self.observations.append(run := as_judged(spec, run))
            counts = run.followed or not (run.trial.repetition if spec.varies_seed else run.trial.seed)
            if run.status == "declined":
                self.declined.add(candidate)
            elif counts and run.loans and run.trial.place in self._ids:
                self.borrowed.setdefault(candidate, []).append(run)
            elif run.followed:
                self.followed[candidate] = run.followed
            elif counts:
                self.full[candidate].append(run)

    @property
    def only_borrowed(self) -> dict[str, list[Observation]]:
        """The runs of the candidates that have none in their own environment, oldest candidate first."""
        lacking = (one for one in self.range.ids if not self.full.get(one) and one not in self.followed)
        return {one: self.borrowed[one] for one in lacking if one in self.borrowed}

    def with_borrowed(self) -> "History":
        """As if the borrowed runs were the candidates' own, except at a seed that did run in the own environment."""
        merged = copy.copy(self)
        merged.full = defaultdict(list, {candidate: list(runs) for candidate, runs in self.full.items()})
        merged.followed, merged.borrowed = dict(self.followed), {}
        for candidate, runs in self.borrowed.items():
            for run in runs:
                if run.followed:
                    merged.followed.setdefault(candidate, run.followed)
                elif all(_number(run.trial) != _number(other.trial) for other in merged.full[candidate]):
                    merged.full[candidate].append(run)
        return merged

    @property
    def runs_left(self) -> int:
        return self.spec.max_runs - sum(run.spent_a_run for run in self.observations) - len(self.running)

    @property
    def side_by_side(self) -> int:
        """How many trials at once the node has room for, by its runs of this repro so far."""
        rooms = [run.side_by_side for runs in self.full.values() for run in runs if not run.reused and run.sandbox]
        return min(rooms) if len(rooms) > 1 else 1

    @property
    def busy(self) -> list[str]:
        """A candidate for each trial that is running."""
        return [candidate for candidate, _ in self.running]

    def end(self, candidate: str) -> End:
        return End(candidate, self.range.name(candidate), self.full.get(candidate, []))

    def started(self, candidate: str) -> int:
        return len(self.full.get(candidate, ())) + self.busy.count(candidate)

    def trial(self, candidate: str, number: int, purpose: Purpose, guide: Guide | None = None) -> Trial:
        trial, (seed, repetition) = self._trials[candidate], nth_run(self.spec, number)
        # A range that is searched to explain a verdict keeps that purpose, and with it its own budget.
        purpose = purpose if trial.purpose == "search" else trial.purpose
        return replace(trial, seed=seed, repetition=repetition, purpose=purpose, guide=guide)

    def trials(
        self, candidates: Iterable[str], purpose: Purpose, guide: Guide | None = None, may_borrow: Collection[str] = ()
    ) -> list[Trial]:
        """The next trial of each candidate; one that is named twice gets two."""
        planned: list[tuple[str, Trial]] = []
        for candidate in candidates:
            lent = self.borrowed.get(candidate, ()) if candidate in may_borrow else ()
            earlier = [run.trial for run in (*self.full.get(candidate, ()), *lent) if not run.followed]
            earlier += [trial for other, trial in (*self.running, *planned) if other == candidate]
            taken = set(map(_number, earlier))
            trial = self.trial(candidate, min(set(range(len(taken) + 1)) - taken), purpose, guide)
            planned.append((candidate, replace(trial, may_borrow=candidate in may_borrow)))
        return [trial for _, trial in planned]

    def spread(self, candidates: Sequence[str], count: int) -> list[str]:
        """Share `count` runs between candidates, each to the one that has had the fewest."""
        chosen: list[str] = []
        for _ in range(count):
            chosen.append(min(candidates, key=lambda candidate: self.started(candidate) + chosen.count(candidate)))
        return chosen

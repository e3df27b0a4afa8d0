"""The runs of each candidate of a range, made comparable, and the trials that would add to them."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges.comparison import End, MoreRuns
from bisector.judges.judge import Judge
from bisector.runs.exact import mixtures_of_locks, runs_by_candidate
from bisector.runs.normaliser import Normaliser
from bisector.search.ranges import Range
from bisector.spec import Spec
from bisector.trial import Behaviour, Guide, Observation, Purpose, Trial


@dataclass(frozen=True)
class Room:
    """How many trials may start now."""

    # Free slots, which may go to a wider search.
    slots: int
    # With idle cores too. Those get only runs that are needed whatever the others give.
    with_idle_cores: int
    # False once the runs are spent and none is pending. What is known then has to do.
    may_run: bool = True
    # The candidates whose environment is on a node.
    built: Collection[str] = ()


def _run_number(trial: Trial) -> int:
    """One of the two is always 0."""
    return trial.seed + trial.repetition


class History:
    """Every candidate goes through the same runs in the same order: seeds 0, 1, 2, or else repetitions of seed 0."""

    def __init__(
        self,
        spec: Spec,
        searched: Range,
        observations: Iterable[Observation],
        running: Sequence[Trial] = (),
        outer: Normaliser | None = None,
    ) -> None:
        """`outer` is the normaliser of the range that this one lies within. Runs of other candidates are ignored."""
        self.spec, self.range = spec, searched
        self._trials = {candidate.id: candidate.trial for candidate in searched.candidates}
        ids = {trial.place: candidate for candidate, trial in self._trials.items()}
        self.running = [(ids[trial.place], trial) for trial in running if trial.place in ids]
        # Sorted, so that the order in which results arrived cannot change the verdict.
        ordered = sorted(observations, key=lambda run: (run.trial.seed, run.trial.repetition))
        found = runs_by_candidate(ordered, self._trials)
        good_to_bad = searched.ids[::-1] if searched.finds_fix else searched.ids
        groups = [found[candidate].exact if candidate in found else () for candidate in good_to_bad]
        self.normaliser = Normaliser(spec.metric, groups, outer, mixtures_of_locks(ordered) if spec.locks else ())
        self._exact = {candidate: list(map(self.normalised, runs.exact)) for candidate, runs in found.items()}
        self._borrowed = {candidate: list(map(self.normalised, runs.borrowed)) for candidate, runs in found.items()}
        self.declined = {candidate for candidate, runs in found.items() if runs.declined}
        # For each candidate that was stopped early, the end whose curve it started like.
        self.stopped_early: dict[str, Behaviour] = {
            candidate: run.followed for candidate, runs in found.items() for run in runs.stopped_early if run.followed
        }
        self.observations = [
            run for runs in found.values() for run in (*runs.exact, *runs.stopped_early, *runs.borrowed, *runs.declined)
        ]
        self._select(spec.varies_seed)

    def _select(self, varies_seed: bool) -> None:
        self.varies_seed = varies_seed
        self.exact: defaultdict[str, list[Observation]] = defaultdict(list)
        self.borrowed: dict[str, list[Observation]] = {}
        for candidate, runs in self._exact.items():
            self.exact[candidate] = [run for run in runs if self._counts(run.trial)]
            if borrowed := [run for run in self._borrowed[candidate] if run.followed or self._counts(run.trial)]:
                self.borrowed[candidate] = borrowed

    def _counts(self, trial: Trial) -> bool:
        return not (trial.repetition if self.varies_seed else trial.seed)

    def normalised(self, run: Observation) -> Observation:
        crashed_at_exit = run.failure and run.status == "passed" and self.spec.judge == "crash"
        return self.normaliser.normalised(replace(run, status="failed") if crashed_at_exit else run)

    def for_judge(self, judge: Judge) -> "History":
        """With repetitions of seed 0 in place of one run a seed, if the judge goes by those."""
        return self._with(self.spec.varies_seed and not judge.at_one_seed)

    def over_seeds(self) -> "History":
        """With one run a seed again, unless the question itself keeps to one seed."""
        return self._with(self.spec.varies_seed)

    def _with(self, varies_seed: bool) -> "History":
        if varies_seed == self.varies_seed:
            return self
        other = copy.copy(self)
        other._select(varies_seed)
        return other

    @property
    def only_borrowed(self) -> dict[str, list[Observation]]:
        """The runs of the candidates that have none in their own environment, oldest candidate first."""
        lacking = (one for one in self.range.ids if not self.exact.get(one) and one not in self.stopped_early)
        return {one: self.borrowed[one] for one in lacking if one in self.borrowed}

    def trusting_borrowed(self) -> "History":
        """For steering only: as if borrowed runs were exact, except at a seed that did run in the own environment."""
        merged = copy.copy(self)
        merged.exact = defaultdict(list, {candidate: list(runs) for candidate, runs in self.exact.items()})
        merged.stopped_early, merged.borrowed = dict(self.stopped_early), {}
        for candidate, runs in self.borrowed.items():
            for run in runs:
                if run.followed:
                    merged.stopped_early.setdefault(candidate, run.followed)
                elif all(_run_number(run.trial) != _run_number(other.trial) for other in merged.exact[candidate]):
                    merged.exact[candidate].append(run)
        return merged

    def end(self, candidate: str) -> End:
        repeats = [run for run in self._exact.get(candidate, ()) if not self._counts(run.trial) and not run.trial.seed]
        return End(candidate, self.exact.get(candidate, []), repeats, self.normaliser.noise_is_known)

    @property
    def runs_left(self) -> int:
        return self.spec.max_runs - sum(run.spent_a_run for run in self.observations) - len(self.running)

    @property
    def side_by_side(self) -> int:
        """How many runs of this repro the node has cores and memory for, by those so far."""
        rooms = [run.side_by_side for runs in self.exact.values() for run in runs if not run.reused and run.sandbox]
        return min(rooms) if len(rooms) > 1 else 1

    def room_to_compare(self, room: Room) -> int:
        """How many runs a comparison may start. Any one may settle it, and the others are then wasted."""
        seconds = [run.seconds for runs in self.exact.values() for run in runs]
        return room.with_idle_cores if sum(seconds) >= tuning.SLOW_RUN_SECONDS * len(seconds) else room.slots

    @property
    def busy(self) -> list[str]:
        """A candidate for each trial that is running."""
        return [candidate for candidate, trial in self.running if self._counts(trial)]

    def started(self, candidate: str) -> int:
        return len(self.exact.get(candidate, ())) + self.busy.count(candidate)

    def has_run(self, candidate: str) -> bool:
        """Or is running. An approximate run counts too."""
        return bool(self.started(candidate)) or candidate in self.borrowed or candidate in self.stopped_early

    def nth_run(self, trial: Trial, number: int) -> Trial:
        return (
            replace(trial, seed=number, repetition=0) if self.varies_seed else replace(trial, seed=0, repetition=number)
        )

    def trial(self, candidate: str, number: int, purpose: Purpose, guide: Guide | None = None) -> Trial:
        trial = self.nth_run(self._trials[candidate], number)
        # A range that is searched to explain a verdict keeps that purpose, and with it its own budget.
        return replace(trial, purpose=purpose if trial.purpose == "search" else trial.purpose, guide=guide)

    def next_trials(
        self, candidates: Iterable[str], purpose: Purpose, guide: Guide | None = None, may_borrow: Collection[str] = ()
    ) -> list[Trial]:
        """The next trial of each candidate; one that is named twice gets two."""
        planned: list[tuple[str, Trial]] = []
        for candidate in candidates:
            borrowed = self.borrowed.get(candidate, ()) if candidate in may_borrow else ()
            earlier = [run.trial for run in (*self.exact.get(candidate, ()), *borrowed) if not run.followed]
            earlier += [trial for other, trial in (*self.running, *planned) if other == candidate]
            taken = set(map(_run_number, filter(self._counts, earlier)))
            trial = self.trial(candidate, min(set(range(len(taken) + 1)) - taken), purpose, guide)
            planned.append((candidate, replace(trial, may_borrow=candidate in may_borrow)))
        return [trial for _, trial in planned]

    def trials_for(self, need: MoreRuns, count: int, purpose: Purpose) -> list[Trial]:
        """Up to `count` of those that a comparison asks for, and that are not running."""
        if not need.only:
            return self.next_trials(self.spread(need.ends, count), purpose)
        first, running = self.trial(need.ends[0], 0, purpose), [trial for _, trial in self.running]
        wanted = (replace(first, seed=seed, repetition=repetition) for seed, repetition in need.only)
        return [trial for trial in wanted if trial not in running][:count]

    def spread(self, candidates: Sequence[str], count: int) -> list[str]:
        """Share `count` runs between candidates, each to the one that has had the fewest."""
        chosen: list[str] = []
        for _ in range(count):
            chosen.append(min(candidates, key=lambda candidate: self.started(candidate) + chosen.count(candidate)))
        return chosen

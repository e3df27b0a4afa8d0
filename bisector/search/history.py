"""Observations, sorted by candidate, and the trials that would add to them."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from bisector.candidates.ranges import Range
from bisector.judges.comparison import End, More
from bisector.judges.judge import Judge
from bisector.judges.yardstick import Yardstick
from bisector.spec import Spec
from bisector.trial import Behaviour, Guide, Observation, Purpose, Trial


def _number(trial: Trial) -> int:
    return trial.seed + trial.repetition


class History:
    """What is known of the candidates of one range. Runs of anything else are left out.

    `full` holds one run of each seed or, where `varies_seed` is false, the repetitions of seed 0. Its runs were made
    comparable by `yardstick`. A range inside another is given that one's as `outer`.
    """

    def __init__(
        self,
        spec: Spec,
        searched: Range,
        observations: Iterable[Observation],
        running: Sequence[Trial] = (),
        outer: Yardstick | None = None,
    ) -> None:
        self.spec, self.range = spec, searched
        self._trials = {candidate.id: candidate.trial for candidate in searched.candidates}
        self._ids = {trial.place: candidate for candidate, trial in self._trials.items()}
        self.running = [(self._ids[trial.place], trial) for trial in running if trial.place in self._ids]
        found: list[tuple[str, Observation]] = []
        # Sorted, so that the order in which results arrived cannot change the verdict.
        for run in sorted(observations, key=lambda run: (run.trial.seed, run.trial.repetition)):
            # A release's own run also counts for a candidate that asks for the very recipe that it ran in.
            candidate = self._ids.get(run.trial.place) or self._ids.get((run.recipe, run.trial.overlay))
            if candidate is not None and not run.trial.trace:
                found.append((candidate, run))
        self.yardstick = Yardstick(spec.metric, self._from_good_to_bad(found), outer)
        self._runs = [(candidate, self.as_judged(run)) for candidate, run in found]
        self.observations = [run for _, run in self._runs]
        self._sort(spec.varies_seed)

    def _from_good_to_bad(self, found: Sequence[tuple[str, Observation]]) -> list[list[Observation]]:
        groups: defaultdict[str, list[Observation]] = defaultdict(list)
        for candidate, run in found:
            if not self._is_borrowed(run):
                groups[candidate].append(run)
        ids = self.range.ids[::-1] if self.range.finds_fix else self.range.ids
        return [groups[candidate] for candidate in ids if candidate in groups or candidate == self.range.bad]

    def _is_borrowed(self, run: Observation) -> bool:
        return bool(run.loans) and run.trial.place in self._ids

    def _counts(self, trial: Trial) -> bool:
        return not (trial.repetition if self.varies_seed else trial.seed)

    def _sort(self, varies_seed: bool) -> None:
        self.varies_seed = varies_seed
        self.full: defaultdict[str, list[Observation]] = defaultdict(list)
        self._repeats: defaultdict[str, list[Observation]] = defaultdict(list)
        self.followed: dict[str, Behaviour] = {}
        self.borrowed: dict[str, list[Observation]] = {}
        self.declined: set[str] = set()
        for candidate, run in self._runs:
            counts = run.followed or self._counts(run.trial)
            if run.status == "declined":
                self.declined.add(candidate)
            elif self._is_borrowed(run):
                if counts:
                    self.borrowed.setdefault(candidate, []).append(run)
            elif run.followed:
                self.followed[candidate] = run.followed
            elif counts:
                self.full[candidate].append(run)
            elif not run.trial.seed:
                self._repeats[candidate].append(run)

    def as_judged(self, run: Observation) -> Observation:
        crashed_at_exit = run.failure and run.status == "passed" and self.spec.judge == "crash"
        return self.yardstick.comparable(replace(run, status="failed") if crashed_at_exit else run)

    def for_judge(self, judge: Judge | None) -> "History":
        """With the runs that a judge goes by in `full`; or with those that the question does."""
        varies_seed = self.spec.varies_seed and not (judge and judge.at_one_seed)
        if varies_seed == self.varies_seed:
            return self
        other = copy.copy(self)
        other._sort(varies_seed)
        return other

    def nth_run(self, number: int) -> tuple[int, int]:
        """(seed, repetition). Every candidate goes through the same seeds in the same order, which pairs them."""
        return (number, 0) if self.varies_seed else (0, number)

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
        return [candidate for candidate, trial in self.running if self._counts(trial)]

    def end(self, candidate: str) -> End:
        runs, repeats = self.full.get(candidate, []), self._repeats.get(candidate, [])
        return End(candidate, self.range.name(candidate), runs, repeats, self.yardstick.is_measured)

    def started(self, candidate: str) -> int:
        return len(self.full.get(candidate, ())) + self.busy.count(candidate)

    def trial(self, candidate: str, number: int, purpose: Purpose, guide: Guide | None = None) -> Trial:
        trial, (seed, repetition) = self._trials[candidate], self.nth_run(number)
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
            taken = set(map(_number, filter(self._counts, earlier)))
            trial = self.trial(candidate, min(set(range(len(taken) + 1)) - taken), purpose, guide)
            planned.append((candidate, replace(trial, may_borrow=candidate in may_borrow)))
        return [trial for _, trial in planned]

    def trials_for(self, need: More, count: int, purpose: Purpose) -> list[Trial]:
        """Up to `count` of those that a comparison asks for, and that are not running."""
        if not need.exactly:
            return self.trials(self.spread(need.candidates, count), purpose)
        first, running = self.trial(need.candidates[0], 0, purpose), [trial for _, trial in self.running]
        wanted = (replace(first, seed=seed, repetition=repetition) for seed, repetition in need.exactly)
        return [trial for trial in wanted if trial not in running][:count]

    def spread(self, candidates: Sequence[str], count: int) -> list[str]:
        """Share `count` runs between candidates, each to the one that has had the fewest."""
        chosen: list[str] = []
        for _ in range(count):
            chosen.append(min(candidates, key=lambda candidate: self.started(candidate) + chosen.count(candidate)))
        return chosen

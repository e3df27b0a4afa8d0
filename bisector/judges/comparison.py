"""What comparing a good and a bad version gives: a judge if they differ, a need for runs, or a reason to stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from bisector import tuning
from bisector.judges.judge import Judge
from bisector.runs.exact import Runs


@dataclass(frozen=True)
class End:
    """One of the two versions that are compared. `runs` has one run a seed, and `repeats` further ones at seed 0."""

    id: str
    runs: Runs
    repeats: Runs = ()
    # Some version has run twice at one seed, so what varies from run to run is known, and masked in these.
    noise_is_known: bool = False

    @cached_property
    def passed(self) -> Runs:
        return [run for run in self.runs if run.status == "passed"]

    @cached_property
    def at_seed_0(self) -> Runs:
        return [run for run in (*self.runs, *self.repeats) if run.status == "passed" and not run.trial.seed]

    def usable(self, judge: Judge) -> Runs:
        at_seed_0 = [run for run in (*self.runs, *self.repeats) if not run.trial.seed]
        return judge.usable_runs(at_seed_0 if judge.at_one_seed else self.runs)


@dataclass(frozen=True)
class Strictness:
    """How much evidence one symptom needs."""

    # Its part of the allowed chance of a wrong answer.
    error: float
    # Ask for more runs only if those in hand look different.
    is_screening: bool
    # Of a number that is not just screened: the ends are alike once they exclude a shift of so many seed spreads.
    shift_to_exclude: float = 0.0
    # The ends may draw different random numbers at one seed, so that a few runs can differ by chance alone.
    draws_differ: bool = False
    # No search will check the result, since further candidates would only repeat these runs' numbers.
    is_final: bool = False


@dataclass(frozen=True)
class MoreRuns:
    """The ends that need their next seed. With `only`, the one end needs just these runs, as (seed, repetition)."""

    ends: tuple[str, ...]
    only: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Reason:
    """Why there is nothing to search. Each is defined beside the code that finds it, and worded in `report/words`."""


class NoDifference(Reason):
    @property
    def are_both_bad(self) -> bool:
        return False


class BothBad(NoDifference):
    @property
    def are_both_bad(self) -> bool:
        return True


class CannotTell(Reason):
    pass


class BadInput(Reason):
    pass


Comparison = Judge | MoreRuns | Reason


def is_better(found: Comparison | None, good: End, bad: End) -> bool:
    """Whether it is a symptom by which the bad end does better than the good one."""
    return isinstance(found, Judge) and found.effect(good.usable(found), bad.usable(found)) == "better"


def more_runs(*ends: End) -> MoreRuns:
    return MoreRuns(tuple(end.id for end in ends))


def missing_seeds(end: End, seeds: Iterable[int]) -> MoreRuns | None:
    """None if it has run at all of them."""
    missing = tuple((seed, 0) for seed in seeds if all(run.trial.seed != seed for run in end.runs))
    return MoreRuns((end.id,), missing) if missing else None


def missing_repeats(end: End, count: int) -> MoreRuns | None:
    """None if it has run so many times at seed 0."""
    done = {run.trial.repetition for run in (*end.runs, *end.repeats) if not run.trial.seed}
    missing = tuple((0, repetition) for repetition in range(count) if repetition not in done)
    return MoreRuns((end.id,), missing) if missing else None


def is_mostly_unusable(runs: int, usable: int) -> bool:
    return runs >= tuning.UNUSABLE_RUNS + tuning.RUNS_PER_USABLE * usable

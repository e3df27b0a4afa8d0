"""What comparing two ends can give: a judge, a wish for more runs, a reason to stop, or nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from bisector.judges.evidence import Runs
from bisector.judges.judge import Judge
from bisector.verdict import Verdict

FEWEST_SEEDS = 3


@dataclass(frozen=True)
class End:
    """`runs` has one run a seed, and `repeats` the further ones at seed 0.

    `is_measured` means that repeats, of this or another candidate, have shown what varies by itself.
    """

    id: str
    name: str
    runs: Runs
    repeats: Runs = ()
    is_measured: bool = False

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
class More:
    """The ends that need another run. With `exactly`, the one end needs these runs, as (seed, repetition)."""

    candidates: tuple[str, ...]
    exactly: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Scrutiny:
    """How hard one thing is looked at.

    `error` is its part of the allowed error. The ends are alike once they exclude a shift of `excluded` times the
    spread between seeds. Without that it is a screening: runs are asked for only if those in hand look suspicious.
    `by_chance` means that the ends may draw other random numbers, so that a few runs can differ by chance alone.
    `is_last_word` means that no search will bring fresh evidence, since it would only repeat these runs' numbers.
    """

    error: float
    excluded: float | None = None
    by_chance: bool = False
    is_last_word: bool = False

    @property
    def screens(self) -> bool:
        return self.excluded is None

    @property
    def most_seeds(self) -> int:
        return 15 if self.screens else 29


Comparison = Judge | More | Verdict


def more(*ends: End) -> More:
    return More(tuple(end.id for end in ends))


def at_seeds(end: End, seeds: Iterable[int]) -> More | None:
    """None if it has run at all of them."""
    missing = tuple((seed, 0) for seed in seeds if all(run.trial.seed != seed for run in end.runs))
    return More((end.id,), missing) if missing else None


def repeats(end: End, count: int) -> More | None:
    """None if it has run so many times at seed 0."""
    done = {run.trial.repetition for run in (*end.runs, *end.repeats) if not run.trial.seed}
    missing = tuple((0, repetition) for repetition in range(count) if repetition not in done)
    return More((end.id,), missing) if missing else None


def same(message: str) -> Verdict:
    return Verdict("no_difference", message, ends="same")


def cannot_tell(reason: str) -> Verdict:
    return Verdict("inconclusive", f"I cannot tell, because {reason}".strip())

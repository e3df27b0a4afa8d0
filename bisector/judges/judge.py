"""What the search, the oracle and the reports may ask of any judge."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

from bisector.judges.evidence import Evidence, Runs
from bisector.trial import Observation
from bisector.verdict import Effect


class Rank(IntEnum):
    """Which of several symptoms matters most; the lowest leads."""

    ASKED = 0
    ASKED_SHAPE = 1
    FAILURE = 2
    QUALITY = 3
    QUALITY_SHAPE = 4
    FLAKY_FAILURE = 5
    MISSING_SERIES = 6
    REPEATABILITY = 7
    OUTPUT = 8
    WORDING = 9
    OTHER = 10

    @property
    def gives_no_numbers(self) -> bool:
        """Whether the bad side of such a symptom cannot be compared in a metric."""
        return self in (Rank.FAILURE, Rank.FLAKY_FAILURE, Rank.MISSING_SERIES)


@dataclass(frozen=True, kw_only=True)
class Judge(ABC):
    """Watches one symptom. It is made from a good and a bad end, and asked about an old and a new one."""

    name: str
    symptom: str
    rank: Rank
    metric: str | None = None
    notes: tuple[str, ...] = ()
    good_is_new: bool = False
    # It judges repetitions of seed 0, and not one run of each seed.
    at_one_seed: bool = False
    # A candidate with fewer usable runs is as good as untried.
    runs_to_tell: int = 1

    @abstractmethod
    def usable(self, run: Observation) -> bool:
        """Whether the run says anything about good and bad."""

    @abstractmethod
    def describe(self, runs: Runs) -> str:
        """What these usable runs did, as words that can follow a candidate's name."""

    @abstractmethod
    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        """With the good end as the old one."""

    def weigh(self, old: Runs, new: Runs, groups: Sequence[Runs]) -> Evidence:
        """Weigh groups of usable runs against the usable runs of the ends."""
        return self._weigh(new, old, groups).turned() if self.good_is_new else self._weigh(old, new, groups)

    def turned(self) -> Self:
        """For a hunt for a fix."""
        return replace(self, good_is_new=not self.good_is_new)

    def usable_runs(self, runs: Runs) -> Runs:
        return [run for run in runs if self.usable(run)]

    def effect(self, start: Runs, end: Runs) -> Effect:
        """How the second group of usable runs compares with the first."""
        return "changed"

    def values(self, start: Runs, end: Runs) -> tuple[float, float] | None:
        """Of the two groups, if the symptom is a matter of degree."""
        return None

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        """Whether a run that is on the side of `runs`, and not of `others`, also behaves just as they do."""
        return True

    def may_be_luck(self, start: Runs, end: Runs) -> bool:
        """Whether no seed reaches the symptom, and other random numbers would explain how the two groups differ."""
        return False

    def finer(self, good: Runs, bad: Runs) -> "Judge | None":
        """A judge that tells apart two groups that are both bad to this one, if they are plainly not alike."""
        return None

    def remarks(self, runs: Runs) -> Sequence[str]:
        """What a reader should know of a verdict that rests on these runs."""
        return self.notes

    @property
    def caveat(self) -> str:
        """Words that must stay with the verdict's own sentence."""
        return ""

    @property
    def early_stop_series(self) -> str | None:
        """The curve whose start can tell a run's side, if there is one."""
        return None

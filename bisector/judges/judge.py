"""A judge watches one symptom, and says whether runs are like the good version or the bad one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

from bisector.judges.evidence import Evidence
from bisector.runs.exact import Runs
from bisector.trial import Observation
from bisector.verdict import Effect, Symptom


class Rank(IntEnum):
    """How much a symptom matters. Of several, the lowest leads the verdict."""

    ASKED = 0  # What --metric, --judge or --bad-if names.
    ASKED_SHAPE = 1  # The shape of that metric's curve, rather than its final level.
    FAILURE = 2
    QUALITY = 3  # The final level of a loss, an accuracy or the like.
    QUALITY_SHAPE = 4
    FLAKY_FAILURE = 5
    MISSING_SERIES = 6
    REPEATABILITY = 7
    OUTPUT = 8  # A printed value that has no name.
    WORDING = 9
    OTHER = 10  # A series that is no measure of quality, such as a learning rate.

    @property
    def gives_no_numbers(self) -> bool:
        """Whether a version with such a symptom has no metric to compare."""
        return self in (Rank.FAILURE, Rank.FLAKY_FAILURE, Rank.MISSING_SERIES)


@dataclass(frozen=True, kw_only=True)
class Judge(ABC):
    # What results call it, such as "crash" or "metric".
    name: str
    symptom: Symptom
    rank: Rank
    # True in a search for a fix.
    good_is_new: bool = False
    # It judges repetitions of seed 0, and not one run of each seed.
    at_one_seed: bool = False
    # A candidate with fewer usable runs counts as not run.
    runs_to_judge: int = 1
    # For the report: among how many series its own was chosen, and which releases gave runs in place of the ends.
    chosen_among: int = 0
    stand_ins: tuple[str, ...] = ()
    # For the report: a series that improves between the same two versions.
    beside_better: str | None = None

    @property
    def metric(self) -> str | None:
        return self.symptom.series

    @abstractmethod
    def usable(self, run: Observation) -> bool:
        """Whether the run says anything about the symptom."""

    @abstractmethod
    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        """As `weigh`, where the good version is the older one."""

    def weigh(self, old: Runs, new: Runs, groups: Sequence[Runs]) -> Evidence:
        """How much each group of runs is like the old runs, and like the new ones. All of the runs are usable."""
        return self._weigh(new, old, groups).turned() if self.good_is_new else self._weigh(old, new, groups)

    def turned(self) -> Self:
        """The same judge for a search for a fix."""
        return replace(self, good_is_new=not self.good_is_new)

    def usable_runs(self, runs: Runs) -> Runs:
        return [run for run in runs if self.usable(run)]

    def effect(self, start: Runs, end: Runs) -> Effect:
        """How the second group of usable runs compares with the first."""
        return "changed"

    def values(self, start: Runs, end: Runs) -> tuple[float, float] | None:
        """The typical value of each group, if the symptom is a number."""
        return None

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        """Whether a run that is nearer to `runs` than to `others` also behaves just as they do."""
        return True

    def may_be_random(self, start: Runs, end: Runs) -> bool:
        """Whether no seed moves the result, and other random numbers would explain how the two groups differ."""
        return False

    def with_finer_distinction(self, good: Runs, bad: Runs) -> "Judge | None":
        """A judge that tells apart two groups that are both bad to this one, if they plainly differ."""
        return None

    @property
    def early_stop_series(self) -> str | None:
        """The curve whose start can tell whether a run is good or bad, if there is one."""
        return None

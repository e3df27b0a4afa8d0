"""A boundary: the two candidates of a range between which one symptom starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bisector import tuning
from bisector.commits import is_git_end
from bisector.judges.judge import Judge
from bisector.runs.exact import Runs
from bisector.search.belief import Belief, Window
from bisector.verdict import Effect, RangeReason


@dataclass(frozen=True)
class Boundary:
    """A symptom starts after `before`, and by `first`."""

    belief: Belief
    window: Window
    # Set where the search did not get as far as two neighbours.
    not_narrowed: RangeReason | None = None

    @property
    def judge(self) -> Judge:
        return self.belief.judge

    @property
    def before(self) -> str:
        return self.belief.ids[self.window.before]

    @property
    def first(self) -> str:
        return self.belief.ids[self.window.first]

    @property
    def suspects(self) -> tuple[str, ...]:
        return tuple(self.belief.ids[self.window.before + 1 : self.window.first + 1])

    @property
    def runs(self) -> tuple[Runs, Runs]:
        """Of `before` and of `first`."""
        return self.belief.usable[self.window.before], self.belief.usable[self.window.first]

    @property
    def effect(self) -> Effect:
        return self.judge.effect(*self.runs)

    @property
    def values(self) -> tuple[float, float] | None:
        return self.judge.values(*self.runs)

    @property
    def step_size(self) -> float:
        return abs(values[1] - values[0]) if (values := self.values) else math.inf

    @property
    def range_reason(self) -> RangeReason | None:
        # A commit that was given as an end stands for all that lead up to it.
        unreleased = is_git_end(self.first)
        return self.not_narrowed or ("unreleased" if unreleased else "untestable" if len(self.suspects) > 1 else None)

    @property
    def names_one(self) -> bool:
        return len(self.suspects) == 1 and self.range_reason not in ("unreleased", "not_searched")


def is_small_step(values: tuple[float, float] | None, other_step: float, share: float) -> bool:
    """Whether a step from one value to another is small for their size, and under this share of another step."""
    if values is None:
        return False
    return abs(values[1] - values[0]) < min(tuning.SMALL_STEP * max(map(abs, values)), share * other_step)


def large_steps(boundaries: Sequence[Boundary]) -> list[Boundary]:
    """Of the boundaries of one symptom, those that no other dwarfs."""
    sizes = [one.step_size for one in boundaries]
    return [one for one in boundaries if not any(is_small_step(one.values, size, tuning.DWARFED) for size in sizes)]

"""The second gate: a boundary explains the ends only if each of its neighbours is like the end on its side.

Where one is not, there is another change. That part of the range is searched too, for whatever differs there.
"""

import math
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from bisector.candidates.ranges import Range
from bisector.judges import ends
from bisector.judges.comparison import Comparison, More
from bisector.judges.judge import Judge
from bisector.search import all_changes, audit, borrowing
from bisector.search.belief import Belief, Window
from bisector.search.boundary import Wish
from bisector.search.history import History
from bisector.verdict import Effect, Verdict

_MOST_BOUNDARIES = 6
# So many steps of one measure, or so many levels between its ends, are a drift.
_DRIFT_STEPS = 4
_SURE_OF_DRIFT = 0.98
# Fewer say too little of the noise to tell a ramp from steps.
_RUNS_FOR_A_DRIFT = 20
# A step of under this share of its level is small.
_SLIGHT = 0.2
# Log-odds below which a later candidate has changed back.
CHANGED_BACK = -1.5


@dataclass(frozen=True)
class Boundary:
    belief: Belief
    window: Window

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
    def effect(self) -> Effect:
        return self.judge.effect(self.belief.usable[self.window.before], self.belief.usable[self.window.first])

    @property
    def values(self) -> tuple[float, float] | None:
        return self.judge.values(self.belief.usable[self.window.before], self.belief.usable[self.window.first])

    @property
    def may_be_luck(self) -> bool:
        return self.judge.may_be_luck(self.belief.usable[self.window.before], self.belief.usable[self.window.first])

    @property
    def jump(self) -> float:
        return abs(values[1] - values[0]) if (values := self.values) else math.inf


@dataclass(frozen=True)
class Part:
    """A stretch of the range. With a `judge` its ends are known to differ; `thorough` compares them in full."""

    range: Range
    judge: Judge | None = None
    thorough: bool = False
    # Its two sides fail alike, so a boundary counts only where a pass lies between them.
    for_values: bool = False
    # It holds the releases that give what was asked for, which the bad end does not.
    is_owed: bool = False


@dataclass
class Inquiry:
    """What was found. `need` is the first wish for more runs; `unexplained` are the parts that had to be left."""

    whole: Belief
    boundaries: list[Boundary] = field(default_factory=list)
    need: tuple[Belief, Wish] | More | None = None
    unexplained: list[Part] = field(default_factory=list)
    slight: list[Part] = field(default_factory=list)
    is_drift: bool = False


def inquire(whole: Belief, count: int, built: Collection[str], *, may_run: bool) -> Inquiry:
    """Search the whole range, and then each part that its boundary leaves unexplained."""
    inquiry, history = Inquiry(whole), whole.history.for_judge(None)
    parts, splits = deque([Part(whole.range, whole.judge)]), 0
    while parts:
        part = parts.popleft()
        compared = part.judge or _compare(history, part)
        if compared is None:
            continue
        if isinstance(compared, More) and may_run:
            inquiry.need = compared
            return inquiry
        if isinstance(compared, More | Verdict):
            inquiry.unexplained.append(part)
            continue
        part = replace(part, judge=compared)
        if _is_slight(history, part, inquiry.boundaries):
            inquiry.slight.append(part)
            continue
        if len(inquiry.boundaries) >= _MOST_BOUNDARIES:
            inquiry.unexplained.append(part)
            continue

        is_whole = part.range is whole.range
        belief = whole if is_whole else Belief(history, part.range, compared)
        window = belief.likeliest()
        wish = borrowing.next_runs(belief, window, count, built)
        if wish and belief.drift > _SURE_OF_DRIFT and sum(map(len, belief.usable.values())) >= _RUNS_FOR_A_DRIFT:
            if is_whole or not inquiry.boundaries:
                inquiry.is_drift = True
                return inquiry
            inquiry.unexplained.append(part)
        elif wish and (middle := belief.third_state()) is not None:
            splits += 1
            ids = belief.ids
            parts += (
                Part(part.range.between(*pair), thorough=True)
                for pair in ((ids[0], ids[middle]), (ids[middle], ids[-1]))
            )
        elif wish and not may_run:
            inquiry.unexplained.append(part)
        elif may_run and (wish := wish or (_audit(belief, window) if is_whole else None)):
            inquiry.need = belief, wish
            return inquiry
        elif not part.for_values or any(run.status == "passed" for run in belief.usable[_good_side(belief, window)]):
            inquiry.boundaries.append(boundary := Boundary(belief, window))
            parts += _parts(boundary, is_whole)
        if splits >= _DRIFT_STEPS - 1 or _are_many_small_steps(inquiry):
            inquiry.is_drift = True
            return inquiry
    return inquiry


def _good_side(belief: Belief, window: Window) -> int:
    return window.first if belief.range.finds_fix else window.before


def _compare(history: History, part: Part) -> Comparison | None:
    good, bad = history.end(part.range.good), history.end(part.range.bad)
    elsewhere = [runs for runs in history.full.values() if runs]
    compared = ends.compare_inside(history.spec, good, bad, elsewhere, thorough=part.thorough)
    return compared.turned() if isinstance(compared, Judge) and part.range.finds_fix else compared


def _parts(boundary: Boundary, is_whole: bool) -> Iterator[Part]:
    belief, window, judge = boundary.belief, boundary.window, boundary.judge
    spec, searched = belief.history.spec, belief.range
    changed_back = [i for i, odds in belief.odds.items() if i > window.first and odds < CHANGED_BACK]
    # What was asked for is never traded: if the bad end does not give it, those that do are searched in full.
    is_asked = spec.metric or spec.has_patterns or spec.judge not in ("auto", "crash")
    owes_the_asked = bool(is_whole and is_asked and judge.rank.gives_no_numbers)
    unlike = belief.is_unlike_its_end(window.before), not changed_back and belief.is_unlike_its_end(window.first)
    stretches = (0, window.before), (max(changed_back, default=window.first), belief.last)
    for (old, new), differs in zip(stretches, unlike, strict=True):
        if old == new:
            continue
        part = searched.between(belief.ids[old], belief.ids[new])
        good, bad = (belief.usable[belief.ids.index(end)] for end in (part.good, part.bad))
        if finer := judge.finer(good, bad):
            yield Part(part, finer, for_values=True)
        is_owed = owes_the_asked and part.good == searched.good
        yield Part(part, thorough=is_owed or differs, is_owed=is_owed)


def _audit(belief: Belief, window: Window) -> Wish | None:
    history = belief.history
    if not history.spec.all:
        return audit.next_runs(belief, window.before)
    wanted = all_changes.outstanding(belief)
    return Wish([index for index in wanted if belief.ids[index] not in history.busy], "audit") if wanted else None


def is_slight(values: tuple[float, float] | None, jump: float, share: float) -> bool:
    """Whether a step is small both for its own level and beside another step of the same measure."""
    return values is not None and abs(values[1] - values[0]) < min(_SLIGHT * max(map(abs, values)), share * jump)


def _is_slight(history: History, part: Part, boundaries: list[Boundary]) -> bool:
    """Such a difference is told, but is not worth a search."""
    assert part.judge
    old, new = (history.end(end).usable(part.judge) for end in (part.range.ids[0], part.range.ids[-1]))
    values = part.judge.values(old, new)
    return any(
        b.judge.metric == part.judge.metric and is_slight(values, b.jump, 0.1) for b in boundaries[:1] if b.values
    )


def _are_many_small_steps(inquiry: Inquiry) -> bool:
    whole = inquiry.whole
    total = whole.judge.values(whole.usable[0], whole.usable[whole.last])
    steps = [
        values[1] - values[0]
        for b in inquiry.boundaries
        if b.judge.symptom == whole.judge.symptom and (values := b.values)
    ]
    if total is None or not (gap := total[1] - total[0]):
        return False
    return sum(step / gap > 0 for step in steps) >= _DRIFT_STEPS and max(step / gap for step in steps) < 0.5

"""What shows only at seed 0, where a repro that fixes its own seed runs as written. It is searched at that seed."""

import math
from dataclasses import dataclass, replace

from bisector.judges.comparison import Comparison, End, more, repeats
from bisector.judges.events import EventJudge
from bisector.judges.judge import Rank
from bisector.judges.level_model import THRESHOLD
from bisector.judges.results import Result, Results
from bisector.trial import Observation
from bisector.verdict import Effect

# Other seeds at which the good end has to fail, or the ends to be identical.
_OTHER_SEEDS = 4
# Other seeds at which the bad end has to be clean, or the ends to be alike.
_CLEAN_SEEDS = 10
# In root mean squares of the gaps between the ends at the other seeds.
_FAR = 8
_ONLY_THERE = "It shows only at the repro's own seed, so the search kept to that seed."
_ONLY_PASSES_THERE = (
    "The good end passes only at the repro's own seed, so the search kept to that seed. "
    "A release that merely draws other random numbers fails such a repro too."
)


def compare_events_as_written(judge: EventJudge, good: End, bad: End) -> Comparison | None:
    """None unless the repro fixes its seed, and the ends differ in the event at that seed alone."""
    if (
        not any(run.seeding.fixed for run in (*good.runs, *bad.runs))
        or good.runs[0].trial.seed
        or bad.runs[0].trial.seed
    ):
        return None
    (first_good, *others_good), (first_bad, *others_bad) = ([judge.shows(run) for run in e.runs] for e in (good, bad))
    if first_good is not False or not first_bad:
        return None
    if others_good and False not in others_good:
        pinned = replace(judge, at_one_seed=True, notes=(*judge.notes, _ONLY_PASSES_THERE))
        return more(good) if len(others_good) < _OTHER_SEEDS else pinned
    if not others_bad or any(others_bad) or any(others_good):
        return None
    if need := more(bad) if len(others_bad) < _CLEAN_SEEDS else repeats(bad, 2):
        return need
    pinned = replace(judge, at_one_seed=True, notes=(*judge.notes, _ONLY_THERE))
    return pinned if all(map(judge.shows, bad.repeats)) else None


@dataclass(frozen=True, kw_only=True)
class AsWrittenJudge(EventJudge):
    """A run is bad if its `result` has moved from that of the first of `ends` towards that of the second."""

    result: Result
    ends: tuple[Observation, Observation]
    at_one_seed: bool = True
    event_is: Effect = "changed"

    def shows(self, run: Observation) -> bool | None:
        if self.result.token(run) is None:
            return None
        value, good, bad = map(self.result.number, (run, *self.ends))
        if value is None or good is None or bad is None or not math.isfinite(bad - good) or good == bad:
            return self.result.differs(self.ends[0], run)
        # Written so that NaN is bad.
        return not (value - good) / (bad - good) <= THRESHOLD

    def words(self, run: Observation) -> str:
        return self.result.words(run)


def _is_far(result: Result, results: Results) -> bool:
    first, *others = [(result.number(a), result.number(b)) for a, b in results.pairs]
    gaps = [b - a for a, b in others if a is not None and b is not None]
    if first[0] is None or first[1] is None or 2 * sum(map(bool, gaps)) <= len(others):
        return False
    gap, size = abs(first[1] - first[0]), max(abs(first[0]), abs(first[1]))
    return gap > max(_FAR * math.hypot(*gaps) / math.sqrt(len(gaps)), results.spec.min_effect * size)


def compare_as_written(results: Results) -> Comparison | None:
    good, bad = results.good, results.bad
    if not results.fixes_its_seed or len(results.pairs) < 2 or results.pairs[0][0].trial.seed:
        return None
    ends, (first, *others) = results.pairs[0], results.differ_at_a_seed
    found = [result for result in first if _is_far(result, results) or _moved_alone(result, results)]
    if not found:
        return None
    if len(others) < (_CLEAN_SEEDS if any(others) else _OTHER_SEEDS) and len(good.runs) <= 2 * _CLEAN_SEEDS:
        return more(good, bad)
    if need := repeats(good, 2) or repeats(bad, 2):
        return need
    for result in found:
        if not any(result.differs(end.at_seed_0[0], run) for end in (good, bad) for run in end.at_seed_0):
            return AsWrittenJudge(
                name="output" if result.place else "metric",
                symptom=result.title if result.place else f"{result.name}: final level",
                metric=None if result.place else result.name,
                rank=Rank.ASKED if results.spec.metric else Rank.OUTPUT,
                notes=(_ONLY_THERE,),
                result=result,
                ends=ends,
            )
    return None


def _moved_alone(result: Result, results: Results) -> bool:
    """Whether the ends are identical at every other seed, so that they draw the same numbers."""
    if any(results.differ_at_a_seed[1:]) or len(results.follow_the_seed) == 0:
        return False
    one, other = map(result.number, results.pairs[0])
    return one is None or other is None or not abs(other - one) <= results.spec.min_effect * max(abs(one), abs(other))

"""Lost reproducibility: the repro fixes its seed, and only the good end repeats its result at that seed."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector.judges import count_model
from bisector.judges.comparison import FEWEST_SEEDS, Comparison, more, repeats
from bisector.judges.evidence import Evidence, Runs
from bisector.judges.judge import Judge, Rank
from bisector.judges.results import Result, Results
from bisector.trial import Observation
from bisector.verdict import Effect

# Runs of each end at seed 0: enough to see whether a result has few possible values, and enough if it has.
_RUNS, _RUNS_IF_COARSE = 4, 9
# A candidate repeats once so many runs agree that a bad one would do so with this chance.
_BY_CHANCE = 0.002
_MOST_RUNS = 14
# With more results than this, two runs do not agree on all of them by chance.
_FEW_RESULTS = 8


@dataclass(frozen=True, kw_only=True)
class RepeatJudge(Judge):
    """A candidate is bad if its runs at one seed differ in `result`. One run says nothing."""

    result: Result
    name: str = "change"
    rank: Rank = Rank.REPEATABILITY
    at_one_seed: bool = True
    runs_to_tell: int = 2

    def usable(self, run: Observation) -> bool:
        return not run.trial.seed and self.result.token(run) is not None

    def _varies(self, runs: Runs) -> bool:
        return any(self.result.differs(runs[0], run) for run in runs[1:])

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        def count(runs: Runs) -> count_model.Count:
            return sum(self.result.differs(runs[0], run) for run in runs[1:]), max(0, len(runs) - 1)

        pairs = [pair for runs in (bad, *groups) if self._varies(runs) for pair in itertools.combinations(runs, 2)]
        agree = (1 + sum(not self.result.differs(*pair) for pair in pairs)) / (2 + len(pairs))
        needed = min(_MOST_RUNS, 1 + math.ceil(math.log(_BY_CHANCE) / math.log(agree)))
        evidence = count_model.weigh(count(good), count(bad), [count(group) for group in groups])
        return replace(evidence, confirmations=(needed, 2))

    def describe(self, runs: Runs) -> str:
        if other := next((run for run in runs[1:] if self.result.differs(runs[0], run)), None):
            return (
                f"does not repeat at one seed: one run {self.result.words(runs[0])}, another {self.result.words(other)}"
            )
        return f"{self.result.words(runs[0])} in each of {len(runs)} runs at one seed"

    def effect(self, start: Runs, end: Runs) -> Effect:
        return "worse" if self._varies(end) else "better"


def has_new_unseeded_generator(results: Results) -> bool:
    """Whether the bad end may ignore the repro's seed, in a way that a few runs would not show."""
    good, bad = ({file for run in end.runs for file in run.seeding.unseeded} for end in (results.good, results.bad))
    has_few = not results.has_training and 0 < len(results.follow_the_seed) < _FEW_RESULTS
    return results.fixes_its_seed and has_few and bool(bad - good)


def compare_repeats(results: Results) -> Comparison | None:
    """Runs each end again at seed 0, unless nothing that follows the seed differs between them."""
    good, bad = results.good, results.bad
    may_differ = has_new_unseeded_generator(results)
    if not (may_differ or any(results.differ_at_a_seed)) or not (good.at_seed_0 and bad.at_seed_0):
        return None
    if len(good.runs) < 2:
        return more(good)
    moving = [result for result in results.counted if result in results.follow_the_seed]
    if not may_differ and not any(set(moving).intersection(found) for found in results.differ_at_a_seed):
        return None
    if need := repeats(good, 2):
        return need
    varying = {result for run in good.at_seed_0[1:] for result in results.differences(good.at_seed_0[0], run)}
    if not (fixed := [result for result in moving if result not in varying]):
        return None
    broken = [one for one in fixed if any(one.differs(bad.at_seed_0[0], run) for run in bad.at_seed_0[1:])]
    if not broken:
        # Ends that agree at some seeds only have few possible results, on which two runs may agree too.
        is_coarse = results.fixes_its_seed and (may_differ or not all(results.differ_at_a_seed))
        return repeats(bad, _RUNS_IF_COARSE if is_coarse and len(moving) < _FEW_RESULTS else 2)
    if not results.fixes_its_seed:
        return None
    result = broken[0]
    # A coarse clock may have read the same on the good end by chance.
    is_coarse = len({result.token(run) for run in good.passed}) < max(FEWEST_SEEDS, len(good.passed) / 2)
    need = repeats(good, _RUNS_IF_COARSE if is_coarse else _RUNS) or repeats(bad, _RUNS)
    if need and len(good.runs) < FEWEST_SEEDS:
        return more(good)
    metric = None if result.place else result.name
    return need or RepeatJudge(symptom=f"{result.title}: reproducibility", metric=metric, result=result)

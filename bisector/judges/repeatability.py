"""Lost reproducibility: the repro sets its seed, and only the good version gives the same result on every run."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges import count_model
from bisector.judges.comparison import Comparison, End, missing_repeats, more_runs
from bisector.judges.evidence import Evidence
from bisector.judges.judge import Judge, Rank
from bisector.judges.results import Result, Results
from bisector.runs.exact import Runs
from bisector.trial import Observation
from bisector.verdict import Effect


@dataclass(frozen=True, kw_only=True)
class RepeatJudge(Judge):
    """A version is bad if its runs at one seed differ in `result`. One run says nothing."""

    result: Result
    name: str = "change"
    rank: Rank = Rank.REPEATABILITY
    at_one_seed: bool = True
    runs_to_judge: int = 2

    def usable(self, run: Observation) -> bool:
        return not run.trial.seed and self.result.token(run) is not None

    def _weigh(self, good: Runs, bad: Runs, groups: Sequence[Runs]) -> Evidence:
        def count(runs: Runs) -> count_model.Count:
            return sum(self.result.differs(runs[0], run) for run in runs[1:]), max(0, len(runs) - 1)

        # The more often two runs of a bad version agree, the more agreeing runs it takes to call one good.
        varying = (runs for runs in (bad, *groups) if self.result.varies_in(runs))
        pairs = [pair for runs in varying for pair in itertools.combinations(runs, 2)]
        agree = (1 + sum(not self.result.differs(*pair) for pair in pairs)) / (2 + len(pairs))
        needed = min(tuning.MOST_REPEATS, 1 + math.ceil(math.log(tuning.CHANCE_OF_A_FALSE_PASS) / math.log(agree)))
        evidence = count_model.weigh(count(good), count(bad), [count(group) for group in groups])
        return replace(evidence, confirmations=(needed, 2))

    def effect(self, start: Runs, end: Runs) -> Effect:
        return "worse" if self.result.varies_in(end) else "better"


def compare_repeats(results: Results) -> Comparison | None:
    """Runs each end again at seed 0, unless they agree in everything that depends on the seed."""
    good, bad = results.good, results.bad
    is_suspect = _has_new_unseeded_generator(results)
    if not (is_suspect or results.differing) or not (good.at_seed_0 and bad.at_seed_0):
        return None
    if len(good.runs) < 2:
        return more_runs(good)
    random = [result for result in results.counted if result in results.seed_dependent]
    if not is_suspect and results.differing.isdisjoint(random):
        return None
    return missing_repeats(good, 2) or _compare_random_results(results, random, is_suspect)


def _has_new_unseeded_generator(results: Results) -> bool:
    """Whether the bad end may ignore the repro's seed, in a way that a few runs would not show."""
    good, bad = ({file for run in end.runs for file in run.seeding.unseeded} for end in (results.good, results.bad))
    has_few_results = not results.has_training and 0 < len(results.seed_dependent) < tuning.FEW_RESULTS
    return results.sets_its_seed and has_few_results and bool(bad - good)


def _compare_random_results(results: Results, random: list[Result], is_suspect: bool) -> Comparison | None:
    good, bad = results.good, results.bad
    repeating = [result for result in random if not result.varies_in(good.at_seed_0)]
    if lost := next((result for result in repeating if result.varies_in(bad.at_seed_0)), None):
        return _confirmed(lost, good, bad) if results.sets_its_seed else None
    # Ends that agree at some seeds only have few possible results, on which two runs may agree too.
    may_tie = results.sets_its_seed and (is_suspect or not all(results.differences_by_seed))
    runs = tuning.REPEATS_IF_COARSE if may_tie and len(random) < tuning.FEW_RESULTS else 2
    return missing_repeats(bad, runs) if repeating else None


def _confirmed(result: Result, good: End, bad: End) -> Comparison:
    # A value with few digits, such as a clock's, may have repeated on the good end by chance.
    is_coarse = len(set(map(result.token, good.passed))) < max(tuning.FEWEST_SEEDS, len(good.passed) / 2)
    need = missing_repeats(good, tuning.REPEATS_IF_COARSE if is_coarse else tuning.REPEATS)
    need = need or missing_repeats(bad, tuning.REPEATS)
    if need and len(good.runs) < tuning.FEWEST_SEEDS:
        return more_runs(good)
    return need or RepeatJudge(symptom=result.symptom("reproducibility"), result=result)

"""Symptoms that show only at the seed which the repro itself sets. That is trial seed 0, where it runs as written."""

import math
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.judges.comparison import Comparison, End, missing_repeats, more_runs
from bisector.judges.events import EventJudge
from bisector.judges.judge import Rank
from bisector.judges.results import Result, Results
from bisector.trial import Observation
from bisector.verdict import Effect


def compare_events_at_own_seed(judge: EventJudge, good: End, bad: End) -> Comparison | None:
    """For a crash or the like. None unless the repro sets its seed, and the ends differ at that seed alone."""
    sets_its_seed = any(run.seeding.fixed for run in (*good.runs, *bad.runs))
    if not sets_its_seed or good.runs[0].trial.seed or bad.runs[0].trial.seed:
        return None
    (first_good, *others_good), (first_bad, *others_bad) = (list(map(judge.shows, end.runs)) for end in (good, bad))
    if first_good is not False or not first_bad:
        return None
    if others_good and False not in others_good:
        if len(others_good) < tuning.OTHER_SEEDS:
            return more_runs(good)
        return replace(judge, at_one_seed=True, good_fails_at_other_seeds=True)
    if not others_bad or any((*others_bad, *others_good)):
        return None
    if need := more_runs(bad) if len(others_bad) < tuning.CLEAN_OTHER_SEEDS else missing_repeats(bad, 2):
        return need
    return replace(judge, at_one_seed=True) if all(map(judge.shows, bad.repeats)) else None


@dataclass(frozen=True, kw_only=True)
class OwnSeedJudge(EventJudge):
    """A run is bad if its `result` has moved from that of the good run in `ends` towards that of the bad one."""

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
        return not (value - good) / (bad - good) <= tuning.BAD_FROM


def compare_results_at_own_seed(results: Results) -> Comparison | None:
    """For a printed value or a series that differs at that seed far more than at the others."""
    good, bad = results.good, results.bad
    if not results.sets_its_seed or len(results.pairs) < 2 or results.pairs[0][0].trial.seed:
        return None
    first, *others = results.differences_by_seed
    found = [result for result in first if _differs_far_more(result, results) or _differs_only_there(result, results)]
    if not found:
        return None
    seeds_needed = tuning.CLEAN_OTHER_SEEDS if any(others) else tuning.OTHER_SEEDS
    if len(others) < seeds_needed and len(good.runs) <= 2 * tuning.CLEAN_OTHER_SEEDS:
        return more_runs(good, bad)
    return missing_repeats(good, 2) or missing_repeats(bad, 2) or _judge_of_one_that_repeats(found, results)


def _judge_of_one_that_repeats(found: list[Result], results: Results) -> OwnSeedJudge | None:
    ends = results.good, results.bad
    for result in found:
        if not any(result.differs(end.at_seed_0[0], run) for end in ends for run in end.at_seed_0):
            return OwnSeedJudge(
                name="output" if result.site else "metric",
                symptom=result.symptom("output" if result.site else "final_level"),
                rank=Rank.ASKED if results.spec.metric else Rank.OUTPUT,
                result=result,
                ends=results.pairs[0],
            )
    return None


def _differs_far_more(result: Result, results: Results) -> bool:
    (old, new), *others = [(result.number(a), result.number(b)) for a, b in results.pairs]
    gaps = [b - a for a, b in others if a is not None and b is not None]
    if old is None or new is None or 2 * sum(map(bool, gaps)) <= len(others):
        return False
    usual_gap = math.hypot(*gaps) / math.sqrt(len(gaps))
    return abs(new - old) > max(tuning.OWN_SEED_GAPS * usual_gap, results.spec.min_effect * max(abs(old), abs(new)))


def _differs_only_there(result: Result, results: Results) -> bool:
    """Whether the ends are identical at every other seed, which shows that they draw the same random numbers."""
    if any(results.differences_by_seed[1:]) or not results.seed_dependent:
        return False
    old, new = map(result.number, results.pairs[0])
    return old is None or new is None or not abs(new - old) <= results.spec.min_effect * max(abs(old), abs(new))

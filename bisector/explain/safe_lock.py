"""The stage that finds the safe lock: the bad lock, with as little as possible held back, that runs like the good one.

It holds the pin at fault at its last good release. If the result still differs, it looks for another such pin.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bisector import tuning
from bisector.context import Context, Done, Need
from bisector.explain.asking import Partial, best_so_far
from bisector.explain.cause import ABSENT, PYTHON, Cause, culprit_of
from bisector.explain.oracle import Oracle
from bisector.explain.pin_mixtures import PinMixtures
from bisector.explain.pins import which_pin
from bisector.judges import ends
from bisector.judges.comparison import Comparison, MoreRuns, NoDifference, is_better
from bisector.judges.judge import Judge
from bisector.judges.level import LevelJudge
from bisector.judges.results import Results
from bisector.locks.ends import from_elsewhere
from bisector.locks.safe.records import SafeLock
from bisector.search.history import History
from bisector.search.ranges import lock_range
from bisector.spec import BAD_LOCK, GOOD_LOCK
from bisector.trial import Lookup, Recipe, Trial
from bisector.verdict import Culprit


@dataclass(frozen=True)
class LockResult(Partial):
    # The pins at fault in the bad lock, each with its suspect and culprit. Empty if none could be named.
    causes: tuple[Cause, ...] = ()
    # (package, source): the change comes with a package that a lock does not take from the index.
    not_from_the_index: tuple[str, str] | None = None
    # The change comes with the lack of this pin, which a lock has and the index has no file for.
    not_installed: str = ""
    constraints: tuple[str, ...] = ()
    safe: Recipe | None = None
    # The same as a file, in the bad lock's format.
    written: SafeLock | None = None


def find_safe_lock(context: Context) -> Need[LockResult] | Done[LockResult | None]:
    # The safe lock is a part of the verdict, so a stored verdict has it already.
    if context.verdict:
        return Done(None)
    first = context.get(Cause)
    result = best_so_far(context, LockResult(out_of_runs=first.out_of_runs), _results(context, first))
    if isinstance(result, Need):
        return result
    names_one = result.record.causes and first.culprit and len(first.culprit.suspects) == 1
    return replace(result, completes_verdict=True, is_last=not names_one)


def _results(context: Context, first: Cause) -> Iterator[LockResult]:
    result, cause, bad_runs = LockResult(), first, first.oracle.history.over_seeds().exact[BAD_LOCK]
    for number in itertools.count(1):
        oracle, culprit = cause.oracle, cause.named
        if culprit is None:
            return
        # The index's release of such a package was chosen by date, and is not what the user runs.
        if source := from_elsewhere(*context.spec.locks or ()).get(culprit.package):
            yield result if result.causes else LockResult(not_from_the_index=(culprit.package, str(source)))
            return
        untried = (pin for answer in context.answers if answer.setup for pin in answer.setup.untried_pins)
        pin = next((pin for pin in untried if pin.startswith(f"{culprit.package}==")), None)
        if pin and ABSENT in (culprit.before, culprit.first):
            yield result if result.causes else LockResult(not_installed=pin)
            return
        # What only holding back an earlier pin broke is no finding about the bad lock.
        causes = (*result.causes, cause) if oracle.judge.usable_runs(bad_runs) or cause is first else result.causes
        yield (result := LockResult(causes, constraints=(*result.constraints, *filter(None, [culprit.constraint]))))

        history = oracle.history_of(lock_range(_held_back(oracle, culprit)))
        compared = _compare_with_the_good_lock(oracle, history)
        if isinstance(compared, MoreRuns):
            oracle.ask_for(history.trials_for(compared, oracle.room.slots, "explain"))
        # A check lets a better result pass, so no pin is held back for giving one.
        is_welcome = history.spec.gate and is_better(compared, history.end(GOOD_LOCK), history.end(BAD_LOCK))
        is_safe = isinstance(compared, NoDifference) or is_welcome
        if is_safe and (safe := history.exact[BAD_LOCK][0].recipe):
            written = oracle.answer(Lookup("safe_lock", old=first.oracle.new, new=safe)).safe_lock
            yield replace(result, safe=safe, written=written)
        if is_safe or not isinstance(compared, Judge) or number == tuning.MOST_PINS_AT_FAULT:
            return
        oracle = Oracle(context, history, compared, history.range, (GOOD_LOCK, BAD_LOCK))
        suspect = which_pin(oracle)
        cause = Cause(oracle, suspect, culprit_of(oracle, suspect))


def _held_back(oracle: Oracle, culprit: Culprit) -> Trial:
    """The bad lock, with the culprit at its last good release."""
    if culprit.package == PYTHON or ABSENT in (culprit.before, culprit.first):
        return oracle.trial(PinMixtures(oracle, backwards=True).recipe([culprit.package]))
    return replace(oracle.trial(oracle.new.with_pin(culprit.package, culprit.before)), resolve_for=culprit.package)


def _compare_with_the_good_lock(oracle: Oracle, history: History) -> Comparison:
    spec, judge, good, held = oracle.spec, oracle.judge, history.end(GOOD_LOCK), history.end(BAD_LOCK)
    if len(held.runs) < 2:
        return MoreRuns((BAD_LOCK,))
    compared = ends.compare(spec, good, held, thorough=False, are_neighbours=True)
    # Ruling out any shift takes many runs, and being like the good lock only a few.
    may_stop = isinstance(compared, MoreRuns) and held.usable(judge) and not judge.at_one_seed
    # Being rid of a crash says nothing of the numbers, which the bad lock never gave.
    may_stop = may_stop and (isinstance(judge, LevelJudge) or not Results(spec, good, held).differing)
    if may_stop and not ends.compare_inside(spec, good, held) and oracle.are_old(held.runs):
        return NoDifference()
    return compared

"""plan(spec, releases, observations): the trials to run next, or the verdict. No I/O, no clock, no hidden state."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from bisector.candidates.ranges import Range
from bisector.candidates.releases import release_range
from bisector.judges import ends
from bisector.judges.comparison import Comparison, More, cannot_tell
from bisector.judges.judge import Judge
from bisector.releases import Release
from bisector.search import borrowing, choice, findings, quick_search, verdicts
from bisector.search.belief import Belief
from bisector.search.boundary import Wish
from bisector.search.history import History
from bisector.search.inquiry import inquire
from bisector.spec import Spec
from bisector.trial import Observation, Trial
from bisector.verdict import Verdict


@dataclass(frozen=True)
class Plan:
    """No trials means: wait for those that are running. `upcoming` releases are worth building meanwhile."""

    trials: Sequence[Trial] = ()
    stale: Sequence[Trial] = ()
    upcoming: Sequence[str] = ()


def plan(
    spec: Spec,
    releases: Sequence[Release],
    observations: Iterable[Observation],
    *,
    running: Sequence[Trial] = (),
    slots: int = 1,
    built: Collection[str] = (),
) -> Plan | Verdict:
    return plan_range(History(spec, release_range(spec, releases), observations, running), slots, built)[0]


def plan_range(history: History, slots: int = 1, built: Collection[str] = ()) -> tuple[Plan | Verdict, list[Belief]]:
    """For any range. It also gives what it believes: of the whole range, and then of the leading finding's part."""
    spec, running = history.spec, history.running
    searched, comparison = compare_ends(history)
    if isinstance(comparison, Verdict):
        return comparison, []
    free = max(0, min(slots - len(running), history.runs_left))
    # Idle cores get only work that is needed whatever comes of the rest; a wider search would fetch and run more.
    spare = max(free, min(history.side_by_side - len(running), history.runs_left))
    may_run = bool(free or running)
    if isinstance(comparison, More):
        if not may_run:
            return cannot_tell(f"{spec.max_runs} runs were too few to compare the ends. Raise --max-runs."), []
        quick = None if comparison.exactly else quick_search.start(history)
        if quick and (steps := quick.next_trials(free, spare, built)):
            return Plan(steps[0], upcoming=steps[1]), []
        chosen = history.spread(comparison.candidates, spare)
        unbuilt = [end for end in comparison.candidates if end not in chosen and not history.started(end)]
        return Plan(history.trials_for(comparison, spare, "ends"), upcoming=unbuilt), []

    whole = Belief(history, searched, comparison)
    if spec.ends_only:
        return verdicts.compare_only(whole), [whole]
    inquiry = inquire(whole, max(free, 1), built, may_run=may_run)
    if inquiry.need is None:
        lead = findings.leading(inquiry)
        return verdicts.conclude(inquiry), [whole, lead.belief] if lead else [whole]
    if isinstance(inquiry.need, More):
        return Plan(history.trials_for(inquiry.need, spare, "confirm")), [whole]
    belief, wish = inquiry.need
    count = free if wish.purpose == "search" else spare
    lent = [belief.ids[i] for i in wish.may_borrow]
    trials = belief.history.trials([belief.ids[i] for i in wish.indices[:count]], wish.purpose, wish.guide, lent)
    trials = [replace(trial, most_bytes=wish.most_bytes) for trial in trials]
    steering = borrowing.rough(belief)
    stale = _stale(belief) if steering is belief else [trial for trial in _stale(steering) if trial.may_borrow]
    return Plan(trials, stale, _upcoming(steering, wish, count, built)), [whole]


def compare_ends(history: History) -> tuple[Range, Comparison]:
    """The range to search and how its ends compare. With no good end, walk back in growing steps to find one."""
    spec, whole = history.spec, history.range
    bad = history.end(whole.bad)
    if spec.good is not None:
        between = [runs for candidate in whole.ids[1:-1] if (runs := history.full.get(candidate))]
        comparison = ends.compare(spec, history.end(whole.good), bad, between, are_neighbours=len(whole.ids) == 2)
        quick = quick_search.start(history) if isinstance(comparison, More) else None
        comparison = (quick and quick.judge()) or comparison
        return whole, comparison.turned() if whole.finds_fix and isinstance(comparison, Judge) else comparison
    last = len(whole.ids) - 1
    for start in dict.fromkeys(max(0, last - 2**power) for power in range(last.bit_length() + 1)):
        good = history.end(whole.ids[start])
        comparison = ends.compare(spec, good, bad, thorough=False)
        if isinstance(comparison, Verdict):
            if comparison.fault or all(run.status in ("unbuildable", "skipped") for run in bad.runs or good.runs):
                return whole, comparison
        elif (
            isinstance(comparison, More)
            or comparison.effect(good.usable(comparison), bad.usable(comparison)) != "better"
        ):
            return whole.between(good.id, bad.id), comparison
    return whole, cannot_tell(
        f"no release tried, back to {whole.name(whole.good)}, does better than {bad.name}. "
        "If you know a good one, pass it as --good."
    )


def _stale(belief: Belief) -> list[Trial]:
    """Running steps of the search whose release has been ruled out meanwhile."""
    chances = dict(zip(belief.ids, belief.chances.cumsum().tolist(), strict=False))
    window = belief.likeliest()
    kept = {belief.ids[i] for i in (0, window.before, window.first, belief.last)}
    return [
        trial
        for candidate, trial in belief.history.running
        if trial.purpose == "search" and candidate not in kept and not 1e-3 < chances.get(candidate, 0.5) < 1 - 1e-3
    ]


def _upcoming(belief: Belief, wish: Wish, count: int, built: Collection[str]) -> list[str]:
    if wish.purpose != "search":
        # A build ahead borrows as the trial that it goes with does.
        alike = [i for i in wish.indices[count:] if (i in wish.may_borrow) == (wish.indices[0] in wish.may_borrow)]
        return [belief.ids[i] for i in alike if i not in wish.indices[:count]][:1]
    if len(wish.indices) != 1:
        return []
    if wish.bracket:
        likely = choice.after_halving(belief, wish.bracket[0], wish.indices[0], wish.bracket[1], built)
    else:
        likely = [int(belief.chances.cumsum().searchsorted(share)) for share in (0.25, 0.75)]
    return [belief.ids[i] for i in likely if i not in (*belief.usable, *belief.untestable, *wish.indices)]

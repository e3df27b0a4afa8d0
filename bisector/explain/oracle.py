"""Telling whether a mixture of the two boundary environments behaves like the old one or the new one.

The explanation is written as straight-line code that asks for results. A result that is not stored yet raises
NeedError; once it is stored, the code is replayed from the start.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from bisector.candidates.ranges import Range
from bisector.judges.comparison import End, More
from bisector.judges.events import EventJudge
from bisector.judges.judge import Judge
from bisector.judges.symptoms import Profiles
from bisector.search.belief import Belief
from bisector.search.boundary import next_runs
from bisector.search.early_stop import learn_guide
from bisector.search.findings import why_untestable
from bisector.search.history import History
from bisector.search.inquiry import Boundary, Inquiry, inquire
from bisector.trial import Answer, Behaviour, Lookup, Observation, Overlay, Purpose, Recipe, Trial

_MOST_RUNS = 8
_PATIENCE_SECONDS = 60
_STEERING_ODDS = 2.5
# A flaky mixture may pass a few times, and halving never comes back to one that it has cleared.
_FLAKY_ODDS = 4.0


class NeedError(Exception):
    def __init__(self, request: Trial | Lookup) -> None:
        self.request = request


class BudgetError(Exception):
    """A run is needed, and all that its purpose may have are spent."""


class Oracle:
    def __init__(
        self,
        history: History,
        judge: Judge,
        searched: Range,
        boundary: tuple[str, str],
        observations: Sequence[Observation],
        answers: Sequence[Answer],
        budgets: Mapping[Purpose, int] | None = None,
    ) -> None:
        self._history = history = history.for_judge(judge)
        self.spec, self._judge, self._release = history.spec, judge, boundary[1]
        self._observations, self._budgets = observations, budgets or {}
        self._purpose: Purpose = "explain"
        self._old_end, self._new_end, self._old, self._new = (
            judge.usable_runs(history.full[candidate]) for candidate in (searched.ids[0], searched.ids[-1], *boundary)
        )
        self._neighbours = [runs for runs in (self._old, self._new) if runs not in (self._old_end, self._new_end)]
        self._runs = {run.trial: history.as_judged(run) for run in observations if run.trial.follows_the_verdict}
        self._answers = {answer.lookup: answer for answer in answers}
        # Mixtures start at a seed that both neighbours ran, so that their curves can be compared.
        self._seed = min({run.trial.seed for run in self._old} & {run.trial.seed for run in self._new}, default=0)
        old, new = ([run for run in runs if run.trial.seed >= self._seed] for runs in (self._old, self._new))
        self.guide = learn_guide(self.spec, judge, old, new)
        self.effect = judge.effect(self._old, self._new)
        assert self._old[0].recipe and self._new[0].recipe and self._new_end[0].recipe
        self.old, self.new, self.newest = self._old[0].recipe, self._new[0].recipe, self._new_end[0].recipe

    def spending(self, purpose: Purpose) -> "Oracle":
        """The same, with its runs counted against another budget."""
        other = copy.copy(self)
        other._purpose = purpose
        return other

    def _history_of(self, searched: Range, **options: object) -> History:
        spec = self.spec.model_copy(update=options)
        return History(spec, searched, self._observations, outer=self._history.yardstick).for_judge(self._judge)

    def within(self, searched: Range, before: str, first: str) -> "Oracle":
        """One that compares with two candidates of a range that was searched."""
        history = self._history_of(searched)
        answers = list(self._answers.values())
        narrow = Oracle(history, self._judge, searched, (before, first), self._observations, answers, self._budgets)
        narrow._release = self._release
        return narrow

    def between(self, old: Recipe, new: Recipe) -> "Oracle":
        """For two environments that are known to be on the old and the new side, and are closer together."""
        closer = copy.copy(self)
        closer.old, closer.new = old, new
        return closer

    def answer(self, lookup: Lookup) -> Answer:
        if lookup not in self._answers:
            raise NeedError(lookup)
        return self._answers[lookup]

    def run(self, trial: Trial) -> Observation:
        if trial not in self._runs:
            spent = sum(run.spent_a_run for run in self._observations if run.trial.purpose == trial.purpose)
            if spent >= self._budgets.get(trial.purpose, math.inf):
                raise BudgetError
            # A mixture may deadlock, which is not worth the whole time-out.
            longest = max(run.seconds for run in (*self._old, *self._new))
            raise NeedError(replace(trial, timeout=_PATIENCE_SECONDS + 10 * longest))
        return self._runs[trial]

    def search(self, searched: Range) -> Boundary | None:
        """In a range whose ends are known to be on the old and the new side. None if one of them does not run."""
        history = self._history_of(searched)
        for end in (searched.ids[0], searched.ids[-1]):
            if not self._judge.usable_runs(history.full[end]):
                if len(history.full[end]) < 2:
                    self.run(history.trials([end], "explain")[0])
                return None
        belief = Belief(history, searched, self._judge)
        window = belief.likeliest()
        if (wish := next_runs(belief, window, 1, ())) and wish.indices:
            self.run(history.trials([searched.ids[wish.indices[0]]], "explain", wish.guide)[0])
            return None
        return Boundary(belief, window)

    def inquire(self, searched: Range) -> Inquiry:
        """The search as it stands, with both gates, in a range whose ends are known to be on the two sides."""
        history = self._history_of(searched, audit=0, all=False)
        for end in (searched.ids[0], searched.ids[-1]):
            if not self._judge.usable_runs(history.full[end]):
                self.run(history.trials([end], self._purpose)[0])
        return inquire(Belief(history, searched, self._judge), 1, (), may_run=True)

    def meet(self, inquiry: Inquiry) -> None:
        """Ask for the run that it needs next."""
        if isinstance(need := inquiry.need, More):
            self.run(inquiry.whole.history.for_judge(None).trials_for(need, 1, self._purpose)[0])
        elif need:
            belief, wish = need
            self.run(belief.history.trials([belief.ids[wish.indices[0]]], self._purpose, wish.guide)[0])

    def why_unusable(self, recipe: Recipe) -> str:
        """Of an environment whose side could not be told, as words that can follow its name."""
        runs = [run for trial, run in self._runs.items() if trial.place == (recipe, None) and not run.followed]
        if usable := self._judge.usable_runs(runs):
            return f"{self._judge.describe(usable)}, which is like neither side"
        return f"cannot be tested ({why_untestable(runs, self._judge.metric)})"

    def trial(self, recipe: Recipe, overlay: Overlay | None = None) -> Trial:
        return Trial(self._release, purpose=self._purpose, recipe=recipe, overlay=overlay)

    def traced(self, recipe: Recipe) -> Observation:
        return self.run(replace(self.trial(recipe), trace=True))

    def side(
        self, recipe: Recipe, overlay: Overlay | None = None, *, confirm: bool = False, whole_profile: bool = True
    ) -> Behaviour | None:
        """None if the mixture does not run, cannot be told, or is like neither neighbour: that is never evidence.

        A commit or a later release is no mixture, and may differ in all but the symptom: hence `whole_profile`.
        """
        if overlay is None and recipe in (self.old, self.new):
            return "old" if recipe == self.old else "new"
        first = self.trial(recipe, overlay)
        runs: list[Observation] = []
        for number in range(_MOST_RUNS):
            seed, repetition = self._history.nth_run(self._seed + number)
            trial = replace(first, seed=seed, repetition=repetition)
            if number == 0 and self.guide:
                run = self.run(replace(trial, guide=self.guide))
                if run.followed and not confirm:
                    return run.followed
            if number or not self.guide or run.followed:
                run = self.run(trial)
            if not self._judge.usable(run):
                return None
            runs.append(run)
            if side := (None if confirm else self._twin(run)) or self._weighed(runs, confirm):
                return side if all(self._is_like(run, side, whole_profile) for run in runs[:2]) else None
        return None

    def is_old(self, runs: Sequence[Observation]) -> bool:
        usable = self._judge.usable_runs(runs)
        return len(usable) == len(runs) and self._weighed(usable, confirm=True) == "old"

    def _is_like(self, run: Observation, side: Behaviour, whole_profile: bool) -> bool:
        """In the symptom it is just like that side, and in all else like one side or the other.

        Half of a refactoring breaks the repro in a way of its own, which this tells from the regression.
        """
        own, other = (self._old, self._new) if side == "old" else (self._new, self._old)
        if not self._judge.is_like(run, own, other):
            return False
        if run.status != "passed" or not whole_profile:
            return True
        return all(
            judge.is_like(run, own, other) or judge.is_like(run, other, own)
            for judge in self._other_judges
            if judge.usable(run)
        )

    @cached_property
    def _other_judges(self) -> list[Judge]:
        old, new = (End("", "", runs) for runs in (self._old, self._new))
        return Profiles(self.spec, old, new, 0).steady_judges() if old.passed and new.passed else []

    @cached_property
    def _mixtures_if_flaky(self) -> list[list[Observation]]:
        """The runs of each mixture, once one has shown an event only now and then.

        The search's few runs may all have shown it by luck, and would then make one pass look like proof.
        """
        if not isinstance(judge := self._judge, EventJudge):
            return []
        groups: defaultdict[object, list[Observation]] = defaultdict(list)
        for run in judge.usable_runs([run for run in self._runs.values() if not run.trial.trace]):
            groups[run.trial.place].append(run)
        return list(groups.values()) if any(len({*map(judge.shows, runs)}) > 1 for runs in groups.values()) else []

    def _twin(self, run: Observation) -> Behaviour | None:
        """The side whose curve this one repeats exactly, which needs no statistics."""
        metric = self._judge.early_stop_series
        if metric is None:
            return None
        old, new = (
            any(r.trial.seed == run.trial.seed and r.series[metric].digest == run.series[metric].digest for r in runs)
            for runs in (self._old, self._new)
        )
        return None if old == new else "old" if old else "new"

    def _weighed(self, runs: Sequence[Observation], confirm: bool) -> Behaviour | None:
        if len(runs) < self._judge.runs_to_tell:
            return None
        others = [group for group in self._mixtures_if_flaky if group[0].trial.place != runs[0].trial.place]
        evidence = self._judge.weigh(self._old_end, self._new_end, [*self._neighbours, *others, runs])
        odds = float(evidence.odds[-1])
        needed = -math.log((1 - self.spec.confidence) / 2) if confirm else _STEERING_ODDS
        if evidence.levels is None:
            needed = max(needed, _FLAKY_ODDS)
        # A pass proves less than a failure, so it is held to what the search asks of a neighbour.
        fewest = min(evidence.confirmations[0], _MOST_RUNS) if odds < 0 else min(2, *evidence.confirmations)
        if len(runs) < (fewest if confirm else 1) or not (evidence.exact or abs(odds) >= needed):
            return None
        return "new" if odds > 0 else "old"

"""The oracle says whether some environment behaves like the last old version or like the first new one.

It is asked about mixtures of the two (some pins, files or hunks of each), about commits, and about later releases.
"""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from bisector import tuning
from bisector.context import Context, Done, Need, Request
from bisector.explain.asking import BudgetError, NeedError
from bisector.judges.comparison import End
from bisector.judges.events import EventJudge
from bisector.judges.evidence import Evidence
from bisector.judges.judge import Judge
from bisector.judges.level import LevelJudge
from bisector.judges.symptoms import SymptomFinder
from bisector.runs.exact import Runs, runs_by_candidate
from bisector.search.belief import Belief
from bisector.search.conclusion import Conclusion
from bisector.search.early_stop import learn_guide
from bisector.search.history import History, Room
from bisector.search.ranges import Range
from bisector.search.search import Search, search
from bisector.trial import Answer, Behaviour, Lookup, Observation, Overlay, Purpose, Recipe, Trial


def oracle_of_the_verdict(context: Context) -> "Oracle":
    """It compares with the two releases that the verdict names, or with the two locks."""
    conclusion, verdict = context.get(Conclusion), context.verdict
    belief: Belief = conclusion.search.whole
    neighbours = belief.ids[0], belief.ids[-1]
    if verdict and verdict.before and verdict.first and not context.spec.locks:
        neighbours = verdict.before, verdict.first
        belief = next((one.belief for one in conclusion.boundaries if one.first == verdict.first), belief)
    return Oracle(context, belief.history, belief.judge, belief.range, neighbours)


class Oracle:
    def __init__(
        self, context: Context, history: History, judge: Judge, searched: Range, neighbours: tuple[str, str]
    ) -> None:
        """`neighbours` are the last old and the first new candidate of a range that `judge` has searched."""
        self._context, self.spec, self.judge = context, context.spec, judge
        self.history = history = history.for_judge(judge)
        self._purpose: Purpose = "explain"
        # Its trials are filed under this release.
        self._release = neighbours[1]
        self._old_end, self._new_end, self._old, self._new = (
            judge.usable_runs(history.exact[candidate])
            for candidate in (searched.ids[0], searched.ids[-1], *neighbours)
        )
        self._runs = {
            run.trial: history.normalised(run) for run in context.observations if run.trial.follows_the_verdict
        }
        # Mixtures start at a seed that both neighbours ran, so that their curves can be compared.
        self._first_seed = min({run.trial.seed for run in self._old} & {run.trial.seed for run in self._new}, default=0)
        old, new = ([run for run in runs if run.trial.seed >= self._first_seed] for runs in (self._old, self._new))
        self._guide = learn_guide(self.spec, judge, old, new)
        self.effect = judge.effect(self._old, self._new)
        assert self._old[0].recipe and self._new[0].recipe and self._new_end[0].recipe
        self.old, self.new, self.newest = self._old[0].recipe, self._new[0].recipe, self._new_end[0].recipe

    def spending(self, purpose: Purpose) -> "Oracle":
        """The same, with its runs counted against the budget of another purpose."""
        other = copy.copy(self)
        other._purpose = purpose
        return other

    def between(self, old: Recipe, new: Recipe) -> "Oracle":
        """The same, for two environments that are known to be old and new, and have less between them."""
        closer = copy.copy(self)
        closer.old, closer.new = old, new
        return closer

    def within(self, searched: Range, before: str, first: str) -> "Oracle":
        """One that compares with the runs of two candidates of a range that this one has searched."""
        narrow = Oracle(self._context, self.history_of(searched), self.judge, searched, (before, first))
        narrow._release = self._release
        return narrow

    def history_of(self, searched: Range) -> History:
        # Earlier commits and dependencies' releases are not audited.
        spec, context = self.spec.model_copy(update={"audit": 0, "all": False}), self._context
        return History(spec, searched, context.observations, context.running, self.history.normaliser)

    def trial(self, recipe: Recipe, overlay: Overlay | None = None) -> Trial:
        """At seed 0, and counted against this oracle's budget."""
        return Trial(self._release, purpose=self._purpose, recipe=recipe, overlay=overlay)

    def _budget(self) -> tuple[int, int]:
        """How many runs it may have, and how many of those are left."""
        context, spec = self._context, self.spec
        started = [*(run.trial for run in context.observations if run.spent_a_run), *context.running]
        # Between two locks, the pin is a part of the verdict, and comes out of the search's runs.
        if context.verdict is None:
            return spec.max_runs, spec.max_runs - len(started)
        spent, shared = Counter(trial.purpose for trial in started), spec.explain_runs + context.verdict.mixture_runs
        is_kept = "torch" in self.new.versions and spec.explain_runs >= 2 * tuning.RUNS_KEPT_FOR_A_DIAGNOSIS
        limit = {
            "commit": spec.commit_runs,
            "recheck": tuning.RECHECK_RUNS,
            "diagnosis": min(tuning.DIAGNOSIS_RUNS, shared - spent["explain"]),
        }.get(self._purpose, shared - (tuning.RUNS_KEPT_FOR_A_DIAGNOSIS if is_kept else 0))
        return limit, limit - spent[self._purpose]

    @property
    def most_runs(self) -> int:
        return self._budget()[0]

    @property
    def room(self) -> Room:
        (limit, left), slots, busy = self._budget(), self._context.slots, len(self._context.pending)
        may_guess = left > tuning.BUDGET_KEPT_FROM_GUESSES * limit
        free = (min(slots, max(2, int(tuning.SLOTS_FOR_GUESSES * slots))) if may_guess else 1) - busy
        with_idle_cores = max(slots, self.history.side_by_side) - busy
        return Room(max(0, min(free, left)), max(0, min(with_idle_cores, left)))

    def answer(self, lookup: Lookup) -> Answer:
        if found := next((answer for answer in self._context.answers if answer.lookup == lookup), None):
            return found
        raise NeedError(Room(1, 1), [lookup])

    def ask_for(self, requests: Sequence[Request]) -> None:
        """It returns only if that cannot help: all have run before, and nothing is pending."""
        if not self._context.pending and self._budget()[1] <= 0:
            raise BudgetError
        # A mixture may deadlock, which is not worth the whole time-out.
        timeout = tuning.MIXTURE_SECONDS + tuning.MIXTURE_SLOWDOWN * max(
            run.seconds for run in (*self._old, *self._new)
        )
        missing = [
            replace(one, timeout=timeout) for one in requests if isinstance(one, Trial) and one not in self._runs
        ]
        if missing or self._context.pending:
            raise NeedError(self.room, missing)

    def run(self, trial: Trial) -> Observation:
        """Its result. Until that is stored, this raises NeedError or, if the runs are spent, BudgetError."""
        if trial not in self._runs:
            self.ask_for([trial])
        return self._runs[trial]

    def runs_of(self, recipe: Recipe) -> Runs:
        return runs_by_candidate(self._runs.values(), {"": self.trial(recipe)})[""].exact

    def runs_in(self, recipe: Recipe) -> Runs:
        """Those that say something of the symptom, the search's among them."""
        searched = (run for run in (*self._old, *self._new) if run.recipe == recipe)
        return [*searched, *self.judge.usable_runs(self.runs_of(recipe))]

    def leans_to(self, run: Observation) -> Behaviour | None:
        """The side that one run is nearer to, which proves nothing. None if it is like neither."""
        if not self.judge.usable(run):
            return None
        side = self._with_the_same_curve(run) or ("new" if self._weigh([run]).odds[-1] > 0 else "old")
        return side if self._is_like(run, side, symptom_only=True) else None

    def search(self, searched: Range, *, other_symptoms: bool) -> Need[Search] | Done[Search] | None:
        """In a range whose first candidate is known to be old and whose last is new. None if one of them fails."""
        history = self.history_of(searched).for_judge(self.judge)
        unusable = [
            end for end in (searched.ids[0], searched.ids[-1]) if not self.judge.usable_runs(history.exact[end])
        ]
        if not unusable:
            return search(history, searched, self.judge, self.room, other_symptoms=other_symptoms)
        if all(len(history.exact[end]) < 2 for end in unusable):
            self.ask_for(history.next_trials([end for end in unusable if end not in history.busy], self._purpose))
        return None

    def side(
        self, recipe: Recipe, overlay: Overlay | None = None, *, confirm: bool = False, symptom_only: bool = False
    ) -> Behaviour | None:
        """None if it does not run, cannot be told, or is like neither neighbour. That is never taken as evidence.

        Without `confirm` the answer only steers. A mixture must be like a neighbour in all that it shows. A commit or a
        later release may differ in anything else, and so is asked about with `symptom_only`.
        """
        if overlay is None and recipe in (self.old, self.new):
            return "old" if recipe == self.old else "new"
        first, runs = self.trial(recipe, overlay), list[Observation]()
        trials = [self.history.nth_run(first, self._first_seed + n) for n in range(tuning.MOST_RUNS_OF_A_MIXTURE)]
        if self._guide:
            guided = self.run(replace(trials[0], guide=self._guide))
            if guided.followed and not confirm:
                return guided.followed
            # One that followed neither side ran to its end.
            trials[0] = trials[0] if guided.followed else guided.trial
        for number, trial in enumerate(trials):
            if trial not in self._runs:
                self.ask_for(trials[number : max(number + 1, self._fewest_runs(runs, confirm))])
            runs.append(run := self._runs[trial])
            if not self.judge.usable(run):
                return None
            if side := (None if confirm else self._with_the_same_curve(run)) or self._side_of(runs, confirm):
                return side if all(self._is_like(run, side, symptom_only) for run in runs[:2]) else None
        return None

    def are_old(self, runs: Runs) -> bool:
        return all(map(self.judge.usable, runs)) and self._side_of(runs, confirm=True) == "old"

    def still_worse_by(self, runs: Runs) -> Judge | None:
        """The final level of the symptom's own metric, if these runs have a worse one than the old side."""
        levels = (one for one in self._other_judges if isinstance(one, LevelJudge) and one.metric == self.judge.metric)
        return next((one for one in levels if one.are_all_worse(runs, self._old)), None)

    def _weigh(self, runs: Runs) -> Evidence:
        """The last group is `runs`, if there are any."""
        neighbours = [own for own in (self._old, self._new) if own not in (self._old_end, self._new_end)]
        others = [group for group in self._mixtures_if_flaky if not runs or group[0].trial.place != runs[0].trial.place]
        return self.judge.weigh(self._old_end, self._new_end, [*neighbours, *others, *filter(None, [runs])])

    def _fewest_runs(self, runs: Runs, confirm: bool) -> int:
        """How many it takes at least, if they go on as these have."""
        if not confirm:
            return self.judge.runs_to_judge
        evidence = self._weigh(runs)
        # A pass proves less than a failure, so it is held to what the search asks of the last good version.
        looks_old = len(runs) >= self.judge.runs_to_judge and evidence.odds[-1] < 0
        fewest = evidence.confirmations[0] if looks_old else min(2, *evidence.confirmations)
        return max(self.judge.runs_to_judge, min(fewest, tuning.MOST_RUNS_OF_A_MIXTURE))

    def _side_of(self, runs: Runs, confirm: bool) -> Behaviour | None:
        if len(runs) < self._fewest_runs(runs, confirm):
            return None
        evidence = self._weigh(runs)
        needed = -math.log((1 - self.spec.confidence) / 2) if confirm else tuning.STEERING_ODDS
        if evidence.levels is None:
            needed = max(needed, tuning.FLAKY_ODDS)
        if not evidence.is_unanimous and abs(evidence.odds[-1]) < needed:
            return None
        return "new" if evidence.odds[-1] > 0 else "old"

    def _with_the_same_curve(self, run: Observation) -> Behaviour | None:
        """The side whose curve this run repeats exactly, which needs no statistics."""
        if (name := self.judge.early_stop_series) is None:
            return None
        old, new = (
            any(r.trial.seed == run.trial.seed and r.series[name].digest == run.series[name].digest for r in runs)
            for runs in (self._old, self._new)
        )
        return None if old == new else "old" if old else "new"

    def _is_like(self, run: Observation, side: Behaviour, symptom_only: bool) -> bool:
        """Half of a refactoring breaks the repro in a way of its own, which must not be taken for the regression."""
        own, other = (self._old, self._new) if side == "old" else (self._new, self._old)
        if not self.judge.is_like(run, own, other):
            return False
        judges = () if run.status != "passed" or symptom_only else self._other_judges
        return all(one.is_like(run, own, other) or one.is_like(run, other, own) for one in judges if one.usable(run))

    @cached_property
    def _other_judges(self) -> list[Judge]:
        old, new = End("", self._old), End("", self._new)
        return (
            SymptomFinder(self.spec, old, new, error=0).judges_of_usual_behaviour() if old.passed and new.passed else []
        )

    @cached_property
    def _mixtures_if_flaky(self) -> list[list[Observation]]:
        """The runs of each mixture, once one has shown the event in some runs only.

        The search's few runs may all have shown it by chance, and would then make one pass look like proof.
        """
        if not isinstance(judge := self.judge, EventJudge):
            return []
        groups: defaultdict[object, list[Observation]] = defaultdict(list)
        for run in judge.usable_runs([run for run in self._runs.values() if not run.trial.is_traced]):
            groups[run.trial.place].append(run)
        return list(groups.values()) if any(len({*map(judge.shows, runs)}) > 1 for runs in groups.values()) else []

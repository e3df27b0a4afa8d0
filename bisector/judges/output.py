"""The judges of what a repro prints whatever the seed: its values, and its wording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisector.judges.comparison import FEWEST_SEEDS
from bisector.judges.events import EventJudge
from bisector.judges.evidence import Runs
from bisector.judges.judge import Rank
from bisector.judges.luck import explains_a_number, explains_lines
from bisector.judges.places import Place, printed, quoted
from bisector.judges.results import Results
from bisector.metrics import lines, values
from bisector.metrics.values import Key, Lines
from bisector.trial import Observation
from bisector.verdict import Effect

Facts = Mapping[Key, str]


def steady_facts(place: Place, runs: Runs) -> Facts:
    """What all of the runs agree on. It takes two."""
    first, *others = [facts for run in runs if (facts := place.facts(run)) is not None] or [{}]
    varying = {key for facts in others for key in values.differing(first, facts)}
    return {key: token for key, token in first.items() if key not in varying} if others else {}


def _wordings(run: Observation, place: str) -> frozenset[tuple[str, ...]]:
    skeletons = map(lines.skeleton, printed(run, place) or ())
    return frozenset(tuple(lines.ANY_NUMBER if lines.is_mask(token) else token for token in one) for one in skeletons)


@dataclass(frozen=True, kw_only=True)
class PrintedJudge(EventJudge):
    """`samples` are one run's lines of each end."""

    place: Place
    samples: tuple[Lines, Lines] = ((), ())
    name: str = "output"
    event_is: Effect = "changed"
    fewest_events: int = 2

    def words(self, run: Observation) -> str:
        return quoted(self.place.lines(run) or (), self.samples[not self.shows(run)])


@dataclass(frozen=True, kw_only=True)
class ValuesJudge(PrintedJudge):
    """A run is bad if it breaks one of the `watched` facts of the good end or, with `of_bad`, has all of the bad's."""

    watched: Facts
    of_bad: bool = False
    rank: Rank = Rank.OUTPUT

    def shows(self, run: Observation) -> bool | None:
        if (facts := self.place.facts(run)) is None:
            return None
        if self.of_bad:
            return self.watched.keys() <= facts.keys() and not values.differing(self.watched, facts)
        return bool(values.differing(self.watched, facts))

    def words(self, run: Observation) -> str:
        shown, other = self.place.lines(run) or (), self.samples[not self.shows(run)]
        # From the line of the first value that is watched, since earlier ones may only follow the seed.
        found = values.values(shown, self.place.reference)
        start = min((found[key].line for key in self.watched if key in found), default=0)
        return quoted(shown[start:], other[start:])

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        usual = {key: token for key, token in steady_facts(self.place, runs).items() if key in self.watched}
        return not values.differing(usual, self.place.facts(run) or {})

    def may_be_luck(self, start: Runs, end: Runs) -> bool:
        one, other = ({self.place.lines(run) or () for run in runs} for runs in (start, end))
        if len(one) > 1 or len(other) > 1:
            return False
        a, b = (self.place.facts(runs[0]) or {} for runs in (start, end))
        pairs = [(a[key], b[key]) for key in values.differing(a, b)]
        are_decimals = all(lines.is_number(token) and not lines.is_integer(token) for pair in pairs for token in pair)
        is_small = are_decimals and all(explains_a_number(float(x), float(y), end[0]) for x, y in pairs)
        return (bool(pairs) and is_small) or explains_lines(one.pop(), other.pop())


@dataclass(frozen=True, kw_only=True)
class WordingJudge(PrintedJudge):
    usual: frozenset[tuple[str, ...]]
    rank: Rank = Rank.WORDING

    def shows(self, run: Observation) -> bool | None:
        return None if self.place.lines(run) is None else _wordings(run, self.place.name) != self.usual

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        return _wordings(run, self.place.name) in {_wordings(other, self.place.name) for other in runs}


def _broken(place: Place, steady: Facts, runs: Runs) -> dict[Key, int]:
    """In how many of the runs each fact is otherwise."""
    counts: dict[Key, int] = {}
    for key in (key for run in runs for key in values.differing(steady, place.facts(run) or {})):
        counts[key] = counts.get(key, 0) + 1
    return counts


def values_judge(place: Place, results: Results, others: Sequence[Runs]) -> ValuesJudge | None:
    """None unless what repeats on one end is broken on the other. `others` are the runs of other candidates."""
    counted = {result.key for result in results.counted if result.name == place.name}
    good, bad = results.good.passed, results.bad.passed
    for of_bad, own, opposite in ((False, good, bad), (True, bad, good)):
        steady = {key: token for key, token in steady_facts(place, own).items() if key in counted}
        # At a seed that only one end ran, the other might print the same.
        seeds = {run.trial.seed for run in own}
        compared = [run for run in opposite if run.trial.seed in seeds]
        broken = _broken(place, steady, compared)
        if results.may_draw_otherwise or of_bad:
            # Among many values, some look steady by chance. So it watches one, which no candidate has seen vary.
            least = len(compared) if of_bad else len(compared) / 2
            likely = [key for key in broken if broken[key] >= least]
            for runs in (runs for runs in others if likely and len(runs) > 1 and runs is not opposite):
                unsteady = _broken(place, place.facts(runs[0]) or {}, runs)
                likely = [key for key in likely if key not in unsteady]
            most = max((broken[key] for key in likely), default=0)
            broken = {key: most for key in likely if broken[key] == most}
            broken = broken if most == len(compared) else dict([*broken.items()][:1])
        if broken:
            sample = next(run for run in compared if _broken(place, {key: steady[key] for key in broken}, [run]))
            twin = next(run for run in own if run.trial.seed == sample.trial.seed)
            # A value such as `True` may repeat by chance, so it has to do so once more.
            is_coarse = all(lines.significant_digits(steady[key]) < 3 for key in broken) and len(broken) < 3
            one, other = (place.lines(run) or () for run in (twin, sample))
            return ValuesJudge(
                symptom=f"output of {place.name}",
                place=place,
                watched={key: steady[key] for key in broken},
                of_bad=of_bad,
                samples=(other, one) if of_bad else (one, other),
                fewest_runs=FEWEST_SEEDS + is_coarse,
            )
    return None


def judged_by_wording(results: Results) -> list[Place]:
    """Beside results that are numbers, other words are harmless: a repr gains a field, or a label is renamed."""
    if results.quality or results.others or results.follow_the_seed:
        return []
    decimals = {p.name for p in results.own_places if any(n % 1 for n in values.numbers(p.reference, p.reference))}
    return [place for place in results.own_places if decimals <= {place.name}]


def wording_judge(place: Place, good: Runs, bad: Runs) -> WordingJudge | None:
    """None unless the good end always prints the same words there, and the bad end never does."""
    usual, changed = ({_wordings(run, place.name) for run in runs} for runs in (good, bad))
    if len(usual) != 1 or not changed or usual <= changed:
        return None
    return WordingJudge(
        symptom=f"output of {place.name}",
        place=place,
        usual=usual.pop(),
        samples=(place.lines(good[0]) or (), place.lines(bad[0]) or ()),
        fewest_runs=FEWEST_SEEDS,
    )

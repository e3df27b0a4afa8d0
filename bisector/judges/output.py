"""The judges of what a repro prints whatever the seed: values that are always the same, and its wording."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bisector import tuning
from bisector.judges.events import EventJudge
from bisector.judges.judge import Rank
from bisector.judges.results import Results
from bisector.judges.unreached_seed import explains_a_number, explains_lines
from bisector.metrics import lines, values
from bisector.metrics.values import Key, Lines
from bisector.runs.exact import Runs
from bisector.runs.print_sites import PrintSite, printed
from bisector.trial import Observation
from bisector.verdict import Effect

# The values that one line of the repro printed, as text, by their label and position.
Printed = Mapping[Key, str]


def steady_values(site: PrintSite, runs: Runs) -> Printed:
    """Those that all of the runs agree on. It takes two runs."""
    first, *others = [shown for run in runs if (shown := site.printed_values(run)) is not None] or [{}]
    varying = {key for shown in others for key in values.differing(first, shown)}
    return {key: token for key, token in first.items() if key not in varying} if others else {}


def _wordings(run: Observation, site: str) -> frozenset[tuple[str, ...]]:
    skeletons = map(lines.skeleton, printed(run, site) or ())
    return frozenset(tuple(lines.ANY_NUMBER if lines.is_mask(token) else token for token in one) for one in skeletons)


@dataclass(frozen=True, kw_only=True)
class PrintedJudge(EventJudge):
    site: PrintSite
    # For the report: what a good run and a bad one printed there.
    samples: tuple[Lines, Lines] = ((), ())
    name: str = "output"
    event_is: Effect = "changed"
    fewest_events: int = 2


@dataclass(frozen=True, kw_only=True)
class ValuesJudge(PrintedJudge):
    """A run is bad if it differs from a `watched` value of the good end or, with `of_bad`, has all of the bad end's."""

    watched: Printed
    of_bad: bool = False
    rank: Rank = Rank.OUTPUT

    def shows(self, run: Observation) -> bool | None:
        if (shown := self.site.printed_values(run)) is None:
            return None
        if self.of_bad:
            return self.watched.keys() <= shown.keys() and not values.differing(self.watched, shown)
        return bool(values.differing(self.watched, shown))

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        usual = {key: token for key, token in steady_values(self.site, runs).items() if key in self.watched}
        return not values.differing(usual, self.site.printed_values(run) or {})

    def may_be_random(self, start: Runs, end: Runs) -> bool:
        one, other = ({self.site.lines(run) or () for run in runs} for runs in (start, end))
        if len(one) > 1 or len(other) > 1:
            return False
        a, b = (self.site.printed_values(runs[0]) or {} for runs in (start, end))
        small = [_is_small_change(a[key], b[key], end[0]) for key in values.differing(a, b)]
        return (bool(small) and all(small)) or explains_lines(one.pop(), other.pop())


def _is_small_change(old: str, new: str, run: Observation) -> bool:
    are_decimals = all(lines.is_number(token) and not lines.is_integer(token) for token in (old, new))
    return are_decimals and explains_a_number(float(old), float(new), run)


@dataclass(frozen=True, kw_only=True)
class WordingJudge(PrintedJudge):
    """A run is bad if its lines, without their numbers, are not the `usual` ones."""

    usual: frozenset[tuple[str, ...]]
    rank: Rank = Rank.WORDING

    def shows(self, run: Observation) -> bool | None:
        return None if self.site.lines(run) is None else _wordings(run, self.site.name) != self.usual

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        return _wordings(run, self.site.name) in {_wordings(other, self.site.name) for other in runs}


def values_judge(site: PrintSite, results: Results, others: Sequence[Runs]) -> ValuesJudge | None:
    """None unless a value that is steady on one end differs on the other. `others` are the runs of other versions."""
    counted = {result.key for result in results.counted if result.name == site.name}
    good, bad = results.good.passed, results.bad.passed
    for of_bad, own, opposite in ((False, good, bad), (True, bad, good)):
        steady = {key: token for key, token in steady_values(site, own).items() if key in counted}
        # At a seed that only one end ran, the other might print the same.
        own_by_seed = {run.trial.seed: run for run in reversed(own)}
        compared = [run for run in opposite if run.trial.seed in own_by_seed]
        changes = _count_changes(site, steady, compared)
        keys = list(changes)
        if results.draws_differ or of_bad:
            elsewhere = [runs for runs in others if runs is not opposite]
            keys = _least_likely_by_chance(site, steady, changes, len(compared), elsewhere, of_bad=of_bad)
        if keys:
            return _judge_of(site, {key: steady[key] for key in keys}, own_by_seed, compared, of_bad)
    return None


def _count_changes(site: PrintSite, expected: Printed, runs: Runs) -> Counter[Key]:
    """In how many of the runs each value is not as expected."""
    return Counter(key for run in runs for key in values.differing(expected, site.printed_values(run) or {}))


def _least_likely_by_chance(
    site: PrintSite, steady: Printed, changes: Counter[Key], runs: int, elsewhere: Sequence[Runs], *, of_bad: bool
) -> list[Key]:
    """Among many values, some look steady by chance. Take those that change most, and vary in no other version."""
    keys = [key for key, count in changes.items() if count >= (runs if of_bad else runs / 2)]
    for group in elsewhere:
        if keys and len(group) > 1:
            varying = _count_changes(site, site.printed_values(group[0]) or {}, group)
            # Where the bad end is stuck at one value, every good version varies, but never gives that one.
            unlike = _count_changes(site, steady, group) if of_bad else Counter[Key]()
            keys = [key for key in keys if key not in varying or unlike[key] == len(group)]
    most = max((changes[key] for key in keys), default=0)
    keys = [key for key in keys if changes[key] == most]
    return keys if most == runs else keys[:1]


def _judge_of(
    site: PrintSite, watched: Printed, steady_runs: Mapping[int, Observation], others: Runs, of_bad: bool
) -> ValuesJudge:
    changed = next(run for run in others if _count_changes(site, watched, [run]))
    steady, other = (site.lines(run) or () for run in (steady_runs[changed.trial.seed], changed))
    # A value or two such as `True` may repeat by chance, so they have to do so once more.
    is_coarse = len(watched) <= 2 and all(lines.significant_digits(t) < tuning.FINE_DIGITS for t in watched.values())
    return ValuesJudge(
        symptom=site.symptom,
        site=site,
        watched=watched,
        of_bad=of_bad,
        samples=(other, steady) if of_bad else (steady, other),
        fewest_runs=tuning.FEWEST_SEEDS + is_coarse,
    )


def judged_by_wording(results: Results) -> list[PrintSite]:
    """Beside results that are numbers, other words are harmless: a repr gains a field, or a label is renamed."""
    if results.quality_series or results.other_series or results.seed_dependent:
        return []
    with_decimals = {s.name for s in results.own_sites if any(n % 1 for n in values.numbers(s.reference, s.reference))}
    return [site for site in results.own_sites if with_decimals <= {site.name}]


def wording_judge(site: PrintSite, good: Runs, bad: Runs) -> WordingJudge | None:
    """None unless the good end always prints the same words there, and the bad end never does."""
    usual, changed = ({_wordings(run, site.name) for run in runs} for runs in (good, bad))
    if len(usual) != 1 or not changed or usual <= changed:
        return None
    samples = site.lines(good[0]) or (), site.lines(bad[0]) or ()
    return WordingJudge(
        symptom=site.symptom, site=site, usual=usual.pop(), samples=samples, fewest_runs=tuning.FEWEST_SEEDS
    )

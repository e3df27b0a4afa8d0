"""Differences that do not make a version bad. A "no difference" mentions each, in case it is what the user is after."""

import math
import statistics
from dataclasses import dataclass

from bisector import tuning
from bisector.judges import level_model, output
from bisector.judges.change import ChangeJudge, change_judges
from bisector.judges.comparison import End
from bisector.judges.measures import Cost, FinalLevel, Measure
from bisector.judges.random_words import sites_with_other_words
from bisector.judges.results import Result, Results
from bisector.metrics import lines, values
from bisector.metrics.names import is_cost
from bisector.runs.print_sites import LIBRARY, PrintSite, printed


@dataclass(frozen=True)
class Harmless:
    """How the bad end differs from the good one."""

    results: Results
    fails_while_exiting: bool
    # Packages that it needs and does not declare.
    undeclared: list[str]
    # For each line of the repro that prints other words: the words that it gained.
    reworded: dict[str, list[str]]
    # Something that repeats exactly on the good end, and is otherwise at the same seed.
    exact_change: ChangeJudge | None
    changed_banner: Result | None
    new_warning: str | None
    new_library_line: str | None
    # Times, memory and volatile series, each with the median of the good end and of the bad one.
    shifts: list[tuple[Measure, float, float]]


def harmless_differences(results: Results) -> Harmless:
    good, bad = results.good, results.bad
    old, new = ({line for run in end.passed if run.recipe for line in run.recipe.repairs} for end in (good, bad))
    reworded = [site for site in results.own_sites if output.wording_judge(site, good.passed, bad.passed)]
    return Harmless(
        results,
        fails_while_exiting=any(run.failure for run in bad.passed) and not any(run.failure for run in good.passed),
        undeclared=sorted(new - old),
        reworded={site.name: _gained_words(site, good, bad) for site in reworded},
        exact_change=_exact_change(results) if results.pairs else None,
        changed_banner=_changed_banner(results),
        new_warning=_new_warning(results),
        new_library_line=_new_library_line(results),
        shifts=_shifts(results),
    )


def _gained_words(site: PrintSite, good: End, bad: End) -> list[str]:
    old, new = (
        [{word for line in site.lines(run) or () for word in values.words(line)} for run in end.passed]
        for end in (good, bad)
    )
    return sorted(set.intersection(*new) - set.union(*old))


def _exact_change(results: Results) -> ChangeJudge | None:
    (a, b), repeats = results.pairs[0], results.good.at_seed_0
    differing = {result.name for result in results.differences_by_seed[0]}
    only_reworded = {site.name for site in results.own_sites if output.wording_judge(site, [a], [b])} - differing
    only_reworded -= {site.name for site in sites_with_other_words(results)}
    counted = {result.name for result in results.counted}
    for judge in change_judges(results.spec, [a], [b]) if len(repeats) > 1 else ():
        is_a_result = (judge.metric or judge.site) in counted and judge.site not in (LIBRARY, *only_reworded)
        if is_a_result and judge.shows(b) and not any(map(judge.shows, repeats)):
            return judge
    return None


def _changed_banner(results: Results) -> Result | None:
    constants = (one for one in results.banners if len(results.pairs) > 1 and one not in results.seed_dependent)
    return next((one for one in constants if all(one.differs(*pair) for pair in results.pairs)), None)


def _new_warning(results: Results) -> str | None:
    old, new = (run.output for run in results.pairs[0]) if results.pairs else (None, None)
    return next((line for line in new.warnings if line not in old.warnings), None) if old and new else None


def _new_library_line(results: Results) -> str | None:
    """Not a table's border, a line that only has other numbers, or one that is another on each run, such as an id."""
    if not results.pairs or not all(run.output for run in results.pairs[0]) or results.pairs[0][1].tests:
        return None
    on_good, on_bad = (
        [{lines.skeleton(line): line for line in printed(run, LIBRARY) or ()} for run in end.passed]
        for end in (results.good, results.bad)
    )
    new = set(on_bad[0]).intersection(*on_bad).difference(*on_good)
    return next((line for wording, line in on_bad[0].items() if wording in new and any(map(str.isalpha, line))), None)


def _shifts(results: Results) -> list[tuple[Measure, float, float]]:
    found: list[tuple[Measure, float, float]] = []
    for kind, least in tuning.LEAST_COST_TO_MENTION.items():
        if (medians := _if_clearly_apart(Cost(kind=kind), results)) and medians[1] - medians[0] > least:
            found.append((Cost(kind=kind), *medians))
    for name, series in results.good_series.items():
        if (series.volatile or is_cost(name)) and (medians := _if_clearly_apart(FinalLevel(metric=name), results)):
            return [*found, (FinalLevel(metric=name), *medians)]
    return found


def _if_clearly_apart(measure: Measure, results: Results) -> tuple[float, float] | None:
    """The two ends' medians, if every run of one lies well beyond every run of the other."""
    a, b = (
        [value for run in (*end.runs, *end.repeats) if (value := measure.value(run)) and 0 < value < math.inf]
        for end in (results.good, results.bad)
    )
    if len(a) < 2 or len(b) < tuning.FEWEST_SEEDS:
        return None
    if min(b) <= tuning.COST_RATIO * max(a) and min(a) <= tuning.COST_RATIO * max(b):
        return None
    # With seeds that no two runs share, so that nothing is paired.
    one, other = ([(sign * n, math.log(v)) for n, v in enumerate(side, 1)] for sign, side in ((-1, a), (1, b)))
    is_clear = level_model.surprise(one, other) > tuning.COST_SURPRISE
    return (statistics.median(a), statistics.median(b)) if is_clear else None

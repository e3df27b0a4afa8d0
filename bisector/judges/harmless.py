"""Differences that are no symptom. An all-clear names each, with the option that would bisect it."""

import math
import re
import shlex
import statistics
from collections.abc import Iterator

from bisector.judges import level_model, output
from bisector.judges.change import change_judges
from bisector.judges.comparison import End
from bisector.judges.measures import Cost, FinalLevel, Measure
from bisector.judges.places import LIBRARY, printed
from bisector.judges.results import Results
from bisector.metrics import lines, values
from bisector.metrics.names import is_cost
from bisector.trial import Observation

# A cost is mentioned if every run of one end lies this many times beyond every run of the other, and that is so many
# standard deviations from chance.
_COST_RATIO, _COST_SURPRISE = 1.3, 3.0
# Seconds and megabytes.
_LEAST_COST = {"time": 0.1, "memory": 5}
_MOST_WORDS = 5


def _option_for(line: str) -> str:
    words = max(re.findall(r"[^\W\d][\w :,-]*\w", re.sub(r"<\w+>", "|", line)), key=len, default=line)
    return f"--bad-if {shlex.quote(words[:50].strip())}"


def _new_banner(good: End, bad: End) -> str | None:
    """Not a line that only has other numbers, nor one that is another on each run, such as a run's id."""
    on_good, on_bad = (
        [{lines.skeleton(line): line for line in printed(run, LIBRARY) or ()} for run in end.passed]
        for end in (good, bad)
    )
    for wording, line in on_bad[0].items():
        if all(wording in shown for shown in on_bad) and not any(wording in shown for shown in on_good):
            return line
    return None


def _rewordings(results: Results) -> Iterator[str]:
    good, bad = results.good, results.bad
    for place in results.own_places:
        if output.wording_judge(place, good.passed, bad.passed):
            old, new = (
                [{word for line in place.lines(run) or () for word in values.words(line)} for run in end.passed]
                for end in (good, bad)
            )
            gained = sorted(set.intersection(*new) - set.union(*old))[:_MOST_WORDS]
            words = ", ".join(f"`{word}`" for word in gained)
            change = f"has gained {words}: {_option_for(gained[0])} finds where" if gained else "is worded otherwise"
            yield f"What {bad.name} prints at {place.name} {change}."


def _at_the_same_seed(results: Results, a: Observation, b: Observation) -> Iterator[str]:
    good, bad = results.good, results.bad
    counted = {result.name for result in results.counted}
    judges = [judge for judge in change_judges(results.spec, [a], [b]) if (judge.metric or judge.place) in counted]
    # `--judge change` can follow only what repeats exactly.
    repeating = [j for j in judges if len(good.at_seed_0) > 1 and not any(map(j.shows, good.at_seed_0))]
    differing = {result.name for result in results.differences(a, b)}
    reworded = {place.name for place in results.own_places if output.wording_judge(place, [a], [b])} - differing
    if own := next((j for j in repeating if j.shows(b) and j.place not in (LIBRARY, *reworded)), None):
        cause = "as rounding would have it"
        if differing:
            cause = "which may be other random numbers, or a change that no measure here sees"
        contrast = f"{bad.name} {own.words(b)} and {good.name} {own.words(a)}"
        yield f"At the same seed, {contrast}, {cause}: --judge change finds where."
    constants = (one for one in results.banners if len(results.pairs) > 1 and one not in results.follow_the_seed)
    if banner := next((one for one in constants if all(one.differs(*pair) for pair in results.pairs)), None):
        yield f"In what a library prints, {bad.name} {banner.words(b)} and {good.name} {banner.words(a)}."
    if a.output and b.output:
        if warning := next((line for line in b.output.warnings if line not in a.output.warnings), None):
            yield f"{bad.name} has a new warning, `{warning}`: {_option_for(warning)} finds where."
        if not b.tests and (line := _new_banner(good, bad)):
            yield f"A library prints a new line, `{line[:100]}`: {_option_for(line)} finds where."


def _beyond_the_noise(measure: Measure, good: End, bad: End) -> tuple[float, float] | None:
    """The two ends' medians, if their runs are clearly apart."""
    a, b = (
        [v for run in (*end.runs, *end.repeats) if (v := measure.value(run)) and 0 < v < math.inf]
        for end in (good, bad)
    )
    if len(a) < 2 or len(b) < 3 or not (min(b) > _COST_RATIO * max(a) or min(a) > _COST_RATIO * max(b)):
        return None
    # With seeds that no two runs share, so that nothing is paired.
    one, other = ([(sign * n, math.log(v)) for n, v in enumerate(side, 1)] for sign, side in ((-1, a), (1, b)))
    return (statistics.median(a), statistics.median(b)) if level_model.surprise(one, other) > _COST_SURPRISE else None


def _costs(results: Results) -> Iterator[str]:
    good, bad = results.good, results.bad
    for judge, least in _LEAST_COST.items():
        if (found := _beyond_the_noise(Cost(kind=judge), good, bad)) and found[1] - found[0] > least:
            yield f"{bad.name} takes {found[1] / found[0]:.1f} times the {judge}: --judge {judge} finds where."
    for name in (name for name, series in results.on_good.items() if series.volatile or is_cost(name)):
        if found := _beyond_the_noise(FinalLevel(metric=name), good, bad):
            yield f"Beyond its noise, {name} goes from {found[0]:.3g} to {found[1]:.3g}."
            return


def harmless_differences(results: Results) -> list[str]:
    good, bad, hints = results.good, results.bad, []
    if any(run.failure for run in bad.passed) and not any(run.failure for run in good.passed):
        hints.append(
            f"{bad.name} crashes or hangs while exiting, after the repro has ended: --judge crash finds where."
        )
    old, new = ({line for run in end.passed if run.recipe for line in run.recipe.repairs} for end in (good, bad))
    if new - old:
        hints.append(f"{bad.name} imports only with {', '.join(sorted(new - old))}, which it does not declare.")
    hints += _rewordings(results)
    hints += _at_the_same_seed(results, *results.pairs[0]) if results.pairs else ()
    return [*hints, *_costs(results)]


def unseen_difference(results: Results) -> str | None:
    """What a limit left out, if the ends differ in it and that could be a symptom."""
    if results.spec.metric or results.spec.judge == "crash" or not results.pairs:
        return None
    a, b = results.pairs[0]
    # What differs between two runs of the good end says nothing.
    varying = {part.kind for run in results.good.at_seed_0[1:] for part in run.left_out if part not in a.left_out}
    for part in (*b.left_out, *a.left_out):
        if (part in a.left_out and part in b.left_out) or part.kind in varying:
            continue
        # Where the lines that were kept differ harmlessly, so will the rest.
        if part.kind == "series" or (a.output and b.output and a.output.own == b.output.own):
            return part.what
    return None

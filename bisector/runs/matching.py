"""Series are matched by their values before their names, so that a renamed or relabelled one is still compared."""

import difflib
import itertools
import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from bisector import tuning
from bisector.metrics import curves, lines
from bisector.metrics.curves import mean_of_last_quarter, shape_of
from bisector.metrics.names import better_by_name, is_positional, is_tiny_by_nature
from bisector.runs.exact import Runs
from bisector.trial import Observation, Series

# In last digits: the least value that has two digits of its own, and the most that rounding moves a value.
_TWO_DIGITS, _MOST_ROUNDING = 10, 0.51
# What each kind of evidence adds to a score of at most 3 for similar names and values.
_SAME_VALUES, _SAME_LABEL = 8, 4
_TRAINING, _HELD_OUT = re.compile(r"train"), re.compile(r"val|test|dev")


def _is_rounded_by_its_format(series: Series) -> bool:
    """Whether its digits were cut by a format such as `.2f`. A plain `0.01` may be the whole value."""
    is_detailed = not series.own and abs(series.tail) >= _TWO_DIGITS * series.last_digit
    return 0 < series.last_digit < tuning.COARSEST_FORMAT and (is_detailed or len({*series.sketch}) > 2)


def _rounded(series: Series, digit: float) -> Series:
    """As if it had been printed with this last digit, and measured on the points that were kept."""
    if series.shape is None or not all(map(math.isfinite, series.shape.values)):
        return series
    decimals = round(-math.log10(digit))
    values = tuple(round(value, decimals) for value in series.shape.values)
    if series.count > len(values):
        shape, tail = replace(series.shape, values=values, roughness=curves.roughness(values)), series.tail
    else:
        shape, tail = shape_of(series.shape.steps, values), mean_of_last_quarter(values)
    return replace(series, tail=tail, shape=shape, sketch=tuple(round(value, decimals) for value in series.sketch))


def format_error(one: Series, other: Series) -> float:
    """How far apart the way that two series were printed can put the same value."""
    coarser = max(one, other, key=lambda series: series.last_digit)
    is_reformatted = one.last_digit != other.last_digit and _is_rounded_by_its_format(coarser)
    return max(lines.flip_of(coarser.last_digit), _MOST_ROUNDING * coarser.last_digit if is_reformatted else 0.0)


def same_values(name: str, one: Series, other: Series) -> bool:
    """Whether two series are equal but for rounding."""
    if one.digest and one.digest == other.digest:
        return True
    # A progress bar is redrawn by the clock, so it may give any number of points.
    if one.count != other.count and "bar" not in (one.source, other.source):
        return False
    slack, may_be_error = format_error(one, other), not is_tiny_by_nature(name)

    def is_close(a: float, b: float) -> bool:
        return lines.are_close(a, b, slack) or (may_be_error and lines.is_rounding_error(a, b))

    if not is_close(one.tail, other.tail):
        return False
    pairs = _paired_points(one, other)
    are_counts = not (one.last_digit or other.last_digit) and all(a % 1 == b % 1 == 0 for a, b in pairs[1:] or pairs)
    if are_counts:
        return all(a == b for a, b in pairs)
    return all(itertools.starmap(is_close, pairs)) and _have_the_same_spikes(one, other, slack)


def _paired_points(one: Series, other: Series) -> list[tuple[float, float]]:
    """The final levels first."""
    pairs = [(one.tail, other.tail), *zip(one.sketch, other.sketch, strict=False)]
    if one.shape and other.shape and one.shape.steps == other.shape.steps:
        pairs += zip(one.shape.values, other.shape.values, strict=True)
    return pairs


def _have_the_same_spikes(one: Series, other: Series, slack: float) -> bool:
    """A spike may lie between the points that were kept."""
    if not (one.shape and other.shape):
        return True
    extent = max((abs(a) for a, _ in _paired_points(one, other) if math.isfinite(a)), default=0.0)
    room = 2 * max(slack, lines.ROUNDING, lines.RELATIVE_ROUNDING * extent)
    return lines.are_close(one.shape.rise, other.shape.rise, room) and lines.are_close(
        one.shape.fall, other.shape.fall, room
    )


def without_mixed(series: dict[str, Series]) -> dict[str, Series]:
    """Without a `loss` that mixes `Training loss` and `Validation loss` lines, since each has a series of its own."""
    wholes = {one.part_of for one in series.values() if one.part_of}
    return {name: one for name, one in series.items() if name not in wholes or one.label is not None}


def _in_units_of(series: Series, like: Series) -> Series:
    """From a share to a percentage, or back."""
    factor = 100 if like.percent else 1 / 100
    ratio = series.tail * factor / (like.tail or 1)
    if series.percent == like.percent or not 1 / tuning.SAME_UNIT_RATIO < ratio < tuning.SAME_UNIT_RATIO:
        return series
    shape = series.shape and replace(
        series.shape,
        values=tuple(factor * value for value in series.shape.values),
        rise=factor * series.shape.rise,
        fall=factor * series.shape.fall,
        roughness=factor * series.shape.roughness,
    )
    sketch, digit = tuple(factor * value for value in series.sketch), factor * series.last_digit
    return replace(
        series, tail=factor * series.tail, sketch=sketch, shape=shape, last_digit=digit, percent=like.percent
    )


def _nearness(one: float, other: float) -> float:
    nearness = 1 - abs(one - other) / (abs(one) + abs(other) or 1)
    return nearness if math.isfinite(nearness) else 0.0


def _start_and_end_alike(one: Series, other: Series) -> bool:
    """Whether two curves of one length start and end near each other."""
    edges = zip((*one.sketch[:1], one.tail), (*other.sketch[:1], other.tail), strict=False)
    return one.count == other.count > 2 and all(_nearness(a, b) > tuning.NEAR_VALUES for a, b in edges)


def _may_be_renamed(old: str, series: Series, new: str, other: Series) -> bool:
    if is_positional(old) or is_positional(new):
        return series.source == other.source and series.count == other.count
    names = series.part_of or old, other.part_of or new
    better, other_better = map(better_by_name, names)
    if better:
        on_other_data = any(_TRAINING.search(a) and _HELD_OUT.search(b) for a, b in ((old, new), (new, old)))
        # The new name may not say that it measures quality.
        return (better == other_better or _start_and_end_alike(series, other)) and not on_other_data
    has_a_similar_name = difflib.SequenceMatcher(None, *names).ratio() >= tuning.SIMILAR_NAMES
    return has_a_similar_name or (bool(other_better) and _start_and_end_alike(series, other))


class Matcher:
    """Gives any run's series the names that they have in `reference`, rounded to the fewest digits that any prints."""

    def __init__(self, reference: Runs, others: Runs, mixtures: Runs = ()) -> None:
        """`mixtures` are runs of no candidate, whose values may still show that two names are one series."""
        self._all = {name: one for run in reversed(reference) for name, one in run.series.items()}
        known = {name: one for run in reversed(reference) for name, one in without_mixed(run.series).items()}
        # At a seed that prints only one of two labels, that label has the plain name.
        self._known = {name: one for name, one in known.items() if f"{one.label}/{name}" not in known}
        self._runs, self._mixtures = (*reference, *others), mixtures
        self._renames: dict[tuple[str, ...], dict[str, str]] = {}
        # The formats that need no change. Most runs have one of a few, and may have hundreds of series.
        self._alike_already: set[int] = set()

    def matched(self, run: Observation) -> Observation:
        run, digits = self._renamed(run), self._coarsest_digits
        if not digits or digits.keys().isdisjoint(run.series):
            return run
        return replace(
            run, series={n: _rounded(one, digits[n]) if n in digits else one for n, one in run.series.items()}
        )

    @cached_property
    def _coarsest_digits(self) -> dict[str, float]:
        """Of each series that some candidates print with fewer digits than others."""
        found: defaultdict[str, list[Series]] = defaultdict(list)
        first_of_each_format: dict[int, Observation] = {}
        for run in self._runs:
            first_of_each_format.setdefault(run.series_format, run)
        for run in first_of_each_format.values():
            for name, series in self._renamed(run).series.items():
                if series.last_digit:
                    found[name].append(series)
        coarsest = {name: max(each, key=lambda series: series.last_digit) for name, each in found.items()}
        return {
            name: series.last_digit
            for name, series in coarsest.items()
            if _is_rounded_by_its_format(series)
            and any(other.last_digit < series.last_digit / 2 for other in found[name])
        }

    def _renamed(self, run: Observation) -> Observation:
        if not run.series or run.series_format in self._alike_already:
            return run
        if (names := tuple(run.series)) not in self._renames:
            self._renames[names] = self._new_names(run)
        renames, known = self._renames[names], self._known
        if not renames and all(one.percent == known.get(name, one).percent for name, one in run.series.items()):
            self._alike_already.add(run.series_format)
            return run
        series = {name: one for name, one in run.series.items() if name not in renames}
        for old, new in renames.items():
            series[new] = replace(run.series[old], part_of=known[new].part_of)
            if (whole := known[new].part_of) in self._all:
                series.setdefault(whole, replace(run.series[old], label=None, part_of=""))
        return replace(run, series={name: _in_units_of(one, known.get(name, one)) for name, one in series.items()})

    def _new_names(self, run: Observation) -> dict[str, str]:
        """For each series that has another name in the reference."""
        own = without_mixed(run.series)
        if own.keys() == self._known.keys():
            return {}
        # Where a figure gains a line, the same position is another series.
        kept = {name for name in own.keys() & self._known.keys() if not is_positional(name)}
        lost, new = ([name for name in side if name not in kept] for side in (own, self._known))
        scores = [(self._likeness(a, own[a], b), a, b) for a, b in itertools.product(lost, new)]
        pairs: dict[str, str] = {}
        for score, old, name in sorted(scores, key=lambda entry: -entry[0]):
            if score and old not in pairs and name not in pairs.values():
                pairs[old] = name
        return {old: name for old, name in pairs.items() if old != name}

    def _likeness(self, old: str, series: Series, new: str) -> float:
        """0 if they cannot be one series. Equal values beat equal labels, which beat similar names."""
        other = self._known[new]
        similar = difflib.SequenceMatcher(None, old, new).ratio()
        if self._gave_the_same_values(old, new):
            return _SAME_VALUES + similar
        if (series.part_of or old, series.label, series.own) == (other.part_of or new, other.label, other.own):
            return _SAME_LABEL + similar
        near = _nearness(_in_units_of(series, other).tail, other.tail) + _nearness(series.count, other.count)
        return similar + near if _may_be_renamed(old, series, new, other) else 0.0

    def _gave_the_same_values(self, old: str, new: str) -> bool:
        """At seed 0, in any run that has the reference's name for it and any that has the other."""
        runs = [run.series for run in (*self._runs, *self._mixtures) if not run.trial.seed]
        names = next((series.keys() for series in runs), None)
        # A position means the same only beside the same other series.
        with_new = {
            series[new].digest: series[new]
            for series in runs
            if new in series and (series.keys() == names or not (old in series or is_positional(new)))
        }
        with_old = {series[old].digest: series[old] for series in runs if old in series and series.keys() != names}
        pairs = itertools.product(with_old.values(), with_new.values())
        return any(same_values(new, _in_units_of(one, other), other) for one, other in pairs)

"""Words that depend on the seed, such as predicted labels or a generated text, and differ at the same seed.

Unlike numbers, they have no mean to compare. So no version is called bad for them, but they can rule out an all-clear.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bisector import tuning
from bisector.judges.comparison import CannotTell, Comparison, missing_repeats
from bisector.judges.results import Results
from bisector.judges.same_seed import share_some_draws
from bisector.metrics import values
from bisector.metrics.values import Lines
from bisector.runs.print_sites import PrintSite
from bisector.trial import Observation

Words = tuple[str, ...]


@dataclass(frozen=True)
class RandomWordsDiffer(CannotTell):
    """No number shows that the ends draw other random numbers. The lines are those of one seed."""

    old: Lines
    new: Lines


def compare_random_words(results: Results) -> Comparison | None:
    """None if they agree, or other random numbers explain that they do not."""
    for site, (old, new) in sites_with_other_words(results).items():
        # A name that is drawn anew for each run is no result.
        if need := missing_repeats(results.good, 2):
            return need
        do_repeat = len({_words(site, run) for run in results.good.at_seed_0}) == 1
        if do_repeat and not _other_draws_explain_them(results):
            return RandomWordsDiffer(site.lines(old) or (), site.lines(new) or ())
    return None


def sites_with_other_words(results: Results) -> dict[PrintSite, tuple[Observation, Observation]]:
    """Those where they differ at many seeds, each with the two runs of one."""
    found = {}
    for site in results.own_sites:
        old, new = ([_words(site, pair[side]) for pair in results.pairs] for side in (0, 1))
        if len(set(old)) < 2:
            continue
        reworded = _usual_and_own(old, new) | _usual_and_own(new, old)
        differing = [
            pair
            for pair, one, other in zip(results.pairs, old, new, strict=True)
            if _without(reworded, one) != _without(reworded, other)
        ]
        if len(differing) > max(1, tuning.SHARE_OF_SEEDS_THAT_DIFFER * len(old)):
            found[site] = differing[0]
    return found


def _words(site: PrintSite, run: Observation) -> Words:
    return tuple(word for line in site.lines(run) or () for word in values.words(line))


def _usual_and_own(runs: Sequence[Words], others: Sequence[Words]) -> set[str]:
    """What most of these runs print and none of the others, as the old or the new name of a field."""
    counts, elsewhere = Counter(word for run in runs for word in set(run)), set[str]().union(*others)
    return {word for word, count in counts.items() if 2 * count > len(runs) and word not in elsewhere}


def _without(unwanted: set[str], words: Words) -> Words:
    return tuple(word for word in words if word not in unwanted)


def _other_draws_explain_them(results: Results) -> bool:
    """Numbers beside a label are compared label by label, so they can differ for the words' sake. A loss cannot."""
    if any(result.name in results.quality_series for result in results.differing):
        return True
    return not share_some_draws(results) and any(
        result.number(results.good.passed[0]) is not None and not (result.key and result.key[1] == values.COUNT)
        for result in results.differing & results.seed_dependent
    )

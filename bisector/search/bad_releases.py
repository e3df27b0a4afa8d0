"""Which releases are bad by each of a search's findings. With two regressions, one judge's good releases may be bad."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from bisector import tuning
from bisector.search.belief import Belief, Window
from bisector.search.boundary import Boundary
from bisector.search.conclusion import Conclusion


@dataclass(frozen=True)
class Fault:
    """One symptom, from its boundary outwards."""

    boundary: Boundary
    # The releases whose runs show it, and those between two of them whose own runs do not tell.
    shown: tuple[str, ...]
    enclosed: tuple[str, ...]


def faults(conclusion: Conclusion) -> Iterator[Fault]:
    """That of the leading boundary first. A change for the better is none, unless the search is for a fix."""
    whole = conclusion.search.whole
    not_narrowed = [
        Boundary(Belief(whole.history, part.range, part.judge), Window(0, len(part.range.ids) - 1, 1.0), "budget")
        for part in conclusion.search.unexplained
        if part.judge
    ]
    for boundary in (*conclusion.boundaries, *not_narrowed):
        leads = not conclusion.doubt and boundary is conclusion.boundaries[0]
        if not leads and boundary.judge.may_be_random(*boundary.runs):
            continue
        is_worse = boundary.effect == "worse" and not leads
        if not (is_worse or leads or whole.range.finds_fix or boundary.effect == "changed"):
            continue
        sign = 1 if is_worse or not whole.range.finds_fix else -1
        odds = {one: sign * value for one, value in _odds(boundary.belief, whole.ids).items()}
        # What the good end has too is nothing that the user calls bad.
        if leads or odds.get(whole.range.good, 0) <= 0:
            yield _fault(whole, boundary, odds, new_is_bad=sign > 0)


def _fault(whole: Belief, boundary: Boundary, odds: dict[str, float], *, new_is_bad: bool) -> Fault:
    """`odds` are those of showing the symptom."""
    ids, good = list(whole.ids if new_is_bad else whole.ids[::-1]), whole.range.good
    start = ids.index(boundary.first if new_is_bad else boundary.before)
    beyond = [one for one in ids[start:] if one != good]
    # The verdict stands for the boundary's own release, and one noisy run does not show that a symptom has gone.
    shows = dict.fromkeys(beyond[:1], True) | {
        one: odds[one] > 0
        for one in beyond[1:]
        if one in odds and not tuning.CHANGED_BACK_ODDS <= odds[one] < tuning.ODDS_OF_A_MARK
    }
    stretches = (beyond[beyond.index(a) + 1 : beyond.index(b)] for a, b in pairwise(shows) if shows[a] and shows[b])
    # It may also have come and gone before, in releases that were run for another symptom.
    unsearched = [one for one in ids[:start] if one not in boundary.belief.ids] if odds.get(good, 0) < 0 else []
    earlier = [one for one in unsearched if odds.get(one, 0) >= whole.odds_to_confirm]
    enclosed = tuple(one for stretch in stretches for one in stretch)
    return Fault(boundary, (*earlier, *filter(shows.get, shows)), enclosed)


def _odds(belief: Belief, candidates: list[str]) -> dict[str, float]:
    """Of being new, also for those outside the stretch that the belief is about."""
    judge, own = belief.judge, {belief.ids[index]: odds for index, odds in belief.odds.items()}
    runs = {one: judge.usable_runs(belief.history.exact.get(one, ())) for one in candidates if one not in belief.ids}
    runs = {one: usable for one, usable in runs.items() if len(usable) >= judge.runs_to_judge}
    if not runs:
        return own
    evidence = judge.weigh(belief.usable[0], belief.usable[belief.last], list(runs.values()))
    return own | dict(zip(runs, evidence.odds.tolist(), strict=True))

"""Which of the pins that moved between two locks is at fault, and from which of its releases on."""

from dataclasses import replace

from bisector.explain.crossings import PARTS_OF_TORCH, PYTHON, Crossings, Suspect, version_of
from bisector.explain.lines import which_lines
from bisector.explain.minimiser import minimise, sift
from bisector.explain.oracle import Oracle
from bisector.explain.packages import culprit_of, own_releases
from bisector.trial import Recipe

# Mixtures that may fail to run before plain halving is given up.
_PATIENCE = 3
_MOST_ROUNDS = 3


def _moved(old: Recipe, new: Recipe) -> list[str]:
    names = [*sorted(old.versions.keys() | new.versions.keys()), PYTHON]
    return [name for name in names if version_of(old, name) != version_of(new, name)]


def _likelihood(name: str) -> tuple[bool, bool, str]:
    return name.startswith(PARTS_OF_TORCH), name != "torch", name


def _among_the_moved(oracle: Oracle) -> Suspect:
    moved, crossings = _moved(oracle.old, oracle.new), Crossings(oracle)
    if not moved:
        return Suspect(PYTHON, oracle.old, oracle.new, shown=False)
    needed = minimise(sift(moved, crossings.flips, _PATIENCE) or moved, crossings.flips)
    # Of several, some may be needed only for the culprit to run: without those nothing runs, without it all is well.
    suspects = [crossings.first_mover(name, [other for other in needed if other != name]) for name in needed]
    suspect = next((suspect for suspect in suspects if oracle.side(suspect.old) == "old"), None)
    if suspect is None:
        # With no run that is well without it, a pin is not shown to be at fault apart from those that it needs.
        tied = crossings.tied(needed) & {*oracle.old.versions, *needed}
        suspect = Suspect(
            needed[0], oracle.old, crossings.recipe(needed), inseparable=tuple(sorted(tied - {needed[0]}))
        )
    if oracle.side(suspect.new, confirm=True) != "new":
        return replace(suspect, shown=False)
    first, *others = sorted((suspect.package, *suspect.inseparable), key=_likelihood)
    return replace(suspect, package=first, inseparable=tuple(crossings.that_can_matter(others)))


def which_pin(oracle: Oracle) -> Suspect:
    """Pins that two distant locks tie together often come apart between two neighbouring releases."""
    suspect = _among_the_moved(oracle)
    if not suspect.shown:
        return suspect
    suspect = own_releases(oracle, suspect)
    for _ in range(_MOST_ROUNDS):
        if len(_moved(suspect.old, suspect.new)) == 1:
            return replace(suspect, inseparable=())
        closer = oracle.between(suspect.old, suspect.new)
        again = _among_the_moved(closer)
        if not again.shown:
            return suspect
        if again.inseparable:
            again = _by_its_lines(closer, again)
        if suspect.package in (tied := (again.package, *again.inseparable)):
            return replace(suspect, inseparable=tuple(name for name in tied if name != suspect.package))
        suspect = own_releases(closer, replace(again, together_with=suspect.together_with + again.together_with))
    return suspect


def _by_its_lines(oracle: Oracle, suspect: Suspect) -> Suspect:
    """Of packages that cannot be moved apart, the one whose files bring the change."""
    names = [name for name in (suspect.package, *suspect.inseparable) if not name.startswith(PARTS_OF_TORCH)]
    for name in names[:_MOST_ROUNDS] if len(names) > 1 else ():
        one = replace(suspect, package=name, inseparable=())
        if name in one.new.versions and any(found.files for found in which_lines(oracle, one, culprit_of(oracle, one))):
            return one
    return suspect

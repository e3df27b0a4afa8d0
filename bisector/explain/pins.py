"""The stage that finds which of the pins that moved between two locks is at fault, and its first bad release.

The oracle runs mixtures of the two locks, and says whether each behaves like the old (good) lock or the new one. When
it lacks a run it raises, `best_so_far` asks for that run, and this code is called again later.
"""

from collections.abc import Iterator
from dataclasses import replace

from bisector import tuning
from bisector.context import Context, Done, Need
from bisector.explain.asking import best_so_far
from bisector.explain.cause import PYTHON, Cause, Suspect, culprit_of, version_of
from bisector.explain.minimiser import minimise, smallest_group
from bisector.explain.oracle import Oracle, oracle_of_the_verdict
from bisector.explain.packages import among_its_releases
from bisector.explain.patches import narrower_patches
from bisector.explain.pin_mixtures import PARTS_OF_TORCH, PinMixtures
from bisector.trial import Recipe


def find_pin(context: Context) -> Need[Cause] | Done[Cause]:
    oracle = oracle_of_the_verdict(context)

    def causes() -> Iterator[Cause]:
        suspect = which_pin(oracle)
        yield Cause(oracle, suspect, culprit_of(oracle, suspect))

    return best_so_far(context, Cause(oracle), causes())


def moved_pins(old: Recipe, new: Recipe) -> list[str]:
    names = [*sorted(old.versions.keys() | new.versions.keys()), PYTHON]
    return [name for name in names if version_of(old, name) != version_of(new, name)]


def which_pin(oracle: Oracle) -> Suspect:
    """Pins that cannot be moved apart between two distant locks often can between two neighbouring releases.

    So once a pin's releases have been searched, what still moves with it there is looked at again.
    """
    suspect = _among_the_moved(oracle)
    if not suspect.is_shown:
        return suspect
    suspect = among_its_releases(oracle, suspect)
    for _ in range(tuning.MOST_PIN_ROUNDS):
        if len(moved_pins(suspect.old, suspect.new)) == 1:
            return replace(suspect, inseparable=())
        closer = oracle.between(suspect.old, suspect.new)
        again = _among_the_moved(closer)
        if not again.is_shown:
            return suspect
        if again.inseparable:
            again = _by_its_files(closer, again)
        if suspect.package in (group := (again.package, *again.inseparable)):
            # It is still the suspect. The rest of the group cannot be installed apart from it, even here.
            return replace(suspect, inseparable=tuple(name for name in group if name != suspect.package))
        # Another pin, which only moved along with the first, is at fault.
        suspect = among_its_releases(closer, replace(again, together_with=suspect.together_with + again.together_with))
    return suspect


def _among_the_moved(oracle: Oracle) -> Suspect:
    moved, mixtures = moved_pins(oracle.old, oracle.new), PinMixtures(oracle)
    if not moved:
        # The two behave differently with the very same pins, so there is nothing to name.
        return Suspect(PYTHON, oracle.old, oracle.new, is_shown=False)
    test = mixtures.brings_the_change
    needed = minimise(smallest_group(moved, test, tuning.PIN_PATIENCE) or moved, test)
    # Several pins may be needed, some only so that the repro runs at all. The one at fault is that without which
    # the others still give a good run.
    suspects = [mixtures.suspect_behind(name, [other for other in needed if other != name]) for name in needed]
    suspect = next((suspect for suspect in suspects if oracle.side(suspect.old) == "old"), None)
    if suspect is None:
        # With no good run that lacks just one of them, none is shown to be at fault apart from the others.
        others = (mixtures.moving_with(needed) & {*oracle.old.versions, *needed}) - {needed[0]}
        suspect = Suspect(needed[0], oracle.old, mixtures.recipe(needed), inseparable=tuple(sorted(others)))
    if oracle.side(suspect.new, confirm=True) != "new":
        return replace(suspect, is_shown=False)
    likeliest, *rest = sorted((suspect.package, *suspect.inseparable), key=_torch_first)
    return replace(suspect, package=likeliest, inseparable=tuple(mixtures.without_unused_gpu_parts(rest)))


def _torch_first(name: str) -> tuple[bool, bool, str]:
    return name.startswith(PARTS_OF_TORCH), name != "torch", name


def _by_its_files(oracle: Oracle, suspect: Suspect) -> Suspect:
    """Of packages that cannot be installed apart, the one whose files bring the change."""
    names = [name for name in (suspect.package, *suspect.inseparable) if not name.startswith(PARTS_OF_TORCH)]
    for name in names[: tuning.MOST_INSEPARABLE] if len(names) > 1 else ():
        one = replace(suspect, package=name, inseparable=())
        if name in one.new.versions and any(
            found.files for found in narrower_patches(oracle, one, culprit_of(oracle, one))
        ):
            return one
    return suspect

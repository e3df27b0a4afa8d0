"""The stage that finds which package is at fault: the one that was bisected, or a dependency that moved with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from bisector.commits import is_git_end
from bisector.context import Context, Done, Need
from bisector.explain.asking import BudgetError, NeedError, best_so_far, both
from bisector.explain.cause import ABSENT, PYTHON, Cause, PackageNote, Suspect, culprit_of, version_of
from bisector.explain.minimiser import minimise
from bisector.explain.oracle import Oracle, oracle_of_the_verdict
from bisector.explain.pin_mixtures import PinMixtures
from bisector.search.boundary import Boundary, large_steps
from bisector.search.conclusion import Conclusion
from bisector.search.ranges import Range, dependency_range
from bisector.trial import Lookup
from bisector.verdict import Verdict


@dataclass(frozen=True)
class NothingToExplain:
    """The verdict is a drift, or a range of releases whose commits cannot be searched, for this `problem`."""

    problem: str | None = None


def find_package(context: Context) -> Need[Cause] | Done[Cause | NothingToExplain]:
    spec, verdict = context.spec, context.verdict
    assert verdict
    if context.get(Conclusion).search.is_drift:
        return Done(NothingToExplain(), is_last=True)
    oracle = oracle_of_the_verdict(context)
    # Between releases that cannot be tested, only commits can say more.
    if verdict.outcome == "range" and not is_git_end(verdict.first):
        try:
            commits = spec.commit_runs and oracle.answer(Lookup("commits", spec.package, oracle.old, oracle.new))
        except NeedError as need:
            return Need(need.batch(context), Cause(oracle))
        if not commits or commits.span is None:
            return Done(NothingToExplain(commits.problem if commits else None), is_last=True)
    return best_so_far(context, Cause(oracle), _causes(oracle, verdict))


def _causes(oracle: Oracle, verdict: Verdict) -> Iterator[Cause]:
    suspect = _which_package(oracle)
    if suspect.package == oracle.spec.package:
        suspect = replace(suspect, not_ruled_out=verdict.suspects[:-1])
    elif suspect.package != PYTHON:
        yield Cause(oracle, suspect)
        suspect = among_its_releases(oracle, suspect)
    yield Cause(oracle, suspect, culprit_of(oracle, suspect))


def _which_package(oracle: Oracle) -> Suspect:
    """Run the new release beside the old dependencies, and the old release beside the new ones."""
    package, old, new = oracle.spec.package, oracle.old, oracle.new
    moved = [name for name, version in new.versions.items() if name != package and old.versions.get(name) != version]
    moved += [PYTHON] if old.python != new.python else []
    if not moved:
        return Suspect(package, old, new)
    mixtures = PinMixtures(oracle)
    others = [name for name in moved if package not in mixtures.moving_with([name])]
    side = partial(oracle.side, confirm=True)
    release, dependencies = mixtures.suspect(package), mixtures.recipe(others)
    by_release, by_dependencies = both(partial(side, release.new), partial(side, dependencies))
    if by_release == "new" and side(release.old) == "old":
        return replace(release, note=PackageNote.DEPENDENCIES_BRING_IT_TOO if by_dependencies == "new" else None)
    if by_release == "new" and by_dependencies != "new":
        return replace(release, old=old, is_shown=False, note=PackageNote.NO_MIXTURE_RUNS)
    if (by_release, by_dependencies) == (None, "old"):
        return replace(release, old=dependencies, new=new)
    if not others or (by_release, by_dependencies) == (None, None):
        return Suspect(package, old, new, is_shown=False, note=PackageNote.NO_MIXTURE_RUNS)
    return _which_dependency(oracle, mixtures, others, alone=by_dependencies == "new")


def _which_dependency(oracle: Oracle, mixtures: PinMixtures, names: list[str], *, alone: bool) -> Suspect:
    """`alone` means that the dependencies bring the change without the new release."""
    package = oracle.spec.package
    # The likeliest first, so that halving meets them together.
    names = sorted(names, key=lambda name: (not name.startswith(("torch", "numpy")), name == PYTHON, name))
    needed = minimise(names, mixtures.brings_the_change, [] if alone else [package])
    if not alone and not mixtures.brings_the_change(needed):
        needed = [package, *needed]
    suspect = mixtures.suspect_behind(needed[0], needed[1:])
    without, with_it = both(*(partial(oracle.side, recipe, confirm=True) for recipe in (suspect.old, suspect.new)))
    if without == "new" or with_it != "new":
        return Suspect(package, oracle.old, oracle.new, is_shown=False, note=PackageNote.RUNS_DISAGREE)
    return suspect


def among_its_releases(oracle: Oracle, suspect: Suspect) -> Suspect:
    """Narrow a dependency's two pins to two neighbouring releases."""
    name, spec = suspect.package, oracle.spec
    if name in (spec.package, PYTHON) or ABSENT in (version_of(suspect.old, name), version_of(suspect.new, name)):
        return suspect
    listed = oracle.answer(Lookup("releases", name)).releases or ()
    # Its releases in between may each need other versions of the rest.
    trial = replace(oracle.trial(suspect.new), resolve_for=name if suspect.inseparable or spec.locks else "")
    releases = dependency_range(name, suspect.old, suspect.new, listed, trial)
    if len(releases.ids) <= 2 and not spec.locks:
        return suspect
    steps = _steps_in(oracle, releases)
    if not steps:
        return replace(suspect, not_ruled_out=tuple(releases.ids[1:-1]), is_gradual=steps is not None)
    old, new = (runs[0].recipe for runs in steps[0].runs)
    assert old and new
    return replace(suspect, old=old, new=new, not_ruled_out=steps[0].suspects[:-1], boundaries=tuple(steps))


def _steps_in(oracle: Oracle, releases: Range) -> list[Boundary] | None:
    """Where the symptom changes, oldest first. Empty if it drifts, and None if the releases cannot be searched."""
    result = oracle.search(releases, other_symptoms=False)
    if result is None:
        return None
    found = result.record
    if isinstance(result, Need):
        try:
            oracle.ask_for(result.requests)
        except BudgetError:
            # Only the check for a second change is left unfinished.
            if not found.boundaries:
                raise
        if not found.boundaries:
            return None
    whole = found.whole
    effect = whole.judge.effect(whole.usable[0], whole.usable[whole.last])
    return [] if found.is_drift else large_steps([one for one in found.own_boundaries if one.effect == effect])

"""Which package is at fault: cross the two boundary environments, then bisect the culprit's own releases."""

from dataclasses import replace

from packaging.version import Version

from bisector.candidates.releases import dependency_range
from bisector.commits import is_git_end
from bisector.explain.crossings import ABSENT, PYTHON, Crossings, Suspect, version_of
from bisector.explain.minimiser import minimise
from bisector.explain.oracle import Oracle
from bisector.index import upstream
from bisector.trial import Behaviour, Lookup, Recipe
from bisector.verdict import Culprit

_UNCROSSED = "The two environments cannot be crossed, so a dependency is not ruled out."


def which_package(oracle: Oracle) -> Suspect:
    package, old, new = oracle.spec.package, oracle.old, oracle.new
    others = [name for name, version in new.versions.items() if name != package and old.versions.get(name) != version]
    if old.python != new.python:
        others.append(PYTHON)
    if not others:
        return Suspect(package, old, new)
    crossings = Crossings(oracle)
    others = [name for name in others if package not in crossings.tied([name])]
    # The likeliest first, so that halving meets them together.
    others.sort(key=lambda name: (not name.startswith(("torch", "numpy")), name == PYTHON, name))

    def side(recipe: Recipe) -> Behaviour | None:
        return oracle.side(recipe, confirm=True)

    release, dependencies = crossings.suspect(package), crossings.recipe(others)
    by_release, by_dependencies = side(release.new), side(dependencies)
    if by_release == "new" and by_dependencies != "new":
        return release if side(release.old) == "old" else replace(release, old=old, remark=_UNCROSSED, shown=False)
    if by_release == "new" and side(release.old) == "old":
        return replace(release, remark="Its newer dependencies bring the change on their own too.")
    if by_release is None and by_dependencies == "old":
        return replace(release, old=dependencies, new=new)
    if not others or (by_release is None and by_dependencies is None):
        return Suspect(package, old, new, remark=_UNCROSSED, shown=False)

    context = [] if by_dependencies == "new" else [package]
    needed = minimise(others, crossings.flips, context)
    if context and not crossings.flips(needed):
        needed = [package, *needed]
    suspect = crossings.first_mover(needed[0], needed[1:])
    if side(suspect.old) == "new" or side(suspect.new) != "new":
        remark = "A dependency is involved, but the runs do not agree on which."
        return Suspect(package, old, new, remark=remark, shown=False)
    return suspect


def own_releases(oracle: Oracle, suspect: Suspect) -> Suspect:
    """Narrow a dependency's two pins to two neighbouring releases."""
    name = suspect.package
    if name in (oracle.spec.package, PYTHON) or ABSENT in (
        version_of(suspect.old, name),
        version_of(suspect.new, name),
    ):
        return suspect
    listed = oracle.answer(Lookup("releases", name)).releases or ()
    # Its releases in between may each need other companions.
    resolves = suspect.inseparable or oracle.spec.locks
    inner = replace(oracle.trial(suspect.new), resolve_for=name if resolves else "")
    releases = dependency_range(name, suspect.old, suspect.new, listed, inner)
    if len(releases.ids) <= 2 and not oracle.spec.locks:
        return suspect
    boundary = oracle.search(releases)
    if boundary is None:
        return replace(suspect, untestable=tuple(releases.ids[1:-1]))
    old, new = (boundary.belief.usable[index][0].recipe for index in (boundary.window.before, boundary.window.first))
    assert old and new
    untestable = tuple(releases.ids[boundary.window.before + 1 : boundary.window.first])
    return replace(suspect, old=old, new=new, untestable=untestable, boundary=boundary)


def culprit_of(oracle: Oracle, suspect: Suspect) -> Culprit:
    name = suspect.package
    before, first = (version_of(recipe, name) for recipe in (suspect.old, suspect.new))
    culprit = Culprit(name, before, first, together_with=suspect.together_with, suspects=(*suspect.untestable, first))
    if name == PYTHON or before == ABSENT or is_git_end(before) or is_git_end(first):
        return culprit
    if first == ABSENT:
        return replace(culprit, constraint=f"{name}=={before}")
    fixed, broken = (">=", "<") if Version(first) > Version(before) else ("<=", ">")
    constraint = f"{name}{broken}{culprit.suspects[0]}"
    if oracle.spec.finds_fix:
        # Nobody is told to upgrade to what looks like the regression.
        constraint = "" if oracle.effect == "worse" else f"{name}{fixed}{first}"
    return replace(culprit, constraint=constraint, compare_url=upstream.compare_url(name, before, first))

"""Which package is at fault: cross the two boundary environments, then bisect the culprit's own releases."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from bisector.explain.bench import Bench
from bisector.explain.narrowing import narrow
from bisector.trial import Lookup, Recipe

PYTHON = "python"


@dataclass(frozen=True)
class Suspect:
    """`old` and `new` are environments on each side of the change. `shown` is false if crossing them failed."""

    package: str
    old: Recipe
    new: Recipe
    together_with: tuple[str, ...] = ()
    remark: str = ""
    shown: bool = True
    untestable: tuple[str, ...] = ()


def version_of(recipe: Recipe, name: str) -> str:
    return recipe.python if name == PYTHON else recipe.versions.get(name, "absent").partition("+")[0]


def _moved(bench: Bench, names: Collection[str]) -> Recipe:
    """The old environment with these at their new versions. Pins that only the new one has come with the release."""
    old, new = bench.old.versions, bench.new.versions
    arrived = new.keys() - old.keys() if bench.spec.package in names else set()
    versions = old | {name: new[name] for name in {*names, *arrived} & new.keys()}
    return Recipe(
        (bench.new if PYTHON in names else bench.old).python,
        tuple(sorted(f"{name}=={version}" for name, version in versions.items())),
        (bench.new if "torch" in names else bench.old).torch_build,
        cutoff=bench.new.cutoff,
    )


def which_package(bench: Bench) -> Suspect:
    package, old, new = bench.spec.package, bench.old, bench.new
    others = [name for name, version in new.versions.items() if name != package and old.versions.get(name) != version]
    # The likeliest first, so that halving meets them together.
    others.sort(key=lambda name: (not name.startswith(("torch", "numpy")), name))
    others += [PYTHON] * (old.python != new.python)
    if not others:
        return Suspect(package, old, new)

    release, dependencies = _moved(bench, [package]), _moved(bench, others)
    by_release, by_dependencies = bench.side(release, confirm=True), bench.side(dependencies, confirm=True)
    if by_release == "new":
        remark = "Its newer dependencies bring the change on their own too." if by_dependencies == "new" else ""
        return Suspect(package, old, release, remark=remark)
    if by_release is None and by_dependencies == "old":
        return Suspect(package, dependencies, new)
    if by_release is None and by_dependencies is None:
        remark = "The two environments cannot be crossed, so a dependency is not ruled out."
        return Suspect(package, old, new, remark=remark, shown=False)

    context = [] if by_dependencies == "new" else [package]

    def flips(names: Sequence[str]) -> bool:
        return bench.side(_moved(bench, names)) == "new"

    needed = narrow(others, flips, context)
    if context and not flips(needed):
        needed = [package, *needed]
    culprit, *partners = needed
    ends = _moved(bench, partners), _moved(bench, needed)
    if [bench.side(end, confirm=True) for end in ends] == ["new", "new"] or bench.side(ends[1], confirm=True) != "new":
        remark = "A dependency is involved, but the runs do not agree on which."
        return Suspect(package, old, new, remark=remark, shown=False)
    return Suspect(culprit, *ends, tuple(f"{name} {version_of(new, name)}" for name in partners))


def own_releases(bench: Bench, suspect: Suspect) -> Suspect:
    """Narrow a dependency's two pins to two neighbouring releases."""
    name = suspect.package
    if name in (bench.spec.package, PYTHON) or name not in suspect.old.versions:
        return suspect
    start, end = (Version(version_of(recipe, name)) for recipe in (suspect.old, suspect.new))
    listed = bench.answer(Lookup("releases", name)).releases or ()
    inside = sorted(
        (v for v in listed if min(start, end) < Version(v) < max(start, end)), key=Version, reverse=end < start
    )
    _, plus, build = suspect.new.versions[name].partition("+")

    def at(version: str) -> Recipe:
        pins = (f"{name}=={version}{plus}{build}" if pin.startswith(f"{name}==") else pin for pin in suspect.new.pins)
        return replace(suspect.new, pins=tuple(pins))

    narrowed = suspect
    untestable: set[str] = set()
    while candidates := [version for version in inside if version not in untestable]:
        middle = candidates[len(candidates) // 2]
        side = bench.side(at(middle), confirm=True)
        if side is None:
            untestable.add(middle)
        elif side == "new":
            narrowed, inside = replace(narrowed, new=at(middle)), inside[: inside.index(middle)]
        else:
            narrowed, inside = replace(narrowed, old=at(middle)), inside[inside.index(middle) + 1 :]
    return replace(narrowed, untestable=tuple(inside))

"""Is it fixed already? A run or two on the culprit's latest release, and on its main branch."""

from bisector.commits import GIT, short
from bisector.explain.oracle import BudgetError, Oracle
from bisector.trial import Behaviour, Lookup, Recipe
from bisector.verdict import Since


def since(oracle: Oracle, package: str) -> Since:
    try:
        return _since(oracle.spending("recheck"), package)
    except BudgetError:
        return Since("unknown", "Whether it is fixed is not known: a few runs of later code did not tell.")


def _since(oracle: Oracle, package: str) -> Since:
    known = oracle.newest.versions[package].partition("+")[0]
    latest = oracle.answer(Lookup("latest", package, new=oracle.newest))
    release = f"{package} {latest.ref}, the latest release,"
    if latest.recipe is None:
        subject = release if latest.ref else "The latest release"
        return Since("unknown", f"{subject} was not tried: {latest.problem}.")
    side = "new" if latest.recipe == oracle.newest else _side(oracle, latest.recipe)
    if side == "old":
        return Since("fixed", f"It is gone in {release} so the fix came after {known} and by then.", latest.ref, known)
    if side is None:
        return Since("unknown", f"Whether it is fixed is not known: {release} {oracle.why_unusable(latest.recipe)}.")

    still = f"It is still there in {release.rstrip(',')}"
    main = oracle.answer(Lookup("main", package, new=latest.recipe))
    if main.recipe is None or (source := main.recipe.source_of(package)) is None:
        return Since("still_there", f"{still}. The main branch was not tried: {main.problem}.", latest.ref)
    place = f"{main.ref} at {short(source.sha)}"
    side = _side(oracle, main.recipe)
    if side == "old":
        return Since("fixed", f"{still}, and fixed on {place}.", GIT + short(source.sha), latest.ref)
    if side is None:
        return Since("still_there", f"{still}; {place} {oracle.why_unusable(main.recipe)}.", latest.ref)
    return Since("still_there", f"It is still there on {place}, and in {release.rstrip(',')}.", GIT + short(source.sha))


def _side(oracle: Oracle, recipe: Recipe) -> Behaviour | None:
    """People act on "fixed", so that is confirmed."""
    side = oracle.side(recipe, whole_profile=False)
    return oracle.side(recipe, confirm=True, whole_profile=False) if side == "old" else side

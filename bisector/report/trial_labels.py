"""What a trial really ran. One that explains a verdict is filed under the first bad release, whatever its code."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from bisector.commits import short
from bisector.report.schemas import TrialKind
from bisector.trial import WHOLE_FILE, Observation, Overlay, Recipe, Trial

_MOST_PINS = 3


@dataclass(frozen=True)
class Labels:
    """`releases` names the environments of the search. `culprit` is the package at fault, as far as is known."""

    releases: dict[Recipe, str]
    culprit: str

    @classmethod
    def of(cls, runs: Iterable[Observation], culprit: str) -> "Labels":
        searched = (run for run in runs if not run.trial.follows_the_verdict and not run.loans)
        return cls({run.recipe: run.trial.release for run in searched if run.recipe}, culprit)

    def describe(self, trial: Trial, ran_in: Recipe | None = None) -> tuple[TrialKind, str]:
        recipe = ran_in or trial.recipe
        if recipe and recipe.loans:
            return "borrowed", f"{trial.release} with {' and '.join(map(str, recipe.loans))}"
        if recipe is None or not trial.follows_the_verdict:
            return "release", trial.release
        if trial.tracing:
            return "traced", f"{self.describe(replace(trial, tracing=None, purpose='explain'), ran_in)[1]}, traced"
        if trial.overlay:
            return "patched", _patched(recipe, trial.overlay)
        if recipe in self.releases:
            return "release", self.releases[recipe]
        # An end that is a commit is mixed with other pins like any release.
        if recipe.sources and (trial.purpose != "explain" or trial.trace):
            return "commit", _named(recipe, recipe.sources[-1].package)
        if trial.purpose == "recheck" and self.culprit in recipe.versions:
            return "later_release", f"{_named(recipe, self.culprit)}, a later release"
        return "mixture", self._mixture(recipe)

    def _mixture(self, recipe: Recipe) -> str:
        if not self.releases:
            return "a mixture of pins"
        nearest = min(self.releases, key=lambda other: len(_moved(other, recipe)))
        moved = sorted(_moved(nearest, recipe), key=lambda name: (name != self.culprit, name))
        words = [_named(recipe, name) for name in moved[:_MOST_PINS]]
        more = f" and {len(moved) - _MOST_PINS} more" if len(moved) > _MOST_PINS else ""
        return f"a mixture of pins: {self.releases[nearest]} with {', '.join(words) or 'another build'}{more}"


def _moved(one: Recipe, other: Recipe) -> set[str]:
    names = {pin.partition("==")[0] for pin in set(one.pins) ^ set(other.pins)}
    names |= {source.package for source in set(one.sources) ^ set(other.sources)}
    return names if one.python == other.python else names | {"python"}


def _named(recipe: Recipe, package: str) -> str:
    if source := recipe.source_of(package):
        return f"{package} at commit {short(source.sha)}"
    version = recipe.python if package == "python" else recipe.versions.get(package)
    return f"{package} {version}" if version else f"no {package}"


def _patched(recipe: Recipe, overlay: Overlay) -> str:
    files = sum(hunk == WHOLE_FILE for _, hunk in overlay.changes)
    counts = ((files, "file"), (len(overlay.changes) - files, "hunk"))
    taken = " and ".join(f"{count} {word}{'' if count == 1 else 's'}" for count, word in counts if count)
    donor = _named(overlay.donor, overlay.package).removeprefix(f"{overlay.package} ").removeprefix("at ")
    return f"{_named(recipe, overlay.package)}, patched with {taken or 'nothing'} of {donor}"

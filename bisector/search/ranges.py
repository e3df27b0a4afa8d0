"""An ordered range of candidates: all that the search knows of releases, commits and locks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from packaging.version import Version

from bisector.commits import Source
from bisector.releases import Release, series_of
from bisector.spec import BAD_LOCK, GOOD_LOCK, LOCKS, Spec
from bisector.trial import Recipe, Trial


@dataclass(frozen=True)
class Candidate:
    id: str
    # What runs it, at seed 0.
    trial: Trial
    download_bytes: int = 0
    # Such as "1.5" for 1.5.3.
    minor_version: str = ""


@dataclass(frozen=True)
class Range:
    package: str
    # Oldest first.
    candidates: Sequence[Candidate]
    # The good end is the newer one.
    finds_fix: bool = False

    @cached_property
    def ids(self) -> list[str]:
        return [candidate.id for candidate in self.candidates]

    @property
    def good(self) -> str:
        return self.ids[-1] if self.finds_fix else self.ids[0]

    @property
    def bad(self) -> str:
        return self.ids[0] if self.finds_fix else self.ids[-1]

    def between(self, old: str, new: str) -> "Range":
        return replace(self, candidates=self.candidates[self.ids.index(old) : self.ids.index(new) + 1])


@lru_cache(maxsize=4096)
def _candidate(release: Release) -> Candidate:
    minor_version = ".".join(map(str, series_of(release.base or release.version)))
    return Candidate(release.version, Trial(release.version), release.size, minor_version)


def release_range(spec: Spec, releases: Sequence[Release]) -> Range:
    """The range that the user asked about. A `git:` end counts as one more release."""
    return lock_range() if spec.locks else Range(spec.package, list(map(_candidate, releases)), spec.finds_fix)


def lock_range(bad: Trial | None = None) -> Range:
    """Two locks, with nothing between them. `bad` runs the bad lock with some pins held back."""
    return Range(LOCKS, [Candidate(GOOD_LOCK, Trial(GOOD_LOCK)), Candidate(BAD_LOCK, bad or Trial(BAD_LOCK))])


def dependency_range(name: str, old: Recipe, new: Recipe, listed: Iterable[str], trial: Trial) -> Range:
    """A dependency's releases from its old pin to its new one. Each runs in the new recipe, with that pin changed."""
    start, end = (recipe.versions[name].partition("+")[0] for recipe in (old, new))
    low, high = sorted(map(Version, (start, end)))
    inside = sorted((v for v in listed if low < Version(v) < high), key=Version, reverse=Version(start) == high)
    trials = {start: replace(trial, recipe=old, resolve_for="")}
    trials |= {version: replace(trial, recipe=new.with_pin(name, version)) for version in inside}
    trials[end] = replace(trial, recipe=new, resolve_for="")
    return Range(name, [Candidate(version, each) for version, each in trials.items()])


def commit_range(source: Source, shas: Iterable[str], trial: Trial, *, finds_fix: bool) -> Range:
    """Each commit runs in the recipe of `trial`, in place of the package's files."""
    assert trial.recipe
    candidates = [Candidate(sha, replace(trial, recipe=trial.recipe.running(replace(source, sha=sha)))) for sha in shas]
    return Range(source.package, candidates, finds_fix)

"""Releases of a package: their order, their dates, and the range between two ends."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from packaging.version import Version

from bisector.commits import Source
from bisector.errors import InputError
from bisector.spec import MAX_RELEASES

GRACE = timedelta(days=2)
_LATE = timedelta(days=180)


@dataclass(frozen=True)
class Release:
    """`cutoff` is the moment as of which its dependencies resolve; `size` is that of its largest wheel."""

    version: str
    uploaded: datetime | None = None
    cutoff: datetime | None = None
    size: int = 0
    yanked: bool = False
    has_wheel: bool = True
    # Of a `git:` end: its commit, the release whose files that replaces, and what the commit requires.
    source: Source | None = None
    base: str = ""
    requires: tuple[str, ...] = ()


def series_of(version: str) -> tuple[int, ...]:
    """(1, 5) for 1.5.3."""
    return Version(version).release[:2]


def wanted(release: Release, pre: bool) -> bool:
    return not release.yanked and (pre or not Version(release.version).is_prerelease)


def dated(releases: Sequence[Release]) -> list[Release]:
    """Sort by PEP 440 and give each release its cut-off."""
    ordered = sorted(releases, key=lambda release: Version(release.version))
    result: list[Release] = []
    for release, successor in zip(ordered, [*ordered[1:], None], strict=False):
        cutoff = release.uploaded.astimezone(UTC) + GRACE if release.uploaded else None
        # A late re-upload of an old series was written against the dependencies of that series.
        if result and successor and successor.uploaded and cutoff and cutoff > successor.uploaded + _LATE:
            cutoff = result[-1].cutoff
        result.append(replace(release, cutoff=cutoff))
    return result


def find(package: str, releases: Sequence[Release], typed: str, field: str) -> Release:
    wanted = Version(typed)
    for release in releases:
        if Version(release.version) == wanted:
            return release
    versions = [release.version for release in releases]
    position = sum(Version(version) < wanted for version in versions)
    near = {*versions[max(0, position - 2) : position + 2], *difflib.get_close_matches(typed, versions, n=1)}
    raise InputError(f"{package} has no release {typed}. Nearest: {', '.join(sorted(near, key=Version))}.", field)


def latest(releases: Sequence[Release], pre: bool = False) -> Release:
    offered = [release for release in releases if wanted(release, pre)]
    return (offered or releases)[-1]


def between(releases: Sequence[Release], one: str | None, other: str, pre: bool = False) -> list[Release]:
    """The releases from one end to the other, oldest first. With no `one`, all up to `other`."""
    ends = {Version(end) for end in (one, other) if end}
    chosen = [
        release
        for release in releases
        if (version := Version(release.version)) in ends
        or ((pre or not version.is_prerelease) and version < max(ends) and (one is None or version > min(ends)))
    ]
    if one and len(chosen) > MAX_RELEASES:
        raise InputError(f"The range holds {len(chosen):,} releases; the limit is {MAX_RELEASES:,}. Narrow it.", "good")
    return chosen[-MAX_RELEASES:]

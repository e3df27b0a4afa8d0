"""Finding the releases that a watch has yet to check. Polling and webhooks both end here."""

from collections.abc import Sequence

from packaging.version import Version
from sqlmodel import Session, select

from bisector import codec
from bisector.releases import Release, series_of, wanted
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.store.database import insert_new, now
from bisector.store.tables import CheckRow, WatchRow

# An sdist may be uploaded well before the wheels.
_WHEEL_WAIT_SECONDS = 86400
# Of the releases that were out before a watch began, the latest few are checked; a bisection covers the gap.
_BACKLOG = 5


def settled_at_first(history: Sequence[Release], spec: Spec) -> list[str]:
    """The releases that a new watch leaves alone."""
    later = [one.version for one in history if Version(one.version) > Version(spec.bad) and wanted(one, spec.pre)]
    to_check = {*later[-_BACKLOG:], *backports(history, spec)}
    return [release.version for release in history if release.version not in to_check]


def backports(history: Sequence[Release], spec: Spec, first_bad: str | None = None) -> list[str]:
    """The last release of each series up to the bad one's that may have its fix already.

    That is so in a series that is known to be bad, and in one that has had a release since the bad one.
    """
    bad = next((release for release in history if release.version == spec.bad), None)
    if bad is None or spec.good is None or spec.good == spec.bad:
        return []
    known_bad = {series_of(version) for version in (first_bad or bad.version, bad.version)}
    last_ones = {series_of(release.version): release for release in history if wanted(release, spec.pre)}
    found = [
        release.version
        for series, release in last_ones.items()
        if Version(release.version) > Version(first_bad or spec.good)
        and series <= series_of(bad.version)
        and (series in known_bad or not (release.uploaded and bad.uploaded) or release.uploaded > bad.uploaded)
    ]
    return [version for version in found if version != bad.version][-_BACKLOG:]


def unsettle(watch: WatchRow, versions: Sequence[str]) -> None:
    """Have them checked at the next look, which is then due."""
    watch.settled = codec.encode([one for one in codec.decode(list[str], watch.settled) if one not in versions])
    watch.polled = 0


def discover(session: Session, settings: Settings, watch: WatchRow, history: Sequence[Release]) -> None:
    time, pre = now(session), codec.decode(Spec, watch.spec).pre
    checked = select(CheckRow.release).where(CheckRow.watch_id == watch.id)
    known = {*codec.decode(list[str], watch.settled), *session.exec(checked)}
    for previous, release in zip([None, *history], history, strict=False):
        if release.version in known or not wanted(release, pre):
            continue
        uploaded = min(time, release.uploaded.timestamp()) if release.uploaded else time
        if release.has_wheel or not (previous and previous.has_wheel) or time - uploaded > _WHEEL_WAIT_SECONDS:
            # The cool-down gives the index time to pull a release that should never be run.
            due = uploaded + settings.cooldown_seconds
            insert_new(session, CheckRow(watch_id=watch.id, release=release.version, not_before=due, uploaded=uploaded))
    watch.polled, watch.looked, watch.trouble = time, time, ""

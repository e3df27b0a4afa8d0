"""Adding, reading, changing and removing watches."""

import re
import secrets
from collections.abc import Sequence

from packaging.version import Version
from sqlmodel import Session, and_, col, or_, select, update

from bisector import codec
from bisector.errors import InputError, NotFoundError, TooManyError
from bisector.releases import Release
from bisector.repro.intake import Question
from bisector.settings import Settings
from bisector.store import bisections, repros
from bisector.store.database import insert_new, now
from bisector.store.tables import BisectionRow, CheckRow, WatchRow
from bisector.watches.policy import BAD, GOOD, TROUBLED, Standing

# Of the releases that were out before a watch began, the latest few are checked; a bisection covers the gap.
_BACKLOG = 5


def add(
    session: Session,
    settings: Settings,
    question: Question,
    history: Sequence[Release],
    *,
    known_bad: str | None,
    repository: str | None,
    destinations: Sequence[str] | None,
    owner: str,
) -> WatchRow:
    """With `known_bad`, the watch starts out waiting for a fix."""
    spec = question.spec
    if spec.good is None:
        raise InputError("A watch needs `good`, a release on which the repro works.", "good")
    if known_bad and spec.finds_fix:
        raise InputError(f"{spec.good} already fixes {spec.bad}. Leave `bad` out to watch for regressions.", "bad")
    if len(session.exec(select(WatchRow.id).where(WatchRow.owner == owner)).all()) >= settings.max_queued:
        raise TooManyError(f"This token has {settings.max_queued} watches, the most allowed. Remove one.")

    later = [r.version for r in history if Version(r.version) > Version(known_bad or spec.good) and wanted(r, spec.pre)]
    row = WatchRow(
        id=secrets.token_hex(5),
        created=now(session),
        name=question.repro.name,
        package=spec.package,
        repro_digest=repros.store(session, question.repro),
        spec=codec.encode(spec),
        repository=checked_repository(repository),
        destinations=codec.encode(chosen(settings, destinations)),
        settled=codec.encode([release.version for release in history if release.version not in later[-_BACKLOG:]]),
        owner=owner,
    )
    session.add(row)
    session.flush()
    session.add(CheckRow(watch_id=row.id, release=spec.good, status="good", message="Given as good."))
    if known_bad:
        session.add(
            CheckRow(watch_id=row.id, release=spec.bad, status="regressed", against=spec.good, message="Given as bad.")
        )
    return row


def checked_repository(repository: str | None) -> str | None:
    if repository and not re.fullmatch(r"[\w.-]{1,100}/[\w.-]{1,100}", repository, re.ASCII):
        raise InputError(f"repository: {repository!r} is not of the form owner/name.", "repository")
    return repository


def chosen(settings: Settings, destinations: Sequence[str] | None) -> list[str]:
    """Left out means the default one; empty means nobody."""
    if destinations is None:
        return ["default"] if "default" in settings.destinations else []
    if unknown := [name for name in destinations if name not in settings.destinations]:
        names = ", ".join(settings.destinations) or "none; an admin sets them in BISECTOR_DESTINATIONS"
        raise InputError(f"There is no destination {unknown[0]!r}. This server has: {names}.", "notify")
    return list(dict.fromkeys(destinations))


def waiting_on(session: Session, bisection: BisectionRow, first: str | None, owner: str) -> WatchRow | None:
    """The watch that this bisection belongs to, or this owner's one on the same regression of the same repro."""
    same = and_(CheckRow.first == (first or ""), WatchRow.owner == owner, WatchRow.package == bisection.package)
    query = select(WatchRow).join(CheckRow).where(WatchRow.repro_digest == bisection.repro_digest)
    query = query.where(col(CheckRow.status).in_(BAD), or_(CheckRow.bisection_id == bisection.id, same))
    return session.exec(query.order_by(col(WatchRow.owner) != owner)).first()


def accept(session: Session, watch: WatchRow, release: str) -> None:
    """Make it the baseline. Later releases that were held to an older one are judged again."""
    insert_new(session, CheckRow(watch_id=watch.id, release=release))
    for check in checks(session, watch.id):
        if check.release == release:
            _reset(session, check)
            check.status, check.message = "good", "Accepted as the baseline."
        elif Version(check.release) > Version(release) and (check.status not in GOOD or check.against is None):
            _reset(session, check)


def retry(session: Session, watch: WatchRow, release: str) -> None:
    check = next((check for check in checks(session, watch.id) if check.release == release), None)
    if check is None:
        raise NotFoundError(f"Watch {watch.id} has no check of {release!r}.")
    if check.status not in TROUBLED:
        raise InputError(
            f"The check of {release} is {check.status.replace('_', ' ')}, so there is nothing to try again."
        )
    _reset(session, check)
    check.retried, check.not_before = True, 0


def _reset(session: Session, check: CheckRow) -> None:
    started = codec.decode(dict[str, str], check.steps).values()
    check.status, check.message, check.steps, check.retried = "waiting", "", "{}", False
    check.against = check.bisection_id = check.symptom = check.first = None
    session.flush()
    for row in filter(None, (session.get(BisectionRow, bisection_id) for bisection_id in started)):
        if row.hidden:
            bisections.remove(session, row.id)


def wanted(release: Release, pre: bool) -> bool:
    return not release.yanked and (pre or not Version(release.version).is_prerelease)


def get(session: Session, watch_id: str) -> WatchRow:
    row = session.get(WatchRow, watch_id) if watch_id.isascii() and watch_id.isalnum() else None
    if row is None:
        raise NotFoundError(f"There is no watch {watch_id!r}. `bisector watch list` shows them.")
    return row


def lock(session: Session, watch_id: str) -> WatchRow:
    """Several servers may tend the same watches."""
    session.exec(update(WatchRow).where(col(WatchRow.id) == watch_id).values(paused=WatchRow.paused))
    return get(session, watch_id)


def listed(session: Session) -> Sequence[WatchRow]:
    return session.exec(select(WatchRow).order_by(col(WatchRow.created))).all()


def checks(session: Session, watch_id: str) -> list[CheckRow]:
    """Oldest release first."""
    rows = session.exec(select(CheckRow).where(CheckRow.watch_id == watch_id))
    return sorted(rows, key=lambda row: Version(row.release))


def remove(session: Session, watch: WatchRow) -> None:
    """Its checks go with it; the bisections that it started stay."""
    # The scheduler takes the watch's row before its checks, and the other order can deadlock with it.
    lock(session, watch.id)
    for check in checks(session, watch.id):
        _reset(session, check)
    session.delete(watch)
    session.flush()
    repros.forget(session, watch.repro_digest)


def standings(session: Session, watch_id: str) -> list[Standing]:
    """Oldest release first."""
    result: list[Standing] = []
    for row in checks(session, watch_id):
        # Format 0002 did not store what a release given as bad is held to.
        good = [earlier.release for earlier in result if earlier.status in GOOD and row.status in BAD]
        result.append(
            Standing(row.release, row.status, row.against or (good[-1] if good else None), row.symptom, row.first)
        )
    return result

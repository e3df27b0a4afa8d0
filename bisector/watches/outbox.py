"""Notifications are rows, written with the result that causes them and sent later, with retries."""

import logging
from collections.abc import Sequence

from sqlmodel import Session, col, select, update
from sqlmodel.sql.expression import SelectOfScalar

from bisector import codec
from bisector.errors import InputError, NotFoundError
from bisector.report.assemble import moment
from bisector.report.markdown import escaped
from bisector.report.schemas import Sending
from bisector.settings import Settings
from bisector.store.database import Database, insert_new, now
from bisector.store.tables import OutboxRow, WatchRow
from bisector.watches.destinations import Notification, NotSentError, send

log = logging.getLogger(__name__)
_MOST_ATTEMPTS = 20
_SENDING_SECONDS = 120
_MOST_LISTED = 50


def link(settings: Settings, path: str) -> str:
    return f"{settings.public_url.rstrip('/')}/{path}" if settings.public_url else ""


def of_the_watch(settings: Settings, watch: WatchRow, title: str, message: str) -> Notification:
    """Trouble that is about no one release."""
    page = link(settings, f"watches/{watch.id}")
    return Notification("trouble", title, message, escaped(message), page, watch.id, watch.package, "", None)


def announce_trouble(
    session: Session, settings: Settings, watch: WatchRow, episode: str, message: str, skipped: str | None = None
) -> None:
    """Once for each `episode`, to all of the watch's destinations but the `skipped` one."""
    news = of_the_watch(settings, watch, f"The watch on {watch.name} needs attention", message)
    queue(session, watch, episode, news, skipped)


def queue(session: Session, watch: WatchRow, about: str, news: Notification, skipped: str | None = None) -> None:
    """The id follows from what is said, so the same news is never queued twice."""
    for name in codec.decode(list[str], watch.destinations):
        if name != skipped:
            key = codec.digest(watch.id, news.kind, about, name)
            insert_new(
                session, OutboxRow(id=key, created=now(session), destination=name, notification=codec.encode(news))
            )


def send_next(db: Database) -> None:
    """One a call: GitHub asks for a second between the things that a client creates."""
    with db.transaction() as session:
        time = now(session)
        query = select(OutboxRow).where(OutboxRow.status == "waiting", OutboxRow.not_before <= time)
        row = session.exec(query.order_by(col(OutboxRow.created))).first()
        if row is None:
            return
        attempt = row.attempts + 1
        unclaimed = col(OutboxRow.id) == row.id, col(OutboxRow.attempts) == row.attempts
        if not session.exec(
            update(OutboxRow).where(*unclaimed).values(attempts=attempt, not_before=time + _SENDING_SECONDS)
        ).rowcount:
            return
    status, detail, pause = "sent", "", 0.0
    news = codec.decode(Notification, row.notification)
    if error := _try_to_send(db.settings, row, news, may_have_arrived=attempt > 1 or bool(row.detail)):
        status = "failed" if error.final or attempt >= _MOST_ATTEMPTS else "waiting"
        detail, pause = str(error), max(error.retry_after, min(3600, 2.0 ** (attempt - 1)))
    with db.transaction() as session:
        time = now(session)
        session.exec(
            update(OutboxRow)
            .where(col(OutboxRow.id) == row.id)
            .values(status=status, detail=detail, not_before=time + pause)
        )
        if status == "failed" and news.release and (watch := session.get(WatchRow, news.watch)):
            message = f"“{news.title}” did not reach {row.destination}. {detail}"
            announce_trouble(session, db.settings, watch, row.id, message, skipped=row.destination)
        if status == "waiting":
            # A rate limit holds for the destination, not for one message.
            same = col(OutboxRow.destination) == row.destination, col(OutboxRow.not_before) < time + pause
            held_back = update(OutboxRow).where(col(OutboxRow.status) == "waiting", *same)
            session.exec(held_back.values(not_before=time + pause, detail=detail))


def _try_to_send(
    settings: Settings, row: OutboxRow, news: Notification, *, may_have_arrived: bool
) -> NotSentError | None:
    try:
        send(settings, row.destination, row.id, news, row.created if may_have_arrived else None)
    except NotSentError as error:
        return error
    except Exception as error:
        # Such as a proxy's page in place of JSON. The error's own text may hold the address, and with it a secret.
        log.warning("a notification failed unexpectedly with %s", type(error).__name__, extra={"watch": news.watch})
        return NotSentError(f"Sending it failed ({type(error).__name__}).")
    return None


def get(session: Session, notification_id: str) -> tuple[OutboxRow, WatchRow | None]:
    row = session.get(OutboxRow, notification_id) if notification_id.isascii() and notification_id.isalnum() else None
    if row is None:
        raise NotFoundError(f"There is no notification {notification_id!r}.")
    return row, session.get(WatchRow, codec.decode(Notification, row.notification).watch)


def retry(session: Session, row: OutboxRow, watch: WatchRow | None) -> Sending:
    """Now. If its watch has other destinations by now, it goes to those."""
    if not _is_undelivered(row):
        raise InputError(f"This notification is {row.status}; only one that did not get through can be sent again.")
    row.status, row.attempts, row.not_before = "waiting", 0 if row.status == "failed" else row.attempts, 0
    if watch and (names := codec.decode(list[str], watch.destinations)) and row.destination not in names:
        news = codec.decode(Notification, row.notification)
        queue(session, watch, news.release or row.id, news)
        session.delete(row)
    return _described(row)


def _is_undelivered(row: OutboxRow) -> bool:
    return row.status == "failed" or (row.status == "waiting" and bool(row.detail))


def _of(watch_id: str) -> SelectOfScalar[OutboxRow]:
    return select(OutboxRow).where(col(OutboxRow.notification).contains(f'"watch":"{watch_id}"'))


def recent(session: Session, watch_id: str | None = None) -> list[Sending]:
    query = _of(watch_id) if watch_id else select(OutboxRow)
    return [*map(_described, session.exec(query.order_by(col(OutboxRow.created).desc()).limit(_MOST_LISTED)))]


def _unsent(session: Session, watch_id: str) -> Sequence[OutboxRow]:
    return session.exec(_of(watch_id).where(OutboxRow.status != "sent").order_by(col(OutboxRow.created))).all()


def undelivered(session: Session, watch_id: str) -> list[Sending]:
    """Those that have failed for good, and those that are still being tried."""
    return [_described(row) for row in _unsent(session, watch_id) if _is_undelivered(row)]


def drop_unsent(session: Session, watch_id: str, kind: str) -> None:
    for row in _unsent(session, watch_id):
        if codec.decode(Notification, row.notification).kind == kind:
            session.delete(row)


def _described(row: OutboxRow) -> Sending:
    news, is_due_later = codec.decode(Notification, row.notification), row.status == "waiting" and row.not_before
    known = {"created": moment(row.created), "next_try": moment(row.not_before) if is_due_later else None}
    return Sending.model_validate(row.model_dump() | known | {"title": news.title, "watch": news.watch})

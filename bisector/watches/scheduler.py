"""One round of looking after all watches. Everything it needs is in the database, so a restart loses nothing."""

import contextlib
import logging
from collections.abc import Sequence

from bisector.errors import BisectorError, InputError, NotFoundError
from bisector.index.client import Index
from bisector.releases import Release
from bisector.store.database import Database, now
from bisector.store.tables import DeliveryRow
from bisector.watches import checks, deliveries, discovery, outbox, owners, saved

log = logging.getLogger(__name__)
# Watches of one package share a reading of the index within a round.
_PAGE_SECONDS = 0.5
_PAUSE_SECONDS = 15
# An index that is down shows on the card at once. People are told only if it stays down.
_OUTAGE_SECONDS = 86400


def look(db: Database, index: Index, watch_id: str, package: str, *, hurry: bool = False) -> None:
    """Read the index for one watch, and move it on as far as it goes. `hurry` waives the cool-down."""
    try:
        _move_on(db, watch_id, index.releases(package, max_age=0 if hurry else _PAGE_SECONDS), hurry)
    except NotFoundError:
        raise
    except BisectorError as error:
        with db.transaction() as session:
            watch = saved.lock(session, watch_id)
            watch.trouble, since = str(error), watch.looked or watch.created
            if isinstance(error, InputError) or now(session) - since > _OUTAGE_SECONDS:
                outbox.announce_trouble(session, db.settings, watch, f"index {since}", str(error))
        raise


def _move_on(db: Database, watch_id: str, history: Sequence[Release], hurry: bool) -> None:
    with db.transaction() as session:
        watch = saved.lock(session, watch_id)
        # The next round pauses it.
        if owners.is_revoked(session, watch):
            return
        discovery.discover(session, db.settings, watch, history)
        for check in saved.checks(session, watch.id) if hurry else ():
            check.not_before = 0
        while due := checks.due(session, watch):
            checks.step(session, db.settings, watch, due, history)


class Scheduler:
    def __init__(self, db: Database, index: Index) -> None:
        self._db, self._index = db, index
        self._paused_until: dict[str, float] = {}

    def __call__(self) -> None:
        db = self._db
        with db.transaction() as session:
            owners.stop_revoked(session, db.settings)
        with db.transaction() as session:
            time, pending = now(session), deliveries.waiting(session)
            prompted = {watch.id for delivery in pending for watch in deliveries.concerned(session, delivery)}
            watches = [
                watch
                for watch in saved.listed(session)
                if watch.id in prompted
                or (not watch.paused and time - watch.polled >= db.settings.poll_seconds)
                or checks.due(session, watch)
            ]
        for watch in watches:
            try:
                if time >= self._paused_until.get(watch.package, 0):
                    with contextlib.suppress(NotFoundError):
                        look(db, self._index, watch.id, watch.package)
            except BisectorError as error:
                self._paused_until[watch.package] = time + min(_PAUSE_SECONDS, db.settings.poll_seconds)
                log.warning("a watch has to wait: %s", error, extra={"watch": watch.id})
        for delivery in pending:
            with db.transaction() as session:
                deliveries.settle(session, session.get_one(DeliveryRow, delivery.id))

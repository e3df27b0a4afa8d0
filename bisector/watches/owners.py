"""A watch runs its owner's code, so it stops when the owner's token is revoked."""

from sqlmodel import Session

from bisector import codec
from bisector.settings import Settings
from bisector.store import bisections
from bisector.store.tables import BisectionRow, TokenRow, WatchRow
from bisector.store.tokens import OPERATOR
from bisector.watches import outbox, saved

REVOKED = (
    "The token that made this watch was revoked, so it is paused and its code no longer runs. "
    "An admin can resume it, and then owns it."
)


def is_revoked(session: Session, watch: WatchRow) -> bool:
    return watch.owner not in (None, OPERATOR.id) and session.get(TokenRow, watch.owner) is None


def stop_revoked(session: Session, settings: Settings) -> list[WatchRow]:
    """Gives those that were running. A check that was under way starts anew if the watch is resumed."""
    stopped = []
    for watch in [watch for watch in saved.listed(session) if is_revoked(session, watch)]:
        going = [check for check in saved.checks(session, watch.id) if check.status in saved.GOING.values()]
        if watch.paused and not going:
            continue
        saved.lock(session, watch.id).paused = True
        for check in going:
            for bisection_id in codec.decode(dict[str, str], check.steps).values():
                if session.get(BisectionRow, bisection_id):
                    bisections.cancel(session, bisection_id)
            saved.reset(session, check)
        outbox.announce_trouble(session, settings, watch, f"revoked {watch.owner}", REVOKED)
        stopped.append(watch)
    return stopped


def resume(session: Session, watch: WatchRow, caller: str) -> None:
    if is_revoked(session, watch):
        watch.owner = caller
    watch.paused, watch.polled = False, 0

"""What the pages tell of setting up GitHub's webhook."""

from dataclasses import dataclass

from fastapi import Request
from sqlmodel import Session

from bisector.index import upstream
from bisector.report.schemas import Delivery
from bisector.settings import Settings
from bisector.store.tables import WatchRow
from bisector.watches import deliveries


@dataclass(frozen=True)
class Webhook:
    address: str
    has_secret: bool
    poll_seconds: float
    last: Delivery | None
    # Whose events concern the watch, on a watch's own page.
    repository: str | None


def webhook(request: Request, session: Session, settings: Settings, watch: WatchRow | None = None) -> Webhook:
    return Webhook(
        address=f"{(settings.public_url or str(request.base_url)).rstrip('/')}/webhooks/github",
        has_secret=bool(settings.github_secret),
        poll_seconds=settings.poll_seconds,
        last=deliveries.last_of(session, watch) if watch else next(iter(deliveries.recent(session)), None),
        repository=(watch.repository or upstream.repository_of(watch.package)) if watch else None,
    )

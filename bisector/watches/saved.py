"""Adding, reading and removing watches."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version
from sqlmodel import Session, col, select, update

from bisector import codec
from bisector.errors import InputError, TooManyError
from bisector.releases import Release
from bisector.repro.intake import Question
from bisector.settings import Settings
from bisector.store import bisections, repros
from bisector.store.database import now
from bisector.store.ids import by_start_of_id
from bisector.store.tables import BisectionRow, CheckRow, WatchRow
from bisector.watches import discovery
from bisector.watches.policy import BAD, GOOD, Standing

# The status of a check while it waits for each kind of question.
GOING = {"compare": "checking", "bisect": "bisecting"}


@dataclass(frozen=True)
class Audience:
    """Whose a new watch is, whom it tells, and whose webhook events it listens to. None means the default."""

    owner: str
    destinations: Sequence[str] | None = None
    repository: str | None = None


def add(
    session: Session, settings: Settings, question: Question, history: Sequence[Release], audience: Audience
) -> WatchRow:
    """With a bad release, the watch starts out waiting for a fix."""
    spec, owner = question.spec, audience.owner
    known_bad = None if spec.bad == spec.good else spec.bad
    if spec.good is None:
        raise InputError("A watch needs `good`, a release on which the repro works.", "good")
    if known_bad and spec.finds_fix:
        raise InputError(f"{spec.good} already fixes {spec.bad}. Leave `bad` out to watch for regressions.", "bad")
    if len(session.exec(select(WatchRow.id).where(WatchRow.owner == owner)).all()) >= settings.max_queued:
        raise TooManyError(f"This token has {settings.max_queued} watches, the most allowed. Remove one.")

    row = WatchRow(
        id=secrets.token_hex(5),
        created=now(session),
        name=question.repro.name,
        package=spec.package,
        repro_digest=repros.store(session, question.repro),
        spec=codec.encode(spec),
        repository=checked_repository(audience.repository),
        destinations=codec.encode(chosen(settings, audience.destinations)),
        settled=codec.encode(discovery.settled_at_first(history, spec)),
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


def reset(session: Session, check: CheckRow) -> None:
    """So that it is judged anew."""
    started = codec.decode(dict[str, str], check.steps).values()
    check.status, check.message, check.steps, check.retried = "waiting", "", "{}", False
    check.against = check.bisection_id = check.symptom = check.first = None
    session.flush()
    for row in filter(None, (session.get(BisectionRow, bisection_id) for bisection_id in started)):
        if row.hidden:
            bisections.remove(session, row.id)


def get(session: Session, watch_id: str) -> WatchRow:
    """By its id, or the start of it."""
    return by_start_of_id(session, WatchRow, watch_id, "watch", "bisector watch list")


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
        reset(session, check)
    session.delete(watch)
    session.flush()
    repros.forget(session, watch.repro_digest)


def is_a_baseline(check: CheckRow) -> bool:
    return check.status in GOOD and check.against is None


def standings(session: Session, watch_id: str) -> list[Standing]:
    """Oldest release first."""
    result: list[Standing] = []
    for row in checks(session, watch_id):
        # A baseline keeps its symptom if nothing can be compared with it. The good release before it then still counts.
        status = "still_bad" if is_a_baseline(row) and row.symptom else row.status
        # Format 0002 did not store what a release given as bad is held to.
        good = [earlier.release for earlier in result if earlier.status in GOOD and status in BAD]
        result.append(
            Standing(row.release, status, row.against or (good[-1] if good else None), row.symptom, row.first)
        )
    return result

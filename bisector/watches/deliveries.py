"""GitHub's release events. An event only prompts a look at the index, which stays the source of releases."""

import hashlib
import hmac
import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs

from packaging.version import InvalidVersion, Version
from sqlmodel import Session, col, func, select

from bisector import codec
from bisector.errors import InputError
from bisector.index import upstream
from bisector.report.assemble import moment
from bisector.report.schemas import Delivery
from bisector.spec import Spec
from bisector.store.database import insert_new, now
from bisector.store.tables import DeliveryRow, WatchRow
from bisector.watches import saved

_ACTIONS = ("published", "released", "prereleased", "created")
_PATIENCE_SECONDS = 7 * 86400


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode(errors="replace"))


def _payload(body: bytes) -> dict[str, Any]:
    try:
        payload = json.loads(body if body.lstrip().startswith(b"{") else parse_qs(body.decode())["payload"][0])
    except (ValueError, KeyError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise InputError("The body is neither a JSON object nor a form with one in `payload`.")
    return payload


def _field(payload: dict[str, Any], table: str, name: str) -> Any:
    return inner.get(name) if isinstance(inner := payload.get(table), dict) else None


def _text(value: object) -> str:
    return "".join(filter(str.isprintable, value))[:200] if isinstance(value, str) else ""


def version_of(tag: str, package: str) -> Version | None:
    """None for a foreign tag: a CI marker, or another package of the same repository."""
    try:
        return Version(re.sub(rf"^{re.escape(package)}[-/@]", "", tag, flags=re.I))
    except InvalidVersion:
        return None


def concerned(session: Session, delivery: DeliveryRow) -> list[WatchRow]:
    """The running watches that want this delivery's release."""
    packages, name = upstream.packages_of(delivery.repository), delivery.repository.lower()
    return [
        watch
        for watch in saved.listed(session)
        if not watch.paused
        and (watch.package in packages or (watch.repository or "/").lower() == name)
        and (version := version_of(delivery.tag, watch.package))
        and (not version.is_prerelease or codec.decode(Spec, watch.spec).pre)
    ]


def receive(session: Session, delivery_id: str, event: str, body: bytes) -> Delivery:
    """A redelivery keeps its id, and gets the stored answer."""
    payload = _payload(body)
    row = DeliveryRow(
        id=_text(delivery_id) or hashlib.sha256(body).hexdigest(),
        received=now(session),
        event=_text(event),
        repository=_text(_field(payload, "repository", "full_name")),
        tag=_text(_field(payload, "release", "tag_name")),
        status="ignored",
    )
    if event == "ping":
        row.status, row.detail = "handled", "The webhook works."
    elif event != "release" or payload.get("action") not in _ACTIONS:
        row.detail = "Not the publication of a release."
    elif _field(payload, "release", "draft"):
        row.detail = "A draft."
    elif not concerned(session, row):
        row.detail = "No running watch wants this repository and tag; pre-releases count only where a watch asks."
    else:
        row.status, row.detail = "waiting", "Waiting for the wheel to reach the index."
    insert_new(session, row)
    return _described(session.get_one(DeliveryRow, row.id))


def waiting(session: Session) -> Sequence[DeliveryRow]:
    query = select(DeliveryRow).where(DeliveryRow.status == "waiting", DeliveryRow.not_before <= now(session))
    return session.exec(query).all()


def settle(session: Session, delivery: DeliveryRow) -> None:
    """After a look at the index: done if every watch has seen the release, else look again a little later."""
    watches, time = concerned(session, delivery), now(session)
    checking, unseen = 0, 0
    for watch in watches:
        version = version_of(delivery.tag, watch.package)
        checked = any(Version(check.release) == version for check in saved.checks(session, watch.id))
        checking += checked
        unseen += not checked and version not in {*map(Version, codec.decode(list[str], watch.settled))}
    if not unseen:
        delivery.status, delivery.detail = "handled", f"Watches that check this release: {checking}."
    elif time - delivery.received > _PATIENCE_SECONDS:
        delivery.status, delivery.detail = "ignored", "No wheel reached the index within a week."
    delivery.not_before = time + min(600, max(1, (time - delivery.received) / 10))


def recent(session: Session) -> list[Delivery]:
    return [*map(_described, session.exec(select(DeliveryRow).order_by(col(DeliveryRow.received).desc()).limit(50)))]


def last_of(session: Session, watch: WatchRow) -> Delivery | None:
    """Of the repositories whose events concern it."""
    names = {name.lower() for name in (*upstream.repositories_of(watch.package), watch.repository) if name}
    query = select(DeliveryRow).where(func.lower(DeliveryRow.repository).in_(names))
    row = session.exec(query.order_by(col(DeliveryRow.received).desc()).limit(1)).first()
    return _described(row) if row else None


def _described(row: DeliveryRow) -> Delivery:
    return Delivery.model_validate(row.model_dump() | {"received": moment(row.received)})

import contextlib
from collections.abc import Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Request
from sqlmodel import Session

from api.context import ASKS_INDEX, Parts, Reader, Service, Submitter
from api.lanes import spooled
from api.reruns import asked_again, with_changes
from api.routes.bisections import read
from api.submissions import JsonObject, Submitted, Watching, documented
from bisector.errors import ForbiddenError, InputError
from bisector.releases import Release
from bisector.report.schemas import Delivery, Page, Sending, Watch
from bisector.repro.intake import Question
from bisector.spec import Options, parse
from bisector.store.tables import WatchRow
from bisector.store.tokens import Caller
from bisector.watches import cards, deliveries, editing, notices, outbox, owners, saved, scheduler, waiting_for_a_fix

router = APIRouter(tags=["Watches"])
webhook = APIRouter(tags=["Watches"])


def _refuse_nightlies(question: Question) -> None:
    if question.spec.nightly:
        raise InputError("A watch follows releases, not nightlies.", "nightly")


def _history(service: Service, question: Question) -> Sequence[Release]:
    _refuse_nightlies(question)
    return service.index.releases(question.spec.package)


@contextlib.contextmanager
def _changing(service: Service, caller: Caller, watch_id: str) -> Iterator[tuple[Session, WatchRow]]:
    with service.db.transaction() as session:
        row = saved.lock(session, saved.get(session, watch_id).id)
        caller.require_owner(row.owner)
        yield session, row


def _audience(watching: Watching, caller: Caller) -> saved.Audience:
    return saved.Audience(caller.id, watching.notify, watching.repository)


@router.post("/watches", status_code=201, openapi_extra=documented(Options, Watching, repro=True))
def add_watch(submitted: Submitted, service: Parts, caller: Submitter) -> Watch:
    """Run a repro on each new release. With `bad`, it starts out waiting for a fix."""
    question, watching = submitted.question(service, caller, watching=True), submitted.watching()
    history, settings = _history(service, question), service.db.settings
    with service.db.transaction() as session:
        row = saved.add(session, settings, question, history, _audience(watching, caller))
        watch = cards.describe(session, settings, row)
    # Its first run may be months away, so what is doubtful in the repro is said now.
    watch.warnings += question.notices
    return watch


@router.post("/bisections/{bisection_id}/watch", status_code=201, openapi_extra=documented(Watching))
def watch_for_fix(bisection_id: str, body: JsonObject, service: Parts, caller: Submitter) -> Watch:
    """Tell me when this is fixed. If a watch of yours waits for that already, it is resumed and given a destination."""
    found = read(bisection_id, service, caller)
    with service.db.transaction() as session:
        changes = waiting_for_a_fix.changes_for(session, found)
    question, watching = asked_again(service, caller, found.id, changes, watching=True), parse(Watching, body)
    history, settings = _history(service, question), service.db.settings
    with service.db.transaction() as session:
        row = waiting_for_a_fix.watch_for(session, settings, found, question, history, _audience(watching, caller))
        return cards.describe(session, settings, row)


@router.get("/watches")
def list_watches(service: Parts, _: Reader) -> Page[Watch]:
    """With their checks."""
    with service.db.transaction() as session:
        return Page(items=[cards.describe(session, service.db.settings, row) for row in saved.listed(session)])


@router.get("/watches/{watch_id}")
def read_watch(watch_id: str, service: Parts, _: Reader) -> Watch:
    """With its checks."""
    with service.db.transaction() as session:
        return cards.describe(session, service.db.settings, saved.get(session, watch_id))


@router.patch("/watches/{watch_id}", openapi_extra=documented(Options, Watching))
def edit_watch(watch_id: str, body: JsonObject, service: Parts, caller: Submitter) -> Watch:
    """Change options or destinations; null restores a default. A new `good` accepts that release as the baseline."""
    with service.db.transaction() as session:
        row = saved.get(session, watch_id)
        before = cards.describe(session, service.db.settings, row)
    caller.require_owner(row.owner)
    if fixed := [name for name in ("package", "bad", "good_lock", "bad_lock") if name in body]:
        raise InputError(f"{fixed[0]} cannot be changed. Add another watch.", fixed[0])
    watching = parse(Watching, body)
    changes = {name: value for name, value in body.items() if name not in Watching.model_fields}
    ends = {"good": changes.get("good") or before.baseline, "bad": None}
    question = with_changes(service, caller, row, changes | ends, watching=True) if changes else None
    if question:
        _refuse_nightlies(question)
    with service.db.transaction() as session:
        read_before, row = row.spec, saved.lock(session, row.id)
        if question and row.spec != read_before:
            raise InputError("The watch was changed meanwhile. Look at it, and save again.")
        if "notify" in body:
            editing.change_destinations(session, row, saved.chosen(service.db.settings, watching.notify))
        if "repository" in body:
            row.repository = saved.checked_repository(watching.repository)
        if question:
            if question.spec.good and question.spec.good != before.baseline:
                editing.accept(session, row, question.spec.good)
            editing.change_options(session, row, question.spec)
        return cards.describe(session, service.db.settings, row)


@router.post("/watches/{watch_id}/checks/{release}/retry")
def retry_check(watch_id: str, release: str, service: Parts, caller: Submitter) -> Watch:
    """Run a check again that was inconclusive or cancelled, or could not run."""
    with _changing(service, caller, watch_id) as (session, row):
        editing.retry(session, row, release)
        return cards.describe(session, service.db.settings, row)


@router.post("/watches/{watch_id}/pause")
def pause_watch(watch_id: str, service: Parts, caller: Submitter) -> Watch:
    """Start no new check."""
    with _changing(service, caller, watch_id) as (session, row):
        row.paused = True
        return cards.describe(session, service.db.settings, row)


@router.post("/watches/{watch_id}/resume")
def resume_watch(watch_id: str, service: Parts, caller: Submitter) -> Watch:
    """Go on, and catch up. A watch whose token was revoked becomes yours."""
    with _changing(service, caller, watch_id) as (session, row):
        owners.resume(session, row, caller.id)
        return cards.describe(session, service.db.settings, row)


@router.post("/watches/{watch_id}/test-notice", status_code=202)
def send_test_notice(watch_id: str, service: Parts, caller: Submitter) -> Watch:
    """Queue a notification of the kind `test` for each of its destinations."""
    with _changing(service, caller, watch_id) as (session, row):
        notices.send_a_test(session, service.db.settings, row)
        return cards.describe(session, service.db.settings, row)


@router.post("/watches/{watch_id}/check", dependencies=[ASKS_INDEX])
def check_now(watch_id: str, service: Parts, caller: Submitter) -> Watch:
    """Look for new releases now, and waive their cool-down."""
    with service.db.transaction() as session:
        row = saved.get(session, watch_id)
    caller.require_owner(row.owner)
    if row.paused:
        raise InputError(f"Watch {row.id} is paused. Resume it first.")
    scheduler.look(service.db, service.index, row.id, row.package, hurry=True)
    return read_watch(watch_id, service, caller)


@router.delete("/watches/{watch_id}", status_code=204)
def remove_watch(watch_id: str, service: Parts, caller: Submitter) -> None:
    """The bisections that it started stay."""
    with _changing(service, caller, watch_id) as (session, row):
        saved.remove(session, row)


@router.get("/deliveries")
def list_deliveries(service: Parts, _: Reader) -> Page[Delivery]:
    """The last 50 webhook deliveries, and what became of each."""
    with service.db.transaction() as session:
        return Page(items=deliveries.recent(session))


@router.get("/notifications")
def list_notifications(service: Parts, _: Reader) -> Page[Sending]:
    """The last 50 notifications, and whether each was sent."""
    with service.db.transaction() as session:
        return Page(items=outbox.recent(session))


@router.post("/notifications/{notification_id}/retry")
def retry_notification(notification_id: str, service: Parts, caller: Submitter) -> Sending:
    """Send a notification now that has not got through."""
    with service.db.transaction() as session:
        row, watch = outbox.get(session, notification_id)
        caller.require_owner(watch.owner if watch else None)
        return outbox.retry(session, row, watch)


async def _signed_body(request: Request, service: Parts, x_hub_signature_256: Annotated[str, Header()] = "") -> bytes:
    secret = service.db.settings.github_secret
    if not secret:
        raise ForbiddenError("This server takes no webhooks until BISECTOR_GITHUB_SECRET is set.")
    # Nothing waits between reading and checking, so unsigned bodies are in memory one at a time.
    async with spooled(request) as (received, _):
        body = received.read()
    if not deliveries.is_signed(body, x_hub_signature_256, secret):
        del body
        raise HTTPException(401, "X-Hub-Signature-256 does not match the body.")
    return body


@webhook.post("/webhooks/github", status_code=202)
def github(
    body: Annotated[bytes, Depends(_signed_body)],
    service: Parts,
    x_github_event: Annotated[str, Header()] = "",
    x_github_delivery: Annotated[str, Header()] = "",
) -> Delivery:
    """GitHub's release events. Signed, so it needs no token."""
    with service.db.transaction() as session:
        return deliveries.receive(session, x_github_delivery, x_github_event, body)

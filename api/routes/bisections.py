from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from sqlmodel import func, select
from starlette.concurrency import run_in_threadpool

from api import admission
from api.context import Parts, Reader, Service, Submitter
from api.lanes import SMALL_BYTES
from api.pages import wording
from api.pages.rendering import standalone
from api.reruns import asked_again
from api.submissions import JsonObject, Submitted, documented
from bisector.errors import NotFoundError
from bisector.report import assemble, documents
from bisector.report.preview import download_bytes
from bisector.report.preview import preview as preview_of
from bisector.report.schemas import Bisection, Page, Preview, Report
from bisector.repro.intake import Question
from bisector.spec import Options, Text
from bisector.store import bisections
from bisector.store.tables import ReproRow
from bisector.store.tokens import Caller
from bisector.verdict import Outcome

router = APIRouter(tags=["Bisections"])


def _created(service: Service, question: Question, caller: Caller, response: Response, key: str | None) -> Bisection:
    row, is_new = admission.submit(service.db, question, caller, key)
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"/api/v1/bisections/{row.id}"
    return read(row.id, service, caller)


@router.post("/bisections", status_code=201, openapi_extra=documented(Options, repro=True))
def submit(
    submitted: Submitted,
    service: Parts,
    caller: Submitter,
    response: Response,
    idempotency_key: Annotated[str | None, Header(description="Any text; sending it again starts nothing new")] = None,
) -> Bisection:
    """Start a bisection. The same Idempotency-Key gives the same bisection again."""
    return _created(service, submitted.question(service, caller), caller, response, idempotency_key)


@router.post("/previews", openapi_extra=documented(Options, repro=True))
def preview(
    submitted: Submitted,
    request: Request,
    service: Parts,
    caller: Submitter,
    watching: Annotated[bool, Query(description="Check it as a watch, which needs no bad release")] = False,
    sizes: Annotated[bool, Query(description="Also ask the index for `download_bytes`")] = False,
) -> Preview:
    """Check a submission and say what it would do, without starting it."""
    question = submitted.question(service, caller, watching=watching)
    planned = preview_of(question)
    planned.notices = [wording.for_caller(request, notice) for notice in planned.notices]
    if sizes:
        planned.download_bytes = download_bytes(question, service.index)
    return planned


@router.get("/bisections")
def list_bisections(
    service: Parts,
    _: Reader,
    state: Annotated[
        Literal["queued", "running", "explaining", "done", "cancelled"] | None,
        Query(description="Only those in this state"),
    ] = None,
    outcome: Annotated[Outcome | None, Query(description="Only those with this outcome")] = None,
    package: Annotated[Text | None, Query(description="Only those of this package")] = None,
    q: Annotated[
        Text | None, Query(description="Words, each in the id, the repro's name, the package, a release or the answer")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=200, description="The most on a page")] = 50,
    after: Annotated[Text | None, Query(description="The `next` of the page before")] = None,
) -> Page[Bisection]:
    """Newest first."""
    with service.db.transaction() as session:
        rows, following = bisections.page(session, bisections.Filters(state, outcome, package, q), limit, after)
        return Page(items=[assemble.summary(session, row) for row in rows], next=following)


@router.get("/bisections/{bisection_id}")
def read(bisection_id: str, service: Parts, _: Reader) -> Bisection:
    """The state and the verdict."""
    with service.db.transaction() as session:
        return assemble.summary(session, bisections.get(session, bisection_id))


@router.get("/bisections/{bisection_id}/report")
def report(
    bisection_id: str,
    service: Parts,
    _: Reader,
    metric: Annotated[str | None, Query(description="The series to give curves of. Default: the judged one")] = None,
    curves: Annotated[bool, Query(description="False leaves the curves out")] = True,
) -> Report:
    """The evidence: every release, both sides of the boundary, and the curves of one metric, thinned."""
    with service.db.transaction() as session:
        return assemble.report(session, bisections.get(session, bisection_id), metric, with_curves=curves)


def _stored_bytes(service: Service, bisection_id: str) -> int:
    with service.db.transaction() as session:
        digest = bisections.get(session, bisection_id).repro_digest
        return int(session.exec(select(func.length(ReproRow.archive)).where(ReproRow.digest == digest)).one())


@router.get("/bisections/{bisection_id}/safe-lock.txt", response_class=PlainTextResponse)
def safe_lock(bisection_id: str, service: Parts, caller: Reader) -> str:
    """Between two locks: the bad one, with the culprits held back."""
    if (found := read(bisection_id, service, caller).safe_lock) is None:
        raise NotFoundError("This bisection has no safe lock. Only a regression between two locks can give one.")
    return found


@router.get("/bisections/{bisection_id}/report.{kind}", response_class=PlainTextResponse)
async def document(bisection_id: str, kind: Literal["md", "html", "csv"], service: Parts, _: Reader) -> Response:
    """A Markdown report, one self-contained page, or the trials as a table."""
    write, media_type = {
        "md": (documents.markdown, "text/markdown"),
        "html": (standalone, "text/html"),
        "csv": (documents.trials_csv, "text/csv"),
    }[kind]

    def respond() -> Response:
        with service.db.transaction() as session:
            row = bisections.get(session, bisection_id)
            attachment = {"Content-Disposition": f'attachment; filename="bisection-{row.id}.{kind}"'}
            return Response(write(session, row), media_type=media_type, headers=attachment)

    is_large = kind == "md" and await run_in_threadpool(_stored_bytes, service, bisection_id) > SMALL_BYTES
    async with (service.lanes.large if is_large else service.lanes.documents).entered():
        return await run_in_threadpool(respond)


@router.get("/bisections/{bisection_id}/events", response_class=StreamingResponse)
def events(bisection_id: str, service: Parts, caller: Reader) -> Response:
    """Server-sent events: the bisection, when it changes and every two seconds, until it is over."""
    stream = service.events.stream(read(bisection_id, service, caller))
    return StreamingResponse(stream, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/bisections/{bisection_id}/cancel")
def cancel(bisection_id: str, service: Parts, caller: Submitter) -> Bisection:
    """Stop it. Finished trials are kept."""
    with service.db.transaction() as session:
        row = bisections.get(session, bisection_id)
        caller.require_owner(row.owner)
        return assemble.summary(session, bisections.cancel(session, row.id))


@router.delete("/bisections/{bisection_id}", status_code=204)
def delete(bisection_id: str, service: Parts, caller: Submitter) -> None:
    """Remove it, with the repro and the results that nothing else uses."""
    with service.db.transaction() as session:
        row = bisections.get(session, bisection_id)
        caller.require_owner(row.owner)
        bisections.remove(session, row.id)


@router.post("/bisections/{bisection_id}/rerun", status_code=201, openapi_extra=documented(Options))
def rerun(bisection_id: str, changes: JsonObject, service: Parts, caller: Submitter, response: Response) -> Bisection:
    """Start a new bisection of the same repro, with these options changed; null restores a default."""
    return _created(service, asked_again(service, caller, bisection_id, changes), caller, response, None)

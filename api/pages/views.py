"""The pages. They only read; their buttons call the REST API."""

from fastapi import APIRouter, Request, Response

from api.context import Parts, Reader, Submitter
from api.pages import form
from api.pages.bisection import page_values
from api.pages.curl import curl
from api.pages.excerpts import excerpt
from api.pages.templating import page
from api.pages.trends import trends
from api.pages.webhook import webhook
from bisector import codec
from bisector.report import assemble
from bisector.spec import Spec, Text
from bisector.store import bisections, nodes, results
from bisector.watches import cards, deliveries, outbox, saved

router = APIRouter(include_in_schema=False)
_ROWS_A_PAGE = 25


@router.get("/")
def home(request: Request, service: Parts, caller: Reader, q: Text = "", show: Text = "", after: Text = "") -> Response:
    is_state = show in ("queued", "running", "explaining", "cancelled")
    filters = bisections.Filters(state=show if is_state else None, outcome=None if is_state else show, search=q.strip())
    with service.db.transaction() as session:
        rows, following = bisections.page(session, filters, _ROWS_A_PAGE, after)
        previous = bisections.previous_page(session, filters, _ROWS_A_PAGE, after) if after else None
        items = [assemble.summary(session, row) for row in rows]
    if not (items or q or show or after) and caller.may("submit"):
        return new(request, service, caller)
    return page(request, "list.html", items=items, following=following, previous=previous, q=q, show=show)


@router.get("/new")
@router.get("/watches/new")
def new(request: Request, service: Parts, _: Submitter) -> Response:
    with service.db.transaction() as session:
        values = form.blank(session, service.db.settings)
    return page(request, "new.html", watching=request.url.path == "/watches/new", **values)


@router.get("/bisections/{bisection_id}/rerun")
def rerun(bisection_id: str, request: Request, service: Parts, _: Submitter) -> Response:
    with service.db.transaction() as session:
        row = bisections.get(session, bisection_id)
        values = form.blank(session, service.db.settings) | form.filled(session, row, request.query_params)
    return page(request, "new.html", watching=False, **values)


@router.get("/bisections/{bisection_id}")
def bisection(
    bisection_id: str, request: Request, service: Parts, caller: Reader, metric: str | None = None
) -> Response:
    with service.db.transaction() as session:
        row = bisections.get(session, bisection_id)
        values = page_values(session, row, metric)
    values["rerun_form"] = f"/bisections/{row.id}/rerun" if caller.may("submit") else None
    values["destinations"] = list(service.db.settings.destinations)
    return page(request, "bisection.html", may_change=caller.may_change(row.owner), **values)


@router.get("/bisections/{bisection_id}/trials/{trial_id}")
def trial(bisection_id: str, trial_id: int, request: Request, service: Parts, _: Reader) -> Response:
    with service.db.transaction() as session:
        row = bisections.get(session, bisection_id)
        log = results.log(session, results.finished_trial(session, row.id, trial_id))
        return page(request, "trial.html", b=row, trial=assemble.trial_detail(session, row, trial_id), log=log)


@router.get("/workers")
def workers(request: Request, service: Parts, _: Reader) -> Response:
    with service.db.transaction() as session:
        lost = [(node, assemble.moment(since)) for node, since in nodes.lost(session)]
        return page(request, "workers.html", workers=assemble.workers(session), lost=lost)


@router.get("/watches")
def watches(request: Request, service: Parts, caller: Reader) -> Response:
    with service.db.transaction() as session:
        rows = saved.listed(session)
        return page(
            request,
            "watches.html",
            watches=[(cards.describe(session, service.db.settings, row), caller.may_change(row.owner)) for row in rows],
            deliveries=deliveries.recent(session),
            sendings=outbox.recent(session),
            webhook=webhook(request, session, service.db.settings),
        )


@router.get("/watches/{watch_id}")
def watch(watch_id: str, request: Request, service: Parts, caller: Reader) -> Response:
    settings = service.db.settings
    with service.db.transaction() as session:
        row = saved.get(session, watch_id)
        card = cards.describe(session, settings, row)
        return page(
            request,
            "watch.html",
            watch=card,
            spec=codec.decode(Spec, row.spec),
            trends=trends(card.checks),
            repro=excerpt(session, row.repro_digest),
            may_change=caller.may_change(row.owner),
            sendings=outbox.recent(session, row.id),
            webhook=webhook(request, session, settings, row),
            **form.for_a_watch(session, settings, row),
        )


@router.get("/docs")
def docs(request: Request, _: Reader) -> Response:
    address = str(request.base_url).rstrip("/")
    return page(request, "docs.html", schema=request.app.openapi(), address=address, curl=curl)

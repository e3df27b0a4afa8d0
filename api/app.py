"""The application, and the one place where errors become responses."""

import contextlib
import json
from collections.abc import AsyncIterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware

from api.context import Reader, Service
from api.events import Events
from api.guard import Guard
from api.lanes import Lanes
from api.pages import login, views, wording
from api.pages.templating import page
from api.routes import bisections, operations, trials, watches
from bisector import errors, periodic
from bisector.index.client import Index
from bisector.store import leases, results
from bisector.store.database import Database
from bisector.watches import destinations, outbox
from bisector.watches.scheduler import Scheduler

_STATUSES = {
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.TooLargeError: 413,
    errors.TooManyError: 429,
    errors.MachineError: 503,
}


def _problem(request: Request, error: Exception) -> Response:
    status, detail, field = _STATUSES.get(type(error), 422), str(error), getattr(error, "field", None)
    headers = {"Retry-After": "10"} if status in (429, 503) else {}
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, RequestValidationError):
        field = str(error.errors()[0]["loc"][-1])
        detail = f"{field}: {error.errors()[0]['msg'].removeprefix('Value error, ')}."
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/api/"):
        if status == 401:
            return login.form(request, 401, "?".join(filter(None, (request.url.path, request.url.query))))
        return page(request, "problem.html", status, detail=detail, code=status)
    body = {"detail": wording.for_caller(request, detail), "field": field}
    return Response(json.dumps(body), status, headers, "application/json")


@contextlib.asynccontextmanager
async def _chores(app: FastAPI) -> AsyncIterator[None]:
    db, index = app.state.service.db, app.state.service.index

    def expire_logs() -> None:
        with db.transaction() as session:
            results.expire_logs(session, db.settings.retention_days)

    with (
        periodic.repeating(min(5.0, db.settings.lease_seconds / 3), lambda: leases.sweep(db)),
        periodic.repeating(min(1.0, db.settings.poll_seconds), Scheduler(db, index)),
        periodic.repeating(1.0, lambda: outbox.send_next(db)),
        periodic.repeating(3600, expire_logs),
    ):
        yield


def create_app(db: Database, operator_token: str) -> FastAPI:
    destinations.validate(db.settings)
    # The stock documentation pages need no token and load scripts from another host.
    app = FastAPI(title="Bisector", version=version("bisector"), openapi_url=None, lifespan=_chores)
    app.state.service = Service(db, Index(db.settings), operator_token, Events(db), Lanes())
    for router in (bisections.router, trials.router, watches.router):
        app.include_router(router, prefix="/api/v1")
    for router in (watches.webhook, operations.router, login.router, views.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))

    @app.get("/openapi.json", include_in_schema=False)
    def schema(_: Reader) -> dict[str, Any]:
        return app.openapi()

    for kind in (errors.BisectorError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    app.add_middleware(GZipMiddleware, minimum_size=20_000, compresslevel=3)
    app.add_middleware(Guard)
    return app

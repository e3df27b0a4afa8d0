"""A browser trades a token for a cookie."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from api.context import COOKIE, Identified, Parts, cookie
from api.pages.templating import page
from bisector.errors import ForbiddenError
from bisector.store import logins

router = APIRouter(include_in_schema=False)


def form(request: Request, status: int, following: str, error: str = "") -> Response:
    return page(request, "login.html", status, following=following, error=error, anonymous=True)


@router.get("/login")
def show(request: Request) -> Response:
    return form(request, 200, "/")


@router.post("/login")
def log_in(
    request: Request, service: Parts, token: Annotated[str, Form()] = "", following: Annotated[str, Form()] = "/"
) -> Response:
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if site != "same-origin" and (site or (origin and urlsplit(origin).netloc != request.headers.get("host"))):
        raise ForbiddenError("Log in from this server's own page.")
    following = following if re.fullmatch(r"(/|(/[\w.-]+)+)(\?[!-~]*)?", following, re.ASCII) else "/"
    if (caller := service.identify(token.strip())) is None:
        return form(request, 401, following, "That token is not valid here.")
    with service.db.transaction() as session:
        secret = logins.start(session, caller, service.operator_token)
    response = RedirectResponse(following, 303)
    secure = request.url.scheme == "https" or (service.db.settings.public_url or "").startswith("https:")
    response.set_cookie(COOKIE, secret, logins.SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/logout")
def log_out(request: Request, service: Parts, _: Identified) -> Response:
    with service.db.transaction() as session:
        logins.end(session, cookie(request))
    response = Response(status_code=204)
    response.delete_cookie(COOKIE)
    return response

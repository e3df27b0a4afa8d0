"""What routes depend on: the service's parts, and who is calling."""

import hashlib
import hmac
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from api.events import Events
from api.lanes import Lanes
from bisector.errors import ForbiddenError
from bisector.index.client import Index
from bisector.store import logins, tokens
from bisector.store.database import Database
from bisector.store.tokens import Caller

COOKIE = "bisector_session"
_bearer = HTTPBearer(auto_error=False)


@dataclass(frozen=True)
class Service:
    db: Database
    index: Index
    operator_token: str
    events: Events
    lanes: Lanes

    def identify(self, token: str) -> Caller | None:
        with self.db.transaction() as session:
            return tokens.identify(session, token, self.operator_token) if token else None

    def logged_in(self, secret: str) -> Caller | None:
        with self.db.transaction() as session:
            return logins.identify(session, secret, self.operator_token) if secret else None


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Parts = Annotated[Service, Depends(_service)]


def cookie(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def csrf_token(request: Request) -> str:
    return hmac.new(cookie(request).encode(), b"csrf", hashlib.sha256).hexdigest()


def _identified(
    request: Request, service: Parts, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    caller = service.identify(bearer.credentials) if bearer else service.logged_in(cookie(request))
    if caller is None:
        raise HTTPException(401, "Send a valid token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
    # A browser sends its cookie for any site that asks, but only our own pages know this header's value.
    given = request.headers.get("X-CSRF-Token", "").encode()
    if not bearer and request.method != "GET" and not hmac.compare_digest(given, csrf_token(request).encode()):
        raise ForbiddenError("The CSRF token is missing or wrong. Reload the page.")
    request.state.caller = caller
    return caller


Identified = Annotated[Caller, Depends(_identified)]


async def _reader(caller: Identified) -> Caller:
    caller.require("read")
    return caller


Reader = Annotated[Caller, Depends(_reader)]


async def _submitter(caller: Reader) -> Caller:
    caller.require("submit")
    return caller


Submitter = Annotated[Caller, Depends(_submitter)]


async def _asks_index(service: Parts, _: Reader) -> AsyncIterator[None]:
    async with service.lanes.index.entered():
        yield


ASKS_INDEX = Depends(_asks_index)

"""Middleware: a limit on each request's size, and the headers that keep a browser from running anything foreign."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bisector.errors import TooLargeError
from bisector.repro.limits import MAX_FILE_BYTES, MAX_TOTAL_BYTES

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_TAKES_A_REPRO = ("/api/v1/bisections", "/api/v1/previews", "/api/v1/watches")
_MARGIN = 10**6
# Anyone may send this one, so many at once must not add up.
_LOGIN_BYTES = 20_000


def _limit(scope: Scope, headers: Headers) -> int:
    if scope["path"] in _TAKES_A_REPRO:
        is_upload = headers.get("content-type", "").startswith("multipart/")
        return (MAX_TOTAL_BYTES if is_upload else MAX_FILE_BYTES) + _MARGIN
    if scope["path"] == "/login":
        return _LOGIN_BYTES
    return 25 * 2**20 if scope["path"] == "/webhooks/github" else _MARGIN


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, received = Headers(scope=scope), 0
        limit = _limit(scope, headers)
        too_large = TooLargeError(
            f"The request is over the limit of {limit / 10**6:.3g} MB. Pass large files with --data.",
            "repro",
        )

        async def counted() -> Message:
            nonlocal received
            if int(headers.get("content-length") or 0) > limit:
                raise too_large
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await self._app(scope, counted, guarded)

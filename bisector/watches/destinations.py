"""Sending one notification. An error's text is stored, so it never holds an address: those carry secrets."""

import contextlib
import hashlib
import hmac
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import httpx

from bisector import codec
from bisector.errors import InputError
from bisector.index import certificates
from bisector.settings import Settings

_GITHUB = re.compile(r"github://(?:([^@/]+)@)?([\w.-]+/[\w.-]+)(?:/(\d+))?")
_WEBHOOK = re.compile(r"webhook\+(https?://[^#]+)#(.+)")
GITHUB_BODY = 65_536


@dataclass(frozen=True)
class Notification:
    kind: str
    title: str
    message: str
    report: str
    link: str
    watch: str
    package: str
    release: str
    bisection: dict[str, Any] | None
    symptom: str | None = None
    constraint: str | None = None
    # That one, and any that are needed beside it.
    constraints: tuple[str, ...] = ()


class NotSentError(Exception):
    def __init__(self, reason: str, *, final: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.final, self.retry_after = final, retry_after


def validate(settings: Settings) -> None:
    """At start-up, so that a typing error is not found months later by a notification that fails."""
    for name, address in settings.destinations.items():
        if github := _GITHUB.fullmatch(address):
            valid = bool(github[1] or settings.github_token)
        else:
            import apprise

            valid = bool(_WEBHOOK.fullmatch(address) or apprise.Apprise().add(address))
        if not valid:
            raise InputError(
                f"The destination {name!r} is none of github://TOKEN@owner/name, webhook+https://host/path#SECRET "
                "and an Apprise address."
            )


def send(settings: Settings, name: str, key: str, notification: Notification, tried_since: float | None) -> None:
    """`tried_since` is set if an earlier attempt may have got through."""
    address = settings.destinations.get(name)
    if address is None:
        raise NotSentError("This server has no such destination.")
    try:
        if github := _GITHUB.fullmatch(address):
            _github(settings, github, key, notification, tried_since)
        elif webhook := _WEBHOOK.fullmatch(address):
            body = codec.encode(notification).encode()
            signature = "sha256=" + hmac.new(webhook[2].encode(), body, hashlib.sha256).hexdigest()
            headers = {
                "Content-Type": "application/json",
                "X-Bisector-Delivery": key,
                "X-Bisector-Signature-256": signature,
            }
            checked(httpx.post(webhook[1], content=body, headers=headers, timeout=20, verify=certificates.context()))
        else:
            import apprise

            text = f"{notification.message}\n{notification.link}".strip()
            if not apprise.Apprise(address).notify(text, notification.title, body_format=apprise.NotifyFormat.TEXT):
                raise NotSentError("Apprise could not send it.")
    except httpx.HTTPError as error:
        raise NotSentError(f"No answer ({type(error).__name__}).") from None


def checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    limited = response.status_code == 429 or (response.status_code == 403 and "rate limit" in response.text.lower())
    wait = 60.0 * limited
    with contextlib.suppress(ValueError, KeyError):
        if "retry-after" in response.headers:
            wait, limited = float(response.headers["retry-after"]), True
        elif response.headers.get("x-ratelimit-remaining") == "0":
            wait, limited = float(response.headers["x-ratelimit-reset"]) - time.time(), True
    final = response.is_client_error and not limited and response.status_code != 408
    raise NotSentError(f"It answered {response.status_code}.", final=final, retry_after=min(wait, 86400))


def _github(
    settings: Settings, address: re.Match[str], key: str, notification: Notification, tried_since: float | None
) -> None:
    token, repository, issue = address.groups()
    url = f"{settings.github_api_url.rstrip('/')}/repos/{repository}/issues" + (f"/{issue}/comments" if issue else "")
    headers = {"Authorization": f"Bearer {token or settings.github_token}", "Accept": "application/vnd.github+json"}
    # GitHub has no idempotency key, so a retry first looks for this marker.
    marker = f"<!-- bisector:{key} -->"
    with httpx.Client(headers=headers, timeout=20, follow_redirects=True, verify=certificates.context()) as client:
        since = datetime.fromtimestamp((tried_since or 600) - 600, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        page = f"{url}?state=all&per_page=100&since={since}" if tried_since else None
        while page:
            response = checked(client.get(page))
            if any(marker in (item.get("body") or "") for item in response.json()):
                return
            page = response.links.get("next", {}).get("url")
        body = f"{marker}\n{notification.link}\n\n{notification.report}"[:GITHUB_BODY]
        created = checked(
            client.post(url, json={"body": body} | ({} if issue else {"title": notification.title[:256]}))
        )
        if created.status_code != 201:
            raise NotSentError("The repository has moved; use its new name.", final=True)

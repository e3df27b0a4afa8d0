"""One comment on a pull request, kept up to date. The job's summary has the same text, so a failure is no error."""

import os
import time
from urllib.parse import quote

import httpx

from bisector.index import certificates
from bisector.watches.destinations import GITHUB_BODY, NotSentError, checked
from cli.gate.base import github_event

_TRIES = 3
_LONGEST_WAIT = 60
_SHORTENED = "\n\nThe job's summary has the rest."


def _body(marker: str, report: str) -> str:
    # Without its folded sections, so that no table or fence is cut in two.
    for text in (report, report.partition("<details>")[0] + _SHORTENED):
        if len(marker) + len(text) < GITHUB_BODY:
            return f"{marker}\n{text}"
    return f"{marker}\n{_SHORTENED}"


def _write(client: httpx.Client, issues: str, number: int, marker: str, body: str, may_create: bool) -> str:
    page: str | None = f"{issues}/{number}/comments?per_page=100"
    while page:
        response = checked(client.get(page))
        for comment in (one for one in response.json() if (one.get("body") or "").startswith(marker)):
            checked(client.patch(f"{issues}/comments/{comment['id']}", json={"body": body}))
            return "The comment on the pull request is up to date."
        page = response.links.get("next", {}).get("url")
    if not may_create:
        return "No comment is needed."
    checked(client.post(f"{issues}/{number}/comments", json={"body": body}))
    return "Commented on the pull request."


def keep_comment(report: str, key: str, *, may_create: bool) -> str:
    """What happened, in words. `key` tells the comments of several checks apart."""
    number, token = (github_event().get("pull_request") or {}).get("number"), os.environ.get("GITHUB_TOKEN")
    if not (number and token):
        return f"No comment, since {'GITHUB_TOKEN is not set' if number else 'this is no pull request'}."
    issues = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    marker = f"<!-- bisector-check:{quote(key, safe='').replace('-', '%2D')} -->"
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    with httpx.Client(headers=headers, timeout=20, verify=certificates.context()) as client:
        for tries_left in reversed(range(_TRIES)):
            try:
                # Each try looks for the comment first, since an answer may have been lost.
                return _write(client, issues, number, marker, _body(marker, report), may_create)
            except NotSentError as error:
                problem = error
            except httpx.HTTPError as error:
                problem = NotSentError(f"No answer ({type(error).__name__}).")
            if problem.final or not tries_left or problem.retry_after > _LONGEST_WAIT:
                break
            time.sleep(max(1, problem.retry_after))
    why = " The token may be read-only: give the workflow `pull-requests: write`." if problem.final else ""
    return f"No comment was written, and the job's summary has the result. GitHub: {problem}{why}"

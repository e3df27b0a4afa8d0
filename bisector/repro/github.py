"""A repro from a GitHub issue or gist. For the CLI only: a server never fetches an address for a caller."""

import json
import re
from typing import Any

import httpx

from bisector.errors import InputError, MachineError, TooLargeError
from bisector.index import certificates
from bisector.repro.forms import Given
from bisector.repro.limits import MAX_FILE_BYTES
from bisector.settings import Settings

_ISSUE = re.compile(r"https?://(?:www\.)?github\.com/([\w.-]+/[\w.-]+)/(?:issues|pull)/(\d+)\b[^#]*(?:#(.*))?")
_GIST = re.compile(r"https?://gist\.github\.com/(?:[\w-]+/)?([0-9a-f]+)\b.*")


def fetch(url: str, settings: Settings) -> Given:
    if issue := _ISSUE.fullmatch(url):
        comment = re.fullmatch(r"issuecomment-(\d+)", issue[3] or "")
        path = f"repos/{issue[1]}/issues/" + (f"comments/{comment[1]}" if comment else issue[2])
        return Given(f"issue-{issue[2]}.md", (_get(path, settings).get("body") or "").encode())
    if gist := _GIST.fullmatch(url):
        listed = _get(f"gists/{gist[1]}", settings)["files"]
        if cut := [name for name, file in listed.items() if file.get("truncated")]:
            raise InputError(f"GitHub sends only the start of {cut[0]}. Download it and pass the file.", "repro")
        files = {re.sub(r"[/\\]", "_", name): file["content"].encode() for name, file in listed.items()}
        return Given(*files.popitem()) if len(files) == 1 else Given(f"gist-{gist[1][:8]}", files)
    raise InputError(f"{url} is not a GitHub issue or gist. Download the repro and pass the file.", "repro")


def _get(path: str, settings: Settings) -> Any:
    headers = {"Accept": "application/vnd.github+json"}
    if settings.github_token:
        headers["Authorization"] = f"Bearer {settings.github_token}"
    url, body = f"{settings.github_api_url.rstrip('/')}/{path}", bytearray()
    try:
        # A renamed repository answers with a redirect.
        with httpx.stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=30, verify=certificates.context()
        ) as response:
            if response.status_code in (404, 410):
                raise InputError(f"GitHub has no {path}. If it is private, set BISECTOR_GITHUB_TOKEN.", "repro")
            if response.status_code in (403, 429):
                raise MachineError("GitHub refused, most likely for its rate limit. Set BISECTOR_GITHUB_TOKEN.")
            for chunk in response.raise_for_status().iter_bytes():
                body += chunk
                if len(body) > MAX_FILE_BYTES:
                    raise TooLargeError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB.", "repro")
        return json.loads(body)
    except (httpx.HTTPError, ValueError) as error:
        raise MachineError(f"GitHub did not answer: {error}") from None

"""How a repository is named, where it is fetched from, and what its commits and pull requests are called there."""

import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urlsplit

from bisector.commits import Pick

GITHUB = "https://github.com"
_OWNER_AND_NAME = re.compile(r"\w[\w.-]{0,99}/(?!\.+$)[\w.-]{1,100}", re.ASCII)
_URL = re.compile(r"(https?|ssh|git)://\w\S*|file:///.+|(?P<scp>\w[\w.-]*@\w[\w.-]*):(?P<path>[\w/~]\S*)", re.ASCII)
_REF = re.compile(r"\w[\w./+@=~^-]{0,199}")
_PULL_REQUEST_IN_SUBJECT = re.compile(r"^Merge pull request #(\d{1,9})\b|\(#(\d{1,9})\)[\s.]*$")
# As PyTorch's merge bot and GitLab write it.
_PULL_REQUEST_IN_BODY = re.compile(
    r"^(?:Pull[ -]Request(?:[ -]resolved)?: \S+/pull/|See merge request \S*!)(\d{1,9})\s*$", re.MULTILINE | re.I
)
_PICKED_FROM = re.compile(r"^[ \t]*\(cherry picked from commit ([0-9a-f]{7,64})\)", re.MULTILINE)
_MOST_SUBJECT = 300
# Labels of a package's links, the likeliest to be its repository first.
_LABELS = ("source", "repo", "code", "github", "home", "tracker", "issue", "bug", "download", "change")


def is_owner_and_name(repository: str) -> bool:
    return bool(_OWNER_AND_NAME.fullmatch(repository))


def repository_name(typed: str) -> str:
    typed = typed.strip()
    if not typed.isprintable() or not (is_owner_and_name(typed) or _URL.fullmatch(typed) or typed.startswith("/")):
        raise ValueError(f"{typed!r} is not owner/name, the URL of a git repository or the path of a clone")
    if typed.startswith("http") and urlsplit(typed).username:
        raise ValueError("the URL holds a login, which reports would show; give that to git's credential helper")
    return typed


def ref_name(typed: str) -> str:
    if not _REF.fullmatch(typed) or ".." in typed:
        raise ValueError(f"{typed!r} is not a branch, a tag or a commit, as in git:main")
    return typed


def pull_request(subject: str, body: str) -> int | None:
    if found := _PULL_REQUEST_IN_SUBJECT.search(subject):
        return int(found[1] or found[2])
    numbers = _PULL_REQUEST_IN_BODY.findall(body)
    return int(numbers[-1]) if numbers else None


def picked_from(body: str) -> str:
    """Empty if the message names several changes."""
    found = _PICKED_FROM.search(body)
    return found[1] if found and not picks(body) else ""


def picks(body: str) -> tuple[Pick, ...]:
    """The changes that a message lists, if they are several: each by its pull request, its original, or both."""
    found: list[Pick] = []
    lines = [text for line in body.split("\n") if (text := line.strip(" \t\r*-"))]
    for previous, line in zip(["", *lines], lines, strict=False):
        original, number = _PICKED_FROM.match(line), pull_request(line, "")
        # One change that was picked twice has two such lines in a row.
        if original and not _PICKED_FROM.match(previous):
            pick = found.pop() if found and not found[-1].sha else Pick("", None)
            found.append(replace(pick, sha=original[1]))
        elif number and all(pick.pull_request != number for pick in found):
            found.append(Pick(printable(line), number))
    return tuple(found) if len(found) > 1 else ()


def printable(subject: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in subject[:_MOST_SUBJECT])


def web_page(address: str) -> str:
    """Of the repository at an address, without a login. Empty if it has none."""
    if not (found := _URL.fullmatch(address)) or address.startswith("file:"):
        return ""
    parts = urlsplit(f"ssh://{found['scp']}/{found['path']}" if found["scp"] else address)
    site = (
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}" if "http" in parts.scheme else f"https://{parts.hostname}"
    )
    page = site + parts.path.rstrip("/").removesuffix(".git")
    # It goes into Markdown as it is.
    return page if re.fullmatch(r"[\w.:/~%+-]+", page, re.ASCII) else ""


def commit_url(page: str, sha: str) -> str:
    return f"{page}/commit/{sha}" if page else ""


def pull_request_url(page: str, number: int | None) -> str:
    if not page or number is None:
        return ""
    return f"{page}/-/merge_requests/{number}" if "gitlab" in urlsplit(page).netloc else f"{page}/pull/{number}"


def linked(links: Iterable[tuple[str, str]], host: str) -> str | None:
    """The owner/name that a package's labelled links point to, on GitHub or on the operator's host."""
    sites = "|".join([r"https?://(?:www\.)?github\.com", *filter(None, [re.escape(web_page(host))])])
    ranked = []
    for label, url in links:
        found = re.match(rf"(?:git\+)?(?:{sites})/(?!sponsors/|orgs/)([\w.-]+/[\w.-]+)", url.strip(), re.I)
        if found and is_owner_and_name(name := found[1].removesuffix(".git")):
            ranked.append((next((n for n, word in enumerate(_LABELS) if word in label.lower()), len(_LABELS)), name))
    return min(ranked)[1] if ranked else None

"""Messages in the page's own words: where the terminal names a flag, the page names a field of its form."""

import re
from collections.abc import Collection
from itertools import takewhile
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.requests import Request

from bisector.report.words import stored
from bisector.verdict import Advice, Flag, Text

LABELS = {
    "package": "Package",
    "good": "Good release",
    "bad": "Bad release",
    "good_lock": "Good lock",
    "bad_lock": "Bad lock",
    "with": "More requirements",
    "command": "Command",
    "extra": "Extras of the project",
    "exclude": "Files to leave out",
    "block": "Blocks of a bug report",
    "env": "Variables",
    "data": "Data sets",
    "python": "Python",
    "dependencies": "Dependencies",
    "judge": "Judge",
    "metric": "Metric",
    "better": "Better is",
    "bad_if": "Bad if the output matches",
    "good_if": "Good if the output matches",
    "min_effect": "Least shift that counts",
    "confidence": "Confidence",
    "max_runs": "Most runs",
    "explain_runs": "Most runs for the cause",
    "commit_runs": "Most runs for the commit",
    "audit": "Seconds for earlier releases",
    "timeout": "Time-out of a run",
    "stop_after": "Stop after",
    "memory": "Memory of a run",
    "device": "Device",
    "gpus": "GPUs a trial",
    "repository": "GitHub repository",
    "explain": "Find the lines at fault",
    "all": "Run every release",
    "build": "Build each commit",
    "pre": "Include pre-releases",
    "nightly": "Nightly builds of torch",
    "shortcuts": "Shortcuts",
    "fresh": "Reuse no trial",
    "network": "Allow the network",
}
# The fields that the dialog of a watch does not have.
FIXED_IN_A_WATCH = ("package", "bad", "good_lock", "bad_lock", "command", "block", "all", "nightly", "fresh")
_LINE = 100
_COMMANDS = {
    "against `bisector logs`": "against the logs",
    "`bisector list` shows them": "The list of bisections shows them",
    "`bisector watch list` shows them": "The list of watches shows them",
}


def _parts(message: Text | str) -> list[str | Advice]:
    """A plain string is a sentence that was stored without its advice."""
    pieces = (stored.read(message) if isinstance(message, str) else message).pieces
    return [
        piece.advice if isinstance(piece, Flag) else _reworded(piece, before_a_field=isinstance(following, Flag))
        for piece, following in zip(pieces, [*pieces[1:], None], strict=False)
    ]


def _reworded(words: str, *, before_a_field: bool) -> str:
    for command, on_a_page in _COMMANDS.items():
        words = words.replace(command, on_a_page)
    # One passes a flag, but uses a field.
    return f"{words.removesuffix('pass ')}use " if before_a_field and words.endswith(" pass ") else words


def _field(advice: Advice) -> str:
    return f"“{LABELS[advice.option]}: {advice.value}”" if advice.value else f"“{LABELS[advice.option]}”"


def headline(message: Text) -> tuple[Text, Text]:
    """As much of its start as fits one line, and the rest."""
    whole = str(message)
    if len(whole) <= _LINE and "\n" not in whole:
        return message, Text()
    words = list(takewhile(lambda piece: isinstance(piece, str), message.pieces))
    first, others = "".join(map(str, words)), message.pieces[len(words) :]
    opening = first[:_LINE].partition("\n")[0]
    found = re.match(r"(.+?\.) ", opening) or re.match(r"(.+?): ", opening)
    if found is None:
        return Text((opening.rpartition(" ")[0] + "…",)), message
    rest = re.sub(r"^(it|on|each)\b", lambda word: word[0].capitalize(), first[found.end() :])
    return Text((found[1],)), Text((rest, *others))


def plain(message: Text | str) -> str:
    return "".join(part if isinstance(part, str) else _field(part) for part in _parts(message))


def linked(message: Text | str, form: str | None, may_use_network: bool, lacking: Collection[str] = ()) -> Markup:
    """Each field is a link to itself on the page `form`, with the proposed value filled in, unless it is `lacking`."""

    def shown(advice: Advice) -> str:
        if advice.option == "network" and not may_use_network:
            return f"{_field(advice)} (which needs a token with the network scope)"
        if form is None or advice.option in lacking:
            return _field(advice)
        query = f"?{urlencode({advice.option: advice.value})}" if advice.value else ""
        link = Markup('<a class="advice" href="{}{}#f-{}">{}</a>')
        return link.format(form, query, advice.option, _field(advice)[1:-1])

    return Markup().join(part if isinstance(part, str) else shown(part) for part in _parts(message))


def for_caller(request: Request, message: str) -> str:
    """Of all that call the REST API, only the dashboard's scripts send this header."""
    return plain(message) if "X-CSRF-Token" in request.headers else message

"""The options that a message names, as records, so that each interface can show them in its own way.

A message is stored once, in the terminal's words, and older ones stay so. This is the one place that reads them.
"""

import re
import shlex
from dataclasses import dataclass

from bisector.spec import Options

# The files that a lock includes come with the lock, and are no option of their own.
OPTIONS = frozenset(
    {"block", *(field.alias or name for name, field in Options.model_fields.items() if not name.endswith("_includes"))}
)
_VALUES = {
    "judge": re.compile(r" (auto|crash|metric|change|time|memory)\b"),
    "dependencies": re.compile(r" (dated|latest|locked)\b"),
    "device": re.compile(r" (cpu|gpu)\b"),
    "bad_if": re.compile(r" ('[^']*'|[\w:,-]+)(?= finds where)"),
}
_PLACEHOLDER = re.compile(r" (NAME|PATH|N|SECONDS)\b")
# What a repro printed or raised, and a commit's subject, may hold flags of their own. Those are passed over.
_QUOTED = r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'"""
_FAILURE = r"\b(?:\w*(?:Error|Exception|Exit|Warning)|exit \d+): (?:.{0,400}? \(at [^()]*\)|.*?(?=\. |$))"
_TOKEN = re.compile(rf"{_QUOTED}|{_FAILURE}|(?<![^\s(])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w=])")


@dataclass(frozen=True)
class Advice:
    """An option by its name in the REST API, and the value that the message proposes for it, if any."""

    option: str
    value: str | None = None


def split(message: str) -> list[str | Advice]:
    parts: list[str | Advice] = []
    taken = position = 0
    while found := _TOKEN.search(message, position):
        position, option = found.end(), (found["flag"] or "").replace("-", "_")
        if option == "no_shortcuts":
            parts += [message[taken : found.start()], Advice("shortcuts", "off")]
            taken = position
        if option not in OPTIONS:
            continue
        value = _VALUES[option].match(message, position) if option in _VALUES else None
        parts += [message[taken : found.start()], Advice(option, shlex.split(value[1])[0] if value else None)]
        taken = position = (value or _PLACEHOLDER.match(message, position) or found).end()
    return [*parts, message[taken:]]


def advice_in(message: str) -> list[Advice]:
    return list(dict.fromkeys(part for part in split(message) if isinstance(part, Advice)))

"""Writing a `Text`: sentences whose advice stays a record, so that a terminal can show a flag and a page a field."""

from collections.abc import Sequence
from dataclasses import replace
from string import Formatter

from bisector.spec import BAD_LOCK, GOOD_LOCK
from bisector.verdict import Advice, Flag, Text, Verdict

_LOCKS = {GOOD_LOCK: "the good lock", BAD_LOCK: "the bad lock"}
_MOST_LISTED = 4


def say(template: str, **values: object) -> Text:
    """As `str.format`, where `{--judge change}` or `{--with NAME}` is advice. A value is never read as a template."""
    pieces: list[str | Flag] = []
    for literal, name, form, _ in Formatter().parse(template):
        pieces.append(literal)
        if name and name.startswith("--"):
            pieces.append(flag(name))
        elif name:
            value, _ = Formatter().get_field(name, (), values)
            pieces += value.pieces if isinstance(value, Text) else [format(value, form or "")]
    return Text(tuple(filter(None, pieces)))


def flag(spelling: str) -> Flag:
    name, _, value = spelling.removeprefix("--").partition(" ")
    if name.startswith("no-"):
        return Flag(Advice(name.removeprefix("no-"), "off"), spelling)
    # A word in capitals only stands for a value.
    return Flag(Advice(name.replace("-", "_"), None if value.isupper() else value or None), spelling)


def sentences(*parts: Text | str | None) -> Text:
    """Those that are not empty, with a space between them."""
    pieces: list[str | Flag] = []
    for part in parts:
        if own := part.pieces if isinstance(part, Text) else (part,) if part else ():
            pieces += (" ", *own) if pieces else own
    return Text(tuple(pieces))


def cannot_tell(template: str, **values: object) -> Text:
    return say(f"I cannot tell, because {template}", **values)


def named(package: str, candidate: str) -> str:
    return _LOCKS.get(candidate) or f"{package} {candidate}"


def listed(package: str, ids: Sequence[str]) -> str:
    if len(ids) > _MOST_LISTED:
        return f"the {len(ids)} releases from {package} {ids[0]} to {ids[-1]}"
    return f"{package} " + " and ".join(filter(None, [", ".join(ids[:-1]), ids[-1]]))


def counted(count: float, noun: str) -> str:
    return f"{count:.0f} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def with_words(verdict: Verdict, message: Text, notes: Sequence[Text] = ()) -> Verdict:
    """With this message, and these notes after any that it has."""
    texts = dict.fromkeys([message, *verdict.texts, *notes])
    return replace(verdict, message=str(message), notes=(*verdict.notes, *map(str, notes)), texts=tuple(texts))

"""The one reader of sentences that were stored with no records beside them. Nothing else parses English.

Those are the verdicts of formats 0002 and 0003, and what intake and the nodes say, such as why a build failed.
"""

import re
import shlex
from dataclasses import replace

from bisector.spec import Options
from bisector.verdict import Advice, Finding, Flag, Symptom, Text, Verdict

# The files that a lock includes come with the lock, and `gate` with a command. Neither is an option to advise.
OPTIONS = frozenset(
    {
        "block",
        *(
            field.alias or name
            for name, field in Options.model_fields.items()
            if not name.endswith(("_includes", "gate"))
        ),
    }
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
_SUBJECT = r"(?:output of (?P<site>.+)|(?P<series>.+))"
# The titles that those formats gave to symptoms, with their kinds. The first that matches counts.
_TITLES = [
    ("failure", r"failure|test (?P<test>.+)"),
    ("time", "time"),
    ("memory", "memory"),
    ("match", r"output matches (?P<pattern>.+)"),
    ("no_match", r"output does not match (?P<pattern>.+)"),
    ("final_level", rf"{_SUBJECT}: final level"),
    ("last_step", rf"{_SUBJECT}: last step"),
    ("steps_to_level", rf"{_SUBJECT}: steps to reach (?P<number>\S+)"),
    ("excursion", rf"{_SUBJECT}: worst excursion"),
    ("point", rf"{_SUBJECT}: point (?P<number>\d+)"),
    ("exact_values", rf"{_SUBJECT}: exact values"),
    *((kind, rf"{_SUBJECT}: {kind}") for kind in ("roughness", "area", "divergence", "presence", "reproducibility")),
    ("output", r"standard output|output of (?P<site>.+)"),
]


def read(sentence: str) -> Text:
    """With each of our flags that it names as advice."""
    pieces: list[str | Flag] = []
    taken = position = 0
    while found := _TOKEN.search(sentence, position):
        position, option = found.end(), (found["flag"] or "").replace("-", "_")
        if option == "no_shortcuts":
            advice = Advice("shortcuts", "off")
        elif option in OPTIONS:
            value = _VALUES[option].match(sentence, position) if option in _VALUES else None
            advice = Advice(option, shlex.split(value[1])[0] if value else None)
            position = (value or _PLACEHOLDER.match(sentence, position) or found).end()
        else:
            continue
        pieces += [sentence[taken : found.start()], Flag(advice, sentence[found.start() : position])]
        taken = position
    return Text(tuple(filter(None, [*pieces, sentence[taken:]])))


def symptom_of(title: str) -> Symptom | None:
    for kind, pattern in _TITLES:
        if found := re.fullmatch(pattern, title, re.DOTALL):
            parts = found.groupdict()
            number = float(parts["number"]) if "number" in parts else None
            return Symptom(
                kind, parts.get("series"), parts.get("site"), parts.get("test"), parts.get("pattern"), number
            )
    return None


def with_records(verdict: Verdict) -> Verdict:
    """A verdict that was stored as sentences only, as one of today. Any other is left as it is."""
    if verdict.texts:
        return verdict
    opening = verdict.findings[0].message if verdict.findings else ""
    opening = opening if verdict.message.startswith(opening) else ""
    message = Text((*read(opening).pieces, *read(verdict.message.removeprefix(opening)).pieces))
    are_both_bad = "Both ends are bad" in verdict.message
    return replace(
        verdict,
        both_ends=None if verdict.outcome != "no_difference" else "bad" if are_both_bad else "good",
        contrast=verdict.contrast or verdict.message.partition(": ")[2].removesuffix("."),
        findings=tuple(map(_with_records, verdict.findings)),
        texts=(message, *(read(finding.message) for finding in verdict.findings)),
    )


def _with_records(finding: Finding) -> Finding:
    return replace(finding, about=symptom_of(finding.symptom), advice=read(finding.message).advice)

"""A report to paste into a bug tracker. Whatever came from a repro stays text in it."""

import re
from collections.abc import Iterable, Sequence

from bisector.commits import short
from bisector.diagnosis import Diagnosis, Operation
from bisector.report import safe_lock_words
from bisector.report.formatting import clean, other_findings, release_rows, status_words
from bisector.report.grouping import grouped
from bisector.report.schemas import Bisection, Report
from bisector.repro.bundle import Repro

_MOST_REPRO_BYTES = 8000


def escaped(text: str) -> str:
    plain = clean(re.sub(r"[\t-\r]+", " ", text))
    plain = re.sub(r"([\\`*\[\]<>|~&$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#+=-])", r"\\\1", plain)
    # A word joiner keeps a tracker from reading a mention, an issue's number or an address.
    return re.sub(r"(@|#(?=\d)|:(?=//)|(?<=www)\.)", "\\1\u2060", plain)


def _with_code(text: str) -> str:
    """A name between backticks stays code."""
    parts = re.split(r"(`[\w.()\[\], ]+`)", text)
    return "".join(part if number % 2 else escaped(part) for number, part in enumerate(parts))


def fenced(text: str, language: str = "") -> str:
    text = clean(text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([escaped(str(cell)) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def folded(title: str, *parts: str) -> str:
    return "\n\n".join([f"<details><summary>{title}</summary>", *parts, "</details>"])


def _answer(head: Bisection) -> list[str]:
    parts = [f"## {escaped(head.package)}: {escaped(head.name)}", f"**{escaped(head.message)}**"]
    if head.commit_links:
        parts.append(" · ".join(f"[{label}]({url})" for label, url in head.commit_links))
    if head.since:
        parts.append(escaped(head.since.message))
        if head.since.command:
            parts += ["To find the fix:", fenced(head.since.command, "sh")]
    if head.explanation:
        parts.append(escaped(head.explanation))
    if culprit := head.culprit:
        if culprit.patch:
            parts.append(fenced(culprit.patch, "diff"))
        if head.to_avoid_it:
            parts.append(f"{head.reason_to_avoid_it}: " + " and ".join(f"`{one}`" for one in head.to_avoid_it))
        if culprit.compare_url:
            parts.append(f"[Upstream changes]({culprit.compare_url})")
    if head.safe_lock:
        lines = fenced(head.safe_lock_changes.diff, "diff") if head.safe_lock_changes else fenced(head.safe_lock)
        parts += ["### Safe lock", *filter(None, [escaped(safe_lock_words.warning(head) or "")]), lines]
    return parts


def _bug_report(operation: Operation) -> list[str]:
    """In the order of PyTorch's issue form."""
    parts = ["### Describe the bug", escaped(operation.message), fenced(operation.script, "python")]
    parts += [fenced(operation.traceback), fenced(f"Expected: {operation.expected}\nGot:      {operation.got}")]
    if operation.commits:
        links = [(f"[{short(c.sha)}]({c.url})" if c.url else short(c.sha), c.subject) for c in operation.commits]
        parts += ["Commits that touch it, unconfirmed:", "\n".join(f"- {link} {escaped(text)}" for link, text in links)]
    versions = [
        "It fails with:",
        fenced(operation.bad_environment),
        "It passes with:",
        fenced(operation.good_environment),
    ]
    return [*parts, "### Versions", *versions]


def _diagnosis(diagnosis: Diagnosis) -> list[str]:
    lines = [*(one.message for one in diagnosis.differences), *(f"New: {one}" for one in diagnosis.new_warnings)]
    first = [_with_code(diagnosis.first_step.message)] if diagnosis.first_step else []
    listed = "\n".join(f"- {line}" for line in (*first, *map(escaped, (*lines, *diagnosis.notes))))
    parts = _bug_report(diagnosis.operation) if diagnosis.operation else []
    return [*parts, "### What differs", listed] if listed else parts


def to_markdown(report: Report, repro: Repro | None = None) -> str:
    head = report.bisection
    parts = _answer(head) + (_diagnosis(head.diagnosis) if head.diagnosis else [])
    if report.output_diff:
        parts += ["### Output", fenced(report.output_diff, "diff")]
    if others := other_findings(head):
        parts += ["### Other findings", "\n".join(f"- {escaped(finding.message)}" for finding in others)]
    if head.changes:
        parts += [
            "### Every change",
            table(["Change", "After", "First seen in"], [(c.kind, c.before, c.first) for c in head.changes]),
        ]
    rows = [(label, status_words(r), r.runs or "", r.detail) for label, r in release_rows(report.releases)]
    parts.append(folded("Releases", table(["Release", "Result", "Runs", "Evidence"], rows)))
    if report.differing_pins:
        pins = [(name, old or "absent", new or "absent") for name, old, new in report.differing_pins]
        parts.append(folded("Pins that differ", table(["Package", *(side.release for side in report.sides)], pins)))
    if how := _to_reproduce(report, repro):
        parts.append(folded("Reproduce", *how))
    sure = f"Confidence {head.confidence:.2%}. " if head.confidence else ""
    where = f" on {report.hardware}" if report.hardware else ""
    facts = f"{sure}{head.runs + head.reused} runs in {head.environments} environments{where}."
    parts += ["### Method", "\n".join(f"- {escaped(line)}" for line in (facts, *grouped(head.notes)))]
    return "\n\n".join(parts) + "\n"


def _to_reproduce(report: Report, repro: Repro | None) -> list[str]:
    parts = []
    for side in report.sides:
        repairs = f" Added so that it runs: {escaped(', '.join(side.repairs))}." if side.repairs else ""
        moves = "".join(f" {escaped(note)}" for note in side.notes)
        parts += [
            f"{side.release} ({side.role_words}): {escaped(side.detail)}.{repairs}{moves}",
            fenced(side.commands, "sh"),
        ]
    if repro and repro.entry and len(repro.files) == 1 and len(repro.files[repro.entry]) <= _MOST_REPRO_BYTES:
        parts += [f"{escaped(repro.entry)}:", fenced(repro.files[repro.entry].decode(errors="replace"), "python")]
    return parts

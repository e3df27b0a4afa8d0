"""A result in at most 20 lines: what broke and where, the evidence, what to do now, and how to see more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from rich.cells import cell_len

from bisector.commits import short
from bisector.report import safe_lock_words
from bisector.report.formatting import all_notes, clean, other_findings
from bisector.report.schemas import Bisection, Report
from cli import terminal

MOST_LINES = 20
_MOST_LISTED = 2
_LONGEST_DIFF = 6


class _Need(IntEnum):
    """Where the lines do not all fit, the last of these go first."""

    ALWAYS = 0
    WHERE = 1
    EVIDENCE = 2
    NOTE = 3
    MORE_EVIDENCE = 4


@dataclass(frozen=True, eq=False)
class _Item:
    """Its lines are shown together or not at all."""

    need: _Need
    lines: Sequence[str]
    style: str = ""


def _item(need: _Need, sentence: str, style: str = "") -> _Item:
    return _Item(need, [" ".join(clean(sentence).splitlines())], style)


def _what_and_where(report: Report) -> Iterator[_Item]:
    head = report.bisection
    if head.changes:
        changes = "; ".join(f"a {change.kind} in {change.first}" for change in head.changes)
        yield _item(_Need.ALWAYS, f"Every change: {changes}.")
    if operation := head.diagnosis and head.diagnosis.operation:
        yield _item(_Need.WHERE, operation.message)
    # Beside an operation, that it was not narrowed to a file is no news.
    if head.explanation and report.options["explain"] and (not operation or (head.culprit and head.culprit.files)):
        yield _item(_Need.WHERE, head.explanation)
    yield from (_item(_Need.EVIDENCE, f"{label}: {url}") for label, url in head.commit_links[-1:])


def _changed_lines(diff: str) -> list[str]:
    return [line for line in clean(diff).splitlines() if line[:1] in ("+", "-") and line[:4] not in ("+++ ", "--- ")]


def _evidence(report: Report) -> Iterator[_Item]:
    head = report.bisection
    if 0 < len(patch := _changed_lines(head.culprit.patch if head.culprit else "")) <= _LONGEST_DIFF:
        yield _Item(_Need.EVIDENCE, patch, "diff")
    if head.diagnosis:
        found = head.diagnosis
        for label, texts in (
            ("Differs", [one.message for one in found.differences]),
            ("New warning", found.new_warnings),
        ):
            for number, text in enumerate(texts[:_MOST_LISTED]):
                yield _item(_Need.MORE_EVIDENCE if number else _Need.WHERE, f"{label}: {text}")
        if found.first_step:
            yield _item(_Need.WHERE, f"First difference: {found.first_step.message}")
        if found.operation and (commits := ", ".join(short(one.sha) for one in found.operation.commits)):
            yield _item(_Need.MORE_EVIDENCE, f"Commits that touch the operation, unconfirmed: {commits}")
    if head.both_ends != "good" and (rows := terminal.curve_rows(report)):
        width = max(len(row[0]) for row in rows)
        lines = [f"{name:<{width}}  {curve}  {ends}" for name, curve, ends in rows]
        yield _Item(_Need.EVIDENCE, [f"{clean(report.curve_metric or '')}:", *lines])
    elif head.first and 0 < len(output := _changed_lines(report.output_diff)) <= _LONGEST_DIFF:
        yield _Item(_Need.EVIDENCE, output, "diff")


def _next_steps(head: Bisection) -> Iterator[_Item]:
    if head.since:
        yield _item(_Need.NOTE if head.since.status == "unknown" else _Need.WHERE, head.since.message)
        if head.since.command:
            yield _item(_Need.MORE_EVIDENCE, f"To find the fix: {head.since.command}")
    if head.diagnosis and head.diagnosis.operation:
        yield _item(_Need.WHERE, f"A script to file: bisector show {head.id} --minimal")


def _to_avoid_it(head: Bisection) -> Iterator[_Item]:
    if head.safe_lock and (warning := safe_lock_words.warning(head)):
        diff = clean(head.safe_lock_changes.diff).splitlines() if head.safe_lock_changes else []
        if 0 < len(diff) <= _LONGEST_DIFF:
            yield _Item(_Need.WHERE, [f"{clean(warning)} Change these lines:", *diff], "diff")
        else:
            yield _item(_Need.WHERE, f"{warning} --verbose shows the lines to change.")
    elif head.safe_lock:
        yield _item(_Need.ALWAYS, terminal.on_the_safe_lock(head))
    if head.to_avoid_it:
        yield _item(_Need.ALWAYS, f"{head.reason_to_avoid_it}: {' and '.join(head.to_avoid_it)}", "bold")


def print_glance(report: Report, opening: Sequence[str] = (), next_step: str | None = None) -> None:
    """A check has an `opening` and a `next_step` of its own."""
    out, head = terminal.console(), report.bisection
    title, *answer = opening or [head.message]
    to_do = list(_to_avoid_it(head)) if next_step is None else []
    to_do += [_item(_Need.ALWAYS, next_step, "bold")] if next_step else []
    others = [_item(_Need.WHERE, f"Also: {finding.message}") for finding in other_findings(head)]
    notes = [_item(_Need.NOTE, note, "dim") for note in all_notes(report)]
    parts = [
        [
            _item(_Need.ALWAYS, title, "bold"),
            *(_item(_Need.ALWAYS, one) for one in answer),
            *others,
            *_what_and_where(report),
        ],
        [*_evidence(report), *notes],
        [*_next_steps(head), *to_do],
    ]

    def height(item: _Item) -> int:
        return sum(-(-cell_len(line) // out.width) or 1 for line in item.lines)

    def last_line(left_out: int) -> _Item:
        more = f"{left_out} more note{'s' if left_out > 1 else ''} and all" if left_out else "All"
        return _item(_Need.ALWAYS, f"{terminal.costs(head)} {more} details: bisector show {head.id} --verbose", "dim")

    # A blank line stands between two parts.
    shown, room = set(), MOST_LINES - (len(parts) - 1) - height(last_line(len(notes) + len(others)))
    for item in sorted((item for part in parts for item in part), key=lambda item: item.need):
        if item.need is _Need.ALWAYS or height(item) <= room:
            shown.add(item)
            room -= height(item)
    kept = [[item for item in part if item in shown] for part in parts]
    kept[-1].append(last_line(len({*notes, *others} - shown)))
    for number, part in enumerate(filter(None, kept)):
        out.line(bool(number))
        for item in part:
            if item.style == "diff":
                terminal.print_diff("\n".join(item.lines))
            else:
                out.print("\n".join(item.lines), style=item.style, soft_wrap=True)

"""Results on a terminal. Text from a repro is never read as markup or as control codes."""

import math
import sys
from collections.abc import Iterable, Sequence

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bisector.commits import short
from bisector.diagnosis import Diagnosis
from bisector.errors import InputError
from bisector.metrics.curves import thinned
from bisector.report import safe_lock_words
from bisector.report.formatting import SIGNS, all_notes, clean, other_findings, readable_log, release_rows, status_words
from bisector.report.schemas import Bisection, Neighbour, ReleaseSummary, Report, TrialSummary
from bisector.report.words.text import counted, duration

_STYLES = {"good": "green", "bad": "red", "untestable": "yellow", "running": "cyan", "unclear": "magenta"}
_CURVE_WIDTH = 40
_BARS = "▁▂▃▄▅▆▇█"


def console(stderr: bool = False) -> Console:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if terminal else 140)


def print_json(shape: BaseModel) -> None:
    print(shape.model_dump_json(indent=2, by_alias=True))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    out = console()
    table = Table(box=box.SIMPLE_HEAD if out.is_terminal else None, pad_edge=False, show_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(clean(str(cell))) for cell in row))
    out.print(table)


def strip(releases: Sequence[ReleaseSummary]) -> Text:
    signs = [(SIGNS[r.status], _STYLES.get(r.status, "" if r.chance else "dim")) for r in releases]
    return Text.assemble(f"{releases[0].version} ", *signs, f" {releases[-1].version}")


def legend(releases: Sequence[ReleaseSummary]) -> Text:
    """Of the signs that the strip has."""
    present = {release.status for release in releases}
    words = [
        Text.assemble((sign, _STYLES.get(status, "dim")), (f" {status.replace('untested', 'not run')}", "dim"))
        for status, sign in SIGNS.items()
        if status in present
    ]
    return Text("  ").join(words)


def sparkline(values: Sequence[float], low: float, high: float) -> str:
    return "".join(
        _BARS[round(7 * (v / 2 - low / 2) / (high / 2 - low / 2 or 1))] if math.isfinite(v) else "!" for v in values
    )


def _side_name(report: Report, side: Neighbour) -> str:
    if report.options.get("gate"):
        return "base" if side.role == "good" else "new"
    return side.release if report.bisection.is_between_locks else f"{side.release} ({side.role_words})"


def curve_rows(report: Report) -> list[tuple[str, str, str]]:
    """(side, its curve, its first and last value), and a mark at the first difference. Empty if there are no curves."""
    curves = {
        _side_name(report, side): [value for _, value in thinned(curve.points, _CURVE_WIDTH)]
        for side in report.sides
        for curve in report.curves
        if (curve.release, curve.seed) == (side.release, side.trial.seed) and len(curve.points) > 1
    }
    if not (finite := [value for values in curves.values() for value in values if math.isfinite(value)]):
        return []
    width = max(map(len, curves.values()))
    rows = [
        (name, sparkline(v, min(finite), max(finite)).ljust(width), f"{v[0]:.4g} → {v[-1]:.4g}")
        for name, v in curves.items()
    ]
    if step := report.bisection.diagnosis and report.bisection.diagnosis.first_step:
        rows.append(
            ("first difference", "^".rjust(round(step.share * (width - 1)) + 1).ljust(width), f"step {step.step}")
        )
    return rows


def print_diff(diff: str) -> None:
    out = console()
    for line in clean(diff).splitlines():
        out.print(line, style={"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""), soft_wrap=True)


def on_the_safe_lock(head: Bisection) -> str:
    return f"The safe lock, which can replace your bad one: bisector show {head.id} --safe-lock > safe-lock.txt"


def costs(head: Bisection) -> str:
    sure = f"confidence {head.confidence:.2%}, " if head.confidence else ""
    reused = f" and {head.reused} reused" if head.reused else ""
    runs = f"{counted(head.runs, 'run')} ({duration(head.run_seconds)}){reused}"
    return f"Bisection {head.id}: {sure}{runs}, {counted(head.environments, 'environment')}."


def _print_safe_lock(head: Bisection) -> None:
    command = f"bisector show {head.id} --safe-lock"
    if not (warning := safe_lock_words.warning(head)):
        print(f"\n{on_the_safe_lock(head)}")
    elif head.safe_lock_changes:
        print(f"\n{clean(warning)} Change these lines:")
        print_diff(head.safe_lock_changes.diff)
    else:
        print(f"\n{warning} To see it: {command}")


def print_safe_lock_file(head: Bisection) -> None:
    if not head.safe_lock:
        raise InputError(f"{head.id} has no safe lock; only a regression between two locks can give one.")
    sys.stdout.write(head.safe_lock)
    if warning := safe_lock_words.warning(head):
        lines = f" `bisector show {head.id} --verbose` gives the changed lines." if head.safe_lock_changes else ""
        print(f"{clean(warning)}{lines}", file=sys.stderr)


def _why_no_script(head: Bisection) -> str:
    if not head.is_over:
        return "It is still running; ask again when it is done."
    if head.diagnosis and head.diagnosis.notes:
        return " ".join(head.diagnosis.notes)
    return "That takes a regression between two releases of torch, and a run without --no-explain."


def print_minimal_script(head: Bisection) -> None:
    operation = head.diagnosis and head.diagnosis.operation
    if not operation:
        raise InputError(f"{head.id} has no script, since no operation of torch was confirmed. {_why_no_script(head)}")
    sys.stdout.write(clean(operation.script))
    if operation.has_your_data:
        print("It holds values from your run, since random ones do not show the fault.", file=sys.stderr)


def _print_diagnosis(head: Bisection, diagnosis: Diagnosis) -> None:
    lines = [f"Differs: {one.message}" for one in diagnosis.differences]
    lines += [f"New warning: {warning}" for warning in diagnosis.new_warnings]
    lines += [f"First difference: {diagnosis.first_step.message}"] if diagnosis.first_step else []
    if operation := diagnosis.operation:
        lines += [f"Operation: {operation.message}", f"The script: bisector show {head.id} --minimal"]
        lines += [f"Touches it, unconfirmed: {short(one.sha)} {one.subject}" for one in operation.commits]
    if lines:
        console().print(clean("\n".join(lines)) + "\n", soft_wrap=True)


def print_report(report: Report) -> None:
    """All of it, for --verbose."""
    out, head = console(), report.bisection
    rows = [
        (
            f"{label} (yanked)" if release.yanked and release.runs else label,
            Text(status_words(release), "dim" if not release.runs else _STYLES.get(release.status, "")),
            release.runs or "",
            release.python or "",
            release.detail if len(release.detail) < 160 else release.detail[:157] + "...",
        )
        for label, release in release_rows(report.releases)
    ]
    print_table([head.package, "result", "runs", "python", "evidence"], rows)
    if curves := curve_rows(report):
        print()
        print_table([clean(report.curve_metric or ""), "", ""], curves)
    if report.differing_pins:
        print()
        pins = [(name, old or "absent", new or "absent") for name, old, new in report.differing_pins]
        print_table(["pins that differ", *(side.release for side in report.sides)], pins)
    if head.changes:
        print()
        print_table(["change", "after", "first seen in"], [(c.kind, c.before, c.first) for c in head.changes])
    culprit = head.culprit
    for diff in filter(None, (report.output_diff, culprit.patch if culprit else "")):
        print()
        print_diff(diff)

    if head.safe_lock:
        _print_safe_lock(head)
    notes = all_notes(report)
    notes += [f"Upstream changes: {culprit.compare_url}"] if culprit and culprit.compare_url else []
    notes += [f"{label}: {url}" for label, url in head.commit_links]
    notes.append(costs(head))
    avoid = f" {head.reason_to_avoid_it}: {' and '.join(head.to_avoid_it)}" if head.to_avoid_it else ""
    print()
    out.print(clean("\n".join(notes)), style="dim", soft_wrap=True)
    print()
    if head.diagnosis:
        _print_diagnosis(head, head.diagnosis)
    if head.explanation:
        out.print(clean(head.explanation + avoid), soft_wrap=True)
    if head.since:
        how = f" To find the fix: {head.since.command}" if head.since.command else ""
        out.print(clean(head.since.message + how), soft_wrap=True)
    for finding in other_findings(head):
        out.print(clean(f"Also: {finding.message}"), soft_wrap=True)
    out.print(clean(head.message), style="bold", soft_wrap=True)


def print_bisections(bisections: Sequence[Bisection]) -> None:
    if not bisections:
        print("No bisections yet. Start one with `bisector run`.")
        return
    rows = [
        (
            b.id,
            f"{b.created.astimezone():%Y-%m-%d %H:%M}",
            b.name,
            b.package,
            *(("lock file", "lock file") if b.is_between_locks else (b.good or "?", b.bad)),
            b.outcome or b.state,
            " ".join(b.suspects[-1:]),
        )
        for b in bisections
    ]
    print_table(["id", "started", "repro", "package", "good", "bad", "outcome", "first"], rows)


def print_log(trial: TrialSummary, log: str) -> None:
    print(f"==> trial {trial.id}: {clean(trial.label or trial.release)}, seed {trial.seed}, {trial.status} <==")
    print(readable_log(log))

"""Measurements beside their targets, as a Markdown table."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str = ""
    met: bool = True


def report(rows: Iterable[Row]) -> int:
    """The exit code: 1 if a target was missed."""
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    missed = False
    for row in rows:
        missed |= not row.met
        verdict = "" if not row.target else "met" if row.met else "**missed**"
        print(f"| {row.work} | {row.measured} | {row.target} | {verdict} |", flush=True)
    return int(missed)

"""Following a bisection to its end. Progress goes to standard error: live on a terminal, else as plain lines."""

import contextlib
import logging
import os
import signal
from collections.abc import Iterator

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from bisector.errors import InputError, MachineError
from bisector.report.formatting import clean, size
from bisector.report.schemas import Report
from bisector.report.words.text import duration
from bisector.spec import BAD_LOCK
from cli import terminal
from cli.backends import Backend

_EXIT_CODES = {"found": 0, "range": 0, "no_difference": 1, "inconclusive": 1}
# As after Ctrl-C: it was stopped, and says nothing about the releases.
_CANCELLED = 130


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Being told to terminate is as clean as Ctrl-C."""
    # What a worker would log is shown as progress or as the verdict; only its own faults are worth a traceback.
    logging.basicConfig(level=logging.ERROR)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    yield


def follow(backend: Backend, bisection_id: str) -> Report:
    console = terminal.console(stderr=True)
    said: set[str] = set()
    offers: set[tuple[object, ...]] = set()
    with Live(console=console, transient=True, auto_refresh=console.is_terminal, redirect_stdout=False) as live:
        while not (report := backend.report(bisection_id, with_curves=False)).bisection.is_over:
            for line in _lines(report, plain=not console.is_terminal):
                if line not in said:
                    said.add(line)
                    console.print(clean(line), soft_wrap=True)
            # Its figures change all the time, so it is said again only with another offer.
            if (wait := report.long_wait) and (offer := (not report.seconds_left, *wait.advice)) not in offers:
                offers.add(offer)
                console.print(clean(wait.message), soft_wrap=True)
            if console.is_terminal:
                live.update(_panel(report))
            backend.wait()
    return backend.report(bisection_id)


def _lines(report: Report, plain: bool) -> Iterator[str]:
    head = report.bisection
    good = report.options["good"] or "a release to be found"
    ends = "two locks" if head.bad == BAD_LOCK else f"{head.package}, from {good} (good) to {head.bad} (bad)"
    yield f"Bisection {head.id}: {ends}."
    if head.outcome:
        # The release is worth knowing now; the explanation may take a while.
        yield f"{head.message} Looking for the package and lines at fault."
    else:
        yield from head.notes
    if plain:
        slow = ("downloading", "building", "installing Python", "will try again")
        yield from (f"{a.release}: {a.doing}".lstrip(": ") for a in report.activities if a.doing.startswith(slow))
        yield from (f"{r.version}: {r.status}, {r.detail}" for r in report.releases if r.runs and r.status != "unclear")
        if (head.outcome is None and head.state != "queued") or "worker" in head.message:
            yield head.message


def _panel(report: Report) -> Group:
    head = report.bisection
    costs = [f"{head.runs} runs"]
    costs += [f"about {duration(report.seconds_left)} left in the search"] if report.seconds_left else []
    costs += [f"about {size(report.bytes_left or 0)} to fetch"] if (report.bytes_left or 0) >= 10**6 else []
    status = "Explaining." if head.outcome else head.message
    doing = [
        Spinner("dots", Text(clean(f"{a.label or a.release or 'preparing'}: {a.doing} ({duration(a.seconds)})")))
        for a in report.activities
    ]
    shown = terminal.strip(report.releases), terminal.legend(report.releases)
    return Group(*shown, Text(clean(f"{status} {', '.join(costs)}.")), *doing)


def present(backend: Backend, report: Report, as_json: bool) -> int:
    """Print the result and give the exit code."""
    head = report.bisection
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(backend.document(head.id, "md"))
    if as_json:
        terminal.print_json(head)
    if head.outcome == "error":
        raise (InputError if head.fault == "input" else MachineError)(head.message)
    if not as_json:
        terminal.print_report(report)
    return _EXIT_CODES[head.outcome] if head.outcome else _CANCELLED

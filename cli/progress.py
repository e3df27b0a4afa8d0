"""Following a bisection to its end. Progress goes to standard error: live on a terminal, else as plain lines."""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Iterator

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from bisector.errors import InputError, MachineError
from bisector.report.formatting import clean, size
from bisector.report.grouping import grouped
from bisector.report.schemas import Activity, Report
from bisector.report.words.text import duration
from bisector.spec import BAD_LOCK
from cli import glance, terminal
from cli.backends import Backend

_EXIT_CODES = {"found": 0, "range": 0, "no_difference": 1, "inconclusive": 1}
# As after Ctrl-C: it was stopped, and says nothing about the releases.
_CANCELLED = 130
# In a log, so that a long stage does not look like a hang.
_SECONDS_BETWEEN_WORDS = 60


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
    next_word = time.monotonic() + _SECONDS_BETWEEN_WORDS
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
            elif report.activities and time.monotonic() > next_word:
                next_word = time.monotonic() + _SECONDS_BETWEEN_WORDS
                console.print(clean(f"{_costs(report)}. Now: {_activity(report.activities[0])}"), soft_wrap=True)
            backend.wait()
    return backend.report(bisection_id)


def _lines(report: Report, plain: bool) -> Iterator[str]:
    head = report.bisection
    good = report.options["good"] or "a release to be found"
    ends = "two locks" if head.bad == BAD_LOCK else f"{head.package}, from {good} (good) to {head.bad} (bad)"
    yield f"Bisection {head.id}: {ends}."
    if head.outcome:
        # The release is worth knowing now; the explanation may take a while.
        yield head.message
    else:
        yield from grouped(head.notes)
        yield from filter(None, [head.awaiting_audit])
    if plain:
        slow = ("downloading", "building", "installing Python", "will try again")
        yield from (f"{a.release}: {a.doing}".lstrip(": ") for a in report.activities if a.doing.startswith(slow))
        ran = (r for r in report.releases if r.runs and r.status != "unclear" and not report.options.get("gate"))
        yield from (f"{r.version}: {r.status}, {r.detail}" for r in ran)
        if head.state != "queued" or "worker" in head.message:
            yield report.now


def _costs(report: Report) -> str:
    costs = [f"{report.bisection.runs} runs"]
    costs += [f"about {duration(report.seconds_left)} left in the search"] if report.seconds_left else []
    costs += [f"about {size(report.bytes_left or 0)} to fetch"] if (report.bytes_left or 0) >= 10**6 else []
    return ", ".join(costs)


def _activity(activity: Activity) -> str:
    return f"{activity.label or activity.release or 'preparing'}: {activity.doing} ({duration(activity.seconds)})"


def _panel(report: Report) -> Group:
    doing = [Spinner("dots", Text(clean(_activity(activity)))) for activity in report.activities]
    shown = terminal.strip(report.releases), terminal.legend(report.releases)
    return Group(*shown, Text(clean(f"{report.now} {_costs(report)}.")), *doing)


def append_to(variable: str, text: str) -> None:
    """To the file that GitHub Actions names in this variable, if it does."""
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)


def present(backend: Backend, report: Report, as_json: bool, verbose: bool) -> int:
    """Print the result and give the exit code."""
    head = report.bisection
    if os.environ.get("GITHUB_STEP_SUMMARY"):
        append_to("GITHUB_STEP_SUMMARY", backend.document(head.id, "md"))
    if as_json:
        terminal.print_json(head)
    if head.outcome == "error":
        raise (InputError if head.fault == "input" else MachineError)(head.message)
    if not as_json:
        terminal.print_report(report) if verbose else glance.print_glance(report)
    return _EXIT_CODES[head.outcome] if head.outcome else _CANCELLED

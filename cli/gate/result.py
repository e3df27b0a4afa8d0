"""What a check found: its status, and the same for the terminal, as JSON and as Markdown."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

from bisector.report import markdown
from bisector.report.schemas import Bisection, Report
from bisector.report.words.text import counted
from cli.gate.base import Base
from cli.gate.lock_files import Moved

Status = Literal["passed", "regressed", "unknown"]
_TITLES = {"passed": "Passed", "regressed": "Regressed", "unknown": "Unknown", None: "Not run"}
_MOST_NAMED = 3
# So that a program can read these whether or not anything was run.
_WITH_NO_RUN = dict.fromkeys(("id", "outcome", "package", "before", "first", "culprit")) | {"runs": 0, "reused": 0}


@dataclass(frozen=True)
class Fix:
    """What --fix did. `files` are those that it wrote, if any."""

    message: str
    files: tuple[str, ...] = ()
    pins: tuple[Moved, ...] = ()


def status_of(head: Bisection) -> Status:
    if "good" in (head.both_ends, head.both_ends_so_far) or head.passes_as_better:
        return "passed"
    return "regressed" if head.outcome in ("found", "range") else "unknown"


def move_words(pin: Moved) -> str:
    if pin.base is None or pin.new is None:
        return f"{pin.package} {'added' if pin.new else 'removed'}"
    return f"{pin.package} {pin.base} to {pin.new}"


def _few(words: Sequence[str]) -> str:
    more = f" and {len(words) - _MOST_NAMED} more" if len(words) > _MOST_NAMED else ""
    return ", ".join(words[:_MOST_NAMED]) + more


@dataclass
class Checked:
    """It is filled in as the check goes on, so that an error is told with all that was known by then."""

    # None for a dry run.
    status: Status | None = "unknown"
    lock: str | None = None
    base: Base | None = None
    moved: list[Moved] = field(default_factory=list)
    report: Report | None = None
    # The bisection as Markdown.
    document: str = ""
    hints: list[str] = field(default_factory=list)
    # Files of the repro that git does not track.
    untracked: list[str] = field(default_factory=list)
    error: str = ""
    is_the_machines_fault: bool = False
    fix: Fix | None = None

    @property
    def exit_code(self) -> int:
        unknown = 3 if self.is_the_machines_fault else 2
        return {"passed": 0, "regressed": 1, "unknown": unknown, None: 0}[self.status]

    @property
    def heading(self) -> str:
        if self.lock is None:
            return f"{_TITLES[self.status]}: nothing was compared."
        pins = counted(len(self.moved), "pin") if self.moved else "no pin"
        named = f": {_few(list(map(move_words, self.moved)))}" if 0 < len(self.moved) <= _MOST_NAMED else ""
        return f"{_TITLES[self.status]}: {pins} moved in {self.lock} since {self.base}{named}."

    @property
    def answer(self) -> str:
        if self.error or self.report is None:
            return self.error or " ".join(["Nothing was run.", *self.hints])
        head = self.report.bisection
        if head.both_ends_so_far == "good":
            first = f"its first {counted(head.first_steps or 0, 'step')}"
            return f"The repro passes with both locks, and nothing is worse in {first}. Later steps were not run."
        if head.passes_as_better:
            return f"The result is better, but a bug can flatter a metric, so look at it: {head.message}"
        return head.message[:1].upper() + head.message[1:] if head.message.startswith("the ") else head.message

    def _limits_of_a_pass(self, report: Report) -> Iterator[str]:
        if not report.metrics and "pytest" not in (report.options["command"] or ""):
            yield (
                "The repro reports no loss or score, so only its failures and its output were compared. Print one as "
                "`loss=0.3`, or assert on it."
            )
        differing = {name for name, _, _ in report.differing_pins}
        if alike := [pin.package for pin in self.moved if pin.package not in differing]:
            python = report.sides[-1].trial.python
            yield f"Not tested, since the repro on Python {python} runs without it or with one version: {_few(alike)}."
        if self.untracked:
            yield f"It could read files that are not in git, which a fresh checkout lacks: {_few(self.untracked)}."

    @property
    def next_step(self) -> str:
        head = self.report.bisection if self.report else None
        if self.fix:
            return self.fix.message
        if self.report and self.status == "passed":
            return " ".join([*self._limits_of_a_pass(self.report), *self.hints])
        if self.status != "regressed" or head is None:
            return ""
        constraint = f" the constraint {head.culprit.constraint}" if head.culprit and head.culprit.constraint else ""
        if head.safe_lock_changes is None:
            return f"No lock was found that mends it.{f' Try{constraint}.' if constraint else ''}"
        held = _few([f"{pin.package} {pin.safe or 'left out'}" for pin in head.safe_lock_changes.pins])
        return f"To go back to {held} and keep the other pins: bisector check --fix"

    def as_json(self) -> str:
        """The bisection's fields, and beside them the check's own."""
        bisection = self.report.bisection.model_dump(mode="json", by_alias=True) if self.report else _WITH_NO_RUN
        own = {
            "status": self.status,
            "message": f"{self.heading} {self.answer}",
            "lock": self.lock,
            "base": self.base and self.base.commit,
            "moved": list(map(asdict, self.moved)),
            "next_step": self.next_step or None,
            "fix": self.fix and asdict(self.fix),
        }
        return json.dumps(own | {name: value for name, value in bisection.items() if name not in own}, indent=2)

    def as_markdown(self) -> str:
        is_shown = self.status == "regressed"
        parts = ["## Bisector check", f"**{markdown.escaped(self.heading)}**"]
        parts += [markdown.escaped(line) for line in ("" if is_shown else self.answer, self.next_step) if line]
        if self.document:
            parts.append(self.document if is_shown else markdown.folded("The comparison", self.document))
        elif len(self.moved) > _MOST_NAMED:
            rows = [(pin.package, pin.base or "absent", pin.new or "absent") for pin in self.moved]
            parts.append(markdown.folded("Pins that moved", markdown.table(["Package", "Base", "New"], rows)))
        return "\n\n".join(parts) + "\n"

"""Answers as they are stored and served: the verdict on releases, and the culprit behind it."""

from dataclasses import dataclass, field
from typing import Literal

from bisector.commits import CulpritCommit
from bisector.diagnosis import Diagnosis
from bisector.locks.safe.records import SafeLockChanges
from bisector.trial import Prefix

Outcome = Literal["found", "range", "no_difference", "inconclusive", "error"]
Effect = Literal["worse", "better", "changed"]
Status = Literal["good", "bad", "unclear", "untestable"]
# Why a finding is not narrowed to one release: those between cannot be tested, the change comes in many small steps,
# the runs were spent, no release has the change yet, or only the ends were compared.
RangeReason = Literal["untestable", "drift", "budget", "unreleased", "not_searched"]


def rounded_confidence(chance: float) -> float:
    """Never to certainty."""
    return round(min(chance, 0.9999), 4)


@dataclass(frozen=True)
class Advice:
    """An option that would help, by its name in the REST API, and the value that is proposed for it, if any."""

    option: str
    value: str | None = None


@dataclass(frozen=True)
class Flag:
    """Advice within a sentence, and how a terminal spells it. A page shows a field of its form instead."""

    advice: Advice
    spelling: str


@dataclass(frozen=True)
class Text:
    """Sentences with their advice kept apart from their words, so that no reader has to look for it."""

    pieces: tuple[str | Flag, ...] = ()

    def __str__(self) -> str:
        return "".join(piece if isinstance(piece, str) else piece.spelling for piece in self.pieces)

    @property
    def advice(self) -> tuple[Advice, ...]:
        return tuple(dict.fromkeys(piece.advice for piece in self.pieces if isinstance(piece, Flag)))


@dataclass(frozen=True)
class Symptom:
    """What differs between a good and a bad run. `kind` is set by its judge or measure, such as "final_level"."""

    kind: str
    series: str | None = None
    # The line of the repro whose output it is, such as "train.py:12".
    site: str | None = None
    test: str | None = None
    pattern: str | None = None
    # The level that a curve has to reach, or which of a series' points it is.
    number: float | None = None


@dataclass(frozen=True)
class Change:
    kind: Literal["break", "fix"]
    before: str
    first: str
    suspects: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """One symptom, and the boundary at which it changes. `effect` is how the newer side compares with the older."""

    symptom: str
    effect: Effect
    outcome: Literal["found", "range"]
    before: str
    first: str
    suspects: tuple[str, ...]
    message: str
    # The record that `symptom` puts in words. None in a finding that was stored as sentences only.
    about: Symptom | None = None
    # Of a symptom that is a number: its value at `before` and at `first`, or None where that is not finite.
    values: tuple[float | None, float | None] | None = None
    reason: RangeReason | None = None
    advice: tuple[Advice, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """It describes the first of its `findings`, and `contrast` is what that one's two neighbours did.

    `fault` tells the two kinds of error apart; `ends` is how the bad end compares with the good one.
    """

    outcome: Outcome
    message: str
    before: str | None = None
    first: str | None = None
    suspects: tuple[str, ...] = ()
    confidence: float | None = None
    notes: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    fault: Literal["input", "machine"] | None = None
    ends: Effect | Literal["same"] | None = None
    findings: tuple[Finding, ...] = ()
    contrast: str = ""
    # Between two locks: the package that it is about, and the runs of mixtures that it took.
    package: str | None = None
    mixture_runs: int = 0
    safe_lock: str | None = None
    safe_lock_changes: SafeLockChanges | None = None
    # Set if it rests on runs that were stopped there.
    prefix: Prefix | None = None
    # What both ends are, if they are alike. With a `prefix`, that is only so far.
    both_ends: Literal["good", "bad"] | None = None
    # What avoids every release that is known to be bad, if the package that was searched is itself at fault.
    constraints: tuple[str, ...] = ()
    # Its message and then its other sentences again, piece by piece. Empty if it was stored as sentences only.
    texts: tuple[Text, ...] = field(default=(), compare=False, repr=False)

    @property
    def only_improves(self) -> bool:
        """Between two locks: each pin named makes the result better, and the safe lock shows that no other matters."""
        return bool(self.safe_lock) and all(finding.effect == "better" for finding in self.findings)


@dataclass(frozen=True)
class Mark:
    """What the runs of one release say. `short` means that they were all stopped early."""

    status: Status
    detail: str
    runs: int
    short: bool = False


@dataclass(frozen=True)
class Progress:
    """The search as it stands: marks of the releases that were run, and each release's chance of being first."""

    marks: dict[str, Mark] = field(default_factory=dict)
    chances: dict[str, float] = field(default_factory=dict)
    judge: str | None = None
    metric: str | None = None
    good: str | None = None
    # That of the runs which count.
    prefix: Prefix | None = None
    # The answer so far, in words, from when it is confirmed until the audit is over.
    awaiting_audit: str | None = None


@dataclass(frozen=True)
class Culprit:
    """`confirmed` holds "applied" if the patch brings the new behaviour, and "reverted" if undoing it removes it.

    `partial` means that the other way ran and changed nothing, so the patch is not the whole cause.
    """

    package: str
    before: str
    first: str
    files: tuple[str, ...] = ()
    patch: str = ""
    narrowed: Literal["package", "files", "hunks", "compiled"] = "package"
    confirmed: tuple[Literal["applied", "reverted"], ...] = ()
    partial: bool = False
    together_with: tuple[str, ...] = ()
    suspects: tuple[str, ...] = ()
    constraint: str = ""
    compare_url: str = ""
    commit: CulpritCommit | None = None


@dataclass(frozen=True)
class Since:
    """What has become of a regression. `at` is the release or `git:` commit that was tried last with a clear result.

    If that one is fixed, `last_bad` is the other end of a search for the fix, and reports add its `command`.
    """

    status: Literal["still_there", "fixed", "unknown"]
    message: str
    at: str = ""
    last_bad: str = ""
    command: str = ""


@dataclass(frozen=True)
class Explanation:
    culprit: Culprit | None
    message: str
    notes: tuple[str, ...] = ()
    since: Since | None = None
    # As in a verdict.
    texts: tuple[Text, ...] = field(default=(), compare=False, repr=False)
    diagnosis: Diagnosis | None = None
    # The culprit's, and any that the other findings need.
    constraints: tuple[str, ...] = ()

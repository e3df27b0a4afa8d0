"""The JSON that the API returns and `--json` prints. Fields are added, never renamed or removed."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from bisector.commits import is_git_end
from bisector.diagnosis import Diagnosis
from bisector.locks.safe.records import SafeLockChanges
from bisector.report.words import commits, stored
from bisector.spec import BAD_LOCK
from bisector.store.placement import Node
from bisector.verdict import Advice, Change, Culprit, Finding, Outcome, Since, Text

T = TypeVar("T")
Role = Literal["good", "bad"]
TrialKind = Literal["release", "patched", "commit", "mixture", "later_release", "borrowed", "traced"]


def _spelled(value: float) -> float | str:
    return value if value - value == 0 else str(value)


# JSON has no NaN or infinity, and they are results here, so they travel as "nan", "inf" and "-inf".
Number = Annotated[float, BeforeValidator(float), PlainSerializer(_spelled, when_used="json")]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None


class Bisection(BaseModel):
    id: str
    state: Literal["queued", "running", "explaining", "done", "cancelled"]
    outcome: Outcome | None
    direction: Literal["regression", "fix"]
    package: str
    before: str | None
    first: str | None
    suspects: list[str]
    confidence: float | None
    message: str
    # The answer so far, while earlier releases are being run. It is no verdict, so `first` is still None.
    awaiting_audit: str | None = None
    culprit: Culprit | None
    runs: int
    environments: int
    run_seconds: float
    reused: int
    name: str
    good: str | None
    bad: str
    judge: str | None
    metric: str | None
    explanation: str | None
    notes: list[str]
    changes: list[Change]
    findings: list[Finding] = []
    since: Since | None = None
    safe_lock: str | None = None
    safe_lock_changes: SafeLockChanges | None = None
    # Of a check: the new lock differs only by doing better.
    passes_as_better: bool = False
    # Set if the result rests on runs that were stopped after so many steps.
    first_steps: int | None = None
    both_ends: Role | None = None
    # The same, where the ends are alike in the first steps that `stop_after` asked for.
    both_ends_so_far: Role | None = None
    diagnosis: Diagnosis | None = None
    # Together they avoid every release that is known to be bad. The first is the culprit's.
    constraints: list[str] = []
    advice: list[Advice] = []
    fault: Literal["input", "machine"] | None
    created: datetime
    finished: datetime | None
    # For pages, and not in the JSON.
    texts: list[Text] = Field([], exclude=True, repr=False)

    def text(self, sentence: str) -> Text:
        """One of its sentences, with the advice in it kept apart."""
        return next((text for text in self.texts if str(text) == sentence), None) or stored.read(sentence)

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "cancelled")

    @property
    def is_between_locks(self) -> bool:
        return self.bad == BAD_LOCK

    @property
    def awaits_a_fix(self) -> bool:
        """Whether a watch could tell of one. A watch follows the releases of one package."""
        is_the_only_one = sum(finding.effect != "better" for finding in self.findings) < 2
        if self.since and self.since.status == "fixed" and not is_git_end(self.since.at) and is_the_only_one:
            return False
        is_of_releases = not (self.is_between_locks or is_git_end(self.bad) or is_git_end(self.before))
        return self.before is not None and self.direction == "regression" and is_of_releases

    @property
    def to_avoid_it(self) -> list[str]:
        """An older server gives only the culprit's constraint."""
        return self.constraints or ([self.culprit.constraint] if self.culprit and self.culprit.constraint else [])

    @property
    def reason_to_avoid_it(self) -> str:
        """A change that does not look worse is named too, and may be intended."""
        may_be_intended = self.direction == "regression" and self.findings and self.findings[0].effect != "worse"
        return "To avoid this change" if may_be_intended else "To avoid the bug"

    @property
    def commit_links(self) -> list[tuple[str, str]]:
        return commits.links(self.culprit.commit) if self.culprit and self.culprit.commit else []

    @property
    def boundary(self) -> tuple[str, str] | None:
        """The two rows of the release table between which the change lies, also where `first` is a commit."""
        if self.findings and is_git_end(self.first):
            return self.findings[0].before, self.findings[0].first
        return (self.before, self.first) if self.before and self.first else None


class TrialSummary(BaseModel):
    """`label` says what ran. Of a trial that explains a verdict, `release` is only the one that the verdict names."""

    id: int
    release: str
    seed: int
    repetition: int
    purpose: str
    state: str
    status: str | None = None
    failure: str | None = None
    metrics: dict[str, Number] = {}
    seconds: float | None = None
    build_seconds: float | None = None
    memory: int | None = None
    python: str | None = None
    sandbox: str | None = None
    node: str | None = None
    reused: bool = False
    figures: list[str] = []
    commit: str | None = None
    kind: TrialKind = "release"
    label: str = ""
    steps: int | None = None
    # At the end of its prefix.
    stopped: bool = False


class ReleaseSummary(BaseModel):
    """`inferred` releases were not run: their status follows from the verdict. `borrowed` ones ran only with
    builds other than those of their own day.
    """

    version: str
    uploaded: datetime | None
    yanked: bool
    status: Literal["good", "bad", "unclear", "untestable", "running", "untested"]
    inferred: bool = False
    short: bool = False
    borrowed: bool = False
    detail: str = ""
    runs: int = 0
    chance: float = 0.0
    values: list[Number] = []
    repairs: list[str] = []
    python: str | None = None


class Activity(BaseModel):
    bisection: str
    release: str
    node: str | None
    doing: str
    seconds: float
    package: str = ""
    name: str = ""
    label: str = ""


class Neighbour(BaseModel):
    """One neighbour of the boundary, or one end while there is no boundary."""

    release: str
    role: Role
    detail: str
    trial: TrialSummary
    pins: list[str]
    repairs: list[str]
    commands: str
    notes: list[str] = []
    # It lacks the symptom that the verdict is about, and has that of another finding.
    is_bad_otherwise: bool = False

    @property
    def role_words(self) -> str:
        return "bad in another way" if self.is_bad_otherwise else self.role


class Curve(BaseModel):
    release: str
    seed: int
    status: str
    points: list[tuple[int, Number]]


class LongWait(BaseModel):
    """Said while a search that takes over half an hour is under way."""

    message: str
    advice: list[Advice]


class Report(BaseModel):
    """All that the terminal, the dashboard and the written reports show."""

    bisection: Bisection
    options: dict[str, Any]
    releases: list[ReleaseSummary]
    activities: list[Activity]
    seconds_left: float | None
    bytes_left: int | None = None
    long_wait: LongWait | None = None
    # What is being looked for now, in words. Empty once it is over.
    now: str = ""
    # Those of the bisection's notes that qualify its verdict.
    caveats: list[str] = []
    sides: list[Neighbour]
    differing_pins: list[tuple[str, str | None, str | None]]
    output_diff: str = ""
    metrics: list[str]
    curve_metric: str | None
    curves: list[Curve]
    hardware: str | None
    sandboxes: list[str]
    revision: int


class TrialDetail(TrialSummary):
    lock: str | None
    commands: str | None


class NodeStatus(BaseModel):
    node: Node
    running: list[Activity]


class Preview(BaseModel):
    """What a submission would do."""

    package: str
    good: str | None
    bad: str
    releases: int
    requirements: list[str]
    notices: list[str]
    command: str = ""
    code: str = ""
    dependencies: str = "dated"
    download_bytes: int | None = None
    name: str = ""
    unknown_imports: list[str] = []


CheckStatus = Literal[
    "waiting",
    "checking",
    "bisecting",
    "good",
    "fixed",
    "regressed",
    "changed",
    "still_bad",
    "cannot_run",
    "inconclusive",
]


class Sending(BaseModel):
    id: str
    created: datetime
    destination: str
    title: str
    status: Literal["waiting", "sent", "failed"]
    detail: str
    next_try: datetime | None = None
    watch: str | None = None

    @property
    def problem(self) -> str:
        tense = "did not reach" if self.status == "failed" else "has not yet reached"
        again = f" It is tried again at {self.next_try:%Y-%m-%d %H:%M} UTC." if self.next_try else ""
        return f"Undelivered: “{self.title}” {tense} {self.destination}. {self.detail}{again}"


class Check(BaseModel):
    """`first` is the release in which its regression, or its fix, began."""

    release: str
    status: CheckStatus
    against: str | None
    bisection: str | None
    message: str
    metrics: dict[str, Number]
    symptom: str | None = None
    first: str | None = None


class Watch(BaseModel):
    """`good` is the latest release known to be good, and `waits_on` the latest that was judged, if it is bad."""

    id: str
    name: str
    package: str
    good: str
    repository: str | None
    notify: list[str]
    paused: bool
    checks: list[Check]
    baseline: str | None = None
    waits_on: str | None = None
    owner: str | None = None
    looked: datetime | None = None
    trouble: str | None = None
    warnings: list[str] = []
    failed_notifications: list[Sending] = []
    # Those, and the ones that have not got through so far.
    undelivered: list[Sending] = []
    # While it `waits_on` a release: the first bad one since the last good.
    bad_since: str | None = None
    # It may be a backport, and so not the last of `checks`.
    last_uploaded: str | None = None

    @property
    def remarks(self) -> list[str]:
        """What its last good release and `waits_on` leave unsaid."""
        found = []
        for check in self.checks:
            is_bad = check.status in ("regressed", "changed", "still_bad")
            if is_bad and check.release == self.last_uploaded and self.waits_on is None:
                found.append(f"The backport {check.release} is bad. {check.message}")
        if waiting := [check.release for check in self.checks if check.status == "waiting" and self.paused]:
            found.append(f"Not judged while it is paused: {', '.join(waiting)}.")
        if len(self.checks) == 1:
            found.append(f"The repro has not been run yet. It runs on releases after {self.good}, out now or later.")
        return found

    @property
    def troubled_checks(self) -> list[Check]:
        """Without those that never got as far as a comparison: there is nothing to try again."""
        return [check for check in self.checks if check.status in ("inconclusive", "cannot_run") and check.against]


class Delivery(BaseModel):
    id: str
    received: datetime
    event: str
    repository: str
    tag: str
    status: Literal["waiting", "handled", "ignored"]
    detail: str

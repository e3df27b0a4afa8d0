"""Trials and what they give. Plain frozen records, shared by the planner, the store and the workers."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from bisector.commits import Pick, Source, Span
from bisector.locks.safe.records import SafeLock
from bisector.releases import Release
from bisector.traces.records import (
    Inquiry,
    LaterReleases,
    Replayed,
    Script,
    StepComparison,
    TouchingCommits,
    Traces,
    Tracing,
)

Purpose = Literal["ends", "search", "confirm", "audit", "explain", "commit", "diagnosis", "recheck"]
Behaviour = Literal["old", "new"]

FOLLOW_THE_VERDICT = ("explain", "commit", "diagnosis", "recheck")
WHOLE_FILE = -1
# Raise this when a change to the probe, the runner or the parsers changes what a trial gives. Runs of different
# generations are never compared.
RUN_GENERATION = 10
# Kinds of failure that say as much of the machine's state as of the code.
LIMITS = ("time-out", "memory cap", "disk cap", "SIGKILL", "MemoryError", "OutOfMemoryError")
PORT_IN_USE = "port in use"
# The kind of failure of a run that was stopped by another counter than its prefix has. Its message is that counter.
STEPS_COUNTED_OTHERWISE = "steps counted otherwise"
# As a counter of steps. No curve has this name, since their names have no spaces.
OPTIMIZER = "the optimizer"
# The steps at which a curve is sampled for the planner: dense at the start, where curves part.
SKETCH_STEPS = tuple(sorted({round(1.35**power) - 1 for power in range(55)}))


@dataclass(frozen=True)
class Loan:
    """A build that a node had, `used` in place of the heavy dependency of the release's `own` day."""

    package: str
    own: str
    used: str

    def __str__(self) -> str:
        return f"{self.package} {self.used} in place of {self.own}"


@dataclass(frozen=True)
class Recipe:
    python: str
    pins: tuple[str, ...]
    torch_build: str = ""
    repairs: tuple[str, ...] = field(default=(), compare=False)
    cutoff: str = field(default="", compare=False)
    # Each departure from the release's day or the project's lock, in words; and the names that left the lock.
    notes: tuple[str, ...] = field(default=(), compare=False)
    loosened: tuple[str, ...] = field(default=(), compare=False)
    # Commits that stand in for the files of their packages' pins.
    sources: tuple[Source, ...] = ()
    loans: tuple[Loan, ...] = field(default=(), compare=False)

    @property
    def versions(self) -> dict[str, str]:
        return dict(pin.split("==", 1) for pin in self.pins)

    def source_of(self, package: str) -> Source | None:
        return next((source for source in self.sources if source.package == package), None)

    def has_the_same(self, package: str, other: "Recipe") -> bool:
        own, others = ((one.versions.get(package), one.source_of(package)) for one in (self, other))
        return own == others

    def running(self, source: Source) -> "Recipe":
        return replace(self, sources=(*(other for other in self.sources if other.package != source.package), source))

    def with_pin(self, name: str, version: str) -> "Recipe":
        """In the same build, such as +cpu."""
        _, plus, build = self.versions[name].partition("+")
        pins = (f"{name}=={version}{plus}{build}" if pin.startswith(f"{name}==") else pin for pin in self.pins)
        return replace(self, pins=tuple(pins))


@dataclass(frozen=True)
class Overlay:
    """Files or hunks of one package, taken from the donor's environment. A change is (path, hunk number)."""

    donor: Recipe
    package: str
    changes: tuple[tuple[str, int], ...]
    reverts: bool


@dataclass(frozen=True)
class Guide:
    """How a curve starts at each end, at SKETCH_STEPS. A trial that follows one of them is stopped there.

    NaN is kept as infinity, which equals itself.
    """

    metric: str
    old: tuple[float, ...]
    new: tuple[float, ...]

    def followed_by(self, sketch: tuple[float, ...]) -> Behaviour | None:
        if len(sketch) < len(self.old):
            return None
        sides: dict[Behaviour, tuple[float, ...]] = {"old": self.old, "new": self.new}
        if math.inf in (*self.old, *self.new):
            finite = list(map(math.isfinite, sketch[: len(self.old)]))
            return next((side for side, points in sides.items() if finite == list(map(math.isfinite, points))), None)
        tolerance = 0.05 * max(abs(a - b) for a, b in zip(self.old, self.new, strict=True))
        for side, points in sides.items():
            if all(abs(a - b) <= tolerance for a, b in zip(points, sketch, strict=False)):
                return side
        return None


@dataclass(frozen=True)
class Prefix:
    """The start of a training, as all that is run: so many steps, or so many seconds from the first step.

    `counter` is OPTIMIZER or the name of a curve. It is None until a run has shown which steps there are.
    """

    steps: int = 0
    seconds: float = 0.0
    counter: str | None = None
    # Bisector chose it, since both ends had timed out.
    after_time_out: bool = False


@dataclass(frozen=True)
class Steps:
    """How far a run came, by its `counter`. `start` and `end` are the seconds until its first and its last step."""

    count: int
    counter: str
    start: float = 0.0
    end: float = 0.0
    # It was ended at the end of its prefix.
    stopped: bool = False


@dataclass(frozen=True)
class Trial:
    """A request to run the repro once. With no recipe, the worker resolves the release's own."""

    release: str
    seed: int = 0
    repetition: int = 0
    purpose: Purpose = field(default="search", compare=False)
    recipe: Recipe | None = None
    overlay: Overlay | None = None
    guide: Guide | None = None
    trace: bool = False
    timeout: float | None = field(default=None, compare=False)
    # The recipe is only a wish: this package keeps its pin, and the others move as little as it allows.
    resolve_for: str = ""
    # It may run with borrowed builds; and it is declined if its heavy downloads would exceed so many bytes.
    may_borrow: bool = field(default=False, compare=False)
    most_bytes: float | None = field(default=None, compare=False)
    # The engine sets it on every request, and shows later stages only the runs of that prefix.
    prefix: Prefix | None = field(default=None, compare=False)
    # `trace` records which functions are called, for the lines. This records the training, for a diagnosis.
    tracing: Tracing | None = None

    @property
    def is_traced(self) -> bool:
        return self.trace or self.tracing is not None

    @property
    def place(self) -> tuple[Recipe | str | None, Overlay | None]:
        """The code that it runs in, whatever the seed."""
        return self.recipe or self.release, self.overlay

    @property
    def follows_the_verdict(self) -> bool:
        return self.purpose in FOLLOW_THE_VERDICT


@dataclass(frozen=True)
class Failure:
    """`kind` is an exception's type, a signal's name, "exit N", "build", or a limit such as "time-out"."""

    kind: str
    message: str = ""
    frame: str = ""
    # What a bare assert compared.
    values: str = ""
    # Which assert it was: the repro's lines that led to it, and the text of a library's that has no message.
    origin: str = ""

    def __str__(self) -> str:
        text = f"{self.kind}: {self.message or self.values}" if self.message or self.values else self.kind
        return f"{text} (at {self.frame})" if self.frame else text


@dataclass(frozen=True, slots=True)
class Shape:
    """A curve, thinned, and three measures that need all of its points.

    `rise` is the most that it ever stood above its lowest point so far, and `fall` the reverse. `roughness` is the
    scatter of its end about a straight line.
    """

    steps: tuple[int, ...]
    values: tuple[float, ...]
    rise: float
    fall: float
    roughness: float


@dataclass(frozen=True, slots=True)
class Series:
    """What the planner knows of one curve. `tail` is the mean of its last quarter.

    `label` is what all of its lines call themselves, and `part_of` names the series that its lines share a name with.
    `own` is false if only a library printed it.
    """

    tail: float
    count: int = 1
    digest: str = ""
    sketch: tuple[float, ...] = ()
    source: str = "printed"
    shape: Shape | None = None
    part_of: str = ""
    own: bool = True
    label: str | None = None
    # How it was printed: the size of its last decimal, and whether with a percent sign.
    last_digit: float = 0.0
    percent: bool = False
    # Some of it was read only because --metric named it.
    on_request: bool = False
    # Never stored: a comparison of two runs at one seed showed that it is no result.
    volatile: bool = False


@dataclass(frozen=True)
class Output:
    """What a run wrote, with paths, dates and the like masked. `own` is by the line of the repro that printed it."""

    own: dict[str, tuple[str, ...]] = field(default_factory=dict)
    library: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # The first lines that matched --bad-if and --good-if.
    bad_match: str | None = None
    good_match: str | None = None
    last_lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class LeftOut:
    """Series or lines beyond a limit. `digest` still tells whether two runs agree on them."""

    kind: Literal["series", "lines"]
    what: str
    digest: str


@dataclass(frozen=True)
class Seeding:
    """What the probe saw of a run's generators. It sees all but `unreached` only at seeds other than 0."""

    # The repro chooses a seed of its own.
    fixed: bool = False
    # A library made a generator of its own while the repro ran, and seeded it.
    in_a_library: bool = False
    # The files of libraries that made a generator and gave it no seed.
    unseeded: tuple[str, ...] = ()
    # Loaded libraries whose compiled generators no trial's seed reached.
    unreached: tuple[str, ...] = ()


@dataclass(frozen=True)
class Observation:
    """`skipped` is exit 125 or an unusable device; `short` is a trial stopped by its guide or its tracing;
    `declined` is one that would have fetched more than it was allowed.

    A run that passed has a failure if it crashed while exiting, which counts only under `--judge crash`.

    `executed` holds, for a traced trial, the first lines of the functions called in each file: 0 for the module
    itself, and negated for calls made only while importing. `reached` holds (line, how many functions were first
    called from beneath that line).
    """

    trial: Trial
    status: Literal["passed", "failed", "skipped", "unbuildable", "short", "declined"]
    failure: Failure | None = None
    series: dict[str, Series] = field(default_factory=dict)
    seconds: float = 0.0
    build_seconds: float = 0.0
    memory: int = 0
    output_digest: str = ""
    followed: Behaviour | None = None
    executed: dict[str, tuple[int, ...]] = field(default_factory=dict)
    reached: dict[str, tuple[tuple[int, int], ...]] = field(default_factory=dict)
    recipe: Recipe | None = None
    sandbox: str = ""
    reused: bool = False
    # None in a run that was stored before output was.
    output: Output | None = None
    # Under pytest or unittest: each test's failure, or None if it passed.
    tests: dict[str, Failure | None] = field(default_factory=dict)
    left_out: tuple[LeftOut, ...] = ()
    # The bytes that were downloaded for it, and the seconds until it had a curve.
    fetched: int = 0
    lead_seconds: float = 0.0
    # How many such runs its node would take at once, if it may use idle cores.
    side_by_side: int = 1
    # One thread did the work, and nothing was seen to draw a random number or to read the clock.
    took_no_chances: bool = False
    reads_the_clock: bool = False
    seeding: Seeding = Seeding()
    # The --metric that its output was read for.
    asked: str | None = None
    steps: Steps | None = None
    traces: Traces = field(default_factory=Traces)

    @cached_property
    def series_format(self) -> int:
        """The same for runs whose series have the same names, digits and units."""
        return hash(tuple((name, one.last_digit, one.percent) for name, one in self.series.items()))

    @property
    def was_stopped(self) -> bool:
        """At the end of its prefix, so that the rest of its training is unknown."""
        return self.status == "passed" and self.steps is not None and self.steps.stopped

    @property
    def timed_out(self) -> bool:
        return self.status == "failed" and self.failure is not None and self.failure.kind == "time-out"

    @property
    def spent_a_run(self) -> bool:
        return not self.reused and self.status not in ("unbuildable", "declined")

    @property
    def looks_deterministic(self) -> bool:
        """A plain name for a field that is stored and public, and so keeps its own."""
        return self.took_no_chances

    @property
    def loans(self) -> tuple[Loan, ...]:
        return self.recipe.loans if self.recipe else ()


@dataclass(frozen=True)
class Lookup:
    """Work for a node that is not a run. It is a leased row like a trial, which keeps the planners free of I/O."""

    kind: Literal[
        "setup", "releases", "requirements", "diff", "ends", "commits", "blame", "latest", "main", "picks", "safe_lock",
        "first_step", "replay", "script", "later_releases", "touching_commits",
    ]  # fmt: skip
    package: str = ""
    old: Recipe | None = None
    new: Recipe | None = None
    paths: tuple[str, ...] = ()
    # Two commits to take in place of those of `old` and `new`; and the patch to blame.
    commits: tuple[str, ...] = ()
    patch: str = ""
    # Of a diagnosis. `old` is then the good environment, and `new` the bad one.
    inquiry: Inquiry | None = None


@dataclass(frozen=True)
class Ends:
    """A question's ends with each `git:` ref turned into its commit, and the range from one to the other."""

    good: str | None
    bad: str
    good_is_newer: bool
    releases: tuple[Release, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Setup:
    """What every environment of a bisection shares. With no Python, each release gets its own."""

    python: str | None = None
    torch_build: str = ""
    data_digest: str = ""
    # Of a question between two locks: their recipes, and the pins that differ but could not be installed.
    locks: tuple[Recipe, ...] = ()
    untried_pins: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # A digest of the data's file times on the node that made this, if the data is too large to read.
    data_times: str = ""
    generation: int = 0


@dataclass(frozen=True)
class Hunk:
    """`text` is unified-diff text. The scopes are first lines of the functions that it touches; 0 is the module."""

    text: str
    old_scopes: tuple[int, ...]
    new_scopes: tuple[int, ...]
    old_span: tuple[int, int]
    new_span: tuple[int, int]


@dataclass(frozen=True)
class Difference:
    """How two installed versions of a package differ. `left_out` counts data files that are not in `files`."""

    files: dict[str, tuple[Hunk, ...]]
    compiled: bool
    left_out: int = 0


@dataclass(frozen=True)
class Answer:
    """The result of a lookup: the field of its kind is set, or none if it could not be had."""

    lookup: Lookup
    setup: Setup | None = None
    releases: tuple[str, ...] | None = None
    difference: Difference | None = None
    # What each pin of two environments declares that it needs.
    requirements: dict[str, tuple[str, ...]] | None = None
    ends: Ends | None = None
    span: Span | None = None
    # The environment that runs the span, or else the release or branch that `ref` names.
    recipe: Recipe | None = None
    ref: str = ""
    # Why a lookup about commits, or for a diagnosis, gave nothing.
    problem: str = ""
    needs_build: bool = False
    picks: tuple[Pick, ...] | None = None
    safe_lock: SafeLock | None = None
    comparison: StepComparison | None = None
    replayed: Replayed | None = None
    script: Script | None = None
    later_releases: LaterReleases | None = None
    touching_commits: TouchingCommits | None = None

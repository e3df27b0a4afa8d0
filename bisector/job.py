"""What a node is handed, and what it hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bisector.metrics.curves import Points
from bisector.releases import Release
from bisector.spec import Spec
from bisector.trial import Answer, Lookup, Observation, Recipe, Setup, Trial

# The activity of a trial whose repro has started.
RUNNING = "running"


@dataclass(frozen=True)
class Lease:
    trial_id: int
    attempt: int
    bisection_id: str


@dataclass(frozen=True)
class Job:
    """All that a node needs for one row. `recipe` is the one that the release's earlier trials ran in."""

    lease: Lease
    request: Trial | Lookup
    spec: Spec
    releases: list[Release]
    repro_digest: str
    setup: Setup
    asked: datetime
    local: bool
    recipe: Recipe | None
    upcoming: list[str]
    # Those that its lookup names, by digest, if they are still stored.
    traces: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    name: str
    media_type: str
    content: bytes


@dataclass(frozen=True)
class Result:
    summary: Observation | Answer
    curves: dict[str, Points] = field(default_factory=dict)
    log: bytes = b""
    figures: Sequence[Figure] = ()
    # Files of the environment that the run had to compile. They are for its node alone.
    uncompiled: Sequence[str] = ()
    # By digest.
    traces: Mapping[str, bytes] = field(default_factory=dict)
    # It loaded every module that an import check would.
    imported_all: bool = False

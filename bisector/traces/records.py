"""What a diagnosis asks of a node, and what the node answers. Pairs are (good, bad)."""

from dataclasses import dataclass
from typing import Literal

from bisector.commits import Commit
from bisector.diagnosis import Pass

EventKind = Literal[
    "batch", "input", "computed input", "weights", "forward", "loss", "gradients", "learning_rate", "update"
]
Mismatch = Literal["raises", "not_finite", "values", "shape", "dtype"]


def short_name(operation: str) -> str:
    """The same for a function, its method and its in-place form."""
    return operation.rpartition(".")[2].strip("_")


@dataclass(frozen=True)
class Tracing:
    """What a run is to record: a sample of its steps, these `steps` too, and perhaps its `calls` into torch.

    One that `ends_early` is stopped after the last of its `steps`, and looks at every call in them.
    """

    steps: tuple[int, ...] = ()
    calls: bool = False
    ends_early: bool = False


@dataclass(frozen=True)
class Traces:
    """The digests of a run's two traces, which are stored beside it. Empty if it recorded none."""

    steps: str = ""
    calls: str = ""


@dataclass(frozen=True)
class Parting:
    """The first event in which two runs differ by more than rounding.

    `place` counts the bad run's events in its step, and `since` is the place after the last value that agreed. The
    steps between `agreed_at` and `step` were not traced.
    """

    step: int
    place: int
    what: EventKind
    where: str
    how: Literal["values", "size", "raises", "ends"]
    agreed_at: int
    # The two values if `is_number`, and else the two norms or sizes.
    values: tuple[float, float] = (0.0, 0.0)
    is_number: bool = False
    modes: tuple[str, str] = ("", "")
    since: int = 0
    same_loss: bool = False
    # The calls of backward, zero_grad and step, if they differ in this step or the one before.
    orders: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    # The two have drawn different random numbers by then.
    other_draws: bool = False

    @property
    def is_exact(self) -> bool:
        return self.agreed_at >= self.step - 1


@dataclass(frozen=True)
class StepComparison:
    parting: Parting | None
    # How many steps each run finished, and how many were compared.
    steps: tuple[int, int]
    compared: int
    # From here on they differ by more than rounding, but it grew by degrees.
    drifts_from: int | None = None
    # The step at which the bad run's loss is first not finite, if the good run's never is.
    first_nan: int | None = None
    # The step in which the bad run raises, if the good one does not.
    raises_at: int | None = None
    # How many steps of this size a trace can take besides its sample.
    room: int = 0


@dataclass(frozen=True)
class DifferingCall:
    """A recorded call that gives another result on the bad side, and not by rounding."""

    trace: str
    number: int
    name: str
    pass_: Pass
    mismatch: Mismatch
    step: int
    place: int
    called_at: str
    # What it raises on the bad side.
    error: str = ""
    # A gradient came back to it, so its result went into a loss.
    reaches_a_loss: bool = False
    # Only its second derivative differs.
    twice: bool = False


@dataclass(frozen=True)
class Replayed:
    """Calls that are `left_out` are random, or fail on the good side, or there was no time for them."""

    compared: int
    left_out: int = 0
    differing: tuple[DifferingCall, ...] = ()
    # Some call gives other random numbers from the same seed.
    other_draws: bool = False
    out_of_time: bool = False


@dataclass(frozen=True)
class Script:
    """It has passed on the good side, and failed on the bad one with `traceback`. `has_data` means the repro's."""

    text: str
    traceback: str
    expected: str
    got: str
    has_data: bool = False
    right: Literal["good", "bad"] | None = None
    told_by: Literal["float64", "finite differences"] | None = None


@dataclass(frozen=True)
class Inquiry:
    """The details of a lookup for a diagnosis. Each kind of lookup reads its own."""

    # The digests of the traces to compare or to replay.
    traces: tuple[str, ...] = ()
    # Neither run was stopped, so that their lengths say something.
    both_ran_out: bool = False
    # The calls of these steps are replayed first.
    steps: tuple[int, ...] = ()
    call: DifferingCall | None = None
    script: Script | None = None


@dataclass(frozen=True)
class LaterReleases:
    """What a script did on later releases of torch, oldest first. None where it failed in another way."""

    passes: tuple[tuple[str, bool | None], ...]
    latest: str


@dataclass(frozen=True)
class TouchingCommits:
    commits: tuple[Commit, ...]
    # The repository's web page.
    page: str = ""

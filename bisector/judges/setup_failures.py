"""Failures that come from the script or from how it was set up, and not from a release."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from bisector.judges.comparison import BadInput, End
from bisector.trial import Failure, Observation


class Problem(Enum):
    UNDEFINED_NAME = auto()
    SYNTAX = auto()
    INDENTATION = auto()
    NOT_EXECUTABLE = auto()
    NO_SUCH_PROGRAM = auto()
    COMMAND_REFUSED = auto()
    NO_NETWORK = auto()
    NO_GPU = auto()
    NO_FILE = auto()
    READ_ONLY = auto()
    NO_INPUT = auto()
    NO_VARIABLE = auto()
    NO_MODULE = auto()
    NO_SUBMODULE = auto()
    NO_DISTRIBUTION = auto()
    NO_OPTIONAL_PACKAGE = auto()
    BAD_IMPORT = auto()
    TIME_LIMIT = auto()
    DISK_LIMIT = auto()
    MEMORY_LIMIT = auto()


# By a failure's kind. No other release would mend the first of these.
_IN_THE_SCRIPT = {
    "NameError": Problem.UNDEFINED_NAME,
    "UnboundLocalError": Problem.UNDEFINED_NAME,
    "SyntaxError": Problem.SYNTAX,
    "IndentationError": Problem.INDENTATION,
    "TabError": Problem.INDENTATION,
    "exit 126": Problem.NOT_EXECUTABLE,
    "exit 127": Problem.NO_SUCH_PROGRAM,
}
_IN_THE_SETUP = {
    "FileNotFoundError": Problem.NO_FILE,
    "PermissionError": Problem.READ_ONLY,
    "EOFError": Problem.NO_INPUT,
    "PackageNotFoundError": Problem.NO_DISTRIBUTION,
    "DistributionNotFound": Problem.NO_DISTRIBUTION,
    "ImportError": Problem.BAD_IMPORT,
}
_LIMITS = {"time-out": Problem.TIME_LIMIT, "disk cap": Problem.DISK_LIMIT, "memory cap": Problem.MEMORY_LIMIT}
_OFFLINE = re.compile(
    r"name resolution|Name or service not known|Network is unreachable|gaierror|URLError|Max retries exceeded"
    r"|Error downloading|couldn't connect|ConnectError",
    re.IGNORECASE,
)
_NO_GPU = re.compile(r"no NVIDIA driver|not compiled with CUDA|No CUDA GPUs|[Nn]o (supported )?(GPUs?|gpu backend)")
_ASKS_FOR_A_PACKAGE = re.compile(r"pip install|is required|requires? .* (package|library)|not installed")
_USAGE = re.compile(r"(?im)^usage: |: error: |^ERROR: |no tests ran|can't open file")


@dataclass(frozen=True)
class SetupFailure:
    problem: Problem
    # The module or the variable that is missing.
    name: str = ""


@dataclass(frozen=True)
class CannotStart(BadInput):
    run: Observation
    cause: SetupFailure


def _missing_module(text: str) -> SetupFailure | None:
    found = re.search(r"No module named '?([\w.]+)", text)
    return SetupFailure(Problem.NO_SUBMODULE if "." in found[1] else Problem.NO_MODULE, found[1]) if found else None


def _recognised(failure: Failure) -> SetupFailure | None:
    if missing := _missing_module(failure.message):
        return missing
    if _OFFLINE.search(str(failure)):
        return SetupFailure(Problem.NO_NETWORK)
    if "Read-only file system" in failure.message:
        return SetupFailure(Problem.READ_ONLY)
    if _NO_GPU.search(failure.message):
        return SetupFailure(Problem.NO_GPU)
    if _ASKS_FOR_A_PACKAGE.search(failure.message):
        return SetupFailure(Problem.NO_OPTIONAL_PACKAGE)
    if failure.kind == "KeyError" and re.fullmatch(r"'[A-Z][A-Z_\d]+'", failure.message):
        return SetupFailure(Problem.NO_VARIABLE, failure.message)
    problem = _IN_THE_SCRIPT.get(failure.kind) or _IN_THE_SETUP.get(failure.kind)
    return SetupFailure(problem) if problem else None


def possible_cause(failure: Failure) -> SetupFailure | None:
    """For a failure of some releases only. A wrong name or import is then the release's doing, and gives None."""
    found = _recognised(failure)
    if failure.kind in (*_IN_THE_SCRIPT, "ImportError") or (found and found.problem == Problem.NO_SUBMODULE):
        return None
    return found or (SetupFailure(_LIMITS[failure.kind]) if failure.kind in _LIMITS else None)


def cannot_start(good: End, *, on_both_ends: bool) -> CannotStart | None:
    """None unless the good end fails before it gives any result, in a way that no other release would mend."""
    run = next((run for run in good.runs if run.status == "failed"), None)
    if good.passed or run is None or run.failure is None:
        return None
    if None in run.tests.values() or (run.output and run.output.good_match is not None):
        return None
    cause = _recognised(run.failure) or _from_the_log(run, run.failure)
    return CannotStart(run, cause) if cause and (on_both_ends or _is_certain(run.failure, cause)) else None


def _from_the_log(run: Observation, failure: Failure) -> SetupFailure | None:
    """A command that is not Python's tells only by its exit status and its last lines."""
    if not failure.kind.startswith("exit ") or run.tests or run.output is None:
        return None
    log = "\n".join(run.output.last_lines)
    return _missing_module(log) or (SetupFailure(Problem.COMMAND_REFUSED) if _USAGE.search(log) else None)


def _is_certain(failure: Failure, cause: SetupFailure) -> bool:
    """Whether there is no need to see the bad end fail the same way."""
    lacks_a_package = cause.problem == Problem.NO_MODULE and _missing_module(failure.message)
    is_refused = cause.problem == Problem.COMMAND_REFUSED
    return bool(failure.kind in _IN_THE_SCRIPT or _OFFLINE.search(str(failure)) or lacks_a_package or is_refused)

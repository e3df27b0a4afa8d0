"""What a lock says, for Linux."""

from dataclasses import dataclass, replace
from enum import StrEnum

from bisector.errors import InputError

_LONGEST_SHOWN = 200


class Format(StrEnum):
    """A value that is a file's name is also what a safe lock of that format is saved as."""

    REQUIREMENTS = "requirements"
    PIP_LIST = "pip list"
    CONDA_LIST = "conda list"
    CONDA_ENV = "conda env export"
    UV = "uv.lock"
    POETRY = "poetry.lock"
    PDM = "pdm.lock"
    PIPFILE = "Pipfile.lock"
    PYLOCK = "pylock.toml"


class Reason(StrEnum):
    """Why a line gives no pin. These words are stored."""

    OTHER_PLATFORM = "it is for another platform or Python"
    NOT_FROM_INDEX = "it comes from a path, an address or a repository"
    NOT_EXACT = "it names no exact version"
    OPTION = "it is an option of pip"
    NOT_PYTHON = "it is not a Python package"
    OTHER_VERSION = "the lock has another version of it for the same Python"
    NOT_A_VERSION = "no index can have that version"
    LEFT_OVER = "it is what an interrupted uninstall left behind"
    NOT_GIVEN = "the file that it names was not given"
    ONLY_A_LIMIT = "it is a constraint with no exact version"


class BrokenLockError(InputError):
    def __init__(self, name: str, line: int, cause: str, included: str = "") -> None:
        super().__init__(f"{name} cannot be read as a lock, at {place(included, line)}: {cause}.")
        self.line = line


def place(included: str, line: int) -> str:
    return f"line {line} of {included}" if included else f"line {line}"


@dataclass(frozen=True)
class Pin:
    """`pythons` and `machines` are those that it is for, or empty for all.

    An `optional` pin serves only an extra or a group, or is a constraint. `build` is a local label such as cu121. It is
    not part of `version`, since each node chooses its build.
    """

    name: str
    version: str
    pythons: tuple[str, ...] = ()
    optional: bool = False
    build: str = ""
    machines: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"

    def is_for(self, python: str) -> bool:
        return not self.pythons or python in self.pythons

    def is_for_machine(self, machine: str) -> bool:
        return not self.machines or machine in self.machines


@dataclass(frozen=True)
class Skipped:
    """`text` holds all that tells it from another entry, such as a git revision. `name` is its package, if known."""

    line: int
    text: str
    reason: Reason
    name: str = ""
    included: str = ""

    def __str__(self) -> str:
        return f"{place(self.included, self.line)}, `{shortened(self.text)}`: {self.reason}"


def shortened(text: str) -> str:
    """An entry's name is at its start, and its revision at its end."""
    half = _LONGEST_SHOWN // 2
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:half]}...{text[-half:]}"


@dataclass(frozen=True)
class Lock:
    """`python` is the X.Y that it was made with, if it says so; `requires_python` is the range that it is for."""

    format: Format
    pins: tuple[Pin, ...]
    skipped: tuple[Skipped, ...] = ()
    python: str | None = None
    requires_python: str = ""

    def on(self, machine: str) -> "Lock":
        return replace(self, pins=tuple(pin for pin in self.pins if pin.is_for_machine(machine)))

    def versions(self, python: str) -> dict[str, str]:
        """One version a package, as on that Python. Call `on` first, since machines may differ."""
        return {pin.name: pin.version for pin in self.pins if pin.is_for(python)}

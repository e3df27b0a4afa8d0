"""What broke, as it is stored and served: the series that differ, the first step that does, and the torch operation."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Part = Literal["data", "forward", "gradients", "learning_rate", "update"]
Pass = Literal["forward", "backward"]


@dataclass(frozen=True)
class SeriesDifference:
    """`from_step` is in the series' own steps."""

    symptom: str
    from_step: int
    message: str


@dataclass(frozen=True)
class FirstStep:
    """Steps are counted from 0. `steps` is how many the longer of the two trainings takes."""

    step: int
    what: Part
    where: str
    message: str
    steps: int = 0

    @property
    def share(self) -> float:
        """How far along the curves it lies."""
        return min(1.0, self.step / max(1, self.steps - 1))


@dataclass(frozen=True)
class RelatedCommit:
    """It touches the operation. No run has confirmed it."""

    sha: str
    subject: str
    url: str = ""


class Operation(BaseModel):
    """Its `script` alone has failed on the bad release, with `traceback`, and passed on the good one."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    name: str
    pass_: Pass = Field(alias="pass")
    called_at: str
    script: str
    # The older or the newer of the two, where float64 or finite differences tell.
    right: Literal["before", "first"] | None
    message: str
    has_your_data: bool = False
    expected: str = ""
    got: str = ""
    traceback: str = ""
    # Where the script was run: the Python and the pins.
    good_environment: str = ""
    bad_environment: str = ""
    commits: tuple[RelatedCommit, ...] = ()


@dataclass(frozen=True)
class Diagnosis:
    """`notes` say why there is no step or no operation, and what else was seen."""

    differences: tuple[SeriesDifference, ...] = ()
    new_warnings: tuple[str, ...] = ()
    first_step: FirstStep | None = None
    operation: Operation | None = None
    calls_compared: int = 0
    notes: tuple[str, ...] = ()

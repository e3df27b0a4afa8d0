"""What the lookups of a diagnosis have of a node: its environments, its cards, and a way to run a script."""

import contextlib
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import psutil

from bisector.job import Job
from bisector.repro.bundle import Repro
from bisector.trial import Recipe
from workers.commits.tools import Tools
from workers.execution import devices, sandbox
from workers.execution.devices import Card
from workers.execution.processes import Exit, Limits, run_confined
from workers.execution.scratch import scratch
from workers.execution.task import Task
from workers.execution.venv import PROBE, Venv

_SCRIPT = "minimal.py"
_SCRIPT_SECONDS = 120
_MOST_OUTPUT = 4000


def ending(ended: Exit) -> str:
    """Of a process that gave no answer, in words."""
    number = ended.code - 128
    return ended.ended_by or (signal.Signals(number).name if 0 < number < 32 else f"exit {ended.code}")


@dataclass(frozen=True)
class Place:
    """An environment that is held, and the cards to use it with."""

    venv: Venv
    cards: Sequence[Card]


@dataclass(frozen=True)
class Bench:
    tools: Tools
    job: Job
    repro: Repro
    task: Task
    cards: Sequence[Card]
    use: Callable[[Recipe, Task], AbstractContextManager[Venv]]

    @contextlib.contextmanager
    def places(self, *recipes: Recipe) -> Iterator[list[Place]]:
        """They share one card, if the trials had any."""
        with contextlib.ExitStack() as held:
            venvs = [held.enter_context(self.use(recipe, self.task)) for recipe in recipes]
            wanted = min(1, self.job.spec.gpus)
            cards = held.enter_context(devices.reserve(self.tools.settings, self.cards, wanted, self.task))
            yield [Place(venv, cards) for venv in venvs]

    def limits(self, seconds: float) -> Limits:
        memory = self.job.spec.memory
        return Limits(seconds, memory * 1e9 if memory else 0.4 * psutil.virtual_memory().total)

    def failure_of(self, script: str, place: Place) -> str | None:
        """The traceback of a script that is run as a file, with nothing of the repro's. None if it passes."""
        output, settings = bytearray(), self.tools.settings

        def keep(chunk: bytes, stderr: bool) -> None:
            output[:] = (output + chunk)[-_MOST_OUTPUT:]

        with scratch(settings) as folder:
            (folder / "work" / _SCRIPT).write_text(script)
            jail = devices.with_cards(place.venv.jail(folder), place.cards)
            command = [str(place.venv.python), "-W", "ignore", str(PROBE / "run_script.py"), _SCRIPT]
            ended = run_confined(command, jail, sandbox.level(settings), self.task, keep, self.limits(_SCRIPT_SECONDS))
        if not ended.code:
            return None
        # The paths of a node mean nothing in a bug report.
        text = output.decode(errors="replace").replace(f"{place.venv.site_packages}/", "").strip()
        return text if ended.code == 1 else ending(ended)

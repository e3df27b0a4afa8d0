"""Drawing a history, writing its releases, and grading a bisection of it."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from benchmarks.ordinary.edits import HARMFUL, HARMLESS
from benchmarks.ordinary.effects import MADE_UP, SCRIPTS

FOLDER = Path(__file__).parent
EDITS = HARMFUL | HARMLESS
VERSIONS = [f"1.{minor}.0" for minor in range(12)]
REGRESSION_SHARE = 2 / 3
MOST_HARMLESS_EDITS = 3
MOST_BROKEN, MOST_UNDECIDED = 0.02, 0.10


@dataclass(frozen=True)
class History:
    """`edits` are by the position of the first release that has them. The one at `first_bad` is harmful."""

    name: str
    script: str
    edits: Mapping[int, str]
    first_bad: int | None

    def __str__(self) -> str:
        edits = [
            f"{VERSIONS[position]} {edit}{' (harmful)' if position == self.first_bad else ''}"
            for position, edit in sorted(self.edits.items())
        ]
        return f"{self.name} {self.script}: {', '.join(edits)}"

    def library(self, position: int) -> dict[str, str]:
        edits = [edit for first, edit in sorted(self.edits.items()) if first <= position]
        return edited_library(edits, VERSIONS[position])

    def repro(self, package: str) -> str:
        """The script, importing this history's own library from the package."""
        script = (FOLDER / "scripts" / f"{self.script}.py").read_text()
        return _replace_once(script, "import lib as ml", f"from {package} import {self.name} as ml")


def _replace_once(text: str, old: str, new: str) -> str:
    if text.count(old) != 1:
        raise ValueError(f"{old!r} occurs {text.count(old)} times, and should occur once.")
    return text.replace(old, new)


def edited_library(edits: Iterable[str], version: str) -> dict[str, str]:
    """The text of each file, by its name."""
    files = {path.name: path.read_text() for path in sorted((FOLDER / "library").glob("*.py"))}
    files["__init__.py"] = _replace_once(files["__init__.py"], "@VERSION@", version)
    for edit in edits:
        for name, old, new in EDITS[edit]:
            files[name] = _replace_once(files[name], old, new)
    return files


def made_up() -> list[History]:
    return [History(f"made_up_{number}", *history) for number, history in enumerate(MADE_UP)]


def draw(seed: int) -> History:
    """Consecutive seeds take turns at the scripts, so that a few histories cover them all."""
    draws = random.Random(seed)
    script = sorted(SCRIPTS)[seed % len(SCRIPTS)]
    harmful, harmless = SCRIPTS[script]
    count = draws.randint(1, MOST_HARMLESS_EDITS)
    first_bad, *positions = draws.sample(range(1, len(VERSIONS)), 1 + count)
    edits = dict(zip(positions, draws.sample(harmless, count), strict=True))
    if draws.random() < REGRESSION_SHARE:
        return History(f"seed_{seed}", script, edits | {first_bad: draws.choice(harmful)}, first_bad)
    return History(f"seed_{seed}", script, edits, None)


class Grade(StrEnum):
    RIGHT = "right"
    UNDECIDED = "undecided"
    WRONG_NAME = "wrong name"
    FALSE_ALL_CLEAR = "false all-clear"
    FALSE_ALARM = "false alarm"
    HARMLESS_BLAMED = "harmless release called worse or better"
    ERROR = "error"


BROKEN = [grade for grade in Grade if grade not in (Grade.RIGHT, Grade.UNDECIDED)]


def grade(history: History, result: Mapping[str, Any]) -> Grade:
    """`result` is what `bisector run --json` prints. A further finding may call a harmless release changed."""
    outcome = result["outcome"]
    if outcome not in ("found", "range", "no_difference", "inconclusive"):
        return Grade.ERROR
    first_bad = None if history.first_bad is None else VERSIONS[history.first_bad]
    if outcome == "no_difference" and first_bad:
        return Grade.FALSE_ALL_CLEAR
    if outcome in ("found", "range") and first_bad not in result["suspects"]:
        return Grade.WRONG_NAME if first_bad else Grade.FALSE_ALARM
    # An early commit reports no findings.
    for finding in result.get("findings", ()):
        if finding["effect"] in ("worse", "better") and first_bad not in finding["suspects"]:
            return Grade.HARMLESS_BLAMED
    return Grade.RIGHT if outcome in ("found", "no_difference") else Grade.UNDECIDED


def meets_targets(grades: Sequence[Grade]) -> bool:
    broken = sum(grade in BROKEN for grade in grades)
    return broken / len(grades) <= MOST_BROKEN and grades.count(Grade.UNDECIDED) / len(grades) <= MOST_UNDECIDED


def summary(grades: Sequence[Grade]) -> str:
    counts = Counter(grades)
    broken = sum(counts[kind] for kind in BROKEN)
    kinds = ", ".join(f"{kind}: {counts[kind]}" for kind in BROKEN)
    return f"{counts[Grade.RIGHT]} right, {counts[Grade.UNDECIDED]} undecided, {broken} broken ({kinds})"

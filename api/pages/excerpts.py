"""What pages show of a repro. A digest's repro never changes, so a process loads it for them once."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

from sqlmodel import Session

from bisector.errors import InputError
from bisector.report.preview import command_line
from bisector.repro import source
from bisector.repro.bundle import Repro
from bisector.repro.revision import script_path
from bisector.store import repros

MOST_CHARACTERS = 100_000
_MOST_FILES = 40
_MOST_KEPT = 100


@dataclass(frozen=True)
class Excerpt:
    """`script` is the text of the file `path`, less its last `unshown` characters."""

    command: str
    path: str | None
    script: str
    unshown: int
    other_files: list[str]
    other_count: int
    requirements: tuple[str, ...]

    @property
    def is_editable(self) -> bool:
        return self.path is not None and not self.unshown


# Least recently used first.
_kept: OrderedDict[str, Excerpt] = OrderedDict()
_keeping = threading.Lock()


def excerpt(session: Session, digest: str) -> Excerpt:
    with _keeping:
        if digest in _kept:
            _kept.move_to_end(digest)
            return _kept[digest]
    made = _excerpt(repros.load(session, digest))
    with _keeping:
        _kept[digest] = made
        if len(_kept) > _MOST_KEPT:
            _kept.popitem(last=False)
    return made


def _excerpt(repro: Repro) -> Excerpt:
    path = script_path(repro)
    try:
        script = source.decode_python(repro.files[path], path) if path else ""
    except InputError:
        path, script = None, ""
    others = sorted(name for name in repro.files if name != path)
    unshown = max(0, len(script) - MOST_CHARACTERS)
    shown = script[:MOST_CHARACTERS], unshown, others[:_MOST_FILES], len(others)
    return Excerpt(command_line(repro), path, *shown, repro.requirements)

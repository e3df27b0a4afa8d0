"""A full disk is the machine's fault, whatever the code that met it did about it."""

import errno
import os
import re
from pathlib import Path

from bisector.errors import MachineError

_FULL_BYTES = 10**6
# A failed write may be undone before it is seen. Code that says "no space" with more than this left is wrong.
_SCARCE_BYTES = 10**9
# Libraries that write from compiled code use words of their own: numpy's, torch's and SQLite's follow the system's.
_NO_SPACE = re.compile(
    rf"(?i){os.strerror(errno.ENOSPC)}|\bENOSPC\b|(?:not enough|insufficient|out of)(?: free| disk| storage)+ space"
    r"(?: to write (?P<bytes>\d{1,20}) bytes)?|\d requested and \d+ written"
    r"|PytorchStreamWriter failed|disk (?:is )?full"
)
_NO_QUOTA = re.compile(r"(?i)\[Errno 122\]|Disk quota exceeded")


class DiskFullError(MachineError):
    def __init__(self, folder: Path, problem: str = "No space left") -> None:
        mount = next(path for path in (folder, *folder.parents) if path.is_mount())
        super().__init__(
            f"{problem} on the disk at {mount}. Make room there, as with `bisector cache prune`, and ask again: "
            "finished trials are kept."
        )


def free_bytes(folder: Path) -> float:
    space = os.statvfs(folder)
    if space.f_files and not space.f_favail:
        return 0
    # Some network file systems give no size.
    return space.f_bavail * space.f_frsize if space.f_blocks else float("inf")


def check_room(folder: Path) -> float:
    """Gives the free bytes."""
    if (free := free_bytes(folder)) < _FULL_BYTES:
        raise DiskFullError(folder)
    return free


def check_failure(folder: Path, error_text: str, least_free: float = float("inf")) -> None:
    """Raise if work in this folder failed for lack of space. `least_free` is the least that was seen meanwhile."""
    if _NO_QUOTA.search(error_text):
        raise DiskFullError(folder, "No quota left")
    # A file that is refused before it is written, as by fallocate, may be larger than any fixed margin.
    said = _NO_SPACE.search(error_text)
    if said and min(least_free, free_bytes(folder)) < max(_SCARCE_BYTES, int(said["bytes"] or 0)):
        raise DiskFullError(folder)


def explained(folder: Path, error: Exception) -> str:
    """The error's own text, or the remedy if it comes from a lack of space in this folder."""
    try:
        if not isinstance(error, DiskFullError):
            check_failure(folder.expanduser(), str(error))
    except DiskFullError as full:
        return str(full)
    return str(error)

"""How to use a safe lock, as every report says it."""

from bisector.locks.lock import Format
from bisector.report.schemas import Bisection

_USUAL_NAMES = {Format.REQUIREMENTS: "requirements.txt", Format.CONDA_ENV: "environment.yml"}
_LISTINGS = (Format.PIP_LIST, Format.CONDA_LIST)


def file_name(head: Bisection) -> str:
    kind = head.safe_lock_changes.format if head.safe_lock_changes else None
    return "safe-lock.txt" if kind is None or kind in _LISTINGS else _USUAL_NAMES.get(kind, str(kind))


def warning(head: Bisection) -> str | None:
    """Why the safe lock must not be saved over the bad one, if it must not."""
    if (changes := head.safe_lock_changes) is None:
        return "This safe lock holds nothing but pins. Do not save it over your own file."
    if not changes.caveats:
        return None
    return f"Do not save the safe lock over your own file. {' '.join(changes.caveats)}"

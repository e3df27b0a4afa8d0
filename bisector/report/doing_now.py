"""What a bisection is looking for at this moment, by the work that it has asked for."""

from collections.abc import Sequence

from bisector.report.schemas import Bisection
from bisector.trial import Lookup, Trial

_LINES, _COMMIT = "Looking for the lines at fault.", "Looking for the commit."
_TRACING, _SINCE = "Tracing the training for the first step that differs.", "Checking whether it is fixed already."
_BY_PURPOSE = {"commit": _COMMIT, "diagnosis": _TRACING, "recheck": _SINCE}
_BY_LOOKUP = {
    "setup": "Preparing the environments.",
    "safe_lock": "Writing the safe lock.",
    "diff": _LINES,
    "first_step": _TRACING,
    "replay": "Replaying the calls into torch.",
    "script": "Writing a script for the operation.",
    **dict.fromkeys(("commits", "blame", "picks", "touching_commits"), _COMMIT),
    **dict.fromkeys(("latest", "main", "later_releases"), _SINCE),
}


def doing_now(pending: Sequence[Trial | Lookup], head: Bisection) -> str:
    if head.is_over:
        return ""
    if not pending or head.state == "queued":
        return "Explaining." if head.outcome else head.message
    if head.awaiting_audit == head.message:
        return "Running the releases that the search passed over."
    otherwise = "Looking for the package at fault." if head.outcome else head.message
    if isinstance(request := pending[-1], Lookup):
        return _BY_LOOKUP.get(request.kind, otherwise)
    if request.overlay or request.trace:
        return _LINES
    if request.purpose == "explain" and head.is_between_locks and head.outcome:
        return _LINES
    return _BY_PURPOSE.get(request.purpose, otherwise)

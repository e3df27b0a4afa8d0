"""Two locks as the ends of a question."""

import re
from typing import Any

from bisector.errors import InputError
from bisector.locks import reading
from bisector.locks.lock import Format, Lock, Reason, Skipped, shortened
from bisector.locks.secrets import Masker
from bisector.spec import Options

_ROLES = ("good", "bad")
_MOST_LISTED = 8
# These lines would not have been installed here in any case, or are installed without a pin.
_NO_LOSS = (Reason.OTHER_PLATFORM, Reason.OPTION, Reason.NOT_EXACT)
# Of conda's packages that are not Python's, those that a training computes with.
_COMPUTES = re.compile(r"mkl|blas|lapack|cuda|cudnn|^libcu(?!rl|ps)|nccl|openmp|libgomp|torch|jpeg|ffmpeg|magma")


def lost_lines(lock: Lock) -> list[Skipped]:
    return [line for line in lock.skipped if line.reason not in _NO_LOSS]


def read_ends(options: Options, notices: list[str]) -> dict[str, Any]:
    """The fields of a question that hold its locks, with no secret left in them."""
    texts = options.good_lock, options.bad_lock
    includes = options.good_lock_includes, options.bad_lock_includes
    masker = Masker([*filter(None, texts), *includes[0].values(), *includes[1].values()])
    fields: dict[str, Any] = {}
    locks = []
    for role, text, files in zip(_ROLES, texts, includes, strict=True):
        if text is None:
            raise InputError(f"One end is a lock, so the {role} end has to be a lock too.", f"{role}_lock")
        text, files = masker.masked(text), {path: masker.masked(content) for path, content in files.items()}
        fields |= {f"{role}_lock": text, f"{role}_lock_includes": files}
        try:
            locks.append(reading.read(text, f"The {role} lock", files.get))
        except InputError as error:
            error.field = f"{role}_lock"
            raise
        notices += _notices(locks[-1], role)
    same = [path for path, content in includes[0].items() if includes[1].get(path) == content]
    hint = f"Both locks include the same {', '.join(same)}. If that changed too, give each lock in its own checkout."
    notices += [hint] if same else []
    one, other = ({*lock.pins, *(line.text for line in lock.skipped), lock.python} for lock in locks)
    if one == other:
        unread = [f"They were read without {line}." for line in locks[1].skipped if line.reason is Reason.NOT_GIVEN]
        advice = hint if same else unread[0] if unread else "Give the one from before the upgrade as good."
        raise InputError(f"The two locks pin the same versions. {advice}", "bad_lock")
    return fields | {"locks": tuple(locks)}


def _notices(lock: Lock, role: str) -> list[str]:
    notices = []
    if lost := sorted(lost_lines(lock), key=lambda line: line.reason is Reason.NOT_PYTHON):
        more = f"; and {len(lost) - _MOST_LISTED} more" if len(lost) > _MOST_LISTED else ""
        notices.append(f"Not installed from the {role} lock: {'; '.join(map(str, lost[:_MOST_LISTED]))}{more}.")
    pinned = {pin.name for pin in lock.pins}
    if loose := [line.text for line in lock.skipped if line.reason is Reason.NOT_EXACT and line.name not in pinned]:
        notices.append(f"The {role} lock does not pin {', '.join(loose)}; each is as of the day of its newest pin.")
    return notices


def untried(good: Lock, bad: Lock) -> list[str]:
    """What differs between the locks, or may, and is in no environment. Locks with any of it are never alike."""
    are_condas = {good.format, bad.format} <= {Format.CONDA_LIST, Format.CONDA_ENV}

    def matters(line: Skipped) -> bool:
        if line.reason is Reason.NOT_PYTHON:
            return are_condas and bool(_COMPUTES.search(line.text))
        return line.reason is not Reason.LEFT_OVER

    old, new = ({line.text for line in lost_lines(lock) if matters(line)} for lock in (good, bad))
    unread = {line.text for line in (*good.skipped, *bad.skipped) if line.reason is Reason.NOT_GIVEN}
    in_both = set(map(str, good.pins)) & set(map(str, bad.pins))
    old_builds, new_builds = (
        {f"{pin}+{pin.build}" for pin in lock.pins if pin.build and str(pin) in in_both} for lock in (good, bad)
    )
    return sorted(map(shortened, (old ^ new) | unread | (old_builds ^ new_builds)))


def from_elsewhere(*locks: Lock) -> dict[str, Skipped]:
    """The packages that a lock takes from off the index. Where one is needed, the index's release is installed."""
    elsewhere = (Reason.NOT_FROM_INDEX, Reason.NOT_A_VERSION)
    return {line.name: line for lock in locks for line in lock.skipped if line.reason in elsewhere and line.name}

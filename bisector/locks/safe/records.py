"""What a safe lock changed, and whether it can replace the user's file."""

from dataclasses import dataclass

from bisector.locks.lock import Format


@dataclass(frozen=True)
class HeldPin:
    """A version is None in the lock that lacks the package."""

    package: str
    bad: str | None
    safe: str | None


@dataclass(frozen=True)
class SafeLockChanges:
    """`diff` holds the changed lines. With no `caveats`, the safe lock can be saved over the bad one."""

    format: Format
    pins: tuple[HeldPin, ...]
    diff: str
    caveats: tuple[str, ...] = ()
    # Those of them that say why `pins` are not all that has to change.
    pin_caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class SafeLock:
    text: str
    changes: SafeLockChanges

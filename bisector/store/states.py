"""The states that bisections and trials go through. Their values are stored and served."""

from enum import StrEnum


class BisectionState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    EXPLAINING = "explaining"
    DONE = "done"
    CANCELLED = "cancelled"


class TrialState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"


ACTIVE = (BisectionState.QUEUED, BisectionState.RUNNING, BisectionState.EXPLAINING)
PENDING = (TrialState.QUEUED, TrialState.RUNNING)

"""The decoded results of the bisections in use. A stored result never changes, so a process decodes it once."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Row
from sqlmodel import Session, col, select

from bisector import codec
from bisector.store.tables import ObservationRow, TrialRow
from bisector.trial import Answer, Observation, Trial

# Of JSON text, besides that of the bisection in hand.
_MOST_BYTES = 20 * 10**6
_BATCH = 50
# A whole row, or its id, kind, request, reused and observation_id.
TrialColumns = TrialRow | Row[Any]


@dataclass
class _Decoded:
    by_trial: dict[int | None, Observation | Answer] = field(default_factory=dict)
    size: int = 0


# Least recently used first.
_kept: dict[tuple[str, str], _Decoded] = {}
_lock = threading.Lock()


def decoded(
    session: Session, bisection_id: str, rows: Sequence[TrialColumns]
) -> Mapping[int | None, Observation | Answer]:
    """The results of those rows that have one, by trial."""
    key = str(session.get_bind().engine.url), bisection_id
    with _lock:
        own = _kept.pop(key, None) or _Decoded()
        while sum(other.size for other in _kept.values()) > _MOST_BYTES:
            del _kept[next(iter(_kept))]
        _kept[key] = own
    missing = [row for row in rows if row.id not in own.by_trial and row.observation_id]
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH]
        wanted = col(ObservationRow.id).in_([row.observation_id for row in batch])
        texts = dict(session.exec(select(ObservationRow.id, ObservationRow.summary).where(wanted)).all())
        for row in (row for row in batch if row.observation_id in texts):
            text = texts[row.observation_id]
            own.size += len(text)
            own.by_trial[row.id] = observation(row, text) if row.kind == "run" else codec.decode(Answer, text)
    return own.by_trial


def observation(row: TrialColumns, text: str) -> Observation:
    """A reused run may have been made for another lock with the same pins, so it takes this row's request."""
    run = codec.decode(Observation, text)
    return replace(run, reused=True, trial=codec.decode(Trial, row.request)) if row.reused else run

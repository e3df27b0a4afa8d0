"""What a service lets a caller ask, on top of what a terminal's user may."""

import re

from sqlmodel import Session

from bisector import codec
from bisector.errors import InputError, TooManyError
from bisector.index.client import Index
from bisector.index.repositories import is_owner_and_name
from bisector.repro import intake
from bisector.repro.bundle import Repro
from bisector.repro.intake import Question
from bisector.settings import Settings
from bisector.spec import Options
from bisector.store import bisections, nodes
from bisector.store.database import Database
from bisector.store.tables import BisectionRow
from bisector.store.tokens import Caller

# Many submissions at once share one reading of the index.
_PAGE_SECONDS = 2


def data_sets(session: Session, settings: Settings) -> list[str]:
    """Those of the running workers, and those that the server's own settings name."""
    return sorted({*settings.data_sets, *(name for node in nodes.alive(session) for name in node.data_sets)})


def _check_data(db: Database, wanted: tuple[str, ...]) -> None:
    if paths := [name for name in wanted if not re.fullmatch(r"\w[\w.-]*", name)]:
        raise InputError(f"data: {paths[0]!r} is not the name of a data set. A server takes no paths.", "data")
    with db.transaction() as session:
        known = data_sets(session, db.settings)
        # Before the first worker starts, nothing tells which names there will be.
        if not known and not nodes.alive(session):
            return
    if unknown := [name for name in wanted if name not in known]:
        valid = f"Choose from {', '.join(known)}." if known else "It has none."
        remedy = "The operator adds one in BISECTOR_DATA_SETS."
        raise InputError(f"data: this server has no data set named {unknown[0]}. {valid} {remedy}", "data")


def admit(
    repro: Repro, options: Options, caller: Caller, db: Database, index: Index, *, watching: bool = False
) -> Question:
    settings = db.settings
    if options.network:
        caller.require("network")
    for field in ("max_runs", "explain_runs", "commit_runs"):
        if getattr(options, field) > settings.max_runs:
            if field in options.model_fields_set:
                raise InputError(f"{field}: this server allows at most {settings.max_runs} runs.", field)
            options = options.model_copy(update={field: settings.max_runs})
    if options.repository and not is_owner_and_name(options.repository):
        raise InputError(
            "repository: a server takes only owner/name, which it fetches from its git host.", "repository"
        )
    if options.data:
        _check_data(db, options.data)
    try:
        return intake.ask(repro, options, settings, index, _PAGE_SECONDS, watching=watching)
    except InputError:
        # The release may be newer than that reading.
        return intake.ask(repro, options, settings, index, watching=watching)


def submit(
    db: Database, question: Question, caller: Caller, idempotency_key: str | None = None
) -> tuple[BisectionRow, bool]:
    """The bisection, and whether it is new."""
    key = codec.digest(caller.id, idempotency_key) if idempotency_key else None
    with db.transaction() as session:
        row = bisections.with_key(session, key) if key else None
        is_new = row is None
        if row is None:
            bisections.lock_owner(session, caller.id)
            row = bisections.start(session, question, owner=caller.id, idempotency_key=key)
            if bisections.active_count(session, caller.id) > db.settings.max_queued:
                most = db.settings.max_queued
                raise TooManyError(f"This token has {most} unfinished bisections, the most allowed. Wait, or cancel.")
        if row.question != bisections.question_digest(question):
            raise InputError("This Idempotency-Key was used for another request.")
        return row, is_new

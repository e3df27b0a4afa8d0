"""Starting, finding, cancelling and deleting bisections."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from sqlmodel import Session, and_, col, delete, func, or_, select, update
from sqlmodel.sql.expression import SelectOfScalar

from bisector import codec
from bisector.errors import InputError
from bisector.repro.intake import Question
from bisector.spec import BAD_LOCK
from bisector.store import advance, repros
from bisector.store.database import insert_new, now
from bisector.store.ids import by_start_of_id
from bisector.store.states import ACTIVE, BisectionState, TrialState
from bisector.store.tables import BisectionRow, ObservationRow, TrialRow

_MOST_WORDS = 20


def question_digest(question: Question) -> str:
    # Stored digests were made without these fields.
    later = ("asked_ends", "good_lock_includes", "bad_lock_includes", "stop_after", "exclude", "gate", "for_a_watch")
    unset = {name for name in later if not getattr(question.spec, name)}
    only_for_reports = ("typed_requirements", "typed_repro", "left_out")
    asked = question.spec.model_dump(by_alias=True, exclude={*unset, *only_for_reports, "code_digest"})
    return codec.digest(question.repro.digest, asked)


def start(
    session: Session,
    question: Question,
    *,
    local_slots: int | None = None,
    owner: str | None = None,
    idempotency_key: str | None = None,
) -> BisectionRow:
    """With a key that was used before, gives that bisection instead."""
    spec = question.spec
    row = BisectionRow(
        id=secrets.token_hex(5),
        created=now(session),
        name=question.repro.name,
        package=spec.package,
        repro_digest=repros.store(session, question.repro),
        command=codec.encode(question.repro.command),
        question=question_digest(question),
        spec=codec.encode(spec),
        releases=codec.encode(question.releases),
        notices=codec.encode(question.notices),
        local_slots=local_slots,
        hidden=spec.ends_only,
        owner=owner,
        idempotency_key=idempotency_key,
        gpus=spec.gpus,
        data_sets=codec.encode(() if local_slots else spec.data),
        one_node=spec.measures_cost,
    )
    if not insert_new(session, row):
        return session.exec(select(BisectionRow).where(BisectionRow.idempotency_key == idempotency_key)).one()
    row = advance.lock(session, row.id)
    advance.advance_locked(session, row)
    return row


def with_key(session: Session, idempotency_key: str) -> BisectionRow | None:
    return session.exec(select(BisectionRow).where(BisectionRow.idempotency_key == idempotency_key)).first()


def is_active(session: Session, bisection_id: str) -> bool:
    return session.exec(select(BisectionRow.state).where(BisectionRow.id == bisection_id)).first() in ACTIVE


def unfinished(session: Session, question: Question) -> BisectionRow | None:
    """The latest local bisection of this very question, if it was interrupted."""
    same = BisectionRow.question == question_digest(question), col(BisectionRow.local_slots).is_not(None)
    row = session.exec(select(BisectionRow).where(*same).order_by(col(BisectionRow.created).desc())).first()
    return row if row and row.state != BisectionState.DONE else None


def resume(session: Session, bisection_id: str, slots: int) -> None:
    """The caller has made sure that no other terminal is running it."""
    row = advance.lock(session, bisection_id)
    orphans = col(TrialRow.bisection_id) == row.id, col(TrialRow.state) == TrialState.RUNNING
    session.exec(update(TrialRow).where(*orphans).values(state=TrialState.QUEUED, node=None))
    row.state, row.finished, row.local_slots = BisectionState.RUNNING, None, slots
    advance.advance_locked(session, row)


def get(session: Session, bisection_id: str) -> BisectionRow:
    """By its id, or the start of it."""
    return by_start_of_id(session, BisectionRow, bisection_id, "bisection", "bisector list")


@dataclass(frozen=True)
class Filters:
    state: str | None = None
    outcome: str | None = None
    package: str | None = None
    search: str | None = None


def _in_any_case(word: str, spelled: Callable[[str], str] = str) -> str:
    """SQLite's LIKE, and Postgres's under the C locale, know the cases of ASCII letters only."""
    forms = (sorted({letter, letter.lower(), letter.upper()}) for letter in word)
    return "".join(f"(?:{'|'.join(re.escape(spelled(form)) for form in each)})" for each in forms)


def _in_a_sentence(word: str) -> str:
    """Of a stored record, and not in the names of its fields."""
    return r'"(?:message|subject)":"(?:[^"\\]|\\.)*?' + _in_any_case(word, lambda letter: codec.encode(letter)[1:-1])


def _matching(filters: Filters) -> SelectOfScalar[BisectionRow]:
    query = select(BisectionRow).where(~col(BisectionRow.hidden))
    for name in ("state", "outcome", "package"):
        if value := getattr(filters, name):
            query = query.where(getattr(BisectionRow, name) == value)
    words = (filters.search or "").split()
    words = words if len(words) <= _MOST_WORDS else [" ".join(words)]
    said = BisectionRow.verdict, BisectionRow.explanation
    # Format 0003 left some of a lock's secrets in its verdict. Reports mask them, and a search must not spell them out.
    is_of_releases = ~col(BisectionRow.spec).contains(f'"bad":"{BAD_LOCK}"')
    has_no_secrets = or_(is_of_releases, col(BisectionRow.verdict).contains('"texts":[{'))
    # The spec holds the ends, and the verdict the release that was found.
    named = BisectionRow.id, BisectionRow.name, BisectionRow.package
    for word in words:
        matches = [col(column).regexp_match(_in_any_case(word)) for column in named]
        for column, key in ((BisectionRow.spec, "good"), (BisectionRow.spec, "bad"), (BisectionRow.verdict, "first")):
            matches.append(col(column).contains(f'"{key}":"{word}', autoescape=True))
        matches += [and_(has_no_secrets, col(column).regexp_match(_in_a_sentence(word))) for column in said]
        query = query.where(or_(*matches))
    return query


def _cursor(row: BisectionRow) -> str:
    return f"{row.created!r}_{row.id}"


def _place(cursor: str) -> tuple[float, str]:
    stamp, _, last = cursor.partition("_")
    try:
        return float(stamp), last
    except ValueError:
        raise InputError("`after` must be the `next` of an earlier page.", "after") from None


def page(
    session: Session, filters: Filters, limit: int, after: str | None = None
) -> tuple[list[BisectionRow], str | None]:
    """Newest first, and the cursor of the next page."""
    query = _matching(filters)
    if after:
        created, last = _place(after)
        earlier = or_(BisectionRow.created < created, BisectionRow.id < last)
        query = query.where(BisectionRow.created <= created, earlier)
    order = col(BisectionRow.created).desc(), col(BisectionRow.id).desc()
    rows = list(session.exec(query.order_by(*order).limit(limit + 1)))
    return rows[:limit], _cursor(rows[limit - 1]) if len(rows) > limit else None


def previous_page(session: Session, filters: Filters, limit: int, after: str) -> str:
    """The cursor of the page before the one at `after`. That of the first page is empty."""
    created, last = _place(after)
    later = BisectionRow.created >= created, or_(BisectionRow.created > created, BisectionRow.id >= last)
    query = _matching(filters).where(*later).order_by(col(BisectionRow.created), col(BisectionRow.id))
    row = session.exec(query.offset(limit).limit(1)).first()
    return _cursor(row) if row else ""


def active_count(session: Session, owner: str) -> int:
    mine = col(BisectionRow.state).in_(ACTIVE), BisectionRow.owner == owner
    return session.exec(select(func.count()).select_from(BisectionRow).where(*mine)).one()


def cancel(session: Session, bisection_id: str) -> BisectionRow:
    row = advance.lock(session, bisection_id)
    if row.state in ACTIVE:
        advance.cancel(session, row)
    return row


def remove(session: Session, bisection_id: str) -> None:
    """With its repro and observations, unless something else uses them."""
    row = advance.lock(session, bisection_id)
    observations = session.exec(select(TrialRow.observation_id).where(TrialRow.bisection_id == row.id)).all()
    session.delete(row)
    session.flush()
    shared = select(TrialRow.id).where(TrialRow.observation_id == ObservationRow.id).exists()
    session.exec(delete(ObservationRow).where(col(ObservationRow.id).in_(observations), ~shared))
    repros.forget(session, row.repro_digest)


def lock_owner(session: Session, owner: str) -> None:
    """Serialise one token's submissions, so that its limit holds. SQLite serialises all writers anyway."""
    if session.get_bind().dialect.name == "postgresql":
        session.exec(select(func.pg_advisory_xact_lock(func.hashtext(owner))))

"""Finding a bisection or a watch by what a user typed for its id."""

from typing import TypeVar

from sqlmodel import Session, col, select

from bisector.errors import NotFoundError
from bisector.store.tables import BisectionRow, WatchRow

Row = TypeVar("Row", BisectionRow, WatchRow)
_SHORTEST_START = 3


def by_start_of_id(session: Session, table: type[Row], typed: str, noun: str, listing_command: str) -> Row:
    plain = typed.isascii() and typed.isalnum()
    if plain and (row := session.get(table, typed)):
        return row
    query = select(table).where(col(table.id).startswith(typed)).limit(2)
    rows = session.exec(query).all() if plain and len(typed) >= _SHORTEST_START else []
    if len(rows) != 1:
        problem = f"More than one {noun} starts with" if rows else f"There is no {noun}"
        raise NotFoundError(f"{problem} {typed!r}. `{listing_command}` shows them.")
    return rows[0]

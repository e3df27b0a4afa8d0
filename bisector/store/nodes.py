"""The nodes that run trials."""

from collections import Counter

from sqlmodel import Session, col, delete, select

from bisector import codec
from bisector.store.database import now
from bisector.store.placement import Node
from bisector.store.tables import NodeRow, TrialRow

_FORGOTTEN_AFTER = 86400


def register(session: Session, node: Node, seconds: float) -> None:
    time = now(session)
    session.merge(NodeRow(name=node.name, description=codec.encode(node), alive_until=time + seconds))
    session.exec(delete(NodeRow).where(col(NodeRow.alive_until) < time - _FORGOTTEN_AFTER))


def unregister(session: Session, name: str) -> None:
    session.exec(delete(NodeRow).where(col(NodeRow.name) == name))


def alive(session: Session) -> list[Node]:
    query = select(NodeRow.description).where(NodeRow.alive_until > now(session)).order_by(NodeRow.name)
    return [codec.decode(Node, description) for description in session.exec(query)]


def lost(session: Session) -> list[tuple[Node, float]]:
    """Those that went silent in the last day without signing off, and since when."""
    time = now(session)
    silent = NodeRow.alive_until <= time, NodeRow.alive_until > time - _FORGOTTEN_AFTER
    rows = session.exec(select(NodeRow).where(*silent).order_by(NodeRow.name))
    return [(codec.decode(Node, row.description), row.alive_until) for row in rows]


def load(session: Session) -> Counter[str | None]:
    """Running trials by node."""
    return Counter(session.exec(select(TrialRow.node).where(TrialRow.state == "running")))

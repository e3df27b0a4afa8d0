"""The tables. Times are seconds since the epoch by the database's clock; records are JSON text (see codec)."""

from sqlalchemy import Double, Index, UniqueConstraint
from sqlmodel import AutoString, Field, SQLModel

from bisector.store.states import BisectionState, TrialState

SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_name)s",
    "uq": "uq_%(table_name)s_%(column_0_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


class ReproRow(SQLModel, table=True):
    __tablename__ = "repro"

    digest: str = Field(primary_key=True)
    # A zip, or the start of one that goes on in parts.
    archive: bytes


class ReproPartRow(SQLModel, table=True):
    __tablename__ = "repro_part"

    digest: str = Field(foreign_key="repro.digest", primary_key=True, ondelete="CASCADE")
    number: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    content: bytes


class BisectionRow(SQLModel, table=True):
    __tablename__ = "bisection"
    __table_args__ = (
        Index("ix_bisection_created", "created", "id"),
        Index("ix_bisection_state", "state", "created"),
        Index("ix_bisection_package", "package", "created"),
        Index("ix_bisection_outcome", "outcome", "created"),
        UniqueConstraint("idempotency_key"),
    )

    id: str = Field(primary_key=True)
    created: float = Field(sa_type=Double)
    finished: float | None = Field(default=None, sa_type=Double)
    state: BisectionState = Field(default=BisectionState.QUEUED, sa_type=AutoString)
    outcome: str | None = None
    # Raised by every change; raising it is also what serialises changes to one bisection.
    revision: int = 0
    name: str
    package: str
    repro_digest: str = Field(foreign_key="repro.digest", index=True)
    command: str
    question: str = Field(index=True)
    spec: str
    releases: str
    notices: str = "[]"
    # Set when a terminal runs the trials itself; a service leaves those alone.
    local_slots: int | None = None
    # A watch's check, which lists leave out.
    hidden: bool = False
    owner: str | None = None
    idempotency_key: str | None = None
    gpus: int = 0
    data_sets: str = "[]"
    one_node: bool = False
    hardware: str | None = None
    setup: str | None = None
    reuse_key: str | None = None
    # The search's Progress.
    survey: str = "{}"
    verdict: str | None = None
    explanation: str | None = None
    runs: int = 0
    reused: int = 0
    environments: int = 0
    run_seconds: float = Field(default=0.0, sa_type=Double)


class ObservationRow(SQLModel, table=True):
    """An observation or a lookup's answer. Bisections that reuse it share the row."""

    __tablename__ = "observation"

    id: int | None = Field(default=None, primary_key=True)
    created: float = Field(sa_type=Double, index=True)
    reuse_key: str | None = Field(default=None, index=True)
    kind: str
    summary: str
    curves: bytes = b""
    preview: bytes = b""
    log: bytes | None = None


class FigureRow(SQLModel, table=True):
    __tablename__ = "figure"

    id: int | None = Field(default=None, primary_key=True)
    observation_id: int = Field(foreign_key="observation.id", index=True, ondelete="CASCADE")
    name: str
    media_type: str
    content: bytes


class TraceRow(SQLModel, table=True):
    """What a traced run recorded. Only the lookups of a diagnosis read it."""

    __tablename__ = "trace"

    id: int | None = Field(default=None, primary_key=True)
    observation_id: int = Field(foreign_key="observation.id", index=True, ondelete="CASCADE")
    digest: str = Field(index=True)
    content: bytes


class TrialRow(SQLModel, table=True):
    __tablename__ = "trial"
    # A worker may still hold the id of a deleted row, so SQLite must not hand it out again.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int | None = Field(default=None, primary_key=True)
    bisection_id: str = Field(foreign_key="bisection.id", index=True, ondelete="CASCADE")
    state: TrialState = Field(default=TrialState.QUEUED, sa_type=AutoString, index=True)
    kind: str
    release: str = ""
    request: str
    upcoming: str = "[]"
    # Raised by each claim. Heartbeats and the result must carry it.
    attempt: int = 0
    lost_leases: int = 0
    outages: int = 0
    node: str | None = None
    preferred_node: str | None = None
    activity: str = ""
    created: float = Field(sa_type=Double)
    not_before: float = Field(default=0.0, sa_type=Double)
    lease_until: float = Field(default=0.0, sa_type=Double)
    started: float | None = Field(default=None, sa_type=Double)
    finished: float | None = Field(default=None, sa_type=Double)
    observation_id: int | None = Field(default=None, foreign_key="observation.id", index=True)
    reused: bool = False


class NodeRow(SQLModel, table=True):
    __tablename__ = "node"

    name: str = Field(primary_key=True)
    description: str
    alive_until: float = Field(sa_type=Double)


class TokenRow(SQLModel, table=True):
    __tablename__ = "token"

    id: str = Field(primary_key=True)
    name: str
    digest: str = Field(unique=True)
    scopes: str
    created: float = Field(sa_type=Double)


class LoginRow(SQLModel, table=True):
    __tablename__ = "login"

    digest: str = Field(primary_key=True)
    caller: str
    proof: str
    expires: float = Field(sa_type=Double)


class WatchRow(SQLModel, table=True):
    __tablename__ = "watch"

    id: str = Field(primary_key=True)
    created: float = Field(sa_type=Double)
    name: str
    package: str = Field(index=True)
    repro_digest: str = Field(foreign_key="repro.digest", index=True)
    spec: str
    repository: str | None = None
    destinations: str = "[]"
    # Releases that are not to be checked: those from before the watch began.
    settled: str = "[]"
    paused: bool = False
    owner: str | None = None
    # When the next reading of the index is counted from, and when the last one worked.
    polled: float = Field(default=0.0, sa_type=Double)
    looked: float = Field(default=0.0, sa_type=Double)
    trouble: str = ""


class CheckRow(SQLModel, table=True):
    """A watch on one release. The key is what makes several events of a release cause one check."""

    __tablename__ = "watch_check"

    watch_id: str = Field(foreign_key="watch.id", primary_key=True, ondelete="CASCADE")
    release: str = Field(primary_key=True)
    status: str = Field(default="waiting", index=True)
    not_before: float = Field(default=0.0, sa_type=Double)
    against: str | None = None
    bisection_id: str | None = Field(default=None, foreign_key="bisection.id", ondelete="SET NULL")
    message: str = ""
    metrics: str = "{}"
    uploaded: float = Field(default=0.0, sa_type=Double)
    # The bisection that answers each thing that the policy has asked.
    steps: str = "{}"
    retried: bool = False
    symptom: str | None = None
    first: str | None = None


class DeliveryRow(SQLModel, table=True):
    __tablename__ = "delivery"

    id: str = Field(primary_key=True)
    received: float = Field(sa_type=Double, index=True)
    event: str
    repository: str = ""
    tag: str = ""
    status: str = Field(index=True)
    detail: str = ""
    not_before: float = Field(default=0.0, sa_type=Double)


class OutboxRow(SQLModel, table=True):
    """A notification. It holds a destination's name only: addresses and secrets stay in the server's settings."""

    __tablename__ = "outbox"

    id: str = Field(primary_key=True)
    created: float = Field(sa_type=Double)
    destination: str
    notification: str
    status: str = Field(default="waiting", index=True)
    attempts: int = 0
    not_before: float = Field(default=0.0, sa_type=Double)
    detail: str = ""

"""Opening the database, migrating it, and its transactions."""

import contextlib
import fcntl
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, event, exc, inspect, literal, make_url, text
from sqlmodel import Session, SQLModel, create_engine

from bisector.errors import InputError, MachineError
from bisector.settings import Settings, make_private
from bisector.store import tables  # noqa: F401 - it fills SQLModel.metadata

if TYPE_CHECKING:
    from alembic.config import Config

_CLOCKS = {
    "sqlite": text("SELECT (julianday('now') - 2440587.5) * 86400.0"),
    "postgresql": text("SELECT extract(epoch FROM clock_timestamp())::float8"),
}
_MIGRATION_LOCK = 0xB15EC7


def now(session: Session) -> float:
    """The one clock that every node agrees on."""
    return float(session.connection().execute(_CLOCKS[session.get_bind().dialect.name]).scalar_one())


def announce(session: Session, trial_id: int, queue: str) -> None:
    """Have the driver told of a queued trial, once the transaction has committed."""
    session.info.setdefault("queued", []).append((trial_id, queue))


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    return config


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.folder() / "bisector.db"))
    with contextlib.suppress(exc.ArgumentError, ValueError):
        url = make_url(settings.database_url)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database:
            return url
    raise InputError("BISECTOR_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///path.")


def _close_to_others(path: Path) -> None:
    """It holds repros and the values of --env. SQLite gives a new log the mode of its database."""
    try:
        path.touch(0o600)
    except OSError as error:
        raise MachineError(f"The database at {path} cannot be written: {error.strerror}.") from None
    for suffix in ("", "-wal", "-shm"):
        make_private(Path(f"{path}{suffix}"))


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in ("foreign_keys=ON", "synchronous=NORMAL"):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.on_queued: Callable[[int, str], None] = lambda trial_id, queue: None
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.engine = create_engine(
            url,
            connect_args={"timeout": 60} if self.is_sqlite else {"connect_timeout": 10},
            pool_pre_ping=not self.is_sqlite,
            max_overflow=60 if self.is_sqlite else 15,
            hide_parameters=True,
        )
        if self.is_sqlite:
            _close_to_others(Path(str(url.database)))
            event.listen(self.engine, "connect", _configure_sqlite)
        with _outages():
            self._migrate()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Session]:
        with _outages(), Session(self.engine, expire_on_commit=False) as session:
            yield session
            session.commit()
        for trial_id, queue in session.info.get("queued", ()):
            self.on_queued(trial_id, queue)

    def _migrate(self) -> None:
        known = sorted(file.name[:4] for file in (files("migrations") / "versions").iterdir() if file.name[0].isdigit())
        with self.engine.connect() as connection:
            versioned = inspect(connection).has_table("alembic_version")
            stored = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
        # Alembic is slow to import, and nearly always has nothing to do.
        if stored == known[-1]:
            return
        if stored is not None and stored not in known:
            raise MachineError(f"The database was written by a newer Bisector (format {stored}). Upgrade this one.")
        with (self.settings.folder("locks") / "migration").open("a") as lock, self.engine.begin() as connection:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                # The driver would otherwise commit each statement, and a kill would leave half a schema.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            if inspect(connection).get_table_names():
                from alembic import command

                command.upgrade(alembic_config(connection), "head")
            else:
                _create(connection, known[-1])


def _create(connection: Connection, version: str) -> None:
    """What the migrations would make of an empty database, in a tenth of their time."""
    SQLModel.metadata.create_all(connection)
    key = "CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)"
    connection.exec_driver_sql(f"CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL, {key})")
    connection.execute(text("INSERT INTO alembic_version VALUES (:version)"), {"version": version})


@contextlib.contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except (exc.IntegrityError, exc.ProgrammingError, exc.DataError):
        raise
    except (exc.DBAPIError, exc.TimeoutError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        remedy = ". Check that its disk has room" if re.search(r"disk is full|disk I/O|No space left", cause) else ""
        raise MachineError(f"The database failed: {cause}{remedy}") from error


def insert_new(session: Session, row: SQLModel) -> bool:
    """False if a row with the same key is there, even one that a concurrent transaction has just added."""
    dialect = import_module(f"sqlalchemy.dialects.{session.get_bind().dialect.name}")
    values = {name: value for name, value in row.model_dump().items() if value is not None}
    statement = dialect.insert(type(row)).values(values).on_conflict_do_nothing()
    return session.connection().execute(statement.returning(literal(1))).first() is not None

"""Connections to Postgres."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, IntEnum, unique
from functools import lru_cache
from typing import Any

from psycopg2.errors import IdleInTransactionSessionTimeout, ProgramLimitExceeded, ReadOnlySqlTransaction
from sqlalchemy import Connection, Engine, NullPool, create_engine, event, make_url, text
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.orm import Session

from slapline.settings import settings

# libpq's options, unless the URL has its own. Without them a process that loses the network would wait for hours.
_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "5", "keepalives_interval": "5"}
# Set in each transaction, because PgBouncer refuses startup options and does not keep a session's settings.
# A frozen process must not keep its row locks, and JIT compilation costs more than any of our queries.
# Under a LIMIT, Postgres takes a merge join for cheap, and then walks the other table's index from its very start.
_TRANSACTION_SETTINGS = (
    "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL timezone = 'UTC'; SET LOCAL jit = off; "
    "SET LOCAL enable_mergejoin = off"
)
_POOL_SIZE = 5
_POOL_OVERFLOW = 10


@unique
class Lock(IntEnum):
    """The numbers of our advisory locks. Each release must keep them, since two may run side by side."""

    MIGRATION = 0x51A9
    COLLECTION = 0x51AA
    PROMOTION = 0x51AB
    SIGN_IN = 0x51B7


class Pool(Enum):
    """Web requests have a pool apart. With one pool, requests that each need a second connection could deadlock."""

    GENERAL = "general"
    REQUESTS = "requests"


def engine(pool: Pool = Pool.GENERAL) -> Engine:
    return _pooled_engine(settings().database_url.get_secret_value(), pool, os.getpid())


def disconnect() -> None:
    """Close this process's idle connections."""
    for pool in Pool:
        engine(pool).dispose()


@lru_cache(maxsize=len(Pool))
def _pooled_engine(url: str, pool: Pool, pid: int) -> Engine:
    return _create_engine(url, pool_pre_ping=True, pool_size=_POOL_SIZE, max_overflow=_POOL_OVERFLOW)


def _create_engine(url: str, **pooling: Any) -> Engine:
    given = make_url(url)
    complete = given.set(drivername="postgresql+psycopg2", query={**_TIMEOUTS, **given.query})
    # Hidden parameters keep names and subjects out of tracebacks, and so out of logs.
    created = create_engine(complete, hide_parameters=True, **pooling)
    event.listen(created, "begin", _apply_settings)
    return created


def _apply_settings(connection: Connection) -> None:
    connection.exec_driver_sql(_TRANSACTION_SETTINGS)


def open_session(pool: Pool = Pool.GENERAL) -> Session:
    """A session whose rows stay readable after a commit. Postgres ends a transaction that idles for 30 s."""
    return Session(engine(pool), expire_on_commit=False)


@contextmanager
def transaction(*, may_idle: bool = False) -> Iterator[Session]:
    """Commit at the end, or roll back on an exception. One that `may_idle` should lock no rows."""
    with open_session() as session, session.begin():
        if may_idle:
            allow_idling(session)
        yield session


@contextmanager
def owner_transaction() -> Iterator[Session]:
    """A transaction as the role that owns the tables, for migrations and restores. It may idle."""
    url = settings().database_owner_url or settings().database_url
    owner = _create_engine(url.get_secret_value(), poolclass=NullPool)
    with Session(owner, expire_on_commit=False) as session, session.begin():
        allow_idling(session)
        yield session


def is_outage(error: DBAPIError) -> bool:
    """Whether the fault lies with the server or the connection, so that the same work may succeed later."""
    # The driver counts a value that is too large for an index among the operational errors, but no retry helps there.
    if isinstance(error.orig, ProgramLimitExceeded):
        return False
    # In a failover, clients can reach the standby before it is promoted.
    if isinstance(error.orig, ReadOnlySqlTransaction | IdleInTransactionSessionTimeout):
        return True
    return error.connection_invalidated or isinstance(error, OperationalError | InterfaceError)


def allow_idling(session: Session) -> None:
    session.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))

"""The schema as a whole."""

from collections.abc import Iterator

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, func, select
from sqlalchemy.orm import Session

from slapline.store.database import transaction
from slapline.store.tables.base import Base

_MIGRATION_LOCK = 0x51A9


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "slapline_migrations:")
    return config


def migrate() -> None:
    """Bring the database up to this release. Several processes may try at once."""
    with transaction(patient=True) as session:
        session.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        command.upgrade(alembic_config(session.connection()), "head")


def named_keys(session: Session) -> Iterator[str]:
    """The key of every object that a row names."""
    for table in Base.metadata.tables.values():
        for column in table.columns:
            if column.info.get("object_key"):
                yield from session.scalars(select(column).where(column.is_not(None)).execution_options(yield_per=5000))

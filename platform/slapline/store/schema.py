"""The schema as a whole."""

from alembic import command
from alembic.config import Config
from sqlalchemy import CompoundSelect, Connection, func, select, union_all

from slapline.store import bundled_model, encrypted, privileges, revisions
from slapline.store.database import Lock, owner_transaction
from slapline.store.tables.base import Base


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "slapline_migrations:")
    return config


def migrate() -> None:
    """Bring the database up to this release. Several processes may try at once."""
    with owner_transaction() as session:
        revisions.require_supported_server(session.connection())
        session.execute(select(func.pg_advisory_xact_lock(Lock.MIGRATION.value)))
        if revisions.stored(session.connection()) != revisions.KNOWN[-1]:
            command.upgrade(alembic_config(session.connection()), "head")
        bundled_model.register(session)
        encrypted.encrypt_all(session.connection())
        privileges.grant_to_application(session.connection())


def named_keys() -> CompoundSelect[str]:
    """A query for the key of every object that a row names."""
    columns = [each for table in Base.metadata.tables.values() for each in table.columns if each.info.get("object_key")]
    return union_all(*(select(column.label("key")).where(column.is_not(None)) for column in columns))

"""Every table as compressed CSV, and back. Unlike pg_dump's, these files suit any version of Postgres."""

import gzip
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg2.errors
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, inspect, select, text
from sqlalchemy.exc import OperationalError

from slapline.results import InputError
from slapline.store.schema import alembic_config

# These describe running processes and their writes in flight, which a restored instance does not have.
LEFT_OUT = {"alembic_version", "loose_objects", "upkeep", "workers"}

_FOREIGN_KEYS = text(
    "SELECT conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint "
    "WHERE contype = 'f' AND connamespace = current_schema()::regnamespace"
)
_SEQUENCES = text(
    "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema() AND last_value IS NOT NULL"
)


@dataclass(frozen=True, slots=True)
class Dump:
    revision: str
    columns: dict[str, list[str]]
    sequences: dict[str, int]


def damaged(path: Path) -> InputError:
    return InputError("damaged_backup", f"{path} is damaged. No row was restored.")


def write(connection: Connection, folder: Path) -> Dump:
    """The tables agree with each other if the connection's transaction is REPEATABLE READ."""
    columns = {
        table: [each["name"] for each in found]
        for (_, table), found in sorted(inspect(connection).get_multi_columns().items())
        if table not in LEFT_OUT
    }
    folder.mkdir()
    for table, names in columns.items():
        with gzip.open(folder / f"{table}.csv.gz", "wb", compresslevel=3) as file:
            connection.connection.cursor().copy_expert(_copy(connection, table, names, "TO STDOUT"), file)
    revision = connection.execute(text("SELECT version_num FROM alembic_version")).scalar_one()
    return Dump(revision, columns, dict(connection.execute(_SEQUENCES).all()))


def readable(connection: Connection, dump: Dump) -> bool:
    """False for the dump of a later release."""
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    return any(script.revision == dump.revision for script in scripts.walk_revisions())


def lock_all(connection: Connection) -> None:
    """Takes all tables or none, because to wait for one while holding another deadlocks with running workers."""
    tables = ", ".join(map(connection.dialect.identifier_preparer.quote, inspect(connection).get_table_names()))
    while True:
        try:
            with connection.begin_nested():
                connection.exec_driver_sql(f"LOCK {tables} NOWAIT")
            return
        except OperationalError as error:
            if not isinstance(error.orig, psycopg2.errors.LockNotAvailable):
                raise
            time.sleep(0.05)


def load(connection: Connection, folder: Path, dump: Dump) -> None:
    """Replaces the database: builds the schema of the dump's release, fills it, and migrates it to this one."""
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote
    schema = quote(connection.execute(select(func.current_schema())).scalar_one())
    run(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
    command.upgrade(alembic_config(connection), dump.revision)

    # As in pg_restore, foreign keys come last, so the order of the tables does not matter.
    foreign_keys = connection.execute(_FOREIGN_KEYS).all()
    for table, name, _ in foreign_keys:
        run(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    for table, names in dump.columns.items():
        # The dump holds the totals that the triggers would add up a second time.
        run(f"ALTER TABLE {quote(table)} DISABLE TRIGGER USER")
        path = folder / f"{table}.csv.gz"
        with gzip.open(path) as file:
            try:
                connection.connection.cursor().copy_expert(_copy(connection, table, names, "FROM STDIN"), file)
            except (psycopg2.DataError, psycopg2.errors.QueryCanceled) as error:  # a failed read cancels the query
                raise damaged(path) from error
        run(f"ALTER TABLE {quote(table)} ENABLE TRIGGER USER")
    for table, name, definition in foreign_keys:
        run(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")
    for name, value in dump.sequences.items():
        connection.execute(select(func.setval(name, value)))

    command.upgrade(alembic_config(connection), "head")
    run("ANALYZE")


def _copy(connection: Connection, table: str, columns: list[str], direction: str) -> str:
    quote = connection.dialect.identifier_preparer.quote
    return f"COPY {quote(table)} ({', '.join(map(quote, columns))}) {direction} (FORMAT csv, HEADER)"

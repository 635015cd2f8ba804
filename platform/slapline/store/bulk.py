"""Inserts and updates of many rows in one statement.

The driver would send one statement for each row of an update, and each would run the triggers that keep the counters.
Here the rows travel as one JSON value. All rows of a call have the same keys, which are the names of columns.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import text
from sqlalchemy.orm import Session

from slapline.store.tables.base import Base

Rows = Sequence[Mapping[str, Any]]


def insert(session: Session, model: type[Base], rows: Rows) -> None:
    if not rows:
        return
    table = model.__tablename__
    columns = ", ".join(f'"{name}"' for name in rows[0])
    statement = f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_recordset(table)}"
    session.execute(text(statement), {"rows": json.dumps(rows)})


def update(session: Session, model: type[Base], rows: Rows, also: str | None = None) -> None:
    """Write each row's values to the stored row with its `id`. `also` is SQL for further assignments."""
    if not rows:
        return
    table = model.__tablename__
    assignments = [f'"{name}" = new."{name}"' for name in rows[0] if name != "id"]
    if also:
        assignments.append(also)
    # The list of ids leads Postgres to the index, since it cannot tell how many rows the JSON holds.
    statement = (
        f"UPDATE {table} SET {', '.join(assignments)} FROM {_recordset(table)} "
        f"WHERE {table}.id = new.id AND {table}.id = ANY(:ids)"
    )
    session.execute(text(statement), {"rows": json.dumps(rows), "ids": [row["id"] for row in rows]})


def _recordset(table: str) -> str:
    return f"jsonb_populate_recordset(NULL::{table}, CAST(:rows AS jsonb)) AS new"

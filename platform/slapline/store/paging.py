"""Paging by id: a page starts after the last row of the one before, so a deep one costs no more than the first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session

from slapline.store.tables.batches import File
from slapline.store.tables.slaps import StoredSlap

Row = TypeVar("Row")
Item = TypeVar("Item")


def newest_first(session: Session, rows: Select[Row], after: int | None, limit: int | None) -> Sequence[Row]:
    """A page of the rows in falling order of id, starting below the id `after`."""
    number = rows.selected_columns.id
    if after is not None:
        rows = rows.where(number < after)
    return session.scalars(rows.order_by(number.desc()).limit(limit)).all()


def rows_after(
    session: Session, table: type[File] | type[StoredSlap], batch_id: int, after: int | None
) -> ColumnElement[bool]:
    """The batch's rows that follow the id `after`.

    Postgres takes a large batch to be spread evenly over the table, and would walk through all other batches in the
    order of ids. So it is told where the batch starts and ends.
    """
    return rows_in(table, batch_id, span(session, table, batch_id, after))


def rows_in(table: type[File] | type[StoredSlap], batch_id: int, ids: range) -> ColumnElement[bool]:
    """The batch's rows that have one of these ids."""
    # Not `>=`, since the start may be one more than a bigint holds.
    return (table.batch_id == batch_id) & (table.id > ids.start - 1) & (table.id < ids.stop)


def span(session: Session, table: type[File] | type[StoredSlap], batch_id: int, after: int | None = None) -> range:
    """The range of ids from the batch's first row to its last."""
    # With inequalities, Postgres reads each end from the index on batch and id.
    ids = select(table.id).limit(1)
    first = ids.where(table.batch_id >= batch_id).order_by(table.batch_id, table.id)
    last = ids.where(table.batch_id <= batch_id).order_by(table.batch_id.desc(), table.id.desc())
    start, end = session.execute(select(first.scalar_subquery(), last.scalar_subquery())).one()
    return range(max(start or 0, (after or 0) + 1), (end or 0) + 1)


def pages(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """The items in lists of `size`, of which the last may be shorter."""
    rest = iter(items)
    while page := list(islice(rest, size)):
        yield page

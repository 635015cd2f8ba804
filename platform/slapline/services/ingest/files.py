"""The account of every file in a batch."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.store.paging import rows_after
from slapline.store.tables.batches import Batch, File, FileOutcome


def page(
    session: Session,
    batch: Batch,
    after: int | None = None,
    limit: int = 100,
    *,
    outcome: FileOutcome | None = None,
    duplicates: bool = False,
) -> Sequence[File]:
    """In order of arrival, from the file that follows `after`."""
    found = select(File).where(rows_after(session, File, batch.id, after)).order_by(File.id).limit(limit)
    if outcome:
        found = found.where(File.outcome == outcome)
    if duplicates:
        found = found.where(File.duplicate_of_id.is_not(None))
    return session.scalars(found).all()

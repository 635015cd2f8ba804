"""Finding several slaps at once."""

from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.services.errors import NotFoundError
from slapline.store.tables.slaps import StoredSlap


def several(session: Session, agency_id: int, ids: Collection[int]) -> Sequence[StoredSlap]:
    rows = session.scalars(select(StoredSlap).where(StoredSlap.id.in_(ids), StoredSlap.agency_id == agency_id)).all()
    if missing := set(ids) - {row.id for row in rows}:
        raise NotFoundError(f"There is no slap {min(missing)}.")
    return rows

"""Removing slaps, also from the files that they share with others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from slapline.formats.images import encode_image
from slapline.results import InputError
from slapline.services.ingest import batches, manifests
from slapline.services.results import slaps
from slapline.services.work.leases import Lease
from slapline.store import keys
from slapline.store.database import transaction
from slapline.store.staging import Staging, discard
from slapline.store.tables.batches import File
from slapline.store.tables.slaps import StoredSlap

_NO_RESOLUTION = 72


@contextmanager
def removing(lease: Lease, batch_id: int, slap_ids: Sequence[int]) -> Iterator[Session]:
    """A fenced transaction at whose end these slaps of one batch are gone, with their crops and originals.

    A transaction goes whole, since its rolled prints show the same fingers. Its other slaps get images of their own.
    """
    doomed = StoredSlap.id.in_(slap_ids) & (StoredSlap.batch_id == batch_id)
    with transaction() as session:
        file_ids = session.scalars(select(StoredSlap.file_id).where(doomed).distinct()).all()
        sharing = select(StoredSlap).where(StoredSlap.file_id.in_(file_ids), ~doomed).order_by(StoredSlap.file_id)
        survivors = [row for row in session.scalars(sharing) if row.file.key]
    with lease.staging() as staged:
        images = dict(_separate(staged, survivors))
        with lease.transaction() as session:
            batches.lock(session, batch_id)
            staged.keep(session)
            yield session
            for slap_id, key in images.items():
                # Another deletion may have come first.
                moved = update(StoredSlap).where(StoredSlap.id == slap_id, StoredSlap.image_key.is_(None))
                if not session.scalar(moved.values(image_key=key).returning(StoredSlap.id)):
                    discard(session, [key])
            removed = delete(StoredSlap).where(doomed).returning(StoredSlap.crops_key, StoredSlap.image_key)
            discard(session, [key for both in session.execute(removed) for key in both])
            touched = File.id.in_(file_ids)
            discard(session, session.scalars(select(File.key).where(touched)))
            emptied = delete(File).where(touched, ~exists().where(StoredSlap.file_id == File.id))
            manifests.forget(session, batch_id, session.scalars(emptied.returning(File.name)).all())
            session.execute(update(File).where(touched).values(key=None))


def _separate(staged: Staging, rows: Sequence[StoredSlap]) -> Iterator[tuple[int, str]]:
    """Store each slap's pixels without loss, and give its id and their key."""
    for _, of_one_file in groupby(rows, key=lambda row: row.file_id):
        data = b""
        for row in of_one_file:
            data = data or slaps.original(row)
            try:
                slap = slaps.decode(row, data, None)
            except InputError:  # A damaged record has no image to keep.
                continue
            key = keys.image(row)
            staged.put({key: encode_image(slap.pixels, slap.ppi or _NO_RESOLUTION)})
            yield row.id, key

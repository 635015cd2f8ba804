"""Removing slaps, also from the files that they share with others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy import Update, delete, exists, select, update
from sqlalchemy.orm import Session

from slapline.formats.images import encode_image
from slapline.formats.transactions import blank_images, is_transaction
from slapline.results import InputError
from slapline.services import batches, manifests, slaps
from slapline.services.leases import Lease, Postponed
from slapline.store import keys, objects
from slapline.store.database import transaction
from slapline.store.staging import Staging, discard
from slapline.store.tables.batches import File
from slapline.store.tables.slaps import StoredSlap

_NO_RESOLUTION = 72


@contextmanager
def removing(lease: Lease, batch_id: int, slap_ids: Sequence[int]) -> Iterator[Session]:
    """A fenced transaction at whose end these slaps of one batch are gone, with their crops and images.

    A file goes with its last slap. A transaction that keeps others is rewritten without the removed images, and
    the remaining pages of a TIFF file become images of their own.
    """
    doomed = StoredSlap.id.in_(slap_ids) & (StoredSlap.batch_id == batch_id)
    by_file: dict[File, list[StoredSlap]] = defaultdict(list)
    with transaction() as session:
        touched = select(StoredSlap.file_id).where(doomed)
        for row in session.scalars(select(StoredSlap).where(StoredSlap.file_id.in_(touched))):
            by_file[row.file].append(row)
    gone = set(slap_ids)
    old_keys = {file.id: file.key for file in by_file}

    with lease.staging() as staged:
        shared = {file: rows for file, rows in by_file.items() if file.key and any(row.id not in gone for row in rows)}
        changes = [change for file, rows in shared.items() for change in _part(staged, file, rows, gone)]
        with lease.transaction() as session:
            batches.lock(session, batch_id)
            if dict(session.execute(select(File.id, File.key).where(File.id.in_(old_keys))).all()) != old_keys:
                raise Postponed("Another deletion changed one of its files.", 0)
            staged.keep(session)
            yield session
            for change in changes:
                session.execute(change)
            removed = session.execute(
                delete(StoredSlap).where(doomed).returning(StoredSlap.crops_key, StoredSlap.image_key)
            )
            discard(session, [*old_keys.values(), *(key for both in removed for key in both)])
            emptied = delete(File).where(File.id.in_(old_keys), ~exists().where(StoredSlap.file_id == File.id))
            manifests.forget(session, batch_id, session.scalars(emptied.returning(File.name)).all())


def _part(staged: Staging, file: File, rows: Sequence[StoredSlap], gone: set[int]) -> Iterator[Update]:
    """Store what is left of a shared file, and give the statements that point its rows at that."""
    data = objects.get(str(file.key))
    this_file = update(File).where(File.id == file.id)
    if is_transaction(data):
        data = blank_images(data, [row.record for row in rows if row.id in gone and row.record is not None])
        key = keys.original(file.agency_id, file.batch_id)
        staged.put({key: data})
        yield this_file.values(key=key, size=len(data))
        return
    yield this_file.values(key=None)
    for row in rows:
        if row.id not in gone:
            with suppress(InputError):  # A damaged page has no image to keep.
                slap = slaps.decode(row, data, None)
                key = f"{keys.slap(row.agency_id, row.batch_id, row.id)}image-{keys.tag()}"
                staged.put({key: encode_image(slap.pixels, slap.ppi or _NO_RESOLUTION)})
                yield update(StoredSlap).where(StoredSlap.id == row.id).values(image_key=key)

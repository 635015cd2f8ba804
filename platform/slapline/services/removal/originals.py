"""Removing impressions, also from the files that they share with others.

A transaction is stored anew without their records. Any other file goes whole, and the impressions that stay each get
a PNG of their own.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from slapline.formats.ansi_nist import is_transaction
from slapline.formats.ansi_nist_removal import remove_records
from slapline.formats.images import encode_image
from slapline.results import InputError
from slapline.services.errors import ConflictError
from slapline.services.ingest import batches
from slapline.services.removal import manifest_traces
from slapline.services.results import images
from slapline.services.subjects import due_checks
from slapline.services.work.leases import Lease
from slapline.store import keys, objects
from slapline.store.database import transaction
from slapline.store.staging import Staging, discard
from slapline.store.tables.batches import Batch, BatchState, File
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import StoredImpression

_NO_RESOLUTION = 72


@dataclass(slots=True)
class _Replacement:
    """What takes the place of a stored file that loses some of its impressions."""

    file: File
    key: str | None = None
    size: int = 0
    removed_parts: Sequence[int] = ()
    """These three describe a transaction that is stored anew."""
    own_images: dict[int, tuple[str, float | None]] = field(default_factory=dict)
    """Or else, by impression, the key of its PNG and the resolution that the file declared."""


@contextmanager
def removing(lease: Lease, batch_id: int, impression_ids: Sequence[int]) -> Iterator[Session]:
    """A fenced transaction at whose end these impressions of one batch are gone, with their results and images.

    Raises `ConflictError` if another deletion changed one of their files meanwhile.
    """
    doomed = StoredImpression.id.in_(impression_ids)
    with transaction() as session:
        batch = session.get(Batch, batch_id)
        file_ids = session.scalars(select(StoredImpression.file_id).where(doomed).distinct()).all()
        has_others = exists().where(StoredImpression.file_id == File.id, ~doomed)
        shared = session.scalars(select(File).where(File.id.in_(file_ids), File.key.is_not(None), has_others)).all()
        in_shared = select(StoredImpression).where(StoredImpression.file_id.in_([file.id for file in shared]))
        rows = session.scalars(in_shared).all()
    if batch is None:
        raise _overtaken()
    with lease.staging() as staged:
        replacements = [
            _replace(staged, batch, file, [row for row in rows if row.file_id == file.id], set(impression_ids))
            for file in shared
        ]
        with lease.transaction() as session:
            locked = batches.lock(session, batch_id)
            staged.keep(session)
            yield session
            tenprint_ids = session.scalars(select(StoredImpression.tenprint_id).where(doomed).distinct()).all()
            _delete_rows(session, impression_ids)
            for replacement in replacements:
                _apply(session, replacement)
            _delete_empty_files(session, batch_id, file_ids)
            if locked.state is not BatchState.CANCELLED:
                due_checks.request(session, locked, tenprint_ids)


def _overtaken() -> ConflictError:
    return ConflictError("changed", "Another deletion came first.")


def _replace(
    staged: Staging, batch: Batch, file: File, rows: Sequence[StoredImpression], doomed: set[int]
) -> _Replacement:
    """Store what is to stay of a file, whose impressions are `rows`."""
    if file.key is None or any(row.key != file.key for row in rows):
        raise _overtaken()
    data = objects.get(file.key)
    if is_transaction(data):
        rest, removed = remove_records(data, [row.stored_part for row in rows if row.id in doomed and row.stored_part])
        key = keys.original(batch)
        staged.put({key: rest})
        return _Replacement(file, key, len(rest), removed)

    replacement = _Replacement(file)
    survivors = [row for row in rows if row.id not in doomed]
    for impression_id, impression in images.read(survivors, {file.key: data}).items():
        try:
            image = impression.decode()
        except InputError:  # A damaged record has no image to keep.
            continue
        key = keys.image(batch)
        staged.put({key: encode_image(image.pixels, image.ppi or _NO_RESOLUTION)})
        replacement.own_images[impression_id] = (key, impression.ppi)
    return replacement


def _delete_rows(session: Session, impression_ids: Sequence[int]) -> None:
    impressions = delete(StoredImpression).where(StoredImpression.id.in_(impression_ids))
    removed = session.execute(impressions.returning(StoredImpression.slap_id, StoredImpression.image_key)).all()
    slaps = delete(StoredSlap).where(StoredSlap.id.in_([slap_id for slap_id, _ in removed if slap_id]))
    crops_keys = session.scalars(slaps.returning(StoredSlap.crops_key)).all()
    discard(session, [*crops_keys, *(key for _, key in removed)])


def _apply(session: Session, replacement: _Replacement) -> None:
    file = replacement.file
    unchanged = update(File).where(File.id == file.id, File.key == file.key)
    if not session.scalar(unchanged.values(key=replacement.key, size=replacement.size or file.size).returning(File.id)):
        raise _overtaken()
    discard(session, [file.key])
    its_rows = update(StoredImpression).where(StoredImpression.file_id == file.id)
    for part in reversed(replacement.removed_parts):
        later = its_rows.where(StoredImpression.stored_part > part)
        session.execute(later.values(stored_part=StoredImpression.stored_part - 1))
    for impression_id, (key, ppi) in replacement.own_images.items():
        session.execute(its_rows.where(StoredImpression.id == impression_id).values(image_key=key, declared_ppi=ppi))


def _delete_empty_files(session: Session, batch_id: int, file_ids: Sequence[int]) -> None:
    empty = delete(File).where(File.id.in_(file_ids), ~exists().where(StoredImpression.file_id == File.id))
    removed = session.execute(empty.returning(File.name, File.key)).all()
    discard(session, [key for _, key in removed])
    manifest_traces.forget_files(session, batch_id, [name for name, _ in removed])

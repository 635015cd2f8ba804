"""Carries out a deletion, a page of one batch at a time. Every step finds its work afresh, so any may be cut short."""

from collections.abc import Sequence

from sqlalchemy import delete, exists, func, select, true, update
from sqlalchemy.orm import Session, aliased

from slapline.services.errors import NotFoundError
from slapline.services.ingest import batches, uploads
from slapline.services.learning import datasets
from slapline.services.removal import deletions, originals
from slapline.services.results import exports
from slapline.services.work.leases import Lease
from slapline.store import keys
from slapline.store.database import transaction
from slapline.store.paging import rows_after
from slapline.store.staging import collect, discard
from slapline.store.tables.batches import Batch, File, FileOutcome, ManifestRow, Piece, Upload
from slapline.store.tables.datasets import DatasetItem
from slapline.store.tables.deletions import Deletion, Scope
from slapline.store.tables.exports import Export
from slapline.store.tables.jobs import UNFINISHED, Job, LooseObject
from slapline.store.tables.slaps import StoredSlap

PAGE = 250


def step(lease: Lease, deletion: Deletion) -> bool:
    """Remove some of what the deletion covers, rows before objects. False if nothing more can be removed now."""
    remove_rows = _remove_named if deletion.scope in (Scope.SLAP, Scope.SUBJECT) else _remove_oldest
    try:
        return remove_rows(lease, deletion) or _clear_store(lease.job)
    except NotFoundError:  # Another deletion took the batch meanwhile.
        return True


def _remove_named(lease: Lease, deletion: Deletion) -> bool:
    archive = aliased(File)
    # An archive that is being unpacked still holds the image, and would bring the slap back after a crash.
    packed = exists().where(
        archive.batch_id == StoredSlap.batch_id,
        archive.outcome == FileOutcome.QUEUED,
        func.starts_with(StoredSlap.source, archive.name + "/"),
    )
    # Copies go first, since they are found through the subject's own slaps.
    copied = [StoredSlap.id.in_(deletions.copies(deletion))] if deletion.scope is Scope.SUBJECT else []
    for which in (*copied, deletions.named(deletion)):
        with transaction() as session:
            found = select(StoredSlap.batch_id, StoredSlap.id, packed).where(which)
            rows = session.execute(found.order_by(packed, StoredSlap.batch_id).limit(PAGE)).all()
        if rows:
            batch_id = rows[0][0]
            slap_ids = [slap_id for other, slap_id, is_packed in rows if other == batch_id and not is_packed]
            if slap_ids:
                with originals.removing(lease, batch_id, slap_ids) as session:
                    _remove_traces(session, deletion, batch_id, slap_ids)
            return bool(slap_ids)
    return False


def _remove_oldest(lease: Lease, deletion: Deletion) -> bool:
    """A batch's first files, with their slaps; and the batch, once it has no file."""
    whole = deletion.scope is Scope.BATCH
    with transaction() as session:
        own = select(Batch.id).where(Batch.id == deletion.batch_id)
        batch_id = session.scalar(own) if whole else deletions.expired_batch(session, deletion.agency_id)
        if batch_id is None:
            return False
        due = true() if whole else File.created_at < deletions.expiry(deletion.agency_id)
        first = select(File.id, due).where(rows_after(session, File, batch_id, None)).order_by(File.id).limit(PAGE)
        file_ids = [file_id for file_id, is_due in session.execute(first) if is_due]
        slap_ids = session.scalars(select(StoredSlap.id).where(StoredSlap.file_id.in_(file_ids))).all()
    with originals.removing(lease, batch_id, slap_ids) as session:
        _remove_traces(session, deletion, batch_id, slap_ids)
        # Archives, manifests and the like.
        bare = delete(File).where(File.id.in_(file_ids), ~exists().where(StoredSlap.file_id == File.id))
        for key, upload_id in session.execute(bare.returning(File.key, File.upload_id)).all():
            discard(session, [key])
            if upload_id:
                uploads.drop_pieces(session, upload_id)
    with lease.transaction() as session:
        if batches.lock(session, batch_id).files == 0:
            _remove_empty_batch(session, deletion, batch_id)
    return True


def _remove_traces(session: Session, deletion: Deletion, batch_id: int, slap_ids: Sequence[int]) -> None:
    """What holds something of these slaps, but is not tied to their rows."""
    if not slap_ids:
        return
    receipt = session.get_one(Deletion, deletion.id)
    receipt.slaps += session.scalar(select(func.count()).where(StoredSlap.id.in_(slap_ids))) or 0
    receipt.models = sorted({*receipt.models, *datasets.models_trained_on(session, slap_ids)})
    receipt.exports += exports.remove(session, Export.batch_id == batch_id)
    if deletion.scope is not Scope.BATCH:
        names = select(StoredSlap.source).where(StoredSlap.id.in_(slap_ids))
        sent = select(Upload.id).where(Upload.batch_id == batch_id, Upload.name.in_(names))
        unopened = exists().where(File.upload_id == Upload.id, File.outcome == FileOutcome.QUEUED)
        for upload_id in session.scalars(sent.where(Upload.created_at < deletion.created_at, ~unopened)).all():
            uploads.drop_pieces(session, upload_id)
            session.execute(delete(Upload).where(Upload.id == upload_id))


def _remove_empty_batch(session: Session, deletion: Deletion, batch_id: int) -> None:
    arriving = exists().where(Upload.batch_id == batch_id, Upload.touched_at >= deletions.expiry(deletion.agency_id))
    if deletion.scope is Scope.RETENTION and session.scalar(select(arriving)):
        return
    session.get_one(Deletion, deletion.id).exports += exports.remove(session, Export.batch_id == batch_id)
    discard(session, session.scalars(select(Piece.key).where(Piece.batch_id == batch_id)).all())
    session.execute(delete(Batch).where(Batch.id == batch_id))


def _clear_store(job: Job) -> bool:
    """Delete a page of objects, if a deletion's earlier steps left any. The scheduler would, but seconds later."""
    with transaction() as session:
        left = _in_store(session, job)
    return left and collect() > 0


def _in_store(session: Session, job: Job) -> bool:
    discarded = exists().where(
        LooseObject.condemned,
        LooseObject.due_at <= job.created_at,
        LooseObject.key.startswith(keys.agency(job.agency_id)),
    )
    return session.scalars(select(discarded)).one()


def obstacle(session: Session, deletion: Deletion, job: Job) -> str | None:
    """Why a deletion that has nothing to remove is not done yet."""
    own = select(Batch.id).where(Batch.agency_id == deletion.agency_id)
    if deletion.scope is Scope.SLAP and session.scalar(select(exists().where(deletions.named(deletion)))):
        return f"The slap's archive in batch {deletion.batch_id} is not unpacked to its end yet."
    if deletion.scope is Scope.SUBJECT:
        unopened = select(File.batch_id).where(File.batch_id.in_(own), File.outcome == FileOutcome.QUEUED)
        matching = select(Job.batch_id).where(
            Job.batch_id.in_(own), Job.state.in_(UNFINISHED), Job.payload.contains({"action": "manifest"})
        )
        left = select(StoredSlap.batch_id).where(deletions.named(deletion))
        if batch_id := session.scalar(
            unopened.where(File.created_at < deletion.created_at).union(matching, left).limit(1)
        ):
            return (
                f"Batch {batch_id} has an archive or a manifest that is not read yet, and may hold more of the subject."
            )
    return "Its files are still being removed from the store." if _in_store(session, job) else None


def close(session: Session, deletion_id: int) -> None:
    receipt = session.get_one(Deletion, deletion_id)
    if receipt.scope is Scope.SUBJECT:
        own = select(Batch.id).where(Batch.agency_id == receipt.agency_id)
        session.execute(
            delete(ManifestRow).where(ManifestRow.batch_id.in_(own), ManifestRow.subject == receipt.subject)
        )
        # Another agency's copy of an image may have been frozen with this subject's name.
        borrowed = exists().where(StoredSlap.id == DatasetItem.slap_id, StoredSlap.subject.is_(None))
        session.execute(
            update(DatasetItem).where(DatasetItem.subject == receipt.subject, borrowed).values(subject=None)
        )
    receipt.subject, receipt.job, receipt.finished_at = None, None, func.now()
    counts = {"slaps": receipt.slaps, "exports": receipt.exports, "models": receipt.models}
    deletions.record(session, receipt, receipt.requested_by, did="finish", **counts)

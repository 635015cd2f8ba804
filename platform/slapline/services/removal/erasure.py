"""Carries out a deletion, a page of one batch at a time. Every step finds its work afresh, so any may be cut short."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, exists, func, select, true
from sqlalchemy.orm import Session, aliased

from slapline.services.errors import ConflictError, NotFoundError
from slapline.services.ingest import batches, unpacking, uploads
from slapline.services.learning import datasets
from slapline.services.removal import deletions, manifest_traces, originals, scopes
from slapline.services.results import exports
from slapline.services.subjects import rereading
from slapline.services.work.leases import Lease
from slapline.store import collection, keys
from slapline.store.database import transaction
from slapline.store.paging import rows_after
from slapline.store.staging import discard
from slapline.store.tables.batches import Batch, File, FileOutcome, Piece, Upload
from slapline.store.tables.deletions import Deletion, Scope
from slapline.store.tables.exports import Export
from slapline.store.tables.jobs import Job, LooseObject
from slapline.store.tables.tenprints import StoredImpression, StoredTenprint, Subject

PAGE = 250


def step(lease: Lease, deletion: Deletion) -> bool:
    """Remove some of what the deletion covers, rows before objects. False if nothing more can be removed now."""
    remove_rows = _remove_oldest if deletion.scope in (Scope.BATCH, Scope.RETENTION) else _remove_named
    try:
        return remove_rows(lease, deletion) or _clear_store(lease.job)
    except (ConflictError, NotFoundError):  # Another deletion took the batch or changed a file meanwhile.
        return True


def _remove_named(lease: Lease, deletion: Deletion) -> bool:
    """Remove what a deletion names in a page of one batch's tenprints."""
    affected = Batch.id == deletion.batch_id if deletion.batch_id else Batch.agency_id == deletion.agency_id
    with lease.transaction() as session:
        unpacking.drop_cancelled(session, affected)
    if deletion.scope is Scope.SLAP:
        _find_rolled_prints(deletion)
    for condition in scopes.conditions(deletion):
        with transaction() as session:
            if not session.scalar(select(exists().where(condition))):
                continue
            batch_id, impression_ids = _next_page(session, condition)
        if impression_ids:
            with originals.removing(lease, batch_id, impression_ids) as session:
                _remove_traces(session, deletion, batch_id, impression_ids)
        return bool(impression_ids)
    return False


def _find_rolled_prints(deletion: Deletion) -> None:
    """List the rolled prints of a slap's transaction, or one that an earlier release stored could lose them."""
    with transaction() as session:
        its_tenprint = select(StoredImpression.tenprint_id).where(scopes.named(deletion)).correlate(None)
        records = rereading.find(session, StoredTenprint.id.in_(its_tenprint))
    for record in records:
        rereading.reread(record)


def _next_page(session: Session, condition: ColumnElement[bool]) -> tuple[int, Sequence[int]]:
    """A batch, and those impressions of a page of its tenprints that meet the condition and can go now."""
    archive = aliased(File)
    # An archive that is being unpacked still holds the image, and would bring it back after a crash.
    is_packed = exists().where(
        archive.batch_id == File.batch_id,
        archive.outcome == FileOutcome.QUEUED,
        func.starts_with(File.name, archive.name + "/"),
    )
    ready = select(StoredImpression.id).join(StoredImpression.file).where(condition, ~is_packed)
    owners = ready.with_only_columns(File.batch_id, StoredImpression.tenprint_id).distinct()
    page = session.execute(owners.order_by(File.batch_id).limit(PAGE)).all()
    if not page:
        return 0, []
    batch_id = page[0][0]
    tenprint_ids = [tenprint_id for its_batch, tenprint_id in page if its_batch == batch_id]
    return batch_id, session.scalars(ready.where(StoredImpression.tenprint_id.in_(tenprint_ids))).all()


def _remove_oldest(lease: Lease, deletion: Deletion) -> bool:
    """Remove a batch's first files with their impressions, and the batch once it has no file."""
    whole = deletion.scope is Scope.BATCH
    with transaction() as session:
        own = select(Batch.id).where(Batch.id == deletion.batch_id)
        batch_id = session.scalar(own) if whole else deletions.expired_batch(session, deletion.agency_id)
        if batch_id is None:
            return False
        due = true() if whole else File.created_at < deletions.expiry(deletion.agency_id)
        first = select(File.id, due).where(rows_after(session, File, batch_id, None)).order_by(File.id).limit(PAGE)
        file_ids = [file_id for file_id, is_due in session.execute(first) if is_due]
        in_files = select(StoredImpression.id).where(StoredImpression.file_id.in_(file_ids))
        impression_ids = session.scalars(in_files).all()
    with originals.removing(lease, batch_id, impression_ids) as session:
        _remove_traces(session, deletion, batch_id, impression_ids)
        # Archives, manifests and the like.
        bare = delete(File).where(File.id.in_(file_ids), ~exists().where(StoredImpression.file_id == File.id))
        for key, upload_id in session.execute(bare.returning(File.key, File.upload_id)).all():
            discard(session, [key])
            if upload_id:
                uploads.drop_pieces(session, upload_id)
    with lease.transaction() as session:
        if batches.lock(session, batch_id).files == 0:
            _remove_empty_batch(session, deletion, batch_id)
    return True


def _remove_traces(session: Session, deletion: Deletion, batch_id: int, impression_ids: Sequence[int]) -> None:
    """Remove what holds something of these impressions but is not tied to their rows, and note them on the receipt."""
    found = select(StoredImpression.slap_id, StoredImpression.tenprint_id, File.name).join(StoredImpression.file)
    rows = session.execute(found.where(StoredImpression.id.in_(impression_ids))).all()
    if not rows:
        return
    slap_ids = [slap_id for slap_id, _, _ in rows if slap_id]
    receipt = session.get_one(Deletion, deletion.id)
    receipt.slaps += len(slap_ids)
    receipt.other_impressions += len(rows) - len(slap_ids)
    if deletion.scope is not Scope.SLAP:
        erased = {"slap_ids": slap_ids, "tenprint_ids": sorted({tenprint_id for _, tenprint_id, _ in rows})}
        deletions.record(session, receipt, receipt.requested_by, did="erase", **erased)
    receipt.models = sorted({*receipt.models, *datasets.models_trained_on(session, slap_ids)})
    receipt.exports += exports.remove(session, Export.batch_id == batch_id)
    if deletion.scope is not Scope.BATCH:
        names = {name for _, _, name in rows}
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
    return left and collection.collect() > 0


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
    is_part_of_batch = deletion.scope in (Scope.SLAP, Scope.TENPRINT)
    if is_part_of_batch and session.scalar(select(exists().where(scopes.named(deletion)))):
        return f"Its archive in batch {deletion.batch_id} is not unpacked to its end yet."
    if deletion.scope is Scope.SUBJECT:
        unopened = select(File.batch_id).where(File.batch_id.in_(own), File.outcome == FileOutcome.QUEUED)
        left = select(StoredTenprint.batch_id).where(StoredTenprint.subject_id == deletion.subject_id)
        if batch_id := session.scalar(unopened.where(File.created_at < deletion.created_at).union(left).limit(1)):
            return (
                f"Batch {batch_id} has an archive or a manifest that is not read yet, and may hold more of the subject."
            )
    return "Its files are still being removed from the store." if _in_store(session, job) else None


def close(session: Session, deletion_id: int) -> None:
    """Make a deletion its receipt."""
    receipt = session.get_one(Deletion, deletion_id)
    receipt.doubtful_files = [file.id for file in scopes.doubtful_files(session, receipt)]
    receipt.job, receipt.finished_at = None, func.now()
    if receipt.subject_id and (subject := session.get(Subject, receipt.subject_id, with_for_update=True)):
        _forget_subject(session, subject)
    counts = {"slaps": receipt.slaps, "exports": receipt.exports, "models": receipt.models}
    deletions.record(session, receipt, receipt.requested_by, did="finish", **counts)


def _forget_subject(session: Session, subject: Subject) -> None:
    """Remove a subject's name wherever it still stands."""
    manifest_traces.forget_subject(session, subject.agency_id, subject.name)
    is_unused = ~exists().where(StoredTenprint.subject_id == Subject.id)
    session.execute(delete(Subject).where(Subject.id == subject.id, is_unused))

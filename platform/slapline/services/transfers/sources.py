"""Asking for a bucket or a folder to be imported, once or as new files appear. `importing` does the work."""

from collections.abc import Sequence

from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import Session

from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import NotFoundError
from slapline.services.ingest import batches
from slapline.services.transfers import buckets, folders
from slapline.services.transfers.buckets import Bucket
from slapline.services.transfers.places import Place
from slapline.services.work import jobs
from slapline.store.database import transaction
from slapline.store.paging import newest_first
from slapline.store.tables.batches import Batch, BatchState
from slapline.store.tables.jobs import UNFINISHED, Job, Queue
from slapline.store.tables.transfers import ImportedFile, Source

TASK = "import_source"


def add_bucket(session: Session, caller: Caller, bucket: Bucket, name: str, *, watched: bool) -> Source:
    """Start an import into a new batch. The bucket is listed first, so that wrong keys are refused at once."""
    next(buckets.connect(session, bucket).entries(), None)
    source = Source(address=bucket.address, bucket=buckets.to_stored(bucket), watched=watched)
    return _add(session, caller, source, name)


def add_folder(session: Session, caller: Caller, folder: str, name: str, *, watched: bool) -> Source:
    """Start an import into a new batch."""
    path = folders.parse(caller.agency_id, folder)
    return _add(session, caller, Source(address=str(path), watched=watched), name)


def _add(session: Session, caller: Caller, source: Source, name: str) -> Source:
    source.agency_id = caller.agency_id
    source.batch = batches.create(session, caller.agency_id, name.strip() or source.address[-batches.MAX_NAME :])
    session.add(source)
    session.flush()
    queue_turn(session, source)
    _audit(session, caller, source, "create")
    return source


def page(session: Session, agency_id: int, after: int | None, limit: int) -> Sequence[Source]:
    return newest_first(session, select(Source).where(Source.agency_id == agency_id), after, limit)


def of_batch(session: Session, batch_id: int) -> Source | None:
    return session.scalar(select(Source).where(Source.batch_id == batch_id))


def stop(session: Session, caller: Caller, source_id: int) -> Source:
    """End an import. What it has brought stays."""
    source = session.scalar(select(Source).where(Source.id == source_id, Source.agency_id == caller.agency_id))
    if source is None:
        raise NotFoundError("There is no such import.")
    batches.lock(session, source.batch_id)
    session.refresh(source)
    if source.ended_at is None:
        jobs.cancel_all(session, Job.batch_id == source.batch_id, Job.kind == TASK)
        end(session, source)
        _audit(session, caller, source, "stop")
    return source


def end(session: Session, source: Source) -> None:
    """Close the source's batch, and forget its keys."""
    batches.close(session, source.batch)
    source.ended_at = source.batch.closed_at
    source.bucket = None
    session.execute(delete(ImportedFile).where(ImportedFile.source_id == source.id))


def connect(session: Session, source: Source) -> Place:
    """Open the source's bucket or folder. Raises `InputError` if its host or its folder is no longer allowed."""
    if source.bucket:
        return buckets.connect(session, buckets.from_stored(source.bucket))
    return folders.connect(source.agency_id, source.address)


def queue_turn(session: Session, source: Source) -> None:
    jobs.enqueue(session, TASK, Queue.INGEST, agency_id=source.agency_id, batch_id=source.batch_id)


def start_due() -> None:
    """Queue the scans that are due, and those that a cancellation or the closing of their batch had stopped."""
    has_job = exists().where(Job.batch_id == Batch.id, Job.state.in_(UNFINISHED), Job.kind == TASK)
    takes_files = (Batch.state == BatchState.ACTIVE, Batch.closed_at.is_(None))
    due = (
        select(Source)
        .join(Batch)
        .where(Source.ended_at.is_(None), Source.scan_at <= func.now(), *takes_files, ~has_job)
    )
    with transaction() as session:
        batch_ids = [source.batch_id for source in session.scalars(due)]
    for batch_id in batch_ids:
        # Each is looked at again under its batch's lock, since a worker may have queued a turn meanwhile.
        with transaction() as session:
            session.execute(select(Batch.id).where(Batch.id == batch_id).with_for_update(key_share=True))
            if source := session.scalar(due.where(Batch.id == batch_id)):
                queue_turn(session, source)


def _audit(session: Session, caller: Caller, source: Source, did: str) -> None:
    """Record a change in the audit log. The address is left out, since a path may name a person."""
    detail = {"batch": source.batch_id, "watched": source.watched}
    audit.record_account(session, caller, source.agency_id, f"source:{source.id}", did, **detail)

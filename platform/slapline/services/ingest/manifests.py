"""The queue of a batch's manifests that wait to be read. `manifest_reading` is the worker's part."""

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from slapline.formats import paths
from slapline.services.ingest import manifest_rows
from slapline.services.work import jobs
from slapline.store.tables.batches import Batch, BatchState, File
from slapline.store.tables.jobs import UNFINISHED, Job, Queue
from slapline.store.tables.manifests import ManifestStep, StoredManifest

TASK = "manifests"


def register(session: Session, file: File, archive_id: int | None) -> None:
    """Have a worker read a manifest that has arrived, alone or in an archive."""
    folder_key = manifest_rows.folder_key(paths.folder_of(file.name))
    manifest = StoredManifest(batch_id=file.batch_id, file_id=file.id, archive_id=archive_id, name=file.name)
    manifest.folder_key, manifest.depth = folder_key, file.name.count("/")
    session.add(manifest)
    session.flush()


def withdraw(session: Session, file: File) -> None:
    """Forget the manifest in a file that fails before it has been applied."""
    unfinished = (StoredManifest.file_id == file.id) & (StoredManifest.step != ManifestStep.DONE)
    session.execute(delete(StoredManifest).where(unfinished))


def release_archive(session: Session, archive: File) -> None:
    """Let the manifests in an archive be read, now that it has given all its files."""
    session.execute(update(StoredManifest).where(StoredManifest.archive_id == archive.id).values(archive_id=None))
    queue_reading(session, archive.agency_id, archive.batch_id)


def next_to_read(session: Session, batch_id: int) -> StoredManifest | None:
    """Nearer manifests come first, so that their files make no claim on the rows of those above them."""
    waiting = select(StoredManifest).where(
        StoredManifest.batch_id == batch_id,
        StoredManifest.step != ManifestStep.DONE,
        StoredManifest.archive_id.is_(None),
    )
    return session.scalar(waiting.order_by(StoredManifest.depth.desc(), StoredManifest.id).limit(1))


def queue_reading(session: Session, agency_id: int, batch_id: int) -> None:
    """One job at a time reads a batch's manifests, so that they take effect in order."""
    under_way = exists().where(
        Job.batch_id == batch_id, Job.state.in_(UNFINISHED), Job.queue == Queue.INGEST, Job.kind == TASK
    )
    is_cancelled = exists().where(Batch.id == batch_id, Batch.state == BatchState.CANCELLED)
    if next_to_read(session, batch_id) and not session.scalar(select(under_way | is_cancelled)):
        jobs.enqueue(session, TASK, Queue.INGEST, agency_id=agency_id, batch_id=batch_id)

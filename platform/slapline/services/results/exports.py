"""Asking for exports, and keeping track of them. `services.results.export_zips` writes their zips."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from slapline.results import InputError, Reason
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import NotFoundError
from slapline.services.ingest import batches, progress, quota
from slapline.services.results import export_chunks
from slapline.services.results.slaps import Filter
from slapline.services.webhooks import events
from slapline.services.webhooks.events import EventType
from slapline.services.work import jobs
from slapline.services.work.leases import Postponed
from slapline.settings import settings
from slapline.store.paging import newest_first
from slapline.store.staging import discard
from slapline.store.tables.accounts import Agency
from slapline.store.tables.exports import Export, ExportPart
from slapline.store.tables.jobs import Job, JobState, Queue
from slapline.store.tables.transfers import ExportBucket

CROPS = {"png": "PNG", "wsq": "WSQ", "jp2": "JPEG 2000", "iso": "ISO/IEC 19794-4", "none": "No crops"}
KEPT = timedelta(days=7)
_WAIT_SECONDS = 3


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    READY = "ready"
    FAILED = "failed"


def create(
    session: Session,
    caller: Caller,
    batch_id: int,
    which: Filter,
    *,
    crops: str = "png",
    transactions: bool = False,
    type_14: bool = False,
    to_bucket: bool = False,
    at_once: bool = False,
) -> Export:
    """Ask for an export. Unless `at_once`, it starts once every slap of the batch has its result."""
    if to_bucket and session.get(ExportBucket, caller.agency_id) is None:
        raise InputError("no_bucket", "The agency has no bucket for exports. An admin can name one, under Storage.")
    batch = batches.lock(session, batches.get(session, caller.agency_id, batch_id).id)
    export = Export(
        agency_id=caller.agency_id,
        batch=batch,
        filter={name: value for name, value in asdict(which).items() if value},
        crops=crops,
        transactions=transactions or type_14,
        type_14=type_14,
        to_bucket=to_bucket,
        at_once=at_once,
        requested_by=caller.name,
    )
    session.add(export)
    session.flush()
    _queue_part(session, export)
    detail: dict[str, Any] = {
        "batch": batch_id,
        "crops": crops,
        "transactions": export.transactions,
        "filtered": bool(export.filter),
    }
    audit.record(session, audit.Action.EXPORT, caller, target=f"export:{export.id}", **detail)
    return export


def begin(session: Session, export: Export) -> None:
    """Note that the first part is about to be written. Raises `Postponed` while the export has to wait for slaps."""
    its_batch = progress.of(session, [export.batch])[export.batch_id]
    if not export.at_once and not its_batch.finished:
        if its_batch.phase is progress.Phase.INCOMPLETE:
            raise Postponed("Announced files have not arrived. Send them, or close the batch.", _WAIT_SECONDS)
        raise Postponed("Some slaps of its batch have no result yet.", _WAIT_SECONDS)
    _require_room(session, export.agency_id)
    export.begun_at = session.scalar(select(func.now()))


def add_part(session: Session, part: ExportPart, resume_after: int | None) -> bool:
    """Add a zip, and queue the next from the slap after `resume_after`, if any. False if the export has gone."""
    export = session.get(Export, part.export_id, with_for_update={"of": Export})
    if export is None:
        return False
    export_chunks.drop(session, [export.id])
    session.add(part)
    if resume_after is None:
        export.finished_at, export.job = func.now(), None
        ready = {"export_id": export.id, "batch_id": export.batch_id, "parts": part.number}
        events.publish(session, export.agency_id, EventType.EXPORT_READY, **ready)
    else:
        export.last_slap_id = resume_after
        _queue_part(session, export)
    return True


def fail(session: Session, export_id: int, reason: Reason) -> None:
    failed = update(Export).where(Export.id == export_id)
    session.execute(failed.values(error=reason.message, finished_at=func.now(), job_id=None))
    export_chunks.drop(session, [export_id])


def _require_room(session: Session, agency_id: int) -> None:
    """Exports have a quota's worth of room of their own, so that an agency that is full can still get its slaps out."""
    stored = select(func.sum(ExportPart.size)).join(Export).where(Export.agency_id == agency_id).scalar_subquery()
    if session.scalar(
        select(stored >= func.coalesce(Agency.quota_bytes, settings().quota_bytes)).where(Agency.id == agency_id)
    ):
        raise InputError(quota.OVER_QUOTA, "The agency's exports are as large as its storage quota. Remove some first.")


def _queue_part(session: Session, export: Export) -> None:
    """A job for each part lets other work in between, and a killed worker loses only the part in hand."""
    export.job = jobs.enqueue(session, "export", Queue.CHORES, {"export": export.id}, agency_id=export.agency_id)


def get(session: Session, agency_id: int, export_id: int) -> Export:
    if export := session.scalar(select(Export).where(Export.id == export_id, Export.agency_id == agency_id)):
        return export
    raise NotFoundError("There is no such export. It may have expired, or gone with a deletion.")


def page(session: Session, agency_id: int, after: int | None, limit: int) -> Sequence[Export]:
    return newest_first(session, select(Export).where(Export.agency_id == agency_id), after, limit)


def state(export: Export) -> State:
    if export.finished_at:
        return State.FAILED if export.error else State.READY
    return State.RUNNING if export.job and export.job.state == JobState.RUNNING else State.WAITING


def is_outdated(export: Export) -> bool:
    """Whether the batch has changed since the export began."""
    return export.begun_at is not None and export.batch.changed_at > export.begun_at


def open_part(session: Session, caller: Caller, export_id: int, number: int) -> ExportPart:
    """The part, with its download on record."""
    for part in get(session, caller.agency_id, export_id).parts:
        if part.number == number:
            audit.record(session, audit.Action.DOWNLOAD, caller, target=f"export:{export_id}", part=number)
            return part
    raise NotFoundError("The export has no such part.")


def withdraw(session: Session, caller: Caller, export_id: int) -> None:
    remove(session, Export.id == get(session, caller.agency_id, export_id).id)
    audit.record(session, audit.Action.DELETION, caller, target=f"export:{export_id}")


def remove(session: Session, which: ColumnElement[bool]) -> int:
    """Delete exports, finished or not, with their zips, and give their number."""
    # Jobs before exports, which is the order in which a worker locks them.
    jobs.cancel_all(session, Job.id.in_(select(Export.job_id).where(which)))
    chosen = session.scalars(select(Export.id).where(which).order_by(Export.id).with_for_update()).all()
    if not chosen:
        return 0
    export_chunks.drop(session, chosen)
    # A worker that is about to add a part locks the export, and so either came first or finds it gone.
    discard(session, session.scalars(select(ExportPart.key).where(ExportPart.export_id.in_(chosen))).all())
    session.execute(delete(Export).where(Export.id.in_(chosen)))
    return len(chosen)


def expire(session: Session) -> None:
    remove(session, Export.finished_at < func.now() - KEPT)

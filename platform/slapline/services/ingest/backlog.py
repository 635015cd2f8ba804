"""Divides a batch's waiting slaps among jobs for the segment workers. Callers hold the batch's lock."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from slapline.results import Status
from slapline.services.work import jobs, serving
from slapline.services.work.leases import Lease
from slapline.store import bulk
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch, File, FileOutcome
from slapline.store.tables.jobs import Job, JobState, Queue
from slapline.store.tables.slaps import StoredSlap

Kind = Literal["segment", "quality"]

# Large enough to spread a job's commits thin, small enough that another agency's turn comes within a second or two.
CHUNK = {"segment": 32, "quality": 4}
LONG_BACKLOG = 256
"""Once a batch has so many slaps waiting, its segment jobs are twice as large."""


def assign_jobs(session: Session, batch: Batch, count: int, kind: Kind = "segment") -> list[int]:
    """A job id for each of `count` slaps.

    The batch's last job is topped up while no worker has it. So a lone slap starts at once, and slaps that arrive
    one by one at busy workers still share their jobs. NFIQ 2 takes far longer than segmenting, so its jobs are late.
    """
    if not count:
        return []
    is_quality = kind == "quality"
    most = CHUNK[kind]
    if not is_quality and session.get_one(Batch, batch.id).pending >= LONG_BACKLOG:
        most *= 2
    ids = _top_up(session, batch, kind, count, most)
    if len(ids) == count:
        return ids
    sizes = [min(most, count - start) for start in range(len(ids), count, most)]
    needs = ["nbis"] if is_quality else _model_needs(session, batch)
    added = jobs.enqueue_many(
        session, kind, sizes, agency_id=batch.agency_id, batch_id=batch.id, needs=needs, late=is_quality
    )
    return ids + [job_id for job_id, size in zip(added, sizes, strict=True) for _ in range(size)]


def _top_up(session: Session, batch: Batch, kind: Kind, count: int, most: int) -> list[int]:
    """The id of the batch's last waiting job, once for each of up to `count` slaps that it has room for."""
    waiting = select(Job.id).where(
        Job.batch_id == batch.id,
        Job.state == jobs.waiting_state(batch.id),
        Job.queue == Queue.SEGMENT,
        jobs.in_lane(late=kind == "quality"),
    )
    roomy = select(Job).where(
        Job.id == waiting.order_by(Job.turn.desc()).limit(1).scalar_subquery(),
        Job.state.in_((JobState.QUEUED, JobState.PAUSED)),
        Job.kind == kind,
        Job.size < most,
        Job.error.is_(None),
    )
    job = session.scalar(roomy.with_for_update(skip_locked=True).execution_options(populate_existing=True))
    if job is None:
        return []
    taken = min(count, most - job.size)
    job.size += taken
    jobs.wake_on_commit(session, Queue.SEGMENT)
    return [job.id] * taken


def _model_needs(session: Session, batch: Batch) -> list[str]:
    """Nothing for the model in service, which may be another by the time that a worker takes the job."""
    return serving.needs(session, batch.model) if batch.model else []


def add(session: Session, batch: Batch, slap_ids: Sequence[int], kind: Kind = "segment") -> None:
    """Queue stored slaps. A job that had one of them can no longer write its result."""
    if not slap_ids:
        return
    _hand_over(session, dict(zip(slap_ids, assign_jobs(session, batch, len(slap_ids), kind), strict=True)))
    if kind == "segment":
        _forget_failures(session, slap_ids)


def _forget_failures(session: Session, slap_ids: Sequence[int]) -> None:
    """A failed slap that is tried again is pending, and no longer failed."""
    failed = update(StoredSlap).where(StoredSlap.id.in_(slap_ids), StoredSlap.status == Status.FAILED)
    file_ids = session.scalars(failed.values(status=None, reasons=[]).returning(StoredSlap.file_id)).all()
    if file_ids:
        files = update(File).where(File.id.in_(file_ids), File.outcome == FileOutcome.FAILED)
        session.execute(files.values(outcome=FileOutcome.ACCEPTED, reason_code=None, reason=None))


def _hand_over(session: Session, job_of_slap: dict[int, int]) -> None:
    bulk.update(session, StoredSlap, [{"id": slap_id, "job_id": job_id} for slap_id, job_id in job_of_slap.items()])


def slaps_of(session: Session, job: Job) -> Sequence[StoredSlap]:
    """The slaps that still wait for this job."""
    return session.scalars(select(StoredSlap).where(StoredSlap.job_id == job.id).order_by(StoredSlap.id)).all()


def take(lease: Lease) -> Sequence[StoredSlap]:
    """The slaps to work on. After a failure each gets a job of its own, so that only the one at fault is set aside."""
    with transaction() as session:
        slaps = slaps_of(session, lease.job)
    if lease.job.failures <= 0 or len(slaps) < 2:
        return slaps
    with lease.finish() as session:
        _split(session, lease.job, slaps_of(session, lease.job))
    return []


def _split(session: Session, job: Job, slaps: Sequence[StoredSlap]) -> None:
    session.execute(update(Job).where(Job.id == job.id).values(size=Job.size - len(slaps)))
    for slap in slaps:
        single = jobs.enqueue(
            session,
            job.kind,
            job.queue,
            agency_id=job.agency_id,
            batch_id=job.batch_id,
            needs=job.needs,
            size=1,
            turn=job.turn,
        )
        single.error = job.error
        _hand_over(session, {slap.id: single.id})

"""Hands slaps to segment workers, in chunks. Callers hold the batch's lock."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from slapline.results import Status
from slapline.services.work import jobs, serving
from slapline.services.work.leases import Lease
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch, File, FileOutcome
from slapline.store.tables.jobs import Job, JobState, Queue
from slapline.store.tables.slaps import StoredSlap

Kind = Literal["segment", "quality"]

# Large enough to spread a job's commits thin, small enough that another agency's turn comes within a second or two.
CHUNK = {"segment": 32, "quality": 8}
LONG_BACKLOG = 256
"""Once a batch has so many slaps waiting, its segment jobs are twice as large."""


def places(session: Session, batch: Batch, count: int, kind: Kind = "segment") -> list[int]:
    """A job id for each of `count` slaps.

    The batch's last job is topped up while no worker has it. So a lone slap starts at once, and slaps that arrive
    one by one at busy workers still share their jobs.
    """
    if not count:
        return []
    ids: list[int] = []
    most = CHUNK[kind]
    if kind == "segment" and session.get_one(Batch, batch.id).pending >= LONG_BACKLOG:
        most *= 2
    state = jobs.waiting_state(batch.id)
    last = select(Job.id).where(Job.batch_id == batch.id, Job.state == state, Job.queue == Queue.SEGMENT)
    roomy = select(Job).where(
        Job.id == last.order_by(Job.turn.desc()).limit(1).scalar_subquery(),
        Job.state.in_((JobState.QUEUED, JobState.PAUSED)),
        Job.kind == kind,
        Job.size < most,
        Job.error.is_(None),
    )
    if job := session.scalar(roomy.with_for_update(skip_locked=True).execution_options(populate_existing=True)):
        ids += [job.id] * min(count, most - job.size)
        job.size += len(ids)
        jobs.wake_on_commit(session, Queue.SEGMENT)
    while size := min(count - len(ids), most):
        needs = ["nbis"] if kind == "quality" else _model_needs(session, batch)
        job = jobs.enqueue(
            session, kind, Queue.SEGMENT, agency_id=batch.agency_id, batch_id=batch.id, needs=needs, size=size
        )
        ids += [job.id] * size
    return ids


def _model_needs(session: Session, batch: Batch) -> list[str]:
    """Nothing for the model in service, which may be another by the time that a worker takes the job."""
    return serving.needs(session, batch.model) if batch.model else []


def add(session: Session, batch: Batch, slap_ids: Sequence[int], kind: Kind = "segment") -> None:
    """Queue stored slaps. A job that had one of them can no longer write its result."""
    if not slap_ids:
        return
    _hand_over(session, dict(zip(slap_ids, places(session, batch, len(slap_ids), kind), strict=True)))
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
    for job_id in dict.fromkeys(job_of_slap.values()):
        ids = [slap_id for slap_id, its_job in job_of_slap.items() if its_job == job_id]
        session.execute(update(StoredSlap).where(StoredSlap.id.in_(ids)).values(job_id=job_id))


def owed(session: Session, job: Job) -> Sequence[StoredSlap]:
    """The slaps that still wait for this job."""
    return session.scalars(select(StoredSlap).where(StoredSlap.job_id == job.id).order_by(StoredSlap.id)).all()


def take(lease: Lease) -> Sequence[StoredSlap]:
    """The slaps to work on. After a failure each gets a job of its own, so that only the one at fault is set aside."""
    with transaction() as session:
        slaps = owed(session, lease.job)
    if lease.job.failures <= 0 or len(slaps) < 2:
        return slaps
    with lease.finish() as session:
        _split(session, lease.job, owed(session, lease.job))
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

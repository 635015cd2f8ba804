"""Asking for background work. Postgres holds each job; `services.work.leases` is the workers' side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, case, event, func, insert, literal, select, update
from sqlalchemy.orm import Session

from slapline.services.work import fleet
from slapline.store import broker
from slapline.store.tables.batches import Batch, BatchState
from slapline.store.tables.jobs import UNFINISHED, Job, JobState, Queue, Worker

WAITING_STATE = case((Batch.state == BatchState.PAUSED, JobState.PAUSED.value), else_=JobState.QUEUED.value)
_TO_WAKE = "queues_to_wake"
_FIRST_LATE_TURN = 1 << 60
"""Beyond any turn that other jobs reach."""


def enqueue(
    session: Session,
    kind: str,
    queue: Queue,
    payload: Mapping[str, Any] | None = None,
    *,
    agency_id: int = 0,
    batch_id: int | None = None,
    needs: Sequence[str] = (),
    due_at: datetime | None = None,
    size: int = 0,
    turn: int | ColumnElement[int] | None = None,
) -> Job:
    """Add a job, which exists, and wakes a worker, if and when the transaction commits."""
    added = insert(Job).values(
        kind=kind,
        queue=queue,
        payload=dict(payload or {}),
        agency_id=agency_id,
        batch_id=batch_id,
        needs=list(needs),
        size=size,
        turn=_next_turn(queue, agency_id, batch_id) if turn is None else turn,
        state=waiting_state(batch_id) if batch_id else JobState.QUEUED,
        due_at=due_at or func.now(),
    )
    wake_on_commit(session, queue)
    return session.scalars(added.returning(Job)).one()


def enqueue_many(
    session: Session,
    kind: str,
    sizes: Sequence[int],
    *,
    agency_id: int,
    batch_id: int | None = None,
    needs: Sequence[str] = (),
    late: bool = False,
) -> list[int]:
    """Add a job of each size to the segment queue, in turns that follow each other, and give their ids.

    `late` jobs wait until their agency has no other job in that queue.
    """
    if not sizes:
        return []
    state = waiting_state(batch_id) if batch_id else literal(JobState.QUEUED.value)
    first, waiting = session.execute(select(_next_turn(Queue.SEGMENT, agency_id, batch_id, late=late), state)).one()
    common = {"kind": kind, "queue": Queue.SEGMENT, "payload": {}, "agency_id": agency_id, "batch_id": batch_id}
    rows = [
        common | {"needs": list(needs), "state": waiting, "size": size, "turn": turn}
        for turn, size in enumerate(sizes, first)
    ]
    wake_on_commit(session, Queue.SEGMENT, len(rows))
    return list(session.scalars(insert(Job).returning(Job.id, sort_by_parameter_order=True), rows))


def first_turn(queue: Queue, agency_id: int) -> ColumnElement[int]:
    """The turn that is level with the head of the agency's line."""
    return _next_turn(queue, agency_id, None)


def in_lane(*, late: bool) -> ColumnElement[bool]:
    """The condition that a job is one of the late ones, or one of the others."""
    return Job.turn >= _FIRST_LATE_TURN if late else Job.turn < _FIRST_LATE_TURN


def _next_turn(queue: Queue, agency_id: int, batch_id: int | None, *, late: bool = False) -> ColumnElement[int]:
    """Behind its own batch's jobs, but level with the head of the agency's line, so that batches alternate."""
    lowest = _FIRST_LATE_TURN if late else 0
    rivals = (Job.queue == queue, in_lane(late=late))
    head = select(func.min(Job.turn)).where(*rivals, Job.state == JobState.QUEUED, Job.agency_id == agency_id)
    if batch_id is None:
        return func.coalesce(head.scalar_subquery(), lowest)
    last = select(func.max(Job.turn)).where(*rivals, Job.state == waiting_state(batch_id), Job.batch_id == batch_id)
    return func.greatest(head.scalar_subquery(), last.scalar_subquery() + 1, lowest)


def waiting_state(batch_id: Any) -> ColumnElement[str]:
    """The state in which a job of this batch waits."""
    state = select(WAITING_STATE).where(Batch.id == batch_id).scalar_subquery()
    return func.coalesce(state, JobState.QUEUED.value)


def wake_on_commit(session: Session, queue: Queue, workers: int = 1) -> None:
    session.info.setdefault(_TO_WAKE, Counter())[queue] += workers


@event.listens_for(Session, "after_commit")
def _wake(session: Session) -> None:
    if session.in_nested_transaction():  # A savepoint fires this event too.
        return
    for queue, workers in session.info.pop(_TO_WAKE, {}).items():
        broker.wake(queue.value, workers)


def cancel(session: Session, job_id: int) -> None:
    """End a job unless it has finished. A worker that is on it can commit nothing more."""
    cancel_all(session, Job.id == job_id)


def cancel_all(session: Session, *which: ColumnElement[bool]) -> None:
    ended = update(Job).values(state=JobState.CANCELLED, lease=None, lease_until=None, finished_at=func.now())
    session.execute(ended.where(Job.state.in_(UNFINISHED), *which))


def why_waiting(session: Session, job: Job, workers: Sequence[Worker] | None = None) -> str | None:
    """A sentence for people, or None unless the job waits. Give the live `workers` to ask about many jobs."""
    if job.state == JobState.PAUSED:
        return "The batch is paused."
    if job.state != JobState.QUEUED:
        return None
    if lacking := fleet.why_no_worker(
        fleet.live_workers(session) if workers is None else workers, job.queue, job.needs
    ):
        return lacking
    if job.error:
        return f"{job.error} It will be tried again."
    if job.due_at > job.created_at:
        return f"It is not due before {job.due_at:%Y-%m-%d %H:%M} UTC."
    return f"It waits for its turn with the {job.queue} workers."

"""The workers' side of jobs: claim one under a lease, commit only while holding it, or queue it again."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Update, bindparam, exists, func, literal, select, true, union_all, update
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import Session, aliased

from slapline.models.runtime import CPU, Runtime
from slapline.services.work.jobs import waiting_state
from slapline.settings import settings
from slapline.store import broker
from slapline.store.database import transaction
from slapline.store.staging import Staging, staging
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch
from slapline.store.tables.jobs import UNFINISHED, Job, JobState, Queue, Worker

MAX_FAILURES = 3
_NO_LEASE = {"lease": None, "lease_until": None}
_READY = select(Job.queue).where(Job.state == JobState.QUEUED, Job.due_at <= func.now()).limit(broker.MAX_MESSAGES)
_DUE = union_all(*(_READY.where(Job.queue == queue) for queue in Queue))


class LeaseLost(Exception):
    """The job was cancelled or deleted, or is now another worker's."""


class Postponed(Exception):
    """The job cannot go on yet, through no fault of its own. `why` is a sentence for people."""

    def __init__(self, why: str, seconds: float = 5) -> None:
        super().__init__(why)
        self.seconds = seconds


@dataclass(slots=True)
class Lease:
    """A worker's exclusive right to a job. Every transaction that it opens first checks that it still holds."""

    job: Job
    """The job's row as it was when it was claimed."""
    worker: Worker
    stopping: threading.Event = field(default_factory=threading.Event)
    runtime: Runtime = CPU
    """Where the worker runs a model's networks."""
    lost: bool = False
    disconnected: bool = False
    """Whether Postgres was out of reach at some time. A lapse of the lease is then not the job's fault."""
    finished: bool = False

    def check(self) -> None:
        """Raise if the job has been taken away, or the worker is shutting down. Long work calls this often."""
        if self.lost:
            raise LeaseLost
        if self.stopping.is_set():
            raise Postponed("Its worker was shut down.", 0)

    def transaction(self) -> AbstractContextManager[Session]:
        """A transaction that commits only if the lease is still held. It also locks the job's batch."""
        return self._while_held(lease_until=_expiry())

    @contextmanager
    def finish(self, error: str | None = None) -> Iterator[Session]:
        """The job's last transaction: its outcome and its end commit together."""
        state = JobState.FAILED if error else JobState.DONE
        with self._while_held(state=state, error=error, finished_at=func.now(), **_NO_LEASE) as session:
            yield session
        self.finished = True

    def staging(self) -> AbstractContextManager[Staging]:
        """For writing objects, which are safe from deletion for as long as the lease lasts."""
        return staging(self.job.lease)

    def reset_failures(self, session: Session) -> None:
        """Forget the failed attempts of a long job that has just saved progress, since it is not stuck."""
        session.execute(self._update().values(failures=0))

    @contextmanager
    def failures_not_counted(self) -> Iterator[None]:
        """Do not count a crash inside this block against the job. It is for steps such as loading a model."""
        # A crash leaves no chance to correct the count, so it is lowered beforehand.
        self._add_failures(-1)
        try:
            yield
        finally:
            self._add_failures(1)

    def _add_failures(self, count: int) -> None:
        with self.transaction() as session:
            session.execute(self._update().values(failures=Job.failures + count))

    def renew(self, session: Session) -> None:
        """Extend the lease, and note whether it has been lost."""
        # A heartbeat must not wait for a lock. A locked row is in one of the lease's transactions, which renew it too.
        unlocked = select(Job.id).where(Job.id == self.job.id).with_for_update(skip_locked=True, key_share=True)
        session.execute(self._update().where(Job.id.in_(unlocked)).values(lease_until=_expiry()))
        self.lost = not session.scalar(select(exists().where(Job.lease == self.job.lease)))

    def requeue(self, why: str, seconds: float, *, failed: bool = False) -> None:
        """Give the job up, to be attempted again in `seconds`."""
        with transaction() as session:
            self._lock_batch(session)
            requeued = self._update().values(
                state=waiting_state(Job.batch_id),
                error=why,
                failures=Job.failures + int(failed),
                due_at=func.now() + timedelta(seconds=seconds),
                **_NO_LEASE,
            )
            was_held = session.scalar(requeued.returning(Job.id)) is not None
            if not was_held and self.disconnected:
                # The sweep took this worker for dead, and counted a failure that was really an outage.
                excused = update(Job).where(Job.id == self.job.id, Job.state.in_(UNFINISHED), Job.failures > 0)
                session.execute(excused.values(failures=Job.failures - 1))

    @contextmanager
    def _while_held(self, **values: Any) -> Iterator[Session]:
        with transaction() as session:
            self._lock_batch(session)
            if not session.scalar(self._update().values(**values).returning(Job.id)):
                raise LeaseLost
            yield session

    def _lock_batch(self, session: Session) -> None:
        if self.job.batch_id:
            session.execute(select(Batch.id).where(Batch.id == self.job.batch_id).with_for_update(key_share=True))

    def _update(self) -> Update:
        held = update(Job).where(Job.id == self.job.id, Job.lease == self.job.lease)
        return held.execution_options(synchronize_session=False)


def _expiry() -> ColumnElement[Any]:
    return func.clock_timestamp() + timedelta(seconds=settings().lease_seconds)


def claim(queue: Queue, worker: Worker) -> Job | None:
    """Lease the next job of the agency that has waited longest since its last turn."""
    values = {
        "claimant": worker.name,
        "abilities": worker.abilities,
        "length": timedelta(seconds=settings().lease_seconds),
    }
    with transaction() as session:
        job: Job | None = session.scalar(_claiming(queue), values)
    return job


@cache
def _claiming(queue: Queue) -> Update:
    """The statement that claims a job. It is cached, because building it takes longer than running it."""
    # Agency 0 stands for the platform's own work.
    agencies = union_all(select(Agency.id), select(literal(0))).subquery()
    earlier, waiting = aliased(Job), aliased(Job)
    last_turn = select(func.max(earlier.started_at)).where(earlier.queue == queue, earlier.agency_id == agencies.c.id)
    served = last_turn.scalar_subquery().label("served")
    order = select(agencies.c.id, served).order_by(served.nulls_first()).subquery()
    head = (
        select(waiting.id)
        .where(waiting.queue == queue, waiting.agency_id == order.c.id, waiting.state == JobState.QUEUED)
        .where(waiting.due_at <= func.now(), waiting.needs.contained_by(bindparam("abilities", type_=JSONB)))
        .order_by(waiting.turn, waiting.id)
        .limit(1)
        .with_for_update(skip_locked=True, key_share=True)
        .lateral()
    )
    chosen = select(head.c.id).select_from(order).join(head, true()).order_by(order.c.served.nulls_first()).limit(1)
    return (
        update(Job)
        .where(Job.id == chosen.scalar_subquery())
        .values(
            state=JobState.RUNNING,
            lease=func.gen_random_uuid(),
            lease_until=func.clock_timestamp() + bindparam("length"),
            worker=bindparam("claimant"),
            attempts=Job.attempts + 1,
            started_at=func.now(),
        )
        .returning(Job)
        .execution_options(synchronize_session=False)
    )


def sweep() -> Sequence[int]:
    """Queue again the jobs whose lease has lapsed, and return their ids. Also wake workers for all due jobs."""
    lapsed = select(Job.id).where(Job.lease.is_not(None), Job.lease_until < func.now())
    requeued = (
        update(Job)
        .where(Job.id.in_(lapsed.with_for_update(skip_locked=True, key_share=True)))
        .values(
            state=waiting_state(Job.batch_id),
            error="Its worker stopped answering.",
            failures=Job.failures + 1,
            **_NO_LEASE,
        )
    )
    with transaction() as session:
        ids = session.scalars(requeued.returning(Job.id)).all()
        due = Counter(session.scalars(_DUE))
    for queue, count in due.items():
        broker.wake(queue.value, count)
    return ids

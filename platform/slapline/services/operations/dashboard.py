"""The state of the platform, or of one agency's share of it. It reads running totals, and never counts slaps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, func, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from slapline.results import Status
from slapline.services.learning.tenprint_scoring import Standing, standings
from slapline.services.work import fleet, jobs, serving
from slapline.settings import settings
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch, BatchState
from slapline.store.tables.exports import Export, ExportPart
from slapline.store.tables.jobs import Job, JobState, Queue, Worker
from slapline.store.tables.models import Model
from slapline.store.tables.runs import Schedule, TrainingRun
from slapline.store.tables.tallies import HourlyTally, ReasonTally

HOURS = 24
DAYS = 30
_RATE_WINDOW = timedelta(seconds=60)
_LISTED = 10


@dataclass(slots=True)
class QueueLoad:
    queue: Queue
    workers: int
    running: int = 0
    waiting: int = 0
    oldest_seconds: float = 0
    """How long the oldest waiting job has waited."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Jobs of one kind that wait for one cause."""

    kind: str
    jobs: int
    since: datetime
    why: str


@dataclass(slots=True)
class Period:
    """The workers' results in an hour or a day, before any review."""

    start: datetime
    ok: int = 0
    review: int = 0
    failed: int = 0

    @property
    def slaps(self) -> int:
        return self.ok + self.review + self.failed


@dataclass(frozen=True, slots=True)
class AgencyUsage:
    """What an agency has stored."""

    agency_id: int
    agency: str
    pending: int
    ok: int
    review: int
    failed: int
    upload_bytes: int
    original_bytes: int
    crop_bytes: int
    export_bytes: int
    quota_bytes: int

    @property
    def quota_share(self) -> float:
        """The share of the quota that is used. Exports do not count, since they have a limit of their own."""
        return (self.upload_bytes + self.original_bytes + self.crop_bytes) / (self.quota_bytes or 1)


@dataclass(frozen=True, slots=True)
class Platform:
    """What only platform admins see."""

    model: str
    model_bytes: int
    workers: Sequence[Worker]
    live_workers: list[str]
    runs: Sequence[TrainingRun]
    schedules: Sequence[Schedule]


@dataclass(frozen=True, slots=True)
class Overview:
    at: datetime
    queues: list[QueueLoad]
    waits: list[Wait]
    rate: float
    """Slaps a second over the last minute."""
    hours: list[Period]
    days: list[Period]
    doubts: dict[str, int]
    failures: dict[str, int]
    failed_jobs: Sequence[Job]
    agencies: list[AgencyUsage]
    tenprint_scores: list[Standing]
    """How the model in service last scored on each agency's tenprints."""
    platform: Platform | None

    @property
    def review_rate(self) -> float | None:
        """The share of the last day's results that went to review."""
        total = sum(hour.slaps for hour in self.hours)
        return sum(hour.review for hour in self.hours) / total if total else None


def overview(session: Session, agency_id: int | None) -> Overview:
    """The dashboard's figures for one agency, or with None for the whole platform."""
    workers = fleet.live_workers(session)
    queues, waits = _queues(session, agency_id, workers)
    own = _of_agency(Job.agency_id, agency_id)
    segmented = select(func.sum(Job.size)).where(
        own, Job.finished_at > func.now() - _RATE_WINDOW, Job.kind == "segment", Job.state == JobState.DONE
    )
    failed = select(Job).where(own, Job.state == JobState.FAILED, Job.finished_at > func.now() - timedelta(days=DAYS))
    reasons = _reasons(session, agency_id)
    hours, days = _history(session, agency_id)
    return Overview(
        at=datetime.now(UTC),
        queues=queues,
        waits=waits + _paused(session, agency_id),
        rate=float(session.scalar(segmented) or 0) / _RATE_WINDOW.total_seconds(),
        hours=hours,
        days=days,
        doubts=dict(reasons[Status.REVIEW].most_common()),
        failures=dict(reasons[Status.FAILED].most_common()),
        failed_jobs=session.scalars(failed.order_by(Job.finished_at.desc()).limit(_LISTED)).all(),
        agencies=_usage(session, agency_id),
        tenprint_scores=standings(session, agency_id),
        platform=None if agency_id else _platform(session, workers),
    )


def _of_agency(column: InstrumentedAttribute[int], agency_id: int | None) -> ColumnElement[bool]:
    """The condition on one agency's rows, or with None on all."""
    return true() if agency_id is None else column == agency_id


def _queues(session: Session, agency_id: int | None, workers: Sequence[Worker]) -> tuple[list[QueueLoad], list[Wait]]:
    loads = {queue: QueueLoad(queue, sum(queue in worker.queues for worker in workers)) for queue in Queue}
    own = _of_agency(Job.agency_id, agency_id)
    running = select(Job.queue, func.count()).where(own, Job.lease.is_not(None)).group_by(Job.queue)
    for queue, count in session.execute(running):
        loads[queue].running = count
    # Jobs that wait for the same cause make one line, for which the first of them is asked.
    alike = (
        select(func.min(Job.id).label("first"), func.count().label("jobs"))
        .where(own, Job.state == JobState.QUEUED)
        .group_by(Job.queue, Job.kind, Job.needs, Job.error)
        .subquery()
    )
    waits = []
    for job, count in session.execute(select(Job, alike.c.jobs).join(alike, alike.c.first == Job.id).order_by(Job.id)):
        load = loads[job.queue]
        load.waiting += count
        load.oldest_seconds = max(load.oldest_seconds, (datetime.now(UTC) - job.created_at).total_seconds())
        waits.append(Wait(job.kind, count, job.created_at, jobs.why_waiting(session, job, workers) or ""))
    return list(loads.values()), waits


def _paused(session: Session, agency_id: int | None) -> list[Wait]:
    paused = select(Batch.id).where(
        _of_agency(Batch.agency_id, agency_id), Batch.state == BatchState.PAUSED, Batch.pending > 0
    )
    held = select(Job.kind, func.count(), func.min(Job.created_at), Job.batch_id).group_by(Job.batch_id, Job.kind)
    held = held.where(Job.batch_id.in_(session.scalars(paused).all()), Job.state == JobState.PAUSED)
    found = session.execute(held.order_by(Job.batch_id).limit(_LISTED))
    return [Wait(kind, count, since, f"Batch {batch_id} is paused.") for kind, count, since, batch_id in found]


def _history(session: Session, agency_id: int | None) -> tuple[list[Period], list[Period]]:
    """The last hours and the last days, each oldest first."""
    this_hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    hours = _periods(this_hour, timedelta(hours=1), HOURS)
    days = _periods(this_hour.replace(hour=0), timedelta(days=1), DAYS)
    found = select(HourlyTally.hour, HourlyTally.status, func.sum(HourlyTally.slaps))
    found = found.where(_of_agency(HourlyTally.agency_id, agency_id), HourlyTally.hour >= min(days))
    for start, status, count in session.execute(found.group_by(HourlyTally.hour, HourlyTally.status)):
        for period in filter(None, (hours.get(start), days.get(start.replace(hour=0)))):
            setattr(period, status, getattr(period, status) + int(count))
    return list(hours.values()), list(days.values())


def _periods(latest: datetime, length: timedelta, count: int) -> dict[datetime, Period]:
    starts = [latest - ago * length for ago in reversed(range(count))]
    return {start: Period(start) for start in starts}


def _reasons(session: Session, agency_id: int | None) -> dict[Status, Counter[str]]:
    counts: dict[Status, Counter[str]] = {status: Counter() for status in Status}
    found = select(ReasonTally.status, ReasonTally.code, func.sum(ReasonTally.slaps)).join(Batch)
    found = found.where(_of_agency(Batch.agency_id, agency_id), ReasonTally.slaps > 0)
    for status, code, count in session.execute(found.group_by(ReasonTally.status, ReasonTally.code)):
        counts[status][code] = int(count)
    return counts


def _usage(session: Session, agency_id: int | None) -> list[AgencyUsage]:
    slaps = (Batch.pending, Batch.ok, Batch.review, Batch.failed)
    sizes = (Batch.upload_bytes, Batch.original_bytes, Batch.crop_bytes)
    totals = [func.sum(column).label(column.key) for column in (*slaps, *sizes)]
    exported = select(func.sum(ExportPart.size)).join(Export).where(Export.agency_id == Agency.id).scalar_subquery()
    quota = func.coalesce(Agency.quota_bytes, settings().quota_bytes)
    totals += [exported.label("export_bytes"), quota.label("quota_bytes")]
    found = select(Agency.id, Agency.name, *totals).outerjoin(Batch)
    rows = session.execute(found.where(_of_agency(Agency.id, agency_id)).group_by(Agency.id).order_by(Agency.name))
    return [
        AgencyUsage(row.id, row.name, **{total.name: int(getattr(row, total.name) or 0) for total in totals})
        for row in rows
    ]


def _platform(session: Session, live: Sequence[Worker]) -> Platform:
    upcoming = select(Schedule).where(Schedule.due_at.is_not(None)).order_by(Schedule.due_at)
    return Platform(
        model=serving.in_service(session),
        model_bytes=int(session.scalar(select(func.sum(Model.size)).where(Model.key.is_not(None))) or 0),
        workers=session.scalars(select(Worker).order_by(Worker.queues, Worker.name)).all(),
        live_workers=[worker.name for worker in live],
        runs=session.scalars(select(TrainingRun).order_by(TrainingRun.id.desc()).limit(_LISTED // 2)).all(),
        schedules=session.scalars(upcoming.limit(_LISTED)).all(),
    )


def results_ever(session: Session) -> dict[str, int]:
    """How many results the workers have ever given, by status. The counts never fall, as Prometheus expects."""
    found = select(HourlyTally.status, func.sum(HourlyTally.slaps)).group_by(HourlyTally.status)
    counts = {status: int(count) for status, count in session.execute(found)}
    return {status.value: counts.get(status, 0) for status in Status}

"""Retraining and re-scoring at set times, each time on a fresh dataset."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from slapline.results import InputError
from slapline.services.errors import ConflictError, NotFoundError
from slapline.services.learning import datasets, evaluations, serving, training
from slapline.services.learning.recurrence import next_time
from slapline.store.database import transaction
from slapline.store.paging import newest_first
from slapline.store.tables.jobs import UNFINISHED, Job, JobState
from slapline.store.tables.runs import Schedule
from slapline.training.splits import Part

_YEARS = range(2000, 2200)


@cache
def zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def add_training(session: Session, options: training.Options, first: datetime, zone: str, repeat: str) -> Schedule:
    training.checked_recipe(session, options)
    return _add(session, Schedule(action="train", options=asdict(options), first=first, zone=zone, repeat=repeat))


def add_evaluation(
    session: Session, models: Sequence[str], part: Part | None, first: datetime, zone: str, repeat: str
) -> Schedule:
    evaluations.needs(session, models)
    options = {"models": list(models), "part": part}
    return _add(session, Schedule(action="evaluate", options=options, first=first, zone=zone, repeat=repeat))


def _add(session: Session, schedule: Schedule) -> Schedule:
    if schedule.zone not in zones():
        raise InputError("bad_zone", f"{schedule.zone} is no time zone. Name one like Europe/Berlin or UTC.")
    if schedule.first.year not in _YEARS:
        raise InputError("bad_time", f"The year must be from {_YEARS[0]} to {_YEARS[-1]}.")
    schedule.due_at = _next(schedule, session.scalars(select(func.now())).one())
    if schedule.due_at is None:
        raise InputError("bad_time", f"{schedule.first:%Y-%m-%d %H:%M} has passed in {schedule.zone}.")
    session.add(schedule)
    session.flush()
    return schedule


def _next(schedule: Schedule, after: datetime) -> datetime | None:
    return next_time(schedule.first, ZoneInfo(schedule.zone), schedule.repeat, after)


def get(session: Session, schedule_id: int) -> Schedule:
    if schedule := session.get(Schedule, schedule_id):
        return schedule
    raise NotFoundError("There is no such schedule.")


def page(session: Session, after: int | None = None, limit: int = 50) -> Sequence[Schedule]:
    return newest_first(session, select(Schedule), after, limit)


def cancel(session: Session, schedule: Schedule) -> None:
    """A run that it has started goes on."""
    pending = update(Schedule).where(Schedule.id == schedule.id, Schedule.due_at.is_not(None))
    session.execute(pending.values(due_at=None, cancelled=True))


def fire_due() -> int:
    """Act on the schedules that are due, and give their number. Times missed during an outage count as one.

    The run and the next due time commit together under the row's lock, so any number of schedulers may call this.
    """
    due = select(Schedule, func.now()).where(Schedule.due_at <= func.now()).order_by(Schedule.due_at).limit(1)
    fired = 0
    while True:
        with transaction() as session:
            if not (found := session.execute(due.with_for_update(skip_locked=True)).first()):
                return fired
            schedule, now = found
            try:
                with session.begin_nested():
                    outcome = _fire(session, schedule, now)
            except InputError as error:
                outcome = f"Skipped. {error}"
            schedule.last_at, schedule.last_outcome, schedule.due_at = now, outcome, _next(schedule, now)
        fired += 1


def _fire(session: Session, schedule: Schedule, now: datetime) -> str:
    state = session.scalar(select(Job.state).where(Job.id == schedule.last_job_id))
    if state in UNFINISHED:
        raise ConflictError("still_running", "Its last run has not finished.")
    if (
        state == JobState.DONE
        and schedule.last_dataset_id
        and not datasets.anything_new(session, schedule.last_dataset_id)
    ):
        raise ConflictError("nothing_new", "Nothing new was annotated since its last run.")
    name = f"Schedule {schedule.id}, {now.astimezone(ZoneInfo(schedule.zone)):%Y-%m-%d %H:%M}"
    dataset = datasets.freeze(session, name, wait=False)
    schedule.last_dataset_id = dataset.id
    if schedule.action == "train":
        options = training.Options(**schedule.options)
        start = options.start and serving.present(session, options.start)
        run = training.start(session, dataset, replace(options, start=start))
        schedule.last_job_id = run.job_id
        return f"Started run {run.id}."
    part = schedule.options["part"]
    models = evaluations.present(session, schedule.options["models"])
    evaluation = evaluations.start(session, dataset, models, part and Part(part))
    schedule.last_job_id = evaluation.job_id
    return f"Started evaluation {evaluation.id}."

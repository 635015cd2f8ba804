"""Schedules of retraining and re-scoring."""

from functools import partial
from typing import Any

from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.services.learning import schedules, training
from slapline.services.learning.recurrence import REPEATS
from slapline.store.tables.accounts import Role
from slapline.store.tables.runs import Schedule
from slapline.training.splits import Part
from slapline_web.access import allow
from slapline_web.api.evaluations import ScoringOptionsSchema, TenprintOptionsSchema, tenprint_options
from slapline_web.api.fields import about
from slapline_web.api.training import TrainingOptionsSchema
from slapline_web.context import db
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_schedules", __name__, description="Retraining and scoring at set times.")


class TimingSchema(Schema):
    first = fields.NaiveDateTime(
        required=True,
        metadata={"description": "On the wall clock of `zone`, with no offset.", "format": "local-date-time"},
    )
    zone = fields.String(required=True, metadata=about("Such as Europe/Berlin or UTC."))
    repeat = fields.String(load_default="once", validate=validate.OneOf(REPEATS))


class TrainingScheduleSchema(TimingSchema, TrainingOptionsSchema):
    pass


class ScoringScheduleSchema(TimingSchema, ScoringOptionsSchema):
    pass


class TenprintScheduleSchema(TimingSchema, TenprintOptionsSchema):
    pass


class ScheduleChangesSchema(TrainingOptionsSchema, TenprintOptionsSchema):
    first = fields.NaiveDateTime(metadata={"format": "local-date-time"})
    zone = fields.String()
    repeat = fields.String(validate=validate.OneOf(REPEATS))
    models = fields.List(fields.String())
    part = fields.Enum(Part, by_value=True, allow_none=True)


class ScheduleSchema(TimingSchema):
    id = fields.Integer()
    action = fields.String(validate=validate.OneOf([schedules.TRAIN, schedules.EVALUATE, schedules.EVALUATE_TENPRINTS]))
    options = fields.Dict()
    due_at = fields.DateTime(allow_none=True, metadata=about("Null unless it will fire again."))
    paused = fields.Boolean()
    cancelled = fields.Boolean()
    last_at = fields.DateTime(allow_none=True)
    last_outcome = fields.String(allow_none=True)


@blueprint.route("/schedules")
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(ScheduleSchema))
def index(after: int | None, limit: int) -> Page[Schedule]:
    """List schedules, newest first"""
    return paged(partial(schedules.page, db()), after, limit)


@blueprint.route("/schedules/training", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(TrainingScheduleSchema)
@blueprint.response(201, ScheduleSchema)
def add_training(given: dict[str, Any]) -> Schedule:
    """Schedule retraining"""
    timing = _pop_timing(given)
    return schedules.add_training(db(), training.Options(**given), timing)


@blueprint.route("/schedules/scoring", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(ScoringScheduleSchema)
@blueprint.response(201, ScheduleSchema)
def add_scoring(given: dict[str, Any]) -> Schedule:
    """Schedule re-scoring"""
    return schedules.add_evaluation(db(), given["models"], given["part"], _pop_timing(given))


@blueprint.route("/schedules/tenprints", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(TenprintScheduleSchema)
@blueprint.response(201, ScheduleSchema)
def add_tenprint_scoring(given: dict[str, Any]) -> Schedule:
    """Schedule scoring on an agency's tenprints"""
    timing = _pop_timing(given)
    return schedules.add_tenprint_scoring(db(), tenprint_options(given), timing)


def _pop_timing(given: dict[str, Any]) -> schedules.Timing:
    return schedules.Timing(given.pop("first"), given.pop("zone"), given.pop("repeat"))


@blueprint.route("/schedules/<int:schedule_id>", methods=["PATCH"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(ScheduleChangesSchema)
@blueprint.response(200, ScheduleSchema)
def change(changes: dict[str, Any], schedule_id: int) -> Schedule:
    """Change a schedule's timing or options

    What is left out stays as it is.
    """
    return schedules.change(db(), schedules.get(db(), schedule_id, lock=True), changes)


@blueprint.route("/schedules/<int:schedule_id>/pause", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, ScheduleSchema)
def pause(schedule_id: int) -> Schedule:
    """Pause a schedule"""
    schedule = schedules.get(db(), schedule_id, lock=True)
    schedules.pause(schedule)
    return schedule


@blueprint.route("/schedules/<int:schedule_id>/resume", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, ScheduleSchema)
def resume(schedule_id: int) -> Schedule:
    """Resume a schedule at its next time"""
    schedule = schedules.get(db(), schedule_id, lock=True)
    schedules.resume(db(), schedule)
    return schedule


@blueprint.route("/schedules/<int:schedule_id>/cancel", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, ScheduleSchema)
def cancel(schedule_id: int) -> Schedule:
    """End a schedule, but keep it in the list

    A run that it has started goes on.
    """
    schedule = schedules.get(db(), schedule_id, lock=True)
    schedules.cancel(schedule)
    return schedule


@blueprint.route("/schedules/<int:schedule_id>", methods=["DELETE"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(204)
def remove(schedule_id: int) -> None:
    """Delete a schedule

    Its runs and reports stay.
    """
    schedules.remove(db(), schedules.get(db(), schedule_id, lock=True))

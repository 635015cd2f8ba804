"""What imports, training runs and evaluations share, on pages and in the API."""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import flash, g
from flask_wtf import FlaskForm
from marshmallow import Schema, fields, validate

from slapline.results import InputError
from slapline.services.work import fleet, jobs
from slapline.store.tables.jobs import Job, JobState
from slapline_web.context import db

Made = TypeVar("Made")


def waiting(job: Job) -> str | None:
    """Why a job waits. A whole list costs one query."""
    if "workers" not in g:
        g.workers = fleet.live_workers(db())
    return jobs.why_waiting(db(), job, g.workers)


def submitted(form: FlaskForm, act: Callable[[], Made]) -> Made | None:
    """Act on a valid form and commit. A refusal is shown above the form, which keeps what was typed."""
    if not form.validate_on_submit():
        return None
    try:
        made = act()
    except InputError as error:
        db().rollback()
        flash(str(error), "bad")
        return None
    db().commit()
    return made


def identifier(description: str, **options: Any) -> fields.Integer:
    """The optional id of a row."""
    limits = validate.Range(1, 2**63 - 1)
    return fields.Integer(load_default=None, validate=limits, metadata={"description": description}, **options)


class _Waiting(fields.String):
    def _serialize(self, value: Any, attr: str | None, obj: Any, **kwargs: Any) -> str | None:
        return waiting(value)


class _Failure(fields.String):
    def _serialize(self, value: Any, attr: str | None, obj: Any, **kwargs: Any) -> str | None:
        return str(value.error) if value.state == JobState.FAILED else None


class WorkSchema(Schema):
    """Of anything that has a `job`."""

    state = fields.Enum(JobState, by_value=True, attribute="job.state", dump_only=True)
    waiting = _Waiting(
        attribute="job", allow_none=True, dump_only=True, metadata={"description": "Why no worker is on it."}
    )
    error = _Failure(attribute="job", allow_none=True, dump_only=True)
    attempts = fields.Integer(attribute="job.attempts", dump_only=True)
    created_at = fields.DateTime(attribute="job.created_at", dump_only=True)
    finished_at = fields.DateTime(attribute="job.finished_at", allow_none=True, dump_only=True)

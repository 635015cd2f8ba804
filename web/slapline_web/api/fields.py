"""What the API's schemas share."""

from typing import Any

from marshmallow import Schema, fields

from slapline.store.tables.jobs import JobState
from slapline_web.filters import ID
from slapline_web.waiting import why_waiting

BINARY = {"type": "string", "format": "binary"}


def about(description: str) -> dict[str, str]:
    """A field's `metadata`, which describes it in the OpenAPI document."""
    return {"description": description}


def identifier(description: str, **options: Any) -> fields.Integer:
    """The optional id of a row."""
    return fields.Integer(load_default=None, validate=ID, metadata=about(description), **options)


def waiting_field() -> fields.Function:
    """Of anything that has a `job`."""
    metadata = {"type": ["string", "null"], "description": "Why no worker is on it."}
    return fields.Function(lambda work: why_waiting(work.job), metadata=metadata)


def error_field() -> fields.Function:
    """Of anything that has a `job`."""
    metadata = {"type": ["string", "null"], "description": "Why it failed."}
    return fields.Function(
        lambda work: work.job.error if work.job and work.job.state == JobState.FAILED else None, metadata=metadata
    )


class WorkSchema(Schema):
    """Of an import, a training run or an evaluation."""

    state = fields.Enum(JobState, by_value=True, attribute="job.state", dump_only=True)
    waiting = waiting_field()
    error = error_field()
    attempts = fields.Integer(attribute="job.attempts", dump_only=True)
    created_at = fields.DateTime(attribute="job.created_at", dump_only=True)
    finished_at = fields.DateTime(attribute="job.finished_at", allow_none=True, dump_only=True)

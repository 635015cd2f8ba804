"""The dashboard and the audit log."""

from functools import partial
from typing import Any

from flask import Response
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.services.accounts import audit, audit_reading
from slapline.services.operations import dashboard
from slapline.store.tables.accounts import Role
from slapline.store.tables.audit import AuditEvent
from slapline_web.access import allow, caller
from slapline_web.api.fields import BINARY, about
from slapline_web.context import db
from slapline_web.filters import AuditFilter
from slapline_web.paging import Page, PageQuery, StrictQuery, page_of, paged

blueprint = Blueprint("api_oversight", __name__, description="The dashboard and the audit log.")

_DOWNLOADS = {"jsonl": (audit_reading.json_lines, "application/x-ndjson"), "csv": (audit_reading.csv_lines, "text/csv")}


def _listed(name: str, /, **members: type[fields.Field[Any]]) -> fields.Field[Any]:
    """A list of objects, whose members have these names and types."""
    schema = Schema.from_dict({member: kind(allow_none=True) for member, kind in members.items()}, name=name)
    return fields.List(fields.Nested(schema))


_INT, _TEXT, _TIME, _REAL = fields.Integer, fields.String, fields.DateTime, fields.Float
_PERIODS = Schema.from_dict({"start": _TIME(), "ok": _INT(), "review": _INT(), "failed": _INT()}, name="Period")
_HELD = ("agency_id", "pending", "ok", "review", "failed")
_STORED = ("upload_bytes", "original_bytes", "crop_bytes", "export_bytes", "quota_bytes")


class RecentRunSchema(Schema):
    id = fields.Integer()
    state = fields.String(attribute="job.state")
    done = fields.Float()
    model = fields.String(allow_none=True)


class PlatformSchema(Schema):
    model = fields.String(metadata=about("The one in service."))
    model_bytes = fields.Integer()
    workers = _listed("Worker", name=_TEXT, queues=fields.Raw, device=_TEXT, model=_TEXT, seen_at=_TIME)
    live_workers = fields.List(fields.String())
    runs = fields.List(fields.Nested(RecentRunSchema))
    schedules = _listed("NextSchedule", id=_INT, action=_TEXT, repeat=_TEXT, due_at=_TIME, last_outcome=_TEXT)


class DashboardSchema(Schema):
    queues = _listed("QueueLoad", queue=_TEXT, workers=_INT, running=_INT, waiting=_INT, oldest_seconds=_REAL)
    waits = _listed("Wait", kind=_TEXT, jobs=_INT, since=_TIME, why=_TEXT)
    rate = fields.Float(metadata=about("Slaps a second over the last minute."))
    review_rate = fields.Float(allow_none=True, metadata=about("Over the last 24 hours."))
    hours = fields.List(fields.Nested(_PERIODS))
    days = fields.List(fields.Nested(_PERIODS))
    doubts = fields.Dict(fields.String(), fields.Integer())
    failures = fields.Dict(fields.String(), fields.Integer())
    failed_jobs = _listed("FailedJob", id=_INT, kind=_TEXT, error=_TEXT, finished_at=_TIME)
    agencies = _listed("Holding", agency=_TEXT, **dict.fromkeys((*_HELD, *_STORED), _INT))
    tenprint_scores = _listed(
        "TenprintScore",
        evaluation_id=_INT,
        agency_id=_INT,
        agency=_TEXT,
        model=_TEXT,
        scored_at=_TIME,
        tenprints=_INT,
        confirmed=fields.Dict,
        contradicted=fields.Dict,
    )
    platform = fields.Nested(PlatformSchema, allow_none=True, metadata=about("For platform admins."))


class AuditQuery(AuditFilter, PageQuery):
    pass


class AuditDownloadQuery(AuditFilter, StrictQuery):
    format = fields.String(load_default="jsonl", validate=validate.OneOf(_DOWNLOADS))
    after = fields.Integer(
        load_default=0, validate=validate.Range(0, 2**63 - 1), metadata=about("The last id that you have.")
    )


class AuditEventSchema(Schema):
    id = fields.Integer()
    at = fields.DateTime()
    agency_id = fields.Integer(allow_none=True)
    action = fields.Enum(audit.Action, by_value=True)
    actor = fields.String()
    user_id = fields.Integer(allow_none=True)
    token_id = fields.Integer(allow_none=True)
    address = fields.String(allow_none=True)
    target = fields.String(allow_none=True)
    detail = fields.Dict()


@blueprint.route("/dashboard")
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, DashboardSchema)
def overview() -> dashboard.Overview:
    """Queues, throughput, failures and storage

    An agency admin gets the agency's share.
    """
    return dashboard.overview(db(), caller().overseen_agency_id)


@blueprint.route("/audit")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(AuditQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(AuditEventSchema))
def events(after: int | None, limit: int, **which: Any) -> Page[AuditEvent]:
    """Read the audit log, newest first"""
    chosen = audit_reading.Filter(caller().overseen_agency_id, **which)
    return paged(partial(audit_reading.page, db(), chosen), after, limit)


@blueprint.route("/audit/download")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(AuditDownloadQuery, location="query", as_kwargs=True)
@blueprint.response(200, BINARY, content_type="application/x-ndjson")
@blueprint.alt_response(200, schema=BINARY, content_type="text/csv", success=True)
def download(format: str, after: int, **which: Any) -> Response:
    """Download the audit log, oldest first, as JSON lines or CSV

    To collect it bit by bit, pass the last id that you got as `after`. No entry is missed or repeated.
    """
    audit.record_view(db(), caller(), "audit", audit.Action.DOWNLOAD)
    lines, mimetype = _DOWNLOADS[format]
    found = audit_reading.entries(audit_reading.Filter(caller().overseen_agency_id, **which), after)
    return Response(lines(found), 200, {"Content-Disposition": f"attachment; filename=audit.{format}"}, mimetype)

"""Subjects, and their tenprints with all ten fingers."""

from functools import partial
from typing import Any

from flask import Response, jsonify
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.positions import FINGERS, position_name
from slapline.services.results import tenprints
from slapline.services.results.tenprints import StoredPrint, WholeTenprint
from slapline.services.subjects import subjects
from slapline.store.tables.accounts import Role
from slapline.store.tables.tenprints import Subject
from slapline_web.access import allow, caller, own_batch, own_tenprint
from slapline_web.api.fields import about
from slapline_web.api.slaps import ReasonSchema
from slapline_web.context import db
from slapline_web.filters import SubjectFilter
from slapline_web.paging import Page, PageQuery, page_of, paged
from slapline_web.viewing import print_url, record_view

blueprint = Blueprint("api_subjects", __name__, description="Subjects and their tenprints, across batches.")


class SubjectQuery(SubjectFilter, PageQuery):
    pass


class SubjectSchema(Schema):
    id = fields.Integer(required=True)
    name = fields.String(required=True)


class PrintSchema(Schema):
    impression = fields.Integer(required=True)
    position = fields.Integer(required=True)
    slap = fields.Integer(allow_none=True, metadata=about("The slap that it is cut from, if any."))
    rolled = fields.Boolean(required=True)
    image = fields.String(allow_none=True, metadata=about("The path of its PNG, once a worker has read it."))
    nfiq2 = fields.Integer(allow_none=True, metadata=about("Null until its batch is scored for quality."))
    confidence = fields.Float(allow_none=True, metadata=about("Of the label and the box in a slap."))


class CheckedFingerSchema(Schema):
    position = fields.Integer(required=True)
    check = fields.String(allow_none=True, metadata=about("`confirmed`, `contradicted` or `unverified`."))


class TenprintFingerSchema(CheckedFingerSchema):
    name = fields.String(required=True)
    absent = fields.Boolean(required=True, metadata=about("Whether it is declared to have left no print."))
    prints = fields.List(fields.Nested(PrintSchema), required=True)


class ContradictionSchema(ReasonSchema):
    positions = fields.List(fields.Integer(), required=True)


class _TenprintSchema(Schema):
    id = fields.Integer(required=True)
    sources = fields.List(fields.String(), required=True)
    subject = fields.String(allow_none=True)
    transaction = fields.String(allow_none=True)
    status = fields.String(required=True, validate=validate.OneOf(["ok", "review", "pending"]))
    reasons = fields.List(fields.Nested(ContradictionSchema), required=True)
    reviewed = fields.Boolean(required=True, metadata=about("Whether an examiner has decided its order."))


class TenprintRecordSchema(_TenprintSchema):
    """Describes a line of tenprints.jsonl, and dumps nothing."""

    impressions = fields.List(fields.Dict(), required=True)
    fingers = fields.List(fields.Nested(CheckedFingerSchema), required=True)
    moves = fields.List(fields.Dict(), required=True)
    settled = fields.List(fields.Integer(), required=True)


class TenprintSchema(_TenprintSchema):
    batch_id = fields.Integer(required=True)
    subject_id = fields.Integer(allow_none=True)
    revision = fields.Integer(required=True)
    created_at = fields.DateTime(required=True)
    slaps = fields.List(fields.Integer(), required=True)
    fingers = fields.List(fields.Nested(TenprintFingerSchema), required=True, metadata=about("All ten."))
    excluded = fields.List(fields.Nested(PrintSchema), metadata=about("Single fingers that were taken out."))


class SubjectDetailSchema(SubjectSchema):
    tenprints = fields.List(fields.Nested(TenprintSchema), required=True)
    next = fields.Integer(allow_none=True, metadata=about("The `after` that gives more tenprints, or null."))


def describe(tenprint: WholeTenprint) -> dict[str, Any]:
    """A tenprint in the form of `TenprintSchema`."""
    row, absent, checks = tenprint.row, tenprint.absent, tenprint.checks
    fingers = [
        {
            "position": position,
            "name": position_name(position),
            "check": checks.get(position),
            "absent": position in absent,
            "prints": [_describe_print(each) for each in tenprint.prints_of(position)],
        }
        for position in FINGERS
    ]
    return tenprints.record_of(tenprint) | {
        "batch_id": row.batch_id,
        "subject_id": row.subject_id,
        "created_at": row.created_at,
        "slaps": [slap.id for slap in tenprint.slaps],
        "fingers": fingers,
        "revision": row.revision,
        "excluded": [_describe_print(each) for each in tenprint.excluded_prints],
    }


def _describe_print(shown: StoredPrint) -> dict[str, Any]:
    return {
        "impression": shown.impression.id,
        "position": shown.position,
        "slap": shown.impression.slap_id,
        "rolled": shown.is_rolled,
        "image": print_url(shown),
        "nfiq2": shown.nfiq2,
        "confidence": shown.confidence,
    }


@blueprint.route("/subjects")
@allow(Role.UPLOADER)
@blueprint.arguments(SubjectQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(SubjectSchema))
def index(search: str | None, after: int | None, limit: int) -> Page[Subject]:
    """List or search the agency's subjects, newest first"""
    return paged(partial(subjects.page, db(), caller().agency_id, search), after, limit)


@blueprint.route("/subjects/<int:subject_id>")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, SubjectDetailSchema)
def show(subject_id: int, after: int | None, limit: int) -> dict[str, Any]:
    """Read a subject, with its tenprints in all batches, newest first"""
    subject = subjects.get(db(), caller().agency_id, subject_id)
    page = paged(partial(tenprints.of_subject, db(), subject.id), after, limit)
    record_view(f"subject:{subject.id}")
    described = [describe(tenprint) for tenprint in page["items"]]
    return {"id": subject.id, "name": subject.name, "tenprints": described, "next": page["next"]}


@blueprint.route("/tenprints/<int:tenprint_id>")
@allow(Role.UPLOADER)
@blueprint.response(200, TenprintSchema)
def show_tenprint(tenprint_id: int) -> dict[str, Any]:
    """Read a tenprint, with the prints of all ten fingers"""
    tenprint = own_tenprint(tenprint_id)
    record_view(f"tenprint:{tenprint.id}")
    return describe(tenprint)


@blueprint.route("/batches/<int:batch_id>/tenprints")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(TenprintRecordSchema))
def list_tenprints(batch_id: int, after: int | None, limit: int) -> Response:
    """List a batch's tenprints as lines of tenprints.jsonl, in order of arrival"""
    page = paged(partial(tenprints.of_batch, db(), own_batch(batch_id).id), after, limit)
    return jsonify(items=[tenprints.record_of(tenprint) for tenprint in page["items"]], next=page["next"])

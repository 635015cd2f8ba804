"""Exports of batches."""

from functools import partial
from itertools import chain
from typing import Any

from flask import Response, abort, request, url_for
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.output.options import Sender
from slapline.services.results import exports, slaps
from slapline.services.results.tenprint_output import sender_of
from slapline.store import objects
from slapline.store.tables.accounts import Agency, Role
from slapline.store.tables.exports import Export, ExportPart
from slapline_web.access import allow, caller
from slapline_web.api.fields import BINARY, about, waiting_field
from slapline_web.context import commit_early, db
from slapline_web.filters import SlapFilterSchema
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_exports", __name__, description="Batches as zips of crops, results and transactions.")


class NewExportSchema(Schema):
    filter = fields.Nested(SlapFilterSchema, load_default=dict)
    crops = fields.String(load_default="png", validate=validate.OneOf(exports.CROPS))
    transactions = fields.Boolean(load_default=False, metadata=about("Add them, with boxes written in."))
    type_14 = fields.Boolean(
        load_default=False, metadata=about("Add every tenprint as a transaction of Type-14 records.")
    )
    to_bucket = fields.Boolean(load_default=False, metadata=about("Also write it to the agency's bucket."))
    at_once = fields.Boolean(load_default=False, metadata=about("Do not wait for slaps with no result yet."))


def _part_url(part: ExportPart) -> str:
    return url_for("api_exports.download", export_id=part.export_id, number=part.number)


class SenderSchema(Schema):
    transaction_type = fields.String()
    destination = fields.String()
    origin = fields.String()
    vendor = fields.String()
    subject_field = fields.String(allow_none=True)


class ExportPartSchema(Schema):
    number = fields.Integer()
    url = fields.Function(_part_url, metadata={"type": "string"})
    size = fields.Integer()
    sha256 = fields.String()
    ok = fields.Integer()
    review = fields.Integer()
    failed = fields.Integer()


class ExportSchema(NewExportSchema):
    id = fields.Integer()
    batch_id = fields.Integer()
    filter = fields.Dict()  # type: ignore[assignment]
    state = fields.Function(exports.state, metadata={"enum": [state.value for state in exports.State]})
    waiting = waiting_field()
    error = fields.String(allow_none=True)
    outdated = fields.Function(
        exports.is_outdated, metadata={"type": "boolean", "description": "The batch has changed since it began."}
    )
    requested_by = fields.String()
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_none=True)
    parts = fields.List(fields.Nested(ExportPartSchema))


@blueprint.route("/batches/<int:batch_id>/exports", methods=["POST"])
@allow(Role.UPLOADER)
@blueprint.arguments(NewExportSchema)
@blueprint.response(202, ExportSchema)
def create(options: dict[str, Any], batch_id: int) -> Export:
    """Export a batch, or a filtered part of it

    Read the export until its `state` is `ready`, then download each of its `parts`.
    """
    return exports.create(db(), caller(), batch_id, slaps.Filter(**options.pop("filter")), **options)


@blueprint.route("/exports")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(ExportSchema))
def index(after: int | None, limit: int) -> Page[Export]:
    """List exports, newest first"""
    return paged(partial(exports.page, db(), caller().agency_id), after, limit)


@blueprint.route("/exports/<int:export_id>")
@allow(Role.UPLOADER)
@blueprint.response(200, ExportSchema)
def show(export_id: int) -> Export:
    """Read an export"""
    return exports.get(db(), caller().agency_id, export_id)


@blueprint.route("/exports/<int:export_id>", methods=["DELETE"])
@allow(Role.UPLOADER)
@blueprint.response(204)
def remove(export_id: int) -> None:
    """Cancel an export, or remove its zips"""
    exports.withdraw(db(), caller(), export_id)


@blueprint.route("/exports/<int:export_id>/parts/<int:number>")
@allow(Role.UPLOADER)
@blueprint.response(200, BINARY, content_type="application/zip")
@blueprint.alt_response(206, schema=BINARY, content_type="application/zip", success=True)
def download(export_id: int, number: int) -> Response:
    """Download one zip of an export

    A `Range` header resumes a download.
    """
    part = exports.open_part(db(), caller(), export_id, number)
    commit_early()
    response = Response(mimetype="application/zip")
    start, stop = 0, part.size
    if request.range and request.if_range.etag in (None, part.sha256):
        start, stop = request.range.range_for_length(part.size) or abort(416, f"The zip has {part.size} bytes.")
        response.status_code = 206
        response.content_range.set(start, stop, part.size)
    chunks = objects.chunks(part.key, start, stop - start)
    # Reading the first chunk here turns an outage into an error, and not into a short file.
    response.response = chain([next(chunks)], chunks)
    response.content_length, response.accept_ranges = stop - start, "bytes"
    response.set_etag(part.sha256)
    response.headers.set("Content-Disposition", "attachment", filename=f"slapline-export-{export_id}-{number}.zip")
    return response


@blueprint.route("/sender")
@allow(Role.UPLOADER)
@blueprint.response(200, SenderSchema)
def sender() -> Sender:
    """What the transactions that are written for your agency say of it"""
    return sender_of(db().get_one(Agency, caller().agency_id))

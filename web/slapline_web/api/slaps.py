"""Results, in the records that `slapline segment` writes."""

import io
import json
import zipfile
from functools import partial
from typing import Any

from flask import Response, jsonify
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate
from webargs.fields import DelimitedList

from slapline.fingers import Hand
from slapline.results import PpiSource
from slapline.services.accounts import audit
from slapline.services.results import slaps
from slapline.store.tables.accounts import Role
from slapline.store.tables.slaps import StoredSlap
from slapline_web.access import allow, caller, own_batch, own_slap
from slapline_web.api.fields import BINARY, about
from slapline_web.context import commit_early, db
from slapline_web.filters import STATUSES, SlapFilterSchema
from slapline_web.openapi import ROOT
from slapline_web.paging import PageQuery, page_of, paged
from slapline_web.viewing import record_view

blueprint = Blueprint("api_slaps", __name__, description="Results: a record for each slap and each failed file.")

BUNDLE_SLAPS = 32


class ReasonSchema(Schema):
    code = fields.String(required=True)
    message = fields.String(required=True)


class FingerRecordSchema(Schema):
    position = fields.Integer(required=True, metadata=about("1-5 right thumb to little, 6-10 left."))
    cx = fields.Float(required=True)
    cy = fields.Float(required=True)
    width = fields.Float(required=True)
    height = fields.Float(required=True, metadata=about("Along the finger."))
    angle = fields.Float(required=True, metadata=about("Degrees counter-clockwise; 0 with the tip up."))
    confidence = fields.Float(required=True)
    crop = fields.String(required=True, metadata=about("The path of its PNG on this server."))
    nfiq2 = fields.Integer()


class RecordSchema(Schema):
    """Describes what `slapline.formats.records` makes, and dumps nothing."""

    id = fields.Integer(required=True)
    format = fields.Integer(required=True)
    source = fields.String(required=True)
    part = fields.Integer(allow_none=True, metadata=about("The record of a transaction, or a TIFF's page."))
    code = fields.Integer(allow_none=True, metadata=about("The position code that the record gives."))
    transaction = fields.String(allow_none=True)
    subject = fields.String(allow_none=True)
    age_group = fields.String(allow_none=True)
    page = fields.Integer(allow_none=True, metadata=about("In a file of several pages, from 0."))
    region = fields.Dict(allow_none=True, metadata=about("The slap's box, if it is a part of a page."))
    status = fields.String(required=True, validate=validate.OneOf(STATUSES))
    reasons = fields.List(fields.Nested(ReasonSchema), required=True)
    hand = fields.Enum(Hand, by_value=True, allow_none=True)
    ppi = fields.Integer(allow_none=True)
    ppi_source = fields.Enum(PpiSource, by_value=True, allow_none=True)
    negative = fields.Boolean(metadata=about("Whether the image has light ridges on a dark ground."))
    settled_by_ridges = fields.Boolean(metadata=about("Whether the sequence check decided its labels."))
    model = fields.String(allow_none=True)
    confidence = fields.Float(required=True)
    fingers = fields.List(fields.Nested(FingerRecordSchema), required=True)
    file = fields.Integer(metadata=about("Its id among the batch's files."))
    tenprint = fields.Integer(metadata=about("The id of its tenprint."))
    sha256 = fields.String(allow_none=True)
    duplicate_of = fields.Integer(allow_none=True)
    reviewed = fields.Boolean(metadata=about("Whether a person has confirmed or corrected it."))


class SlapQuery(SlapFilterSchema, PageQuery):
    pass


class BundleQuery(Schema):
    ids = DelimitedList(fields.Integer(), required=True, validate=validate.Length(1, BUNDLE_SLAPS))
    crops = fields.Boolean(load_default=True)


def _record(row: StoredSlap) -> dict[str, Any]:
    # `url_for` would take a third of a list's time.
    crops = f"{ROOT}/slaps/{row.id}/crops"
    return slaps.record_of(row, {finger.position: f"{crops}/{finger.position}" for finger in row.fingers})


@blueprint.route("/batches/<int:batch_id>/slaps")
@allow(Role.UPLOADER)
@blueprint.arguments(SlapQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(RecordSchema))
def index(batch_id: int, after: int | None, limit: int, **which: Any) -> Response:
    """List a batch's results, in order of arrival"""
    page = paged(partial(slaps.page, db(), own_batch(batch_id), slaps.Filter(**which)), after, limit)
    return jsonify(items=[_record(row) for row in page["items"]], next=page["next"])


@blueprint.route("/slaps/<int:slap_id>")
@allow(Role.UPLOADER)
@blueprint.response(200, RecordSchema)
def show(slap_id: int) -> Response:
    """Read one result"""
    row = own_slap(slap_id)
    record_view(f"slap:{row.id}")
    return jsonify(_record(row))


@blueprint.route("/slaps")
@allow(Role.UPLOADER)
@blueprint.arguments(BundleQuery, location="query", as_kwargs=True)
@blueprint.response(200, BINARY, content_type="application/zip")
def bundle(ids: list[int], crops: bool) -> Response:
    """Fetch several results with their crops, in one zip

    It holds `ID.json` for each slap and `ID/POSITION.png` for each finger. For a whole batch, make an export.
    """
    rows = slaps.several(db(), caller().agency_id, ids)
    if crops:
        audit.record_each(db(), audit.Action.VIEW, caller(), [f"slap:{row.id}" for row in rows])
    commit_early()
    pngs = slaps.crops_of(rows) if crops else {}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for row in rows:
            archive.writestr(f"{row.id}.json", json.dumps(_record(row)))
            for position, png in pngs.get(row.id, {}).items():
                archive.writestr(f"{row.id}/{position}.png", png)
    return Response(packed.getvalue(), mimetype="application/zip")

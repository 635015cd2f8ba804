"""One call: files in, and their boxes, crops and sequence check out."""

from typing import Any

from flask import Response, request
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.fingers import Hand
from slapline.formats.archives import InputFile
from slapline.formats.limits import PPI_RANGE
from slapline.formats.manifest import LONGEST_TEXT
from slapline.formats.names import clean_name
from slapline.output.options import CropFormat
from slapline.results import InputError
from slapline.services.one_call import calls
from slapline.services.one_call.engines import engines
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller
from slapline_web.api.fields import BINARY, about
from slapline_web.api.slaps import FingerRecordSchema, RecordSchema
from slapline_web.context import commit_early, db
from slapline_web.protection import takes_bytes

blueprint = Blueprint("api_segment", __name__, description="Segmenting in one call, which stores nothing.")

REQUEST_BYTES = 32 << 20


class SegmentFormSchema(Schema):
    files = fields.List(fields.Raw(metadata=BINARY), metadata=about("Images, transactions, ISO records or cards."))
    subject = fields.String(
        validate=validate.Length(max=LONGEST_TEXT),
        metadata=about("Says that all files are of this person, so that loose images are checked against each other."),
    )
    hand = fields.Enum(Hand, by_value=True, metadata=about("Declares the hand of every slap."))
    absent = fields.List(fields.String(), metadata=about("Declares positions absent, such as 4,5."))
    ppi = fields.Float(validate=validate.Range(*PPI_RANGE), metadata=about("Overrides the files' resolution."))
    crops = fields.Enum(CropFormat, by_value=True, load_default=CropFormat.PNG)
    check = fields.Boolean(load_default=True, metadata=about("Whether to run the sequence check."))


class SegmentedFingerSchema(FingerRecordSchema):
    crop = fields.String(required=True, allow_none=True, metadata=about("A data: URL, or null without crops."))


class SegmentedSlapSchema(RecordSchema):
    class Meta:
        exclude = ("id", "file", "tenprint", "sha256", "duplicate_of", "reviewed")

    fingers = fields.List(fields.Nested(SegmentedFingerSchema), required=True)


class SegmentedSchema(Schema):
    results = fields.List(fields.Nested(SegmentedSlapSchema), required=True, metadata=about("As in results.jsonl."))
    tenprints = fields.List(fields.Dict(), required=True, metadata=about("As in tenprints.jsonl."))
    passed_over = fields.List(fields.Dict(), metadata=about("Blank pages and backs of cards, if there were any."))


@blueprint.route("/segment", methods=["POST"])
@allow(Role.UPLOADER)
@takes_bytes(REQUEST_BYTES)
@blueprint.arguments(SegmentFormSchema, location="form", content_type="multipart/form-data", as_kwargs=True)
@blueprint.response(200, SegmentedSchema)
def segment(**options: Any) -> Response:
    """Segment files and check their sequence, in one call

    Up to 40 files, 40 slaps and 32 MiB. It uses the model in service and the agency's review threshold and least
    NFIQ 2 score, and stores only an audit entry. When too many calls wait, it answers 503 with the code `overloaded`.
    """
    if request.args:
        raise InputError("invalid_request", "Send the options as fields of the form, and not in the address.")
    # A part whose filename cannot be parsed arrives as a plain field, and must not be passed over in silence.
    if "files" in options:
        raise InputError("no_files", "Each file needs a well-formed filename.")
    files = [InputFile(clean_name(each.filename or ""), each.read()) for _, each in request.files.items(multi=True)]
    call, model = calls.prepare(db(), caller(), files, **options)
    commit_early()
    answer = engines().segment(call, model)
    calls.record(db(), caller(), call, model)
    return Response(answer, mimetype="application/json")

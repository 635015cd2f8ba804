"""Batches and the controls over them."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from flask import abort
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.fingers import Hand
from slapline.formats.limits import PPI_RANGE
from slapline.positions import FINGERS
from slapline.services.accounts.callers import require
from slapline.services.ingest import batches, progress
from slapline.services.work import serving
from slapline.store.tables.accounts import Role
from slapline.store.tables.batches import Batch
from slapline_web.access import allow, caller, own_batch
from slapline_web.api.fields import about
from slapline_web.context import db
from slapline_web.filters import CONTROLS
from slapline_web.paging import PageQuery, page_of, paged

blueprint = Blueprint("api_batches", __name__, description="A batch holds the files that are sent together.")

_LINE = validate.Length(1, batches.MAX_NAME)


class ModelChoiceSchema(Schema):
    model = fields.String(allow_none=True, metadata=about("Null follows the model in service."))


class ModelNamesSchema(Schema):
    models = fields.List(fields.String())


class NewBatchSchema(ModelChoiceSchema):
    name = fields.String(required=True, validate=_LINE)
    request_key = fields.String(validate=_LINE, load_only=True, metadata=about("The same key gives the same batch."))
    hand = fields.Enum(Hand, by_value=True, allow_none=True, metadata=about("Declares the hand of every slap."))
    absent = fields.List(
        fields.Integer(validate=validate.OneOf(FINGERS)), metadata=about("Declares positions absent in every slap.")
    )
    ppi = fields.Float(allow_none=True, validate=validate.Range(*PPI_RANGE), metadata=about("Overrides the files'."))
    quality = fields.Boolean(metadata=about("Whether each finger gets an NFIQ 2 score."))
    annotated = fields.Boolean(metadata=about("For admins: its files bring their own boxes, and wait for an import."))


class CountsSchema(Schema):
    files = fields.Integer()
    duplicates = fields.Integer()
    missing = fields.Integer(metadata=about("Files that were announced and have not arrived."))
    unreadable = fields.Integer(metadata=about("Files that failed before they gave a slap."))
    slaps = fields.Integer(metadata=about("The number of results: an unreadable file counts as one that failed."))
    pending = fields.Integer()
    ok = fields.Integer()
    review = fields.Integer()
    failed = fields.Integer()


class BatchSchema(NewBatchSchema):
    id = fields.Integer()
    created_at = fields.DateTime()
    counts = fields.Nested(CountsSchema)
    phase = fields.Enum(progress.Phase, by_value=True)
    finished = fields.Boolean(metadata=about("Whether all that was sent or announced so far has its outcome."))
    closed_at = fields.DateTime(allow_none=True, metadata=about("Set while it takes no more files."))
    finished_at = fields.DateTime(allow_none=True, metadata=about("When it was closed and had all its outcomes."))
    can_retry = fields.Boolean(metadata=about("Whether a retry could change anything."))
    rate = fields.Float(allow_none=True, metadata=about("Slaps a second."))
    seconds_left = fields.Float(allow_none=True)
    waiting = fields.String(allow_none=True, metadata=about("Why no worker is on it."))
    interrupted = fields.Integer(metadata=about("Uploads that stopped half way."))


def _described(found: Sequence[Batch]) -> list[dict[str, Any]]:
    states = progress.of(db(), found)
    return [{**vars(batch), **asdict(states[batch.id]), "counts": batch} for batch in found if batch.id in states]


def _one(batch: Batch) -> dict[str, Any]:
    return next(iter(_described([batch])), None) or abort(404, "The batch was deleted.")


@blueprint.route("/batches")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(BatchSchema))
def index(after: int | None, limit: int) -> dict[str, Any]:
    """List batches, newest first"""
    page = paged(partial(batches.page, db(), caller().agency_id), after, limit)
    return {**page, "items": _described(page["items"])}


@blueprint.route("/batches", methods=["POST"])
@allow(Role.UPLOADER)
@blueprint.arguments(NewBatchSchema)
@blueprint.response(201, BatchSchema)
def create(options: dict[str, Any]) -> dict[str, Any]:
    """Make a batch

    It takes files until it is closed. Only a batch that is closed announces its finishing.
    """
    if options.get("annotated"):
        require(caller(), Role.AGENCY_ADMIN, "import annotations")
    batch = batches.create(db(), caller().agency_id, **options)
    return _one(batch)


@blueprint.route("/batches/<int:batch_id>")
@allow(Role.UPLOADER)
@blueprint.response(200, BatchSchema)
def show(batch_id: int) -> dict[str, Any]:
    """Read a batch's progress"""
    return _one(own_batch(batch_id))


@blueprint.route(
    f"/batches/<int:batch_id>/<any({', '.join(CONTROLS)}):control>",
    methods=["POST"],
    parameters=[{"in": "path", "name": "control", "schema": {"type": "string", "enum": list(CONTROLS)}}],
)
@allow(Role.UPLOADER)
@blueprint.response(200, BatchSchema)
def control(batch_id: int, control: str) -> dict[str, Any]:
    """Pause, resume, cancel, retry, close or reopen a batch, check its sequences again, or score it with NFIQ 2

    Cancelling keeps the results and fails the rest. Retrying queues whatever failed.
    """
    CONTROLS[control](db(), batch := own_batch(batch_id))
    return _one(batch)


@blueprint.route("/batches/<int:batch_id>/segment", methods=["POST"])
@allow(Role.UPLOADER)
@blueprint.arguments(ModelChoiceSchema)
@blueprint.response(200, BatchSchema)
def segment_again(choice: dict[str, Any], batch_id: int) -> dict[str, Any]:
    """Segment a batch again

    A slap that a person has confirmed or corrected is left as it is.
    """
    batches.segment_again(db(), batch := own_batch(batch_id), **choice)
    return _one(batch)


@blueprint.route("/batches/models")
@allow(Role.UPLOADER)
@blueprint.response(200, ModelNamesSchema)
def models() -> dict[str, Any]:
    """List the models that a batch can name"""
    return {"models": serving.names(db())}


@blueprint.route("/batches/<int:batch_id>/samples", methods=["POST"])
@allow(Role.UPLOADER)
@blueprint.response(202, BatchSchema)
def samples(batch_id: int) -> dict[str, Any]:
    """Have a worker add some synthetic slaps"""
    batches.add_samples(db(), batch := own_batch(batch_id))
    return _one(batch)

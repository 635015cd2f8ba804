"""The review queue and corrections. The editor uses nothing else."""

from datetime import datetime
from functools import partial
from typing import Any

from flask import url_for
from flask_smorest import Blueprint
from marshmallow import Schema, fields, post_load, validate

from slapline.fingers import Finger, Hand
from slapline.formats.limits import PPI_RANGE
from slapline.formats.records import Origin, to_record
from slapline.geometry import Box
from slapline.results import Doubt, Status
from slapline.services.results import corrections, history, review, review_queue, slaps, tenprint_review
from slapline.store.tables.accounts import Role
from slapline.store.tables.review import Correction, Hold, Verdict
from slapline.store.tables.slaps import StoredSlap
from slapline_web.access import allow, caller, own_batch, own_slap
from slapline_web.api.fields import about
from slapline_web.api.slaps import ReasonSchema
from slapline_web.context import db
from slapline_web.filters import ID, QueueFilter
from slapline_web.paging import PageQuery, paged
from slapline_web.viewing import record_view

blueprint = Blueprint("api_review", __name__, description="The review queue and corrections.")

_MOST_SKIPPED = 1000
_COORDINATE = validate.Range(-1e6, 1e6)


class _Place(fields.Field[tuple[float, int]]):
    """A place in the queue, which is a confidence and an id, as text."""

    def _serialize(self, value: tuple[float, int] | None, *_: Any, **__: Any) -> str | None:
        return None if value is None else f"{value[0]}_{value[1]}"

    def _deserialize(self, value: str, *_: Any, **__: Any) -> tuple[float, int]:
        confidence, _mark, slap_id = value.partition("_")
        return fields.Float().deserialize(confidence), fields.Integer(validate=ID).deserialize(slap_id)


class QueueScope(QueueFilter):
    tenprints = fields.Boolean(
        load_default=False,
        metadata=about("Whether tenprints with a contradiction are in the queue, in place of their slaps."),
    )


class QueueQuery(QueueScope, PageQuery):
    after = _Place(  # type: ignore[assignment]
        load_default=None,
        allow_none=False,
        metadata={"type": "string", "description": "The `next` of the page before."},
    )


class QueuedSchema(Schema):
    kind = fields.String(validate=validate.OneOf(["slap", "tenprint"]))
    id = fields.Integer()
    batch_id = fields.Integer()
    source = fields.String()
    confidence = fields.Float(metadata=about("-1 for a tenprint, which stands before all slaps."))
    reasons = fields.List(fields.Nested(ReasonSchema))
    held_by = fields.String(allow_none=True)


class ReviewQueueSchema(Schema):
    waiting = fields.Integer(metadata=about("Slaps."))
    tenprints_waiting = fields.Integer()
    reasons = fields.Dict(fields.String(), fields.Integer(), metadata=about("Slaps by reason."))
    items = fields.List(fields.Nested(QueuedSchema))
    next = _Place(metadata={"type": ["string", "null"], "description": "Null on the last page."})


class ClaimRequestSchema(QueueScope):
    skip_tenprints = fields.List(
        fields.Integer(validate=ID), load_default=list, validate=validate.Length(max=_MOST_SKIPPED)
    )
    skip = fields.List(
        fields.Integer(validate=ID),
        load_default=list,
        validate=validate.Length(max=_MOST_SKIPPED),
        metadata=about("Slaps that you have open or have passed."),
    )


class FingerBoxSchema(Schema):
    position = fields.Integer(required=True, validate=validate.Range(1, 10))
    cx = fields.Float(required=True, validate=_COORDINATE)
    cy = fields.Float(required=True, validate=_COORDINATE)
    width = fields.Float(required=True, validate=_COORDINATE)
    height = fields.Float(required=True, validate=_COORDINATE)
    angle = fields.Float(required=True, validate=_COORDINATE)
    confidence = fields.Float(dump_only=True)

    @post_load
    def _finger(self, values: dict[str, Any], **_: object) -> Finger:
        return Finger(values.pop("position"), Box(**values))


class AnswerSchema(Schema):
    status = fields.String(validate=validate.OneOf([status.value for status in Status]))
    reasons = fields.List(fields.Nested(ReasonSchema))
    hand = fields.String(allow_none=True)
    ppi = fields.Integer(allow_none=True)
    model = fields.String(allow_none=True)
    confidence = fields.Float()
    fingers = fields.List(fields.Nested(FingerBoxSchema))


class HeldSlapSchema(AnswerSchema):
    id = fields.Integer()
    revision = fields.Integer(metadata=about("Send it back with the correction."))
    held_until = fields.DateTime()
    source = fields.String()
    code = fields.Integer(allow_none=True)
    batch_name = fields.String()
    reviewed = fields.Boolean()
    saved_by_you = fields.Boolean(metadata=about("Whether its latest correction is yours."))
    width = fields.Integer()
    height = fields.Integer()
    image = fields.String()
    page = fields.String()
    editor = fields.String()
    card_boxes = fields.String(allow_none=True, metadata=about("The page of its card's boxes, if they are in doubt."))


class ClaimSchema(Schema):
    slap = fields.Nested(HeldSlapSchema, allow_none=True, metadata=about("Null if no slap is free."))
    tenprint = fields.Integer(allow_none=True, metadata=about("The id of one that is held in its place."))
    waiting = fields.Integer(metadata=about("Slaps."))
    tenprints_waiting = fields.Integer()


class ReleaseQuery(Schema):
    until = fields.AwareDateTime(load_default=None, metadata=about("Only the hold with this `held_until`."))


class RejectionSchema(Schema):
    revision = fields.Integer(required=True)


class NewCorrectionSchema(RejectionSchema):
    hand = fields.Enum(
        Hand, by_value=True, required=True, allow_none=True, metadata=about("Null for both index fingers.")
    )
    fingers = fields.List(fields.Nested(FingerBoxSchema), required=True, validate=validate.Length(1, 4))
    ppi = fields.Integer(validate=validate.Range(*PPI_RANGE), metadata=about("Unchanged unless given."))


class CorrectionSchema(Schema):
    id = fields.Integer()
    verdict = fields.Enum(Verdict, by_value=True)
    examiner = fields.String()
    created_at = fields.DateTime()
    before = fields.Nested(AnswerSchema)
    after = fields.Nested(AnswerSchema)
    changes = fields.Function(
        lambda correction: history.changes(correction.before, correction.after),
        metadata={"type": "array", "items": {"type": "string"}, "description": "A sentence for each difference."},
    )


class HistorySchema(Schema):
    items = fields.List(fields.Nested(CorrectionSchema))


def _held(row: StoredSlap, hold: Hold) -> dict[str, Any]:
    # Unlike a result's record, this has the boxes of a card's slap in the pixels of the slap's own image.
    record = to_record(slaps.result_of(row), Origin(row.source, code=row.impression.code))
    saved = history.of_slap(db(), row.id)
    if row.status is Status.FAILED:
        # A rejection is undone by accepting the boxes that it took away.
        earlier = [each.before for each in saved if each.before["fingers"]]
        record |= {name: earlier[0][name] for name in ("hand", "fingers") if earlier}
    is_card_unsure = any(reason["code"] == Doubt.CARD_UNSURE for reason in record["reasons"])
    record |= {
        "id": row.id,
        "reviewed": row.reviewed_at is not None,
        "revision": row.revision,
        "saved_by_you": bool(saved) and saved[0].examiner == caller().name,
        "held_until": hold.expires_at,
        "batch_name": own_batch(row.batch_id).name,
        "width": row.width,
        "height": row.height,
        "image": url_for("images.slap", slap_id=row.id),
        "page": url_for("slaps.show", slap_id=row.id),
        "editor": url_for("review.edit", slap_id=row.id),
        "card_boxes": url_for("cards.boxes", tenprint_id=row.impression.tenprint_id) if is_card_unsure else None,
    }
    record_view(f"slap:{row.id}")
    return record


@blueprint.route("/review/queue")
@allow(Role.EXAMINER)
@blueprint.arguments(QueueQuery, location="query", as_kwargs=True)
@blueprint.response(200, ReviewQueueSchema)
def queue(
    reason: str | None, batch: int | None, tenprints: bool, after: tuple[float, int] | None, limit: int
) -> dict[str, Any]:
    """List the queue, least confident first"""
    agency_id, batch_id = caller().agency_id, batch and own_batch(batch).id
    fetch = partial(review_queue.page, db(), agency_id, reason, batch_id, with_tenprints=tenprints)
    return {
        "waiting": review.waiting(db(), agency_id, reason, batch_id),
        "tenprints_waiting": tenprint_review.waiting(db(), agency_id, reason, batch_id),
        "reasons": review.reasons(db(), agency_id, batch_id),
        **paged(fetch, after, limit, key=lambda entry: (entry.confidence, entry.id)),
    }


@blueprint.route("/review/claims", methods=["POST"])
@allow(Role.EXAMINER)
@blueprint.arguments(ClaimRequestSchema, as_kwargs=True)
@blueprint.response(200, ClaimSchema)
def claim(
    reason: str | None, batch: int | None, tenprints: bool, skip: list[int], skip_tenprints: list[int]
) -> dict[str, Any]:
    """Hold the next slap or tenprint of the queue

    For five minutes nobody else is given it or can save it.
    """
    agency_id, batch_id = caller().agency_id, batch and own_batch(batch).id
    tenprint = tenprint_review.claim(db(), caller(), reason, batch_id, skip_tenprints) if tenprints else None
    claimed = None if tenprint else review.claim(db(), caller(), reason, batch_id, skip, with_tenprints=tenprints)
    return {
        "slap": claimed and _held(*claimed),
        "tenprint": tenprint and tenprint.id,
        "waiting": review.waiting(db(), agency_id, reason, batch_id),
        "tenprints_waiting": tenprint_review.waiting(db(), agency_id, reason, batch_id),
    }


@blueprint.route("/slaps/<int:slap_id>/hold", methods=["PUT"])
@allow(Role.EXAMINER)
@blueprint.response(200, HeldSlapSchema)
def hold(slap_id: int) -> dict[str, Any]:
    """Hold any slap for correction, or renew your hold"""
    return _held(*review.hold(db(), caller(), slap_id))


@blueprint.route("/slaps/<int:slap_id>/hold", methods=["DELETE"])
@allow(Role.EXAMINER)
@blueprint.arguments(ReleaseQuery, location="query", as_kwargs=True)
@blueprint.response(204)
def release(slap_id: int, until: datetime | None) -> None:
    """Let go of a slap"""
    review.release(db(), caller(), own_slap(slap_id).id, until)


@blueprint.route("/slaps/<int:slap_id>/corrections", methods=["POST"])
@allow(Role.EXAMINER)
@blueprint.arguments(NewCorrectionSchema)
@blueprint.response(201, CorrectionSchema)
def correct(answer: dict[str, Any], slap_id: int) -> Correction:
    """Confirm or correct a slap

    It becomes `ok` with these boxes, and the hand's other fingers become absent. The answer is 409 if someone else
    holds the slap, or has saved it since `revision`. Sending your own latest correction again changes nothing.
    """
    return corrections.correct(caller(), slap_id, **answer)


@blueprint.route("/slaps/<int:slap_id>/rejection", methods=["POST"])
@allow(Role.EXAMINER)
@blueprint.arguments(RejectionSchema, as_kwargs=True)
@blueprint.response(201, CorrectionSchema)
def reject(slap_id: int, revision: int) -> Correction:
    """Reject an image that is no slap"""
    return corrections.reject(caller(), slap_id, revision)


@blueprint.route("/slaps/<int:slap_id>/corrections")
@allow(Role.UPLOADER)
@blueprint.response(200, HistorySchema)
def list_corrections(slap_id: int) -> dict[str, Any]:
    """A slap's corrections, newest first

    The `before` of the oldest is the model's own answer.
    """
    return {"items": history.of_slap(db(), own_slap(slap_id).id)}

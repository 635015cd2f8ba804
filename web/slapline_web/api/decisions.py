"""Examiners' decisions on tenprints. A tenprint's review page uses nothing else."""

from datetime import datetime
from typing import Any

from flask_smorest import Blueprint
from marshmallow import Schema, fields, post_load, validate

from slapline.matching.outcome import Move
from slapline.services.results import decisions, orders, tenprint_review, tenprints
from slapline.services.results.orders import Order
from slapline.store.tables.accounts import Role
from slapline.store.tables.review import Decision
from slapline.store.tables.tenprints import StoredTenprint
from slapline_web.access import allow, caller, own_tenprint
from slapline_web.api.fields import about
from slapline_web.api.review import ReleaseQuery
from slapline_web.api.slaps import ReasonSchema
from slapline_web.context import db
from slapline_web.filters import ID

blueprint = Blueprint("api_decisions", __name__, description="Putting a tenprint's prints in order.")

_POSITION = validate.Range(1, 10)
_MOST_MOVES = 1000


class MoveSchema(Schema):
    impression = fields.Integer(required=True, validate=ID)
    position = fields.Integer(required=True, validate=_POSITION, metadata=about("Where the print stands."))
    to = fields.Integer(required=True, allow_none=True, validate=_POSITION, metadata=about("Null excludes it."))

    @post_load
    def _move(self, values: dict[str, Any], **_: object) -> Move:
        return Move(**values)


def _positions(description: str) -> fields.List[int]:
    return fields.List(
        fields.Integer(validate=_POSITION),
        load_default=list,
        validate=validate.Length(max=10),
        metadata=about(description),
    )


class OrderSchema(Schema):
    revision = fields.Integer(required=True, metadata=about("Of the tenprint as you saw it."))
    moves = fields.List(fields.Nested(MoveSchema), load_default=list, validate=validate.Length(max=_MOST_MOVES))
    absent = _positions("The fingers that cannot be printed. Any print that stands there is excluded.")
    recapture = _positions("The fingers that are to be taken again.")


class DecisionSchema(Schema):
    id = fields.Integer()
    examiner = fields.String()
    created_at = fields.DateTime()
    reasons = fields.List(fields.Nested(ReasonSchema), metadata=about("What the check had found."))
    changes = fields.List(fields.String(), metadata=about("A sentence for each."))


class DecisionsSchema(Schema):
    items = fields.List(fields.Nested(DecisionSchema))


class TenprintHoldSchema(Schema):
    revision = fields.Integer()
    held_until = fields.DateTime()


@blueprint.route("/tenprints/<int:tenprint_id>/proposal")
@allow(Role.EXAMINER)
@blueprint.response(200, OrderSchema)
def proposal(tenprint_id: int) -> dict[str, Any]:
    """The order that the sequence check proposes

    To accept it, send it as it is as a decision.
    """
    tenprint = own_tenprint(tenprint_id)
    order = orders.proposal(tenprint)
    return {
        "revision": tenprint.row.revision,
        "moves": order.moves,
        "absent": order.absent,
        "recapture": order.recapture,
    }


@blueprint.route("/tenprints/<int:tenprint_id>/decisions", methods=["POST"])
@allow(Role.EXAMINER)
@blueprint.arguments(OrderSchema, as_kwargs=True)
@blueprint.response(201, DecisionSchema)
def decide(tenprint_id: int, revision: int, **order: Any) -> Decision:
    """Decide the order of a tenprint's prints

    Without moves, the prints stay as they are and the contradictions count as decided. The answer is 409 if someone
    else holds the tenprint, or it has changed since `revision`. Sending your own decision again changes nothing.
    """
    return decisions.decide(db(), caller(), tenprint_id, revision, Order(**order))


@blueprint.route("/tenprints/<int:tenprint_id>/decisions")
@allow(Role.UPLOADER)
@blueprint.response(200, DecisionsSchema)
def history(tenprint_id: int) -> dict[str, Any]:
    """A tenprint's decisions, newest first"""
    return {"items": decisions.history(db(), tenprints.get(db(), caller().agency_id, tenprint_id).id)}


@blueprint.route("/tenprints/<int:tenprint_id>/hold", methods=["PUT"])
@allow(Role.EXAMINER)
@blueprint.response(200, TenprintHoldSchema)
def hold(tenprint_id: int) -> StoredTenprint:
    """Hold a tenprint for five minutes, or renew your hold"""
    return tenprint_review.hold(db(), caller(), tenprint_id)


@blueprint.route("/tenprints/<int:tenprint_id>/hold", methods=["DELETE"])
@allow(Role.EXAMINER)
@blueprint.arguments(ReleaseQuery, location="query", as_kwargs=True)
@blueprint.response(204)
def release(tenprint_id: int, until: datetime | None) -> None:
    """Let go of a tenprint"""
    tenprint_review.release(db(), caller(), tenprints.get(db(), caller().agency_id, tenprint_id).id, until)

"""Deleting slaps, tenprints, subjects and batches."""

from functools import partial
from typing import Any

from flask_smorest import Blueprint
from marshmallow import Schema, fields

from slapline.services.removal import deletions, scopes
from slapline.store.tables.accounts import Role
from slapline.store.tables.deletions import Deletion, Scope
from slapline_web.access import allow, caller
from slapline_web.api.fields import about, waiting_field
from slapline_web.context import db
from slapline_web.filters import DeletionTargetSchema
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint(
    "api_deletions", __name__, description="Deleting slaps, tenprints, subjects and batches for good."
)


_DOUBTFUL = about("Files without a subject that a manifest's row of this one might mean. They stay.")


class DoubtfulFileSchema(Schema):
    id = fields.Integer()
    batch_id = fields.Integer()
    name = fields.String()


class _LossesSchema(Schema):
    slaps = fields.Integer()
    other_impressions = fields.Integer(
        allow_none=True, metadata=about("Rolled prints and the like. A batch's preview does not count them.")
    )
    exports = fields.Integer()
    models = fields.List(fields.String(), metadata=about("Those trained on any of the slaps. They stay."))


class DeletionPreviewSchema(_LossesSchema):
    tenprints = fields.List(fields.Integer(), metadata=about("The first 100 of a subject's, which go."))
    copies = fields.List(fields.Integer(), metadata=about("Slaps with the same images, which stay."))
    doubtful_files = fields.List(fields.Nested(DoubtfulFileSchema), metadata=_DOUBTFUL)


class DeletionSchema(_LossesSchema):
    id = fields.Integer()
    scope = fields.Enum(Scope, by_value=True)
    slap_id = fields.Integer(allow_none=True)
    tenprint_id = fields.Integer(allow_none=True)
    subject_id = fields.Integer(allow_none=True)
    batch_id = fields.Integer(allow_none=True)
    state = fields.Function(deletions.state, metadata={"enum": [state.value for state in deletions.State]})
    waiting = waiting_field()
    doubtful_files = fields.Function(
        lambda deletion: DoubtfulFileSchema(many=True).dump(deletions.doubtful_files(db(), [deletion])[deletion.id]),
        metadata={"type": "array", "items": {"type": "object"}, **_DOUBTFUL},
    )
    requested_by = fields.String()
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_none=True)


@blueprint.route("/deletions/preview")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(DeletionTargetSchema, location="query")
@blueprint.response(200, DeletionPreviewSchema)
def preview(target: dict[str, Any]) -> scopes.Preview:
    """See what a deletion would remove

    Give one of `slap`, `tenprint`, `subject` and `batch`.
    """
    return scopes.preview(db(), deletions.draft(db(), caller(), **target))


@blueprint.route("/deletions", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(DeletionTargetSchema)
@blueprint.response(202, DeletionSchema)
def create(target: dict[str, Any]) -> Deletion:
    """Delete a slap, a tenprint, a subject or a batch

    Give one of the four. Once `state` is `done`, nothing of it is left in the tables or the bucket.
    """
    deletion = deletions.draft(db(), caller(), **target)
    deletions.start(db(), deletion, caller())
    return deletion


@blueprint.route("/deletions")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(DeletionSchema))
def index(after: int | None, limit: int) -> Page[Deletion]:
    """List deletions, newest first"""
    return paged(partial(deletions.page, db(), caller().agency_id), after, limit)


@blueprint.route("/deletions/<int:deletion_id>")
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, DeletionSchema)
def show(deletion_id: int) -> Deletion:
    """Read a deletion's receipt"""
    return deletions.get(db(), caller().agency_id, deletion_id)

"""An agency's own buckets and folders: imports from them, and the bucket for exports."""

from functools import partial
from typing import Any

from flask_smorest import Blueprint
from marshmallow import Schema, fields

from slapline.results import InputError
from slapline.services.transfers import buckets, export_buckets, sources
from slapline.store.tables.accounts import Role
from slapline.store.tables.transfers import Source
from slapline_web.access import allow, caller
from slapline_web.api.fields import about
from slapline_web.context import db
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_storage", __name__, description="The agency's own buckets and folders.")


class BucketSchema(Schema):
    address = fields.String(required=True, metadata=about("Such as `https://host/bucket/prefix`."))
    access_key = fields.String(required=True, load_only=True)
    secret_key = fields.String(required=True, load_only=True)
    region = fields.String(load_only=True)


class NewSourceSchema(Schema):
    name = fields.String(load_default="", metadata=about("Of its batch. By default it is the address."))
    bucket = fields.Nested(BucketSchema, load_default=None)
    folder = fields.String(load_default=None, metadata=about("In place of a bucket."))
    watched = fields.Boolean(load_default=False, metadata=about("Go on importing as new files appear."))


class SourceSchema(Schema):
    id = fields.Integer()
    batch_id = fields.Integer()
    address = fields.String()
    watched = fields.Boolean()
    created_at = fields.DateTime()
    ended_at = fields.DateTime(allow_none=True)


class ExportBucketSchema(Schema):
    address = fields.String(allow_none=True)


@blueprint.route("/sources")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(SourceSchema))
def index(after: int | None, limit: int) -> Page[Source]:
    """List the imports of buckets and folders"""
    return paged(partial(sources.page, db(), caller().agency_id), after, limit)


@blueprint.route("/sources", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(NewSourceSchema, as_kwargs=True)
@blueprint.response(201, SourceSchema)
def create(name: str, bucket: dict[str, str] | None, folder: str | None, watched: bool) -> Source:
    """Import a bucket or a folder into a new batch"""
    if bucket and not folder:
        return sources.add_bucket(db(), caller(), buckets.parse(**bucket), name, watched=watched)
    if folder and not bucket:
        return sources.add_folder(db(), caller(), folder, name, watched=watched)
    raise InputError("bad_source", "Name either a bucket or a folder.")


@blueprint.route("/sources/<int:source_id>/stop", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, SourceSchema)
def stop(source_id: int) -> Source:
    """End an import, close its batch and forget its keys"""
    return sources.stop(db(), caller(), source_id)


@blueprint.route("/export-bucket")
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, ExportBucketSchema)
def show_export_bucket() -> dict[str, Any]:
    """Read the address of the agency's bucket for exports"""
    return {"address": export_buckets.address(db(), caller().agency_id)}


@blueprint.route("/export-bucket", methods=["PUT"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(BucketSchema)
@blueprint.response(204)
def save_export_bucket(bucket: dict[str, str]) -> None:
    """Name the agency's bucket for exports"""
    export_buckets.save(db(), caller(), buckets.parse(**bucket))


@blueprint.route("/export-bucket", methods=["DELETE"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(204)
def remove_export_bucket() -> None:
    """Forget the agency's bucket for exports"""
    export_buckets.remove(db(), caller())

"""What became of a batch's manifests."""

from functools import partial

from flask_smorest import Blueprint
from marshmallow import Schema, fields

from slapline.services.ingest import manifest_reports
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, own_batch
from slapline_web.api.fields import about
from slapline_web.context import db
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_manifests", __name__, description="A manifest is sent like any other file.")


class ManifestLineSchema(Schema):
    line = fields.Integer()
    file = fields.String()


class ManifestSchema(Schema):
    id = fields.Integer()
    name = fields.String()
    applied = fields.Boolean(metadata=about("Until it is, the counts are not final."))
    rows = fields.Integer()
    unmatched = fields.Integer(metadata=about("The number of rows that describe no file."))
    first_unmatched = fields.List(fields.Nested(ManifestLineSchema))
    unused_columns = fields.List(fields.String())
    code_page = fields.String(allow_none=True, metadata=about("How it was read, if it is not Unicode."))
    changed_subjects = fields.Integer(metadata=about("The number of slaps that had another subject before."))


@blueprint.route("/batches/<int:batch_id>/manifests")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(ManifestSchema))
def index(batch_id: int, after: int | None, limit: int) -> Page[manifest_reports.Report]:
    """List a batch's manifests, newest first

    Of one name only the latest is listed. One that could not be read is among the failed files.
    """
    return paged(partial(manifest_reports.page, db(), own_batch(batch_id).id), after, limit)

"""Import and export of an agency's annotated slaps."""

from types import SimpleNamespace

from flask import Response, abort
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.annotations.exchange import FORMATS
from slapline.services.learning import annotations, datasets
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller, own_batch
from slapline_web.api.fields import BINARY, WorkSchema, about, identifier
from slapline_web.context import db
from slapline_web.paging import StrictQuery

blueprint = Blueprint("api_annotations", __name__, description="Slaps with their true boxes, in other tools' formats.")


class ImportOptionsSchema(Schema):
    format = fields.String(
        load_default=None, validate=validate.OneOf(FORMATS), metadata=about("Null tells it from the files.")
    )


class AnnotationQuery(StrictQuery):
    format = fields.String(load_default="slapline", validate=validate.OneOf(FORMATS))
    batch = identifier("Only this batch's.", allow_none=False)
    dataset = identifier("As they were frozen in this dataset.", allow_none=False)


@blueprint.route("/batches/<int:batch_id>/import", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(ImportOptionsSchema, as_kwargs=True)
@blueprint.response(202, WorkSchema)
def start_import(batch_id: int, format: str | None) -> SimpleNamespace:
    """Import the annotations that a batch holds

    Make the batch with `annotated`, upload images, annotations and manifest.csv, or an archive, then call this.
    """
    job = annotations.start_import(db(), own_batch(batch_id), format)
    return SimpleNamespace(job=job)


@blueprint.route("/batches/<int:batch_id>/import")
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, WorkSchema)
def show_import(batch_id: int) -> SimpleNamespace:
    """Read the state of a batch's latest import

    Each file's outcome is in the batch's list of files.
    """
    job = annotations.latest_import(db(), own_batch(batch_id)) or abort(404, "No import has been started.")
    return SimpleNamespace(job=job)


@blueprint.route("/annotations")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(AnnotationQuery, location="query", as_kwargs=True)
@blueprint.response(200, BINARY, content_type="application/zip")
def export(format: str, batch: int | None, dataset: int | None) -> Response:
    """Download the agency's imported and confirmed slaps with their boxes"""
    content = annotations.export(
        db(),
        caller(),
        format,
        batch_id=batch and own_batch(batch).id,
        dataset_id=dataset and datasets.get(db(), dataset).id,
    )
    name = f"attachment; filename=annotations-{format}.zip"
    return Response(content, mimetype="application/zip", headers={"Content-Disposition": name})

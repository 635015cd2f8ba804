"""Frozen datasets."""

from functools import partial

from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.services.accounts.callers import LONGEST_NAME
from slapline.services.learning import datasets
from slapline.store.tables.accounts import Role
from slapline.store.tables.datasets import Dataset
from slapline_web.access import allow, own_batch
from slapline_web.api.fields import about, error_field, identifier, waiting_field
from slapline_web.context import db
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_datasets", __name__, description="Frozen annotations of the agencies that share them.")


class NewDatasetSchema(Schema):
    name = fields.String(required=True, validate=validate.Length(1, LONGEST_NAME))
    batch = identifier("One of your agency's batches. Null takes all that is shared.")


class DatasetSchema(Schema):
    id = fields.Integer()
    name = fields.String()
    created_at = fields.DateTime()
    frozen = fields.Boolean(metadata=about("False, with counts of 0, while a worker has yet to freeze it."))
    waiting = waiting_field()
    error = error_field()
    slaps = fields.Integer(metadata=about("Like the other counts, of those that are still stored and shared."))
    subjects = fields.Integer()
    train = fields.Integer()
    validation = fields.Integer()
    test = fields.Integer()
    anonymous = fields.Integer(metadata=about("Training slaps that name no subject."))


@blueprint.route("/datasets")
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(DatasetSchema))
def index(after: int | None, limit: int) -> Page[Dataset]:
    """List datasets, newest first"""
    return paged(partial(datasets.page, db()), after, limit)


@blueprint.route("/datasets", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(NewDatasetSchema, as_kwargs=True)
@blueprint.response(201, DatasetSchema)
def freeze(name: str, batch: int | None) -> Dataset:
    """Freeze a dataset

    The answer comes once it is frozen.
    """
    return datasets.freeze(db(), name, batch and own_batch(batch).id)


@blueprint.route("/datasets/<int:dataset_id>")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, DatasetSchema)
def show(dataset_id: int) -> Dataset:
    """Read a dataset's counts"""
    return datasets.get(db(), dataset_id)


@blueprint.route("/datasets/<int:dataset_id>", methods=["DELETE"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(204)
def remove(dataset_id: int) -> None:
    """Delete a dataset that no run has used"""
    datasets.remove(db(), datasets.get(db(), dataset_id))

"""Training runs and recipes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from flask import Response, jsonify
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.services.learning import datasets, training
from slapline.store.tables.accounts import Role
from slapline.store.tables.runs import LossPoint, TrainingRun
from slapline_web.access import allow
from slapline_web.api.fields import WorkSchema, about, identifier
from slapline_web.context import db
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_training", __name__, description="Training runs on the train workers.")


class TrainingOptionsSchema(Schema):
    recipe = fields.String(metadata=about("A built-in recipe's name, or TOML. By default crfseg-lite."))
    minutes = fields.Float(
        allow_none=True,
        validate=validate.Range(0, training.MOST_MINUTES, min_inclusive=False),
        metadata=about("For each fold. Null leaves the length to the recipe."),
    )
    start = fields.String(allow_none=True, metadata=about("A model to fine-tune."))
    folds = fields.Integer(
        allow_none=True,
        validate=validate.Range(training.FOLDS[0], training.FOLDS[-1]),
        metadata=about("Cross-validate, which gives figures and no model."),
    )


class NewRunSchema(TrainingOptionsSchema):
    dataset = identifier("Null freezes a new one.")


class RunSchema(WorkSchema, TrainingOptionsSchema):
    id = fields.Integer()
    dataset = fields.Integer(attribute="dataset_id")
    recipe = fields.Dict()  # type: ignore[assignment]
    done = fields.Float(metadata=about("From 0 to 1."))
    seconds_left = fields.Float(allow_none=True)
    model = fields.String(allow_none=True, metadata=about("The model that it gave."))
    evaluation = fields.Integer(attribute="evaluation_id", allow_none=True)
    cross_validation = fields.Function(
        training.cross_validation,
        metadata={"type": "object", "description": "For each figure, its mean, deviation and values over the folds."},
    )


class LossPointSchema(Schema):
    fold = fields.Integer()
    step = fields.Integer()
    losses = fields.Dict(fields.String(), fields.Float())


@blueprint.route("/recipes")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, {"type": "object", "additionalProperties": {"type": "string"}})
def recipes() -> Response:
    """Read the built-in recipes, as TOML by name"""
    return jsonify(training.built_in_recipes())


@blueprint.route("/runs")
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(RunSchema))
def index(after: int | None, limit: int) -> Page[TrainingRun]:
    """List training runs, newest first"""
    return paged(partial(training.page, db()), after, limit)


@blueprint.route("/runs", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(NewRunSchema, as_kwargs=True)
@blueprint.response(201, RunSchema)
def start(dataset: int | None, **options: Any) -> TrainingRun:
    """Start a training run

    Its model enters the registry, and is scored beside the one in service on the dataset's test part.
    """
    return training.start(db(), datasets.get_or_freeze(db(), dataset), training.Options(**options))


@blueprint.route("/runs/<int:run_id>")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, RunSchema)
def show(run_id: int) -> TrainingRun:
    """Read a run's progress"""
    return training.get(db(), run_id)


@blueprint.route("/runs/<int:run_id>/losses")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, LossPointSchema(many=True))
def losses(run_id: int) -> Sequence[LossPoint]:
    """Read a run's loss curves, thinned to 300 points"""
    return training.losses(db(), training.get(db(), run_id))


@blueprint.route("/runs/<int:run_id>/cancel", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, RunSchema)
def cancel(run_id: int) -> TrainingRun:
    """Cancel a run"""
    training.cancel(db(), run := training.get(db(), run_id))
    return run

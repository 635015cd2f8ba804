"""Evaluations and their reports."""

import mimetypes
from functools import partial
from typing import Any

from flask import Response, jsonify
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.services.learning import datasets, evaluations, reports, tenprint_scoring
from slapline.services.work import jobs
from slapline.store.tables.accounts import Role
from slapline.store.tables.runs import Evaluation
from slapline.training.splits import Part
from slapline_web.access import allow, caller
from slapline_web.api.fields import BINARY, WorkSchema, about, identifier
from slapline_web.context import db
from slapline_web.filters import ID
from slapline_web.paging import Page, PageQuery, page_of, paged
from slapline_web.protection import takes_bytes

blueprint = Blueprint("api_evaluations", __name__, description="Models scored side by side on held-out slaps.")


class ModelsSchema(Schema):
    models = fields.List(
        fields.String(), load_default=list, metadata=about("Names, or nfseg. The one in service is added.")
    )


class TenprintOptionsSchema(ModelsSchema):
    agency = fields.Integer(validate=ID, metadata=about("Whose tenprints to score. By default your own."))
    tenprints = fields.Integer(
        validate=validate.Range(1, tenprint_scoring.MOST_TENPRINTS),
        metadata=about(f"How many of the newest. By default {tenprint_scoring.DEFAULT_TENPRINTS}."),
    )


def tenprint_options(given: dict[str, Any]) -> tenprint_scoring.Options:
    given.setdefault("agency", caller().agency_id)
    return tenprint_scoring.Options(**given)


class ScoringOptionsSchema(ModelsSchema):
    part = fields.Enum(
        Part,
        by_value=True,
        load_default=Part.TEST,
        allow_none=True,
        metadata=about("Null takes every slap whose subject none of the models was trained on."),
    )


class ToolFileSchema(Schema):
    name = fields.String(required=True, metadata=about("It ends in .jsonl, .json or .csv."))
    text = fields.String(required=True)


class NewEvaluationSchema(ScoringOptionsSchema):
    dataset = identifier("Null freezes a new one.")
    boxes = fields.Nested(ToolFileSchema, load_default=None, metadata=about("Another tool's results."))


class EvaluationSchema(WorkSchema, ScoringOptionsSchema):
    id = fields.Integer()
    dataset = fields.Integer(attribute="dataset_id", allow_none=True)
    agency = fields.Integer(attribute="agency_id", allow_none=True, metadata=about("If it scores tenprints."))
    done = fields.Float(metadata=about("From 0 to 1."))
    slaps = fields.Integer(metadata=about("The number that were scored."))
    headlines = fields.Dict(fields.String(), fields.Float(), metadata=about("Each model's score, in %."))


@blueprint.route("/evaluations")
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(EvaluationSchema))
def index(after: int | None, limit: int) -> Page[Evaluation]:
    """List evaluations, newest first"""
    return paged(partial(evaluations.page, db()), after, limit)


@blueprint.route("/evaluations", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@takes_bytes(evaluations.MOST_BOXES_BYTES, files=False)
@blueprint.arguments(NewEvaluationSchema, as_kwargs=True)
@blueprint.response(201, EvaluationSchema)
def start(dataset: int | None, models: list[str], part: Part | None, boxes: dict[str, Any] | None) -> Evaluation:
    """Start an evaluation"""
    evaluation = evaluations.start(db(), datasets.get_or_freeze(db(), dataset), models, part)
    if boxes:
        evaluations.add_tool(db(), evaluation, boxes["name"], boxes["text"].encode())
    return evaluation


@blueprint.route("/evaluations/tenprints", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(TenprintOptionsSchema)
@blueprint.response(201, EvaluationSchema)
def start_on_tenprints(given: dict[str, Any]) -> Evaluation:
    """Start an evaluation on an agency's tenprints, which needs no annotation"""
    return tenprint_scoring.start(db(), caller(), tenprint_options(given))


@blueprint.route("/evaluations/<int:evaluation_id>")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, EvaluationSchema)
def show(evaluation_id: int) -> Evaluation:
    """Read an evaluation's progress and headline figures"""
    return evaluations.get(db(), evaluation_id)


@blueprint.route("/evaluations/<int:evaluation_id>/report")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, {"type": "object"})
def report(evaluation_id: int) -> Response:
    """Read the whole report, as `slapline evaluate` writes it"""
    return jsonify(reports.read(db(), evaluations.get(db(), evaluation_id)))


@blueprint.route("/evaluations/<int:evaluation_id>/pictures/<picture>")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, BINARY, content_type="image/*")
def show_picture(evaluation_id: int, picture: str) -> Response:
    """A report's sides.png, angles.png or roc.png, or the picture of one of its worst cases"""
    content = reports.picture(db(), caller(), evaluations.get(db(), evaluation_id), picture)
    return Response(content, mimetype=mimetypes.guess_type(picture)[0])


@blueprint.route("/evaluations/<int:evaluation_id>/cancel", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, EvaluationSchema)
def cancel(evaluation_id: int) -> Evaluation:
    """Cancel an evaluation"""
    evaluation = evaluations.get(db(), evaluation_id)
    jobs.cancel(db(), evaluation.job_id)
    return evaluation

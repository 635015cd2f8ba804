"""The registry of models."""

from flask import Response, request
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.models.bundle import BUNDLED
from slapline.services.accounts import audit
from slapline.services.learning import promotions, registry
from slapline.services.learning.registry import Version
from slapline.services.work import serving
from slapline.store import objects
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller
from slapline_web.api.evaluations import EvaluationSchema
from slapline_web.api.fields import BINARY, about
from slapline_web.context import db
from slapline_web.protection import takes_bytes

blueprint = Blueprint("api_models", __name__, description="Model versions, and which of them is in service.")

_MODEL_TYPES = ("application/zip", "application/octet-stream")


class VersionSchema(Schema):
    name = fields.String()
    kind = fields.String()
    origin = fields.String(validate=validate.OneOf(["bundled", "trained", "uploaded"]))
    in_service = fields.Boolean()
    size = fields.Integer()
    created_at = fields.DateTime()
    dataset = fields.Integer(attribute="dataset.id", dump_default=None, allow_none=True)
    parent = fields.String(allow_none=True, metadata=about("The model that it was fine-tuned from."))
    recipe = fields.Dict()
    evaluations = fields.List(fields.Nested(EvaluationSchema))


class PromotionSchema(Schema):
    override = fields.Boolean(load_default=False, metadata=about("Even if it is worse, or not compared."))


@blueprint.route("/models")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, VersionSchema(many=True))
def index() -> list[Version]:
    """List the models, newest first"""
    return registry.versions(db())


@blueprint.route("/models", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@takes_bytes(registry.MOST_UPLOAD_BYTES)
@blueprint.doc(requestBody={"required": True, "content": {kind: {"schema": BINARY} for kind in _MODEL_TYPES}})
@blueprint.response(201, VersionSchema)
def upload() -> Version:
    """Add a bundle that `slapline train` wrote, or the authors' CRFSEG checkpoint as it is"""
    return registry.get(db(), registry.upload(request.stream, caller()))


@blueprint.route("/models/<name>")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, VersionSchema)
def show(name: str) -> Version:
    """Read a model's recipe, dataset and scores"""
    return registry.get(db(), name)


@blueprint.route("/models/<name>", methods=["DELETE"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(204)
def remove(name: str) -> None:
    """Delete a model

    This is refused with `model_in_use` if it is bundled, in service, or needed by a schedule or unfinished work.
    """
    registry.remove(db(), caller(), name)


@blueprint.route("/models/<name>/bundle")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, BINARY, content_type="application/zip")
def download(name: str) -> Response:
    """Download a model's bundle"""
    version = registry.get(db(), name)
    key = serving.get(db(), name).key
    audit.record(db(), audit.Action.DOWNLOAD, caller(), target=f"model:{name}")
    headers = {"Content-Disposition": f"attachment; filename={version.name}.zip", "Content-Length": str(version.size)}
    return Response(objects.chunks(key) if key else BUNDLED.read_bytes(), 200, headers, "application/zip")


@blueprint.route("/models/<name>/promote", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(PromotionSchema, as_kwargs=True)
@blueprint.response(200, VersionSchema)
def promote(name: str, override: bool) -> Version:
    """Put a model in service

    This is refused with `promotion_refused` unless the model has scored no worse than the one in service.
    """
    promotions.promote(db(), caller(), name, override=override)
    return registry.get(db(), name)


@blueprint.route("/models/<name>/roll-back", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, VersionSchema)
def roll_back(name: str) -> Version:
    """Take a model out of service, and get the one that returns"""
    promotions.roll_back(db(), caller(), name)
    return registry.get(db(), serving.in_service(db()))

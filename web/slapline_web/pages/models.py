"""The registry of models."""

from flask import Blueprint, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.file import FileField, FileRequired

from slapline.services.learning import promotions, registry
from slapline.services.work import serving
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.forms import Form, require_valid
from slapline_web.protection import takes_bytes

blueprint = Blueprint("models", __name__)


class BundleForm(Form):
    bundle = FileField(
        "Model file",
        [FileRequired()],
        description="A bundle that slapline train wrote, or CRFSEG's .pth file.",
    )


@blueprint.get("/models")
@allow(Role.PLATFORM_ADMIN)
def index() -> ResponseReturnValue:
    versions, previous = registry.versions(db()), promotions.previous(db())
    return render_template("models/index.html", versions=versions, previous=previous, form=BundleForm())


@blueprint.post("/models")
@allow(Role.PLATFORM_ADMIN)
@takes_bytes(registry.MOST_UPLOAD_BYTES)
def upload() -> ResponseReturnValue:
    require_valid(form := BundleForm())
    return redirect(url_for(".show", name=registry.upload(form.bundle.data.stream, caller())), 303)


@blueprint.get("/models/<name>")
@allow(Role.PLATFORM_ADMIN)
def show(name: str) -> ResponseReturnValue:
    version = registry.get(db(), name)
    return render_template(
        "models/model.html",
        version=version,
        current=serving.in_service(db()),
        obstacle=promotions.obstacle(db(), version),
        objection=promotions.objection(db(), version),
        previous=promotions.previous(db()),
    )


@blueprint.post("/models/<name>/promote")
@allow(Role.PLATFORM_ADMIN)
def promote(name: str) -> ResponseReturnValue:
    promotions.promote(db(), caller(), name, override="override" in request.args)
    flash(f"{name} is in service. Workers take it up with their next slaps.")
    return redirect(url_for(".index"), 303)


@blueprint.post("/models/<name>/roll-back")
@allow(Role.PLATFORM_ADMIN)
def roll_back(name: str) -> ResponseReturnValue:
    promotions.roll_back(db(), caller(), name)
    flash(f"{serving.in_service(db())} is back in service.")
    return redirect(url_for(".index"), 303)


@blueprint.post("/models/<name>/delete")
@allow(Role.PLATFORM_ADMIN)
def remove(name: str) -> ResponseReturnValue:
    registry.remove(db(), caller(), name)
    flash(f"{name} is deleted.")
    return redirect(url_for(".index"), 303)


@blueprint.app_template_global()
def in_registry(name: str) -> bool:
    """Runs and reports keep the names of models that are gone, and of other tools."""
    if "model_names" not in g:
        g.model_names = serving.names(db())
    return name in g.model_names

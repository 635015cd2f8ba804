"""The API's reference, drawn from its OpenAPI document, so that it needs no script and no other site."""

from typing import Any

from flask import Blueprint, current_app, render_template
from flask.typing import ResponseReturnValue

from slapline.store.tables.accounts import Role
from slapline_web.access import allow

blueprint = Blueprint("reference", __name__)

_FIRST = ("api_batches", "api_files", "api_uploads", "api_slaps", "images")


@blueprint.get("/reference")
@allow(Role.UPLOADER)
def show() -> ResponseReturnValue:
    document = current_app.extensions["openapi"]
    operations: dict[str, list[dict[str, Any]]] = {tag: [] for tag in _FIRST}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            if method != "parameters":
                parameters = [*methods.get("parameters", ()), *operation.get("parameters", ())]
                operations.setdefault(operation["tags"][0], []).append(
                    {"method": method.upper(), "path": path, **operation, "parameters": parameters}
                )
    return render_template("reference.html", document=document, operations=operations)

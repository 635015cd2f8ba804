"""Serves the API's blueprints, and the OpenAPI document that describes them."""

import re
from collections.abc import Iterable

from flask import Flask, Response, jsonify
from flask_smorest import Api, Blueprint

from slapline_web.access import least_role, public
from slapline_web.errors import ErrorSchema

ROOT = "/api/v1"


class _Api(Api):
    ERROR_SCHEMA = ErrorSchema


def path_of(rule: str) -> str:
    """A Flask rule as OpenAPI writes it."""
    return re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", rule)


def install(app: Flask, blueprints: Iterable[Blueprint]) -> None:
    app.config.update(API_TITLE="Slapline", API_VERSION="1", OPENAPI_VERSION="3.1.0")
    api = _Api(app, spec_kwargs={"security": [{"token": []}]})
    api.spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for blueprint in blueprints:
        api.register_blueprint(blueprint, url_prefix=ROOT + (blueprint.url_prefix or ""))

    document = app.extensions["openapi"] = api.spec.to_dict()
    for rule in app.url_map.iter_rules():
        for method, operation in document["paths"].get(path_of(rule.rule), {}).items():
            if method.upper() in (rule.methods or ()):
                operation["operationId"] = f"{rule.endpoint.removeprefix('api_').replace('.', '_')}_{method}"
                operation["x-least-role"] = least_role(app.view_functions[rule.endpoint])

    # It holds no agency's data, and tools fetch it before they have a token.
    @app.get(f"{ROOT}/openapi.json")
    @public
    def openapi() -> Response:
        return jsonify(document)

"""The Flask application: the pages, the API, and what stands between a request and its view."""

import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import flask_smorest
from flask import Flask
from flask_smorest.spec.plugins import FlaskPlugin
from werkzeug.middleware.proxy_fix import ProxyFix

from slapline.services.accounts import digest
from slapline.settings import settings
from slapline_web import access, api, errors, pages, protection, templating
from slapline_web.context import close_db

API_ROOT = "/api/v1"


class Api(flask_smorest.Api):  # type: ignore[misc]
    ERROR_SCHEMA = errors.ErrorSchema


def create_app() -> Flask:
    config = settings()
    if config.secret_key is None:
        raise RuntimeError("A web server needs SLAPLINE_SECRET_KEY: a long random text, the same on all of them.")
    app = Flask(__name__)
    app.config.update(
        SECRET_KEY=config.secret_key.get_secret_value(),
        SESSION_COOKIE_NAME=_cookie_name(config.secret_key.get_secret_value(), config.behind_tls),
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=config.behind_tls,
        MAX_CONTENT_LENGTH=1 << 20,  # a view that takes files says so with `protection.takes_bytes`
        WTF_CSRF_CHECK_DEFAULT=False,  # `access` checks, once it knows whether a token was sent
        WTF_CSRF_TIME_LIMIT=None,  # an upload may take a day
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]
    if config.behind_tls:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_for=1, x_proto=1, x_host=1)  # type: ignore[method-assign]
    app.teardown_appcontext(close_db)

    for blueprint in _blueprints(pages):
        app.register_blueprint(blueprint)
    _add_api(app)
    templating.install(app)
    errors.install(app)
    access.install(app)
    protection.install(app)
    return app


def _cookie_name(secret_key: str, behind_tls: bool) -> str:
    """Cookies ignore ports, so two instances on one host need two names."""
    return f"{'__Host-' if behind_tls else ''}slapline-{digest(secret_key)[:8]}"


def _blueprints(package: ModuleType) -> Iterator[Any]:
    for found in pkgutil.iter_modules(package.__path__):
        if blueprint := getattr(importlib.import_module(f"{package.__name__}.{found.name}"), "blueprint", None):
            yield blueprint


def _add_api(app: Flask) -> None:
    app.config.update(API_TITLE="Slapline", API_VERSION="1", OPENAPI_VERSION="3.1.0", OPENAPI_URL_PREFIX=API_ROOT)
    description = Api(app, spec_kwargs={"security": [{"token": []}]})
    description.spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for blueprint in _blueprints(api):
        description.register_blueprint(blueprint, url_prefix=API_ROOT + (blueprint.url_prefix or ""))
    _describe_roles(app, description.spec.to_dict())
    app.extensions["openapi"] = description.spec
    # The description holds no agency's data, and tools fetch it before they have a token.
    document = app.view_functions["api-docs.openapi_json"]
    app.view_functions["api-docs.openapi_json"] = access.public(lambda: document())


def _describe_roles(app: Flask, document: dict[str, Any]) -> None:
    for rule in app.url_map.iter_rules():
        operations = document["paths"].get(FlaskPlugin.flaskpath2openapi(rule.rule), {})
        for method in rule.methods or ():
            if operation := operations.get(method.lower()):
                operation["x-least-role"] = vars(app.view_functions[rule.endpoint]).get("least_role")

"""Turns whatever a view raises into the API's one error format, or into a page."""

import logging
from dataclasses import dataclass, field
from typing import Any

from flask import Flask, flash, g, jsonify, make_response, redirect, render_template, request, session, url_for
from flask_wtf.csrf import CSRFError
from marshmallow import Schema, fields
from redis import RedisError
from sqlalchemy import exc
from werkzeug import Response
from werkzeug.exceptions import ClientDisconnected, HTTPException

from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.accounts.attempts import TooManyTriesError
from slapline.services.errors import ConflictError, ForbiddenError, NotFoundError, TooLargeError, UnavailableError
from slapline.store.database import is_outage, transaction
from slapline.store.objects import MissingObject, StoreDown
from slapline_web.access import SIGN_IN_KEY, caller

log = logging.getLogger(__name__)

_STATUSES: dict[type[InputError], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    TooLargeError: 413,
    TooManyTriesError: 429,
    UnavailableError: 503,
    InputError: 422,
}
_DATABASE = "The database (Postgres)"
_TITLES = {403: "Not allowed", 404: "Not found", 500: "Something went wrong", 503: "A service is down"}


class ProblemSchema(Schema):
    code = fields.String(required=True, metadata={"description": "For programs, such as `not_found`."})
    message = fields.String(required=True, metadata={"description": "For people."})
    details = fields.Dict(required=True, metadata={"description": "What is wrong with each field, or what is down."})


class ErrorSchema(Schema):
    error = fields.Nested(ProblemSchema, required=True)


@dataclass(frozen=True, slots=True)
class Problem:
    status: int
    code: str
    message: str
    details: dict[str, Any] = field(default_factory=dict)


def install(app: Flask) -> None:
    for kind in (HTTPException, Exception):
        app.register_error_handler(kind, _answer)


def outage(service: str) -> Problem:
    message = f"{service} is down. Nothing that was accepted is lost; try again shortly."
    return Problem(503, "service_down", message, {"service": service})


def problem_of(error: Exception) -> Problem:
    match error:
        case InputError(reason=reason):
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return Problem(status, reason.code, reason.message)
        case CSRFError():
            return Problem(400, "stale_form", "This page is out of date, or is not ours. Reload it and try again.")
        case ClientDisconnected():
            return Problem(408, "request_timeout", "The request stopped before its end. Send it again.")
        case HTTPException(code=int(status)):
            extra = getattr(error, "data", {})
            if "messages" in extra:
                return Problem(status, "invalid_request", " ".join(_sentences(extra["messages"])), extra["messages"])
            return Problem(status, error.name.lower().replace(" ", "_"), extra.get("message") or str(error.description))
        case MissingObject():
            return Problem(404, "not_found", "This file is no longer stored.")
        case exc.DBAPIError() if is_outage(error):
            return outage(_DATABASE)
        case exc.DataError() | exc.OperationalError():
            return Problem(422, "out_of_range", "A value in the request is beyond what can be stored.")
        case exc.IntegrityError():
            return Problem(409, "conflict", "Someone else changed this at the same moment. Try again.")
        case exc.TimeoutError():
            return outage(_DATABASE)
        case RedisError():
            return outage("The queue (Redis)")
        case StoreDown():
            return outage("The object store (S3)")
    return Problem(500, "internal_error", "The server failed. The cause is in its log.")


def _sentences(messages: Any, name: str = "") -> list[str]:
    """Marshmallow's nested messages, each after its field's name."""
    if isinstance(messages, dict):
        return [sentence for key, inner in messages.items() for sentence in _sentences(inner, str(key))]
    return [f"{name}: {message}" for message in messages]


def _answer(error: Exception) -> Response:
    problem = problem_of(error)
    if problem.status >= 500:
        context = {"endpoint": request.endpoint, "error": type(error).__name__, **_ids()}
        log.error(problem.message, extra=context, exc_info=error if problem.status == 500 else None)
    if problem.status == 403 and "caller" in g:
        _record_denial()
    if _is_api_call() or ("HX-Request" in request.headers and problem.status != 401):
        response: Response = jsonify(ErrorSchema().dump({"error": problem}))
        response.status_code = problem.status
    else:
        response = _page(problem)
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif problem.status == 503:
        response.headers["Retry-After"] = "2"
    elif methods := getattr(error, "valid_methods", None):
        response.headers["Allow"] = ", ".join(methods)
    return response


def _record_denial() -> None:
    ids = {name: str(value) for name, value in _ids().items()}
    # The request's own transaction is rolled back.
    with transaction() as own:
        audit.record(own, audit.Action.DENIED, caller(), request=f"{request.method} {request.url_rule}", ids=ids)


def _is_api_call() -> bool:
    """The pages link to the API's downloads, and a person who follows such a link gets a page."""
    browsing = SIGN_IN_KEY in session and request.accept_mimetypes.best == "text/html"
    return request.path.startswith("/api/") and not browsing


def _ids() -> dict[str, Any]:
    return {
        name.removesuffix("_id"): value for name, value in (request.view_args or {}).items() if name.endswith("_id")
    }


def _page(problem: Problem) -> Response:
    if problem.status == 401:
        if "HX-Request" in request.headers:
            return make_response("", 401, {"HX-Refresh": "true"})
        return redirect(
            url_for("sign_in.form", next=request.full_path.rstrip("?") if request.method == "GET" else None)
        )
    if (
        request.method == "POST"
        and problem.status in (409, 422)
        and (request.referrer or "").startswith(request.host_url)
    ):
        flash(problem.message, "bad")
        return redirect(request.referrer, 303)
    title = _TITLES.get(problem.status, "That did not work")
    page = render_template("error.html", title=title, message=problem.message, signed_in="caller" in g)
    return make_response(page, problem.status)

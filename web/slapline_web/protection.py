"""What every request is checked for, and what every response tells the browser."""

import json
import re
from collections.abc import Callable
from typing import Any

from flask import Flask, Response, current_app, request

from slapline.results import InputError
from slapline.settings import settings
from slapline_web.access import View
from slapline_web.form_files import BufferedRequest

UNSTORABLE = re.compile("[\0\ud800-\udfff]")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def takes_bytes(limit: int, *, files: bool = True) -> Callable[[View], View]:
    """Lets a view take a larger body than MAX_CONTENT_LENGTH. One that takes `files` reads the body itself."""

    def mark(view: View) -> View:
        vars(view).update(most_bytes=limit, takes_files=files)
        return view

    return mark


def install(app: Flask) -> None:
    app.request_class = BufferedRequest
    app.url_value_preprocessor(_apply_limit)
    app.before_request(_refuse_unstorable_text)
    app.after_request(_add_headers)


def _marked(name: str) -> Any:
    return request.endpoint and vars(current_app.view_functions[request.endpoint]).get(name)


def _apply_limit(_endpoint: str | None, _values: object) -> None:
    if limit := _marked("most_bytes"):
        request.max_content_length = limit


def _refuse_unstorable_text() -> None:
    """Postgres holds neither a NUL nor half a surrogate pair, so no view has to think of them."""
    pending: list[object] = [request.path, *request.args.listvalues()]
    if not _marked("takes_files"):
        pending += request.form.listvalues()
        try:
            pending.append(json.loads(request.data) if request.is_json and request.data else None)
        except (ValueError, RecursionError):
            raise InputError("bad_json", "The request's body is not JSON.") from None
    while pending:
        match pending.pop():
            case dict(members):
                pending += [*members, *members.values()]
            case list(items):
                pending += items
            case str(text) if UNSTORABLE.search(text):
                raise InputError("bad_text", "The request holds a NUL or a character that is not valid Unicode.")


def _add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    if request.endpoint != "static":
        # A view may allow the browser's own cache, but no shared cache may hold a fingerprint.
        response.cache_control.public = False
        response.cache_control.private = True
        response.cache_control.no_store = not response.cache_control.max_age
    if settings().behind_tls:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"
    return response

"""Resumable uploads: tus 1.0.0, with its creation and termination extensions."""

import base64
from typing import Any, cast
from uuid import UUID

from flask import Flask, Response, abort, request, url_for
from flask.blueprints import BlueprintSetupState
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.ingest import uploads
from slapline.store.tables.accounts import Role
from slapline.store.tables.batches import Upload
from slapline_web.access import allow, caller, own_batch
from slapline_web.api.fields import BINARY, about
from slapline_web.context import commit_early, db
from slapline_web.protection import takes_bytes

blueprint = Blueprint("api_uploads", __name__, description="Resumable uploads, for any client of tus 1.0.0.")

VERSION = "1.0.0"
_PIECE_TYPE = "application/offset+octet-stream"


class NewUploadHeaders(Schema):
    size = fields.Integer(data_key="Upload-Length", required=True, validate=validate.Range(0))
    metadata = fields.String(
        data_key="Upload-Metadata", required=True, metadata=about("`filename`, a space, and it in Base64.")
    )


class PieceHeaders(Schema):
    offset = fields.Integer(data_key="Upload-Offset", required=True, validate=validate.Range(0))


@blueprint.record_once
def _allow_method_override(setup: BlueprintSetupState) -> None:
    """tus lets a client that cannot send a PATCH name it in a header."""
    app = cast(Flask, setup.app)
    serve = app.wsgi_app

    def overriding(environ: dict[str, Any], start_response: Any) -> Any:
        if environ["REQUEST_METHOD"] == "POST" and environ["PATH_INFO"].startswith(f"{setup.url_prefix}/uploads/"):
            environ["REQUEST_METHOD"] = environ.get("HTTP_X_HTTP_METHOD_OVERRIDE", "POST")
        return serve(environ, start_response)

    app.wsgi_app = overriding  # type: ignore[method-assign]


@blueprint.before_request
def _check_version() -> None:
    if request.headers.get("Tus-Resumable", VERSION) != VERSION:
        abort(412, f"This server speaks tus {VERSION}.")


@blueprint.after_request
def _announce(response: Response) -> Response:
    response.headers.update({"Tus-Resumable": VERSION, "Tus-Version": VERSION})
    if request.method == "OPTIONS":
        response.headers.update({"Tus-Extension": "creation,termination", "Tus-Max-Size": str(uploads.MAX_BYTES)})
    return response


def _own_upload(upload_id: UUID) -> Upload:
    upload = uploads.get(db(), caller().agency_id, upload_id)
    commit_early()
    return upload


def _file_name(metadata: str) -> str:
    values = {}
    for pair in metadata.split(","):
        key, _, value = pair.strip().partition(" ")
        values[key] = value
    try:
        return base64.b64decode(values["filename"], validate=True).decode(errors="surrogateescape")
    except (KeyError, ValueError):
        raise InputError("no_name", "Upload-Metadata must give `filename`, in Base64.") from None


@blueprint.route("/batches/<int:batch_id>/uploads", methods=["POST"])
@allow(Role.UPLOADER)
@blueprint.arguments(NewUploadHeaders, location="headers", as_kwargs=True)
@blueprint.response(201, description="`Location` is the upload's address.")
def create(batch_id: int, size: int, metadata: str) -> Response:
    """Announce a file"""
    batch = own_batch(batch_id)
    audit.record_upload(db(), caller(), batch.id, [size])
    commit_early()
    upload = uploads.create(batch, _file_name(metadata), size, metadata)
    return Response(status=201, headers={"Location": url_for(".append", upload_id=upload.id)})


@blueprint.route("/uploads/<uuid:upload_id>", methods=["HEAD"])
@allow(Role.UPLOADER)
@blueprint.response(200, description="`Upload-Offset` is the number of bytes that are stored.")
def offset(upload_id: UUID) -> Response:
    """Ask where to resume"""
    upload = _own_upload(upload_id)
    response = Response(headers={"Upload-Offset": str(upload.received), "Upload-Length": str(upload.size)})
    if upload.tus_metadata:
        response.headers["Upload-Metadata"] = upload.tus_metadata
    return response


@blueprint.route("/uploads/<uuid:upload_id>", methods=["PATCH"])
@allow(Role.UPLOADER)
@takes_bytes(uploads.MAX_BYTES)
@blueprint.arguments(PieceHeaders, location="headers")
@blueprint.doc(requestBody={"content": {_PIECE_TYPE: {"schema": BINARY}}})
@blueprint.response(204, description="`Upload-Offset` is the new offset.")
def append(headers: dict[str, Any], upload_id: UUID) -> Response:
    """Send the next bytes

    The file joins its batch with its last byte.
    """
    upload = _own_upload(upload_id)
    if request.mimetype != _PIECE_TYPE:
        abort(415, f"The Content-Type must be {_PIECE_TYPE}.")
    received = uploads.append(upload, headers["offset"], request.stream)
    return Response(status=204, headers={"Upload-Offset": str(received)})


@blueprint.route("/uploads/<uuid:upload_id>", methods=["DELETE"])
@allow(Role.UPLOADER)
@blueprint.response(204)
def abandon(upload_id: UUID) -> None:
    """Give up an unfinished upload"""
    uploads.abort(_own_upload(upload_id))

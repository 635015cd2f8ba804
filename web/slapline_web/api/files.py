"""Sending whole files to a batch, and the account of what became of each."""

import os
from functools import partial
from typing import IO, Any

from flask import request
from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.ingest import announcements, files, uploads
from slapline.store.tables.accounts import Role
from slapline.store.tables.batches import File, FileOutcome, MissingFile
from slapline_web.access import allow, caller, own_batch
from slapline_web.api.fields import BINARY, about
from slapline_web.context import commit_early, db
from slapline_web.filters import FileFilter
from slapline_web.paging import Page, PageQuery, page_of, paged
from slapline_web.protection import takes_bytes

blueprint = Blueprint("api_files", __name__, description="Whole files, many to a request.")

REQUEST_BYTES = 64 << 20
_FORM = {"type": "object", "properties": {"files": {"type": "array", "items": BINARY}}, "required": ["files"]}


class FileSchema(Schema):
    id = fields.Integer()
    name = fields.String()
    size = fields.Integer()
    sha256 = fields.String(allow_none=True)
    transaction = fields.String(attribute="transaction_number", allow_none=True)
    outcome = fields.Enum(FileOutcome, by_value=True)
    reason_code = fields.String(allow_none=True)
    reason = fields.String(allow_none=True)
    row_doubt = fields.String(allow_none=True, metadata=about("Why its manifest row was not applied."))
    duplicate_of = fields.Integer(attribute="duplicate_of_id", allow_none=True)


class AnnouncementSchema(Schema):
    names = fields.List(fields.String(), required=True, validate=validate.Length(1, 5000))


class MissingFileSchema(Schema):
    id = fields.Integer()
    name = fields.String()


class FileQuery(FileFilter, PageQuery):
    pass


@blueprint.route("/batches/<int:batch_id>/files", methods=["POST"])
@allow(Role.UPLOADER)
@takes_bytes(REQUEST_BYTES)
@blueprint.doc(requestBody={"required": True, "content": {"multipart/form-data": {"schema": _FORM}}})
@blueprint.response(201, page_of(FileSchema))
def send(batch_id: int) -> Page[File]:
    """Send images, transactions, archives or a manifest

    Up to 1,000 files and 64 MiB a request; for larger files there is tus. A file's name may hold folders. Sending
    the same name and bytes again changes nothing.
    """
    batch = own_batch(batch_id)
    commit_early()
    sent = [(file.filename or "", file.stream) for _, file in request.files.items(multi=True)]
    # A part whose filename cannot be parsed arrives as a plain field, and must not be passed over in silence.
    if not sent or "files" in request.form:
        raise InputError("no_files", "Send the files as multipart/form-data, each part with a well-formed filename.")
    audit.record_upload(db(), caller(), batch.id, [_size(stream) for _, stream in sent])
    commit_early()
    return {"items": uploads.receive(batch, sent), "next": None}


def _size(stream: IO[bytes]) -> int:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


@blueprint.route("/batches/<int:batch_id>/files")
@allow(Role.UPLOADER)
@blueprint.arguments(FileQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(FileSchema))
def index(batch_id: int, after: int | None, limit: int, **which: Any) -> Page[File]:
    """List a batch's files, with those found in archives"""
    return paged(partial(files.page, db(), own_batch(batch_id), **which), after, limit)


@blueprint.route("/batches/<int:batch_id>/announcements", methods=["POST"])
@allow(Role.UPLOADER)
@blueprint.arguments(AnnouncementSchema, as_kwargs=True)
@blueprint.response(204)
def announce(batch_id: int, names: list[str]) -> None:
    """Announce files that are about to be sent

    Each counts as missing until a file of its name arrives. The batch is not finished before that, unless it is closed.
    """
    announcements.announce(db(), own_batch(batch_id), names)


@blueprint.route("/batches/<int:batch_id>/missing")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(MissingFileSchema))
def missing(batch_id: int, after: int | None, limit: int) -> Page[MissingFile]:
    """List the announced files that have not arrived"""
    return paged(partial(announcements.missing, db(), own_batch(batch_id)), after, limit)

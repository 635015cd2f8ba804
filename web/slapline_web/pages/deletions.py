"""Confirming a deletion, and the receipts."""

from functools import partial

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from slapline.services.accounts import agencies
from slapline.services.errors import NotFoundError
from slapline.services.removal import deletions, scopes
from slapline.services.results import tenprints
from slapline.services.subjects import subjects
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller, own_batch, own_slap
from slapline_web.context import db
from slapline_web.filters import DeletionTargetSchema
from slapline_web.pages.forms import asked_page, read_query
from slapline_web.viewing import record_view

blueprint = Blueprint("deletions", __name__)

_TENPRINTS_SHOWN = 12


@blueprint.get("/deletions")
@allow(Role.AGENCY_ADMIN)
def index() -> str:
    page = asked_page(partial(deletions.page, db(), caller().agency_id))
    return render_template(
        "deletions/index.html",
        page=page,
        doubtful_files=deletions.doubtful_files(db(), page["items"]),
        agency=agencies.get(db(), caller(), caller().agency_id),
        state=deletions.state,
    )


@blueprint.route("/deletions/new", methods=["GET", "POST"])
@allow(Role.AGENCY_ADMIN)
def confirm() -> ResponseReturnValue:
    target = read_query(DeletionTargetSchema)
    try:
        deletion = deletions.draft(db(), caller(), **target)
    except NotFoundError as error:
        if "subject" not in target:
            raise
        flash(str(error), "warn")
        return redirect(url_for("subjects.index", search=target["subject"]), 303)
    if request.method == "POST":
        deletions.start(db(), deletion, caller())
        return redirect(url_for(".index"), 303)
    if deletion.slap_id:
        record_view(f"slap:{deletion.slap_id}")
    preview = scopes.preview(db(), deletion, quick=True)
    doomed = tenprints.load(db(), preview.tenprints[:_TENPRINTS_SHOWN])
    for tenprint in doomed:
        record_view(f"tenprint:{tenprint.id}")
    return render_template(
        "deletions/confirm.html",
        deletion=deletion,
        preview=preview,
        tenprints=doomed,
        batch_names=tenprints.batch_names(db(), doomed),
        subject=deletion.subject_id and subjects.get(db(), deletion.agency_id, deletion.subject_id),
        slap=deletion.slap_id and own_slap(deletion.slap_id),
        batch=deletion.batch_id and own_batch(deletion.batch_id),
    )

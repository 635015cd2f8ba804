"""Confirming a deletion, and the receipts."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from slapline.services.accounts import agencies
from slapline.services.errors import NotFoundError
from slapline.services.removal import deletions
from slapline.services.results import slaps
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller
from slapline_web.api.batches import own_batch
from slapline_web.api.deletions import DeletionTargetSchema
from slapline_web.context import db
from slapline_web.paging import PageQuery, paged
from slapline_web.queries import read_query
from slapline_web.waiting import why_waiting

blueprint = Blueprint("deletions", __name__)


@blueprint.get("/deletions")
@allow(Role.AGENCY_ADMIN)
def index() -> str:
    query = read_query(PageQuery)
    return render_template(
        "deletion/index.html",
        page=paged(deletions.page(db(), caller().agency_id, query["after"], query["limit"] + 1), query["limit"]),
        agency=agencies.get(db(), caller(), caller().agency_id),
        state=deletions.state,
        why_waiting=why_waiting,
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
        return redirect(url_for(".index"), 303)
    if request.method == "POST":
        deletions.start(db(), deletion, caller())
        db().commit()
        return redirect(url_for(".index"), 303)
    return render_template(
        "deletion/confirm.html",
        deletion=deletion,
        preview=deletions.preview(db(), deletion),
        slap=deletion.slap_id and slaps.get(db(), caller().agency_id, deletion.slap_id),
        batch=deletion.batch_id and own_batch(deletion.batch_id),
    )

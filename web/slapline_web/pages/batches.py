"""The list of batches, and one batch's gallery and files."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from slapline.fingers import Hand
from slapline.matching.outcome import Fault
from slapline.results import Doubt
from slapline.services.accounts.callers import digest
from slapline.services.ingest import announcements, batches, files, manifest_reports, progress
from slapline.services.learning import annotations
from slapline.services.results import slaps
from slapline.services.transfers import sources
from slapline.services.work import serving
from slapline.store.tables.accounts import Role
from slapline.store.tables.batches import Batch, FileOutcome
from slapline_web.access import allow, caller, own_batch
from slapline_web.context import db
from slapline_web.filters import CONTROLS, FileFilter, SlapFilterSchema
from slapline_web.outages import outages
from slapline_web.pages.datasets import FORMATS
from slapline_web.pages.forms import asked_page, read_query
from slapline_web.viewing import record_view

blueprint = Blueprint("batches", __name__)

TILES = 48


def _watch(shown: Sequence[Batch]) -> dict[str, Any]:
    """The batches' progress, and a version of it for a live page. A poll that would show nothing new ends here."""
    states = progress.of(db(), shown)
    version = digest(repr(([(batch.changed_at, batch.closed_at) for batch in shown], states, outages())))[:16]
    if request.headers.get("X-Version") == version:
        abort(Response(status=204))
    return {"states": states, "version": version}


@blueprint.get("/")
@allow(Role.UPLOADER)
def home() -> ResponseReturnValue:
    return redirect(url_for(".index" if batches.page(db(), caller().agency_id, limit=1) else "upload.index"))


@blueprint.get("/batches")
@allow(Role.UPLOADER)
def index() -> ResponseReturnValue:
    page = asked_page(partial(batches.page, db(), caller().agency_id))
    return render_template("batches/index.html", page=page, **_watch(page["items"]))


@blueprint.get("/batches/<int:batch_id>")
@allow(Role.UPLOADER)
def show(batch_id: int) -> ResponseReturnValue:
    batch = own_batch(batch_id)
    live = _watch([batch])
    which = read_query(SlapFilterSchema)
    page = asked_page(partial(slaps.page, db(), batch, slaps.Filter(**which)), TILES)
    if "HX-Request" not in request.headers:
        record_view(f"batch:{batch.id}")
    return _render(
        "gallery",
        batch,
        page=page,
        filters=which,
        result_of=slaps.result_of,
        digest=digest,
        hands=Hand,
        doubts=[*Doubt, *Fault],
        **live,
    )


@blueprint.get("/batches/<int:batch_id>/files")
@allow(Role.UPLOADER)
def list_files(batch_id: int) -> ResponseReturnValue:
    batch = own_batch(batch_id)
    live = _watch([batch])
    which = read_query(FileFilter)
    page = asked_page(partial(files.page, db(), batch, **which))
    return _render("files", batch, page=page, filters={}, filtered=bool(which), outcomes=FileOutcome, **live)


@blueprint.get("/batches/<int:batch_id>/manifests")
@allow(Role.UPLOADER)
def manifests(batch_id: int) -> ResponseReturnValue:
    batch = own_batch(batch_id)
    live = _watch([batch])
    page = asked_page(partial(manifest_reports.page, db(), batch.id))
    return _render("manifests", batch, page=page, filters={}, **live)


@blueprint.get("/batches/<int:batch_id>/missing")
@allow(Role.UPLOADER)
def missing(batch_id: int) -> ResponseReturnValue:
    batch = own_batch(batch_id)
    live = _watch([batch])
    page = asked_page(partial(announcements.missing, db(), batch))
    return _render("missing", batch, page=page, filters={}, **live)


def _render(tab: str, batch: Batch, **context: Any) -> str:
    state = context["states"].get(batch.id) or abort(404, "The batch was deleted.")
    context["source"] = sources.of_batch(db(), batch.id)
    # While files arrive, the rows of those that are still to come match nothing.
    if state.finished:
        context["manifests"] = manifest_reports.summary(db(), batch.id)
        context["most_counted"] = manifest_reports.MOST_COUNTED
    if batch.annotated:
        context |= {
            "formats": FORMATS,
            "import_job": annotations.latest_import(db(), batch),
            "holds_files": annotations.holds_files(db(), batch),
        }
    return render_template(f"batches/{tab}.html", batch=batch, state=state, models=serving.names(db()), **context)


@blueprint.post(f"/batches/<int:batch_id>/<any({', '.join(CONTROLS)}):control>")
@allow(Role.UPLOADER)
def control(batch_id: int, control: str) -> ResponseReturnValue:
    CONTROLS[control](db(), own_batch(batch_id))
    return redirect(url_for(".show", batch_id=batch_id), 303)


@blueprint.post("/batches/<int:batch_id>/segment")
@allow(Role.UPLOADER)
def segment_again(batch_id: int) -> ResponseReturnValue:
    batches.segment_again(db(), own_batch(batch_id), request.form.get("model") or None)
    return redirect(url_for(".show", batch_id=batch_id), 303)

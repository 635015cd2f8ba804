"""The list of batches, and one batch's gallery and files."""

from collections.abc import Sequence
from typing import Any

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from slapline.fingers import Hand
from slapline.results import Doubt
from slapline.services.accounts.callers import digest
from slapline.services.ingest import batches, files, progress
from slapline.services.learning import serving
from slapline.services.results import slaps
from slapline.store.tables.accounts import Role
from slapline.store.tables.batches import Batch, FileOutcome
from slapline_web.access import allow, caller
from slapline_web.api.batches import CONTROLS, own_batch
from slapline_web.api.files import FileQuery
from slapline_web.api.slaps import SlapQuery
from slapline_web.context import db
from slapline_web.outages import outages
from slapline_web.paging import PAGE_SIZE, PageQuery, paged
from slapline_web.queries import read_query
from slapline_web.viewing import record_view

blueprint = Blueprint("batches", __name__)

TILES = 48


def _query(schema: type[PageQuery]) -> tuple[int | None, dict[str, Any]]:
    """The cursor and the filters."""
    which = read_query(schema)
    del which["limit"]
    return which.pop("after"), which


def _watch(shown: Sequence[Batch]) -> dict[str, Any]:
    """What a live page needs. A poll that would show nothing new ends here."""
    states = progress.of(db(), shown)
    version = digest(repr(([batch.changed_at for batch in shown], states, outages())))[:16]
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
    after, _ = _query(PageQuery)
    page = paged(batches.page(db(), caller().agency_id, after, PAGE_SIZE + 1), PAGE_SIZE)
    return render_template("batches/index.html", page=page, **_watch(page["items"]))


@blueprint.get("/batches/<int:batch_id>")
@allow(Role.UPLOADER)
def show(batch_id: int) -> ResponseReturnValue:
    batch = own_batch(batch_id)
    live = _watch([batch])
    after, which = _query(SlapQuery)
    page = paged(slaps.page(db(), batch, slaps.Filter(**which), after, TILES + 1), TILES)
    if "HX-Request" not in request.headers:
        record_view(f"batch:{batch.id}")
    return _render(
        "gallery", batch, page=page, filters=which, result_of=slaps.result_of, hands=Hand, doubts=Doubt, **live
    )


@blueprint.get("/batches/<int:batch_id>/files")
@allow(Role.UPLOADER)
def ledger(batch_id: int) -> ResponseReturnValue:
    batch = own_batch(batch_id)
    live = _watch([batch])
    after, which = _query(FileQuery)
    page = paged(files.page(db(), batch, after, PAGE_SIZE + 1, **which), PAGE_SIZE)
    return _render("files", batch, page=page, filters={}, filtered=bool(which), outcomes=FileOutcome, **live)


def _render(tab: str, batch: Batch, **context: Any) -> str:
    state = context["states"].get(batch.id) or abort(404, "The batch was deleted.")
    return render_template(f"batches/{tab}.html", batch=batch, state=state, models=serving.names(db()), **context)


@blueprint.post(f"/batches/<int:batch_id>/<any({', '.join(CONTROLS)}):control>")
@allow(Role.UPLOADER)
def control(batch_id: int, control: str) -> ResponseReturnValue:
    CONTROLS[control](db(), own_batch(batch_id))
    db().commit()
    return redirect(url_for(".show", batch_id=batch_id), 303)


@blueprint.post("/batches/<int:batch_id>/segment")
@allow(Role.UPLOADER)
def segment_again(batch_id: int) -> ResponseReturnValue:
    batches.segment_again(db(), own_batch(batch_id), request.form.get("model") or None)
    db().commit()
    return redirect(url_for(".show", batch_id=batch_id), 303)

"""Asking for an export, and the list of them."""

from functools import partial

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, SelectChoice, SelectField

from slapline.services.ingest import progress
from slapline.services.results import exports, slaps
from slapline.services.transfers import export_buckets
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller, own_batch
from slapline_web.context import db
from slapline_web.filters import SlapFilterSchema
from slapline_web.pages.forms import Form, asked_page, read_query

blueprint = Blueprint("exports", __name__)


class ExportForm(Form):
    crops = SelectField(
        "Crops",
        choices=[SelectChoice(*choice) for choice in exports.CROPS.items()],
        default="png",
        description="WSQ is lossy. The others are not.",
    )
    transactions = BooleanField(
        "Add the ANSI/NIST transactions", description="With the boxes of OK slaps written into their Type-14 records."
    )
    type_14 = BooleanField(
        "Write every tenprint as a Type-14 transaction",
        description="Type-4 records are converted. Cards, ISO records, XML and loose images become new transactions.",
    )
    to_bucket = BooleanField("Also write it to the agency's bucket", description="Deletions do not reach that copy.")
    at_once = BooleanField(
        "Do not wait for the batch to finish", description="Slaps that have no result yet are then left out."
    )


@blueprint.get("/exports")
@allow(Role.UPLOADER)
def index() -> str:
    page = asked_page(partial(exports.page, db(), caller().agency_id))
    return render_template("exports/index.html", page=page, exports=exports)


@blueprint.route("/batches/<int:batch_id>/export", methods=["GET", "POST"])
@allow(Role.UPLOADER)
def new(batch_id: int) -> ResponseReturnValue:
    batch, which, form = own_batch(batch_id), read_query(SlapFilterSchema), ExportForm()
    if form.validate_on_submit():
        chosen = (form.crops, form.transactions, form.type_14, form.to_bucket, form.at_once)
        options = {field.name: field.data for field in chosen}
        exports.create(db(), caller(), batch.id, slaps.Filter(**which), **options)
        return redirect(url_for(".index"), 303)
    if progress.of(db(), [batch])[batch.id].finished:
        del form.at_once
    if export_buckets.address(db(), caller().agency_id) is None:
        del form.to_bucket
    return render_template("exports/new.html", batch=batch, which=which, form=form)


@blueprint.post("/exports/<int:export_id>/remove")
@allow(Role.UPLOADER)
def remove(export_id: int) -> ResponseReturnValue:
    exports.withdraw(db(), caller(), export_id)
    flash("The export is removed.")
    return redirect(url_for(".index"), 303)

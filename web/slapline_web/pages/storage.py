"""An agency's own buckets and folders: imports from them, and the bucket for exports."""

from functools import partial
from typing import Any

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, PasswordField, StringField
from wtforms.validators import DataRequired

from slapline.services.transfers import buckets, export_buckets, folders, sources
from slapline.services.webhooks import hosts
from slapline.store.tables.accounts import Role
from slapline.store.tables.transfers import Source
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.forms import Form, asked_page, submitted

blueprint = Blueprint("storage", __name__)


def _key_field(label: str, description: str = "") -> Any:
    return PasswordField(label, [DataRequired()], description=description, render_kw={"autocomplete": "new-password"})


def _name_field() -> Any:
    return StringField("Batch name", render_kw={"placeholder": "The address"})


def _watched_field() -> Any:
    return BooleanField("Go on importing as new files appear", description="Until you stop it.")


class BucketForm(Form):
    address = StringField("Address", [DataRequired()], description="Such as https://s3.example.org/bucket/prefix.")
    access_key = _key_field("Access key")
    secret_key = _key_field("Secret key", "The keys are never shown again.")
    region = StringField("Region", description="Only if the store asks for one.")

    def bucket(self) -> buckets.Bucket:
        region = (self.region.data or "").strip()
        return buckets.parse(self.address.data, self.access_key.data, self.secret_key.data, region)


class BucketImportForm(BucketForm):
    name = _name_field()
    watched = _watched_field()

    def start(self) -> Source:
        return sources.add_bucket(db(), caller(), self.bucket(), self.name.data or "", watched=self.watched.data)


class FolderImportForm(Form):
    folder = StringField("Folder", [DataRequired()], description="An allowed folder, or one below it.")
    name = _name_field()
    watched = _watched_field()

    def start(self) -> Source:
        return sources.add_folder(db(), caller(), self.folder.data, self.name.data or "", watched=self.watched.data)


@blueprint.get("/storage")
@allow(Role.AGENCY_ADMIN)
def index() -> ResponseReturnValue:
    page = asked_page(partial(sources.page, db(), caller().agency_id))
    export_address = export_buckets.address(db(), caller().agency_id)
    return render_template("connections/storage.html", page=page, export_address=export_address)


@blueprint.route("/storage/import-bucket", methods=["GET", "POST"])
@allow(Role.AGENCY_ADMIN)
def import_bucket() -> ResponseReturnValue:
    form = BucketImportForm()
    if source := submitted(form, form.start):
        return redirect(url_for("batches.show", batch_id=source.batch_id), 303)
    return _render_form("Import a bucket", form, "Start the import", hosts=hosts.allowed(db()))


@blueprint.route("/storage/import-folder", methods=["GET", "POST"])
@allow(Role.AGENCY_ADMIN)
def import_folder() -> ResponseReturnValue:
    form = FolderImportForm()
    if source := submitted(form, form.start):
        return redirect(url_for("batches.show", batch_id=source.batch_id), 303)
    return _render_form("Import a folder", form, "Start the import", folders=folders.allowed(caller().agency_id))


@blueprint.post("/storage/sources/<int:source_id>/stop")
@allow(Role.AGENCY_ADMIN)
def stop(source_id: int) -> ResponseReturnValue:
    sources.stop(db(), caller(), source_id)
    flash("The import has ended, and its batch is closed.")
    return redirect(url_for(".index"), 303)


@blueprint.route("/storage/export-bucket", methods=["GET", "POST"])
@allow(Role.AGENCY_ADMIN)
def export_bucket() -> ResponseReturnValue:
    form = BucketForm()
    if submitted(form, lambda: export_buckets.save(db(), caller(), form.bucket())):
        flash("Exports can now be written to this bucket.")
        return redirect(url_for(".index"), 303)
    return _render_form("Bucket for exports", form, "Test and save", hosts=hosts.allowed(db()))


@blueprint.post("/storage/export-bucket/remove")
@allow(Role.AGENCY_ADMIN)
def remove_export_bucket() -> ResponseReturnValue:
    export_buckets.remove(db(), caller())
    flash("The bucket and its keys are forgotten.")
    return redirect(url_for(".index"), 303)


def _render_form(title: str, form: Form, button: str, **allowed: Any) -> str:
    return render_template("connections/storage_form.html", title=title, form=form, button=button, **allowed)

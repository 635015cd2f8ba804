"""The hosts that webhooks and agencies' buckets may be on."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import StringField
from wtforms.validators import DataRequired

from slapline.services.webhooks import hosts
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.forms import Form, submitted

blueprint = Blueprint("hosts", __name__)


class HostForm(Form):
    origin = StringField(
        "Host",
        [DataRequired()],
        description="With its scheme and any port. Over http://, what is sent travels unencrypted.",
        render_kw={"placeholder": "https://afis.example.org"},
    )


@blueprint.route("/allowed-hosts", methods=["GET", "POST"])
@allow(Role.PLATFORM_ADMIN)
def index() -> ResponseReturnValue:
    form = HostForm()
    if host := submitted(form, lambda: hosts.allow(db(), caller(), form.origin.data)):
        flash(f"{host.origin} is allowed.")
        return redirect(url_for(".index"), 303)
    return render_template("connections/hosts.html", hosts=hosts.allowed(db()), form=form)


@blueprint.post("/allowed-hosts/<int:host_id>/remove")
@allow(Role.PLATFORM_ADMIN)
def remove(host_id: int) -> ResponseReturnValue:
    hosts.remove(db(), caller(), host_id)
    flash("The host is no longer allowed.")
    return redirect(url_for(".index"), 303)

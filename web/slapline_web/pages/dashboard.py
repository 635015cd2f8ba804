"""The admins' dashboard."""

from flask import Blueprint, render_template

from slapline.store.tables.accounts import Role
from slapline_web.access import allow
from slapline_web.api.oversight import own_overview

blueprint = Blueprint("dashboard", __name__)


@blueprint.get("/dashboard")
@allow(Role.AGENCY_ADMIN)
def show() -> str:
    return render_template("oversight/dashboard.html", now=own_overview())

"""An agency's users and settings, and the list of all agencies."""

from functools import partial

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, FloatField, IntegerField, StringField, TextAreaField
from wtforms.validators import DataRequired, Length, NumberRange, Optional
from wtforms.widgets import NumberInput

from slapline.services.accounts import agencies, notice, users
from slapline.settings import settings
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.forms import EditForm, Form, asked_page, require_valid
from slapline_web.pages.users import UserForm

blueprint = Blueprint("agencies", __name__)

GIGABYTE = 10**9


class AgencyForm(Form):
    name = StringField("Name", [DataRequired()], id="agency-name")


class NoticeForm(EditForm):
    text = TextAreaField(
        "Notice",
        [Length(max=notice.LONGEST)],
        description="Everyone sees it before they sign in, and accepts it by signing in. Empty shows none.",
        render_kw={"rows": 5},
    )


class SettingsForm(EditForm, AgencyForm):
    review_threshold = FloatField(
        "Review threshold",
        [Optional(), NumberRange(*agencies.RANGES["review_threshold"])],
        widget=NumberInput(step="any"),
        description="From 0 to 1. New slaps with a lower confidence go to review. Empty takes the model's default.",
    )
    subject_field = StringField(
        "Type-2 field of the subject",
        filters=[lambda text: text or None],
        description="Such as 2.014. A transaction's subject is read from it, unless a manifest names one.",
    )
    least_nfiq2 = IntegerField(
        "Least NFIQ 2 score",
        [Optional(), NumberRange(*agencies.RANGES["least_nfiq2"])],
        description="From 1 to 100. New batches are then scored, and a slap with a poorer finger goes to review.",
    )
    retention_days = IntegerField(
        "Retention, in days",
        [Optional(), NumberRange(*agencies.RANGES["retention_days"])],
        description="Older slaps are deleted for good, once you have confirmed it. Empty keeps them.",
    )
    quota = FloatField(
        "Storage limit, in GB",
        [Optional(), NumberRange(0.001, agencies.RANGES["quota_bytes"][1] // GIGABYTE)],
        widget=NumberInput(step="any"),
        description="Set by a platform admin.",
    )
    share_for_training = BooleanField(
        "Share confirmed and imported slaps for training",
        description="They train models that serve every agency, and platform admins may see them in reports.",
    )


@blueprint.get("/agency")
@allow(Role.AGENCY_ADMIN)
def own() -> ResponseReturnValue:
    return redirect(url_for(".show", agency_id=caller().agency_id))


@blueprint.route("/agencies", methods=["GET", "POST"])
@allow(Role.PLATFORM_ADMIN)
def index() -> ResponseReturnValue:
    form = AgencyForm()
    if form.validate_on_submit():
        agency = agencies.create(db(), caller(), form.name.data)
        flash("The agency is made. Add its first admin.")
        return redirect(url_for(".show", agency_id=agency.id), 303)
    page = asked_page(partial(agencies.page, db()))
    return render_template(
        "accounts/agencies.html",
        page=page,
        form=form,
        notice_form=NoticeForm(formdata=None, text=notice.current(db())),
        default_quota=settings().quota_bytes,
    )


@blueprint.post("/notice")
@allow(Role.PLATFORM_ADMIN)
def set_notice() -> ResponseReturnValue:
    form = NoticeForm()
    require_valid(form)
    if "text" in form.changes():
        notice.change(db(), caller(), form.text.data or "")
    flash("The notice is saved.")
    return redirect(url_for(".index"), 303)


@blueprint.route("/agencies/<int:agency_id>", methods=["GET", "POST"])
@allow(Role.AGENCY_ADMIN)
def show(agency_id: int) -> ResponseReturnValue:
    agency = agencies.get(db(), caller(), agency_id)
    form = SettingsForm(obj=agency, quota=agency.quota_bytes and agency.quota_bytes / GIGABYTE)
    sets_quota = caller().has(Role.PLATFORM_ADMIN)
    form.quota.render_kw = {"readonly": not sets_quota, "placeholder": f"{settings().quota_bytes / GIGABYTE:.0f}"}
    if not sets_quota:
        form.quota.validators = [Optional()]
    if form.validate_on_submit():
        changes = form.changes()
        if "quota" in changes:
            gigabytes = changes.pop("quota")
            if sets_quota:
                changes["quota_bytes"] = gigabytes and round(gigabytes * GIGABYTE)
        days = changes.get("retention_days")
        if days and agencies.shortens_retention(agency, days) and "confirmed" not in request.form:
            doomed = agencies.slaps_older_than(db(), agency, days)
            return render_template("accounts/retention.html", agency=agency, days=days, slaps=doomed)
        agencies.change(db(), caller(), agency, **changes)
        flash("The settings are saved.")
        return redirect(request.path, 303)
    page = asked_page(partial(users.page, db(), agency))
    return render_template(
        "accounts/agency.html", agency=agency, form=form, page=page, user_form=UserForm(formdata=None)
    )

"""API tokens."""

from functools import partial

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import IntegerField, StringField
from wtforms.validators import DataRequired, InputRequired, NumberRange

from slapline.services.accounts import tokens
from slapline.store.tables.accounts import Role
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.forms import Form, asked_page, role_field

blueprint = Blueprint("tokens", __name__)


class TokenForm(Form):
    name = StringField("Name", [DataRequired()], description="What will use it, such as an enrolment station.")
    role = role_field(description="An uploader can submit slaps and read results.")
    days = IntegerField(
        "Days until it expires", [InputRequired(), NumberRange(1, tokens.MOST_DAYS)], default=tokens.DEFAULT_DAYS
    )


@blueprint.route("/tokens", methods=["GET", "POST"])
@allow(Role.UPLOADER)
def index() -> ResponseReturnValue:
    form, secret = TokenForm(), None
    if form.validate_on_submit():
        _, secret = tokens.create(db(), caller(), caller().agency_id, form.name.data, form.role.data, form.days.data)
        form = TokenForm(formdata=None)
    page = asked_page(partial(tokens.page, db(), caller(), caller().agency_id))
    may_revoke = partial(tokens.may_revoke, caller())
    return render_template(
        "accounts/tokens.html", page=page, form=form, secret=secret, state=tokens.state, may_revoke=may_revoke
    )


@blueprint.post("/tokens/<int:token_id>/revoke")
@allow(Role.UPLOADER)
def revoke(token_id: int) -> ResponseReturnValue:
    tokens.revoke(db(), caller(), token_id)
    flash("The token is revoked.")
    return redirect(url_for(".index"), 303)

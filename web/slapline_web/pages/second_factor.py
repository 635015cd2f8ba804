"""The second factor: giving a code at sign-in, and setting the app up."""

import segno
from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup
from wtforms import PasswordField, StringField
from wtforms.validators import DataRequired, InputRequired

from slapline.services.accounts import passwords, second_factor, users
from slapline.services.errors import ConflictError
from slapline.store.tables.accounts import Role, User
from slapline_web import signing_in
from slapline_web.access import address, allow, caller, public
from slapline_web.context import db
from slapline_web.pages.forms import Form, require_valid, submitted
from slapline_web.repeats import signs_in

blueprint = Blueprint("second_factor", __name__)

_FEW_RECOVERY_CODES = 3


class CodeForm(Form):
    code = StringField("Code", [DataRequired()], render_kw={"autocomplete": "one-time-code", "autofocus": True})


class PasswordForm(Form):
    current = PasswordField(
        "Your password", [InputRequired()], id="confirming-password", render_kw={"autocomplete": "current-password"}
    )


class SetUpForm(CodeForm, PasswordForm):
    pass


@blueprint.route("/sign-in/code", methods=["GET", "POST"])
@public
@signs_in
def ask_code() -> ResponseReturnValue:
    user = signing_in.pending_user()
    form = CodeForm()
    kind = submitted(form, lambda: second_factor.check(db(), user, form.code.data, address()))
    if kind is None:
        return render_template("accounts/code.html", form=form)
    signing_in.start_session(user, f"password and {kind}")
    left = len(user.recovery_digests)
    if kind == second_factor.RECOVERY_CODE or left <= _FEW_RECOVERY_CODES:
        flash(f"Recovery codes left: {left}. To get new ones, set up your app again on your account's page.", "warn")
    return redirect(signing_in.wanted_path(), 303)


@blueprint.route("/sign-in/set-up", methods=["GET", "POST"])
@public
@signs_in
def first_set_up() -> ResponseReturnValue:
    user = signing_in.pending_user()
    if user.totp_key:
        return redirect(url_for(".ask_code"), 303)
    form = CodeForm()
    codes = submitted(form, lambda: _set_up(user, form.code.data))
    return _set_up_page(user, form, codes, frame="door.html")


@blueprint.route("/account/second-factor", methods=["GET", "POST"])
@allow(Role.UPLOADER)
@signs_in
def set_up() -> ResponseReturnValue:
    form = SetUpForm()
    codes = submitted(form, lambda: _set_up(passwords.confirm(db(), caller(), form.current.data), form.code.data))
    return _set_up_page(users.own(db(), caller()), form, codes, frame="base.html")


def _set_up(user: User, code: str) -> list[str]:
    codes = second_factor.set_up(db(), user, signing_in.offered_key(user), code, address())
    signing_in.start_session(user, f"password and {second_factor.APP_CODE}")
    return codes


def _set_up_page(user: User, form: Form, codes: list[str] | None, frame: str) -> ResponseReturnValue:
    if codes:
        return render_template("accounts/recovery_codes.html", frame=frame, codes=codes, next=signing_in.wanted_path())
    key = signing_in.offered_key(user)
    picture = segno.make(second_factor.app_uri(user, key)).svg_inline(scale=4, light="white", title="QR code")
    return render_template("accounts/set_up_app.html", frame=frame, form=form, key=key, picture=Markup(picture))


@blueprint.post("/account/second-factor/remove")
@allow(Role.UPLOADER)
@signs_in
def remove() -> ResponseReturnValue:
    form = PasswordForm()
    require_valid(form)
    if signing_in.second_factor_required():
        raise ConflictError("second_factor_required", "This site requires a second factor.")
    user = passwords.confirm(db(), caller(), form.current.data)
    second_factor.remove(db(), user, caller())
    signing_in.start_session(user, "password")
    flash("Your second factor is removed, and your other browsers are signed out.")
    return redirect(url_for("account.show"), 303)

"""Signing in and out, and setting a password from a one-time link."""

from flask import Blueprint, flash, redirect, render_template, session, url_for
from flask.typing import ResponseReturnValue
from wtforms import PasswordField, StringField
from wtforms.validators import DataRequired, EqualTo, InputRequired, Length

from slapline.results import InputError
from slapline.services.accounts import notice, passwords, sign_ins, single_sign_on
from slapline.store.tables.accounts import Role
from slapline_web import signing_in
from slapline_web.access import address, allow, caller, public
from slapline_web.context import db
from slapline_web.errors import problem_of
from slapline_web.pages.forms import Form
from slapline_web.repeats import signs_in

blueprint = Blueprint("sign_in", __name__)


class SignInForm(Form):
    name = StringField("Name", [DataRequired()], render_kw={"autocomplete": "username", "autofocus": True})
    password = PasswordField("Password", [InputRequired()], render_kw={"autocomplete": "current-password"})


class NewPasswordForm(Form):
    password = PasswordField(
        "New password",
        [InputRequired(), Length(min=passwords.SHORTEST)],
        description=f"At least {passwords.SHORTEST} characters, and hard to guess. A few unrelated words will do.",
        render_kw={"autocomplete": "new-password"},
    )
    again = PasswordField(
        "The same again",
        [InputRequired(), EqualTo("password", "The two passwords differ.")],
        render_kw={"autocomplete": "new-password"},
    )


class RedeemForm(NewPasswordForm):
    code = StringField("Code", [DataRequired()], description="The part of your link after the #.")


@blueprint.route("/sign-in", methods=["GET", "POST"])
@public
@signs_in
def form() -> ResponseReturnValue:
    fields = SignInForm()
    status = 200
    if fields.validate_on_submit():
        try:
            user = passwords.check(db(), fields.name.data, fields.password.data, address())
            return signing_in.after_password(user)
        except InputError as error:
            flash(str(error), "bad")
            status = problem_of(error).status
    providers = single_sign_on.providers(db())
    page = render_template("accounts/sign_in.html", form=fields, notice=notice.current(db()), providers=providers)
    return page, status


@blueprint.route("/password", methods=["GET", "POST"])
@public
@signs_in
def set_password() -> ResponseReturnValue:
    fields = RedeemForm()
    status = 200
    if fields.validate_on_submit():
        try:
            user = passwords.redeem(db(), fields.code.data.strip(), fields.password.data, address())
        except InputError as error:
            flash(str(error), "bad")
            status = problem_of(error).status
        else:
            next_step = signing_in.after_password(user)
            flash(f"Your password is set. From now on, sign in as {user.name}.")
            return next_step
    return render_template("accounts/set_password.html", form=fields, notice=notice.current(db())), status


@blueprint.post("/sign-out")
@allow(Role.UPLOADER)
def sign_out() -> ResponseReturnValue:
    if sign_in_id := caller().sign_in_id:
        sign_ins.end(db(), caller(), sign_in_id)
    session.clear()
    return redirect(url_for(".form"), 303)

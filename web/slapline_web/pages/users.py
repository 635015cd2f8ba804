"""Adding and changing users."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, StringField
from wtforms.validators import DataRequired

from slapline.services.accounts import agencies, attempts, second_factor, sign_ins, users
from slapline.store.tables.accounts import Role, User
from slapline_web.access import allow, caller
from slapline_web.context import db
from slapline_web.pages.forms import EditForm, Form, require_valid, role_field

blueprint = Blueprint("users", __name__)


class UserForm(Form):
    name = StringField("Name", [DataRequired()], description="What they will sign in with, such as an email address.")
    role = role_field()


class AccessForm(EditForm):
    role = role_field(description="Uploaders send slaps and read results. Examiners also review. Admins also manage.")
    disabled = BooleanField("Disabled", description="Ends their sessions, and stops the tokens that they issued.")
    single_session = BooleanField("One session at a time", description="Signing in ends their other session.")


@blueprint.post("/agencies/<int:agency_id>/users")
@allow(Role.AGENCY_ADMIN)
def create(agency_id: int) -> ResponseReturnValue:
    agency = agencies.get(db(), caller(), agency_id)
    require_valid(form := UserForm())
    return _show_link(users.create(db(), caller(), agency, form.name.data, form.role.data))


@blueprint.route("/users/<int:user_id>", methods=["GET", "POST"])
@allow(Role.AGENCY_ADMIN)
def show(user_id: int) -> ResponseReturnValue:
    user = users.get(db(), caller(), user_id)
    form = AccessForm(obj=user)
    if user.provider_subject:
        del form.role
    if form.validate_on_submit():
        users.change(db(), caller(), user, **form.changes())
        flash(f"{user.name} is saved.")
        return redirect(url_for("agencies.show", agency_id=user.agency_id), 303)
    return render_template(
        "accounts/user.html",
        user=user,
        form=form,
        locked=attempts.is_locked(db(), user.name),
        sign_ins=sign_ins.of_user(db(), user),
    )


@blueprint.post("/users/<int:user_id>/unlock")
@allow(Role.AGENCY_ADMIN)
def unlock(user_id: int) -> ResponseReturnValue:
    users.unlock(db(), caller(), users.get(db(), caller(), user_id))
    flash("The account is unlocked.")
    return redirect(url_for(".show", user_id=user_id), 303)


@blueprint.post("/users/<int:user_id>/second-factor/remove")
@allow(Role.AGENCY_ADMIN)
def remove_second_factor(user_id: int) -> ResponseReturnValue:
    second_factor.remove_for(db(), caller(), users.get(db(), caller(), user_id))
    flash("The second factor is removed.")
    return redirect(url_for(".show", user_id=user_id), 303)


@blueprint.post("/users/<int:user_id>/reset")
@allow(Role.AGENCY_ADMIN)
def reset(user_id: int) -> ResponseReturnValue:
    return _show_link(users.get(db(), caller(), user_id))


def _show_link(user: User) -> str:
    link = request.host_url.rstrip("/") + users.reset_link(db(), caller(), user)
    return render_template("accounts/link.html", user=user, link=link, days=users.RESET_LIFETIME.days)

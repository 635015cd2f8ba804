"""Sessions, locks, second factors, single sign-on and the notice before sign-in."""

from collections.abc import Sequence
from typing import Any

from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.services.accounts import agencies, notice, second_factor, sign_ins, single_sign_on, users
from slapline.services.accounts.callers import require
from slapline.store.tables.accounts import IdentityProvider, Role, SignIn
from slapline_web import oidc
from slapline_web.access import allow, caller
from slapline_web.api.fields import about
from slapline_web.context import db

blueprint = Blueprint("api_security", __name__, description="Sessions, locks, single sign-on and the notice.")


class SessionSchema(Schema):
    id = fields.Integer()
    address = fields.String(metadata=about("From which it signed in."))
    browser = fields.String()
    created_at = fields.DateTime()
    active_at = fields.DateTime()


class NoticeSchema(Schema):
    text = fields.String(required=True, validate=validate.Length(max=notice.LONGEST))


class ProviderSchema(Schema):
    issuer = fields.String()
    client_id = fields.String()
    client_secret = fields.String(load_only=True)
    scopes = fields.String()
    role_claim = fields.String()
    roles = fields.Nested(
        Schema.from_dict(
            {role.value: fields.List(fields.String()) for role in single_sign_on.ROLES}, name="RoleValues"
        ),
        metadata=about("For each role, the values of the role claim that give it."),
    )
    callback = fields.Function(lambda provider: oidc.callback_url(provider.agency_id), metadata={"type": "string"})


@blueprint.route("/me/sessions")
@allow(Role.UPLOADER)
@blueprint.response(200, SessionSchema(many=True))
def own_sessions() -> Sequence[SignIn]:
    """List your browser sessions

    With a token, they are those of the user who issued it.
    """
    return sign_ins.of_user(db(), users.own(db(), caller()))


@blueprint.route("/users/<int:user_id>/sessions")
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, SessionSchema(many=True))
def list_sessions(user_id: int) -> Sequence[SignIn]:
    """List a user's browser sessions"""
    user = users.get(db(), caller(), user_id)
    require(caller(), user.role, "see this user's sessions")
    return sign_ins.of_user(db(), user)


@blueprint.route("/sessions/<int:sign_in_id>", methods=["DELETE"])
@allow(Role.UPLOADER)
@blueprint.response(204)
def end_session(sign_in_id: int) -> None:
    """End a session of your own, or of a user whom you manage"""
    sign_ins.end(db(), caller(), sign_in_id)


@blueprint.route("/users/<int:user_id>/unlock", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(204)
def unlock(user_id: int) -> None:
    """Unlock a user who has had too many wrong tries"""
    users.unlock(db(), caller(), users.get(db(), caller(), user_id))


@blueprint.route("/users/<int:user_id>/second-factor", methods=["DELETE"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(204)
def remove_second_factor(user_id: int) -> None:
    """Remove the second factor of a user who has lost it"""
    second_factor.remove_for(db(), caller(), users.get(db(), caller(), user_id))


@blueprint.route("/notice")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, NoticeSchema)
def get_notice() -> dict[str, str]:
    """Read the notice that is shown before sign-in"""
    return {"text": notice.current(db())}


@blueprint.route("/notice", methods=["PUT"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(NoticeSchema, as_kwargs=True)
@blueprint.response(204)
def set_notice(text: str) -> None:
    """Set the notice that is shown before sign-in

    An empty text removes it.
    """
    notice.change(db(), caller(), text)


@blueprint.route("/agencies/<int:agency_id>/single-sign-on")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, ProviderSchema)
def get_provider(agency_id: int) -> IdentityProvider:
    """Read an agency's OpenID Connect settings"""
    return single_sign_on.get(db(), agency_id)


@blueprint.route("/agencies/<int:agency_id>/single-sign-on", methods=["PATCH"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(ProviderSchema)
@blueprint.response(200, ProviderSchema)
def change_provider(changes: dict[str, Any], agency_id: int) -> IdentityProvider:
    """Set up or change an agency's single sign-on

    What is left out stays as it is.
    """
    return single_sign_on.change(db(), caller(), agencies.get(db(), caller(), agency_id), changes)


@blueprint.route("/agencies/<int:agency_id>/single-sign-on", methods=["DELETE"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(204)
def remove_provider(agency_id: int) -> None:
    """Switch an agency's single sign-on off"""
    single_sign_on.remove(db(), caller(), agencies.get(db(), caller(), agency_id))

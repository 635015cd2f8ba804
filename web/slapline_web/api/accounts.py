"""Agencies, users and tokens."""

from functools import partial
from typing import Any

from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.output.options import SENDER_RULES
from slapline.services.accounts import agencies, passwords, tokens, users
from slapline.services.accounts.callers import LONGEST_NAME, Caller
from slapline.store.tables.accounts import Agency, Role, Token, User
from slapline_web.access import allow, caller
from slapline_web.api.fields import about
from slapline_web.context import db
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_accounts", __name__, description="Agencies, users and tokens.")

_NAME = validate.Length(1, LONGEST_NAME)


class CallerSchema(Schema):
    name = fields.String()
    role = fields.Enum(Role, by_value=True)
    agency_id = fields.Integer()
    agency_name = fields.String()


class NewPasswordSchema(Schema):
    current = fields.String(required=True)
    password = fields.String(required=True, metadata=about(f"At least {passwords.SHORTEST} characters."))


class NewAgencySchema(Schema):
    name = fields.String(required=True, validate=_NAME)


def _sender_field(name: str, description: str) -> fields.String:
    pattern, meaning = SENDER_RULES[name]
    # `$` alone would let a line break through at the end.
    rules = [validate.Regexp(f"^(?:{pattern})$", error=f"Write {meaning}."), validate.Predicate("isprintable")]
    return fields.String(allow_none=True, validate=rules, metadata=about(description))


class AgencySchema(Schema):
    id = fields.Integer(dump_only=True)
    name = fields.String(validate=_NAME)
    review_threshold = fields.Float(allow_none=True, validate=validate.Range(*agencies.RANGES["review_threshold"]))
    share_for_training = fields.Boolean()
    subject_field = fields.String(
        allow_none=True, metadata=about("The Type-2 field that names a transaction's subject.")
    )
    transaction_type = _sender_field("transaction_type", "Field 1.004 of new transactions.")
    destination = _sender_field("destination", "Field 1.007 of new transactions.")
    origin = _sender_field("origin", "Fields 1.008 and 14.004 of new transactions.")
    vendor = _sender_field("vendor", "The vendor's number beside the scores that Slapline writes.")
    least_nfiq2 = fields.Integer(allow_none=True, validate=validate.Range(*agencies.RANGES["least_nfiq2"]))
    retention_days = fields.Integer(allow_none=True, validate=validate.Range(*agencies.RANGES["retention_days"]))
    quota_bytes = fields.Integer(allow_none=True, validate=validate.Range(*agencies.RANGES["quota_bytes"]))
    created_at = fields.DateTime(dump_only=True)


class UserSchema(Schema):
    id = fields.Integer(dump_only=True)
    agency_id = fields.Integer(dump_only=True)
    name = fields.String(required=True, validate=_NAME)
    role = fields.Enum(Role, by_value=True, required=True)
    disabled = fields.Boolean(dump_only=True)
    single_session = fields.Boolean(dump_only=True)
    second_factor = fields.Function(lambda user: user.totp_key is not None, metadata={"type": "boolean"})
    single_sign_on = fields.Function(lambda user: user.provider_subject is not None, metadata={"type": "boolean"})
    signed_in_at = fields.DateTime(dump_only=True, allow_none=True)


class AccessSchema(Schema):
    role = fields.Enum(Role, by_value=True)
    disabled = fields.Boolean()
    single_session = fields.Boolean(metadata=about("Whether signing in ends their other session."))


class ResetSchema(Schema):
    user = fields.Nested(UserSchema)
    link = fields.String(metadata=about("The path at which the user sets a password, once."))


class TokenSchema(Schema):
    id = fields.Integer(dump_only=True)
    name = fields.String(required=True, validate=_NAME)
    role = fields.Enum(Role, by_value=True, metadata=about("`uploader` unless given."))
    days = fields.Integer(
        load_only=True, load_default=tokens.DEFAULT_DAYS, validate=validate.Range(1, tokens.MOST_DAYS)
    )
    state = fields.Function(tokens.state, metadata={"enum": ["active", "expired", "revoked", "disabled"]})
    created_at = fields.DateTime(dump_only=True)
    expires_at = fields.DateTime(dump_only=True)


class IssuedSchema(Schema):
    token = fields.Nested(TokenSchema)
    secret = fields.String(metadata=about("Shown only here."))


@blueprint.route("/me")
@allow(Role.UPLOADER)
@blueprint.response(200, CallerSchema)
def me() -> Caller:
    """Who is calling"""
    return caller()


@blueprint.route("/me/password", methods=["PUT"])
@allow(Role.UPLOADER)
@blueprint.arguments(NewPasswordSchema, as_kwargs=True)
@blueprint.response(204)
def change_password(current: str, password: str) -> None:
    """Change your password

    With a token, it is that of the user who issued the token. All their sessions end, and their tokens go on.
    """
    passwords.change(db(), caller(), current, password)


@blueprint.route("/agencies")
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(AgencySchema))
def list_agencies(after: int | None, limit: int) -> Page[Agency]:
    """List the agencies"""
    return paged(partial(agencies.page, db()), after, limit)


@blueprint.route("/agencies", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(NewAgencySchema, as_kwargs=True)
@blueprint.response(201, AgencySchema)
def create_agency(name: str) -> Agency:
    """Make an agency"""
    return agencies.create(db(), caller(), name)


@blueprint.route("/agencies/<int:agency_id>")
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, AgencySchema)
def get_agency(agency_id: int) -> Agency:
    """Read an agency's settings"""
    return agencies.get(db(), caller(), agency_id)


@blueprint.route("/agencies/<int:agency_id>", methods=["PATCH"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(AgencySchema)
@blueprint.response(200, AgencySchema)
def change_agency(changes: agencies.Changes, agency_id: int) -> Agency:
    """Change an agency's settings

    Null takes the default. Only a platform admin changes `quota_bytes`.
    """
    agency = agencies.get(db(), caller(), agency_id)
    agencies.change(db(), caller(), agency, **changes)
    return agency


@blueprint.route("/agencies/<int:agency_id>/users")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(UserSchema))
def list_users(agency_id: int, after: int | None, limit: int) -> Page[User]:
    """List an agency's users"""
    return paged(partial(users.page, db(), agencies.get(db(), caller(), agency_id)), after, limit)


@blueprint.route("/agencies/<int:agency_id>/users", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(UserSchema, as_kwargs=True)
@blueprint.response(201, ResetSchema)
def create_user(agency_id: int, name: str, role: Role) -> dict[str, Any]:
    """Add a user"""
    return _reset(users.create(db(), caller(), agencies.get(db(), caller(), agency_id), name, role))


@blueprint.route("/users/<int:user_id>", methods=["PATCH"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(AccessSchema)
@blueprint.response(200, UserSchema)
def change_user(changes: users.Changes, user_id: int) -> User:
    """Change a user's role, disable them, or limit them to one session"""
    user = users.get(db(), caller(), user_id)
    users.change(db(), caller(), user, **changes)
    return user


@blueprint.route("/users/<int:user_id>/reset", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(200, ResetSchema)
def reset_user(user_id: int) -> dict[str, Any]:
    """End a user's password and sessions"""
    return _reset(users.get(db(), caller(), user_id))


def _reset(user: User) -> dict[str, Any]:
    link = users.reset_link(db(), caller(), user)
    return {"user": user, "link": link}


@blueprint.route("/tokens")
@allow(Role.UPLOADER)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(TokenSchema))
def list_tokens(after: int | None, limit: int) -> Page[Token]:
    """List tokens

    Admins see all of their agency's; others see their own.
    """
    return paged(partial(tokens.page, db(), caller(), caller().agency_id), after, limit)


@blueprint.route("/tokens", methods=["POST"])
@allow(Role.UPLOADER)
@blueprint.arguments(TokenSchema)
@blueprint.response(201, IssuedSchema)
def create_token(options: dict[str, Any]) -> dict[str, Any]:
    """Issue a token

    A token can issue another only if it has an admin's role.
    """
    token, secret = tokens.create(db(), caller(), caller().agency_id, **options)
    return {"token": token, "secret": secret}


@blueprint.route("/tokens/<int:token_id>", methods=["DELETE"])
@allow(Role.UPLOADER)
@blueprint.response(204)
def revoke_token(token_id: int) -> None:
    """Revoke a token"""
    tokens.revoke(db(), caller(), token_id)

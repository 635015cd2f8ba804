"""Webhooks, their messages, and the hosts that they may go to."""

from functools import partial
from typing import Any

from flask_smorest import Blueprint
from marshmallow import Schema, fields, validate

from slapline.services.webhooks import hosts, sending, webhooks
from slapline.store.tables.accounts import Role
from slapline.store.tables.webhooks import AllowedHost, EventType, MessageState, Webhook, WebhookMessage
from slapline_web.access import allow, caller
from slapline_web.api.fields import about
from slapline_web.context import db
from slapline_web.paging import Page, PageQuery, page_of, paged

blueprint = Blueprint("api_webhooks", __name__, description="Signed messages, after the Standard Webhooks.")


class WebhookSchema(Schema):
    id = fields.Integer(dump_only=True)
    url = fields.String(required=True)
    events = fields.List(fields.String(validate=validate.OneOf(list(map(str, EventType)))), required=True)
    created_at = fields.DateTime(dump_only=True)


class NewWebhookSchema(WebhookSchema):
    secret = fields.String(metadata=about("Verifies the signatures. It is never shown again."))


class TrySchema(Schema):
    at = fields.String()
    outcome = fields.String()


class MessageSchema(Schema):
    id = fields.Integer()
    webhook_id_header = fields.Function(sending.public_id, metadata={"type": "string"})
    type = fields.Enum(EventType, by_value=True)
    data = fields.Dict()
    created_at = fields.DateTime()
    state = fields.Enum(MessageState, by_value=True)
    tries = fields.List(fields.Nested(TrySchema))


class HostSchema(Schema):
    id = fields.Integer(dump_only=True)
    origin = fields.String(required=True, metadata=about("Such as `https://afis.example.org`."))


class HostsSchema(Schema):
    hosts = fields.List(fields.Nested(HostSchema))


@blueprint.route("/webhooks")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(WebhookSchema))
def index(after: int | None, limit: int) -> Page[Webhook]:
    """List the agency's webhooks"""
    return paged(partial(webhooks.page, db(), caller().agency_id), after, limit)


@blueprint.route("/webhooks", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(WebhookSchema, as_kwargs=True)
@blueprint.response(201, NewWebhookSchema)
def create(url: str, events: list[str]) -> Webhook:
    """Add a webhook, on an allowed host"""
    return webhooks.create(db(), caller(), url, [EventType(event) for event in events])


@blueprint.route("/webhooks/<int:webhook_id>", methods=["DELETE"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(204)
def remove(webhook_id: int) -> None:
    """Remove a webhook, with its messages"""
    webhooks.remove(db(), caller(), webhook_id)


@blueprint.route("/webhooks/<int:webhook_id>/messages")
@allow(Role.AGENCY_ADMIN)
@blueprint.arguments(PageQuery, location="query", as_kwargs=True)
@blueprint.response(200, page_of(MessageSchema))
def messages(webhook_id: int, after: int | None, limit: int) -> Page[WebhookMessage]:
    """List a webhook's messages, newest first"""
    webhook = webhooks.get(db(), caller().agency_id, webhook_id)
    return paged(partial(webhooks.messages, db(), webhook), after, limit)


@blueprint.route("/webhooks/<int:webhook_id>/messages/<int:message_id>/resend", methods=["POST"])
@allow(Role.AGENCY_ADMIN)
@blueprint.response(202, MessageSchema)
def resend(webhook_id: int, message_id: int) -> WebhookMessage:
    """Send a message again, under the same id"""
    return webhooks.resend(db(), webhooks.get(db(), caller().agency_id, webhook_id), message_id)


@blueprint.route("/allowed-hosts")
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(200, HostsSchema)
def allowed_hosts() -> dict[str, Any]:
    """List the hosts that webhooks and agencies' buckets may be on"""
    return {"hosts": hosts.allowed(db())}


@blueprint.route("/allowed-hosts", methods=["POST"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.arguments(HostSchema, as_kwargs=True)
@blueprint.response(201, HostSchema)
def allow_host(origin: str) -> AllowedHost:
    """Allow a host, for all agencies"""
    return hosts.allow(db(), caller(), origin)


@blueprint.route("/allowed-hosts/<int:host_id>", methods=["DELETE"])
@allow(Role.PLATFORM_ADMIN)
@blueprint.response(204)
def remove_host(host_id: int) -> None:
    """Take a host off the list"""
    hosts.remove(db(), caller(), host_id)

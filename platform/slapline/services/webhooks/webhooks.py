"""An agency's webhooks, and the log of their messages."""

import base64
import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller, require
from slapline.services.errors import NotFoundError
from slapline.services.webhooks import events, hosts
from slapline.services.work import jobs
from slapline.store.paging import newest_first
from slapline.store.tables.accounts import Role
from slapline.store.tables.webhooks import EventType, MessageState, Webhook, WebhookMessage

LOG_RETENTION = timedelta(days=30)
MAX_PER_AGENCY = 10
_SECRET_BYTES = 32


def create(session: Session, caller: Caller, url: str, wanted: Collection[EventType]) -> Webhook:
    """A new webhook. Show its secret once, and never again."""
    url = url.strip()
    hosts.require_allowed(session, url)
    if not wanted:
        raise InputError("no_events", "Choose at least one event.")
    if EventType.TRAINING_FINISHED in wanted:
        require(caller, Role.PLATFORM_ADMIN, "be told of training runs")
    if len(page(session, caller.agency_id, None, MAX_PER_AGENCY)) >= MAX_PER_AGENCY:
        raise InputError("too_many", f"An agency can have {MAX_PER_AGENCY} webhooks. Remove one first.")
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(_SECRET_BYTES)).decode()
    webhook = Webhook(agency_id=caller.agency_id, url=url, secret=secret, events=sorted(set(wanted)))
    session.add(webhook)
    session.flush()
    _audit(session, caller, webhook, "create")
    return webhook


def get(session: Session, agency_id: int, webhook_id: int) -> Webhook:
    if webhook := session.scalar(select(Webhook).where(Webhook.id == webhook_id, Webhook.agency_id == agency_id)):
        return webhook
    raise NotFoundError("There is no such webhook.")


def page(session: Session, agency_id: int, after: int | None, limit: int) -> Sequence[Webhook]:
    return newest_first(session, select(Webhook).where(Webhook.agency_id == agency_id), after, limit)


def remove(session: Session, caller: Caller, webhook_id: int) -> None:
    """Remove a webhook with its log. The jobs of its waiting messages then find nothing to send."""
    webhook = get(session, caller.agency_id, webhook_id)
    _audit(session, caller, webhook, "remove")
    session.execute(delete(Webhook).where(Webhook.id == webhook.id))


def messages(session: Session, webhook: Webhook, after: int | None, limit: int) -> Sequence[WebhookMessage]:
    return newest_first(session, select(WebhookMessage).where(WebhookMessage.webhook_id == webhook.id), after, limit)


def resend(session: Session, webhook: Webhook, message_id: int) -> WebhookMessage:
    """Try a message again now, under its old id, and with a whole new round of retries."""
    found = select(WebhookMessage).where(WebhookMessage.id == message_id, WebhookMessage.webhook_id == webhook.id)
    message = session.scalar(found)
    if message is None:
        raise NotFoundError("There is no such message.")
    if message.job_id:
        jobs.cancel(session, message.job_id)
    message.state = MessageState.WAITING
    message.failures = 0
    webhook.timed_out_at = None
    events.queue_try(session, webhook, message)
    return message


def expire(session: Session) -> None:
    """Remove the old messages that are no longer being tried."""
    old = WebhookMessage.created_at < func.now() - LOG_RETENTION
    session.execute(delete(WebhookMessage).where(old, WebhookMessage.state != MessageState.WAITING))


def _audit(session: Session, caller: Caller, webhook: Webhook, did: str) -> None:
    """Record a change in the audit log. Only the host is named, since a path may hold a token."""
    host = hosts.origin_of(webhook.url)
    audit.record_account(session, caller, webhook.agency_id, f"webhook:{webhook.id}", did, host=host)

"""Publishing an event to the webhooks that want it."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.services.work import jobs
from slapline.store.tables.jobs import Queue
from slapline.store.tables.webhooks import EventType as EventType
from slapline.store.tables.webhooks import Webhook, WebhookMessage


def publish(session: Session, agency_id: int | None, event: EventType, **data: int | str | None) -> None:
    """Queue a message for each webhook, if this transaction commits. With no agency, all agencies' webhooks count.

    The messages leave the platform, so give ids, counts and states, and never a name or a box.
    """
    subscribed = select(Webhook).where(Webhook.events.contains([event.value]))
    if agency_id is not None:
        subscribed = subscribed.where(Webhook.agency_id == agency_id)
    # The lock keeps a webhook from being removed before its message is stored.
    for webhook in session.scalars(subscribed.with_for_update(read=True, key_share=True)).all():
        message = WebhookMessage(webhook_id=webhook.id, type=event, data=data)
        session.add(message)
        session.flush()
        queue_try(session, webhook, message)


def queue_try(session: Session, webhook: Webhook, message: WebhookMessage, due_at: datetime | None = None) -> None:
    """Queue the job that tries to send the message, now or at `due_at`."""
    payload = {"message": message.id}
    message.job = jobs.enqueue(session, "webhook", Queue.CHORES, payload, agency_id=webhook.agency_id, due_at=due_at)

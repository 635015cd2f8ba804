"""Make one try at a webhook's message. If the worker dies before it has noted the answer, another sends it again."""

from sqlalchemy.orm import Session

from slapline.results import Reason
from slapline.services.webhooks import sending
from slapline.services.work.leases import Lease
from slapline.store.database import transaction
from slapline.store.tables.jobs import Job
from slapline.store.tables.webhooks import Webhook, WebhookMessage


def run(lease: Lease) -> None:
    with transaction() as session:
        message = session.get(WebhookMessage, lease.job.payload["message"])
        if message is None:
            return
        webhook = session.get_one(Webhook, message.webhook_id)
        refusal = sending.check_sendable(session, webhook)
    answer = refusal or sending.send(webhook, message)
    with lease.finish() as session:
        sending.record(session, message.id, answer)


def give_up(session: Session, job: Job, reason: Reason) -> None:
    sending.record(session, job.payload["message"], sending.Answer(reason.message))

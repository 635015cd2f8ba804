"""Remove the rows of dead workers, old webhook messages and old forms, and give up abandoned uploads."""

from slapline.services.accounts import submissions
from slapline.services.ingest import uploads
from slapline.services.webhooks import webhooks
from slapline.services.work import fleet
from slapline.store.database import transaction

SECONDS = 600


def run() -> None:
    with transaction() as session:
        fleet.forget_dead(session)
        webhooks.expire(session)
    submissions.expire()
    uploads.expire()

"""Who may reach the routes of webhooks, allowed hosts and agencies' storage. See tests/web/walk.py.

No request here makes a connection: each names a host that is not allowed, or only stores an address.
"""

from sqlalchemy import select

from slapline.services.ingest import batches
from slapline.services.webhooks import webhooks
from slapline.store.database import transaction
from slapline.store.tables.transfers import Source
from slapline.store.tables.webhooks import AllowedHost, EventType, Webhook, WebhookMessage
from tests.web.walk import MARK, Route

ADMIN = Route("agency_admin")
PLATFORM = Route("platform_admin", platform_wide=True)
ORIGIN = "https://receiver.invalid"
BUCKET = {"address": "https://store.invalid/bucket", "access_key": "a", "secret_key": "s"}
MESSAGE = "/webhooks/<int:webhook_id>/messages/<int:message_id>"


def admin(**request):
    return Route("agency_admin", request=request)


ROUTES = {
    "GET /webhooks": ADMIN,
    "POST /webhooks": ADMIN,
    "GET /webhooks/<int:webhook_id>": ADMIN,
    "POST /webhooks/<int:webhook_id>/remove": ADMIN,
    f"POST {MESSAGE}/resend": ADMIN,
    "GET /allowed-hosts": PLATFORM,
    "POST /allowed-hosts": PLATFORM,
    "POST /allowed-hosts/<int:host_id>/remove": PLATFORM,
    "GET /storage": ADMIN,
    "GET /storage/import-bucket": ADMIN,
    "POST /storage/import-bucket": admin(data=BUCKET),
    "GET /storage/import-folder": ADMIN,
    "POST /storage/import-folder": admin(data={"folder": "scans"}),
    "POST /storage/sources/<int:source_id>/stop": ADMIN,
    "GET /storage/export-bucket": ADMIN,
    "POST /storage/export-bucket": admin(data=BUCKET),
    "POST /storage/export-bucket/remove": ADMIN,
    "GET /api/v1/webhooks": ADMIN,
    "POST /api/v1/webhooks": admin(json={"url": ORIGIN, "events": ["batch.finished"]}),
    "DELETE /api/v1/webhooks/<int:webhook_id>": ADMIN,
    "GET /api/v1/webhooks/<int:webhook_id>/messages": ADMIN,
    f"POST /api/v1{MESSAGE}/resend": ADMIN,
    "GET /api/v1/allowed-hosts": PLATFORM,
    "POST /api/v1/allowed-hosts": PLATFORM,
    "DELETE /api/v1/allowed-hosts/<int:host_id>": PLATFORM,
    "GET /api/v1/sources": ADMIN,
    "POST /api/v1/sources": admin(json={"bucket": BUCKET}),
    "POST /api/v1/sources/<int:source_id>/stop": ADMIN,
    "GET /api/v1/export-bucket": ADMIN,
    "PUT /api/v1/export-bucket": admin(json=BUCKET),
    "DELETE /api/v1/export-bucket": ADMIN,
}


def furnish(world):
    """The webhook wants no event, and neither its message nor the source has a job."""
    with transaction() as session:
        host = session.scalar(select(AllowedHost).filter_by(origin=f"{ORIGIN}:443")) or AllowedHost(
            origin=f"{ORIGIN}:443"
        )
        session.add_all(
            [host, Webhook(agency_id=world.agency_id, url=f"{ORIGIN}/{MARK}", secret="whsec_AA", events=[])]
        )
        # Each call gives the first webhook another message.
        first = webhooks.page(session, world.agency_id, None, webhooks.MAX_PER_AGENCY)[-1]
        message = WebhookMessage(webhook_id=first.id, type=EventType.BATCH_FINISHED, data={"batch_id": 1})
        message.tries = [{"at": "2027-01-04T09:30:00+00:00", "outcome": "HTTP 500"}]
        batch = batches.create(session, world.agency_id, f"{MARK} import")
        source = Source(agency_id=world.agency_id, batch=batch, address=f"/{MARK}", watched=True)
        session.add_all([message, source])
    return {"host_id": host.id, "webhook_id": first.id, "message_id": message.id, "source_id": source.id}

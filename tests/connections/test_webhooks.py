import json
import subprocess
import threading
from datetime import timedelta

import pytest
from sqlalchemy import func, select, update
from standardwebhooks import Webhook as Verifier

from slapline.results import InputError
from slapline.services.accounts.callers import Caller
from slapline.services.errors import ForbiddenError
from slapline.services.ingest import batches, finishing
from slapline.services.results import corrections, exports, slaps
from slapline.services.webhooks import events, hosts, sending, webhooks
from slapline.services.webhooks.events import EventType
from slapline.services.work import leases
from slapline.store.database import transaction
from slapline.store.tables.accounts import Role
from slapline.store.tables.jobs import Job
from slapline.store.tables.webhooks import WebhookMessage
from tests.batches.filling import control, new_batch, work
from tests.instances import SLAPLINE, wait_for
from tests.results.planting import doubtful, plant


@pytest.fixture
def webhook(admin, receiver):
    with transaction() as session:
        hosts.allow(session, admin, receiver.url)
        return webhooks.create(session, admin, f"{receiver.url}/hook?token=1", list(EventType))


def announce(agency_id):
    with transaction() as session:
        events.publish(session, agency_id, EventType.EXPORT_READY, export_id=1)


def try_now():
    with transaction() as session:
        session.execute(update(Job).values(due_at=func.now()))
    work("chores")


def log():
    with transaction() as session:
        found = session.scalars(select(WebhookMessage).order_by(WebhookMessage.id))
        return [(message.state, [each["outcome"] for each in message.tries]) for message in found]


def test_an_agency_is_told_of_its_own_events_once_each_with_a_signature(batch, admin, receiver, webhook):
    [slap_id] = plant(batch, {"Jane Roe.png": doubtful()})
    for each in (batch, new_batch("Other")):
        control(batches.close, each)
    finishing.note_finished()
    finishing.note_finished()
    corrections.reject(admin, slap_id, 1)
    with transaction() as session:
        export = exports.create(session, admin, batch.id, slaps.Filter())
    work("chores")
    told = [Verifier(webhook.secret).verify(request.body, dict(request.headers)) for request in receiver.requests]
    assert [(event["type"], event["data"]) for event in told] == [
        (
            "batch.finished",
            {"batch_id": batch.id, "phase": "finished", "ok": 0, "review": 1, "failed": 0, "missing": 0},
        ),
        ("review.finished", {"batch_id": batch.id, "slap_id": slap_id, "verdict": "rejected"}),
        ("export.ready", {"batch_id": batch.id, "export_id": export.id, "parts": 1}),
    ]
    assert {request.path for request in receiver.requests} == {"/hook?token=1"}


def test_a_message_is_retried_until_it_fails_follows_no_redirect_and_can_be_resent(
    batch, receiver, webhook, monkeypatch
):
    monkeypatch.setattr(sending, "RETRY_DELAYS", [timedelta(hours=1)])
    receiver.answer = lambda request: (500, [], b"")
    announce(batch.agency_id)
    work("chores")
    assert log() == [("waiting", ["HTTP 500"])]
    receiver.answer = lambda request: (307, [("Location", f"{receiver.url}/elsewhere")], b"")
    try_now()
    assert log() == [("failed", ["HTTP 500", "HTTP 307: a redirect, which is not followed."])]
    receiver.answer = lambda request: (200, [], b"")
    with transaction() as session:
        [message] = webhooks.messages(session, webhook, None, 9)
        for _ in range(2):
            webhooks.resend(session, webhook, message.id)
    work("chores")
    assert log()[0][0] == "delivered"
    sent = [(request.path, request.headers["webhook-id"], request.body) for request in receiver.requests]
    assert sent == [sent[0]] * 3


def test_a_receiver_that_hangs_keeps_a_worker_only_once(batch, receiver, webhook, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(sending, "RETRY_DELAYS", [timedelta(hours=1)])
    released = threading.Event()
    receiver.answer = lambda request: (released.wait(60) and 204, [], b"")
    announce(batch.agency_id)
    announce(batch.agency_id)
    work("chores")
    released.set()
    assert [(state, outcome[:9]) for state, [outcome] in log()] == [("waiting", "No answer"), ("waiting", "Not sent:")]


def test_a_message_arrives_although_its_worker_was_killed(batch, receiver, webhook):
    announce(batch.agency_id)
    with subprocess.Popen([*SLAPLINE, "worker", "chores"], stderr=subprocess.DEVNULL) as worker:
        try:
            receiver.answer = lambda request: (worker.kill(), worker.wait(), (503, [], b""))[-1]
            wait_for(lambda: worker.returncode is not None)
        finally:
            worker.kill()
    receiver.answer = lambda request: (204, [], b"")
    with transaction() as session:
        session.execute(update(Job).values(lease_until=func.now() - timedelta(seconds=1)))
    leases.sweep()
    work("chores")
    first, second = receiver.requests
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert (json.loads(second.body)["type"], log()) == ("export.ready", [("delivered", ["HTTP 204"])])


def test_only_an_allowed_host_passes_the_guard(admin):
    """The guard alone is asked, so no connection is made."""
    refused = [
        *("http://afis.example/", "https://afis.example:8443/", "https://afis.example.other.example/"),
        *("https://afis.example@other.example/", "https://other.example\\@afis.example/", "https://afis.example./"),
        *("https://other.example#afis.example", "ftp://afis.example/", "https://afis.example/a b", "afis.example"),
    ]
    with transaction() as session:
        hosts.allow(session, admin, " https://AFIS.example/path ")
        hosts.require_allowed(session, "https://afis.EXAMPLE:443/hook?a=b")
        for url in refused:
            with pytest.raises(InputError):
                hosts.require_allowed(session, url)
        with pytest.raises(ForbiddenError):
            lesser = Caller(admin.agency_id, Role.AGENCY_ADMIN, "lesser")
            webhooks.create(session, lesser, "https://afis.example/", [EventType.TRAINING_FINISHED])


def test_nothing_goes_to_a_host_that_was_taken_off_the_list(batch, admin, receiver, webhook):
    announce(None)
    with transaction() as session:
        hosts.remove(session, admin, hosts.allowed(session)[0].id)
    work("chores")
    assert "not an allowed host" in log()[0][1][0]
    assert receiver.requests == []

"""Sending a webhook's message, signed as Standard Webhooks asks, and planning the next try."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import standardwebhooks
import urllib3
from sqlalchemy.orm import Session
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError
from urllib3.exceptions import TimeoutError as TimedOut

from slapline.results import InputError
from slapline.services.webhooks import events, hosts
from slapline.store import encrypted
from slapline.store.tables.webhooks import MessageState, Webhook, WebhookMessage

TIMEOUT_SECONDS = 15
RETRY_DELAYS = (
    timedelta(seconds=5),
    *(timedelta(minutes=minutes) for minutes in (1, 5, 30)),
    *(timedelta(hours=hours) for hours in (2, 5, 10, 14, 20, 24)),
)
"""The wait after each failed try. The last try comes after about three days."""
_PAUSE_AFTER_TIMEOUT = timedelta(minutes=1)
"""How long nothing is sent to a receiver that has hung. Its many messages would otherwise tie up the workers."""
_TRIES_LOGGED = 20


@dataclass(frozen=True, slots=True)
class Answer:
    """How a try ended."""

    text: str
    """For the log. It holds nothing that the receiver wrote but its status."""
    delivered: bool = False
    timed_out: bool = False


def check_sendable(session: Session, webhook: Webhook) -> Answer | None:
    """None if a message may be sent now, and otherwise the failed try that says why not."""
    try:
        hosts.require_allowed(session, webhook.url)
        encrypted.decrypt(webhook.encrypted_secret)
    except InputError as error:
        return Answer(f"Not sent: {error}")
    if webhook.timed_out_at and webhook.timed_out_at > datetime.now(UTC) - _PAUSE_AFTER_TIMEOUT:
        return Answer("Not sent: the receiver has just failed to answer another message in time.")
    return None


def public_id(message: WebhookMessage) -> str:
    """The message's `webhook-id` header, which is the same at every try."""
    return f"msg_{message.uuid.hex}"


def send(webhook: Webhook, message: WebhookMessage) -> Answer:
    """Post the message once."""
    body = json.dumps({"type": message.type, "timestamp": message.created_at.isoformat(), "data": message.data})
    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": public_id(message),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(public_id(message), now, body),
    }
    try:
        status = _post(webhook.url, body, headers)
    except NewConnectionError:
        return Answer("No connection could be made.")
    except TimedOut:
        return Answer(f"No answer came within {TIMEOUT_SECONDS} s.", timed_out=True)
    except SSLError:
        return Answer("The TLS connection failed. The receiver's certificate may not be trusted.")
    except HTTPError:
        return Answer("The connection broke off.")
    if 300 <= status < 400:
        return Answer(f"HTTP {status}: a redirect, which is not followed.")
    return Answer(f"HTTP {status}", delivered=200 <= status < 300)


def _post(url: str, body: str, headers: dict[str, str]) -> int:
    """Make the request and return its status. The answer's body is never read."""
    with urllib3.PoolManager(timeout=urllib3.Timeout(total=TIMEOUT_SECONDS), retries=False) as connections:
        response = connections.request("POST", url, body=body, headers=headers, redirect=False, preload_content=False)
        response.close()
        return response.status


def record(session: Session, message_id: int, answer: Answer) -> None:
    """Log a try, and queue the next unless it was delivered or was the last."""
    message = session.get(WebhookMessage, message_id)
    if message is None:
        return
    webhook = session.get_one(Webhook, message.webhook_id)
    now = datetime.now(UTC)
    message.tries = [*message.tries, {"at": now.isoformat(), "outcome": answer.text}][-_TRIES_LOGGED:]
    message.job = None
    if answer.timed_out:
        webhook.timed_out_at = now
    if answer.delivered:
        message.state = MessageState.DELIVERED
    elif message.failures < len(RETRY_DELAYS):
        events.queue_try(session, webhook, message, now + RETRY_DELAYS[message.failures])
        message.failures += 1
    else:
        message.state = MessageState.FAILED

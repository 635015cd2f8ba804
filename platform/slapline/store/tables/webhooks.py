"""The hosts that the platform may call, and the webhooks that tell an agency's programs what has happened."""

from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from slapline.store import encrypted
from slapline.store.tables.base import Base, Count, Id, Now
from slapline.store.tables.jobs import Job


class AllowedHost(Base):
    __tablename__ = "allowed_hosts"

    id: Mapped[Id]
    origin: Mapped[str] = mapped_column(unique=True)
    """The scheme, the host and the port, such as "https://afis.example.org:443"."""
    created_at: Mapped[Now]


class EventType(StrEnum):
    BATCH_FINISHED = "batch.finished"
    EXPORT_READY = "export.ready"
    REVIEW_FINISHED = "review.finished"
    TRAINING_FINISHED = "training.finished"


class Webhook(Base):
    __tablename__ = "webhooks"

    id: Mapped[Id]
    agency_id: Mapped[int] = mapped_column(ForeignKey("agencies.id"), index=True)
    url: Mapped[str]
    encrypted_secret: Mapped[str] = mapped_column("secret")
    events: Mapped[list[str]]
    created_at: Mapped[Now]
    timed_out_at: Mapped[datetime | None]
    """When its receiver last kept a worker waiting in vain."""

    @property
    def secret(self) -> str:
        """Signs its messages."""
        return encrypted.decrypt(self.encrypted_secret)

    @secret.setter
    def secret(self, secret: str) -> None:
        self.encrypted_secret = encrypted.encrypt(secret)


class MessageState(StrEnum):
    WAITING = "waiting"
    DELIVERED = "delivered"
    FAILED = "failed"


class WebhookMessage(Base):
    """One event for one webhook. It commits with the change that it announces."""

    __tablename__ = "webhook_messages"

    id: Mapped[Id]
    webhook_id: Mapped[int] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    uuid: Mapped[UUID] = mapped_column(default=uuid4)
    """The same at every try, so that a receiver can tell a repeat."""
    type: Mapped[EventType]
    data: Mapped[dict[str, Any]]
    created_at: Mapped[Now]

    state: Mapped[MessageState] = mapped_column(server_default=MessageState.WAITING.value)
    failures: Mapped[Count]
    """The failed tries since it was made or last resent."""
    tries: Mapped[list[dict[str, Any]]] = mapped_column(server_default="[]")
    """The time and the outcome of the latest tries."""
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    """The job that makes the next try."""

    job: Mapped[Job | None] = relationship(lazy="joined")

    __table_args__ = (Index(None, "webhook_id", "id"), Index(None, "created_at"))

"""The audit log. Postgres refuses to change or remove its rows (see migration 0002), and it outlives all it names."""

from enum import StrEnum
from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped

from slapline.store.tables.base import Base, Id, Now


class Action(StrEnum):
    SIGN_IN = "sign_in"
    SIGN_IN_FAILED = "sign_in_failed"
    SIGN_OUT = "sign_out"
    DENIED = "denied"
    UPLOAD = "upload"
    SEGMENT = "segment"
    VIEW = "view"
    CORRECTION = "correction"
    EXPORT = "export"
    DOWNLOAD = "download"
    DELETION = "deletion"
    PROMOTION = "promotion"
    ROLLBACK = "rollback"
    ACCOUNT = "account"


class AuditEvent(Base):
    __tablename__ = "audit_events"
    __table_args__ = (
        Index(None, "agency_id", "id"),
        Index(None, "agency_id", "action", "id"),
        Index(None, "action", "id"),
        Index(None, "actor", "id"),
        Index(None, "target", "id"),
        Index(None, "address", "id"),
        Index(None, "at"),
    )

    id: Mapped[Id]
    at: Mapped[Now]
    agency_id: Mapped[int | None]
    """Whose log it is in. None where only platform admins see it."""
    action: Mapped[Action]
    actor: Mapped[str]
    user_id: Mapped[int | None]
    token_id: Mapped[int | None]
    address: Mapped[str | None]
    """Of the request. None for what a worker or the command line did."""
    target: Mapped[str | None]
    """A kind and an id, such as "slap:12"."""
    detail: Mapped[dict[str, Any]]

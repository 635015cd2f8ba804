"""Agencies, their users and their API tokens."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from slapline.store.tables.base import Base, Flag, Id, Now


class Role(StrEnum):
    UPLOADER = "uploader"
    EXAMINER = "examiner"
    AGENCY_ADMIN = "agency_admin"
    PLATFORM_ADMIN = "platform_admin"


class Agency(Base):
    __tablename__ = "agencies"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    review_threshold: Mapped[float | None]
    """Slaps under this confidence go to review. None takes the engine's default."""
    share_for_training: Mapped[Flag]
    retention_days: Mapped[int | None]
    quota_bytes: Mapped[int | None]
    """None takes the platform's setting."""
    created_at: Mapped[Now]


class User(Base):
    __tablename__ = "users"

    id: Mapped[Id]
    agency_id: Mapped[int] = mapped_column(ForeignKey("agencies.id"), index=True)
    email: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role]
    password_hash: Mapped[str | None]
    disabled: Mapped[Flag]
    created_at: Mapped[Now]

    agency: Mapped[Agency] = relationship()


class Token(Base):
    __tablename__ = "tokens"

    id: Mapped[Id]
    agency_id: Mapped[int] = mapped_column(ForeignKey("agencies.id"), index=True)
    name: Mapped[str]
    role: Mapped[Role]
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[Now]
    expires_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]

    agency: Mapped[Agency] = relationship()

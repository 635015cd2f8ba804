"""Agencies, their users and their API tokens. A secret is stored as a hash, or encrypted if Slapline has to use it."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Identity, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from slapline.store import encrypted
from slapline.store.tables.base import Base, Flag, Id, Now


class Role(StrEnum):
    """Each role may do all that the ones before it may."""

    UPLOADER = "uploader"
    EXAMINER = "examiner"
    AGENCY_ADMIN = "agency_admin"
    PLATFORM_ADMIN = "platform_admin"

    @property
    def rank(self) -> int:
        return list(Role).index(self)

    @property
    def label(self) -> str:
        return self.value.replace("_", " ")


class Agency(Base):
    __tablename__ = "agencies"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(unique=True)
    review_threshold: Mapped[float | None]
    """Slaps under this confidence go to review. None takes the engine's default."""
    share_for_training: Mapped[Flag]
    subject_field: Mapped[str | None]
    """The Type-2 field in which its transactions name their subject, such as "2.009"."""
    transaction_type: Mapped[str | None]
    destination: Mapped[str | None]
    origin: Mapped[str | None]
    vendor: Mapped[str | None]
    """These four are those of an `output.options.Sender`. None takes its default."""
    least_nfiq2: Mapped[int | None]
    """A slap with a finger of a lower score goes to review. While it is set, every new batch is scored."""
    retention_days: Mapped[int | None]
    quota_bytes: Mapped[int | None]
    """None takes the platform's setting."""
    created_at: Mapped[Now]


class User(Base):
    __tablename__ = "users"
    __table_args__ = (UniqueConstraint("provider_subject", "provider_issuer", "agency_id"),)

    id: Mapped[Id]
    agency_id: Mapped[int] = mapped_column(ForeignKey("agencies.id"), index=True)
    name: Mapped[str] = mapped_column(unique=True)
    """What they sign in with, in lower case. It may be an email address."""
    role: Mapped[Role]
    password_hash: Mapped[str | None]
    reset_digest: Mapped[str | None] = mapped_column(unique=True)
    """Of the one-time code that sets a password."""
    reset_expires_at: Mapped[datetime | None]
    totp_key: Mapped[str | None]
    """Encrypted, the key that their authenticator app has too. None while they have no second factor."""
    totp_step: Mapped[int | None]
    """The time step of the last code that they used, which cannot be used again."""
    recovery_digests: Mapped[list[str]] = mapped_column(server_default="[]")
    provider_issuer: Mapped[str | None]
    provider_subject: Mapped[str | None]
    """With the issuer, who they are at their agency's identity provider. None for a local account."""
    single_session: Mapped[Flag]
    disabled: Mapped[Flag]
    created_at: Mapped[Now]
    signed_in_at: Mapped[datetime | None]

    agency: Mapped[Agency] = relationship()


class IdentityProvider(Base):
    """An agency's OpenID Connect provider."""

    __tablename__ = "identity_providers"

    agency_id: Mapped[int] = mapped_column(ForeignKey("agencies.id"), primary_key=True)
    issuer: Mapped[str]
    client_id: Mapped[str]
    encrypted_secret: Mapped[str] = mapped_column("client_secret")
    scopes: Mapped[str]
    role_claim: Mapped[str]
    roles: Mapped[dict[str, Any]]
    """For each role, the values of the role claim that give it."""

    agency: Mapped[Agency] = relationship(lazy="joined", innerjoin=True)

    @property
    def client_secret(self) -> str:
        return encrypted.decrypt(self.encrypted_secret or "")

    @client_secret.setter
    def client_secret(self, secret: str) -> None:
        self.encrypted_secret = encrypted.encrypt(secret)


class Notice(Base):
    """The latest one is shown before sign-in. Earlier ones record what users accepted then."""

    __tablename__ = "notices"

    id: Mapped[Id]
    text: Mapped[str]
    created_at: Mapped[Now]


class Token(Base):
    __tablename__ = "tokens"

    id: Mapped[Id]
    agency_id: Mapped[int] = mapped_column(ForeignKey("agencies.id"), index=True)
    issuer_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    """The user who answers for it. None for one from the command line."""
    parent_id: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"), index=True)
    """The token with which it was issued. It expires no later than that one, and is revoked with it."""
    name: Mapped[str]
    role: Mapped[Role]
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[Now]
    expires_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]

    agency: Mapped[Agency] = relationship()
    issuer: Mapped[User | None] = relationship()


class SignIn(Base):
    """A browser's session. It is kept here, so that a copied cookie dies with it."""

    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[int] = mapped_column(Identity(), unique=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    address: Mapped[str] = mapped_column(server_default="")
    browser: Mapped[str] = mapped_column(server_default="")
    created_at: Mapped[Now]
    active_at: Mapped[Now]


class PasswordAttempt(Base):
    """A recent try at a password or a code that has not proved right."""

    __tablename__ = "password_attempts"
    __table_args__ = (Index(None, "made_at"),)

    id: Mapped[Id]
    name_digest: Mapped[str]
    """A hash, because people type passwords into the wrong field."""
    address: Mapped[str]
    made_at: Mapped[Now]


class Submission(Base):
    """A form that a browser has submitted. See `services.accounts.submissions`."""

    __tablename__ = "submissions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    answer: Mapped[bytes | None]
    """Encrypted. None while the form's view is at work."""
    created_at: Mapped[Now]

"""An agency's own buckets and folders: those that are imported, and the one that takes its exports."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import Mapped, mapped_column, relationship

from slapline.store.tables.base import Base, Flag, Id, Now
from slapline.store.tables.batches import Batch


class Source(Base):
    """A bucket or a folder that workers import into a batch."""

    __tablename__ = "sources"

    id: Mapped[Id]
    agency_id: Mapped[int]
    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"), unique=True)
    address: Mapped[str]
    """The folder, or the bucket with its prefix, as people are shown it."""
    bucket: Mapped[dict[str, Any] | None] = mapped_column(JSONB(none_as_null=True))
    """As `services.transfers.buckets.to_stored` gives it. None for a folder, and once it has ended."""
    watched: Mapped[bool]
    created_at: Mapped[Now]
    ended_at: Mapped[datetime | None]

    scan_at: Mapped[Now]
    """When the present scan began, or when the next is due."""
    done_until: Mapped[str] = mapped_column(server_default="")
    """The name up to which the present scan has gone."""
    has_new_manifests: Mapped[Flag]
    """Whether the scan has passed over manifests, which it takes in a second round."""
    in_manifest_round: Mapped[Flag]
    upload_id: Mapped[UUID | None]
    upload_version: Mapped[str | None]
    """These two are of the large file that is being copied."""

    batch: Mapped[Batch] = relationship(lazy="joined", innerjoin=True)

    __table_args__ = (
        Index(None, "agency_id", "id"),
        Index(None, "scan_at", postgresql_where=text("ended_at IS NULL")),
    )


class ImportedFile(Base):
    """A version of a file that a source has given. It is not taken again, even after a deletion."""

    __tablename__ = "imported_files"

    source_id: Mapped[int] = mapped_column(ForeignKey("sources.id", ondelete="CASCADE"), primary_key=True)
    digest: Mapped[str] = mapped_column(primary_key=True)
    """Of its name and version."""


class ExportBucket(Base):
    __tablename__ = "export_buckets"

    agency_id: Mapped[int] = mapped_column(ForeignKey("agencies.id"), primary_key=True)
    bucket: Mapped[dict[str, Any]]
    """As `services.transfers.buckets.to_stored` gives it."""

"""Exports, and the zip files that they consist of."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from slapline.store.tables.base import Base, Count, Flag, Id, Now, ObjectKey
from slapline.store.tables.batches import Batch
from slapline.store.tables.jobs import Job


class ExportPart(Base):
    """A zip that is complete in itself."""

    __tablename__ = "export_parts"

    export_id: Mapped[int] = mapped_column(ForeignKey("exports.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[ObjectKey]
    size: Mapped[int]
    sha256: Mapped[str]
    ok: Mapped[int]
    review: Mapped[int]
    failed: Mapped[int]


class ExportChunk(Base):
    """Some slaps of the zip that is being written, whose crops another worker encodes."""

    __tablename__ = "export_chunks"

    id: Mapped[Id]
    export_id: Mapped[int] = mapped_column(ForeignKey("exports.id", ondelete="CASCADE"), index=True)
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    slap_ids: Mapped[list[int]]
    key: Mapped[ObjectKey | None]
    """The encoded crops, once the job is done."""


class Export(Base):
    __tablename__ = "exports"
    __table_args__ = (Index(None, "agency_id", "id"),)

    id: Mapped[Id]
    agency_id: Mapped[int]
    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"), index=True)
    filter: Mapped[dict[str, Any]]
    """The arguments of a `services.results.slaps.Filter`."""
    crops: Mapped[str]
    transactions: Mapped[bool]
    type_14: Mapped[Flag]
    """Whether every tenprint is written as a transaction of Type-14 records."""
    to_bucket: Mapped[Flag]
    """Whether its zips are also written to the agency's own bucket."""
    at_once: Mapped[bool]
    """Whether it leaves out the slaps that have no result yet, where others wait for them."""
    requested_by: Mapped[str]
    created_at: Mapped[Now]

    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    """The job that writes its next part."""
    last_slap_id: Mapped[Count]
    """Where the parts so far end."""
    begun_at: Mapped[datetime | None]
    """When its first slap was read. What changed in the batch after that may be missing."""
    finished_at: Mapped[datetime | None]
    error: Mapped[str | None]

    batch: Mapped[Batch] = relationship(lazy="joined", innerjoin=True)
    job: Mapped[Job | None] = relationship(lazy="joined")
    parts: Mapped[list[ExportPart]] = relationship(lazy="selectin", order_by=ExportPart.number, viewonly=True)

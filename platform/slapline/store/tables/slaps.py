"""Slaps and their fingers. A file that failed has one failed slap, so a batch's slaps are its whole result."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    JSON,
    Dialect,
    ForeignKey,
    Index,
    SmallInteger,
    TypeDecorator,
    UniqueConstraint,
    func,
    select,
    text,
)
from sqlalchemy.orm import Mapped, column_property, mapped_column, relationship

from slapline.fingers import Hand
from slapline.results import Status
from slapline.store.tables.base import Base, Count, Id, Now, ObjectKey
from slapline.store.tables.batches import File
from slapline.store.tables.triggers import tally

_COUNTERS = {
    "slaps": "1",
    "pending": "(job_id IS NOT NULL)::int",
    **{status.value: f"(status = '{status}')::int" for status in Status},
    "crop_bytes": "crops_size",
}
_IN_REVIEW = text("status = 'review'")
_PATHS = {"reasons": "jsonb_path_ops"}
# Searches read the whole list of pending entries, and one unlucky insert has to merge it, so it is kept short.
_GIN: dict[str, Any] = {"postgresql_using": "gin", "postgresql_with": {"gin_pending_list_limit": 256}}
# Each piece of a name that has one, two or three characters. "ab" is written out as "a a ab b b", and the name is cut
# into threes from its first, second and third character. Unlike pg_trgm's, these pieces keep the punctuation.
# The cost keeps Postgres from calling it for each row in place of its index.
_PIECES_OF = r"""
    CREATE OR REPLACE FUNCTION pieces_of(name text) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE COST 10000 AS $$ DECLARE low text = lower(name); BEGIN
    RETURN string_to_array(regexp_replace(low, '.', E'\\&\n\\&\n\\&', 'g') || E'\n' || regexp_replace(
        concat_ws(E'\n', low, substr(low, 2), substr(low, 3)), '...', E'\n\\&\n', 'gn'), E'\n'); END $$
"""


class StoredFinger(Base):
    __tablename__ = "fingers"

    slap_id: Mapped[int] = mapped_column(ForeignKey("slaps.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(SmallInteger, primary_key=True)
    cx: Mapped[float]
    cy: Mapped[float]
    width: Mapped[float]
    height: Mapped[float]
    angle: Mapped[float]
    confidence: Mapped[float]
    quality: Mapped[int | None] = mapped_column(SmallInteger)
    """NFIQ 2, from 0 to 100."""
    crop_start: Mapped[int]
    crop_size: Mapped[int]
    """The range of the slap's `crops_key` object that holds this finger's PNG."""


class StoredSlap(Base):
    __tablename__ = "slaps"

    id: Mapped[Id]
    agency_id: Mapped[int]
    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"))
    file_id: Mapped[int] = mapped_column(ForeignKey("files.id", ondelete="CASCADE"))
    source: Mapped[str]
    """Its file's name."""
    record: Mapped[int | None]
    """The record of a transaction or the page of a TIFF file, from 0."""
    code: Mapped[int | None]
    """The position code that the record gives."""
    image_key: Mapped[ObjectKey | None]
    """Its own image. None where the file's original holds it."""
    subject: Mapped[str | None]
    age_group: Mapped[str | None]
    capture: Mapped[str | None]
    declared_hand: Mapped[Hand | None]
    absent: Mapped[list[int]] = mapped_column(server_default="[]")
    """The positions that were declared absent, or that an examiner marked so."""
    created_at: Mapped[Now]

    job_id: Mapped[int | None]
    """The job that owes it a result. Only that job can write one, and doing so clears this."""
    status: Mapped[Status | None]
    """None until the first result."""
    reasons: Mapped[list[dict[str, Any]]] = mapped_column(server_default="[]")
    hand: Mapped[Hand | None]
    confidence: Mapped[float] = mapped_column(server_default="0")
    ppi: Mapped[float | None]
    width: Mapped[int | None]
    height: Mapped[int | None]
    model: Mapped[str | None]
    basis: Mapped[str | None]
    """A digest of all but the image that led to the result, so that a duplicate can take the result over."""
    revision: Mapped[Count]
    """The number of results that it has had."""
    finished_at: Mapped[datetime | None]
    reviewed_at: Mapped[datetime | None]
    """When a person confirmed or corrected it. No worker overwrites it after that."""
    crops_key: Mapped[ObjectKey | None]
    crops_size: Mapped[Count]
    preview_size: Mapped[Count]
    """The `crops_key` object starts with a JPEG of this many bytes."""

    file: Mapped[File] = relationship(lazy="joined", innerjoin=True)
    if TYPE_CHECKING:
        fingers: Mapped[list[StoredFinger]]

    __table_args__ = (
        UniqueConstraint("file_id", "record", postgresql_nulls_not_distinct=True),
        Index(None, "batch_id", "id"),
        Index(None, "batch_id", "status", "id"),
        Index(None, "batch_id", "hand", "id", postgresql_where=text("hand IS NOT NULL")),
        Index(None, "reasons", postgresql_ops=_PATHS, **_GIN),
        Index("slaps_source_pieces_idx", text("pieces_of(source)"), **_GIN),
        Index(None, "job_id", postgresql_where=text("job_id IS NOT NULL")),
        Index(None, "agency_id", "subject", postgresql_where=text("subject IS NOT NULL")),
        Index("slaps_review_idx", "agency_id", "confidence", "id", postgresql_where=_IN_REVIEW),
        Index("slaps_batch_review_idx", "batch_id", "confidence", "id", postgresql_where=_IN_REVIEW),
        Index(
            "slaps_doubts_idx", "reasons", postgresql_using="gin", postgresql_ops=_PATHS, postgresql_where=_IN_REVIEW
        ),
        Index("slaps_reviewed_idx", "agency_id", "id", postgresql_where=text("reviewed_at IS NOT NULL")),
        {"info": {"first": [_PIECES_OF], "ddl": tally("slaps", _COUNTERS)}},
    )


class _Fingers(TypeDecorator[list[StoredFinger]]):
    impl = JSON
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Dialect) -> list[StoredFinger]:
        return [StoredFinger(**columns) for columns in value or ()]


# Read only, and in the slap's own statement. A second one could see a later result, whose crops lie elsewhere.
_each = func.json_agg(Base.metadata.tables["fingers"].table_valued(), type_=_Fingers)
StoredSlap.fingers = column_property(
    select(_each.aggregate_order_by(StoredFinger.position))
    .where(StoredFinger.slap_id == StoredSlap.id)
    .correlate_except(StoredFinger)
    .scalar_subquery(),
    expire_on_flush=False,
)

"""Who is looking at which slap, and what examiners have made of slaps."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from slapline.store.tables.base import Base, Id, Now
from slapline.store.tables.slaps import StoredSlap

# With the slaps' own index by agency, these keep the queue quick under each of its filters.
_IN_REVIEW = text("status = 'review'")
Index("slaps_batch_review_idx", StoredSlap.batch_id, StoredSlap.confidence, StoredSlap.id, postgresql_where=_IN_REVIEW)
Index(
    "slaps_doubts_idx",
    StoredSlap.reasons,
    postgresql_using="gin",
    postgresql_ops={"reasons": "jsonb_path_ops"},
    postgresql_where=_IN_REVIEW,
)


class Hold(Base):
    """Until it expires, nobody else is given the slap or may save it."""

    __tablename__ = "holds"

    slap_id: Mapped[int] = mapped_column(ForeignKey("slaps.id", ondelete="CASCADE"), primary_key=True)
    holder: Mapped[str]
    """For example "user:3" or "token:5"."""
    holder_name: Mapped[str]
    expires_at: Mapped[datetime]


class Verdict(StrEnum):
    CONFIRMED = "confirmed"
    CORRECTED = "corrected"
    REJECTED = "rejected"


class Correction(Base):
    """The `before` of a slap's first correction is the model's own answer."""

    __tablename__ = "corrections"

    id: Mapped[Id]
    slap_id: Mapped[int] = mapped_column(ForeignKey("slaps.id", ondelete="CASCADE"), index=True)
    verdict: Mapped[Verdict]
    examiner: Mapped[str]
    created_at: Mapped[Now]
    before: Mapped[dict[str, Any]]
    after: Mapped[dict[str, Any]]
    """Both are records as in results.jsonl."""

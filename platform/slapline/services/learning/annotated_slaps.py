"""Queries for the stored slaps whose labels a person vouches for: those that were imported or confirmed."""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Select,
    case,
    func,
    select,
    union_all,
)
from sqlalchemy.dialects.postgresql import JSONB, aggregate_order_by, distinct_on

from slapline.results import Status
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import File
from slapline.store.tables.datasets import ImportedAnnotation
from slapline.store.tables.slaps import StoredFinger, StoredSlap
from slapline.store.tables.tenprints import StoredImpression

SHARED = StoredSlap.agency_id.in_(select(Agency.id).where(Agency.share_for_training))
"""Whether a slap's agency shares it for training."""
_PART = select(StoredImpression.part).where(StoredImpression.slap_id == StoredSlap.id).correlate(StoredSlap)
IMAGE = func.concat(File.sha256, "/", _PART.scalar_subquery())
"""A text that is the same for every copy of one image. It needs the slap to be joined to its file."""
# A slap of both index fingers has no hand. No model learns such a slap, and an `Annotation` cannot hold one.
_CONFIRMED = StoredSlap.reviewed_at.is_not(None) & (StoredSlap.status == Status.OK) & StoredSlap.hand.is_not(None)
# An import with boxes saves revision 1 as reviewed. A later review is an examiner's, and outranks the import.
_AS_IMPORTED = ImportedAnnotation.slap_id.is_not(None) & (StoredSlap.reviewed_at.is_(None) | (StoredSlap.revision == 1))


def ids(*which: ColumnElement[bool]) -> CompoundSelect[int]:
    """The ids of the confirmed and the imported slaps. The union lets each kind be found through its own index."""
    chosen = select(StoredSlap.id).where(*which)
    return union_all(chosen.where(_CONFIRMED), chosen.join(ImportedAnnotation).where(~_CONFIRMED))


def entries(*which: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    """Each slap's slap_id, image, subject_id and entry for labels.json.

    Of several copies of one image, the one annotated last counts, and takes another's subject if it has none.
    """
    subject_id = func.coalesce(StoredSlap.subject_id, func.max(StoredSlap.subject_id).over(partition_by=IMAGE))
    annotated_at = func.coalesce(StoredSlap.reviewed_at, StoredSlap.created_at)
    return (
        select(
            StoredSlap.id.label("slap_id"),
            IMAGE.label("image"),
            subject_id.label("subject_id"),
            _entry().label("entry"),
        )
        .join(File, File.id == StoredSlap.file_id)
        .outerjoin(ImportedAnnotation)
        .where(StoredSlap.id.in_(ids(*which)), _CONFIRMED | _AS_IMPORTED)
        .ext(distinct_on(IMAGE))
        .order_by(IMAGE, annotated_at.desc(), StoredSlap.id.desc())
    )


def _entry() -> ColumnElement[Any]:
    box = _json(**{name: getattr(StoredFinger, name) for name in ("position", "cx", "cy", "width", "height", "angle")})
    boxes = select(func.jsonb_agg(aggregate_order_by(box, StoredFinger.position)))
    stored_fingers = boxes.where(StoredFinger.slap_id == StoredSlap.id).scalar_subquery()
    return _json(
        fingers=case((_AS_IMPORTED, ImportedAnnotation.entry["fingers"]), else_=stored_fingers),
        capture=StoredSlap.capture,
        age_group=StoredSlap.age_group,
        ppi=case((_CONFIRMED, func.to_jsonb(StoredSlap.ppi)), else_=ImportedAnnotation.entry["ppi"]),
    )


def _json(**members: Any) -> ColumnElement[Any]:
    return func.jsonb_build_object(*(part for member in members.items() for part in member), type_=JSONB)

"""Reading stored slaps: their rows, results and pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, false, select, text, true
from sqlalchemy.orm import Session

from slapline.fingers import Finger, Hand
from slapline.formats.manifest import tidy_text
from slapline.formats.records import Origin, to_record
from slapline.geometry import Box
from slapline.impressions import Impression
from slapline.results import Reason, Result, Status
from slapline.segmentation.crop import positive
from slapline.services.errors import NotFoundError
from slapline.services.results import images
from slapline.services.subjects import subjects
from slapline.slaps import Declaration, Slap, combine
from slapline.store import objects
from slapline.store.paging import rows_after
from slapline.store.tables.batches import Batch
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import Subject

PENDING = "pending"
"""The status in the record of a slap that has no result yet."""
_NEAR = 2000
"""How many slaps a search reads in order, before it turns to the indexes of names."""
_SAMPLE = 4000
# With less, Postgres notes only the pages on which the index has matches, and then reads every row of those.
_ROOM_FOR_MATCHES = text("SET LOCAL work_mem = '32MB'")


@dataclass(frozen=True, slots=True)
class Filter:
    status: str | None = None
    """A `Status`, or `PENDING`."""
    reason: str | None = None
    hand: Hand | None = None
    subject: str | None = None
    search: str | None = None
    """Part of a file's name or of a subject."""

    def clause(self) -> ColumnElement[bool]:
        terms: list[ColumnElement[bool]] = []
        if self.status:
            terms.append(StoredSlap.status == (None if self.status == PENDING else Status(self.status)))
        if self.reason:
            possible = self.status not in (Status.OK, PENDING)
            terms.append(StoredSlap.reasons.contains([{"code": self.reason}]) if possible else false())
        if self.hand:
            terms.append(StoredSlap.hand == self.hand)
        if self.subject:
            terms.append(StoredSlap.id.in_(subjects.slap_ids(subjects.is_named(self.subject))))
        if self.search:
            in_subject = StoredSlap.subject.icontains(tidy_text(self.search), autoescape=True)
            terms.append(_source_contains(self.search) | in_subject)
        return and_(true(), *terms)


def _source_contains(part: str) -> ColumnElement[bool]:
    return StoredSlap.source.icontains(part, autoescape=True)


def get(session: Session, agency_id: int, slap_id: int) -> StoredSlap:
    if row := session.scalar(select(StoredSlap).where(StoredSlap.id == slap_id, StoredSlap.agency_id == agency_id)):
        return row
    raise NotFoundError("There is no such slap.")


def several(session: Session, agency_id: int, ids: Sequence[int]) -> Sequence[StoredSlap]:
    rows = session.scalars(select(StoredSlap).where(StoredSlap.id.in_(ids), StoredSlap.agency_id == agency_id)).all()
    if missing := set(ids) - {row.id for row in rows}:
        raise NotFoundError(f"There is no slap {min(missing)}.")
    return rows


def page(
    session: Session, batch: Batch, which: Filter | None = None, after: int | None = None, limit: int = 100
) -> Sequence[StoredSlap]:
    """The batch's slaps that follow the id `after`, in order of arrival, with their files and fingers."""
    which = which or Filter()
    rest = rows_after(session, StoredSlap, batch.id, after)
    # Without the status, Postgres does not see that the index has pending slaps in order.
    order = (StoredSlap.status, StoredSlap.id) if which.status == PENDING else (StoredSlap.id,)
    found = select(StoredSlap).order_by(*order).limit(limit)
    if not which.search:
        return session.scalars(found.where(rest, which.clause())).all()

    # Names come in runs, such as a folder's. Postgres expects an even spread, and would read on until it meets the
    # run. So only the next slaps are read in order, and the others are looked up in the indexes of names.
    ahead = select(StoredSlap.id).where(rest, Filter(which.status).clause()).order_by(*order)
    end = session.scalar(ahead.offset(_NEAR).limit(1))
    is_near = true() if end is None else StoredSlap.id < end
    near = session.scalars(found.where(rest, which.clause(), is_near)).all()
    if end is None or len(near) == limit:
        return near
    session.execute(_ROOM_FOR_MATCHES)
    candidates = select(StoredSlap.id).where(rest, replace(which, search=None).clause())
    named = subjects.slap_ids(subjects.name_contains(which.search) & (Subject.agency_id == batch.agency_id))
    by_source = _lowest(session, candidates.where(_source_contains(which.search)), limit)
    by_subject = _lowest(session, candidates.where(StoredSlap.id.in_(named)), limit)
    return session.scalars(found.where(StoredSlap.id.in_([*by_source, *by_subject]))).all()


def _lowest(session: Session, ids: Select[int], count: int) -> Sequence[int]:
    """The `count` lowest ids of a query whose index gives its matches in no order.

    A sample of them sets a bound, which spares reading most of the others. MATERIALIZED and `+ 0` keep Postgres from
    walking the table in the hope of an early end.
    """
    unordered = ids.cte().prefix_with("MATERIALIZED")
    some = sorted(session.scalars(select(unordered).limit(count + _SAMPLE)))
    if len(some) < count + _SAMPLE:
        return some[:count]
    return session.scalars(ids.where(StoredSlap.id <= some[count - 1]).order_by(StoredSlap.id + 0).limit(count)).all()


def neighbours(session: Session, row: StoredSlap) -> tuple[int | None, int | None]:
    """The ids of the slaps before and after it in its batch."""
    others = select(StoredSlap.id).where(rows_after(session, StoredSlap, row.batch_id, None)).limit(1)
    return (
        session.scalar(others.where(StoredSlap.id < row.id).order_by(StoredSlap.id.desc())),
        session.scalar(others.where(StoredSlap.id > row.id).order_by(StoredSlap.id)),
    )


def result_of(row: StoredSlap) -> Result:
    """The slap's result. One that has none yet reads as failed, so that it can never pass for `ok`."""
    if row.status is None:
        return Result.failed(Reason(PENDING, "The slap has not been segmented yet."))
    fingers = tuple(
        Finger(each.position, Box(each.cx, each.cy, each.width, each.height, each.angle), each.confidence)
        for each in row.fingers
    )
    reasons = tuple(Reason(reason["code"], reason["message"]) for reason in row.reasons)
    return Result(
        status=row.status,
        reasons=reasons,
        hand=row.hand,
        fingers=fingers,
        confidence=row.confidence,
        ppi=row.ppi,
        model=row.model,
        ppi_source=row.ppi_source,
        negative=row.negative,
        settled_by_ridges=row.settled_by_ridges,
    )


def origin_of(row: StoredSlap) -> Origin:
    impression = row.impression
    return Origin(
        source=row.source,
        part=impression.part,
        code=impression.code,
        transaction=row.file.transaction_number,
        subject=row.subject,
        age_group=row.age_group,
        page=impression.page,
        region=images.region_of(impression),
    )


def record_of(row: StoredSlap, crop_paths: Mapping[int, str] | None = None) -> dict[str, Any]:
    """The record that `slapline segment` would write, with what only the platform knows."""
    record = to_record(result_of(row), origin_of(row), crop_paths)
    for finger, stored in zip(record["fingers"], row.fingers, strict=True):
        if stored.quality is not None:
            finger["nfiq2"] = stored.quality
    return record | {
        "status": row.status.value if row.status else PENDING,
        "id": row.id,
        "file": row.file_id,
        "tenprint": row.impression.tenprint_id,
        "sha256": row.file.sha256,
        "duplicate_of": row.file.duplicate_of_id,
        "reviewed": row.reviewed_at is not None,
    }


def declaration_of(row: StoredSlap) -> Declaration:
    return Declaration(row.declared_hand, frozenset(row.absent), frozenset(row.partial), row.impression.code)


def described(row: StoredSlap, impression: Impression, ppi: float | None) -> Impression:
    """A slap's impression with what its manifest and its batch declare. `ppi`, if given, binds."""
    declared = combine(impression.declared, declaration_of(row))
    return replace(impression, source=row.source, declared=declared, ppi=ppi or impression.ppi)


def impression_of(row: StoredSlap) -> Impression:
    """The slap's impression, at the resolution that its result took it to have."""
    if row.impression.key is None:
        raise NotFoundError("The file could not be read, so there is no image of it.")
    return described(row, images.load(row.impression), row.ppi)


def load(row: StoredSlap) -> Slap:
    """The slap's pixels with dark ridges, also if its file has a negative."""
    slap = impression_of(row).decode()
    return replace(slap, pixels=positive(slap.pixels, row.negative))


def preview(row: StoredSlap) -> bytes:
    """A small JPEG of the whole slap, without boxes."""
    if row.crops_key is None:
        raise NotFoundError("The slap has no preview.")
    return objects.get(row.crops_key, 0, row.preview_size)


def crop(row: StoredSlap, position: int) -> bytes:
    """A PNG of one finger."""
    finger = next((finger for finger in row.fingers if finger.position == position), None)
    if finger is None or row.crops_key is None:
        raise NotFoundError("The slap has no such finger.")
    return objects.get(row.crops_key, finger.crop_start, finger.crop_size)


def crops(row: StoredSlap) -> dict[int, bytes]:
    """Each position's PNG."""
    return crops_of([row])[row.id]


def crops_of(rows: Sequence[StoredSlap]) -> dict[int, dict[int, bytes]]:
    """Each slap's `crops`, by its id. Slaps that one job has segmented take one request to the store together."""
    stored = objects.get_many(row.crops_key for row in rows if row.crops_key and row.fingers)
    found = {}
    for row in rows:
        content = stored.get(row.crops_key or "", b"")
        found[row.id] = {
            each.position: content[each.crop_start : each.crop_start + each.crop_size] for each in row.fingers
        }
    return found

"""Moving the boxes of a stored card, where they were misplaced."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import cv2
from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import Session

from slapline.cards.card import Card, declaration_of, overview
from slapline.cards.layout import SMALLEST_BOX_SIDE
from slapline.geometry import Box
from slapline.positions import position_name
from slapline.readers.images import page_image
from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import ConflictError, NotFoundError
from slapline.services.ingest import backlog, batches, describing, manifest_rows
from slapline.services.results import tenprints
from slapline.services.results.tenprints import WholeTenprint
from slapline.services.subjects import due_checks
from slapline.store import objects
from slapline.store.staging import discard
from slapline.store.tables.batches import Batch
from slapline.store.tables.cards import Sheet
from slapline.store.tables.datasets import DatasetItem
from slapline.store.tables.manifests import ManifestRow
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import StoredImpression

_OVERVIEW_SIDE = 1800
_LARGEST_BOX_SIDE = 6
"""Inches."""


@dataclass(frozen=True, slots=True)
class StoredCard:
    tenprint: WholeTenprint
    sheet: Sheet
    card: Card


def is_movable(tenprint: WholeTenprint) -> bool:
    """Whether the tenprint is a card whose scan is still kept. A deletion of any part of a scan removes it."""
    first = tenprint.impressions[0]
    return "card" in (first.finding or {}) and first.file.key is not None


def get(session: Session, agency_id: int, tenprint_id: int) -> StoredCard:
    tenprint = tenprints.get_whole(session, agency_id, tenprint_id)
    if not is_movable(tenprint):
        raise NotFoundError("The tenprint is no card, or its scan is no longer kept.")
    first = tenprint.impressions[0]
    found = select(Sheet).where(Sheet.file_id == first.file_id, Sheet.page == (first.page or 0))
    sheet = session.scalars(found.execution_options(populate_existing=True)).one()
    return StoredCard(tenprint, sheet, Card.from_record(sheet.finding["card"]))


def picture(stored: StoredCard) -> bytes:
    """A JPEG of the whole page, on which nothing outside the boxes can be read."""
    first = stored.tenprint.impressions[0]
    page, _ = page_image(objects.get(str(first.file.key)), first.page).decode()
    return cv2.imencode(".jpg", overview(page, stored.card, _OVERVIEW_SIDE))[1].tobytes()


def move(
    session: Session,
    caller: Caller,
    tenprint_id: int,
    revision: int,
    boxes: Mapping[int, Box],
    empty: frozenset[int],
    amputated: frozenset[int],
) -> StoredCard:
    """Give a card these boxes, by position, and have what changed segmented and checked again.

    Those of them that hold no print are `empty`, and those of these whose fingers are gone `amputated`. `revision`
    is the one that the examiner saw. Saving without a change confirms boxes that were in doubt.
    """
    batch = batches.lock_unless_cancelled(session, tenprints.get(session, caller.agency_id, tenprint_id).batch_id)
    stored = get(session, caller.agency_id, tenprint_id)
    old = stored.card
    _check_boxes(old, boxes, empty)
    if not amputated <= empty:
        raise InputError("bad_box", "Only an empty box can be marked as amputated.")
    empty |= old.empty.difference(boxes)
    amputated |= old.amputated.difference(boxes)
    moved = {code: box for code, box in boxes.items() if box != old.regions[code]}
    if not moved and (empty, amputated) == (old.empty, old.amputated) and old.doubt is None:
        return stored
    if revision != stored.sheet.revision:
        raise ConflictError("changed", "Someone moved this card's boxes meanwhile. Open it again to see them.")

    card = old.corrected(moved, empty, amputated)
    stored.sheet.finding = {"card": card.to_record()}
    stored.sheet.revision += 1
    changed = moved.keys() | (empty ^ old.empty)
    again = []
    for row in stored.tenprint.impressions:
        assert row.code is not None
        row.region = asdict(card.regions[row.code])
        if row.code in changed:
            row.width = row.height = row.quality = None
        if row.slap_id is not None:
            again += _renew_slap(session, batch, row, card, is_recut=row.code in changed, was=old)
    session.flush()
    backlog.add(session, batch, again)
    due_checks.request(session, batch, [tenprint_id])
    batch.changed_at = func.now()
    edited = sorted(changed | (amputated ^ old.amputated))
    audit.record(session, audit.Action.CORRECTION, caller, target=f"tenprint:{tenprint_id}", boxes=edited)
    return StoredCard(stored.tenprint, stored.sheet, card)


def _check_boxes(card: Card, boxes: Mapping[int, Box], empty: frozenset[int]) -> None:
    if not {*boxes, *empty} <= card.regions.keys():
        raise InputError("bad_box", f"This card has the positions {', '.join(map(str, sorted(card.regions)))}.")
    for code, box in boxes.items():
        # A pixel's leeway, since a region lies on whole pixels.
        if not SMALLEST_BOX_SIDE * card.ppi - 1 <= min(box.size) <= max(box.size) <= _LARGEST_BOX_SIDE * card.ppi:
            limits = f"{SMALLEST_BOX_SIDE} to {_LARGEST_BOX_SIDE} inches"
            raise InputError("bad_box", f"Each side of the box of the {position_name(code)} must be {limits}.")


def _renew_slap(
    session: Session, batch: Batch, row: StoredImpression, card: Card, *, is_recut: bool, was: Card
) -> list[int]:
    """Bring an impression's slap up to the corrected card. Gives its id if it has to be segmented again.

    Other pixels make another slap, so that no result, correction or open editor can refer to the wrong ones.
    """
    assert row.code is not None
    slap = session.get_one(StoredSlap, row.slap_id)
    manifest_row = manifest_rows.as_row(session.get_one(ManifestRow, row.file.row_id)) if row.file.row_id else None
    declared = declaration_of(card, row.code)
    columns = describing.slap_columns(batch, manifest_row, declared)
    if not is_recut:
        if slap.reviewed_at or (was.doubt is None and declared == declaration_of(was, row.code)):
            return []
        slap.absent, slap.partial = columns["absent"], columns["partial"]
        return [slap.id]

    if session.scalar(select(exists().where(DatasetItem.slap_id == slap.id))):
        name = position_name(row.code)
        raise ConflictError("in_dataset", f"The {name} is in a dataset, so its box must stay. Send the scan again.")
    new = StoredSlap(agency_id=slap.agency_id, batch_id=batch.id, file_id=slap.file_id, source=slap.source, **columns)
    session.add(new)
    session.flush()
    row.slap_id = new.id
    session.flush()
    discard(session, [slap.crops_key])
    session.execute(delete(StoredSlap).where(StoredSlap.id == slap.id))
    return [new.id]

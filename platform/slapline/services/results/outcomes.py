"""Writing a slap's result, whether a model's or a person's: its row, its fingers, its crops and its preview."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from sqlalchemy import delete, select, text, update
from sqlalchemy.orm import Session

from slapline.engine import ProcessedSlap
from slapline.fingers import Hand
from slapline.formats.images import encode_image
from slapline.geometry import Box, Grey
from slapline.impressions import Impression
from slapline.results import Reason, Result, Status
from slapline.segmentation.crop import positive
from slapline.services.ingest import backlog, intake
from slapline.services.results import slaps
from slapline.services.subjects import due_checks
from slapline.slaps import STANDARD_PPI
from slapline.store import bulk, keys, objects
from slapline.store.staging import discard
from slapline.store.tables.batches import Batch
from slapline.store.tables.slaps import StoredFinger, StoredSlap
from slapline.store.tables.tenprints import StoredImpression

_PREVIEW_SIDE = 560
_BOX_COLUMNS = ("cx", "cy", "width", "height", "angle")

_FINISHED = "job_id = NULL, revision = slaps.revision + 1, finished_at = now()"
_REVIEWED = f"{_FINISHED}, reviewed_at = now()"
# A file that is one image is listed as failed exactly when its slap is.
_COPY_OUTCOME_TO_FILES = text("""
    UPDATE files SET
        outcome = CASE WHEN failed THEN 'failed' ELSE 'accepted' END,
        reason_code = CASE WHEN failed THEN reasons -> 0 ->> 'code' END,
        reason = CASE WHEN failed THEN reasons -> 0 ->> 'message' END
    FROM (
        SELECT slaps.file_id, reasons, status = 'failed' AS failed
        FROM slaps JOIN impressions ON slap_id = slaps.id WHERE slaps.id = ANY(:ids) AND part IS NULL
    ) AS slap
    WHERE files.id = slap.file_id AND (failed OR files.outcome = 'failed')
""")


class StoredCrop(NamedTuple):
    """Where a finger's PNG lies in its slap's object, and its NFIQ 2 score."""

    start: int
    size: int
    quality: int | None = None


@dataclass(frozen=True, slots=True)
class Pictures:
    """A slap's preview and crops. They share one object, as a request to the store costs more than encoding one."""

    key: str
    size: int
    preview_size: int
    crops: Mapping[Box, StoredCrop]
    """By the box that each was cut from, which a new label does not change."""
    content: bytes | None = None
    """The object, if it has yet to be stored."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """A slap's result with its pictures, ready to be saved."""

    row: StoredSlap
    result: Result
    width: int | None = None
    height: int | None = None
    pictures: Pictures | None = None
    basis: str | None = None
    own_result: Result | None = None
    """The model's or the person's own result, where the sequence check has made `result` of it."""

    @property
    def unchecked(self) -> "Outcome":
        """The outcome without what the sequence check has made of it."""
        return replace(self, result=self.own_result or self.result, own_result=None)

    @property
    def objects(self) -> dict[str, bytes]:
        """What has to be staged before `save`."""
        if self.pictures is None or self.pictures.content is None:
            return {}
        return {self.pictures.key: self.pictures.content}

    def with_key(self, stored_as: Mapping[str, str]) -> "Outcome":
        """The outcome with the key under which `Staging.put_packed` has stored its pictures."""
        if self.pictures is None:
            return self
        return replace(self, pictures=replace(self.pictures, key=stored_as[self.pictures.key]))


def prepare(row: StoredSlap, processed: ProcessedSlap) -> Outcome:
    """The outcome of what the engine made of a slap, with its crops encoded."""
    slap, result = processed.slap, processed.result
    if slap is None:
        return Outcome(row, result)
    ppi = result.ppi or slap.ppi or STANDARD_PPI
    content = bytearray(_preview(positive(slap.pixels, result.negative)))
    preview_size = len(content)
    crops = {}
    for finger in result.fingers:
        png = encode_image(processed.crops[finger.position], ppi)
        crops[finger.box] = StoredCrop(len(content), len(png))
        content += png
    height, width = slap.pixels.shape
    pictures = Pictures(keys.crops(row), len(content), preview_size, crops, bytes(content))
    return Outcome(row, result, width, height, pictures)


def cut(row: StoredSlap, impression: Impression, result: Result) -> Outcome:
    """The outcome of a person's result, with its crops cut from the impression."""
    return prepare(row, ProcessedSlap(impression, impression.decode(), result))


def stored(row: StoredSlap) -> Outcome:
    """The outcome that a slap has now."""
    result = slaps.result_of(row)
    crops = {
        finger.box: StoredCrop(each.crop_start, each.crop_size, each.quality)
        for finger, each in zip(result.fingers, row.fingers, strict=True)
    }
    pictures = Pictures(row.crops_key, row.crops_size, row.preview_size, crops) if row.crops_key else None
    return Outcome(row, result, row.width, row.height, pictures, row.basis, _own_result(row, result))


def _own_result(row: StoredSlap, result: Result) -> Result | None:
    own = row.own_result
    if own is None:
        return None
    fingers = [replace(finger, position=own["labels"][str(finger.position)]) for finger in result.fingers]
    return replace(
        result,
        status=Status(own["status"]),
        reasons=tuple(Reason(**reason) for reason in own["reasons"]),
        hand=Hand(own["hand"]) if own["hand"] else None,
        fingers=tuple(sorted(fingers, key=lambda finger: finger.position)),
        settled_by_ridges=False,
    )


def _own_result_column(outcome: Outcome) -> dict[str, Any] | None:
    own = outcome.own_result
    if own is None:
        return None
    own_labels = {finger.box: int(finger.position) for finger in own.fingers}
    return {
        "status": own.status,
        "reasons": [asdict(reason) for reason in own.reasons],
        "hand": own.hand,
        "labels": {str(finger.position): own_labels[finger.box] for finger in outcome.result.fingers},
    }


def copy(row: StoredSlap, duplicate: StoredSlap) -> Outcome:
    """The outcome of another slap with the same image. Each keeps its own crops, so either can be deleted."""
    outcome = stored(duplicate).unchecked
    pictures = outcome.pictures
    if pictures:
        pictures = replace(pictures, key=keys.crops(row), content=objects.get(pictures.key))
    return replace(outcome, row=row, pictures=pictures)


def _preview(pixels: Grey) -> bytes:
    while max(pixels.shape) > _PREVIEW_SIDE:
        pixels = np.asarray(cv2.pyrDown(pixels), np.uint8)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()


def save(
    session: Session,
    outcomes: Sequence[Outcome],
    *,
    reviewed: bool = False,
    job_id: int | None = None,
    checked: Collection[int] = (),
) -> None:
    """Replace the results of slaps of one batch, whose lock the caller holds, and have their tenprints checked.

    The caller has kept the objects that it staged. With a `job_id`, only the slaps that still wait for that job are
    written, so never one that a person has corrected meanwhile. The tenprints with the ids in `checked` get no new
    check, since the caller sees to theirs.
    """
    if not outcomes:
        return
    current = select(StoredSlap.id, StoredSlap.crops_key).where(StoredSlap.id.in_([each.row.id for each in outcomes]))
    if job_id:
        current = current.where(StoredSlap.job_id == job_id)
    old_keys = dict(session.execute(current.with_for_update(key_share=True)).all())
    unwanted = [key for each in outcomes if each.row.id not in old_keys for key in each.objects]
    kept = {each.pictures.key for each in outcomes if each.pictures}
    discard(session, [*(key for key in old_keys.values() if key not in kept), *unwanted])

    batch = session.get_one(Batch, outcomes[0].row.batch_id)
    outcomes, ids = [each for each in outcomes if each.row.id in old_keys], list(old_keys)
    bulk.update(session, StoredSlap, [_columns(each) for each in outcomes], also=_REVIEWED if reviewed else _FINISHED)
    session.execute(_COPY_OUTCOME_TO_FILES, {"ids": ids})
    if replaced := [slap_id for slap_id, key in old_keys.items() if key]:
        session.execute(delete(StoredFinger).where(StoredFinger.slap_id.in_(replaced)))
    bulk.insert(session, StoredFinger, [finger for each in outcomes for finger in _fingers(each)])
    if batch.quality:
        backlog.add(session, batch, [each.row.id for each in outcomes if each.result.fingers], "quality")
    its_tenprints = session.scalars(select(StoredImpression.tenprint_id).where(StoredImpression.slap_id.in_(ids)))
    due_checks.request(session, batch, set(its_tenprints).difference(checked))
    for each in outcomes:
        if each.row in session:
            session.expire(each.row)


def relabel(session: Session, outcomes: Sequence[Outcome]) -> None:
    """Write new labels, statuses and reasons of stored slaps. Their crops stay, and so does any job that has them."""
    for outcome in outcomes:
        columns = _columns(outcome)
        changed = {name: columns[name] for name in ("status", "reasons", "hand", "settled_by_ridges", "own_result")}
        its_row = update(StoredSlap).where(StoredSlap.id == outcome.row.id)
        session.execute(its_row.values(revision=StoredSlap.revision + 1, **changed))
        # In place, to keep a score that came meanwhile, and by way of free positions, since two may change places.
        its_fingers = update(StoredFinger).where(StoredFinger.slap_id == outcome.row.id)
        session.execute(its_fingers.values(position=-StoredFinger.position))
        for finger in _fingers(outcome):
            same_crop = its_fingers.where(StoredFinger.crop_start == finger["crop_start"])
            session.execute(same_crop.values(position=finger["position"]))


def _columns(outcome: Outcome) -> Mapping[str, Any]:
    result, pictures = outcome.result, outcome.pictures
    return {
        "id": outcome.row.id,
        "status": result.status,
        "reasons": [asdict(reason) for reason in result.reasons],
        "hand": result.hand,
        "confidence": float(result.confidence),
        "ppi": result.ppi and float(result.ppi),
        "ppi_source": result.ppi_source,
        "negative": bool(result.negative),
        "model": result.model,
        "settled_by_ridges": result.settled_by_ridges,
        "own_result": _own_result_column(outcome),
        "basis": outcome.basis,
        "width": outcome.width,
        "height": outcome.height,
        "crops_key": pictures.key if pictures else None,
        "crops_size": pictures.size if pictures else 0,
        "preview_size": pictures.preview_size if pictures else 0,
    }


def _fingers(outcome: Outcome) -> list[dict[str, Any]]:
    if outcome.pictures is None:
        return []
    rows = []
    for finger in outcome.result.fingers:
        crop = outcome.pictures.crops[finger.box]
        rows.append(
            {
                "slap_id": outcome.row.id,
                "position": int(finger.position),
                **{name: float(getattr(finger.box, name)) for name in _BOX_COLUMNS},
                "confidence": float(finger.confidence),
                "crop_start": crop.start,
                "crop_size": crop.size,
                "quality": crop.quality,
            }
        )
    return rows


def abandon(session: Session, slap_ids: Sequence[int], reason: Reason) -> None:
    """End the wait of pending slaps. One that has an earlier result keeps it, and the others fail."""
    chosen = update(StoredSlap).where(StoredSlap.id.in_(slap_ids)).execution_options(synchronize_session=False)
    session.execute(chosen.where(StoredSlap.status.is_(None)).values(job_id=None, **intake.failed_columns(reason)))
    session.execute(chosen.where(StoredSlap.job_id.is_not(None)).values(job_id=None))
    session.execute(_COPY_OUTCOME_TO_FILES, {"ids": list(slap_ids)})

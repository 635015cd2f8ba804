"""Writing a slap's result, whether a model's or a person's: its row, its fingers, its crops and its preview."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from typing import Any

import cv2
import numpy as np
from sqlalchemy import delete, func, insert, select, text, update
from sqlalchemy.orm import Session

from slapline.formats.images import encode_image
from slapline.geometry import Grey
from slapline.results import Reason, Result, Status
from slapline.segmentation.crop import crop_fingers
from slapline.services.ingest import backlog
from slapline.services.results import slaps
from slapline.slaps import STANDARD_PPI, Slap
from slapline.store import keys, objects
from slapline.store.staging import discard
from slapline.store.tables.batches import Batch
from slapline.store.tables.slaps import StoredFinger, StoredSlap

_PREVIEW_SIDE = 560

# One statement for any number of slaps, so that the triggers that keep the batch's counters run once.
_WRITE = text("""
    UPDATE slaps SET
        status = new.status, reasons = new.reasons, hand = new.hand, confidence = new.confidence, ppi = new.ppi,
        model = new.model, basis = new.basis, width = new.width, height = new.height, crops_key = new.crops_key,
        crops_size = new.crops_size, preview_size = new.preview_size, job_id = NULL, revision = slaps.revision + 1,
        finished_at = now(), reviewed_at = CASE WHEN :reviewed THEN now() ELSE slaps.reviewed_at END
    FROM jsonb_populate_recordset(NULL::slaps, CAST(:rows AS jsonb)) AS new
    WHERE slaps.id = new.id AND slaps.id = ANY(:ids)
""")
# A file that is one image shares its slap's fate.
_MIRROR = text("""
    UPDATE files SET
        outcome = CASE WHEN failed THEN 'failed' ELSE 'accepted' END,
        reason_code = CASE WHEN failed THEN reasons -> 0 ->> 'code' END,
        reason = CASE WHEN failed THEN reasons -> 0 ->> 'message' END
    FROM (
        SELECT file_id, reasons, status = 'failed' AS failed FROM slaps WHERE id = ANY(:ids) AND record IS NULL
    ) AS slap
    WHERE files.id = slap.file_id AND (failed OR files.outcome = 'failed')
""")


@dataclass(slots=True)
class Outcome:
    row: StoredSlap
    result: Result
    size: tuple[int | None, int | None] = (None, None)
    """The image's width and height."""
    objects: dict[str, bytes] = field(default_factory=dict)
    """To be staged before `save`: nothing, or the preview and the crops end to end."""
    lengths: Sequence[int] = (0,)
    """Of the preview and of each finger's crop."""
    basis: str | None = None


def prepare(row: StoredSlap, slap: Slap, result: Result) -> Outcome:
    """Cut the crops. They share one object because a request to the store costs more than encoding one."""
    ppi = result.ppi or slap.ppi or STANDARD_PPI
    pictures = [_preview(slap.pixels), *(encode_image(crop, ppi) for crop in crop_fingers(slap.pixels, result.fingers))]
    height, width = slap.pixels.shape
    return Outcome(row, result, (width, height), {keys.crops(row): b"".join(pictures)}, list(map(len, pictures)))


def copy(row: StoredSlap, twin: StoredSlap) -> Outcome:
    """The outcome of a slap with the same image. Each keeps its own crops, so either can be deleted."""
    packed = {keys.crops(row): objects.get(twin.crops_key)} if twin.crops_key else {}
    lengths = [twin.preview_size, *(finger.crop_size for finger in twin.fingers)]
    return Outcome(row, slaps.result_of(twin), (twin.width, twin.height), packed, lengths, twin.basis)


def _preview(pixels: Grey) -> bytes:
    while max(pixels.shape) > _PREVIEW_SIDE:
        pixels = np.asarray(cv2.pyrDown(pixels), np.uint8)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()


def save(session: Session, outcomes: Sequence[Outcome], *, reviewed: bool = False, job_id: int | None = None) -> None:
    """Replace the results of slaps of one batch, whose lock the caller holds.

    A worker gives its `job_id`, after keeping what it staged. It then writes only the slaps that still wait for that
    job, so never one that a person has corrected meanwhile.
    """
    if not outcomes:
        return
    current = select(StoredSlap.id, StoredSlap.crops_key).where(StoredSlap.id.in_([each.row.id for each in outcomes]))
    if job_id:
        current = current.where(StoredSlap.job_id == job_id)
    old_keys = dict(session.execute(current.with_for_update(key_share=True)).all())
    unwanted = [key for each in outcomes if each.row.id not in old_keys for key in each.objects]
    discard(session, [*old_keys.values(), *unwanted])

    batch = session.get_one(Batch, outcomes[0].row.batch_id)
    outcomes, ids = [each for each in outcomes if each.row.id in old_keys], list(old_keys)
    session.execute(
        _WRITE, {"rows": json.dumps([_columns(each) for each in outcomes]), "ids": ids, "reviewed": reviewed}
    )
    session.execute(_MIRROR, {"ids": ids})
    if replaced := [slap_id for slap_id, key in old_keys.items() if key]:
        session.execute(delete(StoredFinger).where(StoredFinger.slap_id.in_(replaced)))
    if fingers := [finger for each in outcomes for finger in _fingers(each)]:
        session.execute(insert(StoredFinger), fingers)
    if batch.quality:
        backlog.add(session, batch, [each.row.id for each in outcomes if each.result.fingers], "quality")
    for each in outcomes:
        if each.row in session:
            session.expire(each.row)


def _columns(outcome: Outcome) -> Mapping[str, Any]:
    result, (width, height) = outcome.result, outcome.size
    return {
        "id": outcome.row.id,
        "status": result.status,
        "reasons": [asdict(reason) for reason in result.reasons],
        "hand": result.hand,
        "confidence": float(result.confidence),
        "ppi": result.ppi and float(result.ppi),
        "model": result.model,
        "basis": outcome.basis,
        "width": width,
        "height": height,
        "crops_key": next(iter(outcome.objects), None),
        "crops_size": sum(outcome.lengths),
        "preview_size": outcome.lengths[0],
    }


def _fingers(outcome: Outcome) -> list[dict[str, Any]]:
    return [
        {name: float(value) for name, value in asdict(finger.box).items()}
        | {"slap_id": outcome.row.id, "position": int(finger.position), "confidence": float(finger.confidence)}
        | {"crop_start": start, "crop_size": size}
        for finger, start, size in zip(
            outcome.result.fingers, accumulate(outcome.lengths), outcome.lengths[1:], strict=False
        )
    ]


def failed(reason: Reason) -> dict[str, Any]:
    """The columns of a slap whose first result is a failure."""
    return {"status": Status.FAILED, "reasons": [asdict(reason)], "revision": 1, "finished_at": func.now()}


def abandon(session: Session, slap_ids: Sequence[int], reason: Reason) -> None:
    """End the wait of pending slaps. One that has an earlier result keeps it, and the others fail."""
    chosen = update(StoredSlap).where(StoredSlap.id.in_(slap_ids)).execution_options(synchronize_session=False)
    session.execute(chosen.where(StoredSlap.status.is_(None)).values(job_id=None, **failed(reason)))
    session.execute(chosen.where(StoredSlap.job_id.is_not(None)).values(job_id=None))
    session.execute(_MIRROR, {"ids": list(slap_ids)})

"""The sequence check of stored tenprints.

Templates are made from the stored crops and rolled prints each time, and never leave the worker's memory.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from slapline.engine import single_image
from slapline.formats.images import decode_image
from slapline.formats.limits import Watchdog
from slapline.impressions import Impression
from slapline.matching.extraction import bundled_extractor
from slapline.matching.outcome import Contradiction, SequenceCheck, checked_result
from slapline.matching.prints import Print, Prints
from slapline.matching.tenprints import PrintImage, check_images
from slapline.models.runtime import CPU, Runtime
from slapline.output.codes import true_code
from slapline.results import InputError, Status
from slapline.services.ingest import backlog
from slapline.services.results import alignment, images, outcomes, slaps
from slapline.services.results.alignment import Picture
from slapline.services.results.outcomes import Outcome
from slapline.services.results.tenprints import WholeTenprint, is_rolled
from slapline.services.subjects import due_checks
from slapline.slaps import STANDARD_PPI, Declaration
from slapline.store import bulk, objects
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch
from slapline.store.tables.jobs import Job
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import StoredImpression, StoredTenprint

FingerRecords = Mapping[StoredImpression, Impression]

_EMPTY = Picture(0, 0, STANDARD_PPI)


@dataclass(frozen=True, slots=True)
class Checked:
    """A check of one revision of a tenprint, ready to be saved."""

    tenprint: WholeTenprint
    check: SequenceCheck
    outcomes: Sequence[Outcome]
    """Of all its slaps, as the check leaves them."""
    alignments: dict[str, Any] = field(default_factory=dict)
    singles: Mapping[int, Picture] = field(default_factory=dict)
    """The size of each finger record that is empty or could be decoded, by the impression's id."""


def fetch(tenprint: WholeTenprint, fresh: Collection[int], known: images.Contents) -> images.Contents:
    """The objects that a check needs, with those already `known`. The `fresh` slaps bring their own crops."""
    keys = {each.key for each in tenprint.finger_records}
    keys |= {slap.crops_key for slap in tenprint.slaps if slap.fingers and slap.id not in fresh}
    return {**known, **objects.get_many(key for key in keys if key and key not in known)}


def run(
    tenprint: WholeTenprint,
    fresh: Mapping[int, Outcome],
    contents: images.Contents,
    watched: Watchdog,
    runtime: Runtime = CPU,
) -> Checked:
    """Check a tenprint, with the `fresh` outcomes, by slap, in place of the stored ones. It calls no service."""
    own = {slap.impression.id: fresh.get(slap.id) or outcomes.stored(slap).unchecked for slap in tenprint.slaps}
    records = _read([each for each in tenprint.finger_records if not each.excluded], contents, watched)
    batch_ppi = tenprint.row.batch_ppi
    singles = {row: replace(each, ppi=batch_ppi or each.ppi) for row, each in records.items() if each.image}
    prints = [Prints.of_slap(key, outcome.result, _declaration(outcome)) for key, outcome in own.items()]
    prints += [Prints.of_single(each.id, each.position or 0, is_rolled(each)) for each in singles]

    negative = any(outcome.result.negative for outcome in own.values())
    pictures: dict[Print, Picture] = {}

    def images_of(impression: Prints) -> Iterator[PrintImage]:
        if impression.key in own:
            found = _crops(impression.key, own[impression.key], contents)
        else:
            found = _decoded({row: singles[row] for row in singles if row.id == impression.key}, negative, watched)
        for image in found:
            pictures[image.shown] = Picture.of(image.pixels, image.ppi)
            yield image

    check, templates = check_images(prints, images_of, partial(bundled_extractor, runtime), watched)
    check = _without_decided(check, tenprint.row)
    if not templates:  # A lone finger record has nothing to be compared with, but pages need its size.
        pictures = _measured(singles, watched)
    return Checked(
        tenprint,
        check,
        _doubt_repeated(tenprint, [_apply(check, key, outcome, tenprint.row) for key, outcome in own.items()]),
        alignment.placements(templates, pictures, check) if check.reasons else {},
        _sizes(records, pictures),
    )


def _declaration(outcome: Outcome) -> Declaration:
    """What a slap is said to show. An examiner's word replaces that of its record or its manifest."""
    row = outcome.row
    if row.reviewed_at is None:
        return slaps.declaration_of(row)
    code = row.impression.code and true_code(row.impression.code, replace(outcome.result, status=Status.OK))
    return Declaration(outcome.result.hand, frozenset(row.absent), code=code)


def _crops(key: int, outcome: Outcome, contents: images.Contents) -> Iterator[PrintImage]:
    if outcome.pictures is None:
        return
    packed = outcome.pictures.content or contents[outcome.pictures.key]
    for finger in outcome.result.fingers:
        start, size, _ = outcome.pictures.crops[finger.box]
        pixels, _ = decode_image(packed[start : start + size])
        yield PrintImage(Print(key, finger.position), pixels, outcome.result.ppi or STANDARD_PPI)


def _read(rows: Sequence[StoredImpression], contents: images.Contents, watched: Watchdog) -> FingerRecords:
    try:
        with watched():
            impressions = images.read(rows, contents)
    except InputError:  # The file's slaps have failed with the reason.
        return {}
    return {row: impressions[row.id] for row in rows}


def _decoded(records: FingerRecords, negative: bool, watched: Watchdog) -> Iterator[PrintImage]:
    """The single fingers that can be decoded. A damaged one leaves its finger unverified."""
    for row, impression in records.items():
        try:
            with watched():
                image = single_image(Print(row.id, row.position or 0), impression, negative)
        except InputError:
            continue
        yield image


def _measured(records: FingerRecords, watched: Watchdog) -> dict[Print, Picture]:
    return {image.shown: Picture.of(image.pixels, image.ppi) for image in _decoded(records, False, watched)}


def _sizes(records: FingerRecords, pictures: Mapping[Print, Picture]) -> dict[int, Picture]:
    decoded = {shown.impression: picture for shown, picture in pictures.items()}
    empty = {row.id: _EMPTY for row, impression in records.items() if impression.image is None}
    return empty | {row.id: decoded[row.id] for row in records if row.id in decoded}


def _is_among(reason: Contradiction, records: Sequence[Mapping[str, Any]]) -> bool:
    own = (reason.code, list(reason.positions), list(reason.impressions))
    return any((each["code"], each["positions"], each["impressions"]) == own for each in records)


def _without_decided(check: SequenceCheck, row: StoredTenprint) -> SequenceCheck:
    """The check without the contradictions that an examiner has let stand, and without their moves."""
    reasons = tuple(reason for reason in check.reasons if not _is_among(reason, row.decided_reasons))
    if reasons == check.reasons:
        return check
    at_fault = {key for reason in reasons for key in reason.impressions}
    return replace(check, reasons=reasons, moves=tuple(move for move in check.moves if move.impression in at_fault))


def _apply(check: SequenceCheck, key: int, own: Outcome, row: StoredTenprint) -> Outcome:
    """A slap's outcome under the check. One that an examiner has accepted goes back only for a new contradiction."""
    if own.row.reviewed_at is not None and own.row.own_result is None:
        known = row.check["reasons"] if row.check else []
        check = replace(check, reasons=tuple(reason for reason in check.reasons if not _is_among(reason, known)))
    result = checked_result(own.result, key, check, _declaration(own))
    return own if result == own.result else replace(own, result=result, own_result=own.result)


def _doubt_repeated(tenprint: WholeTenprint, checked: Sequence[Outcome]) -> list[Outcome]:
    """The outcomes, with a doubt on a slap that now stands at another's position. It goes once one of them moves."""
    results = tenprint.without_repeated_positions({each.row.id: each.result for each in checked})
    doubted = []
    for outcome in checked:
        if results[outcome.row.id] == outcome.result:
            doubted.append(outcome)
        else:
            doubted.append(replace(outcome, result=results[outcome.row.id], own_result=outcome.unchecked.result))
    return doubted


def still_current(session: Session, checks: Sequence[Checked]) -> list[Checked]:
    """The checks whose tenprints have not changed since. The caller holds the batch's lock."""
    if not checks:
        return []
    # An impression that has left a tenprint before its first check has not raised the revision.
    found = select(StoredTenprint.id, StoredTenprint.revision, func.count()).join(StoredImpression)
    found = found.where(StoredTenprint.id.in_([each.tenprint.id for each in checks])).group_by(StoredTenprint.id)
    states = {tenprint_id: (revision, size) for tenprint_id, revision, size in session.execute(found)}
    return [
        each
        for each in checks
        if states.get(each.tenprint.id) == (each.tenprint.row.revision, len(each.tenprint.impressions))
    ]


def save(session: Session, checks: Sequence[Checked], saved: Collection[int] = ()) -> None:
    """Store checks that are still current, and what they make of the slaps but for those whose ids are `saved`."""
    rows = [
        {
            "id": each.tenprint.id,
            "check_due": False,
            "check": each.check.to_record(),
            "alignments": each.alignments,
            "in_queue": bool(each.check.reasons),
            "recapture": _still_wanted(each),
        }
        for each in checks
    ]
    bulk.update(session, StoredTenprint, rows, also="revision = tenprints.revision + 1")
    others = [outcome for each in checks for outcome in each.outcomes if outcome.row.id not in saved]
    outcomes.relabel(session, [each for each in others if each.result != slaps.result_of(each.row)])
    bulk.update(session, StoredImpression, [row for each in checks for row in _new_sizes(each.tenprint, each.singles)])


def measure_singles(tenprint: WholeTenprint, watched: Watchdog) -> None:
    """Decode the single fingers of a tenprint that gets no check, and note their sizes, so that pages may show them."""
    rows = [each for each in tenprint.finger_records if each.width is None]
    records = _read(rows, images.fetch(rows), watched)
    pictures = _measured(records, watched)
    with transaction() as session:
        bulk.update(session, StoredImpression, _new_sizes(tenprint, _sizes(records, pictures)))


def _new_sizes(tenprint: WholeTenprint, pictures: Mapping[int, Picture]) -> list[dict[str, Any]]:
    """The rows of the single fingers whose stored size is not that of their picture."""
    stored = {each.id: (each.width, each.height, each.ppi) for each in tenprint.finger_records}
    return [
        {"id": key, "width": new.width, "height": new.height, "ppi": new.ppi}
        for key, new in pictures.items()
        if (new.width, new.height, new.ppi) != stored[key]
    ]


def finish_job(session: Session, job: Job, done: Sequence[Checked]) -> None:
    """Save what a check job found, let go of the slaps that it held, and queue anew what has changed meanwhile."""
    batch = session.get_one(Batch, job.batch_id)
    held = backlog.slaps_of(session, job)
    session.execute(update(StoredSlap).where(StoredSlap.job_id == job.id).values(job_id=None))
    if batch.quality:  # The job may have taken a slap from a quality job.
        unscored = [row.id for row in held if any(finger.quality is None for finger in row.fingers)]
        backlog.add(session, batch, unscored, "quality")
    current = still_current(session, done)
    save(session, current)
    touched = {each.tenprint.id for each in done} | {row.impression.tenprint_id for row in held}
    due_checks.request(session, batch, touched - {each.tenprint.id for each in current})


def _still_wanted(checked: Checked) -> list[int]:
    """The fingers that were to be taken again, less those of which a print has arrived since."""
    row = checked.tenprint.row
    if row.reviewed_at is None:
        return []
    later = [outcome.result for outcome in checked.outcomes if outcome.row.created_at > row.reviewed_at]
    taken = {finger.position for result in later for finger in result.fingers}
    return [position for position in row.recapture if position not in taken]

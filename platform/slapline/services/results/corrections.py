"""Saving an examiner's verdict on a slap. It takes a transaction of its own, since crops are stored before it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlalchemy import func
from sqlalchemy.orm import Session

from slapline.fingers import Finger, Hand
from slapline.formats import limits
from slapline.formats.records import Origin, to_record
from slapline.geometry import wrap
from slapline.positions import position_name, position_of
from slapline.results import InputError, PpiSource, Reason, Result, Status
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import ConflictError
from slapline.services.ingest import batches
from slapline.services.results import history, orders, outcomes, review, slaps
from slapline.services.webhooks import events
from slapline.services.webhooks.events import EventType
from slapline.store.database import transaction
from slapline.store.staging import staging
from slapline.store.tables.review import Correction, Verdict
from slapline.store.tables.slaps import StoredSlap

REJECTED = Reason("rejected", "An examiner found that this image is no slap.")
SMALLEST_SIDE = 8
BOTH_INDEX_FINGERS = position_of(46).fingers


def correct(
    caller: Caller, slap_id: int, revision: int, hand: Hand | None, fingers: Sequence[Finger], ppi: float | None = None
) -> Correction:
    """Make these the slap's fingers, and its others absent. `revision` is the one that the examiner saw.

    A slap of both index fingers has no `hand`.
    """

    def answer(row: StoredSlap) -> Result:
        _check_labels(hand, fingers)
        ordered = sorted(fingers, key=lambda finger: finger.position)
        checked = tuple(checked_finger(finger, row.width or 0, row.height or 0) for finger in ordered)
        if len({finger.box for finger in checked}) < len(checked):
            raise InputError("bad_box", "Two fingers have the same box.")
        result = Result(Status.OK, (), hand, checked, 1.0, row.ppi, row.model, row.ppi_source, row.negative)
        # The editor sends the resolution back as a record has it, which is rounded.
        if ppi and round(ppi) != round(row.ppi or 0):
            return replace(result, ppi=ppi, ppi_source=PpiSource.DECLARED)
        return result

    return _save(caller, slap_id, revision, answer)


def reject(caller: Caller, slap_id: int, revision: int) -> Correction:
    """Mark an image that is no slap as failed."""

    def answer(row: StoredSlap) -> Result:
        failed = Result.failed(REJECTED, row.model)
        return replace(failed, ppi=row.ppi, ppi_source=row.ppi_source, negative=row.negative)

    return _save(caller, slap_id, revision, answer)


def _check_labels(hand: Hand | None, fingers: Sequence[Finger]) -> None:
    positions = [finger.position for finger in fingers]
    if not positions:
        raise InputError("no_finger", "A slap needs at least one box. Reject an image that has no finger.")
    allowed = hand.positions if hand else BOTH_INDEX_FINGERS
    if len(set(positions)) < len(positions) or not set(positions) <= set(allowed):
        kind = f"The hand '{hand}'" if hand else "A slap without a hand"
        listed = ", ".join(map(str, sorted(allowed)))
        raise InputError("bad_labels", f"{kind} takes the positions {listed}, each at most once.")


def checked_finger(finger: Finger, width: int, height: int) -> Finger:
    """A person's box, provided that a crop can be cut for it from an image of this size."""
    box, name = finger.box, position_name(finger.position)
    longest = max(box.width, box.height)
    if min(box.width, box.height) < SMALLEST_SIDE:
        raise InputError("bad_box", f"The {name}'s box has a side under {SMALLEST_SIDE} pixels.")
    if longest > min(width + height, limits.SIDE) or box.width * box.height > limits.PIXELS:
        raise InputError("bad_box", f"The {name}'s box is far larger than the image.")
    corners = box.corners()
    if not ((corners.max(axis=0) > 0) & (corners.min(axis=0) < (width, height))).all():
        raise InputError("bad_box", f"The {name}'s box lies outside the image.")
    return Finger(finger.position, replace(box, angle=wrap(box.angle)))


def _save(caller: Caller, slap_id: int, revision: int, answer: Callable[[StoredSlap], Result]) -> Correction:
    with transaction() as session:
        seen = review.correctable(session, caller.agency_id, slap_id)
    result = answer(seen)
    outcome = outcomes.cut(seen, slaps.impression_of(seen), result)
    with staging() as staged:
        staged.put(outcome.objects)
        with transaction() as session:
            # New labels alone move no counter, but they outdate exports.
            batches.lock(session, seen.batch_id).changed_at = func.now()
            row = review.lock(session, caller, slap_id)
            correction = draft(caller, row, result)
            # A model's newer answer is no obstacle, since a person's outranks it.
            if row.reviewed_at is not None and row.revision != revision:
                return _repeated(session, correction)
            session.add(correction)
            if result.fingers:
                labels = {finger.position for finger in result.fingers}
                row.absent = sorted(set(orders.expected_fingers(row, result)) - labels)
            session.flush()
            staged.keep(session)
            outcomes.save(session, [outcome], reviewed=True)
            review.release(session, caller, slap_id)
            audit.record(session, audit.Action.CORRECTION, caller, target=f"slap:{slap_id}", verdict=correction.verdict)
            reviewed = {"batch_id": row.batch_id, "slap_id": slap_id}
            events.publish(session, row.agency_id, EventType.REVIEW_FINISHED, **reviewed, verdict=correction.verdict)
    return correction


def _repeated(session: Session, correction: Correction) -> Correction:
    """The stored correction that this one repeats, as when its answer was lost. Any other overwriting is refused."""
    latest = history.latest(session, correction.slap_id)
    if latest and latest.examiner == correction.examiner and not history.changes(latest.after, correction.after):
        return latest
    who = latest.examiner if latest else "An import"
    raise ConflictError("changed", f"{who} saved this slap meanwhile. Open it again to see that version.")


def draft(caller: Caller, row: StoredSlap, result: Result) -> Correction:
    """The entry in a slap's history for replacing its present result with this one."""
    origin = Origin(row.source, row.impression.part)
    before, after = to_record(slaps.result_of(row), origin), to_record(result, origin)
    if result.status is Status.FAILED:
        verdict = Verdict.REJECTED
    else:
        verdict = Verdict.CORRECTED if history.changes(before, after) else Verdict.CONFIRMED
    return Correction(slap_id=row.id, verdict=verdict, examiner=caller.name, before=before, after=after)

"""Saving an examiner's decision on a tenprint. No image is cut anew: prints only get other positions."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from slapline.matching.outcome import Fault
from slapline.matching.prints import Print
from slapline.output.codes import without_repeated_positions
from slapline.results import InputError, Result, Status
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.errors import ConflictError
from slapline.services.ingest import batches
from slapline.services.results import corrections, orders, outcomes, slaps, tenprint_review, tenprints
from slapline.services.results.orders import Order, Places
from slapline.services.results.outcomes import Outcome
from slapline.services.results.tenprints import WholeTenprint
from slapline.services.subjects import due_checks
from slapline.services.webhooks import events
from slapline.services.webhooks.events import EventType
from slapline.store.tables.review import Decision
from slapline.store.tables.slaps import StoredSlap


def decide(session: Session, caller: Caller, tenprint_id: int, revision: int, order: Order) -> Decision:
    """Put a tenprint's prints in this order. `revision` is the one that the examiner saw."""
    batch = batches.lock(session, tenprints.get(session, caller.agency_id, tenprint_id).batch_id)
    row = tenprint_review.lock(session, caller, tenprint_id)
    request = {"revision": revision, **asdict(order)}
    if row.revision != revision:
        return _repeated(session, caller, tenprint_id, request)
    [tenprint] = tenprints.fill(session, [row])
    places = orders.places_of(tenprint, order)
    decided = [_decide_slap(slap, places, order) for slap in tenprint.slaps]
    _refuse_repeated_slaps(decided)
    decision = Decision(
        tenprint_id=tenprint_id,
        examiner=caller.name,
        request=request,
        reasons=tenprint.check["reasons"],
        changes=orders.describe(tenprint, order, places),
    )
    session.add(decision)

    _move_singles(tenprint, places)
    _close_check(tenprint, order)
    _save_slaps(session, caller, tenprint, decided, order)
    batch.changed_at = func.now()  # New positions alone move no counter, but they outdate exports.
    session.flush()
    due_checks.request(session, batch, [tenprint_id])
    audit.record(session, audit.Action.CORRECTION, caller, target=f"tenprint:{tenprint_id}", decision=decision.id)
    events.publish(session, batch.agency_id, EventType.REVIEW_FINISHED, batch_id=batch.id, tenprint_id=tenprint_id)
    return decision


def history(session: Session, tenprint_id: int) -> Sequence[Decision]:
    """A tenprint's decisions, newest first."""
    found = select(Decision).where(Decision.tenprint_id == tenprint_id)
    return session.scalars(found.order_by(Decision.id.desc())).all()


def _repeated(session: Session, caller: Caller, tenprint_id: int, request: dict[str, object]) -> Decision:
    """The stored decision that a request repeats, as when its answer was lost. Any other stale one is refused."""
    same = select(Decision).where(
        Decision.tenprint_id == tenprint_id, Decision.examiner == caller.name, Decision.request == request
    )
    if decision := session.scalar(same):
        return decision
    raise ConflictError("changed", "The tenprint has changed meanwhile. Open it again to see it as it is now.")


def _decide_slap(row: StoredSlap, places: Places, order: Order) -> Outcome:
    """A slap's outcome under the decision, which is its present one if the decision does not touch it."""
    outcome = outcomes.stored(row)
    labels = {finger.position: places[Print(row.impression.id, finger.position)] for finger in row.fingers}
    is_moved = any(to != position for position, to in labels.items())
    is_contradicted = any(reason.code in set(Fault) for reason in outcome.result.reasons)
    lacks_an_absent_finger = outcome.result.status is Status.REVIEW and any(
        position in order.absent for position in orders.expected_fingers(row, outcome.result)
    )
    if not (is_moved or is_contradicted or lacks_an_absent_finger):
        return outcome
    doubts = tuple(reason for reason in outcome.result.reasons if reason.code not in set(Fault))
    result = orders.decided_result(row, replace(outcome.result, reasons=doubts), labels, order)
    return replace(outcome, result=result, own_result=None)


def _refuse_repeated_slaps(decided: Sequence[Outcome]) -> None:
    """Refuse an order that would give a transaction two right hands, or the like."""
    coded = [
        (each.row.impression.code, replace(each.result, status=Status.OK)) for each in decided if each.result.fingers
    ]
    for (_, result), written in zip(coded, without_repeated_positions(coded), strict=True):
        if written.status is not result.status:
            raise InputError("bad_order", f"{written.reasons[0].message} Move or exclude one of them.")


def _move_singles(tenprint: WholeTenprint, places: Places) -> None:
    for impression in tenprint.singles:
        to = places[Print(impression.id, impression.position or 0)]
        impression.excluded = to is None
        if to is not None:
            impression.decided_code = None if to == impression.code else to


def _close_check(tenprint: WholeTenprint, order: Order) -> None:
    """Take the tenprint out of the queue. Its fingers count as unverified until the check has run on the new order."""
    row = tenprint.row
    row.decided_reasons = [*row.decided_reasons, *tenprint.check["reasons"]]
    row.check, row.alignments, row.in_queue = None, {}, False
    row.absent, row.recapture = sorted(set(order.absent)), sorted(set(order.recapture))
    row.holder = row.holder_name = row.held_until = None
    row.revision += 1
    row.reviewed_at = func.now()


def _save_slaps(
    session: Session, caller: Caller, tenprint: WholeTenprint, decided: Sequence[Outcome], order: Order
) -> None:
    """Save the slaps that the decision changes. One that only loses the contradiction is the model's own again."""
    restored, corrected = [], []
    for outcome in decided:
        row = outcome.row
        if outcome.result == slaps.result_of(row):
            continue
        if outcome.result == outcomes.stored(row).unchecked.result:
            restored.append(outcome)
            continue
        corrected.append(replace(outcome, basis=None))
        session.add(corrections.draft(caller, row, outcome.result))
        if outcome.result.fingers:
            row.absent = _absent_in(row, outcome.result, order)
    session.flush()
    outcomes.relabel(session, restored)
    outcomes.save(session, corrected, reviewed=True, checked=[tenprint.id])


def _absent_in(row: StoredSlap, result: Result, order: Order) -> list[int]:
    """The fingers that a slap lacks. While it is in doubt, only those that someone has declared so."""
    missing = set(orders.expected_fingers(row, result)) - {finger.position for finger in result.fingers}
    if result.status is Status.REVIEW:
        missing &= {*row.absent, *order.absent}
    return sorted(missing)

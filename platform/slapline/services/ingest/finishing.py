"""Finds the closed batches that have all their outcomes, stores that they have finished, and announces it."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from slapline.services.ingest import progress
from slapline.services.webhooks import events
from slapline.services.webhooks.events import EventType
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch

_FINISHING = Batch.closed_at.is_not(None) & Batch.finished_at.is_(None)


def note_finished() -> None:
    """Work ends in many kinds of job, so one look at all the closed batches is surer than a call from each."""
    with transaction() as session:
        candidates = session.scalars(select(Batch).where(_FINISHING, Batch.pending == 0)).all()
        states = progress.of(session, candidates) if candidates else {}
    for batch_id, state in states.items():
        if state.finished:
            with transaction() as session:
                _finish(session, batch_id)


def _finish(session: Session, batch_id: int) -> None:
    """Looks again under the batch's lock, since work may have been added meanwhile."""
    batch = session.scalar(select(Batch).where(Batch.id == batch_id, _FINISHING).with_for_update(key_share=True))
    if batch is None:
        return
    state = progress.of(session, [batch])[batch.id]
    if state.finished:
        batch.finished_at = func.now()
        counts = {"ok": batch.ok, "review": batch.review, "failed": batch.failed, "missing": batch.missing}
        events.publish(
            session, batch.agency_id, EventType.BATCH_FINISHED, batch_id=batch.id, phase=state.phase, **counts
        )

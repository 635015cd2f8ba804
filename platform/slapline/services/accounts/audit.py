"""Writing the audit log. `audit_reading` reads it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from slapline.services.accounts.callers import Caller
from slapline.store.tables.accounts import User
from slapline.store.tables.audit import Action as Action
from slapline.store.tables.audit import AuditEvent

# A page and the pictures on it are one look.
_ONE_LOOK = timedelta(minutes=5)


def record(
    session: Session,
    action: Action,
    actor: Caller | str | None,
    *,
    agency_id: int | None = None,
    target: str | None = None,
    **detail: Any,
) -> None:
    """Add an entry, which commits with the action that it records.

    `actor` is a caller, a name such as "retention", or None for the operator. The entry goes in the log of
    `agency_id`, or else of the caller's agency. Nothing can ever remove it, so give ids and counts, and never a
    file's or a subject's name. For a change, give the new values as `to` and the old ones as `was`.
    """
    session.execute(insert(AuditEvent).values(action=action, target=target, detail=detail, **_by(actor, agency_id)))


def record_account(session: Session, caller: Caller | None, agency_id: int, target: str, did: str, **more: Any) -> None:
    """Record a change to an agency, a user or a token."""
    record(session, Action.ACCOUNT, caller, agency_id=agency_id, target=target, did=did, **more)


def record_each(session: Session, action: Action, caller: Caller, targets: Sequence[str]) -> None:
    """Add an entry for each target, in one statement."""
    shared = insert(AuditEvent).values(action=action, detail={}, **_by(caller, None))
    session.execute(shared, [{"target": target} for target in targets])


def record_view(
    session: Session, caller: Caller, target: str, action: Action = Action.VIEW, *, agency_id: int | None = None
) -> None:
    """Record a look at fingerprints or at the log, unless the same caller has just had one at the same target.

    Give `agency_id` where the fingerprints are another agency's, so that its log has the entry.
    """
    who = _by(caller, agency_id)
    earlier = select(AuditEvent.at).filter_by(action=action, target=target, **who)
    last_look = session.scalar(earlier.order_by(AuditEvent.id.desc()).limit(1))
    if last_look is None or last_look < datetime.now(UTC) - _ONE_LOOK:
        record(session, action, caller, agency_id=agency_id, target=target)


def record_upload(session: Session, caller: Caller, batch_id: int, sizes: Sequence[int]) -> None:
    """Record files that are sent to a batch. Commit this before they are stored, so that none lacks an entry."""
    record(session, Action.UPLOAD, caller, target=f"batch:{batch_id}", files=len(sizes), bytes=sum(sizes))


def record_failed_sign_in(
    session: Session, user: User | None, address: str, agency_id: int | None = None, **detail: Any
) -> None:
    """Record a refused sign-in. A name that no user has is left out, because people type passwords there."""
    who: dict[str, Any] = {"actor": "unknown name", "agency_id": agency_id}
    if user:
        who = {"actor": user.name, "agency_id": user.agency_id, "target": f"user:{user.id}"}
    session.execute(insert(AuditEvent).values(action=Action.SIGN_IN_FAILED, address=address, detail=detail, **who))


def _by(actor: Caller | str | None, agency_id: int | None) -> dict[str, Any]:
    if not isinstance(actor, Caller):
        return {"actor": actor or "command line", "agency_id": agency_id}
    return {
        "actor": actor.name,
        "user_id": actor.user_id,
        "token_id": actor.token_id,
        "address": actor.address,
        "agency_id": agency_id or actor.agency_id,
    }

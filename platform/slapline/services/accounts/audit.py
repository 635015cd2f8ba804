"""Writing and reading the audit log."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from slapline.services.accounts.callers import Caller
from slapline.store.tables.accounts import Role
from slapline.store.tables.audit import Action as Action
from slapline.store.tables.audit import AuditEvent


def record(
    session: Session,
    action: Action,
    actor: Caller | str | None,
    *,
    agency_id: int | None = None,
    target: str | None = None,
    **detail: Any,
) -> None:
    """Add an event, which commits with the deed that it records.

    `actor` is a caller, a name such as "retention", or None: the operator, or a stranger who failed to sign in. The
    event goes in the log of `agency_id`, or else of the caller's agency. Nothing can ever remove it, so give ids and
    counts, and never a file's or a subject's name.
    """
    who: dict[str, Any] = {"agency_id": agency_id}
    if actor is None:
        who["actor"] = "unknown" if action == Action.SIGN_IN_FAILED else "command line"
    elif isinstance(actor, str):
        who["actor"] = actor
    else:
        who = _by(actor, agency_id)
    session.execute(insert(AuditEvent).values(action=action, target=target, detail=detail, **who))


def record_each(session: Session, action: Action, caller: Caller, targets: Sequence[str]) -> None:
    """An event for each target, in one statement."""
    shared = insert(AuditEvent).values(action=action, detail={}, **_by(caller, None))
    session.execute(shared, [{"target": target} for target in targets])


def _by(caller: Caller, agency_id: int | None) -> dict[str, Any]:
    who = {"actor": caller.name, "user_id": caller.user_id, "token_id": caller.token_id}
    return {**who, "agency_id": agency_id or caller.agency_id}


def page(
    session: Session,
    reader: Caller,
    after: int | None,
    limit: int,
    *,
    action: Action | None = None,
    actor: str | None = None,
    target: str | None = None,
) -> Sequence[AuditEvent]:
    """Newest first. A platform admin reads every agency's log."""
    wanted = {"action": action, "actor": actor, "target": target}
    events = select(AuditEvent).filter_by(**{name: value for name, value in wanted.items() if value})
    if not reader.has(Role.PLATFORM_ADMIN):
        events = events.where(AuditEvent.agency_id == reader.agency_id)
    if after is not None:
        events = events.where(AuditEvent.id < after)
    return session.scalars(events.order_by(AuditEvent.id.desc()).limit(limit)).all()

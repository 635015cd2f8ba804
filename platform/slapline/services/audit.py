"""Writing and reading the audit log."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from slapline.store.tables.accounts import Role
from slapline.store.tables.audit import Action as Action
from slapline.store.tables.audit import AuditEvent

if TYPE_CHECKING:
    from slapline.services.accounts import Caller


def record(
    session: Session,
    action: Action,
    actor: "Caller | str",
    *,
    agency_id: int | None = None,
    target: str | None = None,
    **detail: Any,
) -> None:
    """Add an event, which commits with the deed that it records.

    `actor` is a caller, or a name such as "command line". The event goes in the log of `agency_id`, or else of the
    caller's agency. Nothing can ever remove it, so give ids and counts and never a file's or a subject's name.
    """
    who: dict[str, Any] = {"actor": actor, "agency_id": agency_id}
    if not isinstance(actor, str):
        who = {
            "actor": actor.name,
            "agency_id": agency_id or actor.agency_id,
            "user_id": actor.user_id,
            "token_id": actor.token_id,
        }
    session.execute(insert(AuditEvent).values(action=action, target=target, detail=detail, **who))


def page(
    session: Session,
    reader: "Caller",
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

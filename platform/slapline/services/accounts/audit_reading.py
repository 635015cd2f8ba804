"""Reading the audit log: a page of it, or all of it as JSON lines or CSV."""

import csv
import io
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select, text, tuple_
from sqlalchemy.orm import Session

from slapline.formats.records import csv_cell
from slapline.store.database import transaction
from slapline.store.paging import newest_first
from slapline.store.tables.audit import Action, AuditEvent

FIELDS = ("id", "at", "agency_id", "action", "actor", "user_id", "token_id", "address", "target", "detail")
_ENTRIES_AT_ONCE = 2000
_LONGEST_ID = 19
_POLL_SECONDS = 0.05
_WRITERS = text(
    "SELECT virtualtransaction FROM pg_locks WHERE relation = 'audit_events'::regclass AND mode = 'RowExclusiveLock' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


@dataclass(frozen=True, slots=True)
class Filter:
    """Which entries to read. None takes any."""

    agency_id: int | None = None
    action: Action | None = None
    actor: str | None = None
    address: str | None = None
    target: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def page(session: Session, which: Filter, after: int | None, limit: int) -> Sequence[AuditEvent]:
    """The entries that follow the one with the id `after`, newest first."""
    found = _query(which)
    if not (which.since or which.until):
        return newest_first(session, found, after, limit)
    # In the order of ids, Postgres would read every later entry before it came to the period.
    if after and (last := session.get(AuditEvent, after)):
        found = found.where(AuditEvent.at <= last.at, tuple_(AuditEvent.at, AuditEvent.id) < (last.at, last.id))
    return session.scalars(found.order_by(AuditEvent.at.desc(), AuditEvent.id.desc()).limit(limit)).all()


def entries(which: Filter, after: int = 0) -> Iterator[dict[str, Any]]:
    """The entries with ids above `after`, oldest first, read a few at a time.

    No entry with a lower id than the last one can appear later, so a reader can go on from that id and miss nothing.
    """
    query = _query(which).where(AuditEvent.id <= _settled_id()).order_by(AuditEvent.id).limit(_ENTRIES_AT_ONCE)
    while True:
        with transaction() as session:
            events = session.scalars(query.where(AuditEvent.id > after)).all()
        if not events:
            return
        for event in events:
            yield {name: getattr(event, name) for name in FIELDS} | {"at": event.at.isoformat()}
        after = events[-1].id


def json_lines(found: Iterable[dict[str, Any]]) -> Iterator[str]:
    return (json.dumps(entry) + "\n" for entry in found)


def csv_lines(found: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield "\ufeff" + _csv_line(FIELDS)  # Excel takes a file for UTF-8 only by this mark.
    for entry in found:
        yield _csv_line((entry | {"detail": json.dumps(entry["detail"], ensure_ascii=False)}).values())


def _csv_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(csv_cell, values))
    return line.getvalue()


def _settled_id() -> int:
    """The highest id, once the transactions that may hold lower ones have ended. They commit in any order."""
    with transaction() as session:
        highest = session.scalar(select(func.max(AuditEvent.id))) or 0
        writers = set(session.scalars(_WRITERS))
        while writers:
            time.sleep(_POLL_SECONDS)
            writers &= set(session.scalars(_WRITERS))
    return highest


def _query(which: Filter) -> Select[AuditEvent]:
    exact = {name: getattr(which, name) for name in ("agency_id", "action", "actor", "address")}
    query = select(AuditEvent).filter_by(**{name: value for name, value in exact.items() if value})
    if which.target:
        query = query.where(_about(which.target))
    if which.since:
        query = query.where(AuditEvent.at >= which.since)
    if which.until:
        query = query.where(AuditEvent.at <= which.until)
    return query


def _about(target: str) -> ColumnElement[bool]:
    """The entries with this target, and the deletions that name it, whose own target is their receipt."""
    kind, _, number = target.partition(":")
    if not number.isdecimal() or len(number) > _LONGEST_ID:
        return AuditEvent.target == target
    named = AuditEvent.detail.contains({kind: int(number)}) | AuditEvent.detail.contains({f"{kind}_ids": [int(number)]})
    return (AuditEvent.target == target) | ((AuditEvent.action == Action.DELETION) & named)

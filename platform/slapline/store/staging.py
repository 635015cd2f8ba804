"""Keeps the bucket and the tables in step, even if a process dies half way.

A key is recorded in `loose_objects` before its object is written. The transaction that makes a row refer to the key
removes that record, and one that drops the reference adds it again. `store.collection` deletes what stays loose.

    with staging() as staged:
        staged.put({key: content})
        with transaction() as session:
            row.key = key
            staged.keep(session)
"""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import BinaryIO
from uuid import UUID

from sqlalchemy import delete, func, insert, update
from sqlalchemy.dialects.postgresql import insert as upsert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from slapline.settings import settings
from slapline.store import objects, packs
from slapline.store.database import transaction
from slapline.store.tables.jobs import LooseObject

_GRACE_LEASES = 2
_WRITERS = 4


@dataclass(slots=True)
class Staging:
    """Objects that have been written, and that no committed row refers to yet."""

    lease: UUID | None
    keys: list[str] = field(default_factory=list)
    kept: int = 0
    """How many of the keys `keep` has been through."""

    def put(self, contents: Mapping[str, bytes | BinaryIO]) -> None:
        """Write new objects, at the cost of one commit a call."""
        if not contents:
            return
        due = func.now() + timedelta(seconds=_GRACE_LEASES * settings().lease_seconds)
        with transaction() as session:
            session.execute(insert(LooseObject).values(lease=self.lease, due_at=due), [{"key": k} for k in contents])
        self.keys += contents
        if len(contents) == 1:
            objects.put(*next(iter(contents.items())))
            return
        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(objects.put, contents, contents.values()))

    def put_packed(self, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Write small files as members of packs. Gives, for each of their keys, the key that rows must use instead."""
        to_write: dict[str, bytes] = {}
        stored_as = {key: key for key in contents}
        for group in packs.divide({key: len(content) for key, content in contents.items()}):
            if len(group) == 1:
                to_write[group[0]] = contents[group[0]]
            else:
                pack, members = packs.build(group[0], [contents[key] for key in group])
                to_write[members[0].pack] = pack
                stored_as |= {key: member.key for key, member in zip(group, members, strict=True)}
        self.put(to_write)
        return stored_as

    def keep(self, session: Session) -> None:
        """Keep everything written so far, if this transaction commits. Then `discard` any that no row refers to."""
        if new := self.keys[self.kept :]:
            notes = delete(LooseObject).where(LooseObject.key.in_(new), ~LooseObject.condemned)
            if len(session.scalars(notes.returning(LooseObject.key)).all()) < len(new):
                raise objects.StoreDown("Writing to the object store took too long.")
            self.kept = len(self.keys)


@contextmanager
def staging(lease: UUID | None = None) -> Iterator[Staging]:
    """Start writing objects. Those of a job are safe while its `lease` lasts, and others for two lease lengths."""
    staged = Staging(lease)
    try:
        yield staged
    except BaseException:
        staged.kept = 0  # Its transaction may not have committed.
        raise
    finally:
        if staged.kept < len(staged.keys):
            # This only hastens the collector, which would find them anyway.
            unkept = update(LooseObject).where(LooseObject.key.in_(staged.keys))
            with suppress(DBAPIError), transaction() as session:
                session.execute(unkept.values(condemned=True, lease=None, due_at=func.now()))


def discard(session: Session, keys: Iterable[str | None]) -> None:
    """Have objects deleted within seconds, if this transaction commits."""
    if rows := [{"key": key} for key in keys if key]:
        session.execute(upsert(LooseObject).values(condemned=True, due_at=func.now()).on_conflict_do_nothing(), rows)

"""Deletes the objects that no row refers to. `store.staging` records them in `loose_objects`."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from slapline.settings import settings
from slapline.store import objects, packs, schema
from slapline.store.database import Lock, transaction
from slapline.store.paging import pages
from slapline.store.staging import discard
from slapline.store.tables.jobs import Job, LooseObject

_SECOND_DELETION_AFTER = timedelta(days=1)
_PAGE = 500
_WRITERS = 8


def pause(session: Session) -> None:
    """No object is deleted until this transaction ends, so a backup finds all that its snapshot names."""
    session.execute(select(func.pg_advisory_xact_lock_shared(Lock.COLLECTION.value)))


def collect() -> int:
    """Delete a page of the loose objects that are due, and return their number."""
    with transaction() as session:
        if not _lock(session):
            return 0
        _forget_purged(session)
        discarded, abandoned = _due(session)
        # Condemned before they are deleted, so that a writer that wakes up cannot keep what is gone.
        _update(session, abandoned, condemned=True)

    pack_of = {key: member.pack for key in discarded if (member := packs.member_of(key))}
    emptied = {pack for pack, count in Counter(pack_of.values()).items() if _empty(pack, count)}
    discarded = [key for key in discarded if key not in pack_of or pack_of[key] in emptied]
    if not discarded and not abandoned:
        return 0
    objects.delete([*emptied, *discarded, *abandoned])

    with transaction() as session:
        _update(session, discarded, deleted_at=func.now())
        _forget_purged(session)
        # The writer may only be frozen, and write them yet.
        _update(session, abandoned, due_at=func.now() + _SECOND_DELETION_AFTER)
    return len(discarded) + len(abandoned)


def _lock(session: Session) -> bool:
    """Take the collector's lock, unless a backup or another collector has it."""
    return bool(session.scalar(select(func.pg_try_advisory_xact_lock(Lock.COLLECTION.value))))


def _due(session: Session) -> tuple[list[str], list[str]]:
    """The keys that were discarded, and those whose writers have not kept them in time."""
    due = (
        select(LooseObject.key, LooseObject.condemned)
        .where(LooseObject.deleted_at.is_(None), LooseObject.due_at <= func.now())
        .where(~exists().where(Job.lease == LooseObject.lease))
        .limit(_PAGE)
        .with_for_update(skip_locked=True)
    )
    found = session.execute(due).all()
    return [key for key, condemned in found if condemned], [key for key, condemned in found if not condemned]


def _empty(pack: str, discarded_members: int) -> bool:
    """Give each member that stays an object of its own, so that the pack can go. False if that has to wait."""
    if discarded_members == packs.member_count(pack):
        return True
    with transaction() as session:
        # Under the lock nobody deletes a member that is about to be copied, and no backup needs one that is not.
        if not _lock(session):
            return False
        try:
            members = packs.members(pack, objects.get(pack, 0, packs.INDEX_BYTES))
            loose = select(LooseObject.key).where(LooseObject.key.in_([member.key for member in members]))
            going = set(session.scalars(loose))
            staying = [member for member in members if member.key not in going]
            # Read after the records, which are kept for as long as the pack exists.
            content = objects.get(pack) if staying else b""
        except objects.MissingObject:  # It has been split before, or its members came from a backup.
            return True
        for some in pages(staying, _WRITERS):
            _copy_out(session, some, content)
    return True


def _copy_out(locked: Session, members: Sequence[packs.Member], content: bytes) -> None:
    keys = [member.key for member in members]
    try:
        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(objects.put, keys, [content[member.start : member.end] for member in members]))
    finally:
        _confirm_lock(locked, keys)


def _confirm_lock(locked: Session, written: Sequence[str]) -> None:
    """A collector that was frozen has lost its lock, and may have just brought back members that were deleted."""
    try:
        locked.execute(select(1))
    except DBAPIError:
        named = schema.named_keys().subquery()
        with transaction() as session:
            unnamed = set(written).difference(session.scalars(select(named.c.key).where(named.c.key.in_(written))))
            discard(session, unnamed)
            _update(session, list(unnamed), deleted_at=None)
        raise


def _update(session: Session, keys: list[str], **values: object) -> None:
    if keys:
        session.execute(update(LooseObject).where(LooseObject.key.in_(keys)).values(**values))


def _forget_purged(session: Session) -> None:
    """A deletion counts as done when its objects' rows are gone, so they stay while the store may hold the bytes."""
    purged = LooseObject.deleted_at <= func.now() - timedelta(seconds=settings().s3_purge_seconds)
    unlocked = select(LooseObject.key).where(purged).with_for_update(skip_locked=True)
    session.execute(delete(LooseObject).where(LooseObject.key.in_(unlocked)))

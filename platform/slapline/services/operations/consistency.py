"""Compares the database with the bucket, and with itself. It changes nothing, and may run beside live work."""

import csv
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    SQLColumnExpression,
    Text,
    case,
    cast,
    column,
    exists,
    func,
    or_,
    select,
    table,
    text,
    union_all,
)
from sqlalchemy.orm import Session

from slapline.results import Status
from slapline.store import keys, objects, packs, schema
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch, BatchState, File, Piece
from slapline.store.tables.jobs import UNFINISHED, Job, LooseObject
from slapline.store.tables.slaps import StoredSlap

_listed = table("listed", column("key", Text), column("size", BigInteger))


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    subject: str


def problems() -> Iterator[Problem]:
    with transaction(may_idle=True) as session:
        _load_listing(session)
        for find in (_missing, _orphans, _kept_versions, _wrong_sizes, _slaps_without_job, _wrong_totals):
            yield from find(session)


def _load_listing(session: Session) -> None:
    """Copy the bucket's listing into a temporary table, since millions of keys would fill this process's memory."""
    with tempfile.TemporaryFile("w+", newline="") as listing:
        csv.writer(listing).writerows((entry.key, entry.size) for entry in objects.listing(keys.ROOT))
        listing.seek(0)
        session.execute(text("CREATE TEMPORARY TABLE listed (key text PRIMARY KEY, size bigint) ON COMMIT DROP"))
        session.connection().connection.cursor().copy_expert("COPY listed FROM STDIN (FORMAT csv)", listing)
        session.execute(text("ANALYZE listed"))


def _in_bucket(key: str) -> bool:
    """Whether the bucket has an object of this key now."""
    return any(entry.key == key for entry in objects.listing(key))


def _pack_of(key: SQLColumnExpression[str | None]) -> ColumnElement[str]:
    """The key of a member's pack, or NULL for any other key."""
    return func.substring(key, packs.MEMBER_KEY)


def _is_stored(key: str) -> bool:
    """Whether the key's bytes are in the bucket now, in an object of their own or in a pack."""
    # A pack is asked for first, since its members get their own objects before it goes.
    member = packs.member_of(key)
    return (member is not None and _in_bucket(member.pack)) or _in_bucket(key)


def _missing(session: Session) -> Iterator[Problem]:
    """Objects that rows refer to and the bucket lacks. Work goes on meanwhile, so both are asked a second time."""
    named = schema.named_keys().subquery()
    is_listed = exists().where(_listed.c.key == named.c.key)
    is_packed = exists().where(_listed.c.key == _pack_of(named.c.key))
    absent = [key for key in session.scalars(select(named.c.key).where(~is_listed, ~is_packed)) if not _is_stored(key)]
    for key in session.scalars(select(named.c.key).where(named.c.key.in_(absent)).distinct()):
        yield Problem("missing object", key)


def _orphans(session: Session) -> Iterator[Problem]:
    """Objects that no row refers to and that are not about to be deleted, and packs with such a member."""
    known = union_all(select(schema.named_keys().subquery()), select(LooseObject.key)).subquery()
    pack = _pack_of(known.c.key).label("pack")
    counts = select(pack, func.count(known.c.key.distinct()).label("members")).group_by("pack").subquery()
    members = cast(func.substring(_listed.c.key, packs.PACK_KEY), BigInteger)
    unknown = (
        select(_listed.c.key, counts.c.members)
        .outerjoin(counts, counts.c.pack == _listed.c.key)
        .where(~exists().where(known.c.key == _listed.c.key))
        .where(counts.c.members.is_(None) | (counts.c.members < members))
    )
    for key, known_members in session.execute(unknown):
        if _in_bucket(key):
            # An operator may delete an orphan, but not a pack whose other members are in use.
            yield Problem("pack with an orphan member" if known_members else "orphan object", key)


def _kept_versions(_session: Session) -> Iterator[Problem]:
    for key in objects.hidden_by_versioning(keys.ROOT):
        yield Problem("deleted object that the bucket keeps", key)


def _wrong_sizes(session: Session) -> Iterator[Problem]:
    for key, size in ((File.key, File.size), (Piece.key, Piece.size), (StoredSlap.crops_key, StoredSlap.crops_size)):
        wrong = select(_listed.c.key).where(_listed.c.key == key, _listed.c.size != size)
        start = cast(func.split_part(key, "-", -2), BigInteger)
        end = case((_pack_of(key).is_not(None), start + size))
        too_short = select(_listed.c.key).where(_listed.c.key == _pack_of(key), _listed.c.size < end)
        yield from (Problem("object of the wrong size", found) for found in session.scalars(wrong.union(too_short)))


def _slaps_without_job(session: Session) -> Iterator[Problem]:
    without_job = (
        select(StoredSlap.id)
        .join(Batch, Batch.id == StoredSlap.batch_id)
        .where(
            or_(StoredSlap.status.is_(None), StoredSlap.job_id.is_not(None)),
            Batch.state != BatchState.CANCELLED,
            ~exists().where(Job.id == StoredSlap.job_id, Job.state.in_(UNFINISHED)),
        )
    )
    yield from (Problem("slap that no job will finish", f"slap {found}") for found in session.scalars(without_job))


def _wrong_totals(session: Session) -> Iterator[Problem]:
    counts = {"slaps": func.count(StoredSlap.id), "pending": func.count(StoredSlap.job_id)}
    counts |= {status.value: func.count(func.nullif(StoredSlap.status == status, False)) for status in Status}
    miscounted = (
        select(Batch.id)
        .outerjoin(StoredSlap, StoredSlap.batch_id == Batch.id)
        .group_by(Batch.id)
        .having(or_(*(getattr(Batch, name) != count for name, count in counts.items())))
    )
    yield from (Problem("wrong totals", f"batch {found}") for found in session.scalars(miscounted))

"""A batch's manifests, kept as rows: one may describe millions of files, which no process should hold for long."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from slapline.formats.manifest import Manifest, Row
from slapline.formats.reading import combine
from slapline.results import InputError, Reason
from slapline.slaps import Declaration
from slapline.store.tables.batches import Batch, File, ManifestRow, named

ANOTHERS = Row("")
"""For a file that a row would fit, if that did not name another of the batch's files."""


def store(session: Session, batch_id: int, rows: Sequence[Row]) -> None:
    """A row replaces what an earlier manifest said under the same name."""
    added = insert(ManifestRow)
    replaced = {
        name: added.excluded[name] for name in ("subject", "age_group", "capture", "hand", "absent", "claimed_by")
    }
    values = [
        {
            "batch_id": batch_id,
            "digest": _digest(row.file),
            "name": row.file,
            "marks": list(_marks(batch_id, row.file, whole="path", ends="end")),
            "subject": row.subject,
            "age_group": row.age_group,
            "capture": row.capture,
            "hand": row.declared.hand,
            "absent": sorted(row.declared.absent),
        }
        for row in rows
    ]
    session.execute(added.on_conflict_do_update(index_elements=["batch_id", "digest"], set_=replaced), values)


def match(session: Session, batch_id: int, sources: Sequence[str]) -> dict[str, Row | Reason | None]:
    """Each file's row, or the reason why it has none that is surely its own.

    Earlier files that hold one of these rows are answered for too.
    """
    stored = {row.name: row for row in _covering(session, batch_id, sources)}
    manifest = Manifest(
        Row(row.name, row.subject, row.age_group, row.capture, Declaration(row.hand, frozenset(row.absent)))
        for row in stored.values()
    )
    inputs = {*sources, *_files_named(session, batch_id, stored.keys() - sources)}
    found: dict[str, Row | Reason | None] = {}
    for source in [*(row.claimed_by for row in stored.values() if row.claimed_by), *sources]:
        try:
            line = found[source] = manifest.claim(source, inputs)
        except InputError as error:
            found[source] = error.reason
            continue
        if line:
            stored[line.file].claimed_by = stored[line.file].claimed_by or source
        elif lost := manifest.find(source):
            found[source] = ANOTHERS
            if stored[lost.file].claimed_by == source:
                stored[lost.file].claimed_by = None
    return found


def _files_named(session: Session, batch_id: int, names: Iterable[str]) -> Iterable[str]:
    """The batch's files that have one of these names, or are an archive on the way to one."""
    paths = {str(each) for path in map(PurePosixPath, names) for each in (path, *path.parents)}
    return session.scalars(select(File.name).where(named(batch_id, list(paths)))) if paths else ()


def _covering(session: Session, batch_id: int, sources: Iterable[str]) -> list[ManifestRow]:
    """The rows that could fit these files: those that name an end of a file's path, or end in the whole of it."""
    marks: set[int] = set()
    for source in sources:
        for name in (source, source.removesuffix(PurePosixPath(source).suffix)):
            marks.update(_marks(batch_id, name, whole="end", ends="path"), [_mark(batch_id, "path", name)])
    found = session.scalars(select(ManifestRow).where(ManifestRow.marks.overlap(list(marks))))
    return [row for row in found if row.batch_id == batch_id]


def describe(batch: Batch, row: Row | None, own: Declaration) -> dict[str, Any]:
    """A slap's columns, from what its `own` record, its manifest row and its batch declare."""
    row = row or Row("")
    declared = combine(own, combine(row.declared, Declaration(batch.hand, frozenset(batch.absent))))
    return {
        "subject": row.subject,
        "age_group": row.age_group,
        "capture": row.capture,
        "declared_hand": declared.hand,
        "absent": sorted(declared.absent),
    }


def forget(session: Session, batch_id: int, sources: Sequence[str]) -> None:
    """Delete the rows that described these files."""
    for row in _covering(session, batch_id, sources):
        if row.claimed_by in sources:
            session.delete(row)


def _marks(batch_id: int, path: str, *, whole: str, ends: str) -> Iterator[int]:
    yield _mark(batch_id, whole, path)
    while "/" in path:
        path = path.partition("/")[2]
        yield _mark(batch_id, ends, path)


def _mark(batch_id: int, role: str, path: str) -> int:
    return _digest(f"{batch_id} {role} {path.casefold()}").int >> 65


def _digest(text: str) -> UUID:
    return UUID(bytes=hashlib.blake2b(text.encode(), digest_size=16).digest())

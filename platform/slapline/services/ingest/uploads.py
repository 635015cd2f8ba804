"""Receiving files, whole or in pieces. Pieces go straight to the bucket, so any web server can take the next one.

These functions commit for themselves, and hold no transaction while they read from the client.
"""

import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, NamedTuple
from uuid import UUID

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import Session

from slapline.formats import limits
from slapline.formats.archives import HEAD_BYTES, InputFile, is_archive
from slapline.formats.names import clean_name
from slapline.results import InputError
from slapline.services.errors import ConflictError, NotFoundError, TooLargeError
from slapline.services.ingest import announcements, batches, buffers, files, intake, quota
from slapline.store import keys, objects
from slapline.store.database import transaction
from slapline.store.ranges import RangeReader
from slapline.store.staging import discard, staging
from slapline.store.tables.batches import Batch, File, FileOutcome, Piece, Upload, named

MAX_BYTES = 200 << 30
PIECE_BYTES = 8 << 20
"""The most that a request stores at once."""
KEPT = timedelta(days=7)
"""How long an interrupted upload can be resumed."""
_GROUP_FILES = 64
_GROUP_BYTES = 16 << 20
_READ_BYTES = 1 << 18
_READ_AHEAD_BYTES = 2 << 20


class _Sent(NamedTuple):
    name: str
    stream: IO[bytes]
    size: int


def receive(batch: Batch, streams: Iterable[tuple[str, IO[bytes]]]) -> list[File]:
    """Take whole files from seekable streams, in order, and close those. Small files share their transactions."""
    received: list[File] = []
    for group in _groups(_Sent(name, stream, stream.seek(0, io.SEEK_END)) for name, stream in streams):
        if group[0].size > PIECE_BYTES:
            received += _receive_large(batch, group[0])
        else:
            with buffers.storing(sum(sent.size for sent in group)):
                received += intake.admit(
                    batch, [InputFile(clean_name(sent.name), _drain(sent.stream)) for sent in group]
                )
    return received


def _groups(all_sent: Iterable[_Sent]) -> Iterator[list[_Sent]]:
    """Runs of files that are no larger than a piece together. A larger file is alone in its group."""
    group: list[_Sent] = []
    room = PIECE_BYTES
    for sent in all_sent:
        if group and (sent.size > room or len(group) == _GROUP_FILES):
            yield group
            group, room = [], PIECE_BYTES
        group.append(sent)
        room -= sent.size
    if group:
        yield group


def _drain(stream: IO[bytes]) -> bytes:
    """A stream's bytes. Closing it frees its own copy."""
    with stream:
        stream.seek(0)
        return stream.read()


def _receive_large(batch: Batch, sent: _Sent) -> list[File]:
    upload = create(batch, sent.name, sent.size)
    added = []
    with sent.stream:
        sent.stream.seek(0)
        for start in range(0, sent.size, PIECE_BYTES):
            with buffers.storing(PIECE_BYTES):
                added.append(_add_piece(upload, start, sent.stream.read(PIECE_BYTES)))
    return [file for file in added if file]


def is_full(group: list[InputFile]) -> bool:
    """Whether these members of an archive are as many as should be admitted at once."""
    return len(group) >= _GROUP_FILES or sum(len(file.data) for file in group) >= _GROUP_BYTES


def create(batch: Batch, name: str, size: int, tus_metadata: str | None = None) -> Upload:
    if not 0 <= size <= MAX_BYTES:
        raise TooLargeError("too_large", f"An upload can hold up to {MAX_BYTES >> 30} GiB. Split the archive.")
    upload = Upload(batch_id=batch.id, name=clean_name(name), size=size, received=0, tus_metadata=tus_metadata)
    with batches.locked(batch.id) as session:
        quota.require_room(session, batch.agency_id, size)
        session.add(upload)
    if size == 0:
        intake.admit(batch, [InputFile(upload.name)])
    return upload


def get(session: Session, agency_id: int, upload_id: UUID) -> Upload:
    found = select(Upload).join(Batch).where(Upload.id == upload_id, Batch.agency_id == agency_id)
    if upload := session.scalar(found):
        return upload
    raise NotFoundError("There is no such upload.")


def append(upload: Upload, offset: int, stream: IO[bytes]) -> int:
    """Add the stream's bytes at `offset`, and give the new offset. What came before a lost connection is kept."""
    if offset != upload.received:
        raise _wrong_offset()
    while True:
        # One byte too many shows that the client sends more than it declared.
        wanted = min(PIECE_BYTES, upload.size - offset + 1)
        with buffers.buffer(wanted) as piece:
            try:
                _copy(stream, piece, wanted)
            finally:
                end = _append_piece(upload, offset, piece)
        if end - offset != wanted:
            return end
        offset = end


def _copy(stream: IO[bytes], piece: IO[bytes], size: int) -> None:
    while piece.tell() < size and (data := stream.read(min(size - piece.tell(), _READ_BYTES))):
        piece.write(data)


def _append_piece(upload: Upload, offset: int, piece: IO[bytes]) -> int:
    """Store the bytes that have been written to `piece`, and give the new offset."""
    size = piece.tell()
    if not size:
        return offset
    if offset + size > upload.size:
        raise TooLargeError("too_long", f"The upload was declared as {upload.size:,} bytes, but more were sent.")
    with buffers.storing(size):
        data = _drain(piece)
        if not offset and _refuse_oversized(upload, data[:HEAD_BYTES]):
            return upload.size
        _add_piece(upload, offset, data)
    return offset + size


def _refuse_oversized(upload: Upload, head: bytes) -> bool:
    """Fail an upload that is too large for a file and is no archive. It then counts as wholly received."""
    try:
        if len(head) == HEAD_BYTES and not is_archive(head):
            limits.check_file_size(upload.size)
    except InputError as error:
        with _advancing(upload, 0, upload.size) as session:
            intake.fail(session, _add_file(session, session.get_one(Batch, upload.batch_id), upload), error.reason)
        return True
    return False


def _add_piece(upload: Upload, offset: int, data: bytes) -> File | None:
    """Store a piece. Gives the file, once this piece completes it."""
    end = offset + len(data)
    is_small_and_whole = end == upload.size <= PIECE_BYTES
    with transaction() as session:
        batch = session.get(Batch, upload.batch_id)
        if batch is None:
            raise NotFoundError("The upload's batch was deleted.")
        if not is_small_and_whole:
            quota.require_room(session, batch.agency_id, len(data))
    if is_small_and_whole:
        return _admit_small(batch, upload, offset, data)

    key = keys.piece(batch, upload.id)
    with staging() as staged:
        staged.put({key: data})
        with _advancing(upload, offset, end) as session:
            staged.keep(session)
            quota.require_room(session, batch.agency_id, len(data))
            session.add(Piece(upload_id=upload.id, start=offset, batch_id=batch.id, size=len(data), key=key))
            if end < upload.size:
                return None
            file = _add_file(session, batch, upload)
            files.queue_opening(session, file)
            return file


def _admit_small(batch: Batch, upload: Upload, offset: int, last_piece: bytes) -> File:
    """Take in a file that fits in a request's memory at once, without a worker."""
    earlier = open_pieces(upload.id).read(offset) if offset else b""
    with staging() as staged:
        delivery = intake.prepare(staged, batch, [InputFile(upload.name, earlier + last_piece)], freed_bytes=offset)
        with _advancing(upload, offset, upload.size) as session:
            drop_pieces(session, upload.id)
            return intake.record(session, delivery)[0]


@contextmanager
def _advancing(upload: Upload, offset: int, end: int) -> Iterator[Session]:
    """A transaction that moves the upload from `offset` to `end`, unless another request has moved it first."""
    with batches.locked(upload.batch_id) as session:
        advanced = update(Upload).where(Upload.id == upload.id, Upload.received == offset)
        if not session.scalar(advanced.values(received=end, touched_at=func.now()).returning(Upload.id)):
            raise _wrong_offset()
        yield session


def _wrong_offset() -> ConflictError:
    return ConflictError("wrong_offset", "The upload is at another offset. Ask for it, and go on from there.")


def _add_file(session: Session, batch: Batch, upload: Upload) -> File:
    announcements.note_arrival(session, batch.id, [upload.name])
    intake.replace_failures(session, batch.id, [upload.name])
    file = File(batch_id=batch.id, agency_id=batch.agency_id, name=upload.name, size=upload.size, upload_id=upload.id)
    file.outcome = FileOutcome.QUEUED
    session.add(file)
    session.flush()
    return file


def abort(upload: Upload) -> None:
    """Forget an upload. One that is complete already belongs to its batch, and stays."""
    with transaction() as session:
        batches.lock(session, upload.batch_id)
        if session.scalar(select(Upload.received < Upload.size).where(Upload.id == upload.id)):
            drop_pieces(session, upload.id)
            session.execute(delete(Upload).where(Upload.id == upload.id))


def drop_pieces(session: Session, upload_id: UUID | None) -> None:
    discard(session, session.scalars(delete(Piece).where(Piece.upload_id == upload_id).returning(Piece.key)).all())


def expire() -> None:
    """Forget old uploads. One that never arrived, then or later, is listed as a failed file."""
    old = Upload.touched_at < func.now() - KEPT
    with transaction() as session:
        session.execute(
            delete(Upload).where(old, ~exists().where(Piece.upload_id == Upload.id), Upload.received == Upload.size)
        )
        abandoned = session.scalars(select(Upload).where(old, Upload.received < Upload.size).limit(1000)).all()
    for upload in abandoned:
        with transaction() as session:
            batch = batches.lock(session, upload.batch_id)
            if not session.scalar(select(exists().where(Upload.id == upload.id, old))):
                continue
            drop_pieces(session, upload.id)
            if not session.scalar(select(exists().where(named(batch.id, [upload.name])))):
                intake.fail(session, _add_file(session, batch, upload), intake.ABANDONED)
            session.execute(delete(Upload).where(Upload.id == upload.id))


def open_pieces(upload_id: UUID) -> IO[bytes]:
    """The upload's bytes as a seekable file, read from the bucket as they are needed."""
    with transaction() as session:
        pieces = session.scalars(select(Piece).where(Piece.upload_id == upload_id).order_by(Piece.start)).all()

    def fetch(start: int, length: int) -> bytes:
        piece = pieces[bisect_right(pieces, start, key=lambda each: each.start) - 1]
        offset = start - piece.start
        return objects.get(piece.key, offset, min(length, piece.size - offset))

    return io.BufferedReader(RangeReader(sum(piece.size for piece in pieces), fetch), _READ_AHEAD_BYTES)

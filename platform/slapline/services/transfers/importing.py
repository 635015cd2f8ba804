"""A worker's turn at an import: it copies the next new files of a bucket or a folder into the batch.

A scan goes through the files in order and stores its place, so any worker can go on. Manifests are imported in a second
round, so that each is judged with all the files that it may describe.
"""

import io
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby, islice

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from slapline.formats.archives import InputFile
from slapline.formats.manifest import is_manifest
from slapline.formats.names import clean_name
from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.errors import TooLargeError
from slapline.services.ingest import intake, uploads
from slapline.services.transfers import sources
from slapline.services.transfers.places import Entry, EntryUnreadable, Place
from slapline.services.work.leases import Lease, Postponed
from slapline.store.database import transaction
from slapline.store.tables.batches import Upload
from slapline.store.tables.transfers import ImportedFile, Source

TURN_SECONDS = 2.0
SCAN_INTERVAL = timedelta(minutes=1)
SETTLING_TIME = timedelta(seconds=10)
"""A watched file is imported once it has not changed for this long, since it may still be being written."""
LONGEST_WAIT_SECONDS = 60
"""The wait for a source that cannot be used doubles with each try, up to this."""
_LISTED_AT_ONCE = 1000
_ACTOR = "import"


class _TurnOver(Exception):
    """The turn has ended before the scan."""


def take_turn(lease: Lease) -> None:
    """Work for a few seconds, and queue the next turn. A source that cannot be used is waited for."""
    with transaction() as session:
        source = sources.of_batch(session, lease.job.batch_id or 0)
    if source is None or source.ended_at or source.batch.closed_at:
        return
    try:
        with transaction() as session:
            place = sources.connect(session, source)
        _Turn(lease, source, place).scan()
    except _TurnOver:
        with lease.finish() as session:
            sources.queue_turn(session, source)
    except InputError as error:
        raise Postponed(str(error), min(2**lease.job.attempts, LONGEST_WAIT_SECONDS)) from error


class _Turn:
    """One job's share of a scan."""

    def __init__(self, lease: Lease, source: Source, place: Place) -> None:
        self._lease = lease
        self._source = source
        self._place = place
        self._ends = time.monotonic() + TURN_SECONDS

    def scan(self) -> None:
        """Go on to the end of the round, and finish the job. Raises `_TurnOver` if the time is up first."""
        entries = self._place.entries(self._source.done_until)
        while page := list(islice(entries, _LISTED_AT_ONCE)):
            self._copy(self._new_entries(page))
            with self._lease.transaction() as session:
                self._save_progress(session, done_until=page[-1].key)
            if len(page) == _LISTED_AT_ONCE:
                self._end_turn_if_due()
        with self._lease.finish() as session:
            _end_round(session, session.get_one(Source, self._source.id))

    def _end_turn_if_due(self) -> None:
        self._lease.check()
        if time.monotonic() > self._ends:
            raise _TurnOver

    def _save_progress(self, session: Session, **columns: object) -> None:
        """Update the source's row. A job that gets on is not stuck, so its earlier failures are forgotten."""
        session.execute(update(Source).where(Source.id == self._source.id).values(**columns))
        self._lease.reset_failures(session)

    def _new_entries(self, page: Sequence[Entry]) -> list[Entry]:
        """The entries that are new, and that belong to this round."""
        source = self._source
        known = select(ImportedFile.digest).where(ImportedFile.source_id == source.id)
        with self._lease.transaction() as session:
            imported = set(session.scalars(known.where(ImportedFile.digest.in_([entry.digest for entry in page]))))
            new = [entry for entry in page if entry.digest not in imported and self._is_settled(entry)]
            if any(is_manifest(entry.name) for entry in new):
                self._save_progress(session, has_new_manifests=True)
        return [entry for entry in new if is_manifest(entry.name) == source.in_manifest_round]

    def _is_settled(self, entry: Entry) -> bool:
        return not self._source.watched or entry.modified < datetime.now(UTC) - SETTLING_TIME

    def _copy(self, entries: Sequence[Entry]) -> None:
        """Copy the files in order: small ones in groups, and each large one by itself."""
        for are_large, run in groupby(entries, key=lambda entry: entry.size > uploads.PIECE_BYTES):
            if are_large:
                for entry in run:
                    self._copy_large(entry)
                    self._end_turn_if_due()
            else:
                self._copy_small(list(run))

    def _copy_small(self, entries: Sequence[Entry]) -> None:
        group: list[Entry] = []
        files: list[InputFile] = []
        for entry in entries:
            group.append(entry)
            files.append(self._read_small(entry))
            if entry is entries[-1] or uploads.is_full(files):
                self._admit(group, files)
                group, files = [], []
                self._end_turn_if_due()

    def _read_small(self, entry: Entry) -> InputFile:
        try:
            return InputFile(clean_name(entry.name), self._place.read(entry, 0, entry.size))
        except EntryUnreadable as error:
            return InputFile(clean_name(entry.name), error=error.reason)

    def _admit(self, entries: Sequence[Entry], files: Sequence[InputFile]) -> None:
        """Add the files to the batch, in the transaction that marks them as imported."""
        with self._lease.staging() as staged:
            delivery = intake.prepare(staged, self._source.batch, files)
            with self._lease.transaction() as session:
                intake.record(session, delivery)
                self._mark_imported(session, entries)

    def _mark_imported(self, session: Session, entries: Sequence[Entry]) -> None:
        source = self._source
        rows = [{"source_id": source.id, "digest": entry.digest} for entry in entries]
        session.execute(insert(ImportedFile).values(rows).on_conflict_do_nothing())
        self._save_progress(session, done_until=entries[-1].key)
        sent = {"files": len(entries), "bytes": sum(entry.size for entry in entries)}
        target = f"batch:{source.batch_id}"
        audit.record(session, audit.Action.UPLOAD, _ACTOR, agency_id=source.agency_id, target=target, **sent)

    def _copy_large(self, entry: Entry) -> None:
        """Copy a file as a resumable upload, so that a later turn can go on with it."""
        upload = None
        try:
            upload = self._upload_for(entry)
            while upload.received < upload.size:
                length = min(uploads.PIECE_BYTES, upload.size - upload.received)
                piece = self._place.read(entry, upload.received, length)
                upload.received = uploads.append(upload, upload.received, io.BytesIO(piece))
                if upload.received < upload.size:
                    self._end_turn_if_due()
        except (EntryUnreadable, TooLargeError) as error:
            if upload:
                uploads.abort(upload)
            self._admit([entry], [InputFile(clean_name(entry.name), error=error.reason)])
            return
        with self._lease.transaction() as session:
            self._mark_imported(session, [entry])

    def _upload_for(self, entry: Entry) -> Upload:
        """The upload that an earlier turn began for this version of the file, or a new one."""
        source = self._source
        with transaction() as session:
            earlier = session.get(Upload, source.upload_id) if source.upload_id else None
        if earlier and source.upload_version == entry.digest:
            return earlier
        if earlier:
            uploads.abort(earlier)
        upload = uploads.create(source.batch, entry.name, entry.size)
        with self._lease.transaction() as session:
            self._save_progress(session, upload_id=upload.id, upload_version=entry.digest)
        return upload


def _end_round(session: Session, source: Source) -> None:
    """Go on to the manifests, or end the scan."""
    source.done_until = ""
    if source.has_new_manifests and not source.in_manifest_round:
        source.in_manifest_round = True
        sources.queue_turn(session, source)
        return
    source.has_new_manifests = source.in_manifest_round = False
    if source.watched:
        source.scan_at = datetime.now(UTC) + SCAN_INTERVAL
    else:
        sources.end(session, source)

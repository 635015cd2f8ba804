"""Takes files into a batch: stores each, accounts for it, and queues its slaps.

Only headers are read here, so a request can do it. Archives, manifests and scans that may show cards are left to a
worker. The bytes are stored first, and the rows follow in the caller's transaction, which holds the batch's lock:

    with staging() as staged:
        delivery = intake.prepare(staged, batch, inputs)
        with batches.locked(batch.id) as session:
            intake.record(session, delivery)
"""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import delete, exists, func, insert, select, text
from sqlalchemy.orm import Session

from slapline.formats.archives import InputFile, is_archive
from slapline.formats.manifest import Row, is_manifest
from slapline.formats.names import GARBLED, is_garbled, is_system_file
from slapline.impressions import Impression, Tenprint
from slapline.readers.cards import UNKNOWN_FORM
from slapline.readers.table import may_hold_cards, read_tenprints
from slapline.results import InputError, Reason, Status
from slapline.services.ingest import announcements, backlog, batches, describing, manifests, quota
from slapline.services.ingest.files import queue_opening
from slapline.services.subjects import grouping
from slapline.services.work.leases import Lease
from slapline.slaps import Declaration
from slapline.store import keys
from slapline.store.database import transaction
from slapline.store.staging import Staging, discard, staging
from slapline.store.tables.accounts import Agency
from slapline.store.tables.batches import Batch, File, FileOutcome, named
from slapline.store.tables.manifests import StoredManifest
from slapline.store.tables.slaps import StoredSlap

CANCELLED = Reason("cancelled", "The batch was cancelled before this was done.")
ABANDONED = Reason("abandoned", "The upload was never finished.")
# A file that failed for one of these may fare better now, so sending it again is no repetition.
_UNREAD = File.key.is_(None) & func.coalesce(File.reason_code, "").in_(
    (CANCELLED.code, ABANDONED.code, quota.OVER_QUOTA, "set_aside", UNKNOWN_FORM.code)
)
# A file that failed and left no image to look at. The next file of its name takes its place.
_REPLACEABLE = (File.outcome == FileOutcome.FAILED) & (File.key.is_(None) | (File.reason_code == "damaged"))
# A connection keeps its plans for checking foreign keys until a table is next analysed. One that was made while the
# table was small would read all of it for each new row.
_THROUGH_INDEXES = text("SET LOCAL enable_seqscan = off")

Identity = tuple[str, str | None]
"""A file's name and hash."""


@dataclass(slots=True)
class _Arrival:
    """A file whose headers have been read, and whose row is not stored yet."""

    file: File
    failure: Reason | None
    tenprints: Sequence[Tenprint] = ()
    is_manifest: bool = False

    @property
    def slaps(self) -> list[Impression]:
        return [slap for tenprint in self.tenprints for slap in tenprint.slaps]


@dataclass(frozen=True, slots=True)
class Delivery:
    """Files that arrive together, with their bytes in the bucket."""

    staged: Staging
    batch: Batch
    identities: list[Identity]
    known: dict[Identity, File]
    """The files that the batch had already."""
    arrivals: dict[Identity, _Arrival]
    freed_bytes: int
    archive_id: int | None
    """The archive that held them, if any."""


def admit(batch: Batch, inputs: Sequence[InputFile]) -> list[File]:
    """Take in files that a client has sent, in a transaction of their own."""
    with staging() as staged:
        delivery = prepare(staged, batch, inputs)
        with batches.locked(batch.id) as session:
            return record(session, delivery)


def admit_in_job(lease: Lease, batch: Batch, inputs: Sequence[InputFile]) -> list[File]:
    """Take in files that a job has made, in a transaction that holds its lease."""
    with lease.staging() as staged:
        delivery = prepare(staged, batch, inputs)
        with lease.transaction() as session:
            return record(session, delivery)


def prepare(
    staged: Staging, batch: Batch, inputs: Sequence[InputFile], freed_bytes: int = 0, archive_id: int | None = None
) -> Delivery:
    """Read the headers of the files that the batch does not have yet, and store their bytes.

    `freed_bytes` of the agency's storage are about to be freed, as an archive's are once it is unpacked.
    """
    identities = [(each.name, None if each.error else hashlib.sha256(each.data).hexdigest()) for each in inputs]
    with transaction() as session:
        known = _known(session, batch, identities)
        fresh = {
            identity: source
            for identity, source in zip(identities, inputs, strict=True)
            if identity not in known or _is_worth_repeating(session, batch, known[identity], source, archive_id)
        }
        subject_field = session.scalar(select(Agency.subject_field).where(Agency.id == batch.agency_id))
        if fresh:
            quota.require_room(session, batch.agency_id, sum(len(each.data) for each in fresh.values()) - freed_bytes)
    arrivals = {identity: _examine(batch, source, identity[1], subject_field) for identity, source in fresh.items()}
    _store(staged, [(new.file, fresh[identity].data) for identity, new in arrivals.items()])
    return Delivery(staged, batch, identities, known, arrivals, freed_bytes, archive_id)


def _store(staged: Staging, contents: Sequence[tuple[File, bytes]]) -> None:
    """Write the files that are to be kept. Those that a worker may soon delete, such as archives, join no pack."""
    accepted = {file.key: data for file, data in contents if file.key and file.outcome == FileOutcome.ACCEPTED}
    staged.put({file.key: data for file, data in contents if file.key and file.key not in accepted})
    stored_as = staged.put_packed(accepted)
    for file, _ in contents:
        if file.key in stored_as:
            file.key = stored_as[file.key]


def record(session: Session, delivery: Delivery) -> list[File]:
    """Add a delivery to its batch, and give the row of each of its files."""
    batch, arrivals, archive_id = delivery.batch, delivery.arrivals, delivery.archive_id
    session.execute(_THROUGH_INDEXES)
    delivery.staged.keep(session)
    if archive_id is None:
        announcements.note_arrival(session, batch.id, [name for name, _ in delivery.identities])
    # The same request may have been sent twice at once.
    known = _known(session, batch, list(arrivals))
    added = [new for identity, new in arrivals.items() if identity not in known]
    if added:
        quota.require_room(session, batch.agency_id, sum(new.file.size for new in added) - delivery.freed_bytes)
        _add_files(session, [new.file for new in added])
        _add_slaps(session, batch, [new for new in added if new.tenprints or new.failure])
    for identity, new in arrivals.items():
        if identity not in known:
            _queue(session, new, new.file, archive_id)
        elif identity in delivery.known:
            _repeat(session, new, known[identity], archive_id)
        else:
            discard(session, [new.file.key])
    if any(new.is_manifest for new in arrivals.values()):
        manifests.queue_reading(session, batch.agency_id, batch.id)
    files = delivery.known | {identity: new.file for identity, new in arrivals.items()} | known
    return [files[identity] for identity in delivery.identities]


def _known(session: Session, batch: Batch, identities: Sequence[Identity]) -> dict[Identity, File]:
    same_bytes = File.sha256.in_([sha256 for _, sha256 in identities if sha256]) | File.sha256.is_(None)
    found = select(File).where(named(batch.id, [name for name, _ in identities]), same_bytes, ~_UNREAD)
    return {(file.name, file.sha256): file for file in session.scalars(found)}


def _is_worth_repeating(session: Session, batch: Batch, file: File, source: InputFile, archive_id: int | None) -> bool:
    """Whether a file that the batch has could now do more than it did.

    An archive can bring back slaps that were deleted. A manifest can overrule a later one, or describe later files.
    """
    if is_archive(source.data, source.name):
        return file.outcome == FileOutcome.ACCEPTED
    if not is_manifest(source.name) or batch.annotated or file.outcome == FileOutcome.FAILED:
        return False
    if archive_id:
        return file.outcome == FileOutcome.ACCEPTED
    newest = select(StoredManifest).where(StoredManifest.batch_id == batch.id).order_by(StoredManifest.id.desc())
    manifest = session.scalar(newest.limit(1))
    last_file = select(File.created_at).where(File.batch_id == batch.id).order_by(File.id.desc()).limit(1)
    return manifest is None or manifest.file_id != file.id or session.scalars(last_file).one() > manifest.created_at


def _examine(batch: Batch, source: InputFile, sha256: str | None, subject_field: str | None) -> _Arrival:
    file = File(batch_id=batch.id, agency_id=batch.agency_id, name=source.name, size=len(source.data), sha256=sha256)
    arrival = _Arrival(file, source.error)
    if is_system_file(source.name):
        file.outcome, file.reason_code, file.reason = FileOutcome.SKIPPED, "system_file", "An operating system left it."
        return arrival
    if is_archive(source.data, source.name):
        file.outcome = FileOutcome.QUEUED
    elif batch.annotated:
        file.outcome = FileOutcome.HELD
    elif is_manifest(source.name):
        file.outcome, arrival.is_manifest = FileOutcome.QUEUED, not source.error
    else:
        file.outcome = FileOutcome.ACCEPTED
        try:
            if may_hold_cards(source.data):
                file.outcome = FileOutcome.QUEUED
            else:
                arrival.tenprints = read_tenprints(source.data, subject_field=subject_field)
                file.transaction_number = arrival.tenprints[0].transaction
        except InputError as error:
            arrival.failure = arrival.failure or error.reason
    if is_garbled(source.name):
        file.reason_code, file.reason = "garbled_name", GARBLED
    if not arrival.failure:
        file.key = keys.original(batch)
    return arrival


def _queue(session: Session, new: _Arrival, file: File, archive_id: int | None) -> None:
    """Leave a manifest, an archive or a scan to a worker."""
    if new.is_manifest:
        manifests.register(session, file, archive_id)
    elif file.outcome == FileOutcome.QUEUED:
        queue_opening(session, file)


def _repeat(session: Session, new: _Arrival, file: File, archive_id: int | None) -> None:
    """Have an archive or a manifest that the batch has opened again, under the row that it has."""
    if file.outcome == FileOutcome.ACCEPTED:
        file.outcome, file.key, file.upload_id = FileOutcome.QUEUED, new.file.key, None
        _queue(session, new, file, archive_id)
        return
    discard(session, [new.file.key])
    if new.is_manifest and file.outcome == FileOutcome.QUEUED:
        manifests.register(session, file, archive_id)


def _add_files(session: Session, files: Sequence[File]) -> None:
    replace_failures(session, files[0].batch_id, [file.name for file in files])
    firsts = first_with(session, files[0].agency_id, [file.sha256 for file in files if file.sha256 and file.size])
    new_firsts: dict[str | None, File] = {}
    for file in files:
        file.duplicate_of_id = firsts.get(file.sha256)
        new_firsts.setdefault(file.sha256, file)
    session.add_all(files)
    session.flush()
    for file in files:
        if file.size and file.sha256 not in firsts and new_firsts[file.sha256] is not file:
            file.duplicate_of_id = new_firsts[file.sha256].id


def replace_failures(session: Session, batch_id: int, names: Sequence[str]) -> None:
    """Drop the failed files that new ones of these names are about to put right."""
    in_use = exists().where(StoredSlap.file_id == File.id, StoredSlap.job_id.is_not(None) | (StoredSlap.crops_size > 0))
    failed = session.scalars(select(File).where(named(batch_id, names), _REPLACEABLE, ~in_use)).all()
    if failed:
        describing.free_rows(session, failed)
        discard(session, [file.key for file in failed])
        session.execute(delete(File).where(File.id.in_([file.id for file in failed])))


def first_with(session: Session, agency_id: int, hashes: Sequence[str]) -> dict[str | None, int]:
    """The id of the agency's first file with each of these hashes."""
    wanted = func.unnest(list(hashes)).table_valued("sha256").render_derived()
    same = select(File.id).where(File.sha256 == wanted.c.sha256, File.agency_id == agency_id).order_by(File.id)
    # The lock keeps it from being deleted before a row refers to it.
    first = same.limit(1).with_for_update(read=True, key_share=True, skip_locked=True)
    found = session.execute(select(wanted.c.sha256, first.scalar_subquery())) if hashes else ()
    return {sha256: file_id for sha256, file_id in found if file_id}


def record_scan(
    session: Session, batch: Batch, file: File, tenprints: Sequence[Tenprint], failure: Reason | None = None
) -> None:
    """Give a file that waited for a worker the slaps that the worker found in it, or its failure."""
    file.outcome = FileOutcome.ACCEPTED
    _add_slaps(session, batch, [_Arrival(file, failure, tenprints)])


def _add_slaps(session: Session, batch: Batch, arrivals: Sequence[_Arrival]) -> None:
    """Give each file its slaps, as its manifest row describes them, or its failure."""
    verdicts = describing.describe_newcomers(session, batch.id, [new.file for new in arrivals])
    described: list[tuple[_Arrival, Row | None]] = []
    for new in arrivals:
        verdict = verdicts.get(new.file)
        row = verdict if isinstance(verdict, Row) else None
        if new.failure:
            fail(session, new.file, new.failure, row)
        elif isinstance(verdict, Reason):
            _hold_back(session, batch, new, verdict)
        else:
            described.append((new, row))
    if not described:
        return
    slaps = [slap for new, row in described for slap in _slap_columns(batch, new, row)]
    for slap, job_id in zip(slaps, backlog.assign_jobs(session, batch, len(slaps)), strict=True):
        slap["job_id"] = job_id
    adding = insert(StoredSlap).returning(StoredSlap.id, sort_by_parameter_order=True)
    ids = iter(session.scalars(adding.execution_options(render_nulls=True), slaps).all())
    new_files = [
        grouping.NewFile(new.file, new.tenprints, [next(ids) for _ in new.slaps], row.subject if row else None)
        for new, row in described
    ]
    grouping.add(session, batch, new_files)


def _hold_back(session: Session, batch: Batch, new: _Arrival, doubt: Reason) -> None:
    """Fail a file whose manifest row is in doubt. Its bytes stay, since a later manifest may settle that."""
    if new.slaps[0].part is None:
        _mark_failed(new.file, doubt)
    ids = [_add_failed_slap(session, slap, doubt) for slap in _slap_columns(batch, new, None)]
    grouping.add(session, batch, [grouping.NewFile(new.file, new.tenprints, ids)])


def fail(session: Session, file: File, reason: Reason, row: Row | None = None) -> None:
    """Give a file that has no slaps its one failed result, and let go of its bytes."""
    discard(session, [file.key])
    file.key = None
    _mark_failed(file, reason)
    batch = session.get_one(Batch, file.batch_id)
    slap_id = _add_failed_slap(
        session, _file_columns(file) | describing.slap_columns(batch, row, Declaration()), reason
    )
    grouping.add(session, batch, [grouping.NewFile(file, grouping.ONE_IMAGE, [slap_id], row.subject if row else None)])


def _slap_columns(batch: Batch, new: _Arrival, row: Row | None) -> list[dict[str, Any]]:
    return [_file_columns(new.file) | describing.slap_columns(batch, row, slap.declared) for slap in new.slaps]


def _file_columns(file: File) -> dict[str, Any]:
    return {"agency_id": file.agency_id, "batch_id": file.batch_id, "file_id": file.id, "source": file.name}


def _add_failed_slap(session: Session, columns: dict[str, Any], reason: Reason) -> int:
    return session.scalars(insert(StoredSlap).values(columns | failed_columns(reason)).returning(StoredSlap.id)).one()


def _mark_failed(file: File, reason: Reason) -> None:
    file.outcome, file.reason_code, file.reason = FileOutcome.FAILED, reason.code, reason.message


def failed_columns(reason: Reason) -> dict[str, Any]:
    """The columns of a slap whose first result is a failure."""
    return {"status": Status.FAILED, "reasons": [asdict(reason)], "revision": 1, "finished_at": func.now()}

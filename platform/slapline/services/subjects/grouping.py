"""Puts stored impressions into tenprints, by the rule of `impressions.join_loose`. Callers hold the batch's lock.

A transaction or a card is one tenprint. The loose images that a batch has of one subject are another.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import BigInteger, case, cast, func, select, update
from sqlalchemy.orm import Session

from slapline.formats import limits
from slapline.impressions import Impression, Tenprint
from slapline.services.subjects import due_checks, subjects
from slapline.store import bulk
from slapline.store.tables.batches import Batch, File
from slapline.store.tables.tenprints import StoredImpression, StoredTenprint

ONE_IMAGE = (Tenprint((Impression(None),), loose=True),)
"""The content of a file with one slap that no reader has listed: an imported image, or an unreadable file."""


@dataclass(frozen=True, slots=True)
class NewFile:
    file: File
    tenprints: Sequence[Tenprint]
    """As they were read, each with the subject that its own record names."""
    slap_ids: Sequence[int]
    """The row of each of their slaps, in the same order."""
    subject: str | None = None
    """The one that a manifest gives the file, which outranks the record's."""
    image_key: str | None = None
    """A PNG that stands in for a file of one image which the readers cannot open."""


class _LooseTenprints:
    """Finds the tenprint that a batch's next loose image of a subject joins, or makes one."""

    def __init__(self, session: Session, batch: Batch, subject_ids: Collection[int | None]) -> None:
        self._session = session
        self._batch = batch
        sizes = select(func.count()).where(StoredImpression.tenprint_id == StoredTenprint.id).scalar_subquery()
        found = select(StoredTenprint, sizes).where(
            StoredTenprint.subject_id.in_([each for each in subject_ids if each]),
            StoredTenprint.batch_id == batch.id,
            StoredTenprint.loose,
        )
        rows = session.execute(found.order_by(StoredTenprint.id)) if any(subject_ids) else ()
        self._latest = {tenprint.subject_id: (tenprint, size) for tenprint, size in rows}

    def join(self, subject_id: int | None) -> StoredTenprint:
        """The tenprint, which has its id once the session is flushed."""
        tenprint, size = self._latest.get(subject_id, (None, 0))
        if tenprint is None or subject_id is None or size >= limits.LOOSE_IMAGES:
            tenprint, size = _new_tenprint(self._session, self._batch, subject_id, loose=True), 0
        self._latest[subject_id] = (tenprint, size + 1)
        return tenprint


def add(session: Session, batch: Batch, new_files: Sequence[NewFile]) -> None:
    """Store the tenprints and impressions of files whose own rows and slaps have just been added."""
    names = [new.subject or tenprint.subject for new in new_files for tenprint in new.tenprints]
    subject_ids = subjects.resolve(session, batch.agency_id, names)
    loose = _LooseTenprints(session, batch, subject_ids.values())
    placed: list[tuple[StoredTenprint, dict[str, Any]]] = []
    for new in new_files:
        slap_ids = iter(new.slap_ids)
        for tenprint in new.tenprints:
            subject_id = subject_ids[new.subject or tenprint.subject]
            if tenprint.loose:
                row = loose.join(subject_id)
            else:
                row = _new_tenprint(session, batch, subject_id, loose=False)
                row.subject_from_record = bool(tenprint.subject) and not new.subject
            for impression in tenprint.impressions:
                slap_id = next(slap_ids) if impression.is_slap else None
                placed.append((row, _columns(impression, new.file.id, slap_id) | {"image_key": new.image_key}))
    session.flush()
    bulk.insert(session, StoredImpression, [columns | {"tenprint_id": row.id} for row, columns in placed])


def set_subjects(session: Session, batch: Batch, names: Mapping[int, str | None]) -> None:
    """Give files, by id, the subjects that manifests now name. None leaves a subject that a record itself names."""
    found = select(StoredImpression.id, StoredImpression.file_id, StoredTenprint).join(StoredTenprint)
    found = found.where(StoredImpression.file_id.in_(names)).order_by(StoredImpression.id)
    changes = []
    for impression_id, file_id, tenprint in session.execute(found.execution_options(populate_existing=True)):
        current = tenprint.subject.name if tenprint.subject else None
        keeps_own = names[file_id] is None and tenprint.subject_from_record
        if names[file_id] != current and not keeps_own:
            changes.append((impression_id, tenprint, names[file_id]))
    if not changes:
        return

    subject_ids = subjects.resolve(session, batch.agency_id, [name for _, _, name in changes])
    loose = _LooseTenprints(session, batch, subject_ids.values())
    moved = {image_id: loose.join(subject_ids[name]) for image_id, tenprint, name in changes if tenprint.loose}
    session.flush()
    # One statement for each table, since a trigger would drop what the next row is about to need.
    renamed = {tenprint.id: subject_ids[name] for _, tenprint, name in changes if not tenprint.loose}
    if renamed:
        whole = update(StoredTenprint).where(StoredTenprint.id.in_(renamed))
        new_subject = cast(case(renamed, value=StoredTenprint.id), BigInteger)
        session.execute(whole.values(subject_id=new_subject, subject_from_record=False))
    if moved:
        new_tenprint = case({image_id: row.id for image_id, row in moved.items()}, value=StoredImpression.id)
        session.execute(update(StoredImpression).where(StoredImpression.id.in_(moved)).values(tenprint_id=new_tenprint))
        left = {tenprint.id for _, tenprint, _ in changes if tenprint.loose}
        due_checks.request(session, batch, left | {row.id for row in moved.values()})


def complete(session: Session, row: StoredTenprint, file_id: int, tenprint: Tenprint) -> None:
    """Add what a new reading of a stored transaction shows: its rolled prints, and a subject if it had none."""
    known = set(session.scalars(select(StoredImpression.stored_part).where(StoredImpression.file_id == file_id)))
    missing = [each for each in tenprint.impressions if not each.is_slap and each.part not in known]
    bulk.insert(
        session, StoredImpression, [_columns(each, file_id, None) | {"tenprint_id": row.id} for each in missing]
    )
    if tenprint.subject and row.subject_id is None:
        row.subject_id = subjects.resolve(session, row.agency_id, [tenprint.subject])[tenprint.subject]
        row.subject_from_record = True


def _new_tenprint(session: Session, batch: Batch, subject_id: int | None, *, loose: bool) -> StoredTenprint:
    row = StoredTenprint(
        agency_id=batch.agency_id, batch_id=batch.id, subject_id=subject_id, subject_from_record=False, loose=loose
    )
    session.add(row)
    return row


def _columns(impression: Impression, file_id: int, slap_id: int | None) -> dict[str, Any]:
    region = impression.region and {name: float(value) for name, value in asdict(impression.region).items()}
    return {
        "file_id": file_id,
        "slap_id": slap_id,
        "part": impression.part,
        "stored_part": impression.part,
        "code": impression.code,
        "impression_type": impression.impression_type,
        "page": impression.page,
        "region": region,
    }

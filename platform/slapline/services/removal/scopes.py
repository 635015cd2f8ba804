"""What a deletion of a slap, a tenprint or a subject takes, and the preview of any deletion."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session, aliased

from slapline.services.learning import datasets
from slapline.services.removal import manifest_traces
from slapline.store.tables.batches import Batch, File
from slapline.store.tables.deletions import Deletion, Scope
from slapline.store.tables.exports import Export
from slapline.store.tables.slaps import StoredSlap
from slapline.store.tables.tenprints import StoredImpression, StoredTenprint, Subject

TRACED = 5000
"""The size of the largest batch whose images a page traces to their copies, which takes seconds for a larger one."""
LISTED = 100


@dataclass(frozen=True, slots=True)
class Preview:
    slaps: int
    exports: int
    models: list[str]
    traced: bool = True
    """Whether `models` has those that learned only from a copy in another batch."""
    other_impressions: int | None = None
    """Rolled prints and the like. They are not counted for a batch."""
    tenprints: Sequence[int] = ()
    """The ids of the first tenprints that go whole. They are not listed for a batch."""
    copies: Sequence[int] = ()
    """The ids of slaps that have the same images as a slap or a tenprint, and that stay."""
    doubtful_files: Sequence[File] = ()
    """Files that a manifest's row of the subject might mean, but that have no subject, and that stay."""


def named(deletion: Deletion) -> ColumnElement[bool]:
    """The condition on the impressions that a deletion names."""
    if deletion.scope is Scope.SLAP:
        return StoredImpression.slap_id == deletion.slap_id
    if deletion.scope is Scope.TENPRINT:
        return StoredImpression.tenprint_id == deletion.tenprint_id
    of_subject = select(StoredTenprint.id).where(StoredTenprint.subject_id == deletion.subject_id)
    return StoredImpression.tenprint_id.in_(of_subject.correlate(None))


def conditions(deletion: Deletion) -> list[ColumnElement[bool]]:
    """The conditions on all the impressions that go, in the order in which they have to go.

    A subject takes along the copies of its images that have no subject. They go first, being found through its own.
    """
    if deletion.scope is not Scope.SUBJECT:
        return [named(deletion)]
    copies = _copies(deletion).subquery()
    owner = aliased(StoredTenprint)
    # A subquery and no join, which Postgres might start by reading every tenprint.
    its_subject = select(owner.subject_id).where(owner.id == copies.c.tenprint_id).correlate(copies).scalar_subquery()
    unclaimed = select(copies.c.tenprint_id).where(its_subject.is_(None))
    return [StoredImpression.tenprint_id.in_(unclaimed), named(deletion)]


def _copies(deletion: Deletion) -> Select[int, int | None]:
    """The tenprint and the slap of each of the agency's other impressions that come from the same bytes."""
    copy, its_file = aliased(StoredImpression), aliased(File)
    return (
        select(copy.tenprint_id, copy.slap_id)
        .select_from(StoredImpression)
        .join(File, File.id == StoredImpression.file_id)
        .join(its_file, (its_file.sha256 == File.sha256) & (its_file.agency_id == File.agency_id))
        .join(copy, (copy.file_id == its_file.id) & copy.part.is_not_distinct_from(StoredImpression.part))
        .where(named(deletion), its_file.id != File.id, File.size > 0)
        .correlate(None)
    )


def preview(session: Session, deletion: Deletion, *, quick: bool = False) -> Preview:
    """What a deletion would remove. A `quick` one does not trace a large batch's images to their copies."""
    if deletion.scope is Scope.BATCH:
        return _preview_batch(session, session.get_one(Batch, deletion.batch_id), quick=quick)
    found = select(StoredImpression.slap_id, StoredImpression.file_id, StoredTenprint.id, StoredTenprint.batch_id)
    found = found.join(StoredTenprint)
    rows = [row for condition in conditions(deletion) for row in session.execute(found.where(condition))]
    slap_ids = [row.slap_id for row in rows if row.slap_id]
    doomed_files = {row.file_id for row in rows}
    tenprint_ids = [] if deletion.scope is Scope.SLAP else sorted({row.id for row in rows})
    copies = [] if deletion.scope is Scope.SUBJECT else session.execute(_copies(deletion).limit(LISTED)).all()
    return Preview(
        slaps=len(slap_ids),
        exports=_count_exports(session, {row.batch_id for row in rows}),
        models=datasets.models_trained_on(session, slap_ids),
        other_impressions=len(rows) - len(slap_ids),
        tenprints=tenprint_ids[:LISTED],
        copies=[slap_id for _, slap_id in copies if slap_id and slap_id not in slap_ids],
        doubtful_files=[file for file in doubtful_files(session, deletion) if file.id not in doomed_files],
    )


def doubtful_files(session: Session, deletion: Deletion) -> list[File]:
    subject = session.get(Subject, deletion.subject_id) if deletion.subject_id else None
    return manifest_traces.files_that_might_be(session, subject.agency_id, subject.name) if subject else []


def _preview_batch(session: Session, batch: Batch, *, quick: bool) -> Preview:
    traced = not quick or batch.slaps <= TRACED
    if traced:
        its_slaps = select(StoredSlap.id).where(StoredSlap.batch_id == batch.id).correlate(None)
        models = datasets.models_trained_on(session, its_slaps)
    else:
        models = datasets.models_trained_on_batch(session, batch.id)
    return Preview(batch.slaps, _count_exports(session, {batch.id}), models, traced)


def _count_exports(session: Session, batch_ids: set[int]) -> int:
    return session.scalar(select(func.count()).where(Export.batch_id.in_(batch_ids))) or 0

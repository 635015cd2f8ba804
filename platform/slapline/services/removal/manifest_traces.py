"""What a deletion has to do about manifest rows, which name files and subjects."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, exists, select
from sqlalchemy.orm import Session

from slapline.formats import paths
from slapline.services.ingest import manifest_rows
from slapline.store.tables.batches import Batch, File, below, named
from slapline.store.tables.manifests import ManifestRow, StoredManifest
from slapline.store.tables.slaps import StoredSlap


def forget_files(session: Session, batch_id: int, names: Sequence[str]) -> None:
    """Leave no trace of deleted files in the manifests: delete their rows, unless another file needs them."""
    gone = set(names) - set(session.scalars(select(File.name).where(named(batch_id, names))))
    rows = {row for found in manifest_rows.fitting(session, batch_id, names).values() for row, _ in found}
    held = select(File.row_id, File.name).where(File.row_id.in_([row.id for row in rows]))
    holders = dict(session.execute(held).all())
    unwanted = []
    for row in rows:
        claims = row.claims
        if claims.rival in gone:
            claims.rival = None
        if row.id in holders:
            claims.owner = holders[row.id]
        elif row.used and claims.owner in names:
            unwanted.append(row.id)
        elif claims.owner in gone and claims.rival:
            claims.owner, claims.rival = claims.rival, None
        elif claims.owner in gone:
            unwanted.append(row.id)
    manifest_rows.save_claims(session, rows)
    session.execute(delete(ManifestRow).where(ManifestRow.id.in_(unwanted)))


def _rows_of_subject(agency_id: int, subject: str) -> ColumnElement[bool]:
    own = select(Batch.id).where(Batch.agency_id == agency_id)
    return ManifestRow.batch_id.in_(own) & (ManifestRow.subject == subject)


def forget_subject(session: Session, agency_id: int, subject: str) -> None:
    """Delete every row of the agency that names this subject."""
    session.execute(delete(ManifestRow).where(_rows_of_subject(agency_id, subject)))


def files_that_might_be(session: Session, agency_id: int, subject: str) -> list[File]:
    """The files that a row of this subject fits, but that no row gives to anyone. A deletion leaves and names them."""
    rows = select(ManifestRow, StoredManifest.name).join(StoredManifest).where(_rows_of_subject(agency_id, subject))
    has_subject = exists().where(ManifestRow.id == File.row_id, ManifestRow.subject.is_not(None))
    files = {}
    for row, manifest_name in session.execute(rows).all():
        folder = paths.folder_of(manifest_name)
        slaps = select(StoredSlap.file_id).where(StoredSlap.batch_id == row.batch_id)
        last_part = row.path.rpartition("/")[2]
        # Postgres and Python agree on the case of ASCII letters only.
        if last_part.isascii():
            slaps = slaps.where(StoredSlap.source.icontains(last_part, autoescape=True))
        candidates = select(File).where(File.id.in_(slaps), below(row.batch_id, folder), ~has_subject)
        for file in session.scalars(candidates.execution_options(yield_per=1000)):
            if paths.fit(row.path, folder, file.name):
                files[file.id] = file
    return [files[file_id] for file_id in sorted(files)]

"""What a batch's manifests left undone or changed, for those who sent them."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Select, func, select, true
from sqlalchemy.orm import Session, aliased

from slapline.formats.row_choice import EXAMPLES, ManifestReport
from slapline.services.ingest import manifest_rows
from slapline.services.ingest.files import WITHOUT_ROW
from slapline.store.paging import newest_first, rows_after
from slapline.store.tables.batches import File
from slapline.store.tables.manifests import ManifestRow, ManifestStep, StoredManifest

MOST_COUNTED = 10_000


@dataclass(slots=True)
class Report(ManifestReport):
    """What became of a manifest on the platform. Until it is `applied`, its counts are not final."""

    id: int = 0
    applied: bool = False


def page(session: Session, batch_id: int, after: int | None = None, limit: int = 50) -> list[Report]:
    """What became of the batch's manifests, newest first. Of one name, only the latest is listed."""
    latest = select(StoredManifest).where(StoredManifest.batch_id == batch_id, ~StoredManifest.replaced)
    manifests = newest_first(session, latest, after, limit)
    is_unmatched = (ManifestRow.manifest_id == StoredManifest.id) & ~ManifestRow.used
    chosen = StoredManifest.id.in_([manifest.id for manifest in manifests if manifest.step == ManifestStep.DONE])
    counted = select(StoredManifest.id, select(func.count()).where(is_unmatched).scalar_subquery()).where(chosen)
    counts = dict(session.execute(counted).all())
    earliest = select(ManifestRow).where(is_unmatched).order_by(ManifestRow.line).limit(EXAMPLES)
    first = aliased(ManifestRow, earliest.lateral())
    examples = defaultdict(list)
    for row in session.scalars(select(first).select_from(StoredManifest).join(first, true()).where(chosen)):
        examples[row.manifest_id].append(manifest_rows.as_row(row))
    return [
        Report(
            manifest.name,
            manifest.rows,
            counts.get(manifest.id, 0),
            examples[manifest.id],
            manifest.unused_columns,
            manifest.code_page,
            manifest.changed_subjects,
            manifest.id,
            applied=manifest.step == ManifestStep.DONE,
        )
        for manifest in manifests
    ]


@dataclass(frozen=True, slots=True)
class Summary:
    """Of all of a batch's manifests."""

    manifests: int
    unmatched_rows: int
    unused_columns: int
    code_pages: int
    """The number of manifests that are not Unicode."""
    changed_subjects: int
    files_without_row: int
    files_in_doubt: int
    """These two stop at `MOST_COUNTED`."""


def summary(session: Session, batch_id: int) -> Summary | None:
    """None for a batch without a manifest."""
    latest = (StoredManifest.batch_id == batch_id, ~StoredManifest.replaced, StoredManifest.step == ManifestStep.DONE)
    unmatched = select(func.count()).where(ManifestRow.manifest_id == StoredManifest.id, ~ManifestRow.used)
    totals = select(
        func.count(),
        func.sum(unmatched.scalar_subquery()),
        func.sum(func.jsonb_array_length(StoredManifest.unused_columns)),
        func.count(StoredManifest.code_page),
        func.sum(StoredManifest.changed_subjects),
    )
    sums = session.execute(totals.select_from(StoredManifest).where(*latest)).one()
    if not sums[0]:
        return None
    files = select(File.id).where(rows_after(session, File, batch_id, None)).order_by(File.id)
    without_row = _count(session, files.where(WITHOUT_ROW))
    in_doubt = _count(session, files.where(File.row_doubt.is_not(None)))
    return Summary(*map(int, (*sums, without_row, in_doubt)))


def _count(session: Session, files: Select[int]) -> int:
    return session.scalars(select(func.count()).select_from(files.limit(MOST_COUNTED).subquery())).one()

"""Write the next part of an export."""

import hashlib
from io import BufferedRandom
from tempfile import TemporaryFile

from sqlalchemy.orm import Session

from slapline.results import Reason, Status
from slapline.services.results import export_zips, exports
from slapline.services.results.export_zips import Written
from slapline.services.transfers import export_buckets
from slapline.services.work.leases import Lease
from slapline.store import keys
from slapline.store.tables.exports import Export, ExportPart
from slapline.store.tables.jobs import Job


def run(lease: Lease) -> None:
    with lease.transaction() as session:
        export = session.get(Export, lease.job.payload["export"])
        if export is None:
            return
        if not export.parts:
            exports.begin(session, export)
        export_zips.share_out(session, export)
    # The file has no name, so a worker that is killed leaves no fingerprint on its disk.
    with TemporaryFile() as file, lease.staging() as staged:
        written = export_zips.write(export, file, lease.check)
        part = _describe(export, file, written)
        file.seek(0)
        staged.put({part.key: file})
        if export.to_bucket:
            file.seek(0)
            export_buckets.write_part(export, part, file, lease.job.attempts)
        with lease.finish() as session:
            # A deletion may have taken the export, and then what is staged must go too.
            if exports.add_part(session, part, written.resume_after):
                staged.keep(session)


def give_up(session: Session, job: Job, reason: Reason) -> None:
    exports.fail(session, job.payload["export"], reason)


def _describe(export: Export, file: BufferedRandom, written: Written) -> ExportPart:
    """The row for the zip that has just been written to `file`."""
    size = file.tell()
    file.seek(0)
    return ExportPart(
        export_id=export.id,
        number=len(export.parts) + 1,
        key=keys.export_part(export),
        size=size,
        sha256=hashlib.file_digest(file, "sha256").hexdigest(),
        ok=written.counts[Status.OK],
        review=written.counts[Status.REVIEW],
        failed=written.counts[Status.FAILED],
    )

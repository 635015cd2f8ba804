"""The bucket to which an agency's exports can be written."""

import io
from typing import IO

from sqlalchemy import delete
from sqlalchemy.orm import Session

from slapline.results import InputError
from slapline.services.accounts import audit
from slapline.services.accounts.callers import Caller
from slapline.services.transfers import buckets
from slapline.services.transfers.buckets import Bucket
from slapline.services.transfers.places import PlaceDown
from slapline.services.work.leases import Postponed
from slapline.store.database import transaction
from slapline.store.tables.exports import Export, ExportPart
from slapline.store.tables.transfers import ExportBucket

TEST_OBJECT = "slapline-test"
_LONGEST_WAIT_SECONDS = 600
"""The wait for a bucket that is down doubles with the job's attempts, up to this. Each one writes the zip anew."""


def address(session: Session, agency_id: int) -> str | None:
    """The address of the agency's bucket, if it has named one."""
    row = session.get(ExportBucket, agency_id)
    return Bucket(**row.bucket).address if row else None


def save(session: Session, caller: Caller, bucket: Bucket) -> Bucket:
    """Set the agency's bucket. An empty object is written first, so that wrong keys are refused at once."""
    buckets.connect(session, bucket).write(TEST_OBJECT, io.BytesIO(), 0)
    session.merge(ExportBucket(agency_id=caller.agency_id, bucket=buckets.to_stored(bucket)))
    audit.record_account(session, caller, caller.agency_id, "export bucket", "set", address=bucket.address)
    return bucket


def remove(session: Session, caller: Caller) -> None:
    own = delete(ExportBucket).where(ExportBucket.agency_id == caller.agency_id)
    if session.scalar(own.returning(ExportBucket.agency_id)):
        audit.record_account(session, caller, caller.agency_id, "export bucket", "remove")


def write_part(export: Export, part: ExportPart, file: IO[bytes], attempts: int) -> None:
    """Write one of an export's zips. Raises `InputError` if the bucket refuses it, and `Postponed` if it is down."""
    with transaction() as session:
        saved = session.get(ExportBucket, export.agency_id)
        if saved is None:
            raise InputError("no_bucket", "The agency's bucket for exports was removed.")
        bucket = buckets.connect(session, buckets.from_stored(saved.bucket))
        target = f"export:{export.id}"
        audit.record(
            session,
            audit.Action.DOWNLOAD,
            export.requested_by,
            agency_id=export.agency_id,
            target=target,
            part=part.number,
            to_bucket=True,
        )
    try:
        bucket.write(f"batch-{export.batch_id}/export-{export.id}-part-{part.number}.zip", file, part.size)
    except PlaceDown as error:
        raise Postponed(str(error), min(2**attempts, _LONGEST_WAIT_SECONDS)) from error

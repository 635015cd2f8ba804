"""Shares the encoding of an export's crops among the segment workers.

The job that writes a zip first divides its slaps into chunks, and queues an `encode` job for each. It then goes through
the slaps in order. It takes a chunk's crops if they are there, and encodes them itself if no worker has begun. So the
zip is the same with any number of segment workers, also with none.
"""

import io
import json
import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from slapline.output.options import CropFormat, OutputOptions
from slapline.output.writer import EncodedCrop, Writer
from slapline.quality import nfiq2_available
from slapline.services.results import slaps
from slapline.services.work import jobs
from slapline.slaps import STANDARD_PPI
from slapline.store import objects
from slapline.store.database import transaction
from slapline.store.paging import pages
from slapline.store.staging import discard
from slapline.store.tables.exports import Export, ExportChunk
from slapline.store.tables.jobs import Job, JobState
from slapline.store.tables.slaps import StoredSlap

CHUNK_SLAPS = {CropFormat.WSQ: 64, CropFormat.JP2: 32, CropFormat.ISO: 4}
"""About a second's work. An ISO record takes long for its NFIQ 2 score."""
_LONGEST_WAIT_SECONDS = 30
_POLL_SECONDS = 0.1
_ADDED_FIELDS = "added.json"


def is_worth_sharing(crops: CropFormat) -> bool:
    return nfiq2_available() if crops is CropFormat.ISO else crops in CHUNK_SLAPS


def share_out(session: Session, export: Export, slap_ids: Sequence[int]) -> None:
    """Queue the chunks of the next zip, unless an earlier attempt has. The first stays with the zip's own job."""
    if session.scalar(select(ExportChunk.id).where(ExportChunk.export_id == export.id).limit(1)):
        return
    crops = CropFormat(export.crops)
    chunks = list(pages(slap_ids, CHUNK_SLAPS[crops]))[1:]
    needs = ["nbis"] if crops is CropFormat.ISO else []
    sizes = [len(chunk) for chunk in chunks]
    job_ids = jobs.enqueue_many(session, "encode", sizes, agency_id=export.agency_id, needs=needs)
    for chunk, job_id in zip(chunks, job_ids, strict=True):
        session.add(ExportChunk(export_id=export.id, job_id=job_id, slap_ids=chunk))


def drop(session: Session, export_ids: Sequence[int]) -> None:
    """Delete the chunks of these exports, with their jobs and their crops. The caller has locked the exports."""
    theirs = ExportChunk.export_id.in_(export_ids)
    jobs.cancel_all(session, Job.id.in_(select(ExportChunk.job_id).where(theirs)))
    discard(session, session.scalars(delete(ExportChunk).where(theirs).returning(ExportChunk.key)).all())


def encode(rows: Sequence[StoredSlap], options: OutputOptions, check: Callable[[], None]) -> bytes:
    """A chunk's object: a zip of its encoded crops, and of the fields that encoding added to each finger."""
    content, added = io.BytesIO(), {}
    pngs = slaps.crops_of(rows)
    with zipfile.ZipFile(content, "w") as archive:
        writer = Writer(archive.writestr, options)
        for row in rows:
            check()
            record = slaps.record_of(row)
            for finger in record["fingers"]:
                name, known = _name(row, finger["position"]), set(finger)
                crop = pngs[row.id][finger["position"]]
                archive.writestr(name, writer.encode(crop, record["ppi"] or STANDARD_PPI, finger))
                added[name] = {field: finger[field] for field in finger.keys() - known}
        archive.writestr(_ADDED_FIELDS, json.dumps(added))
    return content.getvalue()


def _name(row: StoredSlap, position: int) -> str:
    """With the revision, so that a slap that has changed since finds no crop."""
    return f"{row.id}/{row.revision}/{position}"


class SharedCrops:
    """The crops that other workers encode for an export's next zip. Ask for its slaps in the order of their ids."""

    def __init__(self, export: Export, check: Callable[[], None]) -> None:
        with transaction() as session:
            chunks = session.scalars(select(ExportChunk).where(ExportChunk.export_id == export.id)).all()
        self._chunk_of = {slap_id: chunk for chunk in chunks for slap_id in chunk.slap_ids}
        self._check = check
        self._current: ExportChunk | None = None
        self._crops: dict[str, EncodedCrop] = {}

    def get(self, row: StoredSlap) -> dict[int, EncodedCrop] | None:
        """A slap's crops by position, or None if the caller has to encode them."""
        chunk = self._chunk_of.get(row.id)
        if chunk is None:
            return None
        if chunk is not self._current:
            self._current, self._crops = chunk, _read(self._settle(chunk))
        try:
            return {finger.position: self._crops[_name(row, finger.position)] for finger in row.fingers}
        except KeyError:
            return None

    def _settle(self, chunk: ExportChunk) -> str | None:
        """Wait for a worker that is on the chunk, and give its object's key. A job that still waits is cancelled."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        its_job = Job.id == chunk.job_id
        while True:
            self._check()
            with transaction() as session:
                jobs.cancel_all(session, its_job, Job.state == JobState.QUEUED)
                is_running = session.scalar(select(Job.state).where(its_job)) == JobState.RUNNING
                if not is_running or time.monotonic() > deadline:
                    return session.scalar(select(ExportChunk.key).where(ExportChunk.id == chunk.id))
            time.sleep(_POLL_SECONDS)


def _read(key: str | None) -> dict[str, EncodedCrop]:
    if key is not None:
        with suppress(objects.MissingObject), zipfile.ZipFile(io.BytesIO(objects.get(key))) as archive:
            added = json.loads(archive.read(_ADDED_FIELDS))
            return {name: EncodedCrop(archive.read(name), fields) for name, fields in added.items()}
    return {}

"""Encode the crops of one chunk of an export. If this fails, the job that writes the zip encodes them itself."""

from sqlalchemy import select, update

from slapline.services.results import export_chunks, export_zips
from slapline.services.work.leases import Lease
from slapline.store import keys, objects
from slapline.store.database import transaction
from slapline.store.tables.exports import Export, ExportChunk
from slapline.store.tables.slaps import StoredSlap


def run(lease: Lease) -> None:
    its_chunk = ExportChunk.job_id == lease.job.id
    with transaction() as session:
        found = session.execute(select(ExportChunk.slap_ids, Export).join(Export).where(its_chunk)).first()
        if found is None:
            return
        slap_ids, export = found
        rows = session.scalars(select(StoredSlap).where(StoredSlap.id.in_(slap_ids))).all()
        options = export_zips.options_of(session, export)
    try:
        content = export_chunks.encode(rows, options, lease.check)
    except objects.MissingObject:  # One of the slaps has just been corrected or deleted.
        return
    key = keys.export_part(export)
    with lease.staging() as staged:
        staged.put({key: content})
        with lease.finish() as session:
            if session.scalar(update(ExportChunk).where(its_chunk).values(key=key).returning(ExportChunk.id)):
                staged.keep(session)

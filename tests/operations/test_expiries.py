"""What is kept for seven days, as the scheduler's own periodic tasks see to it."""

import io
from datetime import timedelta

from sqlalchemy import func, update

from slapline.services.ingest import uploads
from slapline.services.results import export_zips
from slapline.store import collection, objects
from slapline.store.database import transaction
from slapline.store.tables.batches import Upload
from slapline.store.tables.exports import Export
from slapline_web.app import create_app
from slapline_workers.periodic import cleanup, retention
from tests.batches.filling import assert_tidy, files_of
from tests.results.planting import exported, records_in
from tests.web import site


def after(age):
    """The kinds of object that are left once the uploads and exports are this old."""
    with transaction() as session:
        session.execute(update(Upload).values(touched_at=func.now() - age))
        session.execute(update(Export).values(finished_at=func.now() - age))
    cleanup.run()
    retention.run()
    collection.collect()
    return {entry.key.split("/")[5] for entry in objects.listing()}


def test_an_export_in_parts_and_half_an_upload_are_kept_for_seven_days(batch, monkeypatch):
    api = site.bearer(create_app(), site.new_token(batch.agency_id))
    monkeypatch.setattr(export_zips, "PART_BYTES", 1)
    parts = exported(api, batch)
    assert len(parts) >= 3 and sum(len(records_in(part)) for part in parts) == 4
    for part in parts:
        crops = {finger["crop"] for record in records_in(part) for finger in record["fingers"]}
        assert crops <= set(part.namelist())
    upload = uploads.create(batch, "half.png", 10)
    uploads.append(upload, 0, io.BytesIO(b"1234"))

    assert after(timedelta(days=7, minutes=-1)) == {"originals", "crops", "uploads", "exports"}
    assert api.head(f"/api/v1/uploads/{upload.id}").headers["Upload-Offset"] == "4"
    assert after(timedelta(days=7, minutes=1)) == {"originals", "crops"}
    assert api.head(f"/api/v1/uploads/{upload.id}").status_code == 404
    assert api.get("/api/v1/exports").json["items"] == []
    assert files_of(batch)[-1].reason_code == "abandoned"
    assert_tidy()

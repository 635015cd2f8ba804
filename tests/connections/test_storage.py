import io
import os
import secrets
import zipfile
from dataclasses import replace
from datetime import timedelta
from urllib.parse import unquote, urlsplit

import pytest
import urllib3
from sqlalchemy import func, select, update

from slapline.results import InputError
from slapline.services.ingest import batches, uploads
from slapline.services.results import exports, slaps
from slapline.services.transfers import buckets, export_buckets, importing, sources
from slapline.services.webhooks import hosts
from slapline.store.database import transaction
from slapline.store.tables.jobs import Job
from slapline.store.tables.transfers import Source
from tests.batches.filling import (
    assert_tidy,
    blank_png,
    blanks,
    control,
    current,
    files_of,
    slaps_of,
    work,
    zipped,
)
from tests.instances import configured
from tests.proxies import s3_error, serving
from tests.results.planting import SURE, plant


@pytest.fixture
def own(settings, admin):
    """A bucket of the agency's, on the tests' own store."""
    url = urlsplit(settings.s3_url.get_secret_value())
    address = f"http://127.0.0.1:{url.port}/agency-{secrets.token_hex(4)}/in/"
    bucket = buckets.parse(address, unquote(url.username), unquote(url.password))
    with transaction() as session:
        hosts.allow(session, admin, address)
        opened = buckets.connect(session, bucket)
    opened.client.make_bucket(bucket.name)
    return opened


@pytest.fixture
def folder(settings, admin, tmp_path):
    (tmp_path / "scans").mkdir()
    with configured(import_folders=f"{admin.agency_id}={tmp_path}/scans"):
        yield tmp_path / "scans"


def put(own, files):
    for name, data in files.items():
        own.write(name, io.BytesIO(data), len(data))


def why_postponed():
    with transaction() as session:
        return session.scalars(select(Job.error).where(Job.kind == sources.TASK, Job.state == "queued")).one()


def scan_now():
    with transaction() as session:
        session.execute(update(Source).values(scan_at=func.now()))
        session.execute(update(Job).values(due_at=func.now()))
    sources.start_due()
    work("ingest")


def test_a_bucket_is_imported_in_turns_and_its_batch_closed(admin, own, monkeypatch):
    monkeypatch.setattr(uploads, "PIECE_BYTES", 400)
    monkeypatch.setattr(importing, "TURN_SECONDS", 0)
    monkeypatch.setattr(importing, "_LISTED_AT_ONCE", 2)
    manifest = b"file,subject\nz.png,S1\n7.png,S7"
    put(own, {"A.csv": manifest, "big.zip": zipped(blanks(3, 7)), "day é/z.png": blank_png(), "z.png": blank_png(1)})
    put(own, {"empty.png": b""})
    with transaction() as session:
        source = sources.add_bucket(session, admin, own.bucket, "", watched=False)
    work("ingest")
    assert {row.source: row.subject for row in slaps_of(source.batch)} == {
        "big.zip/7.png": "S7",
        "big.zip/8.png": None,
        "big.zip/9.png": None,
        "day é/z.png": None,
        "empty.png": None,
        "z.png": "S1",
    }
    assert current(source.batch).closed_at and current(source.batch).files == 8
    with transaction() as session:
        assert session.scalar(select(Source.bucket)) is None
    assert_tidy()


def test_a_bucket_is_refused_with_wrong_keys_on_another_host_or_behind_a_redirect(admin, own, receiver):
    receiver.answer = lambda request: (307, [("Location", f"{receiver.url}/elsewhere")], b"")
    moved = replace(own.bucket, endpoint=receiver.url)
    with transaction() as session:
        with pytest.raises(InputError, match="SignatureDoesNotMatch"):
            sources.add_bucket(session, admin, replace(own.bucket, secret_key="wrong"), "", watched=False)
        with pytest.raises(InputError, match="not an allowed host"):
            export_buckets.save(session, admin, moved)
        assert receiver.requests == []
        hosts.allow(session, admin, receiver.url)
        with pytest.raises(InputError, match="The bucket"):
            sources.add_bucket(session, admin, moved, "", watched=False)
    assert [request.path.partition("?")[0] for request in receiver.requests] == [f"/{own.bucket.name}"]


def test_a_watched_folder_gives_each_new_file_once_and_waits_while_it_is_away(admin, folder, monkeypatch):
    (folder / "a").mkdir()
    (folder / "a/1.png").write_bytes(blank_png())
    (folder.parent / "other agency.png").write_bytes(blank_png(9))
    (folder / "link.png").symlink_to(folder.parent / "other agency.png")
    with transaction() as session:
        source = sources.add_folder(session, admin, f"{folder}/", "Scans", watched=True)
    work("ingest")
    assert files_of(source.batch) == []
    monkeypatch.setattr(importing, "SETTLING_TIME", timedelta(seconds=-5))
    scan_now()
    (folder / os.fsdecode(b"a\xe8.png")).write_bytes(blank_png(1))
    control(batches.cancel, source.batch)
    scan_now()
    control(batches.retry, source.batch)
    scan_now()
    assert [(file.name, file.reason_code) for file in files_of(source.batch)] == [
        ("a/1.png", None),
        ("link.png", "unreadable"),
        ("a\ufffdE8.png", "garbled_name"),
    ]

    folder.rename(folder.with_name("away"))
    scan_now()
    assert "cannot be listed" in why_postponed()
    with transaction() as session:
        sources.stop(session, admin, source.id)
    assert current(source.batch).closed_at
    assert_tidy()


def test_a_folder_must_be_allowed_for_that_agency(admin, folder):
    (folder / "out").symlink_to(folder.parent)
    with transaction() as session:
        for caller, path in ((admin, f"{folder}/.."), (admin, f"{folder}2"), (replace(admin, agency_id=99), folder)):
            with pytest.raises(InputError, match="not allowed"):
                sources.add_folder(session, caller, str(path), "", watched=False)
        sources.add_folder(session, admin, str(folder / "out"), "", watched=False)
    work("ingest")
    assert "leads out" in why_postponed()


def test_an_export_is_written_to_the_agencys_bucket_or_fails_with_the_cause(batch, admin, own):
    plant(batch, {"a.png": SURE})

    def exported():
        with transaction() as session:
            export = exports.create(session, admin, batch.id, slaps.Filter(), to_bucket=True)
        work("chores")
        with transaction() as session:
            return exports.get(session, admin.agency_id, export.id)

    with pytest.raises(InputError, match="no bucket"):
        exported()
    with transaction() as session:
        export_buckets.save(session, admin, own.bucket)
    export = exported()
    written, _ = own.entries()
    assert written.name == f"batch-{batch.id}/export-{export.id}-part-1.zip"
    assert "results.jsonl" in zipfile.ZipFile(io.BytesIO(own.read(written, 0, written.size))).namelist()
    with transaction() as session:
        hosts.remove(session, admin, hosts.allowed(session)[0].id)
    assert "not an allowed host" in exported().error
    assert_tidy()


def test_an_export_waits_for_a_bucket_that_is_down(batch, admin, own, monkeypatch):
    monkeypatch.setattr(urllib3.Retry, "sleep", lambda *_: None)
    plant(batch, {"a.png": SURE})
    errors = []

    def answer(request):
        return errors[0] if errors else request.pass_to(urlsplit(own.bucket.endpoint).port)

    def export_after_a_try():
        with transaction() as session:
            session.execute(update(Job).values(due_at=func.now()))
        work("chores")
        with transaction() as session:
            return exports.get(session, admin.agency_id, export.id)

    with serving(answer) as port:
        with transaction() as session:
            endpoint = hosts.allow(session, admin, f"http://127.0.0.1:{port}").origin
            export_buckets.save(session, admin, replace(own.bucket, endpoint=endpoint))
            export = exports.create(session, admin, batch.id, slaps.Filter(), to_bucket=True)
        errors.append(s3_error(503, "SlowDown"))
        waiting = export_after_a_try()
        assert (waiting.error, waiting.job.error) == (None, "The bucket answered SlowDown.")
        errors.clear()
        assert exports.state(export_after_a_try()) == "ready"
    assert len(list(own.entries())) == 2
    assert_tidy()

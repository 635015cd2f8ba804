"""The limits that only the platform has. `python -m tests.operations.limits` tries them through real servers."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from slapline.results import InputError
from slapline.services.ingest import quota, uploads
from slapline.store import objects
from slapline.store.database import transaction
from tests.batches.filling import assert_tidy, blank_png, current, files_of, new_batch, progress_of, send
from tests.instances import configured


def whole(batch, number):
    send(batch, {"a.png": blank_png(number).ljust(1000, b"\0")})


def in_pieces(batch, number):
    uploads.append(uploads.create(batch, "a.zip", 2000), 0, io.BytesIO(bytes(1000)))


@pytest.mark.parametrize("upload", [whole, in_pieces])
def test_uploads_at_once_share_the_room_that_is_left(settings, monkeypatch, upload):
    batches, all_checked, put = [new_batch() for _ in range(4)], threading.Barrier(4), objects.put

    def put_together(*arguments):
        all_checked.wait(60)
        put(*arguments)

    monkeypatch.setattr(objects, "put", put_together)
    with configured(quota_bytes=2500), ThreadPoolExecutor(4) as pool:
        errors = [each.exception() for each in [pool.submit(upload, b, n) for n, b in enumerate(batches)]]
    assert [error.reason.code for error in errors if error] == ["over_quota"] * 2
    with transaction() as session:
        assert quota.used_bytes(session, batches[0].agency_id) == 2000
    assert_tidy()


def test_an_upload_that_is_too_large_for_an_image_fails_at_its_first_piece(settings):
    batch = new_batch()
    upload = uploads.create(batch, "huge.png", 50 << 30)
    assert uploads.append(upload, 0, io.BytesIO(blank_png().ljust(512, b"\0"))) == upload.size
    assert [(file.outcome, file.reason_code) for file in files_of(batch)] == [("failed", "too_large")]
    assert (current(batch).failed, current(batch).upload_bytes, progress_of(batch).finished) == (1, 0, True)


def test_an_upload_can_be_declared_up_to_its_limit(settings):
    batch = new_batch()
    assert uploads.append(uploads.create(batch, "a.zip", 200 << 30), 0, io.BytesIO(b"PK\3\4" * 200)) == 800
    with pytest.raises(InputError, match="200 GiB"):
        uploads.create(batch, "b.zip", (200 << 30) + 1)

import csv
import hashlib
import io
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import datetime
from unittest.mock import Mock

import nistitl
import numpy as np
import pytest
import wsq  # noqa: F401
from PIL import Image
from sqlalchemy import func, update

from slapline.fingers import Finger, Hand
from slapline.geometry import Box
from slapline.output.writer import EncodedCrop, Writer
from slapline.services.accounts import agencies
from slapline.services.results import corrections, export_chunks, export_zips, exports, slaps
from slapline.services.work import leases
from slapline.store import collection
from slapline.store.database import transaction
from slapline.store.tables.accounts import Agency
from slapline.store.tables.exports import Export
from slapline.store.tables.jobs import Job, Queue, Worker
from slapline_workers.attempt import attempt
from tests.batches.filling import assert_tidy, lose, send, slaps_of, stored_keys, work
from tests.formats.samples import fields_of, iso_2011, items, type_4, type_14
from tests.formats.samples import transaction as an2
from tests.results.planting import (
    FINGERS,
    SURE,
    answer,
    doubtful,
    exported,
    give,
    pixels,
    plant,
    png,
    records_in,
    zips_of,
)


def ask(client, batch, **options):
    return client.post(f"/api/v1/batches/{batch.id}/exports", json=options).json["id"]


def make_due():
    with transaction() as session:
        session.execute(update(Job).values(due_at=func.now(), lease_until=func.now()))
    leases.sweep()


def test_export_holds_corrections_and_keeps_doubts_apart(batch, examiner):
    fixed, *_ = plant(batch, {"fixed.png": doubtful(), "doubt.png": doubtful(), "=1+1.png": SURE, "FIXED.jpg": SURE})
    send(batch, {"empty.wsq": b""})
    examiner.post(f"/api/v1/slaps/{fixed}/corrections", json=answer(fingers=[Finger(3, Box(100, 100, 40, 60, 0))]))

    [archive] = exported(examiner, batch)
    records = records_in(archive)
    assert [each["status"] for each in records] == ["ok", "review", "ok", "ok", "failed"]
    assert [(each["position"], each["cx"], each["crop"]) for each in records[0]["fingers"]] == [
        (3, 100, "crops/fixed_03.png")
    ]
    assert np.array_equal(Image.open(archive.open("crops/fixed_03.png")), pixels("fixed.png")[70:130, 80:120])
    assert all(each["crop"].startswith("unreviewed/") for each in records[1]["fingers"])
    crops = [finger["crop"] for record in records for finger in record["fingers"]]
    assert sorted(archive.namelist()) == sorted([*crops, "results.csv", "results.jsonl", "tenprints.jsonl"])
    assert len({name.casefold() for name in crops}) == 13
    rows = list(csv.DictReader(io.TextIOWrapper(archive.open("results.csv"), "utf-8-sig")))
    assert [row["source"] for row in rows[4:6]] == ["doubt.png", "'=1+1.png"]

    [archive] = exported(examiner, batch, filter={"status": "review"}, crops="none")
    assert [each["source"] for each in records_in(archive)] == ["doubt.png"]
    assert len(archive.namelist()) == 3
    [archive] = exported(examiner, batch, filter={"subject": "nobody"})
    assert records_in(archive) == []
    assert_tidy()


@pytest.mark.parametrize(("crops", "kind", "loss"), [("wsq", "WSQ", 12), ("jp2", "JPEG2000", 0)])
def test_crops_in_other_formats(batch, examiner, crops, kind, loss):
    tiny = Finger(3, Box(300, 100, 8, 8, 0))
    plant(batch, {"a.png": replace(SURE, fingers=(Finger(2, Box(120, 150, 200, 260, 0)), tiny))})
    [archive] = exported(examiner, batch, crops=crops)
    image = Image.open(io.BytesIO(archive.read(f"crops/a_02.{crops}")))
    assert image.format == kind
    assert np.abs(np.asarray(image, int) - pixels("a.png")[20:280, 20:220]).mean() <= loss


def test_transactions_get_only_the_boxes_that_are_not_in_doubt(batch, examiner):
    blank = np.full_like(pixels("a"), 255)  # Other ridges at the same positions would fail the sequence check.
    sent = an2(type_14(13, pixels("a")), type_14(14, blank), type_4(13, blank))
    send(batch, {"card.eft": sent})
    rows = slaps_of(batch)
    give(rows, [doubtful(), doubtful(), SURE])
    corrections.correct(examiner.caller, rows[0].id, 1, Hand.RIGHT, [Finger(4, Box(100, 100, 40, 60, 0))])

    [archive] = exported(examiner, batch, transactions=True)
    assert {each["transaction_file"] for each in records_in(archive)} == {"transactions/card.eft"}
    message = nistitl.Message()
    message.parse(archive.read("transactions/card.eft"))
    corrected, in_doubt = (record for record in message if record.type == 14)
    assert [[int(item) for item in box] for box in corrected[21]] == [[4, 80, 120, 70, 130]]
    assert pixels("a").tobytes() == corrected.DATA
    assert in_doubt[21] is None


def test_a_second_right_hand_is_a_doubt_and_swapped_hands_are_exported_with_their_true_codes(batch, examiner):
    send(batch, {"card.eft": an2(type_14(13, pixels("a")), type_14(14, pixels("b")))})
    first, second = rows = slaps_of(batch)
    give(rows, [SURE, doubtful(0.5, "hand_mismatch")])
    corrections.correct(examiner.caller, second.id, 1, Hand.RIGHT, SURE.fingers)
    [archive] = exported(examiner, batch)
    assert [each["status"] for each in records_in(archive)] == ["ok", "review"]
    assert [row.status for row in slaps_of(batch)] == ["ok", "review"]
    assert [each["reasons"] for each in records_in(archive)] == [row.reasons for row in slaps_of(batch)]
    assert records_in(archive)[1]["fingers"][0]["crop"].startswith("unreviewed/")

    corrections.correct(examiner.caller, first.id, 1, Hand.LEFT, [Finger(7, Box(100, 100, 40, 60, 0))])
    [archive] = exported(examiner, batch, transactions=True)
    assert [each["status"] for each in records_in(archive)] == [row.status for row in slaps_of(batch)] == ["ok", "ok"]
    _, *written = fields_of(archive.read("transactions/card.eft"))
    assert [(items(each, 13), items(each, 21)[0]) for each in written] == [("14", "7"), ("13", "2")]
    assert items(written[0], 18) == "8 UP|9 UP|10 UP"


def test_every_tenprint_is_exported_as_type_14_with_the_agencys_settings(batch, examiner):
    with transaction() as session:
        agencies.change(session, None, session.get(Agency, batch.agency_id), origin="WV01", vendor="00AB")
    send(batch, {"m.csv": b"file,subject\na.png,S\nb.png,S\n"})
    work("ingest")
    send(batch, {"a.png": png("a"), "old.eft": an2(type_4(2, pixels("r")), type_4(13, pixels("c"))), "b.png": png("b")})
    send(batch, {"i.fir": iso_2011(pixels("i"), 13)})
    send(batch, {"junk.txt": b"junk"})
    give(slaps_of(batch, status="pending"), [SURE] * 4)

    [archive] = exported(examiner, batch, type_14=True, crops="iso")
    paths = [each["transaction_file"] for each in records_in(archive)]
    assert paths == [*(f"transactions/{name}" for name in ("a.an2", "old.eft", "a.an2", "i.an2")), None]
    header, description, *loose = fields_of(archive.read(paths[0]))
    assert (items(header, 8), items(description, 9)) == ("WV01", "S")
    assert [(items(each, 11), "00AB" in items(each, 23)) for each in loose] == [("WSQ20", True)] * 2
    assert [items(each, 13) for each in fields_of(archive.read(paths[1]))[1:]] == ["2", "13"]
    assert archive.read(records_in(archive)[0]["fingers"][0]["crop"]).startswith(b"FIR")
    lines = [json.loads(line) for line in archive.read("tenprints.jsonl").splitlines()]
    assert sorted(line["sources"] for line in lines) == [["a.png", "b.png"], ["i.fir"], ["old.eft"]]


def test_export_waits_for_its_batch_unless_told_not_to(batch, examiner):
    plant(batch, {"a": SURE})
    send(batch, {"b": png("b")})
    patient = ask(examiner, batch)
    [archive] = exported(examiner, batch, at_once=True)
    assert len(records_in(archive)) == 1
    assert examiner.get(f"/api/v1/exports/{patient}").json["state"] == "waiting"

    give(slaps_of(batch, status="pending"), [SURE])
    make_due()
    work("chores")
    assert len(records_in(zips_of(examiner, patient)[0])) == 2
    assert [each["outdated"] for each in examiner.get("/api/v1/exports").json["items"]] == [True, False]


# Kills its own process once the second part is in the bucket, but before a row names it.
DYING_WORKER = """
import os, signal
from slapline.services.results import export_zips
from slapline.store import objects
from slapline_workers.worker import WorkLoop
export_zips.PART_SLAPS, put, keys = 2, objects.put, []
objects.put = lambda key, content: [put(key, content), keys.append(key), keys[1:] and os.kill(os.getpid(), 9)]
WorkLoop(["chores"]).work()
"""


def test_export_in_parts_survives_a_killed_worker(batch, examiner, monkeypatch, tmp_path):
    plant(batch, {f"{number}.png": SURE for number in range(3)})
    send(batch, {"card.an2": an2(type_14(13, pixels("a")), type_14(14, pixels("b"))), "last.png": png("last")})
    give(slaps_of(batch, status="pending"), [SURE] * 3)
    work("segment")
    export_id = ask(examiner, batch)
    killed = subprocess.run([sys.executable, "-c", DYING_WORKER], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == []

    monkeypatch.setattr(export_zips, "PART_SLAPS", 2)
    make_due()
    work("chores")
    parts = [[each["source"] for each in records_in(archive)] for archive in zips_of(examiner, export_id)]
    assert parts == [["0.png", "1.png"], ["2.png", "card.an2", "card.an2"], ["last.png"]]


@pytest.mark.parametrize("crops", ["wsq", "jp2", "iso"])
def test_segment_workers_encode_the_crops_and_the_zip_is_the_same(batch, examiner, monkeypatch, crops):
    pytest.importorskip("nbis")
    *_, corrected, _ = plant(batch, {f"{number}.png": SURE for number in range(4)})
    monkeypatch.setitem(export_chunks.CHUNK_SLAPS, crops, 1)
    monkeypatch.setattr("slapline.output.writer.nfiq2", lambda crop, ppi: int(crop.mean()) % 100)
    monkeypatch.setattr("slapline.output.writer.datetime", Mock(now=lambda zone: datetime(2026, 1, 1, tzinfo=zone)))
    write, encode, own_work = export_zips.write, Writer.encode, []

    def write_with_help(*arguments):
        for _ in range(2):  # No worker comes to the last chunk.
            worker = Worker(name="any", abilities=["nbis"])
            attempt(leases.Lease(leases.claim(Queue.SEGMENT, worker), worker))
        corrections.correct(examiner.caller, corrected, 1, Hand.RIGHT, FINGERS[:1])
        monkeypatch.setattr(Writer, "encode", counting)
        return write(*arguments)

    def counting(writer, crop, *arguments):
        own_work.append(not isinstance(crop, EncodedCrop))
        return encode(writer, crop, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(export_zips, "write", write_with_help)
        [shared] = exported(examiner, batch, crops=crops)
    each = len(FINGERS)
    assert own_work == [True] * each + [False] * each + [True] * (1 + each)
    [alone] = exported(examiner, batch, crops=crops)
    assert {name: shared.read(name) for name in shared.namelist()} == {
        name: alone.read(name) for name in alone.namelist()
    }
    assert work("segment") == 0
    assert_tidy()


def test_removing_an_export_removes_the_crops_that_were_encoded_for_it(batch, examiner, monkeypatch):
    plant(batch, {f"{number}.png": SURE for number in range(3)})
    monkeypatch.setitem(export_chunks.CHUNK_SLAPS, "wsq", 1)
    export_id = ask(examiner, batch, crops="wsq")
    with transaction() as session:
        export_zips.share_out(session, session.get(Export, export_id))
    work("segment")
    assert sum("/exports/" in key for key in stored_keys()) == 2
    examiner.delete(f"/api/v1/exports/{export_id}")
    assert_tidy()
    assert not any("/exports/" in key for key in stored_keys())


def test_correction_while_the_export_reads(batch, examiner, monkeypatch):
    [slap_id] = plant(batch, {"a.png": doubtful()})
    crops_of = slaps.crops_of

    def overtaken(rows):
        monkeypatch.setattr(slaps, "crops_of", crops_of)
        corrections.correct(examiner.caller, slap_id, 1, Hand.RIGHT, FINGERS[:1])
        collection.collect()
        return crops_of(rows)

    monkeypatch.setattr(slaps, "crops_of", overtaken)
    [archive] = exported(examiner, batch)
    assert [name for name in archive.namelist() if "/" in name] == ["crops/a_02.png"]


def test_export_fails_rather_than_leave_out_lost_crops(batch, examiner):
    [slap_id] = plant(batch, {"a.png": SURE})
    lose(slaps_of(batch)[0].crops_key)
    export_id = ask(examiner, batch)
    work("chores")
    export = examiner.get(f"/api/v1/exports/{export_id}").json
    assert (export["state"], export["parts"]) == ("failed", [])
    assert f"slap {slap_id}" in export["error"]


def test_download_resumes_and_expires(batch, examiner):
    plant(batch, {"a.png": SURE})
    exported(examiner, batch)
    [part] = examiner.get("/api/v1/exports").json["items"][0]["parts"]
    start, rest = (examiner.get(part["url"], headers={"Range": f"bytes={span}"}) for span in ("0-99", "100-"))
    assert rest.headers["Content-Range"] == f"bytes 100-{part['size'] - 1}/{part['size']}"
    assert hashlib.sha256(start.data + rest.data).hexdigest() == part["sha256"]
    assert len(examiner.get(part["url"], headers={"Range": "bytes=100-", "If-Range": '"other"'}).data) == part["size"]
    assert examiner.get(part["url"], headers={"Range": "bytes=999999999-"}).status_code == 416

    for age, status in [(exports.KEPT / 2, 200), (exports.KEPT, 404)]:
        with transaction() as session:
            session.execute(update(Export).values(finished_at=Export.finished_at - age))
            exports.expire(session)
        assert examiner.get(part["url"], buffered=True).status_code == status
    assert_tidy()


def test_a_full_agency_can_export_but_not_without_end(batch, examiner):
    plant(batch, {"a.png": SURE})
    with transaction() as session:
        session.execute(update(Agency).values(quota_bytes=1))
    exported(examiner, batch)
    second = ask(examiner, batch)
    work("chores")
    assert "Remove some" in examiner.get(f"/api/v1/exports/{second}").json["error"]


def test_a_correction_of_labels_alone_outdates_an_export(batch, examiner):
    [slap_id] = plant(batch, {"a.png": SURE})
    exported(examiner, batch)
    other_hand = [replace(finger, position=12 - finger.position) for finger in FINGERS]
    corrections.correct(examiner.caller, slap_id, 1, Hand.LEFT, other_hand)
    assert examiner.get("/api/v1/exports").json["items"][0]["outdated"]

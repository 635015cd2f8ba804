import json
from unittest.mock import ANY

import numpy as np
import pytest

from slapline.formats.ansi_nist import Type14, split_records
from slapline.formats.images import decode_image
from slapline.output.options import OutputOptions
from slapline.output.writer import Writer
from slapline.readers.table import read_tenprints
from slapline.services.ingest import batches, scans
from slapline.services.results import tenprint_output, tenprints
from slapline.store.database import transaction
from tests.batches.filling import assert_tidy, control, files_of, progress_of, send, slaps_of, work
from tests.cards.scans import OTHER_FORM, back, bound, opened, plain_card
from tests.results.planting import exported


def test_a_worker_sorts_the_pages_that_a_request_only_stores(batch, examiner, monkeypatch):
    stack = bound("PDF", opened(plain_card()), opened(back()), opened(plain_card(layout=OTHER_FORM)), quality=90)
    contents = {"stack.pdf": stack, "back.jpg": back().jpeg, "manifest.csv": b"file,subject\nstack.pdf,S-1\n"}
    with monkeypatch.context() as patch:
        patch.setattr("slapline.readers.images.ImageFile.decode", pytest.fail)
        send(batch, contents)
        send(batch, contents)
    assert slaps_of(batch) == []
    work()

    files = {file.name: file for file in files_of(batch)}
    assert (files["stack.pdf"].outcome, files["stack.pdf"].reason_code) == ("accepted", "passed_over")
    assert (files["back.jpg"].outcome, files["back.jpg"].reason_code) == ("skipped", "card_back")
    with transaction() as session:
        pages = scans.passed_over_pages(session, batch.id, None, 10)
    assert {(page["source"], page["page"]) for page in pages} == {("stack.pdf", 1), ("back.jpg", None)}
    *of_card, refused = slaps_of(batch)
    assert [(slap.impression.code, slap.subject, len(slap.fingers)) for slap in of_card] == [
        (11, "S-1", 1),
        (12, "S-1", 1),
        (13, "S-1", 4),
        (14, "S-1", 4),
    ]
    assert (refused.reasons[0]["code"], refused.crops_key) == ("unknown_form", None)
    assert progress_of(batch).finished

    shown, _ = decode_image(examiner.get(f"/api/v1/slaps/{of_card[2].id}/image").data)
    assert np.array_equal(shown, read_tenprints(stack)[0].slaps[2].decode().pixels)
    assert examiner.get(f"/api/v1/slaps/{refused.id}/image").status_code == 404

    [whole], [filtered] = exported(examiner, batch), exported(examiner, batch, filter={"status": "ok"})
    lines = [json.loads(line) | {"id": ANY} for line in whole.read("passed_over.jsonl").splitlines()]
    assert lines == pages
    assert "passed_over.jsonl" not in filtered.namelist()
    assert_tidy()


def test_a_scan_that_waited_through_a_cancellation_is_read_after_all(batch):
    send(batch, {"back.jpg": back().jpeg})
    assert not progress_of(batch).finished
    control(batches.cancel, batch)
    work()
    control(batches.retry, batch)
    work()
    assert [file.outcome for file in files_of(batch)] == ["skipped"]


def absences_in_transaction(tenprint_id):
    """Field 14.018 of each record that has one, by position."""
    with transaction() as session:
        [whole] = tenprints.load(session, [tenprint_id])
    written = {}
    writer = Writer(written.__setitem__, OutputOptions(transactions=True, type_14=True))
    path = tenprint_output.write_transaction(writer, "card", whole, tenprint_output.slap_records(whole), None)
    records = [record.fields() for record in split_records(written[path]) if record.type == 14]
    return {each.number(Type14.POSITION): each.get(Type14.ABSENT) for each in records if each.get(Type14.ABSENT)}


def test_moving_boxes_outdates_stale_tabs_and_can_empty_a_box(batch, examiner):
    send(batch, {"card.jpg": plain_card().jpeg})
    work()
    thumb = slaps_of(batch)[0]
    path = f"/api/v1/tenprints/{thumb.impression.tenprint_id}/card"
    boxes = {box.pop("name") and box["position"]: box for box in examiner.get(path).json["boxes"]}
    move = {"revision": 0, "boxes": [boxes[code] | {"empty": True, "amputated": code == 1} for code in (1, 11, 3)]}
    assert examiner.put(path, json={"revision": 0, "boxes": [boxes[1] | {"amputated": True}]}).status_code == 422
    assert examiner.put(path, json=move).json["revision"] == 1
    assert examiner.put(path, json=move).json["revision"] == 1
    assert examiner.put(path, json={"revision": 0, "boxes": [boxes[2] | {"cx": 700}]}).status_code == 409
    assert examiner.put(path, json={"revision": 1, "boxes": [boxes[2] | {"width": 9000}]}).status_code == 422
    assert examiner.get(f"/api/v1/slaps/{thumb.id}").status_code == 404
    work()
    renewed = slaps_of(batch)[-1]
    assert (renewed.impression.code, renewed.status, renewed.fingers) == (11, "ok", [])
    assert absences_in_transaction(thumb.impression.tenprint_id) == {1: b"1\x1fXX", 3: b"3\x1fUP", 11: b"1\x1fXX"}
    assert_tidy()

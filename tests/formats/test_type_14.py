"""Transactions and ISO records that Slapline makes, read back by nistitl and held against the fields' rules."""

import io
import re
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from slapline.fingers import Finger
from slapline.formats.images import decode_image, encode_image
from slapline.formats.iso_19794 import read_views
from slapline.formats.records import Origin, to_record
from slapline.geometry import Box
from slapline.impressions import join_loose
from slapline.output.options import CropFormat, OutputOptions, Sender
from slapline.output.transactions import write_transaction
from slapline.output.writer import Writer
from slapline.readers.table import read_tenprints
from slapline.results import Reason, Result, Status
from tests.formats.samples import (
    binary_record,
    fields_of,
    iso_2011,
    items,
    ridges,
    saved,
    tagged,
    transaction,
    type_2,
    type_4,
    type_14,
    written_back,
    xml_transaction,
)

PIXELS = ridges(200, 300)
SENDER = Sender("CAR", "DAI000000", "ORI000000", "00ab")


def found(*positions, ppi=500):
    fingers = tuple(Finger(position, Box(40 + 60 * n, 80, 40, 80, 0), 0.9) for n, position in enumerate(positions))
    return Result(Status.OK, fingers=fingers, ppi=ppi)


def image_of(record):
    return record[999].partition(b":")[2]


def conforming(data):
    """The transaction's records, once its list of contents and each Type-14 record have been checked."""
    header, *records = fields_of(data)
    count, *listed = items(header, 3).split("|")
    assert count == f"1 {len(records)}" and {2, 4, 5, 9, 11, 12} <= header.keys()
    for entry, record in zip(listed, records, strict=True):
        if entry.startswith("14 "):
            assert int(entry.split()[1]) == int(items(record, 2)) and list(record) == sorted(record)
            assert {3, 5, 13} <= record.keys() and re.fullmatch(r"20\d{6}", items(record, 5))
            assert {tag in record for tag in (*range(6, 13), 999)} in ({True}, {False})
            assert 21 not in record or int(items(record, 13)) in (13, 14, 15, *range(40, 51))
            named = [{each.split()[0] for each in items(record, tag).split("|") if each} for tag in (23, 25)]
            assert named[0] == named[1]
            for score in filter(None, [*items(record, 23).split("|"), *items(record, 24).split("|")]):
                assert re.fullmatch(r"\d+ (\d\d?|100|25[45]) [0-9A-F]{4} [1-9]\d*", score)
    return header, *records


def test_type_4_records_become_type_14_with_their_images_untouched():
    wsq = encode_image(PIXELS, 500, "wsq")
    others = type_2(f84="05\x1fXX\x1e04\x1fUP"), tagged(9, f3=1)
    data = transaction(*others, type_4(5, PIXELS), binary_record(4, 13, (300, 200), wsq, codec=1))
    header, *same, rolled, slap = conforming(written_back(data, {4: found(2, 3)}, type_14=True, sender=SENDER))
    assert same == fields_of(data)[1:3]
    assert [items(header, tag) for tag in (4, 9, 11, 12)] == ["CAR", "TCN 1", "00.00", "00.00"]
    assert (image_of(rolled), image_of(slap)) == (PIXELS.tobytes(), wsq)
    assert [items(rolled, tag) for tag in (11, 13, 18)] == ["NONE", "5", "5 XX"]
    assert [items(slap, tag) for tag in (3, 6, 7, 8, 9, 11, 13)] == ["2", "300", "200", "1", "500", "WSQ20", "13"]
    assert [items(slap, tag) for tag in (18, 20, 21, 23)] == [
        "4 UP|5 XX",
        "Segmented by Slapline",
        "2 20 60 40 120|3 80 120 40 120",
        "2 90 00AB 1|3 90 00AB 1",
    ]


def test_a_low_resolution_record_is_brought_to_500_ppi_and_a_damaged_one_stays():
    data = transaction(binary_record(3, 13, (300, 200), PIXELS.tobytes()), binary_record(4, 14, (300, 200), b"cut"))
    _, slap, damaged = conforming(written_back(data, {1: found(2, ppi=250)}, type_14=True))
    assert [items(slap, tag) for tag in (6, 9, 11, 21)] == ["600", "500", "WSQ20", "2 40 120 80 240"]
    assert damaged == fields_of(data)[2]


def test_a_finger_that_could_not_be_rolled_is_not_called_amputated():
    data = transaction(tagged(14, f13=5, f18="5\x1fUP"), type_14(13, PIXELS))
    assert items(fields_of(written_back(data, {2: found(2, 3, 4)}))[2], 18) == "5 UP"


@pytest.mark.parametrize(
    ("data", "number", "codecs"),
    [
        (xml_transaction(PIXELS), "X-1", ["PNG", "NONE"]),
        (iso_2011(PIXELS, 2, 13, image=saved(PIXELS, "JPEG2000")), "[0-9A-F]{20}", ["JP2L"] * 2),
        (iso_2011(PIXELS, 13, image=saved(PIXELS, "JPEG2000", irreversible=True)), ".+", ["JP2"]),
        (iso_2011(PIXELS, 13, image=saved(PIXELS, "JPEG")), ".+", ["JPEGB"]),
    ],
    ids=["XML", "ISO", "lossy JPEG 2000", "JPEG"],
)
def test_other_containers_become_new_transactions(data, number, codecs):
    assert written_back(data, {}) is None
    header, _, *records = conforming(written_back(data, {}, type_14=True, sender=SENDER))
    assert [items(header, tag) for tag in (2, 4, 7, 8)] == ["0400", "CAR", "DAI000000", "ORI000000"]
    assert re.fullmatch(number, items(header, 9))
    assert [(items(record, 4), items(record, 11)) for record in records] == [("ORI000000", codec) for codec in codecs]


def test_a_position_that_came_with_the_2011_edition_raises_the_version():
    assert items(conforming(written_back(iso_2011(PIXELS, 47), {}, type_14=True))[0], 2) == "0500"


def test_a_subjects_loose_images_become_one_transaction():
    wsq, fine = encode_image(PIXELS, 500, "wsq"), cv2.resize(PIXELS, None, fx=2, fy=2)
    doubtful = Result(Status.REVIEW, (Reason("resolution_doubt", ""),), fingers=found(7).fingers, ppi=500)
    files = [
        (wsq, found(2, 3, 4, 5)),
        (encode_image(fine, 1000), found(10, 9, 8, 7, ppi=1000)),
        (encode_image(fine, 625), found(6, 1, ppi=625)),
        (saved(PIXELS, "PNG"), doubtful),
        (saved(PIXELS, "PNG"), Result(Status.FAILED)),
    ]
    [tenprint] = join_loose(each for data, _ in files for each in read_tenprints(data, subject="S-7"))
    records = {slap: to_record(result, Origin("")) for slap, (_, result) in zip(tenprint.slaps, files, strict=True)}
    for finger, score in zip(records[tenprint.slaps[0]]["fingers"], (61, None), strict=False):
        finger["nfiq2"] = score
    written = write_transaction(tenprint, records, OutputOptions(type_14=True, sender=Sender(subject_field="2.014")))

    _, description, *slaps = conforming(written)
    assert items(description, 14) == "S-7"
    assert [[items(slap, tag) for tag in (13, 6, 8, 9, 11)] for slap in slaps] == [
        ["13", "300", "1", "500", "WSQ20"],
        ["14", "600", "1", "1000", "JP2"],
        ["15", "480", "1", "500", "WSQ20"],
        ["0", "300", "0", "1", "PNG"],
    ]
    right, left, thumbs, unknown = slaps
    assert (image_of(right), items(right, 24)) == (wsq, "2 61 0000 2|3 255 0000 2")
    assert (items(thumbs, 21), 25 in unknown) == ("6 16 48 32 96|1 64 96 32 96", False)
    jp2 = image_of(left)
    progression, layers, _, levels, *_, reversible = struct.unpack_from(">BH6B", jp2, jp2.index(b"\xff\x52") + 5)
    assert (progression, layers, levels, reversible) == (2, 6, 6, 0)
    assert struct.unpack_from(">H", jp2, jp2.index(b"\xff\x4f\xff\x51") + 6) == (2,), "Profile 1"
    assert b"\xff\x64\0\x68\0\1EncID: Slapline" in jp2, "a comment of 100 bytes"
    assert len(jp2) == pytest.approx(fine.size / 10, rel=0.05)
    assert np.abs(decode_image(jp2)[0].astype(int) - fine).mean() < 3


def test_an_iso_crop_is_a_2011_record_with_its_position_and_quality():
    written = {}
    record = to_record(found(7, ppi=1000), Origin("a"))
    record["fingers"][0]["nfiq2"] = 44
    Writer(written.__setitem__, OutputOptions(CropFormat.ISO, sender=SENDER)).write_crops("a", record, {7: PIXELS})
    data = written["crops/a_07.iso"]
    assert struct.unpack_from(">8sIHBBI", data) == (b"FIR\x00020\0", len(data), 1, 0, 1, len(data) - 16)
    assert struct.unpack_from(">BBHH", data, 34) == (1, 44, 0xAB, 2)
    assert struct.unpack_from(">3B4H3BHHI", data, 40) == (7, 0, 1, *[1000] * 4, 8, 5, 29, 300, 200, len(data) - 62)
    assert np.array_equal(Image.open(io.BytesIO(data[62:])), PIXELS)
    assert read_views(data)[0].position == 7


@pytest.mark.parametrize("wrong", [{"vendor": "12"}, {"origin": "A\x1dB"}, {"transaction_type": ""}])
def test_a_sender_takes_only_what_the_fields_can_hold(wrong):
    with pytest.raises(ValueError, match="must be"):
        Sender(**wrong)

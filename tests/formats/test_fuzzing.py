"""Damaged input gives a result or an InputError, and nothing else. SLAPLINE_FUZZ_EXAMPLES makes the run longer."""

import io
import os
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from slapline.fingers import Finger
from slapline.formats.ansi_nist import is_transaction
from slapline.formats.archives import unpack
from slapline.formats.images import encode_image
from slapline.formats.manifest import read_manifest, write_manifest
from slapline.geometry import Box
from slapline.readers.table import read_slap
from slapline.results import InputError, Result, Status
from tests.formats.samples import (
    binary_record,
    damage,
    ihead,
    iso_2005,
    iso_2011,
    pdf_file,
    pdf_image,
    pdf_stream,
    ridges,
    saved,
    slaps_in,
    tarred,
    transaction,
    type_2,
    type_4,
    type_14,
    workbook,
    written_back,
    xml_transaction,
    zipped,
)

fuzzing = settings(max_examples=int(os.environ.get("SLAPLINE_FUZZ_EXAMPLES", 200)))
PIXELS = ridges(70, 67)
TINY = PIXELS[:8, :8]
FOUND = Result(Status.OK, fingers=(Finger(2, Box(3, 4, 2, 4, 10)),))
SLAP_FILES = {
    "wsq": encode_image(PIXELS, 500, "wsq"),
    "png": saved(PIXELS, "PNG", dpi=(500, 500)),
    "tiff": saved(TINY, "TIFF", dpi=(500, 500)),
    "pgm": saved(TINY, "PPM"),
    "ihead": ihead((8, 8), 8, TINY.tobytes()),
    "iso 2005": iso_2005(TINY, 13, 2),
    "iso 2011": iso_2011(TINY, 13, 14, extended=b"\0\2\0\7\1\x09\1"),
    "xml": xml_transaction(TINY),
    "old records": transaction(
        type_2(f84="9\x1fXX"), binary_record(6, 13, (9, 2), b"abcd"), binary_record(5, 14, (8, 2), b"\xc0", codec=1)
    ),
    "transaction": transaction(
        type_4(13, TINY), type_14(14, TINY, f18="9\x1fXX"), type_14(15, TINY, saved(TINY, "PNG"))
    ),
}
PDF_FILES = {
    "jpeg": saved(PIXELS, "PDF", resolution=500),
    "fax": saved(Image.fromarray(PIXELS > 128), "PDF"),
    "form": pdf_file(
        b"0 9 -9 0 9 0 cm /X Do",
        pdf_stream(b"/X Do", b"/Subtype/Form/BBox[0 0 9 9]/Matrix[2 0 0 2 0 0]/Resources<</XObject<</X 5 0 R>>>>"),
        pdf_image(TINY),
    ),
}
FILES = {"é/" + "long" * 30: b"first", "inner.zip": zipped({"c": b"second"})}
WORKBOOK = workbook([["file", "subject"], ["a.png", 7], ["b.png", "S-2"]])
ARCHIVES = {"zip": zipped(FILES), "tar": tarred(FILES)[:4608], "tar.xz": tarred(FILES, "xz")}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("kind", SLAP_FILES)
@fuzzing
@given(st.data())
def test_slap_files(kind, drawing):
    data = drawing.draw(damage(SLAP_FILES[kind]))
    try:
        parts = slaps_in(data)
    except InputError:
        return
    for part in parts:
        with suppress(InputError):
            pixels = read_slap(data, part.part).pixels
            assert (pixels.ndim, pixels.dtype) == (2, np.uint8)
    if is_transaction(data):
        written = written_back(data, {part.part: FOUND for part in parts}, type_14=drawing.draw(st.booleans()))
        assert [part.part for part in slaps_in(written)] == [part.part for part in parts]


@pytest.mark.parametrize("kind", PDF_FILES)
@settings(max_examples=fuzzing.max_examples // 25)  # Each file starts two processes.
@given(st.data())
def test_pdf_files(kind, drawing):
    with suppress(InputError):
        for slap in slaps_in(drawing.draw(damage(PDF_FILES[kind]))):
            pixels = slap.decode().pixels
            assert (pixels.ndim, pixels.dtype) == (2, np.uint8)


@fuzzing
@given(st.data())
def test_workbooks(drawing):
    """The damage is done to one of the parts, since the zip file's checksums would catch any other."""
    with zipfile.ZipFile(io.BytesIO(WORKBOOK)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = drawing.draw(st.sampled_from(["xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/workbook.xml"]))
    with suppress(InputError):
        rows = read_manifest(zipped(parts | {name: drawing.draw(damage(parts[name]))})).rows
        assert all(row.file for row in rows)


@pytest.mark.parametrize("kind", ARCHIVES)
@fuzzing
@given(st.data())
def test_archives(kind, drawing):
    files = list(unpack("a", io.BytesIO(drawing.draw(damage(ARCHIVES[kind])))))
    assert files
    assert all(file.name.encode().split(b"/")[0] == b"a" for file in files)


@fuzzing
@given(damage('Title\nfile;subject;hand;absent\né.png;"A;B";left;9 10\nb.wsq;2;13;\n'.encode()))
def test_manifests(data):
    with suppress(InputError):
        rows = list(read_manifest(data).rows)
        assert [row.file for row in read_manifest(write_manifest(rows)).rows] == [row.file for row in rows]

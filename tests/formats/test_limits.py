"""Input past each limit, read in a process that may take only so much memory and processor time."""

import gzip
import io
import json
import os
import struct
import subprocess
import sys
import tarfile
import zlib

import pytest
from PIL import Image

from slapline.formats import limits
from slapline.formats.archives import unpack
from slapline.formats.images import encode_image
from tests.formats.samples import pdf_file, pdf_stream, ridges, saved, tarred, transaction, type_14, zipped

READER = """
import json, resource, sys
from pathlib import Path
from slapline.inputs.folders import UnreadFile, each_input
from slapline.readers.table import read_tenprints
from slapline.formats.wsq import decoder
from slapline.results import InputError
from slapline.formats.images import load_compiled_decoder

load_compiled_decoder()

def outcome(file):
    if file.error:
        return file.error.message
    try:
        return str([slap.decode().pixels.shape for tenprint in read_tenprints(file.data) for slap in tenprint.slaps])
    except InputError as error:
        return str(error)

in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (int(sys.argv[2]) << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
files = each_input([("input", Path(sys.argv[1]))])
print(json.dumps([outcome(file.read() if isinstance(file, UnreadFile) else file) for file, _ in files]))
"""
TINY = ridges(8, 8)


def last_outcome(path, mebibytes=400):
    command = [sys.executable, "-c", READER, path, str(mebibytes)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OPENCV_FOR_THREADS_NUM": "1"})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)[-1]


def png_claiming(width, height):
    data = encode_image(TINY, 500)
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:]


def wsq_claiming(width, height):
    data = encode_image(ridges(), 500, "wsq")
    start = data.index(b"\xff\xa2\0\x11") + 6
    return data[:start] + struct.pack(">HH", height, width) + data[start + 4 :]


def zeros(mebibytes):
    return gzip.compress(bytes(1 << 20)) * mebibytes


def tar_of_zeros(size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("zeros")
    entry.size, entry.type = size, kind
    return gzip.compress(entry.tobuf()) + zeros((size >> 20) + 2)


def zip_listing_one_file(content, times):
    data = zipped({"x": content})
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    index = data[start:end] * times
    return data[:start] + index + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(index), start, 0)


def pages(count):
    page = Image.fromarray(TINY)
    return saved(page, "TIFF", save_all=True, append_images=[page] * (count - 1))


def nested(depth):
    return zipped({"inner": nested(depth - 1)}) if depth else encode_image(TINY, 500)


def type_1(fields):
    return b"1.001:%09d" % (len(fields) + 16) + fields + b"\x1c"


def pdf_of_nested_forms():
    """Two kilobytes that draw 700 million rectangles."""
    entries = b"/Subtype/Form/BBox[0 0 9 9]/Resources<</XObject<</X %d 0 R>>>>"
    forms = [pdf_stream(b"/X Do\n" * 30, entries % number) for number in range(5, 11)]
    return pdf_file(b"/X Do", *forms, pdf_stream(b"0 0 1 1 re f", entries % 0))


PAST_A_LIMIT = {
    "pixels of a PNG": (lambda: png_claiming(12_000, 12_000), "130,000,000 pixels"),
    "pixels of a WSQ": (lambda: wsq_claiming(65_535, 65_535), "130,000,000 pixels"),
    "pixels of a raw record": (lambda: transaction(type_14(13, TINY, f6=99_999, f7=99_999)), "130,000,000 pixels"),
    "side": (lambda: png_claiming(1, 20_001), "20,000 on a side"),
    "records": (lambda: type_1(b"\x1d1.003:1\x1f1" + b"\x1e4\x1f1" * 2_000_000), "1,000 records"),
    "fields": (lambda: type_1(b"\x1d1.300:x" * 2_000_000), "1,000 fields"),
    "pages": (lambda: pages(1_001), "1,000 pages"),
    "memory for a PDF": (pdf_of_nested_forms, "256 MiB or 50 s"),
    "size of an entry": (lambda: tar_of_zeros(260 << 20), "256 MiB"),
    "size of a compressed file": (lambda: zeros(4_000), "256 MiB"),
    "size of a tar header": (lambda: tar_of_zeros(2 << 30, tarfile.XHDTYPE), "header is too long"),
    "entries": (lambda: zip_listing_one_file(b"", 1_000_000), "500,000 entries"),
    "expansion of a zip": (lambda: zip_listing_one_file(bytes(10 << 20), 10_000), "200 times"),
    "expansion of a tar": (lambda: tar_of_zeros(4 << 30), "200 times"),
    "depth": (lambda: nested(4), "limit of 3"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_under_caps(limit, tmp_path):
    build, message = PAST_A_LIMIT[limit]
    (tmp_path / "input").write_bytes(build())
    assert message in last_outcome(tmp_path / "input")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "input").open("wb") as file:
        file.truncate(50 << 30)
    assert "256 MiB" in last_outcome(tmp_path / "input", mebibytes=50)


@pytest.mark.parametrize(
    ("build", "outcome"),
    [
        (lambda: saved(Image.new("L", (20_000, 6_500)), "PNG", compress_level=1), "The page shows no prints."),
        (lambda: nested(3), "[(8, 8)]"),
    ],
    ids=["pixels", "depth"],
)
def test_input_at_a_limit_is_read_in_bounded_time_and_memory(build, outcome, tmp_path):
    (tmp_path / "input").write_bytes(build())
    assert last_outcome(tmp_path / "input", mebibytes=800) == outcome


def test_a_tar_archive_is_read_up_to_its_limit_of_entries(monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_ENTRIES", 2)
    files = list(unpack("a", io.BytesIO(tarred(dict.fromkeys("xyz", b"slap")))))
    assert [file.error and file.error.code for file in files] == [None, None, "too_large"]

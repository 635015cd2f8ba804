"""The files with which `limits.py` tries the limits."""

import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
from PIL import Image

from slapline.fingers import Hand
from slapline.formats.images import decode_image
from slapline.synthesis.slap import draw_slap
from tests.cards.scans import plain_card
from tests.formats.samples import (
    iso_2011,
    pdf_file,
    pdf_image,
    saved,
    tarred,
    workbook,
    workbook_with_stray_cell,
    xml_transaction,
    zipped,
)
from tests.formats.test_limits import PAST_A_LIMIT, TINY, nested

MIB = 1 << 20
LARGEST = (20_000, 6_500)
MANIFEST = [["file", "subject"], ["neighbour.png", "S-1"]]
FOUND = '"position": 3'


def zip_with_a_large_index():
    data = zipped({"x" * 60_000: b""})
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    index = data[start:end] * 2_300
    return data[:start] + index + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(index), start, 0)


def tar_of_folders(count):
    folder = tarfile.TarInfo("folder")
    folder.type = tarfile.DIRTYPE
    return gzip.compress(folder.tobuf() * count + bytes(1024), 1)


def largest_image(mode="L"):
    """It shows a slap, so that it goes through both the search for a card and the segmenter."""
    image = Image.new(mode, LARGEST, "white")
    slap = draw_slap(5, hand=Hand.RIGHT, capture="livescan", plain=True).slap
    image.paste(Image.fromarray(slap.pixels), (9_000, 2_000))
    return image


def largest_png(mode="L"):
    return saved(largest_image(mode), "PNG", compress_level=1, dpi=(500, 500))


def largest_card(kind):
    """In colour at 1000 ppi, on a page of 9.2 by 14.1 inches."""
    page = Image.new("RGB", (9_200, 14_100), "grey")
    page.paste(Image.fromarray(decode_image(plain_card().jpeg)[0]).resize((8_000, 8_000)), (500, 700))
    return saved(page, kind, quality=85, dpi=(1000, 1000))


def zip_of_the_largest_images():
    png = largest_png()
    return zipped({f"{number}.png": png + bytes(number) for number in range(8)})


def xml_with(filling, pixels=TINY):
    """A transaction with this in its Type-2 record."""
    end = b"</i:PackageDescriptiveTextRecord>"
    return xml_transaction(pixels).replace(end, filling + end)


def workbook_of(rows):
    """Written by hand, since a library takes minutes for a million rows."""
    cell = b'<c r="%s%d" t="inlineStr"><is><t>%s</t></is></c>'
    lines = [b'<row r="1">%s%s</row>' % (cell % (b"A", 1, b"file"), cell % (b"B", 1, b"subject"))]
    for row in range(2, rows + 1):
        file, subject = cell % (b"A", row, b"%d.png" % row), cell % (b"B", row, b"S-%d" % row)
        lines.append(b'<row r="%d">%s%s</row>' % (row, file, subject))
    with zipfile.ZipFile(io.BytesIO(workbook(MANIFEST))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = b"<worksheet><sheetData>%s</sheetData></worksheet>" % b"".join(lines)
    return zipped(parts | {"xl/worksheets/sheet1.xml": sheet})


def pdf_of_scans(pages):
    return pdf_file(b"/X Do", pdf_image(TINY), pages=pages)


def largest_pdf():
    """256 MiB, nearly all of it the data of one image."""
    entries = b"/Subtype/Image/Width 8/Height 8/ColorSpace/DeviceGray/BitsPerComponent 8"
    return pdf_file(b"/X Do", b"<<%s/Length %d>>stream\n%s\nendstream" % (entries, 255 * MIB, bytes(255 * MIB)))


# What to send, as bytes or as a sparse file's start and size, and words of its result.
PAST = PAST_A_LIMIT | {
    "index of a zip": (zip_with_a_large_index, "128 MiB"),
    "entries of a tar": (lambda: tar_of_folders(500_001), "500,000 entries"),
    "manifest.csv": (lambda: (b"file,subject\n", 257 * MIB), "256 MiB"),
    "file of 50 GiB": (lambda: (b"", 50 << 30), "256 MiB"),
    "name of 5,000 characters": (lambda: tarred({"n" * 5_000: b"?"}), "n" * 990),
    "pages of a PDF": (lambda: pdf_of_scans(1_001), "1,000 pages"),
    "objects of a PDF": (lambda: pdf_file(b"0 0 1 1 re f\n" * 50_001), "50,000 objects"),
    "content of a PDF": (lambda: pdf_file(b"0 0 1 1 re f\n" * 10_000_000), "MiB or 50 s"),
    "pixels of a PDF": (lambda: pdf_file(b"/X Do", pdf_image(TINY, (60_000, 60_000))), "130,000,000 pixels"),
    "tags of XML": (lambda: xml_with(b"<a/>" * 60_000_000), "500,000 tags"),
    "depth of XML": (lambda: xml_with(b"<a>" * 400_000), "limit of 50"),
    "views of ISO": (lambda: iso_2011(TINY, *[13] * 1_001), "1,000 images"),
    "tenprint's pixels in ISO": (lambda: iso_2011(np.asarray(largest_image()), *[13] * 5, image=largest_png()), "500,"),
    "far stray cell.xlsx": (lambda: workbook_with_stray_cell(MANIFEST, "XFD1048576"), "20,000,000 cells"),
    "unpacked size.xlsx": (lambda: zipped({"xl/workbook.xml": bytes(257 * MIB)}), "256 MiB"),
}
AT = {
    "grey PNG": (largest_png, FOUND),
    "RGBA PNG": (lambda: largest_png("RGBA"), FOUND),
    "grey JPEG 2000": (lambda: saved(largest_image(), "JPEG2000"), FOUND),
    "card in a colour JPEG": (lambda: largest_card("JPEG"), FOUND),
    "card in a colour PDF": (lambda: largest_card("PDF"), FOUND),
    "8 grey PNGs in a zip": (zip_of_the_largest_images, FOUND),
    "file of 256 MiB": (lambda: (nested(0), 256 * MIB), "no_finger"),
    "depth": (lambda: nested(3), "no_finger"),
    "PDF of 256 MiB": (largest_pdf, "no_finger"),
    "PDF of 1,000 pages without scans": (lambda: pdf_file(b"0 0 1 1 re f\n" * 500, pages=1_000), '"page": 999'),
    "XML of 500,000 tags": (lambda: xml_with(b"<a/>" * 499_000), "no_finger"),
    "XML of 250 MiB": (lambda: xml_with(b"<a>%s</a>" % (b"x" * 84 * MIB), np.asarray(largest_image())), FOUND),
    "ISO of 1,000 views": (lambda: iso_2011(TINY, *[13] * 1_000), "no_finger"),
    "ISO of 248 MiB": (lambda: iso_2011(np.asarray(largest_image()), 13, 14), FOUND),
    "stray cell.xlsx": (lambda: workbook_with_stray_cell(MANIFEST, "S1048576"), '"subject": "S-1"'),
    "a million rows.xlsx": (lambda: workbook_of(1_048_576), "no_finger"),
}
FILES = {f"past: {name}": trial for name, trial in PAST.items()} | {f"at: {name}": trial for name, trial in AT.items()}

"""Small files of every kind, built without Slapline's own writers where a test depends on that."""

import base64
import io
import struct
import tarfile
import zipfile
import zlib

import nistitl
import numpy as np
import pytest
import xlsxwriter
from hypothesis import strategies as st
from PIL import Image

from slapline.formats.records import Origin, to_record
from slapline.output.options import OutputOptions
from slapline.output.transactions import write_transaction
from slapline.readers.table import read_tenprints
from slapline.results import InputError


def ridges(height=96, width=128, seed=0):
    """Curved stripes on light paper, with no symmetry that could hide a turn."""
    y, x = np.mgrid[:height, :width]
    waves = 128 + 100 * np.sin(np.hypot(x - width / 3, y - height / 4) / 1.5)
    waves[:, -width // 5 :] = 250
    return (waves + np.random.default_rng(seed).integers(0, 6, waves.shape)).astype(np.uint8)


def saved(image, image_format, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, image_format, **options)
    return file.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files, compression=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for name, data in files.items():
            entry = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def type_14(code, pixels, image=None, **fields):
    """`fields` are such as f18="9\\x1fXX". Without `image` the pixels are stored raw."""
    height, width = pixels.shape
    values = {6: width, 7: height, 8: 1, 9: 500, 10: 500, 11: "PNG" if image else "NONE", 12: 8, 13: code}
    record = nistitl.AsciiRecord(14)
    for number, value in (values | {int(name[1:]): value for name, value in fields.items()}).items():
        record += nistitl.Field(14, number, str(value))
    record += nistitl.BinaryField(14, 999, image or pixels.tobytes())
    return record


def tagged(record_type, **fields):
    record = nistitl.AsciiRecord(record_type)
    for name, value in fields.items():
        record += nistitl.Field(record_type, int(name[1:]), str(value))
    return record


def type_2(**fields):
    return tagged(2, **fields)


def type_4(code, pixels):
    record = nistitl.BinaryRecord(4)
    record.value = struct.pack(">B6BBHHB", 0, code, *[255] * 5, 0, *pixels.shape[::-1], 0) + pixels.tobytes()
    return record


def transaction(*records, number="TCN 1"):
    message = nistitl.Message()
    message.TOT = "CAR"
    message[0].TCN = number
    for index, record in enumerate(records, 1):
        record.IDC = index
        message += record
    return message.NIST


def refusal(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    return caught.value.reason


@st.composite
def damage(draw, data):
    """`data` with a few runs of bytes replaced, dropped or added, mostly where the headers are."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 4))):
        last = max(len(data) - 1, 0)
        start = draw(st.integers(0, min(700, last)) | st.integers(0, last) | st.integers(max(0, last - 200), last))
        new = draw(st.binary(max_size=4) | st.sampled_from([b"\0", b"\xff", b"\xff\xff", b"9", b"\x1d", b"\x1e"]))
        data[start : start + draw(st.sampled_from([len(new)] * 6 + [0, 3, 100_000]))] = new
    return bytes(data)


def slaps_in(data):
    return [slap for tenprint in read_tenprints(data) for slap in tenprint.slaps]


def written_back(data, results, **options):
    """The transaction with `results`, which are keyed by part."""
    [tenprint] = read_tenprints(data)
    records = {slap: to_record(results[slap.part], Origin("")) for slap in tenprint.slaps if slap.part in results}
    return write_transaction(tenprint, records, OutputOptions(**options))


def binary_record(record_type, code, size, data, codec=0):
    record = nistitl.BinaryRecord(record_type)
    record.value = struct.pack(">B6BBHHB", 2, code, *[255] * 5, 0, *size, codec) + data
    return record


def iso_2005(pixels, *codes, image=None):
    stored = image or pixels.tobytes()
    views = b"".join(
        struct.pack(">I5BHHB", 14 + len(stored), code, 1, 1, 80, 0, *pixels.shape[::-1], 0) + stored for code in codes
    )
    rest = struct.pack(">HHBB4HBBH", 0, 31, len(codes), 2, 197, 197, 197, 197, 8, 2 if image else 0, 0)
    return b"FIR\0" + b"010\0" + (32 + len(views)).to_bytes(6) + rest + views


def iso_2011(pixels, *codes, image=None, extended=b""):
    """With one quality block and one certification for each view."""
    stored, views = image or pixels.tobytes(), b""
    for code in codes:
        numbers = code, 0, 1, 1000, 1000, 500, 500, 8, 6 if image else 0, 1, *pixels.shape[::-1], len(stored)
        view = b"\xff" * 9 + bytes(5) + b"\1P\0@\0\1" + b"\1\0@\2" + struct.pack(">3B4H3BHHI", *numbers)
        views += (4 + len(view + stored + extended)).to_bytes(4) + view + stored + extended
    return b"FIR\0" + b"020\0" + struct.pack(">IHBB", 16 + len(views), len(codes), 1, len(set(codes))) + views


def ihead(size, bits, data, codec=0):
    numbers = b"".join((b"%d" % number).ljust(8, b"\0") for number in (*size, bits, 500, codec, len(data), 8, 8))
    return b"288".ljust(114, b"\0") + numbers + b"00" + bytes(16) + b"0000" + bytes(96) + data


def xml_transaction(pixels):
    """A left slap as Type-14, with finger 9 amputated, and a right slap as Type-4."""
    height, width = pixels.shape
    size = f"""<b:ImageHorizontalLineLengthPixelQuantity>{width}</b:ImageHorizontalLineLengthPixelQuantity>
        <b:ImageVerticalLineLengthPixelQuantity> {height} </b:ImageVerticalLineLengthPixelQuantity>"""
    return f"""<?xml version="1.0"?>
    <i:NISTBiometricInformationExchangePackage xmlns:i="urn:i" xmlns:b="urn:b" xmlns:n="urn:n">
      <i:PackageInformationRecord><b:RecordCategoryCode>1</b:RecordCategoryCode><b:Transaction>
        <b:TransactionControlIdentification><n:IdentificationID>X-1</n:IdentificationID>
        </b:TransactionControlIdentification></b:Transaction></i:PackageInformationRecord>
      <i:PackageDescriptiveTextRecord><b:RecordCategoryCode>02</b:RecordCategoryCode>
        <n:PersonStateIdentification><n:IdentificationID>Zoë 7</n:IdentificationID></n:PersonStateIdentification>
      </i:PackageDescriptiveTextRecord>
      <i:PackageFingerprintImageRecord><b:RecordCategoryCode>14</b:RecordCategoryCode><b:FingerImpressionImage>
        <n:BinaryBase64Object>{base64.encodebytes(saved(pixels, "PNG")).decode()}</n:BinaryBase64Object>{size}
        <b:ImageBitsPerPixelQuantity>8</b:ImageBitsPerPixelQuantity>
        <b:ImageCompressionAlgorithmText>PNG</b:ImageCompressionAlgorithmText>
        <b:ImageScaleUnitsCode>1</b:ImageScaleUnitsCode>
        <b:ImageHorizontalPixelDensityValue>500</b:ImageHorizontalPixelDensityValue>
        <b:ImageVerticalPixelDensityValue>500</b:ImageVerticalPixelDensityValue>
        <b:FingerprintImageFingerMissing><b:FingerPositionCode>9</b:FingerPositionCode>
          <b:FingerMissingCode>XX</b:FingerMissingCode></b:FingerprintImageFingerMissing>
        <b:FingerPositionCode>14</b:FingerPositionCode>
      </b:FingerImpressionImage></i:PackageFingerprintImageRecord>
      <i:PackageHighResolutionGrayscaleImageRecord><b:RecordCategoryCode>4</b:RecordCategoryCode><b:FingerprintImage>
        <n:BinaryBase64Object>{base64.b64encode(pixels.tobytes()).decode()}</n:BinaryBase64Object>{size}
        <b:ImageCompressionAlgorithmCode>0</b:ImageCompressionAlgorithmCode>
        <b:FingerprintImagePosition><b:FingerPositionCode>13</b:FingerPositionCode></b:FingerprintImagePosition>
      </b:FingerprintImage></i:PackageHighResolutionGrayscaleImageRecord>
    </i:NISTBiometricInformationExchangePackage>""".encode()


def fields_of(data):
    """Each record's fields by number, or a binary record's bytes, as nistitl reads them."""
    message = nistitl.Message()
    message.parse(data)
    return [
        {field.tag: field.NIST for field in record._fields} if isinstance(record, nistitl.AsciiRecord) else record.NIST
        for record in message
    ]


def items(record, tag):
    """A field of `fields_of` as text, with bars between subfields and spaces between items."""
    return record.get(tag, b":").partition(b":")[2].replace(b"\x1e", b"|").replace(b"\x1f", b" ").decode()


def workbook(*sheets):
    """An .xlsx file with these lists of rows."""
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return data.getvalue()


def workbook_with_stray_cell(rows, cell):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        sheet.write(cell, " ")
        sheet.write_blank("XFC1048575", None, book.add_format({"bold": True}))
    return data.getvalue()


def pdf_stream(content, entries=b""):
    packed = zlib.compress(content, 1)
    return b"<</Filter/FlateDecode/Length %d%s>>stream\n%s\nendstream" % (len(packed), entries, packed)


def pdf_image(pixels, size=None):
    """A grey image's object, which may claim another size than it has."""
    width, height = size or pixels.shape[::-1]
    entries = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceGray/BitsPerComponent 8" % (width, height)
    return pdf_stream(pixels.tobytes(), entries)


def pdf_file(content, *objects, pages=1, trailer=b""):
    """Pages with this content. `objects` get the numbers from 4 on, and the content knows the first as /X."""
    kids = b"".join(b"%d 0 R " % (4 + len(objects) + number) for number in range(pages))
    page = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 600]/Contents 3 0 R/Resources<</XObject<</X 4 0 R>>>>>>"
    tree = b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count %d/Kids[%s]>>" % (pages, kids)
    bodies = [*tree, pdf_stream(content), *objects, *[page] * pages]
    data, index = bytearray(b"%PDF-1.4\n"), b"xref\n0 %d\n0000000000 65535 f \n" % (len(bodies) + 1)
    for number, body in enumerate(bodies, 1):
        index += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    end = b"trailer<</Root 1 0 R/Size %d%s>>\nstartxref\n%d\n%%%%EOF" % (len(bodies) + 1, trailer, len(data))
    return bytes(data) + index + end

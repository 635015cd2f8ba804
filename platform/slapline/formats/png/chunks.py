"""A PNG file's chunks, around its filtered rows."""

import struct

import deflate
import numpy as np
from isal import isal_zlib

from slapline.geometry import Grey

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLAIN_GREY = bytes([8, 0, 0, 0, 0])
"""Bits, colour type, compression, filtering and interlacing."""
_HARMLESS = (b"IHDR", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"sBIT", b"bKGD", b"tIME")
_UP = 2


def encode_png(pixels: Grey, ppi: float) -> bytes:
    """A grey PNG file. The "up" filter and ISA-L give files of OpenCV's size in under a third of its time."""
    height, width = pixels.shape
    rows = np.full((height, width + 1), _UP, np.uint8)
    rows[0, 1:] = pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    per_metre = round(ppi / 0.0254)
    pieces = [SIGNATURE]
    for kind, body in (
        (b"IHDR", struct.pack(">II", width, height) + _PLAIN_GREY),
        (b"pHYs", struct.pack(">IIB", per_metre, per_metre, 1)),
        (b"IDAT", isal_zlib.compress(rows.data, 1)),
        (b"IEND", b""),
    ):
        pieces += [len(body).to_bytes(4), kind, body, isal_zlib.crc32(body, isal_zlib.crc32(kind)).to_bytes(4)]
    return b"".join(pieces)


def filtered_rows(data: bytes, width: int, height: int) -> Grey | None:
    """Each row with its filter's number before it, or None for a file that is damaged or more than plain grey."""
    if data[8:29] != struct.pack(">I4sII", 13, b"IHDR", width, height) + _PLAIN_GREY:
        return None
    compressed = []
    view, start = memoryview(data), len(SIGNATURE)
    while (kind := data[start + 4 : start + 8]) != b"IEND":
        end = start + 8 + int.from_bytes(data[start : start + 4])
        body, start = view[start + 8 : end], end + 4
        if kind == b"IDAT":
            compressed.append(body)
        elif kind not in _HARMLESS and (kind != b"tEXt" or b"exif" in bytes(body[:80])):
            return None
    size = height * (width + 1)
    try:
        rows = np.frombuffer(deflate.zlib_decompress(b"".join(compressed), size), np.uint8)
    except deflate.DeflateError:
        return None
    if len(rows) != size or rows[:: width + 1].max() > 4:
        return None
    return rows.reshape(height, width + 1)

"""Image files to grey pixels and back. A file's format is told by its content, never by its name."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import (
    BmpImagePlugin,
    Image,
    ImageOps,
    Jpeg2KImagePlugin,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
)
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from slapline.formats import limits
from slapline.formats.png.chunks import SIGNATURE, encode_png, filtered_rows
from slapline.formats.wsq.encoder import encode_wsq
from slapline.geometry import Grey
from slapline.results import InputError

_WSQ = b"\xff\xa0"
_READERS: dict[bytes, type[ImageFile]] = {
    re.escape(SIGNATURE): PngImagePlugin.PngImageFile,
    rb"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": Jpeg2KImagePlugin.Jpeg2KImageFile,
    rb"II[*+]\0|MM\0[*+]": TiffImagePlugin.TiffImageFile,
    rb"(?s)BM.{13}\0\0\0": BmpImagePlugin.BmpImageFile,
    rb"P[1-6]\s+[#0-9]": PpmImagePlugin.PpmImageFile,
}
_NBIS_LOSSLESS = re.compile(rb"(?s)\xff\xc3\0\x0b.{9}\xff\xc4..\x10")
"""NIST's encoder of lossless JPEG gives its Huffman table the class 1, where libjpeg and the standard want 0."""
_JPEG_FRAME = re.compile(rb"\xff([\xc0\xc3])\0\x0b")
"""The start of a grey JPEG image's frame, which tells baseline from lossless."""
_JP2_CODING_STYLE = re.compile(rb"(?s)\xff\x52\0.{10}(.)")
"""The marker whose last fixed byte is 1 for the reversible wavelet."""
_WSQ_FRAME = re.compile(rb"(?s)\xff\xa2\0\x11..(.{4})")
"""The start of a WSQ image's frame, with its height and width."""
_HEADER_BYTES = 1 << 16
_FINE_PRINT_RATIOS = [80, 60, 40, 30, 20, 10]
"""The compression at each quality layer of a 1000 ppi print."""
_FINE_PRINT_LEVELS = 6
_FINE_PRINT_COMMENT = "EncID: " + "Slapline".ljust(20) + " Resvd: " + 65 * " "
"""The 100 bytes in which a 1000 ppi print names its encoder."""
_JP2_SIZE_MARKER, _JP2_PROFILE_1 = b"\xff\x4f\xff\x51", b"\0\2"
_UNITS_AN_INCH = {1: 1.0, 2: 2.54}
"""By the code of the unit of length that ANSI/NIST and ISO records share: the inch and the centimetre."""


class ImageFormat(StrEnum):
    """The image formats that Slapline writes, by their file extensions."""

    PNG = "png"
    WSQ = "wsq"
    JP2 = "jp2"

    @property
    def media_type(self) -> str:
        return "image/x-wsq" if self is ImageFormat.WSQ else f"image/{self}"


class Resolution(NamedTuple):
    """A resolution in pixels an inch, as a file records it."""

    across: float
    down: float

    @classmethod
    def in_units(cls, units: int, across: float, down: float) -> Self:
        """From a record's pixels an inch (`units` is 1) or a centimetre (2). Other units give no resolution."""
        factor = _UNITS_AN_INCH.get(units, 0)
        return cls(across * factor, down * factor)

    @property
    def is_credible(self) -> bool:
        """Whether a fingerprint scanner could have it. Screen defaults such as 72 and 96 are not."""
        return all(limits.PPI_RANGE[0] <= each <= limits.PPI_RANGE[1] for each in self)

    @property
    def ppi(self) -> float | None:
        """The resolution as one number, or None unless it is credible and the same both ways."""
        if not self.is_credible or abs(self.across - self.down) > 0.02 * self.across:
            return None
        # Metric units cannot hold the standard resolutions exactly: 197 pixels a centimetre stands for 500 ppi.
        standard = round(self.across / 500) * 500
        return float(standard if abs(self.across - standard) <= 0.004 * self.across else round(self.across))


class Page(NamedTuple):
    """What a file's header says of one of its images."""

    number: int | None
    """From 0, or None if the file has only this one."""
    size: tuple[int, int]
    """The width and the height as they are stored."""
    ppi: float | None


def is_image(data: bytes) -> bool:
    return data.startswith(_WSQ) or _pillow_reader(data) is not None


def transaction_codec(data: bytes) -> str | None:
    """The name of an image file's compression in field 14.011, or None if a transaction cannot hold such a file."""
    if data.startswith(_WSQ):
        return "WSQ20"
    match _pillow_reader(data):
        case PngImagePlugin.PngImageFile:
            return "PNG"
        case JpegImagePlugin.JpegImageFile if frame := _JPEG_FRAME.search(data, 0, _HEADER_BYTES):
            return "JPEGB" if frame[1] == b"\xc0" else "JPEGL"
        case Jpeg2KImagePlugin.Jpeg2KImageFile if style := _JP2_CODING_STYLE.search(data, 0, _HEADER_BYTES):
            return "JP2L" if style[1] == b"\1" else "JP2"
    return None


def list_pages(data: bytes) -> list[Page]:
    """The pages of a TIFF file that has several, or else the one image. Decodes nothing."""
    if data.startswith(_WSQ):
        frame = _WSQ_FRAME.search(data, 0, _HEADER_BYTES)
        height, width = struct.unpack(">HH", frame[1]) if frame else (1, 1)
        return [Page(None, (width, height), None)]
    with _open(data) as image:
        first = _page(image, None)
        if not isinstance(image, TiffImagePlugin.TiffImageFile) or not image.is_animated:
            return [first]
        pages = []
        for number in range(limits.PARTS + 1):
            try:
                image.seek(number)
            except EOFError:
                break
            limits.check_parts(number + 1, "pages")
            is_preview = image.tag_v2.get(Tag.NewSubfileType, 0) & 1
            if not is_preview:
                pages.append(_page(image, number))
        return pages or [first]


def _page(image: ImageFile, number: int | None) -> Page:
    return Page(number, image.size, _recorded(image).ppi)


def _recorded(image: ImageFile) -> Resolution:
    return Resolution(*map(float, image.info.get("dpi", (0, 0))))


def decode_image(data: bytes, page: int | None = None) -> tuple[Grey, float | None]:
    """The pixels as a viewer displays them, and the resolution if the file gives a credible one."""
    pixels, recorded = decode_as_recorded(data, page)
    return pixels, recorded.ppi


def decode_as_recorded(data: bytes, page: int | None = None) -> tuple[Grey, Resolution]:
    """The pixels as a viewer displays them, and whatever resolution the file gives."""
    if data.startswith(_WSQ):
        from slapline.formats.wsq.decoder import decode_wsq  # It imports Numba, which other formats need not wait for.

        pixels, ppi = decode_wsq(data)
        return pixels, Resolution(ppi, ppi)
    with _open(data) as image:
        image.seek(page or 0)
        limits.check_image_size(*image.size)
        recorded = _recorded(image)
        rows = filtered_rows(data, *image.size) if image.format == "PNG" else None
        if rows is None:
            ImageOps.exif_transpose(image, in_place=True)
            return to_grey(image), recorded
    from slapline.formats.png.filters import unfilter  # It imports Numba too.

    return unfilter(rows), recorded


def load_compiled_decoder() -> None:
    """Loads Numba and the PNG decoder now, so that neither the first file nor each forked process has to."""
    decode_image(encode_png(np.zeros((2, 2), np.uint8), 1))


def to_grey(image: Image.Image) -> Grey:
    """Any of Pillow's modes as 8-bit grey, with white paper behind what is transparent."""
    if image.mode.startswith(("I", "F")):
        pixels = _to_eight_bits(np.asarray(image))
        # Pillow honours this tag only up to 8 bits.
        white_is_zero = getattr(image, "tag_v2", {}).get(Tag.PhotometricInterpretation) == 0
        return 255 - pixels if white_is_zero else pixels
    if image.has_transparency_data:
        grey, alpha = image.convert("LA").split()
        image = Image.composite(grey, Image.new("L", image.size, 255), alpha)
    return np.asarray(image if image.mode == "L" else image.convert("L"))


def _to_eight_bits(samples: NDArray[np.generic]) -> Grey:
    """Wide samples as 8-bit grey. Scanners use 8 to 16 of their bits, and the brightest pixel shows how many."""
    values = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0)
    brightest = float(values.max())
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if brightest < 2**bits), brightest)
    np.clip(values, 0, white, out=values)
    values *= 255 / white
    return np.rint(values, out=values).astype(np.uint8)


def _pillow_reader(data: bytes) -> type[ImageFile] | None:
    return next((reader for signature, reader in _READERS.items() if re.match(signature, data)), None)


@contextmanager
def _open(data: bytes) -> Iterator[ImageFile]:
    reader = _pillow_reader(data)
    if not data:
        raise InputError("empty", "The file is empty.")
    if reader is None:
        raise InputError("unknown_format", "The file is not a WSQ, PNG, JPEG, JPEG 2000, TIFF, BMP or PNM image.")
    if reader is JpegImagePlugin.JpegImageFile and (flawed := _NBIS_LOSSLESS.search(data, 0, 1024)):
        data = data[: flawed.end() - 1] + b"\0" + data[flawed.end() :]
    try:
        with reader(io.BytesIO(data)) as image:
            yield image
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise limits.too_many_pixels() from error
    except Exception as error:  # Pillow's parsers raise a dozen types on damaged files.
        raise InputError("damaged", f"The {reader.format} image is cut short or damaged ({error}).") from error


def encode_image(pixels: Grey, ppi: float, image_format: ImageFormat | str = ImageFormat.PNG) -> bytes:
    """A file that records its resolution. PNG and JPEG 2000 are lossless, and WSQ has the FBI's 0.75 bits a pixel."""
    encoders = {ImageFormat.PNG: encode_png, ImageFormat.WSQ: encode_wsq, ImageFormat.JP2: _encode_jp2}
    return encoders[ImageFormat(image_format)](pixels, ppi)


def encode_lossy_jp2(pixels: Grey, ppi: float) -> bytes:
    """JPEG 2000 for a 1000 ppi print, after NIST SP 500-289: a tenth of the size, by the 9-7 wavelet in six levels."""
    levels = min(_FINE_PRINT_LEVELS, min(pixels.shape).bit_length() - 1)
    data = _encode_jp2(
        pixels,
        ppi,
        irreversible=True,
        quality_mode="rates",
        quality_layers=_FINE_PRINT_RATIOS,
        num_resolutions=levels + 1,
        progression="RPCL",
        comment=_FINE_PRINT_COMMENT,
    )
    # These settings keep to Profile 1, but Pillow cannot say so. The profile follows the marker's length.
    profile = data.index(_JP2_SIZE_MARKER) + len(_JP2_SIZE_MARKER) + 2
    return data[:profile] + _JP2_PROFILE_1 + data[profile + len(_JP2_PROFILE_1) :]


def _encode_jp2(pixels: Grey, ppi: float, **coding: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG2000", **coding)
    data = file.getvalue()
    # Pillow writes no resolution, so a capture resolution box is added at the end of the header box.
    per_metre = round(ppi), 254  # Times ten to the power of 4.
    box = struct.pack(">I4sI4s4H2b", 26, b"res ", 18, b"resc", *per_metre, *per_metre, 4, 4)
    start = data.index(b"jp2h") - 4
    end = start + int.from_bytes(data[start : start + 4])
    return data[:start] + (end - start + len(box)).to_bytes(4) + data[start + 4 : end] + box + data[end:]

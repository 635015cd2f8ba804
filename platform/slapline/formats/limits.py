"""The most that Slapline reads. Each limit lies well above what agencies bring; docs/limits.md gives the reasons."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from slapline.results import InputError

FILE_BYTES = 256 << 20
PIXELS = 130_000_000
SIDE = 20_000
PPI_RANGE = (250, 4000)
"""The resolutions that a fingerprint scanner could have."""
PARTS = 1_000
"""Records in a transaction, views in an ISO record, or pages in a TIFF or PDF file."""
LOOSE_IMAGES = 40
"""In one tenprint. A subject's further images start another."""
TENPRINT_PIXELS = 500_000_000
"""In the slaps of one tenprint, which are all held at once."""
FIELDS = 1_000
"""In one record of a transaction."""
XML_TAGS = 500_000
"""In an XML transaction, with its attributes and comments."""
XML_DEPTH = 50
PDF_OBJECTS = 50_000
"""On one page. Recognised text is an object for each word."""
PDF_LISTING_BYTES = 256 << 20
"""The memory for finding a PDF file's scans, beyond twice the size of the file."""
PDF_DECODING_BYTES = 1792 << 20
PDF_SECONDS = 50
"""Of processor time, for finding the scans and for decoding each."""
WORKBOOK_CELLS = 20_000_000
"""From the first cell of each sheet to its last row and column, empty cells included."""
ARCHIVE_ENTRIES = 500_000
ARCHIVE_DEPTH = 3
ARCHIVE_EXPANSION = 200
"""An archive may unpack to this many times its size, plus `FILE_BYTES`."""
ZIP_INDEX_BYTES = 128 << 20
NAME_LENGTH = 1_000

Watchdog = Callable[[], AbstractContextManager[None]]
"""Limits the time of one piece of work on a user's bytes."""


def check_ppi(ppi: float | None) -> None:
    if ppi is not None and not PPI_RANGE[0] <= ppi <= PPI_RANGE[1]:
        raise InputError("bad_ppi", f"{ppi:g} is not a scanner's resolution: give {PPI_RANGE[0]} to {PPI_RANGE[1]} ppi")


def check_file_size(size: int) -> None:
    if size > FILE_BYTES:
        raise InputError("too_large", f"The file is larger than the limit of {FILE_BYTES >> 20} MiB.")


def check_image_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise InputError("damaged", f"The image is damaged: it claims a size of {width}x{height} pixels.")
    if width * height > PIXELS or max(width, height) > SIDE:
        raise too_many_pixels()


def too_many_pixels() -> InputError:
    return InputError("too_large", f"The image is past the limit of {PIXELS:,} pixels, or of {SIDE:,} on a side.")


def check_tenprint_pixels(count: int) -> None:
    if count > TENPRINT_PIXELS:
        raise InputError("too_large", f"The tenprint's slaps hold more than the limit of {TENPRINT_PIXELS:,} pixels.")


def check_parts(count: int, noun: str) -> None:
    if count > PARTS:
        raise InputError("too_large", f"The file holds more than the limit of {PARTS:,} {noun}.")

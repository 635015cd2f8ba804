"""The scans in a PDF file. Each is taken as it is stored: no page is rendered, so no pixel is resampled."""

import json
import math
import re
import signal
import subprocess
import sys
from typing import TYPE_CHECKING

import numpy as np

from slapline.formats import limits
from slapline.formats.images import Page, Resolution
from slapline.geometry import Floats, Grey, rotation
from slapline.results import InputError, Reason

if TYPE_CHECKING:
    from slapline.formats.pdf_process import PageReport, Report, Request

NO_SCAN = Reason("no_scan", "The page of the PDF file holds no scan.")
_SIGNATURE = re.compile(rb"\s*(\xef\xbb\xbf)?%PDF-\d")
_POINTS_AN_INCH = 72
_MAX_OTHER_IMAGES = 0.1
"""The share of the scan's area that a page's other images may have. They are then stamps or logos."""
_ENDED_BY_A_LIMIT = (signal.SIGABRT, signal.SIGTRAP, signal.SIGILL, signal.SIGXCPU)
"""PDFium's builds differ in how they end when memory runs out."""
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)


def is_pdf(data: bytes) -> bool:
    return _SIGNATURE.match(data) is not None


def list_pdf_pages(data: bytes) -> list[Page]:
    """Each page with the size of its scan, which is 0 by 0 if it has none. Decodes no image."""
    pages, _ = _read(data, None, 2 * len(data) + limits.PDF_LISTING_BYTES)
    sizes = [page["size"] for page in pages]
    return [Page(number if len(sizes) > 1 else None, (size[0], size[1]), None) for number, size in enumerate(sizes)]


def decode_pdf_page(data: bytes, number: int | None) -> tuple[Grey, Resolution]:
    """A page's scan, turned by quarters as a viewer shows it, and the resolution that its size on the page gives."""
    [page], pixels = _read(data, number or 0, limits.PDF_DECODING_BYTES)
    width, height = page["size"]
    if not width:
        raise InputError(NO_SCAN.code, NO_SCAN.message)
    if page["other_images"] > _MAX_OTHER_IMAGES:
        message = "The page is made of several images or layers. Scan it without compact or layered compression."
        raise InputError("pdf_layers", message)
    limits.check_image_size(width, height)
    a, b, c, d = page["matrix"]
    # A PDF's y runs up the page, and an image's first row is its top one.
    sides = rotation(-page["rotation"]) @ np.array([[a, -c], [-b, d]])
    return _as_displayed(np.frombuffer(pixels, np.uint8).reshape(height, width), sides)


def _read(data: bytes, page: int | None, most_bytes: int) -> tuple[list["PageReport"], memoryview]:
    """What PDFium reports of every page, or of this one with its pixels."""
    request: Request = {
        "page": page,
        "most_pages": limits.PARTS,
        "most_objects": limits.PDF_OBJECTS,
        "most_pixels": limits.PIXELS,
        "most_bytes": most_bytes,
        "most_seconds": limits.PDF_SECONDS,
    }
    command = [sys.executable, "-P", "-m", "slapline.formats.pdf_process", json.dumps(request)]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    if -done.returncode in _ENDED_BY_A_LIMIT:
        limit = f"{most_bytes >> 20:,} MiB or {limits.PDF_SECONDS} s"
        raise InputError("too_large", f"Reading the PDF file takes more than the limit of {limit}. Send image files.")
    if -done.returncode in _CRASHES:
        raise InputError("damaged", "The PDF file is damaged: it crashed the decoder.")
    if done.returncode:
        raise RuntimeError(f"The reader of PDF files failed ({done.returncode}): {done.stderr[-1000:]!r}")

    end_of_line = done.stdout.index(b"\n")
    report: Report = json.loads(done.stdout[:end_of_line])
    if report.get("needs_password"):
        raise InputError("encrypted", "The PDF file needs a password. Save a copy without one.")
    if "damage" in report:
        raise InputError("damaged", f"The PDF file is cut short or damaged ({report['damage']})")
    limits.check_parts(report["page_count"], "pages")
    if any(each["objects"] > limits.PDF_OBJECTS for each in report["pages"]):
        message = f"A page of the PDF file holds more than the limit of {limits.PDF_OBJECTS:,} objects."
        raise InputError("too_large", message)
    return report["pages"], memoryview(done.stdout)[end_of_line + 1 :]


def _as_displayed(pixels: Grey, sides: Floats) -> tuple[Grey, Resolution]:
    """`sides` has the vectors along the image's rows and down its columns, in points on the screen."""
    along, down = sides.T
    if abs(along[0]) < abs(along[1]):
        pixels, along, down = pixels.T, down, along
    if along[0] < 0:
        pixels = pixels[:, ::-1]
    if down[1] < 0:
        pixels = pixels[::-1]
    inches = np.array([math.hypot(*along), math.hypot(*down)]) / _POINTS_AN_INCH
    return np.ascontiguousarray(pixels), Resolution(*(pixels.shape[::-1] / inches).tolist())

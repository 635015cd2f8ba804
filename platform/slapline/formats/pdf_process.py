"""The process in which PDFium reads a PDF file. `pdf.py` starts it, and makes sense of what it reports.

PDFium has no limits of its own, and ends its process when memory runs out. A page of a few kilobytes can ask for
gigabytes. This module imports little, since it is started for every page.

It takes a `Request` as JSON in its argument, and the file on standard input. It writes a `Report` as one line of JSON,
and then the grey pixels of the page that was asked for.
"""

import json
import os
import resource
import sys
from contextlib import closing, suppress
from itertools import islice
from typing import Any, TypedDict

import pypdfium2


class Request(TypedDict):
    page: int | None
    """The page to decode, from 0. None asks for a description of every page."""
    most_pages: int
    most_objects: int
    most_pixels: int
    most_bytes: int
    most_seconds: int


class PageReport(TypedDict):
    """A page and its scan, which is the image that covers most of it."""

    objects: int
    """It is counted only to one past the limit."""
    size: tuple[int, int]
    """The scan's width and height in pixels, or 0 by 0 if there is none."""
    matrix: tuple[float, float, float, float]
    """The a, b, c and d of the matrix that places the scan on the page."""
    rotation: int
    other_images: float
    """Their area, as a share of the scan's."""


class Report(TypedDict, total=False):
    page_count: int
    pages: list[PageReport]
    needs_password: bool
    damage: str


def main() -> None:
    request: Request = json.loads(sys.argv[1])
    _lower_limit(resource.RLIMIT_DATA, request["most_bytes"])
    _lower_limit(resource.RLIMIT_CPU, request["most_seconds"])
    _lower_limit(resource.RLIMIT_CORE, 0)
    try:
        report, pixels = _read(sys.stdin.buffer.read(), request)
    except pypdfium2.PdfiumError as error:
        needs_password = error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
        report, pixels = Report(needs_password=needs_password, damage=str(error)), b""
    except MemoryError:
        os.abort()  # As PDFium does.
    sys.stdout.buffer.write(json.dumps(report).encode() + b"\n")
    sys.stdout.buffer.write(pixels)


def _lower_limit(kind: int, value: int) -> None:
    current, ceiling = resource.getrlimit(kind)
    if current == resource.RLIM_INFINITY or value < current:
        with suppress(ValueError):  # macOS refuses limits on memory.
            resource.setrlimit(kind, (value, ceiling))


def _read(data: bytes, request: Request) -> tuple[Report, bytes]:
    document = pypdfium2.PdfDocument(data)
    report = Report(page_count=len(document), pages=[])
    if len(document) > request["most_pages"]:
        return report, b""
    pixels = b""
    for number in range(len(document)) if request["page"] is None else [request["page"]]:
        with closing(document[number]) as page:
            described, scan = _describe(page, request["most_objects"])
            report["pages"].append(described)
            width, height = described["size"]
            if number == request["page"] and 0 < width * height <= request["most_pixels"]:
                grey = scan.get_bitmap().to_pil().convert("L")
                described["size"], pixels = grey.size, grey.tobytes()
    return report, pixels


def _describe(page: Any, most_objects: int) -> tuple[PageReport, Any]:
    """The page's report, and its scan or None."""
    objects = list(islice(page.get_objects(), most_objects + 1))
    placed = [(each, _matrix_on_page(each)) for each in objects if isinstance(each, pypdfium2.PdfImage)]
    shown = [(image, matrix) for image, matrix in placed if _area(matrix) > 0]
    if not shown:
        return PageReport(objects=len(objects), size=(0, 0), matrix=(0, 0, 0, 0), rotation=0, other_images=0), None
    scan, matrix = max(shown, key=lambda each: _area(each[1]))
    described = PageReport(
        objects=len(objects),
        size=scan.get_px_size(),
        matrix=(matrix.a, matrix.b, matrix.c, matrix.d),
        rotation=page.get_rotation(),
        other_images=sum(_area(each) for _, each in shown) / _area(matrix) - 1,
    )
    return described, scan


def _matrix_on_page(image: Any) -> Any:
    """An image may lie in a form, and that in another, each with a matrix of its own."""
    matrix, container = image.get_matrix(), image.container
    while container is not None:
        matrix, container = matrix.multiply(container.get_matrix()), container.container
    return matrix


def _area(matrix: Any) -> float:
    return abs(float(matrix.a * matrix.d - matrix.b * matrix.c))


if __name__ == "__main__":
    main()

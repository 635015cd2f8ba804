import io

import numpy as np
import pypdfium2
import pytest
from PIL import Image

from slapline.readers.table import read_slap, read_tenprints
from slapline.results import InputError
from tests.formats.samples import pdf_file, pdf_image

PIXELS = np.random.default_rng(0).integers(0, 256, (300, 500), np.uint8)


def pdf_of(*matrices, rotation=0, pages=1):
    """A file whose every page shows the pixels, stored without loss, once for each matrix."""
    document = pypdfium2.PdfDocument.new()
    for _ in range(pages):
        page = document.new_page(200, 200)
        for matrix in matrices:
            image = pypdfium2.PdfImage.new(document)
            image.set_bitmap(pypdfium2.PdfBitmap.from_pil(Image.fromarray(PIXELS)))
            image.set_matrix(pypdfium2.PdfMatrix(*matrix))
            page.insert_obj(image)
        page.set_rotation(rotation)
        page.gen_content()
    document.save(file := io.BytesIO())
    return file.getvalue()


UPRIGHT = (72, 0, 0, 43.2, 0, 0)
LOCKED = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(%s)/U(%s)>>" % (b"o" * 32, b"u" * 32)


@pytest.mark.parametrize(
    ("matrix", "rotation", "displayed"),
    [
        (UPRIGHT, 0, PIXELS),
        (UPRIGHT, 90, np.rot90(PIXELS, -1)),
        ((0, 72, -43.2, 0, 100, 0), 0, np.rot90(PIXELS)),
        ((72, 0, 0, -43.2, 0, 100), 0, PIXELS[::-1]),
    ],
)
def test_a_scan_is_taken_pixel_for_pixel_as_a_viewer_turns_it(matrix, rotation, displayed):
    slap = read_slap(pdf_of(matrix, (5, 0, 0, 5, 0, 0), rotation=rotation))
    assert np.array_equal(slap.pixels, displayed)
    assert slap.ppi == 500


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: pdf_of(UPRIGHT, UPRIGHT), "pdf_layers"),
        (lambda: pdf_of(), "no_scan"),
        (lambda: pdf_of(UPRIGHT)[:400], "damaged"),
        (lambda: pdf_of(pages=1001), "too_large"),
        (lambda: pdf_file(b"0 0 1 1 re f\n" * 50_001), "too_large"),
        (lambda: pdf_file(b"/X Do", pdf_image(PIXELS, (12_000, 12_000))), "too_large"),
        (lambda: pdf_file(b"/X Do", pdf_image(PIXELS), trailer=LOCKED), "encrypted"),
    ],
)
def test_a_file_without_one_scan_a_page_is_refused(make, code):
    with pytest.raises(InputError) as refusal:
        read_tenprints(make())[0].impressions[0].decode()
    assert refusal.value.reason.code == code

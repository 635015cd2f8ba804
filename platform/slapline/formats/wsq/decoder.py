"""WSQ files to pixels: read the segments, decode the coefficients, and join the subbands from the smallest up."""

from collections.abc import Iterator
from typing import TypeAlias

import cv2
import numpy as np

from slapline.formats.wsq.coefficients import decode_coefficients
from slapline.formats.wsq.segments import read_segments
from slapline.formats.wsq.wavelet import Band, Synthesis
from slapline.geometry import Grey

_Tree: TypeAlias = tuple["_Tree", ...]
"""A subband is (). Anything else is split into its top left, top right, bottom left and bottom right quarter."""
_FOUR: _Tree = ((), (), (), ())
_SIXTEEN: _Tree = (_FOUR, _FOUR, _FOUR, _FOUR)
_TREE: _Tree = ((((_FOUR, (), (), ()), _FOUR, _FOUR, _FOUR), _SIXTEEN, _SIXTEEN, ()), _FOUR, _FOUR, ())
"""The specification's subbands 0 to 59 in the order of the file, and then the finest quarter, which is never coded."""
_CODED = 60


def decode_wsq(data: bytes) -> tuple[Grey, int]:
    """The pixels, and the resolution in NIST's comment or else 0."""
    file = read_segments(data)
    shapes = list(_shapes(_TREE, *file.shape))
    sizes = [height * width if file.bins[band][0] else 0 for band, (height, width) in enumerate(shapes[:_CODED])]
    pieces = np.split(decode_coefficients(file, sizes), np.cumsum(sizes))
    bands = (
        piece.reshape(shape) if piece.size else np.zeros(shape, np.float32)
        for piece, shape in zip(pieces, shapes, strict=True)
    )
    image = _rebuild(_TREE, bands, Synthesis(*file.filters))
    pixels = cv2.addWeighted(image, file.scale, image, 0, file.mean, dtype=cv2.CV_8U)
    return np.asarray(pixels, np.uint8), file.ppi


def _order(quarter: int) -> list[int]:
    """Where the low-low, low-high, high-low and high-high band of a quarter lie within it.

    A quarter on the right or at the bottom has its high band first along that axis.
    """
    return [band ^ quarter for band in range(4)]


def _shapes(tree: _Tree, height: int, width: int, quarter: int = 0) -> Iterator[tuple[int, int]]:
    if not tree:
        yield height, width
    for place, (child, band) in enumerate(zip(tree, _order(quarter), strict=False)):
        # Of an odd number of samples, the low band has the greater half.
        yield from _shapes(child, (height + (band < 2)) // 2, (width + (band % 2 == 0)) // 2, place)


def _rebuild(tree: _Tree, bands: Iterator[Band], synthesis: Synthesis, quarter: int = 0) -> Band:
    if not tree:
        return next(bands)
    quarters = [_rebuild(child, bands, synthesis, place) for place, child in enumerate(tree)]
    return synthesis.join(*(quarters[place] for place in _order(quarter)))

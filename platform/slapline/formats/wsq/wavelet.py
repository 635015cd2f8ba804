"""One step of the inverse wavelet transform: four subbands become one of twice their width and height.

Along an axis, output 2m + p is a weighted sum of the low-pass and the high-pass samples m - reach to m + reach, with
one set of weights for each parity p. Beyond its ends a signal continues as its mirror image. Every index here follows
from the subbands' shapes and none from the file's data.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from slapline.compiling import compiled
from slapline.geometry import Floats

Band = NDArray[np.float32]
Mirror = NDArray[np.int64]
Taps = tuple[np.float32, ...]
Weights = tuple[Taps, Taps, Taps, Taps]
"""Of the low and the high band in an even output, and then in an odd one. As tuples, Numba unrolls the sums."""

_USUAL_REACH, _LONGEST_REACH = 2, 8
"""The FBI's filters of 9 and 7 taps have the first. All longer ones share the second, and so one compiled loop."""
_STRIP_SAMPLES, _LEAST_STRIP = 8192, 4
"""A strip of a band has about so many samples, but no fewer rows than this."""


class Synthesis:
    """A file's two filters, ready to join its subbands."""

    def __init__(self, low: Floats, high: Floats) -> None:
        self._is_odd = len(low) % 2 == 1
        is_usual = (max(len(low), len(high)) + 1) // 4 <= _USUAL_REACH
        self._reach = _USUAL_REACH if is_usual else _LONGEST_REACH
        # An odd high-pass filter is centred on the odd samples.
        low_centre, high_centre = len(low) // 2, len(high) // 2 + self._is_odd
        self._weights = (
            self._taps(low, low_centre),
            self._taps(high, high_centre),
            self._taps(low, low_centre - 1),
            self._taps(high, high_centre - 1),
        )

    def join(self, low_low: Band, low_high: Band, high_low: Band, high_high: Band) -> Band:
        """Joins four subbands into one. Each name gives the band down the image, then the band across it."""
        height, width = len(low_low) + len(high_high), low_low.shape[1] + high_high.shape[1]
        rows, columns = (_mirror(length, self._reach, self._is_odd) for length in (height, width))
        joined = np.empty((height, width), np.float32)
        _join((low_low, low_high, high_low, high_high), self._weights, rows, columns, joined)
        return joined

    def _taps(self, taps: Floats, centre: int) -> Taps:
        """Every other tap around `centre`, with zeros beyond the filter's ends."""
        places = range(centre - 2 * self._reach, centre + 2 * self._reach + 1, 2)
        with np.errstate(all="ignore"):
            return tuple(np.float32(taps[place] if 0 <= place < len(taps) else 0) for place in places)


@lru_cache(maxsize=256)
def _mirror(length: int, reach: int, is_odd: bool) -> Mirror:
    """For samples -reach and on, three rows: the index in the low band, that in the high band, and the latter's sign.

    Odd filters mirror the signal about its first and last samples. Even ones mirror it about its edges, and then the
    high band changes its sign, so that a sample of it that lies on the edge is 0.
    """
    axis = length - 1 if is_odd else length
    samples = np.arange(-reach, (length + 1) // 2 + reach)
    low, high = (2 * samples + (not is_odd)) % (2 * axis), (2 * samples + 1) % (2 * axis)
    sign = np.ones_like(high) if is_odd else np.sign(axis - high)
    low, high = (np.minimum(place, 2 * axis - place) // 2 for place in (low, high))
    return np.array([low, np.minimum(high, length // 2 - 1), sign])


@compiled(fastmath={"contract"})
def _join(bands: tuple[Band, ...], weights: Weights, rows: Mirror, columns: Mirror, joined: Band) -> None:
    """Fills `joined` a strip at a time, so that the values between the two passes stay in the processor's cache.

    A strip's rows lie end to end in flat arrays, so that each pass is one long loop.
    """
    spare = len(weights[0]) - 1
    stride = columns.shape[1]
    pairs = max(_LEAST_STRIP, _STRIP_SAMPLES // stride)
    strips = np.empty((4, (pairs + spare) * stride), np.float32)
    # For the even and the odd rows, their low and their high band.
    lines = np.zeros((2, 2, pairs * stride + spare), np.float32)
    even, odd = np.empty(pairs * stride, np.float32), np.empty(pairs * stride, np.float32)
    for top in range(0, len(joined), 2 * pairs):
        output = joined[top : top + 2 * pairs]
        count = (len(output) + 1) // 2
        size = count * stride
        for band in range(4):
            _copy_strip(bands[band], band // 2, band % 2, rows, columns, top // 2, count + spare, strips[band])
        for side in range(2):
            _filter(strips[side], strips[2 + side], stride, weights, lines[0, side, :size], lines[1, side, :size])
        for parity in range(2):
            _filter(lines[parity, 0], lines[parity, 1], 1, weights, even[:size], odd[:size])
            _interleave(even, odd, stride, parity, output)


@compiled()
def _copy_strip(
    band: Band, high_down: int, high_across: int, rows: Mirror, columns: Mirror, first: int, count: int, strip: Band
) -> None:
    """Copies `count` rows of a band into `strip`, with their mirror images beyond the band's edges."""
    stride, width = columns.shape[1], band.shape[1]
    reach = (stride - width) // 2
    for y in range(count):
        row, start = rows[high_down, first + y], y * stride
        sign = np.float32(rows[2, first + y] if high_down else 1)
        for x in range(width):
            strip[np.uint64(start + reach + x)] = band[row, x] * sign
        for end in range(stride - width):
            x = end if end < reach else width + end
            strip[start + x] = band[row, columns[high_across, x]] * sign * (columns[2, x] if high_across else 1)


@compiled()
def _interleave(even: Band, odd: Band, stride: int, parity: int, output: Band) -> None:
    """Fills every other row of `output` from its even and its odd pixels."""
    width = output.shape[1]
    for y in range(parity, len(output), 2):
        start = y // 2 * stride
        for x in range(width // 2):
            output[y, np.uint64(2 * x)] = even[np.uint64(start + x)]
            output[y, np.uint64(2 * x + 1)] = odd[np.uint64(start + x)]
        if width & 1:
            output[y, -1] = even[start + width // 2]


@compiled(fastmath={"contract"})
def _filter(low: Band, high: Band, step: int, weights: Weights, even: Band, odd: Band) -> None:
    """Fills `even` and `odd` with the weighted sums of samples of `low` and `high` that lie `step` apart."""
    even_low, even_high, odd_low, odd_high = weights
    for x in range(len(even)):
        even_sum = odd_sum = np.float32(0)
        for tap in range(len(even_low)):
            at = np.uint64(x + tap * step)
            even_sum = even_sum + even_low[tap] * low[at] + even_high[tap] * high[at]
            odd_sum = odd_sum + odd_low[tap] * low[at] + odd_high[tap] * high[at]
        even[x], odd[x] = even_sum, odd_sum

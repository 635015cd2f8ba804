"""Slides each line of an image along itself, by any fraction of a pixel."""

import numpy as np
from numpy.typing import NDArray

from slapline.compiling import compiled
from slapline.geometry import WHITE, Floats, Grey

_LOBES = 3
_TAPS = 2 * _LOBES
_PHASES = 64
"""A position is rounded to this many steps a pixel."""


def _lanczos_weights() -> NDArray[np.float32]:
    """For each phase, the weights of the pixels around it."""
    distances = np.arange(1 - _LOBES, 1 + _LOBES) - np.arange(_PHASES)[:, None] / _PHASES
    weights = np.sinc(distances) * np.sinc(distances / _LOBES)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


_WEIGHTS = _lanczos_weights()


@compiled(fastmath={"contract", "nnan"})
def slide(lines: Grey, starts: Floats, length: int) -> Grey:
    """`length` pixels of each line, from its position in `starts` on. Beyond its ends a line is white."""
    slid = np.empty((len(lines), length), np.uint8)
    greys = np.empty(length + _TAPS - 1, np.float32)
    for y in range(len(lines)):
        start, phase = divmod(round(starts[y] * _PHASES), _PHASES)
        start -= _LOBES - 1
        first, last = max(0, -start), min(len(greys), lines.shape[1] - start)
        if first > 0 or last < len(greys):
            greys[:] = WHITE
        source, target = lines[y, start + first :], greys[first:]
        for x in range(last - first):
            target[x] = source[x]

        weights, line = _WEIGHTS[phase], slid[y]
        for x in range(length):
            grey = np.float32(0.5)
            for tap in range(_TAPS):
                grey += weights[tap] * greys[np.uint64(x + tap)]
            line[x] = min(max(np.int32(grey), np.int32(0)), np.int32(WHITE))
    return slid
